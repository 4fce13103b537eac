"""What a token emits: one word, a vector, or a region's categorical features and patches."""

import abc
from typing import Any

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
from mmjax._data.vectors import unit
from mmjax._errors import InputError
from mmjax.models._parts import overrides
from mmjax.models._tokens import Tokens
from mmjax.models._von_mises_fisher import VonMisesFisher
from mmjax.models._weighting import WEIGHTINGS

_PATCHES_PER_SAMPLED_REGION = 20
# The share of the topics that labelled objects own. The rest stay free for what no mask names.
_SHARE_OF_OBJECTS = 0.8


def site_log_density(site: dict[str, Any]) -> Array:
    """Of one sample site of a trace, with its scale."""
    return site["fn"].log_prob(site["value"]) * (1.0 if site["scale"] is None else site["scale"])


class Emission(eqx.Module):
    """How a token comes from its topic. Subclass it with `model`, and `topics` if β is not what that needs."""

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

        def one(z: Array, count: Array, observed: Array) -> Array:
            token = Tokens(
                jnp.zeros(1, int), count[None, None], observed[None, None], 1, tokens.segments, tokens.num_topics
            )
            with (
                handlers.block(hide_fn=lambda site: site["type"] not in ("param", "prng_key")),
                handlers.trace() as trace,
            ):
                self.model(topics, z[None, None], token)
            return sum(
                (site_log_density(site).sum() for site in trace.values() if site["type"] == "sample"), 0.0 * count
            )

        # Token by token, `topics[z]` does not grow into a row of β for each token.
        each = jax.vmap(jax.vmap(jax.vmap(one, (0, None, None)), (None, 0, 0)), (None, 0, 0))
        return each(jnp.arange(tokens.num_topics), tokens.counts, tokens.observed)

    def marginal(
        self, topics: Any, mix: Float[Array, "documents topics"], tokens: Tokens
    ) -> tuple[Float[Array, "rows width"], Float[Array, "rows width topics"]]:
        """Each token's log density with z summed out, and the posterior of z."""
        joint = jnp.log(mix + 1e-30)[tokens.document, None] + self.log_likelihood(topics, tokens)
        total = jax.nn.logsumexp(joint, -1)
        return total, jnp.exp(joint - total[..., None])

    def _smooth(self, topics: Any, vocabulary: Tokens, known: Bool[Array, "words"]) -> None:
        """Adds the factor that a pseudo-count stands for."""


class Words(Emission):
    """w ~ Categorical(β[z]).

    Args:
        smoothing: A pseudo-count for every word in every topic.
        weighting: The scale of a word's site. "none" is its count c, as in the papers. "length" scales all documents
            to one length, and "tfidf" takes √c · idf before that. "auto" is "tfidf" on sparse data, else "length".
    """

    smoothing: Float[Array, ""]
    weighting: str = eqx.field(static=True, default="none")

    def __init__(self, smoothing: ArrayLike = 0.05, weighting: str = "none") -> None:
        self.smoothing = hyperparameter("smoothing", smoothing)
        self.weighting = weighting

    def __check_init__(self) -> None:
        if self.weighting not in WEIGHTINGS:
            raise InputError(f"weighting is {self.weighting!r}. Use one of {', '.join(map(repr, WEIGHTINGS))}.")

    def model(self, topics: Float[Array, "topics words"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        numpyro.sample("words", dist.Categorical(topics[z]), obs=tokens.observed)

    def _smooth(self, topics: Any, vocabulary: Tokens, known: Bool[Array, "words"]) -> None:
        is_plain = not overrides(self, "model", "log_likelihood")
        each = apart(jnp.log(topics + 1e-30)) if is_plain else self.log_likelihood(topics, vocabulary)[0].T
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
        named: In a model of tags, ties the first topics to them, so that it can say where each tag is.
    """

    concentration: Float[Array, ""]
    centre: bool = eqx.field(static=True, default=True)
    named: bool = eqx.field(static=True, default=True)

    def __init__(self, concentration: ArrayLike = 10.0, centre: bool = True, named: bool = True) -> None:
        self.concentration = hyperparameter("concentration", concentration)
        self.centre = centre
        self.named = named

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

    def __init__(
        self, smoothing: ArrayLike = 0.1, patch_weight: ArrayLike = 0.5, concentration: ArrayLike | None = None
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


def emits_vectors(emission: Emission) -> bool:
    return isinstance(emission, Vectors) or (isinstance(emission, Regions) and emission.concentration is not None)


def owners(num_objects: int, num_topics: int, has_masks: bool = True) -> Int[np.ndarray, "topics"]:
    """Topic k belongs to object k mod `num_objects`. The last topics belong to none, which is -1.

    Without masks nothing would tell an object's topics from each other, so each has one.
    """
    each = max(1, int(_SHARE_OF_OBJECTS * num_topics / num_objects + 0.5)) if has_masks else 1
    return np.where(np.arange(num_topics) < each * num_objects, np.arange(num_topics) % num_objects, -1)


def allowed_topics(objects: Int[Array, "..."], num_objects: int, num_topics: int) -> Bool[Array, "... topics"]:
    return (objects[..., None] < 0) | (objects[..., None] == owners(num_objects, num_topics))
