"""Chooses a model's updates from the distributions in its trace."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from mmjax._data.views import main_view
from mmjax._errors import InputError
from mmjax.inference import _tracing as tracing
from mmjax.inference._reading import probes
from mmjax.inference._reading.program import Program
from mmjax.inference._reading.recipe import MixKind, Recipe
from mmjax.inference._reading.sites import Outlines, Sizes, is_changed, names, outline
from mmjax.inference._tokens import TokenKind
from mmjax.inference._tokens.interface import ViewRecipe
from mmjax.inference._tokens.words import WordKind
from mmjax.inference._tracing import Sites
from mmjax.models import TopicModel
from mmjax.models._parts import keyword, overrides

# By the families of the prior's one latent site and of its guide.
_LOCAL_STEPS: dict[tuple[Any, Any], MixKind] = {
    (dist.Dirichlet, dist.Dirichlet): "dirichlet",
    (dist.MultivariateNormal, dist.Normal): "normal",
    (dist.Normal, dist.Normal): "normal",
}
_GUIDE_PARAMS = {"dirichlet": ("gamma",), "normal": ("nu", "tau2"), "other": ()}


@dataclasses.dataclass(frozen=True)
class _Question:
    read: Callable[..., Any]
    structure: Any
    shapes: tuple[Any, ...]
    about: Any
    # Emptied once it is read, so that the cache keeps no arrays or tracers alive.
    part: list[Any] = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=64)
def _answer(question: _Question) -> Any:
    with tracing.LOCK:
        return question.read(question.part.pop(), question.about)


def read_once(read: Callable[..., Any], part: Any, about: Any) -> Any:
    """`read(part, about)`, which is the same for all parts of one structure."""
    leaves, structure = jax.tree.flatten(part)
    shapes = tuple((np.shape(leaf), isinstance(leaf, int)) for leaf in leaves)
    return _answer(_Question(read, structure, shapes, about, [part]))


def _family(model: TopicModel, found: Outlines) -> MixKind:
    """The local step that the distributions allow, if the code around them is plain."""
    latents = names(found.prior, "latent")
    if len(latents) != 1:
        return "other"
    prior, guide = found.prior[latents[0]], found.guide[latents[0]]
    kind = _LOCAL_STEPS.get((prior.family, guide.family), "other")
    params = names(found.guide, "param")
    is_free = params == found.local_params and len(params) == len(_GUIDE_PARAMS[kind])
    is_free &= all([shape[1:] for shape in found.guide[name].shapes] == [(model.num_topics,)] for name in params)
    return kind if is_free and prior.is_plain and guide.is_plain and prior.shapes == ((model.num_topics,),) else "other"


def _probe(model: TopicModel, sizes: Sizes, family: MixKind) -> dict[str, probes.Findings]:
    """Our own methods need no trying. A view's findings are under its name."""
    wanted: dict[str, Any] = {}
    if overrides(model.prior, "model"):
        wanted[" prior"] = lambda model: probes.prior_findings(model, sizes, family != "other")
    if overrides(model.prior, "guide") and family != "other":
        wanted[" guide"] = lambda model: probes.guide_findings(model, sizes)
    for name, view in sizes.views(model).items():
        if is_changed(view, "model", "log_likelihood"):
            wanted[name] = lambda model, name=name: probes.emission_findings(sizes.views(model)[name])
    if not wanted:
        return {}
    return probes.evaluate(
        lambda model: {part: probe(model) for part, probe in wanted.items()}, probes.with_moved_values(model)
    )


def _refusals(model: TopicModel, sizes: Sizes, found: Outlines, findings: dict[str, probes.Findings]) -> Iterator[str]:
    prior, of_prior = type(model.prior).__name__, findings.get(" prior", {})
    if not of_prior.get("alone", True):
        yield (
            f"In {prior}.model, a document's {', '.join(map(repr, names(found.prior, 'latent')))} depends on the other "
            "documents, so its answer would change with its batch. Standardise the covariates beforehand."
        )
    if not of_prior.get("sums_to_one", True):
        yield f"{prior}.model returns rows that are no distributions over the topics. Divide each by its sum."
    for name, view in sizes.views(model).items():
        emission, observed = type(view.emission).__name__, ", ".join(map(repr, names(found.views[name], "observed")))
        if not findings.get(name, {}).get("alone", True):
            yield f"In {emission}.model, a token's {observed} depends on the other tokens. Keep to each token."
        if is_changed(view, "model") and not findings[name]["agree"]:
            yield (
                f"{emission}.log_likelihood is not the log density of {observed} in {emission}.model. "
                "Delete it: it follows from `model`."
            )


def _view_recipe(view: TokenKind, params: tuple[str, ...], is_apart: bool, is_read: bool, findings: Any) -> ViewRecipe:
    reads = frozenset(name for name in ("counts", "document", "covariates") if findings and findings[name])
    closed_topics = is_apart and not is_changed(view, "topics", "model", "log_likelihood", "marginal")
    return dataclasses.replace(
        view.recipe,
        likelihood="closed" if not findings else "table" if isinstance(view, WordKind) and not reads else "density",
        own_marginal=is_changed(view, "marginal"),
        closed_topics=closed_topics,
        params=params,
        sees_words=is_read or not closed_topics,
        reads=reads,
    )


def _recipe(model: TopicModel, sizes: Sizes) -> Recipe:
    found = outline(model, sizes)
    family = _family(model, found)
    findings, prior_params = _probe(model, sizes, family), names(found.prior, "param")
    is_apart = not set(prior_params) & set(names(found.emission, "param"))
    read_by_guide = main_view(found.views) if keyword(model.prior.guide, "counts") else None
    views = tuple(
        _view_recipe(view, names(found.views[name], "param"), is_apart, name == read_by_guide, findings.get(name))
        for name, view in sizes.views(model).items()
    )
    as_ours = {(name, name, 1.0): True for name in _GUIDE_PARAMS[family]}
    guide_names = tuple(role for role, holds in findings.get(" guide", as_ours).items() if holds)
    is_closed = len(guide_names) == len(as_ours) and findings.get(" prior", {}).get("closed", True)
    sites = (found.prior | found.emission).items()
    kept = [(name, site) for name, site in (*found.guide.items(), *sites) if site.kind == "param"]
    return Recipe(
        mix=family if is_closed and not any(view.own_marginal for view in views) else "other",
        family=family,
        views=views,
        closed_prior=is_apart and not overrides(model.prior, "model", "factors"),
        prior_params=prior_params,
        local_params=found.local_params,
        guide_names=guide_names,
        num_covariates=sizes.num_covariates,
        shapes=tuple((name, site.structure, site.shapes) for name, site in kept if name not in found.local_params),
        sites=tuple((name, site.family.__name__) for name, site in sites if site.family),
        refusal=next(_refusals(model, sizes, found, findings), None),
    )


def read_program(
    model: TopicModel, segments: Mapping[str, tuple[int, ...]], num_classes: int, num_covariates: int = 0
) -> Program:
    """`segments` has the sizes of each view's vocabularies. What cannot be traced raises InputError."""
    sizes = Sizes(tuple(sorted(segments.items())), num_classes if model.prior.has_categories else 1, num_covariates)
    return Program(model, read_once(_recipe, TopicModel(model.prior, model.emission), sizes), sizes.num_categories)


def confirm_prior(program: Program, params: Sites) -> None:
    """Tries a prior of the user's own once more, with the values that the fit had and found."""
    model, recipe = program.model, program.recipe
    if recipe.mix == "other" or not overrides(model.prior, "model"):
        return
    sizes = Sizes((), program.num_categories, recipe.num_covariates)
    own = TopicModel(model.prior), {name: params[name] for name in recipe.prior_params}
    with tracing.LOCK:
        found = probes.evaluate(lambda model, params: probes.prior_findings(model, sizes, True, params), *own)
    if not found["closed"]:
        raise InputError(
            f"At the fitted values, the mix of {type(model.prior).__name__} is not its Dirichlet sample or the softmax "
            "of its logits, which the updates assumed. Let it depend on a numpyro.param too, and it trains by SVI."
        )
