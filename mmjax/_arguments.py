"""Checks of the arguments that users give to models, methods and readers."""

import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.labels import Label, canonical
from mmjax._errors import InputError

Features = str | Sequence[str] | None
SeedWords = tuple[tuple[Label, tuple[str, ...]], ...]
_MAY_BE_ZERO = ("tau", "cost", "epsilon", "softness", "shrinkage", "tolerance", "gap", "dropout")


def hyperparameter(name: str, value: Any, *, ndim: int = 0, signed: bool = False) -> Any:
    """An array of JAX's floats, so that a new value never recompiles. None stays None."""
    if value is None:
        return None
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value, jax.dtypes.canonicalize_dtype(float))
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r}. Give a number.") from None
    if array.ndim != ndim:
        raise InputError(f"{name} has {array.ndim} axes and must have {ndim}. To try several values, use sweep.")
    may_be_zero = name in _MAY_BE_ZERO
    if signed and np.isnan(array).any():
        raise InputError(f"{name} is {value!r}. Give a number.")
    if not signed and not np.all(np.isfinite(array) & ((array >= 0) if may_be_zero else (array > 0))):
        raise InputError(f"{name} is {value!r}. It must be finite and {'≥ 0' if may_be_zero else '> 0'}.")
    return array


def positive_integer(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least 1, fixed outside jit and vmap.")
    return int(value)


def step_count(name: str, value: Any) -> Any:
    """A count that only bounds a loop, so that it may be traced."""
    return value if is_traced(value) else positive_integer(name, value)


def feature_names(features: str | Sequence[str]) -> tuple[str, ...]:
    names = features.split(",") if isinstance(features, str) else features
    return tuple(sorted({name.strip() for name in names} - {"none", ""}))


def checked_seed_words(given: Any) -> SeedWords:
    """From a mapping, or its pairs. A bare string is one word or phrase."""
    try:
        pairs = [
            (canonical(name), (words,) if isinstance(words, str) else tuple(words))
            for name, words in dict(() if given is None else given).items()
        ]
    except (TypeError, ValueError):
        raise InputError(f"seed_words is {given!r:.80}. Give a dict such as {{'sport': ['hockey']}}.") from None
    found: dict[Label, tuple[str, ...]] = {}
    for name, words in pairs:
        if name is None or not words or not all(isinstance(word, str) and word.strip() for word in words):
            raise InputError(f"seed_words has {name!r}: {list(words)!r:.80}. Give a name and at least one word.")
        found[name] = found.get(name, ()) + tuple(str(word).strip() for word in words)
    return tuple(found.items())
