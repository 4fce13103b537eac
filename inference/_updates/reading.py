"""Chooses a model's updates from the distributions in its trace."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist

from mmjax._errors import InputError
from mmjax.inference._updates import probes, tracing
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.recipe import MixKind, Recipe, TokenKind
from mmjax.inference._updates.sites import Facts, Outlines, names, outline
from mmjax.models import Regions, TopicModel, Vectors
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
    """Models of one structure have one recipe."""

    structure: Any
    shapes: tuple[Any, ...]
    facts: Facts
    # Emptied once it is read, so that the cache keeps no arrays or tracers alive.
    model: list[TopicModel] = dataclasses.field(compare=False)


def _candidate(model: TopicModel, found: Outlines) -> MixKind:
    """The local step that the distributions allow, if the code around them is plain."""
    latents = names(found.prior, "latent")
    if len(latents) != 1 or overrides(model.emission, "marginal"):
        return "other"
    prior, guide = found.prior[latents[0]], found.guide[latents[0]]
    kind = _LOCAL_STEPS.get((prior.family, guide.family), "other")
    params = names(found.guide, "param")
    is_free = params == found.local_params and len(params) == len(_GUIDE_PARAMS[kind])
    is_free &= all([shape[1:] for shape in found.guide[name].shapes] == [(model.num_topics,)] for name in params)
    return kind if is_free and prior.is_plain and guide.is_plain and prior.shapes == ((model.num_topics,),) else "other"


def _probe(model: TopicModel, facts: Facts, candidate: MixKind) -> dict[str, probes.Findings]:
    """Our own methods need no trying."""
    wanted: dict[str, Any] = {}
    if overrides(model.prior, "model"):
        wanted["prior"] = functools.partial(probes.prior_findings, is_simple=candidate != "other")
    if overrides(model.prior, "guide") and candidate != "other":
        wanted["guide"] = probes.guide_findings
    if overrides(model.emission, "model", "log_likelihood"):
        wanted["emission"] = probes.emission_findings
    if not wanted:
        return {}
    return probes.evaluate(lambda model: {part: probe(model, facts) for part, probe in wanted.items()}, model)


def _refuse(model: TopicModel, found: Outlines, findings: dict[str, probes.Findings]) -> None:
    prior, emission = type(model.prior).__name__, type(model.emission).__name__
    observed = ", ".join(map(repr, names(found.emission, "observed")))
    if not findings.get("prior", {}).get("alone", True):
        raise InputError(
            f"In {prior}.model, a document's {', '.join(map(repr, names(found.prior, 'latent')))} depends on the other "
            "documents, so its answer would change with its batch. Standardise the covariates beforehand."
        )
    if not findings.get("emission", {}).get("alone", True):
        raise InputError(f"In {emission}.model, a token's {observed} depends on the other tokens. Keep to each token.")
    if overrides(model.emission, "model") and not findings["emission"]["agree"]:
        raise InputError(
            f"{emission}.log_likelihood is not the log density of {observed} in {emission}.model. "
            "Delete it: it follows from `model`."
        )


def _token_kind(model: TopicModel, findings: dict[str, probes.Findings]) -> TokenKind:
    emission = model.emission
    ours: TokenKind = (
        "regions" if isinstance(emission, Regions) else "vectors" if isinstance(emission, Vectors) else "words"
    )
    if "emission" not in findings:
        return ours
    return "table" if findings["emission"]["by_id"] and ours == "words" else "density"


def _recipe(model: TopicModel, facts: Facts) -> Recipe:
    found = outline(model, facts)
    mix = _candidate(model, found)
    findings = _probe(model, facts, mix)
    _refuse(model, found, findings)
    as_ours = {(name, name, 1.0): True for name in _GUIDE_PARAMS[mix]}
    guide_names = tuple(role for role, holds in findings.get("guide", as_ours).items() if holds)
    if len(guide_names) != len(as_ours) or not findings.get("prior", {}).get("closed", True):
        mix, guide_names = "other", ()
    prior_params, topic_params = names(found.prior, "param"), names(found.emission, "param")
    is_apart = not set(prior_params) & set(topic_params)
    closed_prior = is_apart and not overrides(model.prior, "model", "factors")
    closed_topics = is_apart and not overrides(model.emission, "topics", "model", "log_likelihood", "marginal")
    sites = (found.prior | found.emission).items()
    kept = [(name, site) for name, site in (*found.guide.items(), *sites) if site.kind == "param"]
    return Recipe(
        mix=mix,
        tokens=_token_kind(model, findings),
        own_marginal=overrides(model.emission, "marginal"),
        closed_prior=closed_prior,
        closed_topics=closed_topics,
        prior_params=prior_params,
        topic_params=topic_params,
        local_params=found.local_params,
        guide_names=guide_names,
        num_covariates=facts.num_covariates,
        sees_words=not closed_topics or bool(keyword(model.prior.guide, "counts")),
        shapes=tuple((name, site.structure, site.shapes) for name, site in kept if name not in found.local_params),
        sites=tuple((name, site.family.__name__) for name, site in sites if site.family),
    )


@functools.lru_cache(maxsize=64)
def _cached_recipe(question: _Question) -> Recipe:
    with tracing.LOCK:
        return _recipe(question.model.pop(), question.facts)


def reads_covariates(model: TopicModel) -> bool:
    return any(keyword(method, "covariates") for method in (model.prior.model, model.prior.guide))


def read_program(model: TopicModel, segments: tuple[int, ...], num_classes: int, num_covariates: int = 0) -> Program:
    """Raises InputError, with the site and the remedy, for what cannot be honoured."""
    facts = Facts(segments, num_classes if model.prior.has_categories else 1, num_covariates)
    generative = TopicModel(model.prior, model.emission)
    leaves, structure = jax.tree.flatten(generative)
    shapes = tuple((np.shape(leaf), isinstance(leaf, int)) for leaf in leaves)
    return Program(model, _cached_recipe(_Question(structure, shapes, facts, [generative])), *facts[:2])
