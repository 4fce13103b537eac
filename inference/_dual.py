"""The dual solver behind every hinge: accelerated projected gradient, stopped on the duality gap.

It minimises ½‖η‖² + Σ_d C_d hinge_d(violations(η)) for any affine `violations`. At duals μ the weights are
η = -Aᵀ(C μ), with A the linear part, and the dual's gradient is C · violations(η). So a step is one product with
the features and one with their transpose. The step length follows the curvature that the steps really meet,
which falls as the support shrinks.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax.inference._state import select

Duals = Float[Array, "documents duals"]


class Problem(NamedTuple):
    """Duals are kept as offsets from `resting`, where η = 0, so that a large C loses no precision.

    If `separable`, the last axis of the weights and duals runs over independent problems. `total` completes a
    sum over documents.
    """

    violations: Callable[[Any], Duals]
    zero_weights: Any
    cost: Float[Array, "documents"]
    resting: Duals
    on_simplex: bool
    separable: bool
    total: Callable[[Any], Any]


class Solution(NamedTuple):
    """`gap` is relative to the primal `objective`. `curvature` starts the next solve."""

    weights: Any
    offsets: Duals
    curvature: Array
    objective: Float[Array, ""]
    gap: Float[Array, ""]
    steps: Array


class _Point(NamedTuple):
    offsets: Duals
    weights: Any
    violations: Duals


class _Carry(NamedTuple):
    point: _Point
    previous: _Point
    momentum: Array
    curvature: Array
    best_weights: Any
    best_primal: Array
    dual: Array
    steps: Any


def project_on_simplex(offsets: Duals, resting: Duals) -> Duals:
    """The nearest offsets with resting + offsets on the simplex, by Michelot's method, which needs no sort."""
    # With documents on the last axis, the short sums over classes vectorise.
    values, floor = offsets.T, -resting.T

    def refine(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        free = values - carry[0] >= floor
        shift = jnp.where(free, values, floor).sum(0) / jnp.maximum(free.sum(0), 1)
        return jnp.maximum(shift, carry[0]), (shift > carry[0]).any()

    start = (values - (floor + 1)).max(0)
    shift = jax.lax.while_loop(lambda carry: carry[1], refine, (start, jnp.array(True)))[0]
    return jnp.maximum(offsets - shift[:, None], -resting)


def solve_dual(problem: Problem, offsets: Duals, curvature: Array, steps: int, gap: ArrayLike) -> Solution:
    """Takes at most `steps` steps from a warm start, and returns the best weights that it saw."""
    cost = problem.cost[:, None]
    transpose = jax.vjp(problem.violations, problem.zero_weights)[1]

    def add_up(tree: Any) -> Array:
        sums = [leaf.sum(0) if problem.separable else leaf.sum() for leaf in jax.tree.leaves(tree)]
        return sum(sums[1:], sums[0])

    def squared_norm(weights: Any) -> Array:
        return add_up(jax.tree.map(jnp.square, weights))

    def evaluate(offsets: Duals, also: Any) -> tuple[_Point, Array, Array, Any]:
        weights = problem.total(transpose(-cost * offsets)[0])
        violations = problem.violations(weights)
        hinge = violations.max(-1, keepdims=True) if problem.on_simplex else jnp.maximum(violations, 0)
        loss, paid, also = problem.total((add_up(cost * hinge), add_up(cost * offsets * violations), also))
        half_norm = squared_norm(weights) / 2
        return _Point(offsets, weights, violations), half_norm + loss, half_norm + paid, also

    def step(carry: _Carry) -> _Carry:
        inertia = (carry.momentum - 1) / (carry.momentum + 2)
        ahead = jax.tree.map(lambda now, before: now + inertia * (now - before), carry.point, carry.previous)
        moved = ahead.offsets + ahead.violations / (carry.curvature * jnp.where(cost > 0, cost, jnp.inf))
        moved = project_on_simplex(moved, problem.resting) if problem.on_simplex else jnp.clip(moved, 0, 1)
        change = cost * (moved - ahead.offsets)
        uphill = add_up(change * cost * (moved - carry.point.offsets))
        point, primal, dual, (length, uphill) = evaluate(moved, (add_up(change**2), uphill))
        met = squared_norm(jax.tree.map(jnp.subtract, point.weights, ahead.weights)) / (length + 1e-30)
        # Near the optimum `met` is rounding noise, so a step that raised the dual always counts.
        accepted = (met <= carry.curvature) | (dual > carry.dual)
        curvature = jnp.where(met <= carry.curvature, 0.93 * carry.curvature, jnp.minimum(met, 4 * carry.curvature))
        return _Carry(
            point=select(accepted, point, carry.point),
            previous=select(accepted, carry.point, carry.previous),
            momentum=jnp.where(accepted, jnp.where(uphill < 0, 1.0, carry.momentum + 1), carry.momentum),
            curvature=jnp.clip(jnp.where(accepted, curvature, 1.3 * curvature), 1e-3, 1e12),
            best_weights=select(primal < carry.best_primal, point.weights, carry.best_weights),
            best_primal=jnp.fmin(primal, carry.best_primal),
            dual=jnp.where(accepted, dual, carry.dual),
            steps=carry.steps + 1,
        )

    def relative_gap(carry: _Carry) -> Array:
        return (carry.best_primal - carry.dual).sum() / (carry.best_primal.sum() + 1e-30)

    point, primal, dual, _ = evaluate(offsets, None)
    start = _Carry(point, point, jnp.ones_like(curvature), curvature, point.weights, primal, dual, 0)
    end = jax.lax.while_loop(lambda carry: (carry.steps < steps) & (relative_gap(carry) > gap), step, start)
    return Solution(
        end.best_weights, end.point.offsets, end.curvature, end.best_primal.sum(), relative_gap(end), end.steps
    )
