"""Masks as COCO's JSON, with an annotation for each connected region, which labelling tools can then correct."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from skimage import measure

from mmjax._data.labels import BACKGROUND
from mmjax._io.vision.mask_keys import IGNORED


def _packed(runs: Sequence[int]) -> str:
    """COCO packs each length, from the fourth on less the one two before, into signed groups of five bits."""
    characters = []
    for place, length in enumerate(runs):
        value, has_more = length - (runs[place - 2] if place > 2 else 0), True
        while has_more:
            value, group = value >> 5, value & 31
            has_more = value != (-1 if group & 16 else 0)
            characters.append(chr(48 + group + 32 * has_more))
    return "".join(characters)


def _regions(categories: Int[np.ndarray, "height width"]) -> Iterator[dict[str, Any]]:
    """The category 0 is left out. Run lengths go down the columns."""
    regions = measure.label(categories)
    flat = regions.ravel("F")
    edges = np.r_[0, np.flatnonzero(np.diff(flat)) + 1, flat.size]
    owners = flat[edges[:-1]]
    for region in measure.regionprops(regions):
        own = np.flatnonzero(owners == region.label)
        runs = np.trim_zeros(np.diff(np.r_[0, np.c_[edges[own], edges[own + 1]].ravel(), flat.size]), "b").tolist()
        (top, left, bottom, right), (column, row) = region.bbox, divmod(runs[0], len(categories))
        yield {
            "category_id": int(categories[row, column]),
            "segmentation": {"size": list(categories.shape), "counts": _packed(runs)},
            "area": sum(runs[1::2]),
            "bbox": [left, top, right - left, bottom - top],
            "iscrowd": 0,
        }


class CocoFile:
    """What no annotation covers is the background. So void is a category, under the name that LabelMe gives it."""

    def __init__(self, objects: Sequence[str]) -> None:
        self.names = [name for name in (*objects, IGNORED) if name != BACKGROUND]
        self.numbers = np.array(
            [0 if name == BACKGROUND else self.names.index(name) + 1 for name in (*objects, IGNORED)]
        )
        self.images: list[dict[str, Any]] = []
        self.annotations: list[dict[str, Any]] = []

    def add(self, file_name: str, indices: Int[np.ndarray, "height width"]) -> None:
        """`indices` are into the objects, or -1 for void."""
        number, (height, width) = len(self.images) + 1, indices.shape
        self.images.append({"id": number, "file_name": file_name, "width": width, "height": height})
        for region in _regions(self.numbers[indices]):
            self.annotations.append({"id": len(self.annotations) + 1, "image_id": number} | region)

    def tree(self) -> dict[str, Any]:
        has_void = any(each["category_id"] == len(self.names) for each in self.annotations)
        names = self.names if has_void else self.names[:-1]
        categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(names, 1)]
        return {"info": {}, "images": self.images, "annotations": self.annotations, "categories": categories}
