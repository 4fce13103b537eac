"""What all parts of a model share: which of their methods are ours, their keywords, and copies with new values."""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax.numpy as jnp

from mmjax._arguments import checked_seed_words, feature_names, hyperparameter, positive_integer
from mmjax._errors import MAX_TOPICS, check_limit

# Hyperparameters that are arrays, with their number of axes.
_AXES = {"class_weight": 1, "cost": 2}
_PARTS = {"prior", "emission", "heads", "_spare_emissions"}

Part = TypeVar("Part")


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("mmjax.")


def overrides(part: Any, *methods: str, since: type | None = None) -> bool:
    """Whether a user's class defines any of these methods; or with `since`, any class but that one and its bases."""
    owners = (next(kind for kind in type(part).__mro__ if name in vars(kind)) for name in methods)
    return any(not (issubclass(since, owner) if since else is_ours(owner)) for owner in owners)


def keyword(method: Callable[..., Any], name: str) -> inspect.Parameter | None:
    return inspect.signature(method).parameters.get(name)


def declared(method: Callable[..., Any], **makers: Callable[[], Any]) -> dict[str, Any]:
    """Makes the keywords that the method declares, and leaves out those that the data lacks."""
    values = {name: make() for name, make in makers.items() if keyword(method, name)}
    return {name: value for name, value in values.items() if value is not None}


def checked_num_topics(value: Any) -> Any:
    if value is None:
        return None
    check_limit("num_topics", positive_integer("num_topics", value), MAX_TOPICS, "Use fewer topics.")
    return int(value)


def _fields(part: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(part)


def field_names(part: Any) -> set[str]:
    return {field.name for field in _fields(part)}


def our_fields(part: Any) -> set[str]:
    """Those that a subclass of the user's has not added."""
    return field_names(next(kind for kind in type(part).__mro__ if is_ours(kind)))


def updated(part: Part, values: dict[str, Any]) -> Part:
    """Sets fields on a copy. The named variants' constructors take other arguments than their fields."""
    new, ours = copy.copy(part), our_fields(part)
    numbers = {field.name for field in _fields(part) if not field.metadata.get("static")} - _PARTS
    for name in field_names(part) & set(values):
        value, old = values[name], getattr(part, name)
        if name not in ours:
            # Only the user knows the range of their own hyperparameter.
            if eqx.is_array(old) and jnp.issubdtype(old.dtype, jnp.floating):
                value = hyperparameter(name, value, ndim=old.ndim, signed=True)
        elif name == "features":
            value = None if value is None else feature_names(value)
        elif name == "seed_words":
            value = checked_seed_words(value)
        elif name == "num_topics":
            value = checked_num_topics(value)
        elif name in numbers:
            value = hyperparameter(name, value, ndim=_AXES.get(name, getattr(old, "ndim", 0)))
        object.__setattr__(new, name, value)
    if hasattr(new, "__check_init__"):
        new.__check_init__()
    return new
