"""What a document can be known to have: a label, tags or a target, and how each is held in arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Response(NamedTuple):
    """`missing` marks a document that lacks it, and `is_known` flags the others in an array of any kind."""

    missing: Any
    shape: tuple[int, ...]
    is_known: Callable[[Any], Any]
    remedy: str

    def absent(self, size: int) -> np.ndarray:
        return np.full((size, *self.shape), self.missing)


# In order of rank: a model's main response is the first that it predicts.
RESPONSES = {
    "labels": Response(
        np.int32(-1),
        (),
        lambda codes: codes >= 0,
        "Give a label file, a sub-folder for each class, a category column, or --label-column.",
    ),
    "tags": Response(
        np.int8(-1),
        (0,),
        lambda flags: (flags >= 0).all(-1),
        "Give multi-label SVMlight, a tag file, a tags column, or --tag-columns.",
    ),
    "targets": Response(
        np.float32(np.nan),
        (),
        lambda values: values == values,
        "Give numbers as labels, a target column, or --target-column.",
    ),
}
