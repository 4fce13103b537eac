"""Tokens that are unit vectors. The statistics are Σ φ x, and a topic is their direction."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.vectors import unit
from mmjax.inference._batch import Batch
from mmjax.inference._groups import Groups
from mmjax.inference._tokens.interface import Clusters, TokenKind, kind_of
from mmjax.inference._tokens.updates import Assignments, LinearUpdates, TokenUpdates, value_sums
from mmjax.inference._tracing import Sites
from mmjax.models import Vectors
from mmjax.models._confinement import Owners, tag_owners
from mmjax.models._tokens import Tokens
from mmjax.models._von_mises_fisher import log_normaliser

_SEED_CONCENTRATION = 20.0
Directions = Float[Array, "dimensions topics"]


def random_tokens(
    batch: Batch, blocks: Any, is_candidate: Bool[Array, "documents topics"], key: Array, owners: Owners | None = None
) -> Directions:
    """For each topic, one token of one candidate, or of the object that owns it."""
    num_topics, document = is_candidate.shape[1], blocks.row_documents().ravel()
    counts = blocks.counts.reshape(len(document), -1)
    # The numbers follow from a token's document and place in it, whatever the layout.
    first = jax.ops.segment_min(jnp.arange(len(document)), document, len(batch))[document]
    place = (jnp.arange(len(document)) - first)[:, None] * counts.shape[1] + jnp.arange(counts.shape[1])
    start = batch.uniform(key, (2, num_topics))[document]

    def pick(topic: Array) -> Array:
        draw = start[:, 0, topic, None] + (start[:, 1, topic, None] + 0.618034 * place) % 1 / 1024
        is_open = (counts > 0) & batch.present[document, None]
        is_own = is_candidate[document, topic, None]
        if owners is not None:
            is_own = blocks.objects.reshape(counts.shape) == jnp.asarray(owners)[topic]
        draw = jnp.where(is_open, draw + ~is_own, jnp.inf).ravel()
        best = draw.argmin()
        vector = blocks.vectors.reshape(len(draw), -1)[best] - (0.0 if blocks.centre is None else blocks.centre[0])
        return unit(vector.astype(float)) * (draw[best] == batch.minimum(draw[best]))

    return batch.total(jax.lax.map(pick, jnp.arange(num_topics))).T


def best_directions(sums: Directions) -> Sites:
    # A topic that has lost all its tokens still needs a direction.
    return {"directions": unit(sums.T + 1e-12)}


class VectorKind(TokenKind):
    emission_type = Vectors

    @staticmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        return unit(jnp.cos((1 + ids[..., None]) * (1 + jnp.arange(segments[0]))))

    def statistics(self, tokens: Tokens, assignments: Assignments) -> Directions:
        return value_sums(tokens, assignments)

    def m_step(self, statistics: Directions, known: Bool[Array, "words"]) -> Sites:
        return best_directions(statistics)

    def sums(self, batch: Batch, weights: Float[Array, "documents topics"]) -> Directions:
        return self.blocks(batch).means(of_directions=True).T @ weights

    def start(self, batch: Batch, clusters: Clusters, key: Array) -> tuple[Directions, Assignments]:
        """A text has one theme, so word vectors start from clusters. A picture has several things, so each topic starts
        at one token's direction. Tokens have objects only where topics are tied to tags.
        """
        blocks, tokens = self.blocks(batch), self.tokens(batch)
        if blocks.has_spellings() and not blocks.has_objects():
            return super().start(batch, clusters, key)
        owners = tag_owners(batch.tags.shape[1], self.num_topics, self.emission) if blocks.has_objects() else None
        seeds = random_tokens(batch, blocks, Groups.of(batch, self.num_topics).members(), key, owners)
        weights = (tokens.counts * batch.weight[tokens.document, None])[..., None]
        return seeds / batch.num_shards(), weights * jax.nn.softmax(_SEED_CONCENTRATION * tokens.observed @ seeds)

    def updates(self, params: Sites) -> TokenUpdates:
        if self.recipe.likelihood != "closed":
            return self._density(params)
        topics, concentration = self.topics(params), self.emission.concentration
        return LinearUpdates(
            concentration * topics.T, self.example_tokens(), log_normaliser(concentration, topics.shape[1])
        )


kind_of.register(Vectors, lambda _: VectorKind)
