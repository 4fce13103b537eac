"""Images or texts with what is known about them, before they become counts."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from mmjax._data.columns import TABLE_BLOCK, Columns
from mmjax._data.labels import Label, are_flags
from mmjax._data.summary import summary


class Drawn(Protocol):
    """A mask that is made from annotations when it is needed."""

    def indices(self, size: tuple[int, int]) -> Any:
        """An object's number for each pixel of an image of this width and height, or 0."""


@dataclasses.dataclass(frozen=True)
class Item:
    """One image (`content` is its path) or one text."""

    name: str
    content: Path | str
    label: Label | None = None
    tags: tuple[Label, ...] | None = None
    target: float | None = None
    mask: Path | Drawn | None = None
    segmentation: Path | None = None
    features: tuple[float, ...] = ()
    covariates: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Collection:
    """`object_names` names the values of the masks, from 0 (void). `by_line` says that the texts were lines.

    `are_named` says that the items' names are more than their positions. `files` has further files that were read.
    """

    kind: Literal["images", "texts"]
    items: tuple[Item, ...]
    object_names: tuple[str, ...] = ()
    by_line: bool = False
    columns: Columns = dataclasses.field(default_factory=Columns)
    are_named: bool = True
    files: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, rows: Sequence[int] | Any) -> "Collection":
        return dataclasses.replace(self, items=tuple(self.items[row] for row in rows))

    def all_files(self) -> list[Path]:
        parts = (part for item in self.items for part in (item.content, item.mask, item.segmentation))
        return [*self.files, *(path for part in parts if isinstance(path := getattr(part, "source", part), Path))]

    def summary(self) -> str:
        responses = self.responses()
        if "tags" in responses and are_flags(responses["tags"]):
            responses["tags"] = [row and range(len(row)) for row in responses["tags"]]
        return summary(self.kind[:-1], len(self), responses, self.columns.sources)

    def without_masks(self) -> "Collection":
        return dataclasses.replace(self, items=tuple(dataclasses.replace(item, mask=None) for item in self.items))

    def with_responses(self, columns: dict[str, list[Any]]) -> "Collection":
        """Sets the labels, tags, targets, features or covariates."""
        if not columns:
            return self
        fields = {"labels": "label", "targets": "target"}
        items = tuple(
            dataclasses.replace(item, **{fields.get(name, name): column[row] for name, column in columns.items()})
            for row, item in enumerate(self.items)
        )
        return dataclasses.replace(self, items=items)

    def responses(self) -> dict[str, Any]:
        """The arguments of a corpus that any item has: `labels`, `tags`, `targets`, `features` and `covariates`."""
        columns: dict[str, list[Any]] = {
            "labels": [item.label for item in self.items],
            "tags": [item.tags for item in self.items],
            "targets": [item.target for item in self.items],
        }
        found: dict[str, Any] = {name: each for name, each in columns.items() if any(cell is not None for cell in each)}
        if self.items[0].features:
            found["features"] = {TABLE_BLOCK: [item.features for item in self.items]}
        return found | ({"covariates": [item.covariates for item in self.items]} if self.items[0].covariates else {})


class Encoder(Protocol):
    """What turns a collection into counts. It is learned on training data and travels with the model."""

    @property
    def kind(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    @property
    def default_features(self) -> tuple[str, ...]: ...
