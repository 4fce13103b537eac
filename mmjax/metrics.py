"""Scores for classes, tags and targets. Those on arrays of codes or flags can be traced."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mmjax._data.arrays import is_traced as _is_traced

__all__ = [
    "accuracy",
    "confusion_matrix",
    "macro_f1",
    "micro_f1",
    "per_class_accuracy",
    "precision_recall_f1",
    "r2",
    "top_k",
    "top_k_f1",
]


def _arrays(*values: Any) -> tuple[Any, ...]:
    """The array module and the values in it: NumPy, which compiles nothing, unless one is traced."""
    xp = jnp if _is_traced(values) else np
    return xp, *(xp.asarray(value) for value in values)


def accuracy(truth: Any, predicted: Any) -> ArrayLike:
    _, truth, predicted = _arrays(truth, predicted)
    return (truth == predicted).mean()


def confusion_matrix(truth: Any, predicted: Any, num_classes: int) -> Int[Array, "true predicted"]:
    """Counts by true and predicted class index."""
    xp, truth, predicted = _arrays(truth, predicted)
    size = {"minlength" if xp is np else "length": num_classes**2}
    return xp.bincount(truth * num_classes + predicted, **size).reshape(num_classes, num_classes)


def per_class_accuracy(truth: Any, predicted: Any, num_classes: int) -> Float[Array, "classes"]:
    """The recall of each class index; 0 for a class that never occurs."""
    confusion = confusion_matrix(truth, predicted, num_classes)
    return confusion.diagonal() / confusion.sum(1).clip(1)


def precision_recall_f1(truth: Any, predicted: Any, weights: Any = 1) -> tuple[Array, Array, Array]:
    """For each column of two documents × tags arrays of flags; 0 where undefined. Documents can have weights."""
    xp, truth, predicted, weights = _arrays(truth, predicted, weights)
    hits, true, chosen = ((weights.reshape(-1, 1) * flags).sum(0) for flags in (truth * predicted, truth, predicted))
    return tuple(hits / xp.where(size > 0, size, 1) for size in (chosen, true, (true + chosen) / 2))


def micro_f1(truth: Any, predicted: Any) -> ArrayLike:
    """F1 over all (document, tag) pairs."""
    _, truth, predicted = _arrays(truth, predicted)
    return precision_recall_f1(truth.reshape(-1, 1), predicted.reshape(-1, 1))[2][0]


def macro_f1(truth: Any, predicted: Any) -> ArrayLike:
    """The mean F1 of the tags that are true or predicted at least once."""
    _, truth, predicted = _arrays(truth, predicted)
    return precision_recall_f1(truth, predicted)[2].sum() / (truth.any(0) | predicted.any(0)).sum().clip(1)


def top_k(scores: Any, k: int) -> Bool[Array, "documents tags"]:
    """Flags each document's k best scores."""
    xp, scores = _arrays(scores)
    return xp.argsort(xp.argsort(-scores, axis=-1, stable=True), axis=-1) < k


def top_k_f1(truth: Any, scores: Any, k: int = 5) -> ArrayLike:
    """The micro-F1 of giving each document its k best tags."""
    return micro_f1(truth, top_k(scores, k))


def r2(truth: Any, predicted: Any, weights: Any = None) -> ArrayLike:
    """The share of the targets' variance that the predictions explain."""
    xp, truth, predicted = _arrays(truth, predicted)
    variance = xp.average((truth - xp.average(truth, weights=weights)) ** 2, weights=weights)
    return 1 - xp.average((truth - predicted) ** 2, weights=weights) / xp.where(variance > 0, variance, 1)
