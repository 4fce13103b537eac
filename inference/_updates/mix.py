"""What the closed-form updates of a document's mix share."""

import abc
import dataclasses
from typing import Self

import equinox as eqx
from jaxtyping import Array, Float

from mmjax.inference._tracing import Sites

Weights = Float[Array, "documents categories"]


class MixUpdates(eqx.Module):
    """Arrays lead with the axes (documents, categories). Without covariates, these two have one row for all.

    Attributes:
        centre: The Dirichlet's concentration, or the normal's mean.
        offset: The log density of the prior's factors, which do not depend on the mix.
    """

    centre: Float[Array, "rows categories topics"]
    offset: Float[Array, "rows categories"]

    def own_rows(self) -> Array | None:
        """What each block must be given apart."""
        return self.centre if len(self.centre) > 1 else None

    def at(self, rows: Array | None) -> Self:
        """For `update` on one block."""
        return self if rows is None else dataclasses.replace(self, centre=rows)

    def _by_row(self, values: Array) -> Array:
        return values if len(self.centre) > 1 else values.sum(0, keepdims=True)

    @abc.abstractmethod
    def start(self, lengths: Float[Array, "documents"]) -> Sites: ...

    @abc.abstractmethod
    def logits(self, guide: Sites) -> Array:
        """E log θ, up to a constant."""

    @abc.abstractmethod
    def update(self, guide: Sites, topic_counts: Array) -> Sites: ...

    @abc.abstractmethod
    def bound(self, guide: Sites, topic_counts: Array) -> Weights:
        """E log p(θ) + E log p(z | θ) + H(q(θ))."""

    @abc.abstractmethod
    def mean_mix(self, guide: Sites) -> Array: ...

    @abc.abstractmethod
    def statistics(self, guide: Sites, weights: Weights) -> Sites:
        """Linear in the weights."""

    @abc.abstractmethod
    def expected_log_prior(self, statistics: Sites) -> Array:
        """The weighted sum of E log p(θ), up to a constant."""
