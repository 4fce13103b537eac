"""The model file: a tree of named records whose leaves are JSON values or arrays.

The names in `_record_types` and their fields are the format. A change to them needs a new `VERSION`, a
migration in `load` and a fixture.
"""

import dataclasses
import os
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmjax import models
from mmjax._annotation import Annotator, Latents
from mmjax._errors import InputError
from mmjax._fitted import Fitted
from mmjax._storage import container
from mmjax._texts import LineEncoder, TextEncoder
from mmjax._vision.encoder import ImageEncoder
from mmjax._vision.region_features import Quantiser
from mmjax.inference._predict import Result
from mmjax.inference._preparation import Preparation
from mmjax.inference._state import History
from mmjax.models._documents import Scaling
from mmjax.models._program import updated

VERSION = 1
_KIND = "model"
_PARTS = (models.Prior, models.Head, models.Words, models.Regions)


def _record_types() -> dict[str, type]:
    # A penalty holds a function, so like a user's own part it cannot be rebuilt from a file.
    parts = [getattr(models, name) for name in models.__all__ if name not in ("Penalty", "Documents", "Prior", "Head")]
    records = [Fitted, Result, Preparation, Scaling, History, Annotator, Latents]
    encoders = [TextEncoder, LineEncoder, ImageEncoder, Quantiser]
    return {record.__name__: record for record in (*parts, *records, *encoders)}


def _describe(node: Any, name: str, arrays: container.Arrays) -> Any:
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if eqx.is_array(node):
        arrays[name] = np.asarray(node)
        return {"array": name}
    if isinstance(node, tuple | list):
        return [_describe(item, f"{name}/{index}", arrays) for index, item in enumerate(node)]
    if isinstance(node, dict):
        return {"mapping": {key: _describe(value, f"{name}/{key}", arrays) for key, value in node.items()}}
    record = type(node).__name__
    if _record_types().get(record) is not type(node):
        if isinstance(node, _PARTS):
            return {"custom": record, "leaves": _describe(jax.tree.leaves(node), name, arrays)}
        record = "TopicModel"
    names = [field.name for field in dataclasses.fields(_record_types()[record])]
    fields = {key.lstrip("_"): getattr(node, key) for key in names}
    return {"record": record, "fields": _describe(fields, name, arrays)["mapping"]}


def _rebuild(node: Any, arrays: container.Arrays, own_parts: list[Any]) -> Any:
    def rebuild(child: Any) -> Any:
        return _rebuild(child, arrays, own_parts)

    if isinstance(node, list):
        return tuple(map(rebuild, node))
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "mapping" in node:
        return {key: rebuild(value) for key, value in node["mapping"].items()}
    if "custom" in node:
        return _own_part(node["custom"], rebuild(node["leaves"]), own_parts)
    record_type = _record_types()[node["record"]]
    record: Any = object.__new__(record_type)
    for field in dataclasses.fields(record_type):
        object.__setattr__(record, field.name, rebuild(node["fields"][field.name.lstrip("_")]))
    return record


def _own_part(name: str, leaves: tuple[Any, ...], own_parts: list[Any]) -> Any:
    for index, part in enumerate(own_parts):
        if type(part).__name__ == name:
            del own_parts[index]
            # The file has the resolved τ, where the model as written may have None.
            template = updated(part, {"tau": 0.0}) if isinstance(part, models.Head) else part
            return jax.tree.unflatten(jax.tree.structure(template), leaves)
    raise InputError(
        f"The model has a part of your own, {name}, and files hold no code. Load it with mmjax.load(path, model=...)."
    )


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    arrays: container.Arrays = {}
    container.write(Path(path), _KIND, VERSION, _describe(fitted, "fitted", arrays), arrays)


def load(path: str | os.PathLike[str], model: models.TopicModel | None = None) -> Fitted:
    """Reads a model that `Fitted.save` wrote. It never runs code from the file.

    Args:
        model: For a model with parts of your own, the model as it was given to `fit`.
    """
    description, arrays = container.read(Path(path), _KIND, VERSION)
    try:
        fitted = _rebuild(description, arrays, [] if model is None else [model.prior, model.emission, *model.heads])
        if not isinstance(fitted, Fitted):
            raise TypeError(type(fitted).__name__)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} does not describe a whole model ({error!r}). Fit and save it again.") from None
    return fitted
