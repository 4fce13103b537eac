"""Tokens that are unit vectors. The statistics are Σ φ x, and a topic is their direction."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax._data.blocks import Blocks, DenseBlocks
from mmjax._data.corpus import Corpus
from mmjax._data.places import NUM_CELLS
from mmjax._data.scatter import sum_by_slot
from mmjax._data.vectors import unit
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._tokens.interface import Situation, TokenKind, Transform, ViewPreparation, kind_of
from mmjax.inference._tokens.seeds import candidates
from mmjax.inference._tokens.updates import Assignments, LinearUpdates, TokenUpdates, value_sums
from mmjax.inference._tracing import Sites
from mmjax.models import Vectors
from mmjax.models._confinement import Owners
from mmjax.models._settings import Settings
from mmjax.models._tokens import Tokens
from mmjax.models._von_mises_fisher import log_normaliser
from mmjax.models._weighting import WordTotals

# A large α leaves each token to its own vector, which says so much that few steps settle it.
_DEFAULTS = Settings(alpha=5.0, C=3.0, tau=20.0, concentration=7.0, sees_topics=True)._replace(
    iterations=8, inner_steps=2, inference_steps=3, damping=0.3
)
# A strong tilt would move a tag's topic from the object to its context, and soft topics blur its outline.
_TIED_TO_TAGS = _DEFAULTS._replace(tau=0.5, concentration=10.0)
# As on sparse words, heads decide best from the first step. A small α then gathers a short text into a few topics.
_OF_WORDS = _DEFAULTS._replace(alpha=0.3, C=1.0, tau=50.0, concentration=10.0, gap=0.02)._replace(
    inference_steps=1, transform_steps=10, C_factors=(0.5, 4.0)
)
_WORDS_TO_SHOW = 10_000
# Patches fall into many more kinds than texts have themes. A tag gets several topics, beside the background's.
_TOPICS, TOPICS_PER_CLASS, _TOPICS_PER_TAG, _BACKGROUND_TOPICS = 100, 8, 4, 60
_SEED_CONCENTRATION = 20.0
SPHERE: Transform = lambda directions: directions * directions.shape[-1] ** 0.5, unit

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
    precedence = 1
    tuned: ClassVar[dict[str, list[float]]] = {"concentration": [7.0, 10.0, 15.0]}
    has_places = has_peaks = has_summary = True

    @staticmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        return unit(jnp.cos((1 + ids[..., None]) * (1 + jnp.arange(segments[0]))))

    @classmethod
    def default_topics(cls, num_classes: int, num_tags: int) -> int:
        for_classes = min(TOPICS_PER_CLASS * num_classes, 2 * (num_classes + _TOPICS))
        return max(for_classes, _TOPICS, min(_TOPICS_PER_TAG * num_tags, num_tags + _TOPICS) + _BACKGROUND_TOPICS)

    def defaults(self, situation: Situation) -> Settings:
        if self.recipe.name in situation.model._tied_views():
            return _TIED_TO_TAGS
        return _OF_WORDS if situation.blocks.has_spellings() else _DEFAULTS

    def statistics(self, tokens: Tokens, assignments: Assignments) -> Any:
        return value_sums(tokens, assignments)

    def m_step(self, statistics: Any, known: Bool[Array, "words"]) -> Sites:
        return best_directions(statistics)

    def seeds(self, batch: Batch, key: Array, is_tied: bool) -> tuple[Any, Assignments]:
        """Directions, and for an emission without a closed form each token's share among them."""
        blocks, tokens = self.blocks(batch), self.tokens(batch)
        owners = self.tag_owners(batch.tags.shape[1]) if is_tied and blocks.has_objects() else None
        seeds = random_tokens(batch, blocks, candidates(batch, self.num_topics), key, owners)
        weights = (tokens.counts * batch.weight[tokens.document, None])[..., None]
        return seeds / batch.num_shards(), weights * jax.nn.softmax(_SEED_CONCENTRATION * tokens.observed @ seeds)

    def updates(self, params: Sites) -> TokenUpdates:
        if self.recipe.likelihood != "closed":
            return self._density(params)
        topics, concentration = self.topics(params), self.emission.concentration
        return LinearUpdates(
            concentration * topics.T, self.example_tokens(), log_normaliser(concentration, topics.shape[1])
        )

    def totals(self, batch: Batch) -> WordTotals:
        blocks, totals = self.blocks(batch), super().totals(batch)
        # An empty document counts as one at the mean.
        mean = batch.keeping(blocks.lengths() > 0).mean(blocks.means(of_directions=False))
        return totals._replace(vectors=totals.documents * mean)

    def prepared(self, batch: Batch, totals: WordTotals) -> ViewPreparation:
        plain = super().prepared(batch, totals)
        centre = totals.vectors / totals.documents if self.emission.centre and totals.vectors is not None else None
        return ViewPreparation(plain.known_words, plain.mean_length, centre=centre)

    def summary(self, batch: Batch, totals: WordTotals) -> Blocks:
        means = unit(self.blocks(batch).means(of_directions=True))
        return DenseBlocks(batch.views.document, batch.by_block(means), means.shape[1])

    def as_summaries(self, seed_words: Array, preparation: ViewPreparation) -> Array:
        is_given = (seed_words != 0).any(0)
        return unit(seed_words.T - (0 if preparation.centre is None else preparation.centre)).T * is_given

    def mixture_scores(self, summary: Blocks, sums: Array, sizes: Array, mean: Array) -> Array:
        directions = unit((sums - jnp.outer(mean, sizes)).T).T
        return summary.dot(directions) - mean @ directions

    def sums(self, batch: Batch, weights: Array) -> Directions:
        return self.blocks(batch).means(of_directions=True).T @ weights

    def has_real_topics(self, batch: Batch, preparation: ViewPreparation) -> bool:
        return self.blocks(batch).has_spellings()

    def real_topics(
        self, params: Sites, batch: Batch, mixes: Array, preparation: ViewPreparation, totals: WordTotals
    ) -> Float[Array, "topics words"] | None:
        """Of the commonest words, which come first."""
        blocks, updates = self.blocks(batch), self.updates(params)
        if not blocks.has_spellings():
            return None

        def add(total: Array, item: Any) -> tuple[Array, None]:
            block, mix, weight = item
            kernel, mix = updates.kernel(block), mix[:, None] + 1e-10
            assignments = kernel.assignments(mix * weight[:, None, None], kernel.norms(mix))
            return total.at[block.words].add(assignments, mode="drop"), None

        zero = jnp.zeros((min(blocks.num_spellings, _WORDS_TO_SHOW), self.num_topics))
        counts = batch.total(jax.lax.scan(add, zero, (blocks, *batch.by_block((mixes, batch.weight))))[0]) + 1e-20
        return (counts / counts.sum(0)).T

    def _pooled(self, params: Sites, batch: Batch, e: Array, pool: Callable[[Any, Assignments], Array]) -> Array:
        updates = self.updates(params)

        def one_block(item: tuple[Any, Array]) -> Array:
            block, e, kernel = item[0], item[1][:, None], updates.kernel(item[0])
            return pool(block, kernel.assignments(e, kernel.norms(e)))

        return by_slot(jax.lax.map(one_block, (self.blocks(batch), batch.by_block(e))))

    def counts_by_cell(self, params: Sites, batch: Batch, e: Array) -> Float[Array, "documents cells topics"]:
        def pool(block: Any, phi: Assignments) -> Array:
            rows = jnp.einsum("rwc,rwk->rck", jax.nn.one_hot(block.cells, NUM_CELLS), phi)
            return sum_by_slot(rows, block.slot, len(block.document))

        return self._pooled(params, batch, e, pool)

    def peaks(self, params: Sites, batch: Batch, e: Array) -> Float[Array, "documents topics"]:
        def pool(block: Any, phi: Assignments) -> Array:
            return jnp.zeros((len(block.document), self.num_topics)).at[block.slot].max(phi.max(1))

        return self._pooled(params, batch, e, pool)

    def transforms(self) -> dict[str, Transform]:
        return {self.site("directions"): SPHERE}

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        # Only the directions are modelled. Around the centre, the model reads them back as they were drawn.
        centre, vectors = preparation.centre, sites["vectors"]
        vectors = vectors if centre is None else centre + vectors * max(np.linalg.norm(centre), 1)
        return Corpus.from_vectors(list(vectors), **columns)


kind_of.register(Vectors, lambda _: VectorKind)
