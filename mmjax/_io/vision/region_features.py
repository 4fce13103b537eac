"""Segmentation, and each region's colour, texture, location and shape."""

import dataclasses
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from mmjax._data.collection import Item
from mmjax._errors import check_limit
from mmjax._io.vision.cache import cached
from mmjax._io.vision.codebook import k_means
from mmjax._io.vision.decode import SIDE, Picture, load_indices, load_mask
from mmjax._storage.container import digest

# Regions are found and described on a grid of half the picture's side.
MAP_SIDE = SIDE // 2
LEVELS = {"colour": 64, "texture": 64, "location": 24, "shape": 12}
_REGIONS_ASKED = 64
_COMPACTNESS = 15
_MOST_REGIONS = 1_000

RegionMap = Int[np.ndarray, "map map"]


def resample(indices: Int[np.ndarray, "height width"], shape: tuple[int, ...]) -> Int[np.ndarray, "_ _"]:
    """Nearest-neighbour resizing."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(shape, indices.shape, strict=True)
    )
    return indices[rows][:, columns]


def _halved(image: np.ndarray) -> np.ndarray:
    return (image[::2, ::2] + image[1::2, ::2] + image[::2, 1::2] + image[1::2, 1::2]) / 4


def _segment(lab: np.ndarray) -> np.ndarray:
    from skimage.segmentation import slic

    # slic rescales its input to [0, 1], and the compactness is meant in Lab units.
    compactness = _COMPACTNESS / max(float(np.ptp(lab)), 1.0)
    return slic(lab, _REGIONS_ASKED, compactness, max_num_iter=5, sigma=0.8, convert2lab=False, min_size_factor=0.25)


def _texture_planes(picture: Picture) -> list[np.ndarray]:
    """Edge energy in four directions at three scales."""
    from scipy import ndimage

    grey = picture @ np.array([0.299, 0.587, 0.114], np.float32)
    planes = []
    for scale, image in enumerate((grey, _halved(grey), ndimage.gaussian_filter(_halved(grey), 1.5))):
        down, right = np.gradient(image)
        edges = map(np.abs, (down, right, (down + right) / 2**0.5, (down - right) / 2**0.5))
        planes += [_halved(edge) if scale == 0 else edge for edge in edges]
    return planes


def describe_regions(picture: Picture, segmentation: Path | None) -> dict[str, np.ndarray]:
    """The region of each pixel under "map", and a row for each region under each name in `LEVELS`."""
    from skimage.color import rgb2lab

    lab = rgb2lab(_halved(picture / np.float32(255)))
    found = _segment(lab) if segmentation is None else resample(load_indices(segmentation), lab.shape[:2])
    regions = np.unique(found.ravel(), return_inverse=True)[1]
    check_limit(f"The number of regions in {segmentation}", regions.max() + 1, _MOST_REGIONS, "Merge small ones.")
    area = np.bincount(regions)

    def mean(*planes: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(regions, plane.ravel()) / area for plane in planes], 1)

    channels = np.moveaxis(lab, -1, 0)
    y, x = np.indices(lab.shape[:2]) / MAP_SIDE
    centre = mean(y, x)
    spread = np.maximum(mean(y * y, x * x) - centre**2, 0) + 1e-5
    slant = (mean(y * x)[:, 0] - centre.prod(1)) / np.sqrt(spread.prod(1))
    rows = {
        "colour": mean(*channels) * (0.5, 1, 1),
        "texture": np.log(0.3 + mean(*_texture_planes(picture))),
        "location": centre * (1, 0.4),
        "shape": np.column_stack([np.log(area / regions.size), np.log(spread) / 2, slant]),
    }
    region_map = regions.reshape(MAP_SIDE, MAP_SIDE).astype(np.int16)
    return {name: values.astype(np.float32) for name, values in rows.items()} | {"map": region_map}


@dataclasses.dataclass(frozen=True, eq=False)
class Quantiser:
    """The k-means centres of each region feature."""

    centres: dict[str, Float[np.ndarray, "levels width"]]

    @classmethod
    def learn(cls, images: list[dict[str, np.ndarray]]) -> "Quantiser":
        rows = {name: np.concatenate([image[name] for image in images]) for name in LEVELS}

        def compute() -> dict[str, np.ndarray]:
            return {name: np.asarray(k_means(rows[name], size)) for name, size in LEVELS.items()}

        centres = cached(("levels", LEVELS, digest(rows)), compute)
        return cls({name: centres[name] for name in LEVELS})

    def __call__(self, image: dict[str, np.ndarray]) -> Int[np.ndarray, "regions features"]:
        distances = (((image[name][:, None] - self.centres[name]) ** 2).sum(-1) for name in LEVELS)
        return np.stack([distance.argmin(1) for distance in distances], 1)


def object_pixels(region_map: RegionMap, item: Item, names: tuple[str, ...]) -> Int[np.ndarray, "regions objects"]:
    """How many of the mask's pixels, at its own size, each region has of each value but 0 (void)."""
    objects = load_mask(item)
    size = len(names) or int(objects.max()) + 1
    regions, count = resample(region_map, objects.shape).astype(np.int64), int(region_map.max()) + 1
    return np.bincount((regions * size + objects).ravel(), minlength=count * size).reshape(count, size)[:, 1:]
