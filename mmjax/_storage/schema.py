"""The stored form of a fit: kind names, constructor arguments and named arrays. docs/files.md lists the entries.

The keys here are the format, whatever the classes call their fields. A change to them needs a new version, a
migration and fixtures.
"""

import dataclasses
import itertools
from typing import Any

import jax
import numpy as np

from mmjax._data.places import BY_PLACE
from mmjax._errors import InputError
from mmjax._storage.parts import REMEDY, describe_model, restore_model, restore_part, with_stored_values
from mmjax.inference import _tracing as tracing
from mmjax.inference._defaults import Settings, filled
from mmjax.inference._heads.checking import HeadSizes
from mmjax.inference._heads.factors import trace_head
from mmjax.inference._novelty import NoveltyScale
from mmjax.inference._painted_tags import Painting
from mmjax.inference._predict import Result
from mmjax.inference._preparation import Preparation
from mmjax.inference._reading.reading import read_program
from mmjax.inference._reading.recipe import Recipe
from mmjax.inference._state import History
from mmjax.inference._tokens.interface import ViewPreparation, ViewRecipe
from mmjax.inference._tracing import Sites
from mmjax.models import TopicModel
from mmjax.models._heads.documents import Scaling
from mmjax.models._heads.interface import is_own
from mmjax.models._weighting import Weighting

_NOVELTY = "mean", "weights", "shares", "ceiling", "covered_shares"
Description = dict[str, Any]


def plain(value: Any) -> Any:
    """A parameter's value as arrays in dicts. Any other tree gives its leaves, and gets its form back from the code."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: plain(entry) for key, entry in value.items()}
    return np.asarray(value) if jax.tree_util.all_leaves([value]) else tuple(map(np.asarray, jax.tree.leaves(value)))


def _scaling(scaling: Scaling | None) -> Description | None:
    return None if scaling is None else plain({"mean": scaling.mean, "scale": scaling.scale})


def _weighting(weighting: Weighting | None) -> Description | None:
    if weighting is None:
        return None
    return plain(
        {"is_tfidf": weighting.is_tfidf, "idf": weighting.idf, "length": weighting.length, "unit": weighting.unit}
    )


def _view(result: Result, recipe: ViewRecipe) -> Description:
    preparation = result.preparation.views[recipe.name]
    return {
        "vocabularies": recipe.segments,
        "likelihood": recipe.likelihood,
        "own_marginal": recipe.own_marginal,
        "known": preparation.known_words,
        "mean_length": preparation.mean_length,
        "weighting": _weighting(preparation.weighting),
        "centre": preparation.centre,
        "real_topics": result.real_topics.get(recipe.name),
        "document_shares": result.document_shares.get(recipe.name),
    }


def describe(result: Result) -> Description:
    result = jax.device_get(result)
    preparation, recipe, history, novelty = result.preparation, result.recipe, result.history, result.novelty
    return {
        "model": describe_model(result.model),
        "sizes": {
            "classes": result.num_classes,
            "tags": result.num_tags,
            "covariates": recipe.num_covariates,
        },
        "params": plain(result.params),
        "head_params": tuple(map(plain, result.heads)),
        # A model from version 1 may lack parameters that its code declares, and goes on without the list.
        "sites": dict(recipe.sites) or None,
        "inference": {
            "steps": int(result.inference_steps),
            "transform_steps": int(result.transform_steps),
            "mix": recipe.mix,
        },
        "views": {view.name: _view(result, view) for view in recipe.views},
        "idf": preparation.idf,
        "chosen": plain(result.chosen),
        "probabilities": {
            "inverse_temperature": result.inverse_temperature,
            "spread_power": result.spread_power,
            "tag_cut": result.tag_cut,
            "class_shares": result.class_shares,
            "confusion": result.confusion,
            "usual_coverage": result.usual_coverage,
        },
        "novelty": novelty and {name: getattr(novelty, name) for name in _NOVELTY},
        "uncovered": result.uncovered,
        "painting": result.painting and result.painting._asdict(),
        "merged": result.merged,
        "key": result.key_data,
        "scalings": {
            "topics": _scaling(result.topic_scaling),
            "features": {name: _scaling(scaling) for name, scaling in preparation.features.items()},
            "targets": _scaling(preparation.targets),
            "covariates": _scaling(preparation.covariates),
            "places": _scaling(result.place_scaling),
            "tag_scores": _scaling(result.tag_calibration),
        },
        "history": {"bound": history.bound, "movement": history.movement, "head_loss": history.head_loss},
        "iterations": result.iterations,
        "status": result.status,
    }


def _shaped(declared: list[tuple[str, Any, Any]], stored: Sites, prefix: str = "", may_lack: bool = False) -> Sites:
    """The stored parameters in the form that the code declares them, which must have their names and shapes."""
    params = {}
    for name, structure, shapes in declared:
        leaves = jax.tree.leaves(stored.get(name))
        if name not in stored and may_lack:
            continue
        if (found := tuple(map(np.shape, leaves))) != shapes:
            there = f"the shape {', '.join(map(str, found))}" if name in stored else "no such site"
            raise InputError(
                f"The model's site '{prefix}{name}' has the shape {', '.join(map(str, shapes))}, "
                f"and the file has {there}. {REMEDY}"
            )
        params[name] = jax.tree.unflatten(structure, leaves)
    for name in set(stored) - set(params):
        raise InputError(f"The file has the site '{prefix}{name}', and the model does not. {REMEDY}")
    return params


def _head_sites(head: Any, num_topics: int, stored: Description) -> list[tuple[str, Any, Any]]:
    sizes, scalings = stored["sizes"], stored["scalings"]

    blocks = scalings["features"] | ({BY_PLACE: scalings["places"]} if scalings["places"] else {})
    features = tuple((name, np.shape(own["mean"])[-1]) for name, own in blocks.items())
    categories, targets = sizes["classes"] if head.needs_bounds else 1, np.shape(scalings["targets"]["mean"])
    shapes = HeadSizes(num_topics, sizes["classes"], categories, sizes["tags"], targets, features)
    with tracing.LOCK:
        sites = jax.eval_shape(lambda: tracing.params_of(trace_head(head, {}, shapes.example())[1]))
    return [
        (name, jax.tree.structure(value), tuple(leaf.shape for leaf in jax.tree.leaves(value)))
        for name, value in sites.items()
    ]


def _matched(model: TopicModel, stored: Description, every_head: bool) -> tuple[Recipe, Sites, tuple[Sites, ...]]:
    """The model's recipe and parameters. Refuses a model whose sites are not the stored ones."""
    sizes, sites = stored["sizes"], stored["sites"]
    segments = {name: view["vocabularies"] for name, view in stored["views"].items()}
    if segments.keys() != model._emissions.keys():
        raise InputError(f"The file has the views {list(segments)}, and the model {list(model._emissions)}. {REMEDY}")
    recipe = read_program(model, segments, sizes["classes"], sizes["covariates"]).recipe
    # Version 1 has no list of sites, and kept no parameter of a guide or of an emission's `model`.
    params = _shaped(list(recipe.shapes), stored["params"], may_lack=sites is None)
    for name, _ in set(recipe.sites) ^ set((dict(recipe.sites) if sites is None else sites).items()):
        here, there = dict(recipe.sites).get(name, "absent"), sites.get(name, "absent")
        raise InputError(f"The site '{name}' is {here} in the model and {there} in the file. {REMEDY}")
    heads = list(stored["head_params"])
    for index in range(max(len(heads), len(model.heads))):
        head = model.heads[index] if index < len(model.heads) else None
        own = heads[index] if index < len(heads) else None
        if head is None or own is None or every_head or is_own(head):
            declared = [] if head is None else _head_sites(head, model.num_topics, stored)
            heads[index : index + 1] = [_shaped(declared, own or {}, f"head_{index}/")]
    is_whole = len(params) == len(recipe.shapes)
    return recipe if is_whole else dataclasses.replace(recipe, sites=()), params, tuple(heads)


def _as_it_inferred(recipe: Recipe, stored: Description) -> Recipe:
    """A stored model keeps its answers, even where a new fit of its parts would infer in a better way."""
    mix = stored["inference"]["mix"]
    if mix not in ("other", recipe.family):
        raise InputError(
            f"The stored prior was inferred in closed form, and this one's code does not allow that. {REMEDY}"
        )
    for name, view in stored["views"].items():
        recipe = recipe.with_view(name, likelihood=view["likelihood"], own_marginal=view["own_marginal"])
    return dataclasses.replace(recipe, mix=mix)


def _completed(given: TopicModel, stored: Description) -> TopicModel:
    """The model that was given to `fit`, with the values that the fit chose for it."""
    parts, size = stored["model"], np.shape(stored["scalings"]["topics"]["mean"])[0]
    if given._spare_emissions and all("kind" in part for part in parts["emissions"].values()):
        emissions = {name: restore_part(part, None) for name, part in parts["emissions"].items()}
    else:
        own = given.emission if isinstance(given.emission, dict) else dict.fromkeys(parts["emissions"], given.emission)
        emissions = {name: with_stored_values(part, parts["emissions"].get(name, {})) for name, part in own.items()}
    heads = tuple(map(with_stored_values, given.heads, itertools.chain(parts["heads"], itertools.repeat({}))))
    given = given._with_emissions(emissions, heads=heads).replace(num_topics=given.num_topics or size)
    return filled(given, Settings())[0]


def restore(stored: Description, given: TopicModel | None) -> Result:
    if given is not None:
        if not isinstance(given, TopicModel):
            raise InputError(f"model is {given!r}. {REMEDY}")
        _matched(given := _completed(given, stored), stored, every_head=True)
    model = restore_model(stored["model"], given)
    recipe, params, heads = _matched(model, stored, every_head=False)
    sizes, scalings, steps = stored["sizes"], stored["scalings"], stored["inference"]["steps"]
    features = {name: Scaling(**own) for name, own in scalings["features"].items()}
    views = {
        name: ViewPreparation(
            own["known"], own["mean_length"], own["weighting"] and Weighting(**own["weighting"]), own["centre"]
        )
        for name, own in stored["views"].items()
    }

    def of_views(entry: str) -> dict[str, Any]:
        return {name: own[entry] for name, own in stored["views"].items() if own[entry] is not None}

    return Result(
        model=model,
        real_topics=of_views("real_topics"),
        document_shares=of_views("document_shares"),
        chosen=stored["chosen"],
        **stored["probabilities"],
        painting=stored["painting"] and Painting(**stored["painting"]),
        novelty=stored["novelty"] and NoveltyScale(**stored["novelty"]),
        uncovered=stored["uncovered"],
        merged=stored["merged"],
        key_data=stored["key"],
        preparation=Preparation(
            views,
            features,
            stored["idf"],
            Scaling(**scalings["targets"]),
            scalings["covariates"] and Scaling(**scalings["covariates"]),
        ),
        params=params,
        heads=heads,
        topic_scaling=Scaling(**scalings["topics"]),
        tag_calibration=scalings["tag_scores"] and Scaling(**scalings["tag_scores"]),
        place_scaling=scalings["places"] and Scaling(**scalings["places"]),
        history=History(**stored["history"]),
        iterations=stored["iterations"],
        status=stored["status"],
        num_classes=sizes["classes"],
        num_tags=sizes["tags"],
        inference_steps=steps,
        transform_steps=stored["inference"]["transform_steps"],
        unrolled_steps=max(steps, stored["inference"]["transform_steps"]),
        recipe=_as_it_inferred(recipe, stored),
    )
