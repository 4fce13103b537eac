"""Images or texts with what is known about them, before they become counts."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from mmjax._data.columns import TABLE_BLOCK, Columns
from mmjax._data.labels import SettledLabels, are_flags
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
    mask: Path | Drawn | None = None
    segmentation: Path | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Collection:
    """`object_names` names the values of the masks, from 0 (void). `by_line` says that the texts were lines.

    `are_named` says that the items' names are more than their positions. `files` has further files that were read.
    `values` has a list for any of "labels", "tags", "targets", "features" and "covariates", with None for what an
    item lacks. Under "rows" it has each item's table and its row there.
    """

    kind: Literal["images", "texts"]
    items: tuple[Item, ...]
    object_names: tuple[str, ...] = ()
    by_line: bool = False
    columns: Columns = dataclasses.field(default_factory=Columns)
    are_named: bool = True
    files: tuple[Path, ...] = ()
    values: dict[str, list[Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Collection":
        return cls("texts", tuple(Item(str(row), text) for row, text in enumerate(texts)))

    def __len__(self) -> int:
        return len(self.items)

    def names(self) -> list[str]:
        return [item.name for item in self.items]

    def texts(self) -> list[str] | None:
        return [str(item.content) for item in self.items] if self.kind == "texts" else None

    def subset(self, rows: Sequence[int] | Any) -> "Collection":
        values = {name: [column[row] for row in rows] for name, column in self.values.items()}
        return dataclasses.replace(self, items=tuple(self.items[row] for row in rows), values=values)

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

    def with_values(self, values: dict[str, list[Any]]) -> "Collection":
        return dataclasses.replace(self, values=self.values | values)

    def responses(self) -> dict[str, Any]:
        """The values that any item has, as the arguments of a corpus."""
        found = {name: each for name, each in self.values.items() if any(cell is not None for cell in each)}
        found.pop("rows", None)
        found |= {"labels": SettledLabels(found["labels"])} if "labels" in found else {}
        return found | ({"features": {TABLE_BLOCK: found["features"]}} if "features" in found else {})
