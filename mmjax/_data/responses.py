"""What a document can be known to have: a label, tags or a target. Each kind says how arrays hold it."""

import abc
from typing import Any, ClassVar

import numpy as np

from mmjax._data import checks
from mmjax._data.arrays import module_for
from mmjax._data.labels import Label, encode_labels, encode_tags, identity, label_array, positions

Names = tuple[Label, ...]


class Response(abc.ABC):
    """Its values are an array with a row for each document, beside the names of its classes or columns.

    Attributes:
        names_field: Where a corpus and a fitted model keep those names.
        remedy: How a user gives it.
    """

    names_field: ClassVar[str | None] = None
    remedy: ClassVar[str]

    def names_in(self, holder: Any) -> Names:
        return getattr(holder, self.names_field) if self.names_field else ()

    @abc.abstractmethod
    def encode(self, given: Any, size: int) -> tuple[np.ndarray, Names]: ...

    @abc.abstractmethod
    def decode(self, values: Any, names: Names) -> Any:
        """As a user would give them."""

    @abc.abstractmethod
    def absent(self, size: int) -> np.ndarray:
        """The values of documents that all lack it."""

    @abc.abstractmethod
    def is_known(self, values: Any) -> Any: ...

    @abc.abstractmethod
    def for_heads(self, values: Any) -> Any:
        """With a harmless placeholder for what is not known."""

    def from_labels(self, codes: np.ndarray, classes: Names) -> tuple[np.ndarray, Names] | None:
        """A file does not say what its single numbers are, so classes may stand in for it."""
        return None

    def recoded(self, values: Any, names: Names, new_names: Names) -> Any:
        """In the terms of other names. What those lack is dropped."""
        return values


class Labels(Response):
    """An index into the classes, or -1."""

    names_field = "classes"
    remedy = (
        "Give a label file, a sub-folder for each class, a category column, or --label-column. Without labels, find "
        "topics with --model lda, or name the classes with --seed-words."
    )

    def encode(self, given: Any, size: int) -> tuple[np.ndarray, Names]:
        return encode_labels(given, size)

    def decode(self, values: Any, names: Names) -> np.ndarray:
        codes = np.asarray(values)
        return (label_array(names) if (codes >= 0).all() else np.array([*names, None], dtype=object))[codes]

    def absent(self, size: int) -> np.ndarray:
        return np.full(size, -1, np.int32)

    def is_known(self, values: Any) -> Any:
        return values >= 0

    def for_heads(self, values: Any) -> Any:
        return values.clip(0)

    def recoded(self, values: Any, names: Names, new_names: Names) -> Any:
        places = np.append(positions(names, new_names), len(new_names))
        return np.where(places < len(new_names), places, -1).astype(np.int32)[np.asarray(values)]


class Tags(Response):
    """1, 0 or `UNSURE` for each tag, or a row of -1."""

    names_field = "tag_names"
    remedy = "Give multi-label SVMlight, a tag file, a tags column, or --tag-columns."

    def encode(self, given: Any, size: int) -> tuple[np.ndarray, Names]:
        return encode_tags(given, size)

    def decode(self, values: Any, names: Names) -> list[list[Label] | None]:
        rows = np.asarray(values)
        return [None if (row == -1).any() else [names[column] for column in np.flatnonzero(row > 0)] for row in rows]

    def absent(self, size: int) -> np.ndarray:
        return np.full((size, 1), -1, np.int8)

    def is_known(self, values: Any) -> Any:
        return (values != -1).all(-1)

    def for_heads(self, values: Any) -> Any:
        return (values > 0).astype(float)

    def from_labels(self, codes: np.ndarray, classes: Names) -> tuple[np.ndarray, Names]:
        return np.where(codes[:, None] < 0, -1, codes[:, None] == np.arange(len(classes))).astype(np.int8), classes

    def recoded(self, values: Any, names: Names, new_names: Names) -> Any:
        absent = np.where(self.is_known(values), 0, -1).astype(np.int8)[:, None]
        return np.hstack([values[:, : len(names)], absent])[:, positions(new_names, names)]


class Targets(Response):
    """A number or a row of them, with NaN for none."""

    remedy = "Give numbers as labels, a target column, or --target-column."

    def encode(self, given: Any, size: int) -> tuple[np.ndarray, Names]:
        return checks.checked_targets(given, size), ()

    def decode(self, values: Any, names: Names) -> Any:
        return values

    def absent(self, size: int) -> np.ndarray:
        return np.full(size, np.nan, np.float32)

    def is_known(self, values: Any) -> Any:
        return (values == values).reshape(len(values), -1).all(-1)

    def for_heads(self, values: Any) -> Any:
        # 1 has a logarithm, and is a valid count and flag.
        return module_for(values).nan_to_num(values, nan=1.0)

    def from_labels(self, codes: np.ndarray, classes: Names) -> tuple[np.ndarray, Names] | None:
        numbers = list(map(identity, classes))
        are_numbers = not any(isinstance(number, str) for number in numbers)
        return (np.array([*numbers, np.nan], np.float32)[codes], ()) if are_numbers else None


# In order of rank: a model's main response is the first that it predicts.
RESPONSES: dict[str, Response] = {"labels": Labels(), "tags": Tags(), "targets": Targets()}
