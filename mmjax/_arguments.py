"""Checks of the arguments that users give to models, methods and readers."""

import numbers
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from mmjax._data.corpus import is_traced
from mmjax._errors import InputError

Features = str | Sequence[str] | None
_MAY_BE_ZERO = ("tau", "cost", "epsilon", "softness", "shrinkage", "tolerance", "gap")


def hyperparameter(name: str, value: Any, *, ndim: int = 0) -> Any:
    """A float32 array, so that a new value never recompiles. None stays None."""
    if value is None:
        return None
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value, np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r}. Give a number.") from None
    if array.ndim != ndim:
        raise InputError(f"{name} has {array.ndim} axes and must have {ndim}. To try several values, use sweep.")
    may_be_zero = name in _MAY_BE_ZERO
    if not np.all(np.isfinite(array) & ((array >= 0) if may_be_zero else (array > 0))):
        raise InputError(f"{name} is {value!r}. It must be finite and {'≥ 0' if may_be_zero else '> 0'}.")
    return array


def positive_integer(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least 1, fixed outside jit and vmap.")
    return int(value)


def feature_names(features: str | Sequence[str]) -> tuple[str, ...]:
    names = features.split(",") if isinstance(features, str) else features
    return tuple(sorted({name.strip() for name in names} - {"none", ""}))
