"""The problem behind every hinge: minimise ½‖η‖² + Σ_d C_d hinge_d(violations(η)), for any affine `violations`.

A hinge is a maximum over duals μ. A `softness` s > 0 subtracts s/2 ‖μ - resting‖² inside that maximum, which rounds
its corner.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Duals = Float[Array, "documents duals"]


def project_on_simplex(offsets: Duals, resting: Duals) -> Duals:
    """The nearest offsets with resting + offsets on the simplex, by Michelot's method, which needs no sort."""
    # With documents on the last axis, the short sums over classes vectorise.
    values, floor = offsets.T, -resting.T

    def refine(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        free = values - carry[0] >= floor
        # On a CPU, one reduction of two arrays is far faster over many documents than two sums are.
        terms = jnp.where(free, values, floor), free.astype(values.dtype)
        total, count = jax.lax.reduce(terms, (0.0, 0.0), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,))
        shift = total / jnp.maximum(count, 1)
        return jnp.maximum(shift, carry[0]), (shift > carry[0]).any()

    start = (offsets + (resting - 1)).max(-1)
    shift = jax.lax.while_loop(lambda carry: carry[1], refine, (start, jnp.array(True)))[0]
    return jnp.maximum(offsets - shift[:, None], -resting)


class Problem(NamedTuple):
    """Duals are kept as offsets from `resting`, where η = 0, so that a large C loses no precision.

    If `separable`, the last axis of the weights and duals runs over independent problems. `total` completes a
    sum over documents.
    """

    violations: Callable[[Any], Duals]
    zero_weights: Any
    cost: Float[Array, "documents"]
    softness: Float[Array, ""] | float
    resting: Duals
    on_simplex: bool
    separable: bool
    total: Callable[[Any], Any]

    def add_up(self, tree: Any) -> Array:
        """One sum for each independent problem."""
        sums = [leaf.sum(0) if self.separable else leaf.sum() for leaf in jax.tree.leaves(tree)]
        return sum(sums[1:], sums[0])

    def half_norm(self, weights: Any) -> Array:
        return self.add_up(jax.tree.map(jnp.square, weights)) / 2

    def project(self, offsets: Duals) -> Duals:
        return project_on_simplex(offsets, self.resting) if self.on_simplex else jnp.clip(offsets, 0, 1)

    def best_offsets(self, violations: Duals) -> Duals:
        """Where a rounded hinge takes its maximum."""
        return self.project(violations / jnp.where(self.softness > 0, self.softness, 1))

    def paid(self, offsets: Duals, violations: Duals) -> Array:
        """This shard's loss at these duals."""
        return self.add_up(self.cost[:, None] * offsets * (violations - self.softness / 2 * offsets))
