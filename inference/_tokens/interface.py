"""A kind of token: what the loop needs of one view, which is its start, local update, statistics and M-step."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.views import site_name
from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._tokens.updates import Assignments, DensityUpdates, TokenUpdates
from mmjax.inference._tracing import Sites
from mmjax.models import Emission
from mmjax.models._program import in_view
from mmjax.models._tokens import Tokens
from mmjax.models._weighting import Weighting

# Gives each document's weight in each of the corpus's clusters, of which there are as many as topics.
Clusters = Callable[[], Float[Array, "documents topics"]]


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


class TokenKind(eqx.Module):
    """A subclass gives `example`, `statistics` and `m_step`, and is registered with `kind_of`.

    It may override `sums`, `start` and `updates` with faster forms. The other methods run the emission's NumPyro code.

    Attributes:
        emission_type: The class whose likelihood `m_step` maximises. What a subclass of it overrides is traced.
    """

    emission: Any
    recipe: ViewRecipe = eqx.field(static=True)
    num_topics: int = eqx.field(static=True)
    num_covariates: int = eqx.field(static=True)

    emission_type: ClassVar[type[Emission]]

    @staticmethod
    @abc.abstractmethod
    def example(ids: Array, segments: tuple[int, ...]) -> Array:
        """Made-up values of tokens, which differ where the ids do. A user's emission is tried on them."""

    @abc.abstractmethod
    def statistics(self, tokens: Tokens, assignments: Assignments) -> Any:
        """Any tree of sums that are linear in the assignments."""

    @abc.abstractmethod
    def m_step(self, statistics: Any, known: Bool[Array, "words"]) -> Sites:
        """The best parameters, by the names that the emission gives them."""

    def sums(self, batch: Batch, weights: Float[Array, "documents topics"]) -> Any:
        """This shard's statistics, were each document given to the topics with these weights."""
        tokens = self.tokens(batch)
        return self.statistics(tokens, tokens.counts[..., None] * weights[tokens.document, None])

    def start(self, batch: Batch, clusters: Clusters, key: Array) -> tuple[Any, Assignments]:
        """This shard's statistics for the first topics, and the assignments that they come from.

        Only topics without a closed form read the assignments, and otherwise compiled code drops them.
        """
        tokens, weights = self.tokens(batch), clusters()
        return self.sums(batch, weights), tokens.counts[..., None] * weights[tokens.document, None]

    def updates(self, params: Sites) -> TokenUpdates:
        return self._density(params, self.statistics if self.recipe.closed_topics else None)

    def _density(self, params: Sites, sum_up: Any = None) -> DensityUpdates:
        topics = self.topics(params)
        return DensityUpdates(lambda tokens: self.log_likelihood(params, tokens, topics), self.example_tokens(), sum_up)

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
