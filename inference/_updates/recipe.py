"""Which updates a model's trace allows."""

import dataclasses
from typing import Any, Literal

MixKind = Literal["dirichlet", "normal", "other"]
TokenKind = Literal["words", "vectors", "regions", "table", "density"]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """It depends on a model's code and shapes, never on the values of its hyperparameters.

    Attributes:
        mix: The local step. "other" trains with SVI, and infers by gradient ascent on the guide.
        tokens: "words", "vectors" and "regions" are our own likelihoods. "table" is any other that depends on a
            word's id alone, and "density" any at all.
        own_marginal: Whether the emission sums the tokens' topics out in a way of its own.
        closed_prior: Whether the prior's parameters have a closed-form update.
        closed_topics: Likewise for the emission's.
        prior_params: The parameters of the prior's `model`.
        topic_params: Those of the emission.
        local_params: The guide's parameters that lead with the document axis.
        guide_names: For each closed-form parameter, its name in the guide, and the power to which the guide holds it.
        num_covariates: How many covariates the prior reads.
        sees_words: Whether code of the user's own sees the word axis, which then cannot be padded.
        shapes: The name, tree structure and shapes of each parameter that a fit keeps.
        sites: The name and the distribution of each sample site.
    """

    mix: MixKind
    tokens: TokenKind
    own_marginal: bool
    closed_prior: bool
    closed_topics: bool
    prior_params: tuple[str, ...]
    topic_params: tuple[str, ...]
    local_params: tuple[str, ...]
    guide_names: tuple[tuple[str, str, float], ...]
    num_covariates: int
    sees_words: bool
    shapes: tuple[tuple[str, Any, tuple[tuple[int, ...], ...]], ...]
    sites: tuple[tuple[str, str], ...]

    @property
    def learned(self) -> tuple[str, ...]:
        """The parameters of the model that Optax must fit."""
        return tuple(
            dict.fromkeys(self.prior_params * (not self.closed_prior) + self.topic_params * (not self.closed_topics))
        )
