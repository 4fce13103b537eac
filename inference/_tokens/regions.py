"""Tokens that are regions: some categorical features, and a bag of codewords or a sum of unit vectors."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax.inference._batch import Batch
from mmjax.inference._groups import Groups
from mmjax.inference._tokens.interface import Clusters, TokenKind, kind_of
from mmjax.inference._tokens.updates import Assignments, LinearUpdates, TokenUpdates, value_sums
from mmjax.inference._tokens.vectors import best_directions
from mmjax.inference._tokens.words import LOWEST_PROBABILITY, best_topics
from mmjax.inference._tracing import Sites
from mmjax.models import Regions
from mmjax.models._confinement import allowed_topics, owners
from mmjax.models._tokens import Tokens

_REGIONS_PER_SEED, _BACKGROUND = 20, 0.1


def _random_shares(is_candidate: Array, uniform: Array, batch: Batch) -> Float[Array, "rows topics"]:
    """Each topic's column sums to 1, and has most of that on a few of its candidates."""
    size = jnp.maximum(batch.total(is_candidate.sum(0)), 1)
    decay = jnp.maximum(size / _REGIONS_PER_SEED, 4)
    weights = is_candidate * (decay * jnp.exp(-decay * uniform) + _BACKGROUND)
    return weights / (batch.total(weights.sum(0)) + 1e-30)


class RegionKind(TokenKind):
    emission_type = Regions

    @staticmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        levels = [jax.nn.one_hot(ids % size, size) for size in segments]
        return jnp.concatenate([*levels[:-1], 1 + levels[-1]], -1)

    def _vocabularies(self) -> tuple[int, ...]:
        """The segments that are counts."""
        return self.recipe.segments

    def statistics(self, tokens: Tokens, assignments: Assignments) -> Array:
        return value_sums(tokens, assignments)

    def m_step(self, statistics: Array, known: Bool[Array, "words"]) -> Sites:
        size = sum(self._vocabularies())
        return (
            best_topics(statistics[:size], self.emission.smoothing, known[:size], self._vocabularies()) if size else {}
        )

    def start(self, batch: Batch, clusters: Clusters, key: Array) -> tuple[Array, Assignments]:
        """A few random regions for each topic: of its own object, if it has one."""
        blocks, num_topics = self.blocks(batch), self.num_topics
        uniform = batch.uniform(key, (blocks.inner_size(), num_topics))
        occupied = blocks.occupied.reshape(len(batch), -1, 1) & batch.present[:, None, None]
        is_candidate = occupied & Groups.of(batch, num_topics).members()[:, None]
        if blocks.has_objects():
            objects = blocks.objects.reshape(len(batch), -1)
            own = occupied & (objects[..., None] >= 0) & allowed_topics(objects, owners(blocks.num_objects, num_topics))
            is_candidate = jnp.where(batch.total(own.sum((0, 1))) > 0, own, is_candidate)
        shares = _random_shares(is_candidate.reshape(-1, num_topics), uniform.reshape(-1, num_topics), batch)
        assignments = shares.reshape(uniform.shape) * (batch.total(occupied.sum()) / num_topics)
        return self.statistics(self.tokens(batch), assignments), assignments

    def updates(self, params: Sites) -> TokenUpdates:
        if self.recipe.likelihood != "closed":
            return self._density(params)
        table = self.emission._log_weights(self.topics(params), self.recipe.segments, LOWEST_PROBABILITY).T
        least = np.where(np.arange(len(table)) < sum(self._vocabularies()), 0, -np.inf)
        return LinearUpdates(table, self.example_tokens(), least=least[:, None])


class VectorRegionKind(RegionKind):
    def _vocabularies(self) -> tuple[int, ...]:
        return self.recipe.segments[:-1]

    def m_step(self, statistics: Array, known: Bool[Array, "words"]) -> Sites:
        return super().m_step(statistics, known) | best_directions(statistics[-self.recipe.segments[-1] :])


kind_of.register(Regions, lambda emission: RegionKind if emission.concentration is None else VectorRegionKind)
