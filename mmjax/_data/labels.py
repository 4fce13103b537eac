"""Users' labels and tags as integer codes, and back."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmjax._data.columns import as_array, as_frame, column_names, is_missing
from mmjax._errors import MAX_CLASSES, MAX_SCORES, MAX_TAGS, InputError, check_limit, warn

Label = int | float | str | bool
_UNLABELLED = -1
# In a matrix of tags: this one is neither present nor absent.
UNSURE = -2
# The object of all that is none of the others. Unlike void, it is learned, predicted and scored.
BACKGROUND = "background"


class Unsure(str):
    """A tag that annotators marked as hard to see."""

    __slots__ = ()


# "007" and "1_000" are names, not numbers.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")


def canonical(value: Any) -> Label | None:
    """One spelling for each label: 1.0 is 1, and accents are composed. None, NaN and "" are no label."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    if isinstance(value, float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return value
    if is_missing(value):
        return None
    raise InputError(f"The label {value!r} is neither a number nor text. For several labels each, use tags.")


def identity(label: Label) -> Label:
    """The key by which labels from different sources match: "1", "+1" and 1.0 are the same class."""
    if isinstance(label, str) and _NUMBER.fullmatch(label):
        number = float(label)
        return int(number) if number.is_integer() else number
    return {"true": True, "false": False}.get(label.lower(), label) if isinstance(label, str) else label


class SettledLabels(list[Label | None]):
    """Labels in which None is the only mark of a missing one, so that a part of them is not judged anew.

    `had_minus_one` says that −1 stood for no label.
    """

    had_minus_one = False


def settled_labels(labels: Iterable[Any], known: Sequence[Label] = (), source: object = "The data") -> SettledLabels:
    """The one rule for what is no label: None, NaN, pandas' NA, an empty text, and −1 as scikit-learn uses it.

    −1 is a class if a model's `known` classes have it. Without those, it is one beside nothing but 0 and 1, and
    among numbers that are no class codes: negative ones, fractions, or a few that lie far apart.
    """
    if isinstance(labels, SettledLabels):
        return labels
    found = SettledLabels(map(canonical, labels))
    values = {label: identity(label) for label in set(found) if label is not None}
    others = set(values.values()) - {-1}
    if len(others) == len(set(values.values())):
        return found
    if known:
        is_class = -1 in map(identity, known)
    else:
        numbers = [each for each in others if not isinstance(each, str)]
        are_far_apart = len(numbers) == len(others) and max(numbers, default=0) > 2 * len(numbers) + 1
        is_class = others <= {0, 1} or are_far_apart or any(each < 0 or each % 1 for each in numbers)
        if others == {0, 1}:
            warn(f"{source} has the labels -1, 0 and 1, as three classes. If one means unlabelled, leave it empty.")
        elif are_far_apart:
            warn(
                f"{source} has -1 among its labels, and it is taken as a class. If it means unlabelled, leave it empty."
            )
    if not is_class:
        found[:] = [None if label is None or values[label] == -1 else label for label in found]
        found.had_minus_one = True
    return found


def label_list(labels: Any) -> Any:
    """From a frame or an array of one column, or any sequence."""
    if (frame := as_frame(labels)) is not None:
        labels = frame.to_numpy()
    if getattr(labels, "ndim", 1) == 2 and labels.shape[1] == 1:
        labels = np.asarray(labels)[:, 0]
    return labels.tolist() if hasattr(labels, "tolist") else labels


def labels_as_written(texts: Sequence[str | None], known: Sequence[Label] = ()) -> list[Label | None]:
    """Numbers where that loses nothing, and else texts: the codes 345.1 and 345.10 are two labels.

    They are also texts if a model has texts, its `known` labels, in their place.
    """
    labels = [canonical(text) for text in texts]
    values = {label: identity(label) for label in set(labels) if label is not None}
    keeps_all = len(set(values.values())) == len(values) and len({type(each) is bool for each in values.values()}) < 2
    is_plain = all(isinstance(value, int) or repr(value) == label for label, value in values.items())
    if not keeps_all or not is_plain or any(isinstance(label, str) for label in known):
        return labels
    return [None if label is None else values[label] for label in labels]


def are_flags(rows: Sequence[Any]) -> bool:
    """Whether lists of tags are really the rows of a 0/1 matrix. [0, 1] throughout is the tags 0 and 1."""
    known = [row for row in rows if row is not None]
    if len(set(map(len, known))) != 1 or not all(tag in (0, 1) for row in known for tag in row):
        return False
    are_truths = all(isinstance(tag, bool) for tag in known[0])
    return len(known[0]) > 1 and (are_truths or any(list(row) != [0, 1] for row in known))


def ordered(labels: Iterable[Label | None]) -> tuple[Label, ...]:
    distinct = {label for label in labels if label is not None}
    return tuple(sorted(distinct, key=lambda label: (isinstance(label, str), label)))


def check_length(what: str, length: int, num_documents: int) -> None:
    if length != num_documents:
        raise InputError(
            f"There are {length} {what} for {num_documents} documents. Give one for each document, in order."
        )


def encode_labels(labels: Any, num_documents: int) -> tuple[np.ndarray, tuple[Label, ...]]:
    values = list(map(canonical, label_list(labels)))
    check_length("labels", len(values), num_documents)
    classes = ordered(values)
    check_limit("The number of classes", len(classes), MAX_CLASSES, "For numeric responses, use targets.")
    code: dict[Label | None, int] = {label: index for index, label in enumerate(classes)}
    return np.array([code.get(label, _UNLABELLED) for label in values], np.int32), classes


def _check_tag_limits(num_documents: int, num_tags: int) -> None:
    check_limit("The number of tags", num_tags, MAX_TAGS, "Drop the rarest ones.")
    check_limit("Documents × tags", num_documents * num_tags, MAX_SCORES, "Drop the rarest tags, or stream.")


def encode_tags(tags: Any, num_documents: int) -> tuple[np.ndarray, tuple[Label, ...]]:
    """Tags as a matrix of 1, 0 and -1 (not annotated), from a 0/1 array or a collection for each document."""
    columns, tags = column_names(tags), as_array(tags, "tags")
    if sp.issparse(tags) or getattr(tags, "ndim", 1) == 2:
        check_length("rows of tags", tags.shape[0], num_documents)
        _check_tag_limits(num_documents, tags.shape[1])
        matrix = tags.toarray() if sp.issparse(tags) else np.asarray(tags)
        if not np.isin(matrix, (0, 1)).all():
            raise InputError("A tag matrix holds only 0 and 1. Give tag names as a list for each document.")
        return matrix.astype(np.int8), columns or tuple(range(matrix.shape[1]))
    tags = list(tags)
    rows = [
        None if is_missing(row) else [canonical(tag) for tag in ([row] if np.isscalar(row) else row)] for row in tags
    ]
    check_length("tag lists", len(rows), num_documents)
    if are_flags(rows):
        names: tuple[Any, ...] = tuple(range(max(len(row or ()) for row in rows)))
        rows = [row and list(itertools.compress(names, row)) for row in rows]
    else:
        names = ordered(tag for row in rows for tag in row or ())
    _check_tag_limits(num_documents, len(names))
    column = {name: index for index, name in enumerate(names)}
    matrix = np.zeros((num_documents, len(names)), np.int8)
    for index, row in enumerate(rows):
        if row is None:
            matrix[index] = _UNLABELLED
        else:
            matrix[index, [column[tag] for tag in row if tag is not None]] = 1
    for index, row in enumerate(tags):
        for tag in row if isinstance(row, tuple) else ():
            if isinstance(tag, Unsure):
                matrix[index, column[canonical(tag)]] = UNSURE
    return matrix, names


def encode_objects(objects: Sequence[Any], sizes: list[int], what: str) -> tuple[list[Any], tuple[Label, ...]]:
    """A code for each token of each document, and the objects' names."""
    check_length("object lists", len(objects), len(sizes))
    rows = [[None] * size if row is None else list(row) for row, size in zip(objects, sizes, strict=True)]
    for image, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        if len(row) != size:
            raise InputError(f"Image {image} has {len(row)} objects for {size} {what}. Give one for each.")
    codes, names = encode_labels([label for row in rows for label in row], sum(sizes))
    return np.split(codes, np.cumsum(sizes)[:-1]), names


def positions(labels: Sequence[Label], among: Sequence[Label]) -> np.ndarray:
    """Where each label stands in `among`; `len(among)` for one that is not there."""
    place = {label: index for index, label in enumerate(among)}
    # A text matches the number that it spells, and never another text.
    numbers = {identity(label): index for index, label in reversed(list(enumerate(among))) if isinstance(label, str)}

    def find(label: Label) -> int:
        if isinstance(label, str):
            return place.get(label, place.get(identity(label), len(among)))
        return place.get(label, place.get(str(label), numbers.get(label, len(among))))

    found = list(map(find, labels))
    return np.array(found, np.int32)


def label_array(labels: Sequence[Label]) -> np.ndarray:
    is_mixed = len({isinstance(label, str) for label in labels}) > 1
    return np.array(labels, dtype=object if is_mixed else None)
