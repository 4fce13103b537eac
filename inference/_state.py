"""The state of the loop, split into what all devices share and what belongs to single documents."""

import dataclasses
import enum
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax.models._documents import Scaling

# Values of NumPyro sites, by name.
Sites = dict[str, Any]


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


class Shared(eqx.Module):
    """`solvers` is what each head's solver keeps, and `extra` what the method keeps.

    `memory` holds the statistics of earlier mini-batches, if any.
    """

    params: Sites
    heads: tuple[Sites, ...]
    solvers: tuple[Any, ...]
    topic_scaling: Scaling
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]
    history: History
    memory: Any = None
    extra: Any = None


class Local(eqx.Module):
    """`tilt` and `pull` are the damped gradients of the heads' factors in z̄ (over N) and in the bounds."""

    guide: Sites
    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    tilt: Float[Array, "documents topics"]
    pull: Float[Array, "documents categories"]
    duals: tuple[Any, ...]
    extra: Any = None


class State(eqx.Module):
    shared: Shared
    local: Local

    def with_shared(self, **fields: Any) -> "State":
        return State(dataclasses.replace(self.shared, **fields), self.local)

    def with_local(self, **fields: Any) -> "State":
        return State(self.shared, dataclasses.replace(self.local, **fields))


def select(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def all_finite(tree: Any) -> Bool[Array, ""]:
    return jnp.array([jnp.isfinite(leaf.sum()) for leaf in jax.tree.leaves(tree)]).all()
