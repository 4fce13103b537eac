"""Masks that are drawn from annotations: polygons, COCO's run lengths and LabelMe's small pictures."""

import base64
import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mmjax._data.arrays import ranks
from mmjax._errors import InputError

# COCO rounds a polygon's corners to a fifth of a pixel.
_STEPS_PER_PIXEL = 5


class Stamp(NamedTuple):
    """A small PNG picture in base 64, whose first pixel lies at `corner`."""

    picture: str
    corner: Any


class Scaled(NamedTuple):
    """Polygons whose coordinates are shares of the image."""

    polygons: Any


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


def _inside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The pixels whose centres lie inside, by the edges that each column crosses. A centre is at a half."""
    start = np.floor(_STEPS_PER_PIXEL * points + 0.5) / _STEPS_PER_PIXEL - 0.5
    end = np.roll(start, -1, 0)
    first, last = np.ceil(np.sort([start[:, 0], end[:, 0]], 0)).clip(0, size[0]).astype(int)
    edge = np.repeat(np.arange(len(start)), last - first)
    column, (run, rise) = first[edge] + ranks(last - first), (end - start)[edge].T
    row = np.ceil(start[edge, 1] + (column - start[edge, 0]) * rise / run).clip(0, size[1]).astype(int)
    crossings = np.zeros((size[1] + 1, size[0]), np.uint8)
    np.add.at(crossings, (row, column), 1)
    return crossings[:-1].cumsum(0, np.uint8) % 2 > 0


def _covered(shape: Any, size: tuple[int, int]) -> np.ndarray:
    if isinstance(shape, dict):
        runs = _runs(shape["counts"])
        if sum(runs) != size[0] * size[1] or min(runs) < 0:
            raise ValueError("its run lengths do not fill the image")
        return np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(size).T
    covered = np.zeros(size[::-1], bool)
    if isinstance(shape, Stamp):
        rows, columns = np.nonzero(
            np.asarray(Image.open(io.BytesIO(base64.b64decode(shape.picture)), formats=["PNG"]).convert("L"))
        )
        rows, columns = rows + int(shape.corner[1]), columns + int(shape.corner[0])
        inside = (rows >= 0) & (rows < size[1]) & (columns >= 0) & (columns < size[0])
        covered[rows[inside], columns[inside]] = True
        return covered
    polygons, scale = (shape.polygons, np.array(size)) if isinstance(shape, Scaled) else (shape, 1)
    for polygon in polygons:
        covered |= _inside(np.asarray_chkfinite(polygon, float).reshape(-1, 2).clip(-1e5, 1e5) * scale, size)
    return covered


@dataclasses.dataclass(frozen=True)
class Outlines:
    """Each shape is an object's number, or 0 for void, with its outline. `size` is the one that they are for.

    What no shape covers has the number `rest`, but is void inside the `boxes` of objects that have no outline.
    """

    source: Path
    shapes: list[tuple[int, Any]]
    size: tuple[int, int] | None
    rest: int = 0
    boxes: Sequence[Any] = ()

    def __str__(self) -> str:
        return str(self.source)

    def indices(self, size: tuple[int, int]) -> np.ndarray:
        """Where objects overlap, the smaller one is taken to be in front."""
        if self.size not in (None, size):
            raise InputError(f"{self.source} outlines an image of {self.size}, and that is {size}. Make them equal.")
        indices, areas = np.full(size[::-1], self.rest, np.int32), np.full(size[::-1], np.inf, np.float32)
        try:
            for box in self.boxes:
                indices[_covered(box, size)] = 0
            for number, shape in self.shapes:
                covered = _covered(shape, size)
                in_front = covered & (covered.sum() <= areas)
                indices[in_front], areas[in_front] = number, covered.sum()
        except (ValueError, TypeError, LookupError, OverflowError, OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{self.source} has an outline that cannot be drawn ({error}). Export it again.") from None
        return indices
