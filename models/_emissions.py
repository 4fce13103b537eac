"""What a token emits: one word, or a region's categorical features and bag of codewords."""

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
from mmjax._errors import InputError
from mmjax.models._parts import overrides
from mmjax.models._tokens import Tokens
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
        each = jnp.log(topics + 1e-30).sum(0) if is_plain else self.log_likelihood(topics, vocabulary)[0].sum(-1)
        numpyro.factor("smoothing", self.smoothing * jnp.where(known, each, 0).sum())


class Regions(Emission):
    """r_m ~ Categorical(β_m[o]) for each feature type m, and x ~ Categorical(η[o]) for each patch.

    A region's patches are far from independent, so their log density is scaled by `patch_weight`.
    """

    smoothing: Float[Array, ""]
    patch_weight: Float[Array, ""]

    def __init__(self, smoothing: ArrayLike = 0.1, patch_weight: ArrayLike = 0.5) -> None:
        self.smoothing = hyperparameter("smoothing", smoothing)
        self.patch_weight = hyperparameter("patch_weight", patch_weight)

    def word_weights(self, segments: tuple[int, ...]) -> Float[Array, "words"]:
        return jnp.where(np.arange(sum(segments)) < sum(segments[:-1]), 1.0, self.patch_weight)

    def model(self, topics: Float[Array, "topics words"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        edges = np.cumsum(tokens.segments)[:-1]
        *feature_topics, patch_topics = jnp.split(topics, edges, -1)
        seen: Any = [None] * len(tokens.segments) if tokens.observed is None else jnp.split(tokens.observed, edges, -1)
        for index, (probabilities, one_hot) in enumerate(zip(feature_topics, seen, strict=False)):
            level = None if one_hot is None else one_hot.argmax(-1)
            numpyro.sample(f"feature_{index}", dist.Categorical(probabilities[z]), obs=level)
        if tokens.observed is None:
            patches = dist.Multinomial(_PATCHES_PER_SAMPLED_REGION, patch_topics[z])
            numpyro.sample("patches", patches)
        else:
            numpyro.factor(
                "patches", self.patch_weight * jnp.einsum("...w,...w", seen[-1], jnp.log(patch_topics + 1e-30)[z])
            )

    def _smooth(self, topics: Any, vocabulary: Tokens, known: Bool[Array, "words"]) -> None:
        weights = self.smoothing * known * self.word_weights(vocabulary.segments)
        numpyro.factor("smoothing", (jnp.log(topics + 1e-30) @ weights).sum())


def allowed_topics(objects: Int[Array, "..."], num_objects: int, num_topics: int) -> Bool[Array, "... topics"]:
    """Topic k belongs to object k mod `num_objects`. The last topics belong to none."""
    owned = num_objects * max(1, int(_SHARE_OF_OBJECTS * num_topics / num_objects + 0.5))
    topic = jnp.arange(num_topics)
    owner = jnp.where(topic < owned, topic % num_objects, -2)
    return (objects[..., None] < 0) | (objects[..., None] == owner)
