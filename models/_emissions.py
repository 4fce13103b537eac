"""What a token emits: one word, or a region's categorical features and bag of codewords."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float, Int
from numpyro.distributions import constraints

from mmjax._arguments import hyperparameter
from mmjax._data.blocks import Blocks, RegionBlocks, SparseBlocks

_PATCHES_PER_SAMPLED_REGION = 20


class Tokens(eqx.Module):
    """Documents as the NumPyro programs see them: rows of tokens, each with a multiplicity.

    `observed` holds a word id for each token, or a region's counts on a further axis, or None to sample.
    `segments` are the sizes of the vocabularies.
    """

    document: Int[Array, "rows"]
    counts: Float[Array, "rows width"]
    observed: Any
    num_documents: int = eqx.field(static=True)
    segments: tuple[int, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, blocks: Blocks) -> "Tokens":
        """The tokens of one block or of all, with a document for each slot."""
        if blocks.document.ndim == 1:
            blocks = jax.tree.map(lambda array: array[None], blocks)
        size = blocks.document.size
        counts = blocks.counts.reshape(-1, *blocks.counts.shape[2:])
        if isinstance(blocks, RegionBlocks):
            return cls(jnp.arange(size), (counts.sum(-1) > 0).astype(float), counts, size, blocks.segments)
        if isinstance(blocks, SparseBlocks):
            words = blocks.words.reshape(counts.shape)
            return cls(blocks.row_documents().ravel(), counts, words, size, (blocks.num_words,))
        words = jnp.broadcast_to(jnp.arange(blocks.num_words), counts.shape)
        return cls(jnp.arange(size), counts, words, size, (blocks.num_words,))

    def by_document(self, values: Float[Array, "rows width ..."]) -> Float[Array, "documents ..."]:
        """Sums over each document's tokens."""
        rows = jnp.einsum("rw,rw...->r...", self.counts, values)
        return jax.ops.segment_sum(rows, self.document, self.num_documents)


class Emission(eqx.Module):
    """How a token comes from its topic. `smoothing` is a pseudo-count for every word in every topic."""

    smoothing: Float[Array, ""]

    def topics(self, num_topics: int, segments: tuple[int, ...]) -> Float[Array, "topics words"]:
        """The topics' word distributions, β, side by side for all vocabularies.

        A subclass that builds them from `numpyro.param` sites of its own trains with SVI.
        """
        parts = [
            numpyro.param(f"beta_{index}", jnp.full((num_topics, size), 1 / size), constraint=constraints.simplex)
            for index, size in enumerate(segments)
        ]
        return jnp.concatenate(parts, -1)

    @abc.abstractmethod
    def model(self, topics: Float[Array, "topics words"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        """Samples or observes the tokens, given their topics z."""

    @abc.abstractmethod
    def log_likelihood(self, topics: Float[Array, "topics words"], tokens: Tokens) -> Float[Array, "rows width topics"]:
        """The log density of `model` for every value of z."""

    def marginal(
        self, topics: Float[Array, "topics words"], mix: Float[Array, "documents topics"], tokens: Tokens
    ) -> tuple[Float[Array, "rows width"], Float[Array, "rows width topics"]]:
        """Each token's log density with z summed out, and the posterior of z."""
        joint = jnp.log(mix + 1e-30)[tokens.document, None] + self.log_likelihood(topics, tokens)
        total = jax.nn.logsumexp(joint, -1)
        return total, jnp.exp(joint - total[..., None])


class Words(Emission):
    """w ~ Categorical(β[z])."""

    def __init__(self, smoothing: ArrayLike = 0.05) -> None:
        self.smoothing = hyperparameter("smoothing", smoothing)

    def model(self, topics: Float[Array, "topics words"], z: Int[Array, "rows width"], tokens: Tokens) -> None:
        numpyro.sample("words", dist.Categorical(topics[z]), obs=tokens.observed)

    def log_likelihood(self, topics: Float[Array, "topics words"], tokens: Tokens) -> Float[Array, "rows width topics"]:
        return jnp.log(topics + 1e-30).T[tokens.observed]


class Regions(Emission):
    """r_m ~ Categorical(β_m[o]) for each feature type m, and x ~ Categorical(η[o]) for each patch.

    A region's patches are far from independent, so their log density is scaled by `patch_weight`.
    """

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
            numpyro.factor("patches", self.patch_weight * (seen[-1] * jnp.log(patch_topics)[z]).sum(-1))

    def log_likelihood(self, topics: Float[Array, "topics words"], tokens: Tokens) -> Float[Array, "rows width topics"]:
        return tokens.observed @ (jnp.log(topics + 1e-30) * self.word_weights(tokens.segments)).T
