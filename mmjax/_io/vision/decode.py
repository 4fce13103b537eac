"""Image and mask files as upright arrays."""

import contextlib
import functools
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt8
from PIL import ExifTags, Image

from mmjax._data.collection import Collection, Item
from mmjax._errors import MAX_IMAGE_PIXELS, InputError, check_limit, missing_extra, warn
from mmjax._io.vision.batching import in_parallel

SIDE = 256
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")
HEIF_SUFFIXES = (".heic", ".heif")
_PEAKS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
# By EXIF's orientation.
_TURNS = dict(
    enumerate(
        ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"), 2
    )
)

Picture = UInt8[np.ndarray, "side side 3"]


@functools.cache
def opens_heif() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    is_heif = path.suffix.lower() in HEIF_SUFFIXES
    if is_heif and not opens_heif():
        raise missing_extra(f"Reading {path}", "heic")
    try:
        with Image.open(path, formats=_FORMATS + ("HEIF",) * is_heif) as image:
            check_limit(
                f"The number of pixels in {path}", image.width * image.height, MAX_IMAGE_PIXELS, "Scale it down."
            )
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"{path} is past the limit of {MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error) as error:
        raise InputError(f"{path} is missing, damaged or no image ({error}). Replace or remove it.") from None


def _in_eight_bits(values: np.ndarray, are_whole: bool) -> np.ndarray:
    """Files do not say how much of their range a sensor fills, so the least usual range that holds them is taken."""
    low, high = min(values.min(), 0), values.max()
    peak = next((top for top in _PEAKS if high <= top), high)
    if low < 0 or (not are_whole and 1 < high < _PEAKS[1] / 8):
        peak = max(high, low + 1e-30)
    return ((values - low) * (255 / (peak - low))).round().clip(0, 255).astype(np.uint8)


def _low_bytes(image: Any) -> list[Any]:
    """Pillow keeps the high byte of 16-bit colour. These tiles have it read the other, by the other byte order."""
    other = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    modes = [tile.args if isinstance(tile.args, str) else (tile.args or [""])[0] for tile in getattr(image, "tile", ())]
    if not modes or not all(re.fullmatch(r"RGB[AX]?;16[BLN]", str(mode)) for mode in modes):
        return []
    return [
        tile._replace(args=flipped if isinstance(tile.args, str) else (flipped, *tile.args[1:]))
        for tile, flipped in zip(image.tile, (mode[:-1] + other[mode[-1]] for mode in modes), strict=True)
    ]


def is_deep(path: Path) -> bool:
    """Whether its pixels have more than eight bits."""
    if path.suffix.lower() not in (".png", ".tif", ".tiff", ".pgm"):
        return False
    with _opened(path) as image:
        return image.mode[0] in "IF" or bool(_low_bytes(image))


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's exif_transpose writes the other tags again, which fails if one has the wrong type."""
    image.load()
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(Image.Transpose[turn])


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        image = Image.fromarray(_in_eight_bits(values, image.mode != "F"))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def load_upright(path: Path, at_least: int | None = None) -> Image.Image:
    """The image in RGB. With `at_least`, a large JPEG is decoded at a fraction of its size."""
    with _opened(path) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        if not (tiles := _low_bytes(image)):
            return _as_rgb(_upright(image))
        with _opened(path) as again:
            again.tile = tiles  # type: ignore[attr-defined]
            high, low = (np.array(_upright(each)) for each in (image, again))
        high[..., :3] = _in_eight_bits(256 * np.float32(high[..., :3]) + low[..., :3], True)
        return _as_rgb(Image.fromarray(high))


def load_picture(path: Path, side: int = SIDE) -> Picture:
    """Every image is stretched to one square, so that one compiled program serves all sizes."""
    return np.asarray(load_upright(path, 2 * side).resize((side, side), Image.Resampling.BICUBIC))


def upright_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return image.size[::-1] if is_turned and image.format != "TIFF" else image.size


def _check_size(path: Path, image: Path) -> None:
    size, expected = upright_size(path), upright_size(image)
    if size != expected:
        raise InputError(
            f"{path} is {size[0]} × {size[1]}, but its image {image} is {expected[0]} × {expected[1]}. Make them equal."
        )


def load_indices(path: Path) -> Int[np.ndarray, "height width"]:
    """A mask or a segmentation: a palette index or a grey value for each pixel."""
    with _opened(path) as image:
        values = np.asarray(_upright(image))
    if values.ndim == 3 and (values[..., :3] != values[..., :1]).any() and values.shape[2] > 2:
        raise InputError(f"{path} has colours, not indices. Save it as a palette or greyscale PNG.")
    indices = (values[..., 0] if values.ndim == 3 else values).astype(np.int32)
    if indices.min() < 0:
        raise InputError(f"{path} has negative values. Number from 0.")
    return indices


def load_colours(path: Path) -> Int[np.ndarray, "height width"] | None:
    """Each pixel as 0xRRGGBB, or None for a picture of indices."""
    with _opened(path) as image:
        return (
            np.asarray(_upright(image).convert("RGB")) @ np.array([2**16, 2**8, 1]) if image.mode[:3] == "RGB" else None
        )


def load_mask(item: Item) -> Int[np.ndarray, "height width"]:
    mask: Any = item.mask
    return load_indices(mask) if isinstance(mask, Path) else mask.indices(upright_size(Path(item.content)))


def check_masks(collection: Collection) -> None:
    for item in collection.items:
        painted = getattr(item.mask, "key", None) and item.mask.source  # type: ignore[union-attr]
        for path in (path for path in (painted or item.mask, item.segmentation) if isinstance(path, Path)):
            _check_size(path, Path(item.content))


def readable(collection: Collection, skip_damaged: bool) -> Collection:
    """Finds damaged images before long work starts. A JPEG is checked at an eighth of its size."""

    def fault(path: Path) -> str | None:
        try:
            load_upright(path, 1)
        except InputError as error:
            return str(error)
        return None

    faults = in_parallel(fault, (item.content for item in collection.items))
    damaged = [message for message in faults if message]
    if damaged and (not skip_damaged or len(damaged) == len(faults)):
        others = f" So are {len(damaged) - 1} more." if len(damaged) > 1 else ""
        raise InputError(f"{damaged[0]}{others} To leave such files out, use --skip-damaged (skip_damaged=True).")
    if damaged:
        names = [item.name for item, message in zip(collection.items, faults, strict=True) if message]
        warn(f"Skipped {len(names)} damaged images: {', '.join(names)}")
    return collection.subset([row for row, message in enumerate(faults) if not message])
