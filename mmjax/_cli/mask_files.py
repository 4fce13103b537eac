"""Writes a scene model's labelled regions as masks and as tinted pictures."""

from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw

from mmjax import _pictures
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._io.vision.decode import upright_size
from mmjax._io.vision.region_features import resample
from mmjax._storage.atomic import replacing

_OVERLAY_SIDE = 1_024


def _output_names(names: tuple[str, ...]) -> list[Path]:
    """The inputs' names, kept inside the output folder and apart from each other."""
    taken: dict[Path, None] = {}
    for row, name in enumerate(names):
        path = PurePosixPath(name)
        stem = Path(path.name if path.is_absolute() or ".." in path.parts else path).with_suffix("")
        taken[Path(f"{stem}-{row}.png" if Path(f"{stem}.png") in taken else f"{stem}.png")] = None
    return list(taken)


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, durable=False) as file:
        image.save(file, "PNG")


def _with_key(picture: np.ndarray, entries: list[tuple[str, np.ndarray]]) -> Image.Image:
    image = Image.fromarray(picture)
    draw = ImageDraw.Draw(image)
    for line, (name, colour) in enumerate(entries):
        draw.rectangle((3, 3 + 14 * line, 13, 13 + 14 * line), tuple(colour), "white")
        draw.text((17, 2 + 14 * line), name, "white", stroke_width=1, stroke_fill="black")
    return image


def write(fitted: Fitted, corpus: Corpus, masks: Path | None, overlays: Path | None) -> None:
    """A mask's value is a line of the objects.txt beside it, counted from 0 (void)."""
    objects, names = [str(name) for name in fitted.object_names], _output_names(corpus.names)
    palette = _pictures.colours(len(objects))
    targets = [(folder / name).resolve() for folder in filter(None, (masks, overlays)) for name in names]
    sources = {Path(item.content).resolve() for item in _pictures.photographs(fitted, corpus)[1]}
    if len(set(targets)) < len(targets) or sources.intersection(targets):
        raise InputError("Masks or overlays would overwrite the images or each other. Give each a folder of its own.")
    key = "\n".join(["void", *objects, ""]).encode()
    if masks is not None and (masks / "objects.txt").exists() and (masks / "objects.txt").read_bytes() != key:
        raise InputError(f"{masks} has an objects.txt with other objects, which would be lost. Give another folder.")
    for name, (item, indices) in zip(names, _pictures.object_maps(fitted, corpus), strict=True):
        if masks is not None:
            values = resample(
                indices.astype(np.uint8 if len(objects) < 256 else np.uint16), upright_size(Path(item.content))[::-1]
            )
            mask = Image.fromarray(values + 1)
            if len(objects) < 256:
                mask.putpalette(bytes(3) + palette.tobytes())
            _save(mask, masks / name)
        if overlays is not None:
            tinted = _pictures.overlay(_pictures.thumbnail(item, _OVERLAY_SIDE), indices, palette)
            _save(
                _with_key(tinted, [(objects[i], palette[i]) for i in _pictures.commonest(indices, 8)]), overlays / name
            )
    if masks is not None:
        with replacing(masks / "objects.txt") as file:
            file.write(key)
