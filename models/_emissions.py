"""What a token emits: one word, a vector, or a region's categorical features and patches."""

import abc
import dataclasses
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Bool, Float, Int
from numpyro import handlers
from numpyro.distributions import constraints

from mmjax._arguments import hyperparameter
from mmjax._cpu_forms import apart
from mmjax._data.blocks import Blocks
from mmjax._data.vectors import unit
from mmjax._errors import InputError
from mmjax.models._parts import declared, overrides, updated
from mmjax.models._tokens import Tokens
from mmjax.models._von_mises_fisher import VonMisesFisher
from mmjax.models._weighting import WEIGHTINGS

_PATCHES_PER_SAMPLED_REGION = 20
# At this concentration, a region's patch vectors count for more than its colour, texture, location and shape.
_CONCENTRATION_IN_REGIONS = 40.0


def site_log_density(site: dict[str, Any]) -> Array:
    """Of one sample site of a trace, with its scale."""
    return site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])


class Emission(eqx.Module):
    """How a token comes from its topic. Subclass it with `model`, and `topics` if β is not what that needs.

    `model`, `log_likelihood` and `marginal` may declare the keyword `covariates`: an array with a row for each row of
    tokens.
    """

    # What an error advises when the data has another kind of token.
    _remedy: ClassVar[str] = "Give counts, texts or codewords."

    @property
    def _kind(self) -> str:
        """The kind of token that it observes, as `Blocks.kind` names it."""
        return "words"

    @property
    def _reading(self) -> dict[str, Any]:
        """The options of `mmjax.read` that turn photographs into such tokens."""
        return {}

    def _suited_to(self, blocks: Blocks) -> Self:
        """With the open values that decide its structure filled in for these tokens."""
        return self

    def topics(self, num_topics: int, segments: tuple[int, ...]) -> Any:
        """Declares the topics' parameters and any factors on them, and returns what `model` takes as `topics`.

        Here that is β: the topics' word distributions, side by side for all vocabularies.
        """
        parts = [
            numpyro.param(f"beta_{index}", jnp.full((num_topics, size), 1 / size), constraint=constraints.simplex)
            for index, size in enumerate(segments)
        ]
        return jnp.concatenate(parts, -1)

    @abc.abstractmethod
    def model(self, topics: Any, z: Int[Array, "rows width"], tokens: Tokens) -> None:
        """Observes each token, given its topic z. `tokens.observed` holds the word ids, or None to sample."""

    def log_likelihood(self, topics: Any, tokens: Tokens) -> Float[Array, "rows width topics"]:
        """The log density of `model` for every value of z."""

        def one(z: Array, count: Array, observed: Array, about: Any) -> Array:
            document, covariates = jax.tree.map(lambda array: array[None], about)
            token = dataclasses.replace(
                tokens, document=document, counts=count[None, None], observed=observed[None, None], num_documents=1
            )
            with (
                handlers.block(hide_fn=lambda site: site["type"] not in ("param", "prng_key")),
                handlers.trace() as trace,
            ):
                self._observe(topics, z[None, None], dataclasses.replace(token, covariates=covariates, corpus_row=None))
            sites = (site_log_density(site).sum() for site in trace.values() if site["type"] == "sample")
            return sum(sites, jnp.zeros(()))

        # Mapping over single tokens keeps `topics[z]` from copying a row of β for each token. It also computes what
        # depends only on the topic and the document once for each row.
        each = jax.vmap(jax.vmap(jax.vmap(one, (0, None, None, None)), (None, 0, 0, None)), (None, 0, 0, 0))
        about = tokens.in_corpus().document, tokens.covariates
        return each(jnp.arange(tokens.num_topics), tokens.counts, tokens.observed, about)

    def marginal(
        self, topics: Any, mix: Float[Array, "documents topics"], tokens: Tokens
    ) -> tuple[Float[Array, "rows width"], Float[Array, "rows width topics"]]:
        """Each token's log density with z summed out, and the posterior of z."""
        joint = jnp.log(mix + 1e-30)[tokens.document, None] + self._log_likelihood(topics, tokens)
        total = jax.nn.logsumexp(joint, -1)
        return total, jnp.exp(joint - total[..., None])

    def _observe(self, topics: Any, z: Array, tokens: Tokens) -> None:
        self.model(topics, z, tokens.in_corpus(), **declared(self.model, covariates=lambda: tokens.covariates))

    def _log_likelihood(self, topics: Any, tokens: Tokens) -> Array:
        keywords = declared(self.log_likelihood, covariates=lambda: tokens.covariates)
        return self.log_likelihood(topics, tokens.in_corpus(), **keywords)

    def _marginal(self, topics: Any, mix: Array, tokens: Tokens) -> tuple[Array, Array]:
        return self.marginal(topics, mix, tokens, **declared(self.marginal, covariates=lambda: tokens.covariates))

    def _smooth(self, topics: Any, vocabulary: Tokens, known: Bool[Array, "words"]) -> None:
        """Adds the factor that a pseudo-count stands for."""


class Words(Emission):
    """w ~ Categorical(β[z]).

    Args:
        smoothing: A pseudo-count for every word in every topic.
        weighting: The scale of a word's site. "none" is its count c, as in the papers. "length" scales all documents
            to one length, and "tfidf" takes √c · idf before that. "auto" is "tfidf" on sparse data, else "length".
            Default: "auto", unless the likelihood of a subclass reads the counts.
    """

    smoothing: Float[Array, ""]
    weighting: str | None = eqx.field(static=True, default=None)

    def __init__(self, smoothing: ArrayLike | None = None, weighting: str | None = None) -> None:
        self.smoothing = hyperparameter("smoothing", smoothing)
        self.weighting = weighting

    def __check_init__(self) -> None:
        if self.weighting not in (None, *WEIGHTINGS):
            raise InputError(f"weighting is {self.weighting!r}. Use one of {', '.join(map(repr, WEIGHTINGS))}.")

    def model(self, topics: Float[Array, "topics words"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        numpyro.sample("words", dist.Categorical(topics[z]), obs=tokens.observed)

    def _smooth(self, topics: Any, vocabulary: Tokens, known: Bool[Array, "words"]) -> None:
        is_plain = not overrides(self, "model", "log_likelihood")
        each = apart(jnp.log(topics + 1e-30)) if is_plain else self._log_likelihood(topics, vocabulary)[0].T
        # On a CPU, a product is several times faster than a sum of logarithms.
        numpyro.factor("smoothing", self.smoothing * jnp.where(known, jnp.ones(len(each)) @ each, 0).sum())


def _directions(num_topics: int, dimensions: int) -> Float[Array, "topics dimensions"]:
    # Unconstrained, as NumPyro has no map onto the sphere.
    return unit(jnp.asarray(numpyro.param("directions", jnp.full((num_topics, dimensions), dimensions**-0.5))))


class Vectors(Emission):
    """x ~ von Mises–Fisher(m[z], κ): a topic is a direction m. `tokens.observed` holds unit vectors.

    Args:
        concentration: κ. A token's log likelihood is κ times its cosine with the topic.
        centre: Subtracts the training documents' mean vector before scaling each to unit length.
        named: In a model of tags, ties the first topics to them, so that it can say where each tag is. Default: unless
            the vectors are a text's words.
        topics_per_tag: How many each tag gets. The others are the background. Default: the tags get three fifths.
    """

    concentration: Float[Array, ""]
    centre: bool = eqx.field(static=True, default=True)
    named: bool | None = eqx.field(static=True, default=None)
    topics_per_tag: int | None = eqx.field(static=True, default=None)

    _remedy = "Read images with patches='dino' and texts with encoder='minilm', or use Corpus.from_vectors."

    @property
    def _kind(self) -> str:
        return "vectors"

    @property
    def _reading(self) -> dict[str, Any]:
        return {"patches": "dino"}

    def _suited_to(self, blocks: Blocks) -> Self:
        # A text's tag is seldom one thing that some of its words show, as a photograph's tag is.
        return updated(self, {"named": not blocks.has_spellings()}) if self.named is None else self

    def __init__(
        self,
        concentration: ArrayLike | None = None,
        centre: bool = True,
        named: bool | None = None,
        topics_per_tag: int | None = None,
    ) -> None:
        self.concentration = hyperparameter("concentration", concentration)
        self.centre = centre
        self.named = named
        self.topics_per_tag = topics_per_tag

    def topics(self, num_topics: int, segments: tuple[int, ...]) -> Any:
        return _directions(num_topics, segments[0])

    def model(self, topics: Float[Array, "topics dimensions"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        numpyro.sample("vectors", VonMisesFisher(topics[z], self.concentration), obs=tokens.observed)


class Regions(Emission):
    """r_m ~ Categorical(β_m[o]) for each feature type m, and x ~ Categorical(η[o]) for each patch.

    A region's patches are far from independent, so their log density is scaled by `patch_weight`.
    With a `concentration` they are unit vectors, each von Mises–Fisher around its object's direction.
    """

    smoothing: Float[Array, ""]
    patch_weight: Float[Array, ""]
    concentration: Float[Array, ""] | None = None

    _none_is_a_value = ("concentration",)
    _remedy = "Read images with regions=True, or use Corpus.from_regions."

    @property
    def _kind(self) -> str:
        return "regions" if self.concentration is None else "regions of vectors"

    @property
    def _reading(self) -> dict[str, Any]:
        return {"regions": True} | ({} if self.concentration is None else {"patches": "dino"})

    def _suited_to(self, blocks: Blocks) -> Self:
        is_open = self.concentration is None and blocks.kind == "regions of vectors"
        return updated(self, {"concentration": _CONCENTRATION_IN_REGIONS}) if is_open else self

    def __init__(
        self,
        smoothing: ArrayLike | None = None,
        patch_weight: ArrayLike | None = None,
        concentration: ArrayLike | None = None,
    ) -> None:
        self.smoothing = hyperparameter("smoothing", smoothing)
        self.patch_weight = hyperparameter("patch_weight", patch_weight)
        self.concentration = hyperparameter("concentration", concentration)

    def topics(self, num_topics: int, segments: tuple[int, ...]) -> Any:
        if self.concentration is None:
            return super().topics(num_topics, segments)
        return jnp.concatenate([super().topics(num_topics, segments[:-1]), _directions(num_topics, segments[-1])], -1)

    def _log_weights(self, topics: Array, segments: tuple[int, ...], floor: float = 1e-30) -> Array:
        """A region's log density is its counts times these, up to a constant for each vector."""
        logs = jnp.log(jnp.maximum(topics, floor))
        if self.concentration is not None:
            logs = jnp.where(np.arange(sum(segments)) < sum(segments[:-1]), logs, self.concentration * topics)
        return logs * self.word_weights(segments)

    def word_weights(self, segments: tuple[int, ...]) -> Float[Array, "words"]:
        return jnp.where(np.arange(sum(segments)) < sum(segments[:-1]), 1.0, self.patch_weight)

    def model(self, topics: Float[Array, "topics words"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        edges = np.cumsum(tokens.segments)[:-1]
        *feature_topics, patch_topics = jnp.split(topics, edges, -1)
        seen: Any = [None] * len(tokens.segments) if tokens.observed is None else jnp.split(tokens.observed, edges, -1)
        for index, (probabilities, one_hot) in enumerate(zip(feature_topics, seen, strict=False)):
            level = None if one_hot is None else one_hot.argmax(-1)
            numpyro.sample(f"feature_{index}", dist.Categorical(probabilities[z]), obs=level)
        if tokens.observed is not None:
            weights = self._log_weights(topics, tokens.segments)[:, -tokens.segments[-1] :]
            numpyro.factor("patches", jnp.einsum("...w,...w", seen[-1], weights[z]))
        elif self.concentration is None:
            numpyro.sample("patches", dist.Multinomial(_PATCHES_PER_SAMPLED_REGION, patch_topics[z]))
        else:
            each = VonMisesFisher(patch_topics[z][..., None, :], self.concentration)
            numpyro.sample("patches", each.expand((*z.shape, _PATCHES_PER_SAMPLED_REGION)).to_event(1))

    def _smooth(self, topics: Any, vocabulary: Tokens, known: Bool[Array, "words"]) -> None:
        segments = vocabulary.segments
        is_word = known & (np.arange(sum(segments)) < sum(segments if self.concentration is None else segments[:-1]))
        numpyro.factor("smoothing", self.smoothing * (self._log_weights(topics, segments) @ is_word).sum())
