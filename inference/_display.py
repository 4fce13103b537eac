"""What a fitted model shows of one view's topics, and how it draws documents. Training needs none of it."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax.inference._batch import Batch
from mmjax.inference._tokens.interface import TokenKind, ViewPreparation
from mmjax.inference._tokens.regions import RegionKind, VectorRegionKind
from mmjax.inference._tokens.vectors import VectorKind
from mmjax.inference._tokens.words import WordKind, WordUpdates, best_topics
from mmjax.inference._tracing import Sites
from mmjax.models import Emission, Words
from mmjax.models._weighting import WordTotals

# A topic is unused if even its least likely word has this share of a uniform distribution's probability.
_SMOOTHING_OF_AN_UNUSED_TOPIC = 0.95
# The smoothing that suits a classifier would give a fifth of a real topic to words that it never has.
_REAL_SMOOTHING = 0.05
_WORDS_TO_SHOW = 10_000
_POWER_OF_MIXES = 3

Known = Bool[Array, "words"]
Mixes = Float[Array, "documents topics"]


@dataclasses.dataclass(frozen=True)
class Display:
    """A kind of token that has registered no other with `display_of` shows its parameters, and cannot be sampled."""

    view: Any

    def topic_matrix(self, params: Sites, known: Known) -> Any:
        """What `topic_word` shows."""
        return self.view.topics(params)

    def shown_words(self, known: Known, real_topics: Array | None) -> Bool[np.ndarray, "words"] | None:
        """Which of the last columns of `topic_word` are words to show; None if a topic has no words. On the host."""
        return None if real_topics is None else np.asarray(real_topics).max(0) > 1e-12

    def unused(self, params: Sites, known: Known) -> Bool[np.ndarray, "topics"]:
        """The topics that training gave nearly no tokens. On the host."""
        return np.zeros(self.view.num_topics, bool)

    def needs_real_topics(self, blocks: Blocks, preparation: ViewPreparation) -> bool:
        """Whether the parameters are something other than distributions over the words that a reader sees."""
        return False

    def real_topics(
        self, params: Sites, batch: Batch, mixes: Mixes, preparation: ViewPreparation, totals: WordTotals
    ) -> Float[Array, "topics words"]:
        """Those distributions, counted on the training documents."""
        raise NotImplementedError

    def document_shares(self, batch: Batch, mixes: Mixes, num_words: int) -> Float[Array, "topics words"]:
        """The share of each topic's documents that have each word. Those with much of the topic count far more.

        Words that are ranked by this are common in the same documents, and so read as one theme.
        """
        weights = batch.weight[:, None] * mixes**_POWER_OF_MIXES
        words = batch.unweighted(self.view.recipe.name).spellings().restricted(jnp.ones(num_words, bool))
        sums, sizes = batch.total((words.with_counts(jnp.sign(words.counts)).transposed_dot(weights), weights.sum(0)))
        return (sums / (sizes + 1e-30)).T.astype(jnp.float16)

    def for_sampling(self) -> Emission:
        """The emission that draws tokens from `topic_matrix`."""
        return self.view.emission

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        """From the values that were drawn at the emission's sample sites, with a row for each document."""
        raise InputError(
            f"{type(self.view.emission).__name__} cannot be sampled. Run it under numpyro.infer.Predictive."
        )


class WordDisplay(Display):
    view: WordKind

    def topic_matrix(self, params: Sites, known: Known) -> Float[Array, "topics words"]:
        """β, or under a likelihood of the user's own, each topic's distribution over the known words."""
        if self.view.recipe.likelihood == "closed":
            return self.view.topics(params)
        return jax.nn.softmax(jnp.where(known, self.view.log_table(params).T, -jnp.inf))

    def shown_words(self, known: Known, real_topics: Array | None) -> Bool[np.ndarray, "words"]:
        return np.asarray(known)

    def unused(self, params: Sites, known: Known) -> Bool[np.ndarray, "topics"]:
        """Those that are nearly all smoothing. A small corpus leaves many so, as it has fewer themes than topics."""
        if not self.view.recipe.closed_topics:
            return super().unused(params, known)
        topics = np.asarray(params[self.view.site("beta_0")])[:, np.asarray(known)]
        return topics.min(1) * topics.shape[1] > _SMOOTHING_OF_AN_UNUSED_TOPIC

    def needs_real_topics(self, blocks: Blocks, preparation: ViewPreparation) -> bool:
        is_tfidf = preparation.is_tfidf
        return self.view.recipe.likelihood != "density" and (is_traced(is_tfidf) or bool(is_tfidf))

    def real_topics(
        self, params: Sites, batch: Batch, mixes: Mixes, preparation: ViewPreparation, totals: WordTotals
    ) -> Float[Array, "topics words"]:
        """Each real token is shared among the topics as its document's weighted words are, and counted."""
        updates, known, recipe = self.view.updates(params), preparation.known_words, self.view.recipe
        assert isinstance(updates, WordUpdates)

        def add(total: Array, item: tuple[Blocks, Array, Array]) -> tuple[Array, None]:
            block, mix, weight = item
            kernel, mix = updates.kernel(block), mix[:, None] + 1e-10
            return kernel.add_statistics(total, mix * weight[:, None, None], kernel.norms(mix)), None

        items = batch.unweighted(recipe.name), batch.by_block(mixes), batch.by_block(batch.weight)
        counts = batch.total(updates.statistics(jax.lax.scan(add, updates.zero(), items)[0]))
        pseudo_count = _REAL_SMOOTHING * jnp.minimum(totals.tokens_per_word(), 1)
        (real,) = best_topics(counts, pseudo_count, known, recipe.segments).values()
        return jnp.where(preparation.is_tfidf, real, self.topic_matrix(params, known))

    def for_sampling(self) -> Emission:
        return Words()

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        words = sites["words"]
        entries = np.ones(words.size), (np.repeat(np.arange(len(words)), words.shape[1]), words.ravel())
        return Corpus.from_counts(sp.coo_array(entries, shape=(len(words), *self.view.recipe.segments)), **columns)


class VectorDisplay(Display):
    def needs_real_topics(self, blocks: Blocks, preparation: ViewPreparation) -> bool:
        return blocks.has_spellings()

    def real_topics(
        self, params: Sites, batch: Batch, mixes: Mixes, preparation: ViewPreparation, totals: WordTotals
    ) -> Float[Array, "topics words"]:
        """Over the commonest words, which have the lowest ids."""
        blocks, updates = self.view.blocks(batch), self.view.updates(params)

        def add(total: Array, item: tuple[Any, Array, Array]) -> tuple[Array, None]:
            block, mix, weight = item
            kernel, mix = updates.kernel(block), mix[:, None] + 1e-10
            assignments = kernel.assignments(mix * weight[:, None, None], kernel.norms(mix))
            return total.at[block.words].add(assignments, mode="drop"), None

        zero = jnp.zeros((min(blocks.num_spellings, _WORDS_TO_SHOW), self.view.num_topics))
        counts = batch.total(jax.lax.scan(add, zero, (blocks, *batch.by_block((mixes, batch.weight))))[0]) + 1e-20
        return (counts / counts.sum(0)).T

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        # Only directions are modelled. Placing them around the centre lets the model read them back as they were drawn.
        centre, vectors = preparation.centre, sites["vectors"]
        vectors = vectors if centre is None else centre + vectors * max(np.linalg.norm(centre), 1)
        return Corpus.from_vectors(list(vectors), **columns)


@dataclasses.dataclass(frozen=True)
class RegionDisplay(Display):
    has_vectors: bool = False

    def shown_words(self, known: Known, real_topics: Array | None) -> Bool[np.ndarray, "words"] | None:
        return None if self.has_vectors else np.asarray(known)[-self.view.recipe.segments[-1] :]

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        segments, patches = self.view.recipe.segments, sites["patches"]
        flags = [np.eye(size)[sites[f"feature_{index}"]] for index, size in enumerate(segments[:-1])]
        counts = np.concatenate([*flags, patches.sum(-2) if self.has_vectors else patches], -1, dtype=np.float32)
        return Corpus._of_regions(counts, segments, [counts.shape[1]] * len(counts), None, self.has_vectors, **columns)


@functools.singledispatch
def display_of(view: TokenKind) -> Display:
    return Display(view)


display_of.register(WordKind, lambda view: WordDisplay(view))
display_of.register(VectorKind, lambda view: VectorDisplay(view))
display_of.register(RegionKind, lambda view: RegionDisplay(view))
display_of.register(VectorRegionKind, lambda view: RegionDisplay(view, has_vectors=True))
