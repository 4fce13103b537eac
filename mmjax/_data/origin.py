"""What a corpus knows of a view beside its arrays."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmjax._data.collection import Collection
from mmjax._data.encoder import Encoder


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """Where its tokens came from.

    Attributes:
        object_pixels: Counts the mask's pixels by (image, region, object).
        coverage: The share of each text's tokens that the encoder knows.
        rows: For counts, each document's table and its row there.
    """

    names: tuple[str, ...] | None = None
    collection: Collection | None = None
    encoder: Encoder | None = None
    object_pixels: np.ndarray | None = None
    coverage: np.ndarray | None = None
    rows: Sequence[Any] | None = None

    def table_rows(self) -> Sequence[Any] | None:
        return self.collection.values.get("rows") if self.collection else self.rows

    def subset(self, rows: np.ndarray, size: int) -> "Origin":
        return Origin(
            names=tuple(self.names[row] if self.names else str(row % size) for row in rows),
            collection=None if self.collection is None else self.collection.subset(rows),
            encoder=self.encoder,
            object_pixels=None if self.object_pixels is None else self.object_pixels[rows],
            coverage=None if self.coverage is None else self.coverage[rows],
            rows=self.rows and [self.rows[row] for row in rows],
        )


class Source(NamedTuple):
    vocabulary: tuple[str, ...] | None = None
    origin: Origin = Origin()


class Coding(NamedTuple):
    """What a model keeps of a source, to bring new documents into the same tokens."""

    vocabulary: tuple[str, ...] | None = None
    encoder: Encoder | None = None
