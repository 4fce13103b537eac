"""Traces a model's prior, guide and emission by their shapes alone, and refuses what no method could honour."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro

from mmjax._data.views import main_view
from mmjax._errors import InputError
from mmjax.inference import _tracing as tracing
from mmjax.inference._tokens import TokenKind, kind_of
from mmjax.inference._tokens.interface import ViewRecipe
from mmjax.inference._tracing import Sites, Trace
from mmjax.models import TopicModel
from mmjax.models._parts import keyword, overrides
from mmjax.models._program import RESERVED_SITES

_AS_PARAMETER = "Make it a numpyro.param, and add its log density with numpyro.factor in {}."


class Sizes(NamedTuple):
    """What a program's shapes depend on."""

    segments: tuple[tuple[str, tuple[int, ...]], ...]
    num_categories: int
    num_covariates: int

    @property
    def num_words(self) -> int:
        """Of the view whose counts a guide may read."""
        return sum(dict(self.segments)[main_view(dict(self.segments))])

    def views(self, model: TopicModel) -> dict[str, TokenKind]:
        """Before their traces are read."""
        recipes = (ViewRecipe(name, kind_of(model._emissions[name]), segments) for name, segments in self.segments)
        return {
            own.name: own.kind(model._emissions[own.name], own, model.num_topics, self.num_covariates)
            for own in recipes
        }


@dataclasses.dataclass(frozen=True)
class Site:
    """`kind` is "param", "latent" or "observed". A parameter may be a tree, so `shapes` has one for each leaf."""

    kind: str
    shapes: tuple[tuple[int, ...], ...]
    family: type | None = None
    is_plain: bool = True
    is_per_document: bool = True
    structure: Any = None


Outline = dict[str, Site]


class Outlines(NamedTuple):
    prior: Outline
    guide: Outline
    views: dict[str, Outline]
    local_params: tuple[str, ...]

    @property
    def emission(self) -> Outline:
        return {name: site for view in self.views.values() for name, site in view.items()}


def is_changed(view: TokenKind, *methods: str) -> bool:
    """Whether its emission has these methods from another class than the one that its kind knows."""
    return overrides(view.emission, *methods, since=view.emission_type)


def _site(site: dict[str, Any]) -> Site:
    if site["type"] == "param":
        leaves, structure = jax.tree.flatten(site["value"])
        return Site("param", tuple(map(jnp.shape, leaves)), structure=structure)
    base, kind = tracing.base_of(site["fn"]), "observed" if site["is_observed"] else "latent"
    is_per_document = len(base.shape()) > len(site["fn"].event_shape)
    return Site(kind, (site["fn"].event_shape,), type(base), site["scale"] is None, is_per_document)


def _outline(trace: Trace) -> Outline:
    return {name: _site(site) for name, site in trace.items() if site["type"] in ("param", "sample")}


def names(outline: Outline, kind: str) -> tuple[str, ...]:
    return tuple(name for name, site in outline.items() if site.kind == kind)


class _Latents(numpyro.primitives.Messenger):
    """Refuses a latent site as soon as it is met, since the code after it may not survive its shape."""

    def __init__(self, allowed: Any, complaint: str) -> None:
        super().__init__()
        self.allowed, self.complaint = allowed, complaint

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "mutable":
            raise InputError(
                f"The site '{msg['name']}' is mutable, and no update would keep it. Make it a numpyro.param."
            )
        if msg["type"] == "sample" and not msg["is_observed"] and msg["name"] not in self.allowed:
            raise InputError(self.complaint.replace("SITE", f"'{msg['name']}'"))


def run_guide(model: TopicModel, sizes: Sizes, size: int, values: Sites) -> Trace:
    counts = jnp.ones((size, sizes.num_words))
    return tracing.run(
        lambda: model._mix_guide(size, lambda: counts, tracing.example_covariates(size, sizes.num_covariates)), values
    )[1]


def _trace_guide(model: TopicModel, sizes: Sizes, size: int) -> tuple[Outline, tuple[str, ...]]:
    name, trace = type(model.prior).__name__, run_guide(model, sizes, size, {})
    guide, latents = _outline(trace), tracing.latents_of(trace)
    for site in names(guide, "observed"):
        raise InputError(
            f"{name}.guide has the factor '{site}', which would not be a distribution. Move it to `model`."
        )
    for site, sampled in latents.items():
        if not sampled["fn"].has_rsample:
            raise InputError(f"The guide of '{site}' in {name} cannot be reparameterised. Use a continuous one.")
        if len(latents) > 1 and not guide[site].is_per_document:
            raise InputError(
                f"The latent site '{site}' of {name} is global, but a prior's sites are each document's own. "
                + _AS_PARAMETER.format(f"{name}.factors")
            )
    larger = _outline(run_guide(model, sizes, size + 1, {})) if overrides(model.prior, "guide") else None
    local = [site for site in names(guide, "param") if larger is None or larger[site] != guide[site]]
    for site in local:
        if any(shape[:1] != (size,) for shape in guide[site].shapes):
            raise InputError(f"The parameter '{site}' of {name}.guide grows with the documents. Put their axis first.")
    return guide, tuple(local)


def _trace_prior(model: TopicModel, sizes: Sizes, guide: Outline, size: int) -> Outline:
    name, guided = type(model.prior).__name__, names(guide, "latent")
    complaint = (
        f"{name}.model samples SITE, but its guide has only {', '.join(map(repr, guided)) or 'no site'}. If it is each "
        f"document's own, use the same name in both. If it is global: {_AS_PARAMETER.format(f'{name}.factors')}"
    )

    def trace(size: int) -> tuple[Any, Trace]:
        def prior() -> Any:
            with _Latents(guided, complaint):
                return model._mix(
                    jnp.zeros(size, int), sizes.num_categories, tracing.example_covariates(size, sizes.num_covariates)
                )

        return tracing.run(prior, {})

    mix, traced = trace(size)
    prior = _outline(traced)
    for site in guided:
        if site not in names(prior, "latent"):
            raise InputError(f"{name}.guide samples '{site}', which its model does not. Use the same names in both.")
        if prior[site].shapes != guide[site].shapes:
            raise InputError(
                f"'{site}' has the event shape {prior[site].shapes[0]} in {name}.model and {guide[site].shapes[0]} "
                "in its guide. Make them the same, with to_event(1) on a vector."
            )
    if getattr(mix, "shape", None) != (size, model.num_topics):
        raise InputError(f"{name}.model returns the shape {getattr(mix, 'shape', None)}. Return documents × topics.")
    if overrides(model.prior, "model"):
        larger = _outline(trace(size + 1)[1])
        for site in names(prior, "param"):
            if larger[site] != prior[site]:
                raise InputError(
                    f"The parameter '{site}' of {name}.model grows with the documents. Move it to the guide."
                )
    params = tracing.params_of(traced)

    def factors() -> None:
        with _Latents((), f"{name}.factors samples SITE, which has no guide. {_AS_PARAMETER.format('its place')}"):
            model.prior.factors(params)

    once = _outline(tracing.run(factors, params)[1])
    for site in set(names(once, "param")) - set(params):
        raise InputError(f"{name}.factors declares the parameter '{site}', which no document sees. Move it to `model`.")
    return prior | {site: dataclasses.replace(once[site], kind="once") for site in names(once, "observed")}


def _trace_emission(view: TokenKind) -> Outline:
    emission, name, tokens = view.emission, type(view.emission).__name__, view.example_tokens()

    def pieces() -> None:
        with _Latents((), f"{name}.topics samples SITE, a global latent site. {_AS_PARAMETER.format('`topics`')}"):
            topics = emission.topics(view.num_topics, tokens.segments)
        if not is_changed(view, "model", "log_likelihood"):
            if is_changed(view, "topics") and getattr(topics, "shape", None) != (view.num_topics, sum(tokens.segments)):
                raise InputError(
                    f"{name}.topics returns the shape {getattr(topics, 'shape', None)}. Return topics × words."
                )
            return
        complaint = f"{name}.model samples SITE, which has no guide. Give it obs, or declare a numpyro.param."
        with numpyro.handlers.trace() as observed, _Latents((), complaint):
            emission._observe(topics, jnp.zeros(tokens.counts.shape, int), tokens)
        densities = tracing.factors_of(observed)
        if not densities:
            raise InputError(f"{name}.model observes nothing. Call numpyro.sample with obs, or numpyro.factor.")
        for site, density in densities.items():
            if density.shape != tokens.counts.shape:
                raise InputError(
                    f"The site '{site}' of {name}.model does not have one log density for each token. Use "
                    "to_event(1) on a vector, and move a factor on parameters alone to `topics`."
                )
        emission._log_likelihood(topics, tokens)

    return _outline(view.run(pieces, {})[1])


def covariate_methods(model: TopicModel) -> list[Any]:
    """Those that declare the keyword."""
    of_views = (
        getattr(each, name) for each in model._emissions.values() for name in ("model", "log_likelihood", "marginal")
    )
    methods: list[Any] = [model.prior.model, model.prior.guide, *of_views]
    return [method for method in methods if keyword(method, "covariates")]


def _check_inputs(model: TopicModel, sizes: Sizes) -> None:
    prior, name = model.prior, type(model.prior).__name__
    if keyword(prior.model, "counts"):
        raise InputError(f"{name}.model declares `counts`, but a prior comes before the words. Read them in the guide.")
    for emission in model._emissions.values():
        if keyword(emission.topics, "covariates"):
            raise InputError(
                f"{type(emission).__name__}.topics is shared by all documents. Read covariates in `model`."
            )
    for method in covariate_methods(model):
        wanted = keyword(method, "covariates")
        if wanted and wanted.default is wanted.empty and not sizes.num_covariates:
            raise InputError(
                f"{type(method.__self__).__name__} reads covariates, and the data has none. Give `covariates=`, or "
                "a table's --covariate-columns."
            )
    for path, leaf in jax.tree.leaves_with_path(model):
        if not eqx.is_array_like(leaf):
            raise InputError(
                f"model{jax.tree_util.keystr(path)} holds {leaf!r}, which is no array. "
                "Declare it eqx.field(static=True)."
            )


def _check_names(found: Outlines) -> None:
    for site in {*found.prior, *found.guide, *(site.rpartition("/")[2] for site in found.emission)} & set(
        RESERVED_SITES
    ):
        raise InputError(f"The site name '{site}' is taken by the composed program. Choose another.")
    shared = {*names(found.prior, "param"), *names(found.emission, "param")}
    clashes = {site for site in found.emission if site in found.prior and found.emission[site] != found.prior[site]}
    clashes |= set(names(found.emission, "observed")) & set(found.prior) | shared & set(found.local_params)
    for site in clashes:
        raise InputError(f"Two parts of the model mean different things by the site '{site}'. Rename one.")


def outline(model: TopicModel, sizes: Sizes) -> Outlines:
    _check_inputs(model, sizes)
    found: list[Outlines] = []
    # A number of documents that no other axis has, so that an array over topics cannot pass for one over documents.
    size = min({2, 3, 5, 7, 11} - {model.num_topics, sizes.num_categories, sizes.num_covariates, sizes.num_words})

    def trace(model: TopicModel) -> None:
        guide, local = _trace_guide(model, sizes, size)
        prior = _trace_prior(model, sizes, guide, size)
        found.append(
            Outlines(prior, guide, {name: _trace_emission(view) for name, view in sizes.views(model).items()}, local)
        )

    try:
        jax.eval_shape(trace, model)
    except (jax.errors.JAXTypeError, TypeError) as error:
        whole = [jax.tree_util.keystr(path) for path, leaf in jax.tree.leaves_with_path(model) if isinstance(leaf, int)]
        if not whole:
            raise
        raise InputError(
            f"model{whole[0]} is traced, so it cannot set a shape. Declare it eqx.field(static=True)."
        ) from error
    _check_names(found[0])
    return found[0]
