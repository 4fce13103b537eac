"""A prior, an emission and any heads as one NumPyro model with its mean-field guide."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpyro import handlers
from numpyro.distributions import constraints

from mmjax._arguments import Features, feature_names
from mmjax._data.blocks import Blocks
from mmjax._data.places import PLACES
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError
from mmjax.models._emissions import Emission, Words
from mmjax.models._heads.documents import Documents
from mmjax.models._heads.interface import Head, Penalty
from mmjax.models._parts import declared, field_names, updated
from mmjax.models._priors import Dirichlet, Prior
from mmjax.models._tokens import Tokens

# The names that the composed program uses itself.
RESERVED_SITES = ("documents", "rows", "tokens", "z", "mean_assignment", "likelihood")
_HELD_BY = {
    "prior": ("num_topics", "alpha", "variance", "shrinkage"),
    "emission": ("smoothing", "concentration"),
    "heads": ("C", "tau", "margin"),
}


class Inputs(NamedTuple):
    """What the composed program is about.

    `weights` say how many times each document counts, and `head_weights` likewise for each head. `share` is these
    documents' share of the factors on parameters alone, which is below 1 in a shard or a mini-batch.
    """

    tokens: Tokens
    category: Int[Array, "documents"]
    num_categories: int
    covariates: Float[Array, "documents covariates"] | None
    known_words: Bool[Array, "words"]
    weights: Float[Array, "documents"]
    head_weights: Sequence[Float[Array, "documents"]] = ()
    share: ArrayLike = 1.0


class TopicModel(eqx.Module):
    """Any prior with any emission and any heads.

    Args:
        prior: The prior on the topic mix. Default: `Dirichlet()`.
        emission: What a token emits. Default: `Words()`.
        heads: `Head`s, or functions that call `numpyro.factor`.
        features: The blocks that heads see beside the topics: "words" for the histogram, or names of the
            corpus's blocks. None takes all that the corpus has, and for photographs the histogram too.
        refit: Fits the heads again at the end, on topic mixes inferred without labels. False is the paper's way.
        places: Lets the refitted heads see z̄ in each of three "bands" or nine "cells" of a picture too. "auto" takes
            the cells where the data has positions, and "none" is the paper's way.
        calibrate: Learns how the scores of classes become probabilities, which takes a short further fit.
    """

    prior: Prior
    emission: Emission
    heads: tuple[Head, ...]
    features: tuple[str, ...] | None = eqx.field(static=True)
    refit: bool = eqx.field(static=True)
    places: str = eqx.field(static=True, default="none")
    calibrate: bool = eqx.field(static=True, default=True)
    # Which hyperparameters of a named model were not given. As leaves, the flags cause no compilation.
    _open: dict[str, Any] | None = eqx.field(default=None, repr=False)
    _has_open_topics: bool = eqx.field(static=True, default=False, repr=False)

    def __init__(
        self,
        prior: Prior | None = None,
        emission: Emission | None = None,
        heads: Sequence[Head | Callable[[Documents], Any]] = (),
        features: Features = None,
        refit: bool = True,
        places: str = "none",
        calibrate: bool = True,
    ) -> None:
        self.prior = Dirichlet() if prior is None else prior
        self.emission = Words() if emission is None else emission
        self.heads = tuple(head if isinstance(head, Head) else Penalty(head) for head in heads)
        self.features = None if features is None else feature_names(features)
        self.refit = refit
        self.places = places
        self.calibrate = calibrate
        self._open = None
        self._has_open_topics = False

    def __check_init__(self) -> None:
        for name, part, kind in (("prior", self.prior, Prior), ("emission", self.emission, Emission)):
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

    def replace(self, **values: Any) -> Self:
        """A copy with new hyperparameters, such as `C`, `tau` or `num_topics`, in every part that has them."""
        parts: list[Any] = [self.prior, self.emission, *self.heads]
        unknown = set(values) - {name for part in (self, *parts) for name in field_names(part)}
        if unknown:
            raise InputError(f"{type(self).__name__} has no hyperparameter {', '.join(sorted(unknown))}.")
        prior, emission, *heads = (updated(part, values) for part in parts)
        given = {*values, *(name for part in set(values) & set(_HELD_BY) for name in _HELD_BY[part])}
        is_open = self._open and {name: name not in given and flag for name, flag in self._open.items()}
        flags = {"_open": is_open, "_has_open_topics": self._has_open_topics and "num_topics" not in given}
        return updated(self, {"prior": prior, "emission": emission, "heads": tuple(heads)} | values | flags)

    def _suited_to(self, blocks: Blocks) -> Self:
        return self

    def _closed(self) -> Self:
        """A copy that the rules for defaults leave alone."""
        return updated(self, {"_open": None, "_has_open_topics": False})

    def _weighting(self) -> str:
        return self.emission.weighting if isinstance(self.emission, Words) else "none"

    def _responses(self) -> list[str]:
        """What the model predicts, the main one first."""
        predicted = {head.predicts for head in self.heads} | ({"labels"} if self.prior.has_categories else set())
        return [response for response in RESPONSES if response in predicted]

    def _model(self, inputs: Inputs, see: Callable[[Array], Documents] | None, sum_out: bool = True) -> None:
        """The NumPyro model. `see` makes the heads' argument from z̄; without it they are left out.

        A word with count c is one site scaled by c. That is right for the ELBO's value but not for its gradient,
        so gradient methods `sum_out` the tokens' topics. The heads then see their posterior mean.
        """
        tokens = inputs.tokens
        with handlers.trace() as trace, _Weighted(inputs.weights):
            mix = self._mix(inputs.category, inputs.num_categories, inputs.covariates)
        with _Weighted(inputs.share):
            self.prior.factors({name: site["value"] for name, site in trace.items() if site["type"] == "param"})
            topics = self._topics(tokens.segments, inputs.known_words)
        with _token_plates(inputs):
            if sum_out:
                log_likelihood, assignments = self.emission.marginal(topics, mix, tokens)
                numpyro.factor("likelihood", log_likelihood)
            else:
                z = numpyro.sample("z", dist.Categorical(mix[tokens.document, None]))
                self.emission.model(topics, z, tokens)
                assignments = jax.nn.one_hot(z, self.num_topics)
        topic_counts = tokens.by_document(assignments)
        lengths = topic_counts.sum(-1, keepdims=True)
        mean_assignment = jnp.where(lengths > 0, topic_counts / jnp.where(lengths > 0, lengths, 1), mix)
        numpyro.deterministic("mean_assignment", mean_assignment)
        if see is None:
            return
        documents = see(mean_assignment)
        for index, (head, weights) in enumerate(zip(self.heads, inputs.head_weights, strict=True)):
            with handlers.scope(prefix=f"head_{index}"), _Weighted(head.tau), _Weighted(weights, inputs.share):
                scores = head(documents)
            if head.predicts:
                numpyro.deterministic(f"{head.predicts}/scores", scores)

    def _guide(self, inputs: Inputs, sum_out: bool = True) -> None:
        """The mean-field guide: the prior's piece, and a categorical φ for each token."""
        tokens = inputs.tokens
        with _Weighted(inputs.weights):
            self._mix_guide(tokens.num_documents, tokens.histograms, inputs.covariates)
        if not sum_out:
            uniform = jnp.full((*tokens.counts.shape, self.num_topics), 1 / self.num_topics)
            phi = numpyro.param("phi", uniform, constraint=constraints.simplex)
            with _token_plates(inputs):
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

    def _topics(self, segments: tuple[int, ...], known_words: Bool[Array, "words"]) -> Any:
        """The emission's topics, with the factors on them."""
        topics = self.emission.topics(self.num_topics, segments)
        self.emission._smooth(topics, Tokens.vocabulary(segments, self.num_topics), known_words)
        return topics


@contextlib.contextmanager
def _token_plates(inputs: Inputs) -> Iterator[None]:
    counts = inputs.tokens.counts * inputs.weights[inputs.tokens.document, None]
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
