"""The interface of heads, and the penalty that wraps a plain function."""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
from jaxtyping import Array, Float

from mmjax._arguments import hyperparameter
from mmjax.models._heads.documents import Documents
from mmjax.models._parts import is_ours


class Head(eqx.Module):
    """A term of the objective that depends on the documents' topics.

    `__call__` adds it with `numpyro.factor` or an observed `numpyro.sample`: one value for each document, or
    a scalar that depends on parameters alone. It returns the documents' scores, if it predicts anything.

    Attributes:
        tau: τ, the weight of the head against the words. None takes `strength` times the mean document length,
            and for our hinges the default of the tokens.
        predicts: "labels", "tags", "targets" or None. Documents that lack it are left out of the factors.
        raw_targets: Gives the head the targets as they are, in any number of columns, and leaves its scores so.
        needs_covariance: Asks for `Documents.covariance`.
        needs_bounds: Says that the head reads `Documents.bounds`, which takes a prior per category.
    """

    tau: Float[Array, ""] | None = eqx.field(default=None, kw_only=True, converter=partial(hyperparameter, "tau"))

    predicts: ClassVar[str | None] = None
    strength: ClassVar[float] = 2.0
    raw_targets: ClassVar[bool] = False
    needs_covariance: ClassVar[bool] = False
    needs_bounds: ClassVar[bool] = False
    # Whether a head that reads the bounds also learns how far to rely on them, so that they must be cross-fitted.
    _learns_from_bounds: ClassVar[bool] = True

    @abc.abstractmethod
    def __call__(self, documents: Documents) -> Float[Array, "documents outputs"] | None: ...


class Penalty(Head):
    """A head that predicts nothing, made from a function of `Documents` that calls `numpyro.factor`."""

    function: Callable[[Documents], Any] = eqx.field(static=True)

    def __call__(self, documents: Documents) -> None:
        self.function(documents)


def is_own(part: Any) -> bool:
    """Whether a part holds code of the user's own."""
    return isinstance(part, Penalty) or not is_ours(type(part))
