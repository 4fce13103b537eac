"""A kind of token: all that inference and its users need to know of one view, chosen once from its emission."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Corpus
from mmjax._data.views import site_name
from mmjax._errors import InputError
from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._tokens.seeds import document_weights
from mmjax.inference._tokens.updates import Adjustment, Assignments, DensityUpdates, TokenUpdates
from mmjax.inference._tracing import Sites
from mmjax.models import Emission, TopicModel
from mmjax.models._confinement import Owners, tag_owners
from mmjax.models._program import in_view
from mmjax.models._settings import PLAIN, Settings
from mmjax.models._tokens import Tokens
from mmjax.models._weighting import Weighting, WordTotals

# From a parameter to values of about 1, which suit Adam's steps, and back.
Transform = tuple[Callable[[Array], Array], Callable[[Array], Array]]
# No document adds more than this many times the typical length to the mean.
_GIANT = 100
# Documents that repeat their tokens this often do not lock onto their first topics.
_WARM_TOKENS_PER_ENTRY = 4


@dataclasses.dataclass(frozen=True)
class ViewRecipe:
    """What the trace of one view's emission allows.

    Attributes:
        likelihood: "closed" is the kind's own. "table" is any other that depends on a word's id alone, and "density"
            any at all.
        own_marginal: Whether the emission sums the tokens' topics out in a way of its own.
        closed_topics: Whether its parameters, the `params`, have the kind's M-step.
        sees_words: Whether code of the user's own sees the word axis, which then cannot be padded.
        reads: What of "counts", "document" and "covariates" a token's likelihood depends on.
    """

    name: str
    kind: type["TokenKind"]
    segments: tuple[int, ...]
    likelihood: Literal["closed", "table", "density"] = "closed"
    own_marginal: bool = False
    closed_topics: bool = True
    params: tuple[str, ...] = ()
    sees_words: bool = False
    reads: frozenset[str] = frozenset()


class ViewPreparation(eqx.Module):
    """What is learned of one view's tokens before the topics."""

    known_words: Bool[Array, "words"]
    mean_length: Float[Array, ""]
    weighting: Weighting | None = None
    centre: Float[Array, "dimensions"] | None = None

    @property
    def length(self) -> Float[Array, ""]:
        """A document's mean length once it is weighted."""
        return self.mean_length if self.weighting is None else self.weighting.length

    @property
    def unit(self) -> Any:
        return 1.0 if self.weighting is None else self.weighting.unit

    @property
    def is_tfidf(self) -> Any:
        return False if self.weighting is None else self.weighting.is_tfidf


class Situation(NamedTuple):
    """What a view's row of defaults may depend on."""

    model: TopicModel
    totals: WordTotals
    preparation: ViewPreparation
    num_classes: int
    blocks: Any


class OwnPart(NamedTuple):
    """A document gave the statistics `copies` times its φ, which is in proportion to `e` times the likelihood."""

    e: Float[Array, "documents 1 topics"]
    copies: Float[Array, "documents"]


class TokenKind(eqx.Module):
    """A subclass gives `example`, `statistics` and `m_step`, and is registered with `kind_of`. The rest has defaults
    that run the emission's NumPyro code.

    Attributes:
        emission_type: The class whose likelihood `m_step` maximises. What a subclass of it overrides is traced.
        precedence: Among several views, the highest gives the row of defaults for the whole model.
        tuned: What a search tries for it, beside the heads' values.
        oddness: How much each of novelty's signals counts.
    """

    emission: Any
    recipe: ViewRecipe = eqx.field(static=True)
    num_topics: int = eqx.field(static=True)
    num_covariates: int = eqx.field(static=True)

    emission_type: ClassVar[type[Emission]]
    precedence: ClassVar[int] = 0
    tuned: ClassVar[dict[str, list[float]]] = {}
    # Whether a topic is a distribution over words or codewords; whether a token is one word; whether it has a place.
    has_words: ClassVar[bool] = False
    is_one_word: ClassVar[bool] = False
    has_places: ClassVar[bool] = False
    has_peaks: ClassVar[bool] = False
    can_stream: ClassVar[bool] = True
    can_leave_out: ClassVar[bool] = False
    # Whether it has `summary` and the three methods after it, which latent labels and seed words need.
    has_summary: ClassVar[bool] = False
    oddness: ClassVar[tuple[float, float, float]] = (1.0, 1.0, 1.0)

    @staticmethod
    @abc.abstractmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        """Made-up values of tokens, which differ where the ids do."""

    @abc.abstractmethod
    def statistics(self, tokens: Tokens, assignments: Assignments) -> Any:
        """Any tree of sums that are linear in the assignments."""

    @abc.abstractmethod
    def m_step(self, statistics: Any, known: Bool[Array, "words"]) -> Sites:
        """The best parameters, by the names that the emission gives them."""

    @classmethod
    def default_topics(cls, num_classes: int, num_tags: int) -> int:
        return max(PLAIN.num_topics, 2 * num_classes) + num_tags

    def defaults(self, situation: Situation) -> Settings:
        return PLAIN

    def seeds(self, batch: Batch, key: Array, is_tied: bool) -> tuple[Any, Assignments]:
        """This shard's statistics for the first topics, and the assignments that they come from."""
        tokens = self.tokens(batch)
        assignments = tokens.counts[..., None] * document_weights(batch, self.num_topics, key)[tokens.document, None]
        return self.statistics(tokens, assignments), assignments

    def updates(self, params: Sites) -> TokenUpdates:
        return self._density(params, self.statistics if self.recipe.closed_topics else None)

    def _density(self, params: Sites, sum_up: Any = None) -> DensityUpdates:
        topics = self.topics(params)
        return DensityUpdates(lambda tokens: self.log_likelihood(params, tokens, topics), self.example_tokens(), sum_up)

    def totals(self, batch: Batch) -> WordTotals:
        """Of all shards."""
        lengths, size = self.blocks(batch).lengths(), batch.weight.sum()
        typical = jnp.exp(batch.keeping(lengths > 0).mean(jnp.log(jnp.where(lengths > 0, lengths, 1))))
        return batch.total(
            WordTotals(size, self._frequencies(batch), batch.weight @ lengths.clip(max=_GIANT * typical))
        )

    def _frequencies(self, batch: Batch) -> Float[Array, "words"]:
        return jnp.full(self.blocks(batch).num_words, batch.weight.sum())

    def prepared(self, batch: Batch, totals: WordTotals) -> ViewPreparation:
        blocks = self.blocks(batch)
        return ViewPreparation(jnp.ones(blocks.num_words, bool), batch.mean(blocks.lengths()))

    def topic_trust(self, batch: Batch, known: Bool[Array, "words"]) -> Any:
        """The scale of z̄ beside a head's further features."""
        return 0.8

    def continues_guides(self, batch: Batch, is_tfidf: Any) -> Any:
        """Whether each iteration starts from the last guides. Restarting lets a document leave its first topics."""
        blocks = self.blocks(batch)
        entries = batch.total(batch.weight @ blocks.by_document((blocks.counts > 0).astype(float)))
        return (batch.num_tokens() >= _WARM_TOKENS_PER_ENTRY * entries) & ~jnp.asarray(is_tfidf)

    def sizes(self, statistics: Any) -> Any:
        """What the M-step drops of the statistics, so that they can be had back from the parameters."""
        return None

    def leaving_out(self, before: Sites, after: Sites, sizes: Any, known: Array, own: OwnPart) -> Adjustment:
        """Each document meets the topics that the last M-step, from `before` to `after`, would have made without it."""
        raise NotImplementedError

    def coverage(self, totals: WordTotals) -> Array | None:
        """The share of a new document's tokens that are known, if any can be unknown."""
        return None

    def known_shares(self, batch: Batch, totals: WordTotals) -> Float[Array, "documents"]:
        """Of each training document's tokens, had it not been trained on."""
        return jnp.ones(len(batch))

    def summary(self, batch: Batch, totals: WordTotals) -> Blocks:
        """Each document as one vector of unit length."""
        raise NotImplementedError

    def as_summaries(self, seed_words: Float[Array, "width groups"], preparation: ViewPreparation) -> Array:
        raise NotImplementedError

    def mixture_scores(self, summary: Blocks, sums: Array, sizes: Array, mean: Array) -> Array:
        """Each document's log likelihood, up to scale, under components whose `sizes` documents have these `sums`."""
        raise NotImplementedError

    def sums(self, batch: Batch, weights: Float[Array, "documents topics"]) -> Any:
        """This shard's statistics, were each document given to the topics with these weights."""
        raise NotImplementedError

    def thinned(self, batch: Batch, share: Any, key: Array) -> Any:
        """Its blocks without a random `share` of the tokens, if some can be left out."""
        return self.blocks(batch)

    def shown_words(self, known: Any, real_topics: Any) -> Bool[np.ndarray, "words"] | None:
        """Which of the last columns of `topic_word` are words to show, if a topic has words at all. On the host."""
        if self.has_words:
            return np.asarray(known)[-self.recipe.segments[-1] :]
        return None if real_topics is None else np.asarray(real_topics).max(0) > 1e-12

    def has_real_topics(self, batch: Batch, preparation: ViewPreparation) -> bool:
        return is_traced(preparation.is_tfidf) or bool(preparation.is_tfidf)

    def real_topics(
        self, params: Sites, batch: Batch, mixes: Array, preparation: ViewPreparation, totals: WordTotals
    ) -> Float[Array, "topics words"] | None:
        """Each topic's distribution over the words that a reader sees, where the parameters are not that."""
        return None

    def counts_by_cell(self, params: Sites, batch: Batch, e: Array) -> Float[Array, "documents cells topics"]:
        raise NotImplementedError

    def peaks(self, params: Sites, batch: Batch, e: Array) -> Float[Array, "documents topics"]:
        """Each topic's largest φ."""
        raise NotImplementedError

    def transforms(self) -> dict[str, Transform]:
        """For end-to-end training."""
        return {}

    def word_sites(self) -> tuple[str, ...]:
        """The parameters whose last axis runs over words that may be padded, reordered and picked."""
        return ()

    def topic_matrix(self, params: Sites, known: Bool[Array, "words"]) -> Any:
        """What `topic_word` shows."""
        return self.topics(params)

    def unused(self, params: Sites, known: Bool[Array, "words"]) -> Bool[np.ndarray, "topics"]:
        """The topics that training gave nearly no tokens. On the host."""
        return np.zeros(self.num_topics, bool)

    def for_sampling(self) -> Emission:
        """The emission that draws tokens from `topic_matrix`."""
        return self.emission

    def as_corpus(self, sites: Sites, preparation: ViewPreparation, **columns: Any) -> Corpus:
        """From the values that were drawn at its sample sites, with a row for each document."""
        raise InputError(f"{type(self.emission).__name__} cannot be sampled. Run it under numpyro.infer.Predictive.")

    def tag_owners(self, num_tags: int) -> Owners:
        return tag_owners(num_tags, self.num_topics, getattr(self.emission, "topics_per_tag", None))

    def check_objects(self, count: int) -> None:
        """Refuses more objects than it can learn."""

    def blocks(self, batch: Batch) -> Any:
        return batch.views[self.recipe.name]

    def tokens(self, batch: Batch) -> Tokens:
        return Tokens.of(self.blocks(batch), self.num_topics)

    def site(self, name: str) -> str:
        return site_name(self.recipe.name, name)

    def example_tokens(self) -> Tokens:
        """Two documents of three different tokens, on which to try an emission."""
        ids, segments = jnp.arange(6).reshape(2, 3), self.recipe.segments
        observed = self.example(ids, segments)
        counts = jnp.ones(ids.shape) if observed.ndim == 3 else 2.0 + ids
        covariates = tracing.example_covariates(2, self.num_covariates)
        return Tokens(jnp.arange(2), counts, observed, 2, segments, self.num_topics, covariates)

    def run(self, function: Callable[[], Any], params: Sites) -> tuple[Any, tracing.Trace]:
        def scoped() -> Any:
            with in_view(self.recipe.name):
                return function()

        return tracing.run(scoped, params)

    def topics(self, params: Sites) -> Any:
        return self.run(lambda: self.emission.topics(self.num_topics, self.recipe.segments), params)[0]

    def log_likelihood(self, params: Sites, tokens: Tokens, topics: Any = None) -> Float[Array, "rows width topics"]:
        topics = self.topics(params) if topics is None else topics
        return self.run(lambda: self.emission._log_likelihood(topics, tokens), params)[0]

    def best_params(self, statistics: Any, known: Bool[Array, "words"]) -> Sites:
        return {self.site(name): value for name, value in self.m_step(statistics, known).items()}


@functools.singledispatch
def kind_of(emission: Emission) -> type[TokenKind]:
    raise NotImplementedError
