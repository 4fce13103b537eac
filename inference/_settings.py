"""Merges the defaults for the data with what the user gave. Concrete values stay on the host, and compile nothing."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.views import site_name
from mmjax.inference._batch import Batch
from mmjax.inference._heads.solving import has_duals
from mmjax.inference._methods.interface import Method
from mmjax.inference._preparation import Preparation, Totals
from mmjax.inference._reading.program import Program
from mmjax.inference._tokens.interface import Situation
from mmjax.models import Head, TopicModel
from mmjax.models._heads.hinges import Hinge
from mmjax.models._heads.interface import is_own
from mmjax.models._parts import updated
from mmjax.models._settings import PLAIN, Settings

Chosen = dict[str, Any]


class Candidates(NamedTuple):
    """The `factors` to try on the C of those `heads` that leave it open."""

    factors: tuple[float, ...]
    heads: tuple[int, ...]


def _filled(
    model: TopicModel, row: Settings, rows: dict[str, Settings], length: Any = 1.0
) -> tuple[TopicModel, Chosen]:
    """`rows` are by view, and `length` is a document's mean number of raw tokens."""
    chosen: Chosen = {}

    def fill(part: Any, settings: Settings, view: str = "") -> Any:
        values = settings.for_open(part)
        chosen.update({site_name(view, name): value for name, value in values.items()} | chosen)
        return updated(part, values)

    def for_head(head: Head) -> Settings:
        return row._replace(tau=length * (row.tau if isinstance(head, Hinge) and not is_own(head) else head.strength))

    parts = {"prior": fill(model.prior, row), "heads": tuple(fill(head, for_head(head)) for head in model.heads)}
    emissions = {name: fill(emission, rows.get(name, row), name) for name, emission in model._emissions.items()}
    return updated(model, parts)._with_emissions(emissions), chosen


def with_placeholders(model: TopicModel) -> TopicModel:
    """For what reads only a model's structure."""
    return _filled(model, PLAIN, {})[0]


def _unit(preparation: Preparation) -> Any:
    """The weighted tokens that one raw token stands for, over all views."""
    views = preparation.views.values()
    return sum(view.length for view in views) / sum(view.length / view.unit for view in views)


def settled(
    program: Program, method: Method, preparation: Preparation, totals: Totals, batch: Batch
) -> tuple[TopicModel, Method, Chosen, Candidates]:
    """The model, in raw tokens, and the method with every value set; the open values; and what to try for C."""
    preparation, totals = own if is_traced(own := (preparation, totals)) else jax.device_get(own)
    model, rows = program.model, {}
    for name, view in program.views.items():
        situation = Situation(model, totals[name], preparation.views[name], batch.num_classes, batch.views[name])
        row = model._defaults(lambda view=view, situation=situation: view.defaults(situation))  # type: ignore[misc]
        rows[name] = row._replace(smoothing=row.smoothing / situation.preparation.unit)
    lead = program.leading_view.recipe.name
    length = sum(view.length / view.unit for view in preparation.views.values())
    stated, chosen = _filled(model, rows[lead], rows, length)
    row = method._defaults(model, rows[lead], preparation.views[lead].is_tfidf)
    steps = row.settling_steps() if method.inference_steps is None else method.inference_steps
    values = row._replace(transform_steps=steps).for_open(method)
    open_heads = tuple(index for index, head in enumerate(model.heads) if has_duals(head) and head.C is None)
    candidates = Candidates(rows[lead].C_factors if open_heads else (1.0,), open_heads)
    chosen = {name: value if is_traced(value) else np.asarray(value) for name, value in (chosen | values).items()}
    return stated, dataclasses.replace(method, **values), chosen, candidates


def upper_bound(name: str, given: Method, method: Method, model: TopicModel) -> int | None:
    """On one of the settled `method`'s counts, known even under `jit`. No row asks for more than the plain one."""
    value = getattr(method, name)
    if is_traced(value) and getattr(given, name) is None:
        row = given._defaults(model, TopicModel._defaults(model, Settings), False)
        return getattr(row._replace(transform_steps=row.settling_steps()), name)
    return None if is_traced(value) else value


def in_weighted_tokens(model: TopicModel, preparation: Preparation) -> TopicModel:
    """τ and the smoothing are stated in raw tokens, and so keep their weight against the words."""
    preparation = preparation if is_traced(preparation) else jax.device_get(preparation)
    emissions: dict[str, Any] = model._emissions
    for name, view in preparation.views.items():
        if view.weighting is not None:
            emissions[name] = updated(emissions[name], {"smoothing": view.unit * emissions[name].smoothing})
    heads = tuple(updated(head, {"tau": _unit(preparation) * head.tau}) for head in model.heads)
    return updated(model, {"heads": heads})._with_emissions(emissions)
