"""The stored form of a fit: kind names, constructor arguments and named arrays. docs/files.md lists the entries.

The keys here are the format, whatever the classes call their fields. A change to them needs a new version, a
migration and fixtures.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mmjax._data.places import BY_PLACE
from mmjax._errors import InputError
from mmjax._storage.parts import REMEDY, describe_model, restore_model, restore_part
from mmjax.inference._heads.factors import trace_head
from mmjax.inference._predict import Result
from mmjax.inference._preparation import Preparation
from mmjax.inference._state import History
from mmjax.inference._updates import tracing
from mmjax.inference._updates.reading import read_program
from mmjax.inference._updates.recipe import Recipe
from mmjax.inference._updates.tracing import Sites
from mmjax.models import Documents, TopicModel
from mmjax.models._heads.documents import Scaling
from mmjax.models._heads.interface import is_own
from mmjax.models._weighting import Weighting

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


def describe(result: Result) -> Description:
    result = jax.device_get(result)
    preparation, recipe, history = result.preparation, result.recipe, result.history
    return {
        "model": describe_model(result.model),
        "sizes": {
            "vocabularies": result.segments,
            "classes": result.num_classes,
            "tags": result.num_tags,
            "covariates": recipe.num_covariates,
        },
        "params": plain(result.params),
        "head_params": tuple(map(plain, result.heads)),
        # A model from version 1 may lack parameters that its code declares, and goes on without the list.
        "sites": dict(recipe.sites) or None,
        "inference": {
            "steps": min(result.inference_steps, int(result.inference_limit)),
            "mix": recipe.mix,
            "tokens": recipe.tokens,
            "own_marginal": recipe.own_marginal,
        },
        "words": {"known": preparation.known_words, "idf": preparation.idf, "mean_length": preparation.mean_length},
        "weighting": _weighting(preparation.weighting),
        "centre": preparation.centre,
        "real_topics": result.real_topics,
        "chosen": plain(result.chosen),
        "probabilities": {
            "sharpness": result.sharpness,
            "spread_power": result.spread_power,
            "tag_cut": result.tag_cut,
        },
        "scalings": {
            "topics": _scaling(result.topic_scaling),
            "features": {name: _scaling(scaling) for name, scaling in preparation.features.items()},
            "targets": _scaling(preparation.targets),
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

    def declared() -> Sites:
        blocks = scalings["features"] | ({BY_PLACE: scalings["places"]} if scalings["places"] else {})
        features = {name: jnp.zeros((2, np.shape(own["mean"])[-1])) for name, own in blocks.items()}
        bounds = jnp.zeros((2, sizes["classes"] if head.needs_bounds else 1))
        responses = jnp.zeros(2, int), jnp.zeros((2, sizes["tags"])), jnp.zeros(2)
        scaling = Scaling(jnp.zeros(num_topics), jnp.ones(()))
        documents = Documents(
            jnp.ones((2, num_topics)), bounds, None, features, *responses, sizes["classes"], scaling, False
        )
        return tracing.params_of(trace_head(head, {}, documents)[1])

    with tracing.LOCK:
        sites = jax.eval_shape(declared)
    return [
        (name, jax.tree.structure(value), tuple(leaf.shape for leaf in jax.tree.leaves(value)))
        for name, value in sites.items()
    ]


def _matched(model: TopicModel, stored: Description, every_head: bool) -> tuple[Recipe, Sites, tuple[Sites, ...]]:
    """The model's recipe and parameters. Refuses a model whose sites are not the stored ones."""
    sizes, sites = stored["sizes"], stored["sites"]
    recipe = read_program(model, sizes["vocabularies"], sizes["classes"], sizes["covariates"]).recipe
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


def _as_it_inferred(recipe: Recipe, mix: Any, tokens: Any, own_marginal: bool) -> Recipe:
    """A stored model keeps its answers, even where a new fit of its parts would infer in a better way."""
    if mix not in ("other", recipe.mix) and not recipe.own_marginal:
        raise InputError(
            f"The stored prior was inferred in closed form, and this one's code does not allow that. {REMEDY}"
        )
    names = recipe.guide_names if mix == recipe.mix else tuple((name, name, 1.0) for name in recipe.local_params)
    return dataclasses.replace(recipe, mix=mix, tokens=tokens, own_marginal=own_marginal, guide_names=names)


def restore(stored: Description, given: TopicModel | None) -> Result:
    if given is not None:
        if not isinstance(given, TopicModel):
            raise InputError(f"model is {given!r}. {REMEDY}")
        # A named model took its emission from the corpus.
        emission = stored["model"]["emission"]
        if "kind" in emission and not is_own(given.emission) and type(given) is not TopicModel:
            given = given.replace(emission=restore_part(emission, None))
        _matched(given, stored, every_head=True)
    model = restore_model(stored["model"], given)
    recipe, params, heads = _matched(model, stored, every_head=False)
    sizes, words, scalings, inference = stored["sizes"], stored["words"], stored["scalings"], stored["inference"]
    features = {name: Scaling(**own) for name, own in scalings["features"].items()}
    weighting = stored["weighting"] and Weighting(**stored["weighting"])
    return Result(
        model=model,
        real_topics=stored["real_topics"],
        chosen=stored["chosen"],
        **stored["probabilities"],
        preparation=Preparation(
            words["known"],
            features,
            words["idf"],
            Scaling(**scalings["targets"]),
            words["mean_length"],
            weighting,
            stored["centre"],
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
        segments=sizes["vocabularies"],
        inference_steps=inference["steps"],
        recipe=_as_it_inferred(recipe, inference["mix"], inference["tokens"], inference["own_marginal"]),
    )
