"""One image's features, each computed at most once and kept in the disk cache."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mmjax._data.collection import Item
from mmjax._io.vision import dino, sift
from mmjax._io.vision.batching import PerPicture
from mmjax._io.vision.cache import cached
from mmjax._io.vision.codebook import nearest
from mmjax._io.vision.decode import SIDE, Picture, is_deep, load_picture
from mmjax._io.vision.gist import gist
from mmjax._io.vision.patches import grid_centres, sift_patches
from mmjax._io.vision.region_features import describe_regions
from mmjax._storage.container import file_digest

extract_sift = PerPicture(sift.dense_sift)
_sift_words = PerPicture(lambda picture, codebook: nearest(sift.dense_sift(picture), codebook))
_nearest = PerPicture(nearest)
_sift_patches = PerPicture(sift_patches)
_gist = PerPicture(gist)
extract_dino = PerPicture(dino.dino_tokens)


@functools.cache
def patch_geometry(uses_dino: bool) -> tuple[Float[np.ndarray, "patches 2"], Float[np.ndarray, "patches"]]:
    """The centre (row, column) and the side of each patch that gives a codeword, in the picture's pixels."""
    if uses_dino:
        return SIDE * grid_centres(dino.GRID), np.full(dino.GRID**2, SIDE / dino.GRID)
    centres = [sift.patch_centres(cell) for cell in sift.CELL_SIZES]
    return np.concatenate(centres), np.repeat(4.0 * np.array(sift.CELL_SIZES), list(map(len, centres)))


class Photo:
    """`dino_source` names DINOv2's weights if its patches stand in for SIFT. `grid` is their number a side."""

    def __init__(self, item: Item, dino_source: str | None, grid: int | None = None) -> None:
        self.item, self.dino_source, self.grid = item, dino_source, grid or dino.GRID
        # Caches may hold features of deep images that were scaled by their type alone.
        self.digest = file_digest(Path(item.content)) + " by range" * is_deep(Path(item.content))
        self._picture: Picture | None = None

    @property
    def picture(self) -> Picture:
        # Not functools.cached_property, whose lock in Python 3.11 would let one thread decode at a time.
        if self._picture is None:
            self._picture = load_picture(Path(self.item.content))
        return self._picture

    def gist(self) -> Float[np.ndarray, "608"]:
        return cached(("colour gist", self.digest), lambda: {"gist": _gist(self.picture)})["gist"]

    def dino(self) -> Float[np.ndarray, "tokens width"]:
        source = self.dino_source or dino.DEFAULT_SOURCE

        def compute() -> dict[str, np.ndarray]:
            side = SIDE * self.grid // dino.GRID
            picture = self.picture if side == SIDE else load_picture(Path(self.item.content), side)
            return {"tokens": extract_dino(picture, dino.load_weights(source, self.grid)).astype(np.float16)}

        key = "dino", dino.weights_digest(source), self.digest, *{self.grid} - {dino.GRID}
        return cached(key, compute)["tokens"].astype(np.float32)

    def descriptors(self) -> Float[np.ndarray, "patches width"]:
        if self.dino_source is None:
            return extract_sift(self.picture)
        patches = self.dino()[1:]
        return patches / np.linalg.norm(patches, axis=1, keepdims=True)

    def patches(self, kind: str) -> Float[np.ndarray, "patches width"]:
        """SIFT is made again sooner than it is read."""
        return self.dino()[1:] if kind == "dino" else _sift_patches(self.picture)

    def words(self, codebook: Any, codebook_digest: str) -> Int[np.ndarray, "patches"]:
        def compute() -> dict[str, np.ndarray]:
            words = _nearest(self.descriptors(), codebook) if self.dino_source else _sift_words(self.picture, codebook)
            return {"words": words.astype(np.uint16)}

        return cached(("words", codebook_digest, self.digest), compute)["words"]

    def regions(self) -> dict[str, np.ndarray]:
        given = self.item.segmentation
        key = ("regions", self.digest, given and file_digest(given))
        return cached(key, lambda: describe_regions(self.picture, given))
