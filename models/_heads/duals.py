"""The sets in which a hinge's duals lie. Duals are kept as offsets from their resting values."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax._cpu_forms import largest, row_sums
from mmjax._loops import while_loop

Duals = Float[Array, "documents duals"]


def project_on_simplex(offsets: Duals, resting: Duals) -> Duals:
    """The nearest offsets with resting + offsets on the simplex, by Michelot's method, which needs no sort."""

    def refine(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        free = offsets - carry[0][:, None] >= -resting
        total, count = row_sums(jnp.where(free, offsets, -resting), free.astype(offsets.dtype))
        shift = total / jnp.maximum(count, 1)
        return jnp.maximum(shift, carry[0]), (shift > carry[0]).any()

    start = largest(offsets + (resting - 1))[:, 0]
    shift = while_loop(lambda carry: carry[1], refine, (start, jnp.array(True)))[0]
    return jnp.maximum(offsets - shift[:, None], -resting)


def project(offsets: Duals, resting: Duals, on_simplex: bool) -> Duals:
    return project_on_simplex(offsets, resting) if on_simplex else jnp.clip(offsets, 0, 1)


def best_duals(violations: Duals, resting: Duals, softness: ArrayLike, on_simplex: bool) -> Duals:
    """Where the hinge takes its maximum. There its gradient with fixed duals is that of the whole hinge."""
    violations = jax.lax.stop_gradient(violations)
    corner = jax.nn.one_hot(violations.argmax(-1), violations.shape[-1]) if on_simplex else violations > 0
    rounded = resting + project(violations / jnp.where(jnp.asarray(softness) > 0, softness, 1), resting, on_simplex)
    return jnp.where(jnp.asarray(softness) > 0, rounded, corner)
