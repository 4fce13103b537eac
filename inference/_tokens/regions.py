"""Tokens that are regions: some categorical features, and a bag of codewords or a sum of unit vectors."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax.inference._batch import Batch
from mmjax.inference._tokens.interface import Situation, TokenKind, Transform, ViewPreparation, kind_of
from mmjax.inference._tokens.seeds import candidates, random_shares
from mmjax.inference._tokens.updates import Assignments, LinearUpdates, TokenUpdates, value_sums
from mmjax.inference._tokens.vectors import SPHERE, TOPICS_PER_CLASS, best_directions
from mmjax.inference._tokens.words import LOWEST_PROBABILITY, SIMPLEX, best_topics, document_frequencies, trust_in_words
from mmjax.inference._tracing import Sites
from mmjax.models import Regions
from mmjax.models._confinement import allowed_topics, owners
from mmjax.models._settings import Settings
from mmjax.models._tokens import Tokens

# A region has many patches, so few steps settle its topic.
_OF_CODEWORDS = Settings(iterations=12, inner_steps=3, inference_steps=10, dual_steps=5)
# Vectors make a category's pictures alike, and a few of them say little about Σ.
_OF_VECTORS = _OF_CODEWORDS._replace(
    variance=0.2, shrinkage=200.0, sees_topics=True, iterations=6, inner_steps=2, inference_steps=6
)
# Each category has a covariance over the objects, whose cost grows with their square.
_OBJECTS, _MOST_OBJECTS = 60, 160


class RegionKind(TokenKind):
    emission_type = Regions
    precedence = 2
    tuned: ClassVar[dict[str, list[float]]] = {"patch_weight": [0.2, 0.5]}
    has_words, can_stream = True, False

    @staticmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        levels = [jax.nn.one_hot(ids % size, size) for size in segments]
        return jnp.concatenate([*levels[:-1], 1 + levels[-1]], -1)

    @classmethod
    def default_topics(cls, num_classes: int, num_tags: int) -> int:
        return _OBJECTS

    def defaults(self, situation: Situation) -> Settings:
        return _OF_CODEWORDS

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

    def seeds(self, batch: Batch, key: Array, is_tied: bool) -> tuple[Array, Assignments]:
        """A few random regions for each topic: of its own object, if it has one."""
        blocks, num_topics = self.blocks(batch), self.num_topics
        uniform = batch.uniform(key, (blocks.inner_size(), num_topics))
        occupied = blocks.occupied.reshape(len(batch), -1, 1) & batch.present[:, None, None]
        is_candidate = occupied & candidates(batch, num_topics)[:, None]
        if blocks.has_objects():
            objects = blocks.objects.reshape(len(batch), -1)
            own = occupied & (objects[..., None] >= 0) & allowed_topics(objects, owners(blocks.num_objects, num_topics))
            is_candidate = jnp.where(batch.total(own.sum((0, 1))) > 0, own, is_candidate)
        shares = random_shares(is_candidate.reshape(-1, num_topics), uniform.reshape(-1, num_topics), batch)
        assignments = shares.reshape(uniform.shape) * (batch.total(occupied.sum()) / num_topics)
        return self.statistics(self.tokens(batch), assignments), assignments

    def updates(self, params: Sites) -> TokenUpdates:
        if self.recipe.likelihood != "closed":
            return self._density(params)
        table = self.emission._log_weights(self.topics(params), self.recipe.segments, LOWEST_PROBABILITY).T
        least = np.where(np.arange(len(table)) < sum(self._vocabularies()), 0, -np.inf)
        return LinearUpdates(table, self.example_tokens(), least=least[:, None])

    def _frequencies(self, batch: Batch) -> Float[Array, "words"]:
        return document_frequencies(self.blocks(batch), batch)

    def topic_trust(self, batch: Batch, known: Bool[Array, "words"]) -> Any:
        return trust_in_words(self.blocks(batch), batch, self.num_topics * known.sum())

    def continues_guides(self, batch: Batch, is_tfidf: Any) -> Any:
        return True

    def transforms(self) -> dict[str, Transform]:
        return {self.site(f"beta_{index}"): SIMPLEX for index in range(len(self._vocabularies()))}

    def check_objects(self, count: int) -> None:
        if count > self.num_topics:
            raise InputError(
                f"num_topics is {self.num_topics}, but the data has {count} objects. Give at least one topic for each."
            )

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        segments, patches = self.recipe.segments, sites["patches"]
        flags = [np.eye(size)[sites[f"feature_{index}"]] for index, size in enumerate(segments[:-1])]
        counts = np.concatenate([*flags, patches if self.has_words else patches.sum(-2)], -1, dtype=np.float32)
        return Corpus._of_regions(
            counts, segments, [counts.shape[1]] * len(counts), None, not self.has_words, **columns
        )


class VectorRegionKind(RegionKind):
    has_words = False
    _frequencies, topic_trust = TokenKind._frequencies, TokenKind.topic_trust

    @classmethod
    def default_topics(cls, num_classes: int, num_tags: int) -> int:
        return int(np.clip(TOPICS_PER_CLASS * num_classes, _OBJECTS, _MOST_OBJECTS))

    def defaults(self, situation: Situation) -> Settings:
        return _OF_VECTORS

    def _vocabularies(self) -> tuple[int, ...]:
        return self.recipe.segments[:-1]

    def m_step(self, statistics: Array, known: Bool[Array, "words"]) -> Sites:
        return super().m_step(statistics, known) | best_directions(statistics[-self.recipe.segments[-1] :])

    def transforms(self) -> dict[str, Transform]:
        return super().transforms() | {self.site("directions"): SPHERE}


kind_of.register(Regions, lambda emission: RegionKind if emission.concentration is None else VectorRegionKind)
