"""From a mask's pixels in each patch or region to its object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from mmjax._data.arrays import pad_axis
from mmjax._data.labels import positions


def patch_objects(pixels: Int[np.ndarray, "patches objects"]) -> Int[np.ndarray, "patches"]:
    """Each patch's commonest object, or -1. An object that is too small for any takes the patch that has most of it."""
    objects = np.where(pixels.any(1), np.pad(pixels, ((0, 0), (0, 1))).argmax(1), -1)
    for small in np.setdiff1d(np.flatnonzero(pixels.any(0)), objects):
        is_spare = np.bincount(objects + 1)[objects + 1] > 1
        if (candidates := pixels[:, small] * is_spare).any():
            objects[candidates.argmax()] = small
    return objects


def object_name(column: int, names: tuple[str, ...]) -> Any:
    return names[column + 1] if names else column + 1


def majority(pixels: np.ndarray | None, names: tuple[str, ...]) -> list[Any] | None:
    """Each region's commonest object; None where it is all void."""
    return None if pixels is None else [object_name(int(row.argmax()), names) if row.any() else None for row in pixels]


def pixel_table(images: Sequence[Any], names: tuple[str, ...], found: tuple[Any, ...], num_regions: int) -> np.ndarray:
    """Pixels by (image, region, object). A last column holds the objects that are no region's commonest."""
    width = max(pixels.shape[1] for pixels in images if pixels is not None)
    column = positions([object_name(index, names) for index in range(width)], found)
    moving = np.eye(len(found) + 1, dtype=np.int32)[column]
    table = np.zeros((len(images), num_regions, moving.shape[1]), np.int32)
    for row, pixels in enumerate(images):
        if pixels is not None:
            table[row, : len(pixels)] = pad_axis(pixels, width, 1) @ moving
    return table
