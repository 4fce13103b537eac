"""A prior, an emission for each view and any heads as one NumPyro model with its mean-field guide."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpyro import handlers
from numpyro.distributions import constraints

from mmjax._arguments import Features, SeedWords, checked_seed_words, feature_names
from mmjax._data.places import PLACES
from mmjax._data.responses import RESPONSES
from mmjax._data.views import ONLY, main_view
from mmjax._errors import InputError
from mmjax.models._confinement import Objects
from mmjax.models._emissions import Emission, Vectors, Words
from mmjax.models._heads.documents import Documents
from mmjax.models._heads.interface import Head, Penalty
from mmjax.models._parts import declared, field_names, updated
from mmjax.models._priors import Dirichlet, Prior
from mmjax.models._tokens import Tokens, proportions

# The names that the composed program uses itself.
RESERVED_SITES = ("documents", "rows", "tokens", "z", "mean_assignment", "likelihood", "confinement")


class MissingLabels(NamedTuple):
    """The site "label" of the documents that are `missing` theirs. Its last value stands for no class.

    Attributes:
        guide: q(y) over the classes and that last value.
        probabilities: The classes' probabilities from which q took the likeliest.
        seed_matches: Each document's log weight for each class, from the seed words.
    """

    missing: Bool[Array, "documents"]
    guide: Float[Array, "documents classes+1"]
    probabilities: Float[Array, "documents classes"]
    seed_matches: Float[Array, "documents classes"] | None

    def sample(self, probabilities: Array, weights: Float[Array, "documents"]) -> Int[Array, "documents"]:
        with numpyro.plate("documents", len(weights)), handlers.mask(mask=self.missing), _Weighted(weights):
            return jnp.asarray(numpyro.sample("label", dist.Categorical(probabilities)))

    def model(self, known: Int[Array, "documents"], weights: Float[Array, "documents"]) -> Int[Array, "documents"]:
        """Every document's label, or the number of classes for none."""
        numpyro.deterministic("labels/guide", self.probabilities)
        drawn = self.sample(jnp.full(self.guide.shape[1], 1 / self.guide.shape[1]), weights)
        if self.seed_matches is not None:
            matches = (self.seed_matches * jax.nn.one_hot(drawn, self.seed_matches.shape[1])).sum(-1)
            numpyro.factor("seed_words", weights * self.missing * matches)
        return jnp.where(self.missing, drawn, known)


class Inputs(NamedTuple):
    """What the composed program is about.

    `weights` say how many times each document counts, and `head_weights` likewise for each head. `share` is these
    documents' share of the factors on parameters alone, which is below 1 in a shard or a mini-batch. `tokens`,
    `known_words` and `objects` are by view.
    """

    tokens: dict[str, Tokens]
    category: Int[Array, "documents"]
    num_categories: int
    covariates: Float[Array, "documents covariates"] | None
    known_words: dict[str, Bool[Array, "words"]]
    objects: dict[str, Objects]
    weights: Float[Array, "documents"]
    head_weights: Sequence[Float[Array, "documents"]] = ()
    share: ArrayLike = 1.0
    missing_labels: MissingLabels | None = None


class TopicModel(eqx.Module):
    """Any prior with any emission and any heads. A part's value that is None is open: a fit chooses it.

    Args:
        prior: The prior on the topic mix. Default: `Dirichlet()`.
        emission: What a token emits, or for a joined corpus a mapping from each view's name to that. The views
            share a document's mix, and their sites are named "VIEW/SITE". Default: `Words()` or `Vectors()`, as each
            view's tokens need.
        heads: `Head`s, or functions that call `numpyro.factor`.
        features: The blocks that heads see beside the topics: "words" for the histogram, or names of the
            corpus's blocks. None takes all that the corpus has, and for photographs the histogram too.
        refit: Fits the heads again at the end, on topic mixes inferred without labels. False is the paper's way.
        places: Lets the refitted heads see z̄ in each of three "bands" or nine "cells" of a picture too, and each
            topic's largest φ among vectors as "peaks" or "cells+peaks". "auto" takes all it can where the data has
            positions, and "none" is the paper's way.
        calibrate: Learns how the scores of classes become probabilities, and the scale of novelty. It takes a short
            further fit.
        seed_words: A few words for each class, which may stand in for labels. In a model without classes, each entry
            seeds and names a topic.
        latent_labels: Infers the class of each document that has none, and lets it teach the head.
    """

    prior: Prior
    emission: Emission | dict[str, Emission]
    heads: tuple[Head, ...]
    features: tuple[str, ...] | None = eqx.field(static=True)
    refit: bool = eqx.field(static=True)
    places: str = eqx.field(static=True, default="auto")
    calibrate: bool = eqx.field(static=True, default=True)
    seed_words: SeedWords = eqx.field(static=True, default=())
    latent_labels: bool = eqx.field(static=True, default=True)
    # Where no emission was given, these stand by for tokens that `emission` cannot observe.
    _spare_emissions: tuple[Emission, ...] = eqx.field(default=(), repr=False)

    def __init__(
        self,
        prior: Prior | None = None,
        emission: Emission | Mapping[str, Emission] | None = None,
        heads: Sequence[Head | Callable[[Documents], Any]] = (),
        features: Features = None,
        refit: bool = True,
        places: str = "auto",
        calibrate: bool = True,
        seed_words: Mapping[Any, Iterable[str]] | None = None,
        latent_labels: bool = True,
    ) -> None:
        self.prior = Dirichlet() if prior is None else prior
        self.emission = Words() if emission is None else dict(emission) if isinstance(emission, Mapping) else emission
        self._spare_emissions = (Vectors(),) if emission is None else ()
        self.heads = tuple(head if isinstance(head, Head) else Penalty(head) for head in heads)
        self.features = None if features is None else feature_names(features)
        self.refit = refit
        self.places = places
        self.calibrate = calibrate
        self.seed_words = checked_seed_words(seed_words)
        self.latent_labels = latent_labels

    def __check_init__(self) -> None:
        emissions = [("emission", part, Emission) for part in self._emissions.values() or [self.emission]]
        for name, part, kind in (("prior", self.prior, Prior), *emissions):
            if not isinstance(part, kind):
                raise InputError(f"{name} is {part!r}. Give an instance of mmjax.models.{kind.__name__}.")
        if self.places not in ("auto", *PLACES):
            raise InputError(f"places is {self.places!r}. Use one of auto, {', '.join(PLACES)}.")
        predicted = [head.predicts for head in self.heads if head.predicts]
        if len(set(predicted)) < len(predicted) or set(predicted) - set(RESPONSES):
            raise InputError(f"The heads predict {predicted}. Give at most one each for labels, tags and targets.")
        for head in self.heads:
            if head.needs_bounds and not self.prior.has_categories:
                raise InputError(
                    f"{type(head).__name__} compares a document's bounds under each category, and this prior has "
                    "no categories. Use LogisticNormal(per_category=True)."
                )
            if self.prior.has_categories and head.predicts == "labels" and not head.needs_bounds:
                raise InputError(
                    f"{type(head).__name__} would ignore the bounds through which a prior per category predicts. "
                    "Use SceneHinge or SceneLikelihood."
                )

    @property
    def num_topics(self) -> int:
        return self.prior.num_topics

    @property
    def _emissions(self) -> dict[str, Emission]:
        return dict(sorted(self.emission.items())) if isinstance(self.emission, dict) else {ONLY: self.emission}

    def _with_emissions(self, emissions: dict[str, Emission], **values: Any) -> Self:
        return updated(self, {"emission": emissions.get(ONLY, emissions), "_spare_emissions": ()} | values)

    def replace(self, **values: Any) -> Self:
        """A copy with new hyperparameters, such as `C`, `tau` or `num_topics`, in every part that has them."""
        model = updated(self, values)
        emissions, spares = model._emissions, [] if "emission" in values else list(self._spare_emissions)
        parts = (self, model.prior, *emissions.values(), *spares, *model.heads)
        if unknown := set(values) - {name for part in parts for name in field_names(part)}:
            raise InputError(f"{type(self).__name__} has no hyperparameter {', '.join(sorted(unknown))}.")
        if spares and values.keys() & field_names(spares[0]) - field_names(model.emission):
            # A keyword that only vectors have says that photographs are to be read as vectors.
            emissions[ONLY], spares[0] = spares[0], emissions[ONLY]
        return model._with_emissions(
            {name: updated(emission, values) for name, emission in emissions.items()},
            prior=updated(model.prior, values),
            heads=tuple(updated(head, values) for head in model.heads),
            _spare_emissions=tuple(updated(spare, values) for spare in spares),
        )

    def _tied_views(self) -> list[str]:
        """The views whose first topics are tied to the tags."""
        has_tags = "tags" in self._responses()
        return [name for name, emission in self._emissions.items() if has_tags and getattr(emission, "named", False)]

    def _responses(self) -> list[str]:
        """What the model predicts, the main one first."""
        predicted = {head.predicts for head in self.heads} | ({"labels"} if self.prior.has_categories else set())
        return [response for response in RESPONSES if response in predicted]

    def _model(self, inputs: Inputs, see: "See | None", sum_out: bool = True) -> None:
        """The NumPyro model. Without `see`, the heads are left out.

        A word with count c is one site scaled by c. That is right for the ELBO's value but not for its gradient,
        so gradient methods `sum_out` the tokens' topics. The heads then see their posterior mean.
        """
        with handlers.trace() as trace:
            with _Weighted(inputs.weights):
                mix = self._mix(inputs.category, inputs.num_categories, inputs.covariates)
            with _Weighted(inputs.share):
                self.prior.factors(_params(trace))
            first, *others = (self._view(name, inputs, mix, sum_out) for name in inputs.tokens)
        mean_assignment = proportions(sum(others, first), mix)
        numpyro.deterministic("mean_assignment", mean_assignment)
        if see is None:
            return
        documents = see(mean_assignment, _params(trace))
        if self.prior.has_categories:
            numpyro.deterministic("bounds", documents.bounds)
        of_labels = None
        if inputs.missing_labels is not None:
            labels = inputs.missing_labels.model(documents.labels, inputs.weights)
            of_labels = inputs.weights * (labels < documents.num_classes)
            documents = dataclasses.replace(documents, labels=labels % documents.num_classes)
        for index, (head, given) in enumerate(zip(self.heads, inputs.head_weights, strict=True)):
            weights = of_labels if head.predicts == "labels" and of_labels is not None else given
            with handlers.scope(prefix=f"head_{index}"), _Weighted(head.tau), _Weighted(weights, inputs.share):
                scores = head(documents)
            if head.predicts:
                numpyro.deterministic(f"{head.predicts}/scores", scores)

    def _view(self, name: str, inputs: Inputs, mix: Array, sum_out: bool) -> Float[Array, "documents topics"]:
        """Observes one view's tokens, and gives their counts by topic. Summed out, those are free of confinement."""
        emission, tokens, objects = self._emissions[name], inputs.tokens[name], inputs.objects.get(name)
        with _Weighted(inputs.share):
            width = 0 if tokens.covariates is None else tokens.covariates.shape[1]
            topics = self._topics(name, tokens.segments, inputs.known_words[name], width)
        with in_view(name), _token_plates(tokens, inputs.weights):
            shown = objects and objects.model(tokens)
            confinement = objects and objects.confinement.given(shown, tokens)
            if sum_out:
                log_likelihood, assignments = emission._marginal(topics, mix, tokens)
                numpyro.factor("likelihood", log_likelihood)
                if confinement is not None:
                    logits = jnp.log(mix + 1e-30)[tokens.document, None] + emission._log_likelihood(topics, tokens)
                    numpyro.factor("confinement", jax.nn.logsumexp(jax.nn.log_softmax(logits) + confinement, -1))
            else:
                z = numpyro.sample("z", dist.Categorical(mix[tokens.document, None]))
                emission._observe(topics, z, tokens)
                assignments = jax.nn.one_hot(z, self.num_topics)
                if confinement is not None:
                    numpyro.factor("confinement", jnp.where(assignments > 0, confinement, 0).sum(-1))
        if objects and objects.missing is not None:
            with in_view(name):
                numpyro.factor("tags", inputs.weights * objects.log_factor(shown, tokens))
        return tokens.by_document(assignments)

    def _guide(self, inputs: Inputs, sum_out: bool = True) -> None:
        """The mean-field guide: the prior's piece, q for each missing label and object, and a φ for each token."""
        main = inputs.tokens[main_view(inputs.tokens)]
        with _Weighted(inputs.weights):
            self._mix_guide(main.num_documents, main.histograms, inputs.covariates)
        if inputs.missing_labels is not None:
            inputs.missing_labels.sample(inputs.missing_labels.guide, inputs.weights)
        for name, objects in inputs.objects.items():
            with in_view(name), _token_plates(inputs.tokens[name], inputs.weights):
                objects.guide()
        for name, tokens in () if sum_out else inputs.tokens.items():
            with in_view(name):
                uniform = jnp.full((*tokens.counts.shape, self.num_topics), 1 / self.num_topics)
                phi = numpyro.param("phi", uniform, constraint=constraints.simplex)
                with _token_plates(tokens, inputs.weights):
                    numpyro.sample("z", dist.Categorical(phi))

    def _mix(self, category: Array, num_categories: int, covariates: Array | None) -> Float[Array, "documents topics"]:
        with numpyro.plate("documents", len(category)):
            return self.prior.model(
                category, num_categories, **declared(self.prior.model, covariates=lambda: covariates)
            )

    def _mix_guide(self, size: int, counts: Callable[[], Array | None], covariates: Array | None) -> None:
        keywords = declared(self.prior.guide, counts=counts, covariates=lambda: covariates)
        with numpyro.plate("documents", size):
            self.prior.guide(size, **keywords)

    def _topics(self, view: str, segments: tuple[int, ...], known: Bool[Array, "words"], num_covariates: int) -> Any:
        """A view's topics, with the factors on them."""
        emission = self._emissions[view]
        with in_view(view):
            topics = emission.topics(self.num_topics, segments)
            emission._smooth(topics, Tokens.vocabulary(segments, self.num_topics, num_covariates), known)
        return topics


# Makes the heads' argument from z̄ and the values of the model's parameter sites.
See = Callable[[Array, dict[str, Any]], Documents]


def _params(trace: dict[str, Any]) -> dict[str, Any]:
    return {name: site["value"] for name, site in trace.items() if site["type"] == "param"}


def in_view(name: str) -> contextlib.AbstractContextManager[Any]:
    return handlers.scope(prefix=name) if name else contextlib.nullcontext()


@contextlib.contextmanager
def _token_plates(tokens: Tokens, weights: Float[Array, "documents"]) -> Iterator[None]:
    counts = tokens.counts * weights[tokens.document, None]
    with (
        numpyro.plate("rows", counts.shape[0], dim=-2),
        numpyro.plate("tokens", counts.shape[1], dim=-1),
        handlers.mask(mask=counts > 0),
        _Weighted(counts),
    ):
        yield


class _Weighted(numpyro.primitives.Messenger):
    """Scales sample sites as `handlers.scale` does, but also by 0. `for_scalars` is for sites without a batch axis."""

    def __init__(self, weights: Any, for_scalars: Any = None) -> None:
        super().__init__()
        self.weights, self.for_scalars = weights, weights if for_scalars is None else for_scalars

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            is_scalar = (
                not msg["fn"].batch_shape and jnp.ndim(msg["value"] if msg["is_observed"] else 0) <= msg["fn"].event_dim
            )
            scale = self.for_scalars if is_scalar else self.weights
            msg["scale"] = scale if msg.get("scale") is None else scale * msg["scale"]
