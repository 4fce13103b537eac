"""What stays fixed during a fit, and the state of the loop: what all devices share, and each document's own."""

import dataclasses
import enum
from typing import Any, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt

from mmjax._arguments import THREEFRY
from mmjax.inference._batch import Batch
from mmjax.inference._em import Statistics
from mmjax.inference._preparation import Preparation, Totals
from mmjax.inference._reading.program import Known, Program
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.inference._tracing import Sites
from mmjax.models import TopicModel
from mmjax.models._heads.documents import Scaling

# What a method keeps between iterations: for all devices, and with a row for each document.
Kept = TypeVar("Kept")
KeptLocally = TypeVar("KeptLocally")


class Earlier(NamedTuple):
    """What a fit continues from: a fitted model, or the mini-batches so far.

    `documents` is the weight of those mini-batches, and `heads` has parameters for the heads that can go on.
    """

    params: Sites
    statistics: Statistics | None
    known_words: Known
    documents: ArrayLike = 0.0
    heads: tuple[Sites, ...] = ()
    totals: Totals | None = None


class Task(eqx.Module):
    """The model has every value resolved, in weighted tokens.

    Attributes:
        totals: Those of this batch and of any earlier ones.
        topic_trust: The weight of the topics beside the heads' further features.
        memory: The statistics of earlier mini-batches, if any.
        share: This batch's share of all the documents that the parameters answer for.
    """

    program: Program
    preparation: Preparation
    batch: Batch
    totals: Totals
    topic_trust: Float[Array, ""]
    memory: Statistics | None
    share: Float[Array, ""]

    @property
    def model(self) -> TopicModel:
        return self.program.model

    @property
    def leading_preparation(self) -> ViewPreparation:
        return self.preparation.views[self.program.leading_view.recipe.name]


class Status(enum.IntEnum):
    """How a fit ended. Higher is worse, and the worst that applies is reported."""

    CONVERGED = 0
    """The topic mixes moved by less than the tolerance."""
    ITERATION_LIMIT = 1
    """The last iteration was reached first. This is usual, and the model is sound."""
    GAP_OPEN = 2
    """A head's final solve reached its step limit with a duality gap above 5 %."""
    ONE_CLASS = 3
    """The head gives every training document the same class."""
    DIVERGED = 4
    """An iteration gave values that are not finite. The model is the last finite one."""


class History(eqx.Module):
    """One value for each iteration.

    Attributes:
        bound: The variational bound per token, with the log priors that smoothing and shrinkage stand for.
        movement: The mean total-variation distance by which the documents' topic mixes moved.
        head_loss: The heads' mean loss per document, before τ.
    """

    bound: Float[Array, "iterations"]
    movement: Float[Array, "iterations"]
    head_loss: Float[Array, "iterations"]


class Shared(eqx.Module, Generic[Kept]):
    """`solvers` is what each head's solver keeps. `key_data` is the user's key, in a form that can be stored."""

    params: Sites
    heads: tuple[Sites, ...]
    solvers: tuple[Any, ...]
    topic_scaling: Scaling
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]
    history: History
    key_data: UInt[Array, "2"]
    kept: Kept


class Local(eqx.Module, Generic[KeptLocally]):
    """`tilt` and `dual_weights` are the damped gradients of the heads' factors in z̄ (over N) and in the bounds."""

    guide: Sites
    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    tilt: Float[Array, "documents topics"]
    dual_weights: Float[Array, "documents categories"]
    duals: tuple[Any, ...]
    kept: KeptLocally


class State(eqx.Module, Generic[Kept, KeptLocally]):
    """A fit in progress, as `Trainer` passes it around. It is a pytree."""

    shared: Shared[Kept]
    local: Local[KeptLocally]

    def with_shared(self, **fields: Any) -> "State":
        return State(dataclasses.replace(self.shared, **fields), self.local)

    def with_local(self, **fields: Any) -> "State":
        return State(self.shared, dataclasses.replace(self.local, **fields))

    def key(self, purpose: Any) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(self.shared.key_data, impl=THREEFRY), purpose)


def select(condition: ArrayLike, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def all_finite(tree: Any) -> Bool[Array, ""]:
    # A CPU sums a large matrix several times faster by a product.
    rows = (leaf @ jnp.ones(leaf.shape[1]) if leaf.ndim == 2 else leaf for leaf in jax.tree.leaves(tree))
    return jnp.array([jnp.isfinite(row.sum()) for row in rows]).all()
