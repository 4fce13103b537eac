"""A classifier's labels as scikit-learn wants them, though some may be missing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from mmjax._data.labels import settled_labels


def as_column(y: Any) -> np.ndarray:
    """NumPy would spell a NaN in a list of names as one more name."""
    return column_or_1d(np.asarray(y, object if isinstance(y, list | tuple) else None), warn=True)


def with_known(y: Any, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The labels as they were given, and whether each is one."""
    labels = as_column(y)
    return labels, np.array([label is not None for label in settled_labels(labels.tolist(), classes, "y")], bool)


def without_objects(labels: np.ndarray) -> np.ndarray:
    """Without the missing ones, objects can have the type that scikit-learn expects of classes."""
    return np.array(labels.tolist()) if labels.dtype == object else labels
