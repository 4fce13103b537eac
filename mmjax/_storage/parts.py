"""A model's parts as a file keeps them. Ours are a public name and the arguments of its constructor."""

import copy
import dataclasses
import inspect
from typing import Any

import jax

from mmjax import models
from mmjax._errors import InputError
from mmjax.models._heads.interface import is_own
from mmjax.models._parts import is_ours, updated

Part = dict[str, Any]
REMEDY = "Give `load` the model as it was given to `fit`."


def _settings(part: Any) -> dict[str, Any]:
    """The static fields that JSON can hold. They shape the code, so they are compared and not restored."""
    values = {
        field.name: getattr(part, field.name) for field in dataclasses.fields(part) if field.metadata.get("static")
    }
    return {name: value for name, value in values.items() if value is None or isinstance(value, int | float | str)}


def describe_part(part: Any) -> Part:
    name = type(part).__name__
    if not is_own(part):
        return {
            "kind": name,
            "arguments": {key: getattr(part, key) for key in inspect.signature(type(part)).parameters},
        }
    # A field that was never set stays the class's own default.
    fields = [
        field.name
        for field in dataclasses.fields(part)
        if not field.metadata.get("static") and field.name in vars(part)
    ]
    values = {field: jax.tree.leaves(getattr(part, field)) for field in fields}
    return {"own": name, "values": values, "settings": _settings(part)}


def _with_values(part: Any, stored: Part) -> Any:
    name = stored["own"]
    if "leaves" in stored:
        # Version 1 has the values without their names, and τ resolved where the model as written may have None.
        template = updated(part, {"tau": 0.0}) if isinstance(part, models.Head) else part
        return jax.tree.unflatten(jax.tree.structure(template), stored["leaves"])
    for field, value in stored["settings"].items():
        if getattr(part, field, value) != value:
            raise InputError(f"{name} was stored with {field}={value!r}, not {getattr(part, field)!r}. {REMEDY}")
    part = copy.copy(part)
    for field, leaves in stored["values"].items():
        template = getattr(part, field, None)
        structure: Any = jax.tree.structure(0 if template is None and leaves else template if leaves else None)
        if not hasattr(part, field) or structure.num_leaves != len(leaves):
            raise InputError(f"{name} was stored with another field '{field}' than it has here. {REMEDY}")
        object.__setattr__(part, field, jax.tree.unflatten(structure, leaves))
    return part


def _public(name: str, *bases: type) -> Any:
    if name not in models.__all__ or not issubclass(getattr(models, name), bases):
        raise KeyError(name)
    return getattr(models, name)


def restore_part(stored: Part, given: Any) -> Any:
    """`given` is the part in its place in the model that the user passed, if any."""
    if "own" not in stored:
        if given is not None and is_own(given):
            raise InputError(f"The file has a {stored['kind']} where the model has {type(given).__name__}. {REMEDY}")
        return _public(stored["kind"], models.Prior, models.Emission, models.Head)(**stored["arguments"])
    if type(given).__name__ != stored["own"]:
        raise InputError(
            f"The model has a part of your own, {stored['own']}, and files hold no code. "
            "Load it with mmjax.load(path, model=...)."
        )
    return _with_values(given, stored)


def describe_model(model: models.TopicModel) -> Part:
    return {
        "kind": next(
            kind.__name__ for kind in type(model).__mro__ if is_ours(kind) and kind.__name__ in models.__all__
        ),
        "prior": describe_part(model.prior),
        "emission": describe_part(model.emission),
        "heads": tuple(map(describe_part, model.heads)),
        "features": model.features,
        "refit": model.refit,
        "places": model.places,
        "calibrate": model.calibrate,
        "open": model._open and {name: bool(flag) for name, flag in model._open.items()},
        "open_topics": model._has_open_topics,
    }


def restore_model(stored: Part, given: models.TopicModel | None) -> models.TopicModel:
    described = [stored["prior"], stored["emission"], *stored["heads"]]
    parts = [None] * len(described) if given is None else [given.prior, given.emission, *given.heads]
    if len(parts) != len(described):
        raise InputError(f"The file has {len(described) - 2} heads, and the model has {len(parts) - 2}. {REMEDY}")
    prior, emission, *heads = map(restore_part, described, parts)
    empty = _public(stored["kind"], models.TopicModel)()
    model = empty.replace(
        prior=prior, emission=emission, heads=tuple(heads), features=stored["features"], refit=stored["refit"]
    )
    return updated(
        model,
        {
            "places": stored["places"],
            "calibrate": stored["calibrate"],
            "_open": stored["open"],
            "_has_open_topics": stored["open_topics"],
        },
    )
