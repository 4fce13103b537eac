"""Masks that are drawn from annotations: polygons, COCO's run lengths, and Pascal VOC's pictures."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from mmjax._errors import InputError
from mmjax._io.vision.decode import load_indices

_VOC_BORDER = 255


def _runs(counts: Any) -> list[int]:
    """COCO packs each length, from the fourth on less the one two before, into signed groups of five bits."""
    if not isinstance(counts, str):
        return list(map(int, counts))
    runs: list[int] = []
    value = shift = 0
    for group in (ord(character) - 48 for character in counts):
        value, shift = value | (group & 31) << shift, shift + 5
        if not group & 32:
            runs.append(value - (1 << shift) * bool(group & 16) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _covered(shape: Any, size: tuple[int, int]) -> np.ndarray:
    if isinstance(shape, dict):
        runs = _runs(shape["counts"])
        if sum(runs) != size[0] * size[1] or min(runs) < 0:
            raise ValueError("its run lengths do not fill the image")
        return np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(size).T
    canvas = Image.new("1", size)
    for polygon in shape:
        # Annotations put a pixel's centre at a half.
        points = np.asarray_chkfinite(polygon, float).reshape(-1, 2).clip(-1e5, 1e5) - 0.5
        if len(points) > 2:
            ImageDraw.Draw(canvas).polygon(np.rint(points).ravel().tolist(), 1)
    return np.asarray(canvas)


@dataclasses.dataclass(frozen=True)
class Outlines:
    """Each shape is an object's number, with its polygons or its run lengths. `size` is the one that they are for."""

    source: Path
    shapes: list[tuple[int, Any]]
    size: tuple[int, int] | None

    def __str__(self) -> str:
        return str(self.source)

    def indices(self, size: tuple[int, int]) -> np.ndarray:
        """Where objects overlap, the smaller one is taken to be in front."""
        if self.size not in (None, size):
            raise InputError(f"{self.source} outlines an image of {self.size}, and that is {size}. Make them equal.")
        indices, areas = np.zeros(size[::-1], np.int32), np.full(size[::-1], np.inf, np.float32)
        try:
            for number, shape in self.shapes:
                covered = _covered(shape, size)
                in_front = covered & (covered.sum() <= areas)
                indices[in_front], areas[in_front] = number, covered.sum()
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise InputError(f"{self.source} has an outline that cannot be drawn ({error}). Export it again.") from None
        return indices


@dataclasses.dataclass(frozen=True)
class VocMask:
    source: Path

    def __str__(self) -> str:
        return str(self.source)

    def indices(self, size: tuple[int, int]) -> np.ndarray:
        indices = load_indices(self.source)
        if indices.shape != size[::-1]:
            raise InputError(f"{self.source} is {indices.shape[::-1]}, but its image is {size}. Make them equal.")
        return np.where(indices == _VOC_BORDER, 0, indices)
