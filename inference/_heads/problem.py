"""The problem behind every hinge: minimise ½‖η‖² + Σ_d C_d hinge_d(violations(η)), for any affine `violations`.

A hinge is a maximum over duals μ. A `softness` s > 0 subtracts s/2 ‖μ - resting‖² inside that maximum, which rounds
its corner.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import row_sums
from mmjax.models._heads.duals import Duals, project


class Problem(NamedTuple):
    """Duals are kept as offsets from `resting`, where η = 0, so that a large C loses no precision.

    If `separable`, the last axis of the weights and duals runs over independent problems. `total` completes a
    sum over documents. `is_rounded` says that the softness is known to be above 0.
    """

    violations: Callable[[Any], Duals]
    zero_weights: Any
    cost: Float[Array, "documents"]
    softness: Float[Array, ""] | float
    resting: Duals
    on_simplex: bool
    separable: bool
    total: Callable[[Any], Any]
    is_rounded: bool = False

    def add_up(self, tree: Any) -> Array:
        """One sum for each independent problem."""
        sums = [leaf.sum(0) if self.separable else leaf.sum() for leaf in jax.tree.leaves(tree)]
        return sum(sums[1:], sums[0])

    def half_norm(self, weights: Any) -> Array:
        return self.add_up(jax.tree.map(jnp.square, weights)) / 2

    def project(self, offsets: Duals) -> Duals:
        return project(offsets, self.resting, self.on_simplex)

    def best_offsets(self, violations: Duals) -> Duals:
        """Where a rounded hinge takes its maximum."""
        return self.project(violations / jnp.where(self.softness > 0, self.softness, 1))

    def curvature(self, offsets: Duals, change: Duals) -> Array:
        """Of this shard's rounded loss, at the violations that give these duals, along a `change` of them."""
        is_free = (offsets > -self.resting) if self.on_simplex else (offsets > 0) & (offsets < 1)
        free = jnp.where(is_free, change, 0)
        squares = self.add_up(self.cost[:, None] * free**2)
        if self.on_simplex:
            total, count = row_sums(free, is_free.astype(free.dtype))
            squares -= self.cost @ (total**2 / jnp.maximum(count, 1))
        return jnp.maximum(squares, 0) / jnp.where(self.softness > 0, self.softness, 1)

    def loss_at(self, offsets: Duals, violations: Duals) -> Array:
        """This shard's loss at these duals."""
        return self.add_up(self.cost[:, None] * offsets * (violations - self.softness / 2 * offsets))

    def loss(self, violations: Duals) -> Array:
        """Of all shards."""
        soft = self.loss_at(self.best_offsets(violations), violations)
        if self.is_rounded:
            return self.total(soft)
        sharp = violations.max(-1, keepdims=True) if self.on_simplex else jnp.maximum(violations, 0)
        return self.total(jnp.where(self.softness > 0, soft, self.add_up(self.cost[:, None] * sharp)))
