"""The sets in which a hinge's duals lie. Duals are kept as offsets from their resting values."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax._loops import while_loop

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
