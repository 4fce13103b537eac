"""A model's parts as a file keeps them. Ours are a public name and the arguments of its constructor."""

import copy
import dataclasses
import inspect
import itertools
from typing import Any

import jax

from mmjax import models
from mmjax._errors import InputError
from mmjax.models._heads.interface import is_own
from mmjax.models._parts import is_ours, our_fields, updated

Part = dict[str, Any]
REMEDY = "Give `load` the model as it was given to `fit`."


def _settings(part: Any) -> dict[str, Any]:
    """The static fields that JSON can hold. They shape the code, so they are compared and not restored."""
    values = {
        field.name: getattr(part, field.name) for field in dataclasses.fields(part) if field.metadata.get("static")
    }
    return {name: value for name, value in values.items() if value is None or isinstance(value, int | float | str)}


def _describe_part(part: Any) -> Part:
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


def with_stored_values(part: Any, stored: Part) -> Any:
    """Those of our fields that the part leaves open take the values that its fit chose."""
    numbers = {name: leaves[0] for name, leaves in stored.get("values", {}).items() if len(leaves) == 1}
    values = stored.get("arguments") or numbers | stored.get("settings", {})
    return updated(
        part, {name: values[name] for name in our_fields(part) & values.keys() if getattr(part, name) is None}
    )


def _with_values(part: Any, stored: Part) -> Any:
    name = stored["own"]
    if "leaves" in stored:
        # Version 1 has the values without their names.
        return jax.tree.unflatten(jax.tree.structure(part), stored["leaves"])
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
        "prior": _describe_part(model.prior),
        "emissions": {name: _describe_part(emission) for name, emission in model._emissions.items()},
        "heads": tuple(map(_describe_part, model.heads)),
        "features": model.features,
        "refit": model.refit,
        "places": model.places,
        "calibrate": model.calibrate,
        "seed_words": model.seed_words,
        "latent_labels": model.latent_labels,
    }


def restore_model(stored: Part, given: models.TopicModel | None) -> models.TopicModel:
    if given is not None and len(given.heads) != len(stored["heads"]):
        raise InputError(f"The file has {len(stored['heads'])} heads, and the model has {len(given.heads)}. {REMEDY}")
    emissions = {
        name: restore_part(part, given and given._emissions.get(name)) for name, part in stored["emissions"].items()
    }
    heads = tuple(map(restore_part, stored["heads"], given.heads if given else itertools.repeat(None)))
    values = {
        name: stored[name] for name in ("features", "refit", "places", "calibrate", "seed_words", "latent_labels")
    }
    values |= {"prior": restore_part(stored["prior"], given and given.prior), "heads": heads}
    return updated(_public(stored["kind"], models.TopicModel)(), values)._with_emissions(emissions)
