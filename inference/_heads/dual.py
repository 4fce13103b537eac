"""The dual solver behind every hinge: accelerated projected gradient, stopped on the duality gap.

At duals μ the weights are η = -Aᵀ(C μ), with A the linear part of the violations, and the dual's gradient is
C · violations(η). So a step is one product with the features and one with their transpose. The step length follows
the curvature that the steps really meet, which falls as the support shrinks.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax._loops import select, while_loop
from mmjax.inference._heads.primal import Descent
from mmjax.inference._heads.problem import Duals, Problem

_STEPS_PER_GAP_CHECK = 5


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


class _Iterate(NamedTuple):
    point: _Point
    previous: _Point
    momentum: Array
    curvature: Array
    dual: Array


class _Search(NamedTuple):
    iterate: _Iterate
    best_weights: Any
    best_primal: Array
    lower: Array
    steps: Any

    def gap(self) -> Array:
        return (self.best_primal - jnp.maximum(self.iterate.dual, self.lower)).sum() / (self.best_primal.sum() + 1e-30)


def solve_dual(
    problem: Problem, offsets: Duals, curvature: Array, steps: int, gap: ArrayLike, descent: Descent | None = None
) -> Solution:
    """Takes `steps` steps at most from a warm start, and returns the best weights that it saw.

    It goes on from a `descent`, and takes no step if that has closed the gap.
    """
    cost, softness = problem.cost[:, None], problem.softness
    add_up, half_norm, loss_at = problem.add_up, problem.half_norm, problem.loss_at
    transpose = jax.vjp(problem.violations, problem.zero_weights)[1]

    def evaluate(offsets: Duals, also: Any) -> tuple[_Point, Array, Any]:
        """The point and its dual value. `also` is summed over the shards in the same exchange as the weights."""
        weights, linear, also = problem.total((transpose(-cost * offsets)[0], loss_at(offsets, at_zero), also))
        return _Point(offsets, weights, problem.violations(weights)), linear - half_norm(weights), also

    def step(old: _Iterate) -> _Iterate:
        inertia = (old.momentum - 1) / (old.momentum + 2)
        ahead = jax.tree.map(lambda now, before: now + inertia * (now - before), old.point, old.previous)
        stiffness = jnp.where(cost > 0, old.curvature * cost + softness, jnp.inf)
        moved = problem.project(ahead.offsets + (ahead.violations - softness * ahead.offsets) / stiffness)
        change = cost * (moved - ahead.offsets)
        point, dual, (length, uphill) = evaluate(
            moved, (add_up(change**2), add_up(change * cost * (moved - old.point.offsets)))
        )
        met = 2 * half_norm(jax.tree.map(jnp.subtract, point.weights, ahead.weights)) / (length + 1e-30)
        # Near the optimum `met` is rounding noise, so a step that raised the dual always counts.
        accepted = (met <= old.curvature) | (dual > old.dual)
        curvature = jnp.where(met <= old.curvature, 0.9 * old.curvature, jnp.minimum(met, 4 * old.curvature))
        return _Iterate(
            point=select(accepted, point, old.point),
            previous=select(accepted, old.point, old.previous),
            momentum=jnp.where(accepted, jnp.where(uphill < 0, 1.0, old.momentum + 1), old.momentum),
            curvature=jnp.clip(jnp.where(accepted, curvature, 1.3 * curvature), 1e-3, 1e12),
            dual=jnp.where(accepted, dual, old.dual),
        )

    def search(old: _Search) -> _Search:
        until = jnp.minimum(old.steps + _STEPS_PER_GAP_CHECK, steps)
        new = while_loop(lambda own: own[0] < until, lambda own: (own[0] + 1, step(own[1])), (old.steps, old.iterate))[
            1
        ]
        value = half_norm(new.point.weights) + problem.loss(new.point.violations)
        best_weights = select(value < old.best_primal, new.point.weights, old.best_weights)
        return _Search(new, best_weights, jnp.fmin(value, old.best_primal), old.lower, until)

    def is_open(state: _Search) -> Array:
        # Without a descent, the first gap is NaN.
        return (state.steps < steps) & jnp.where(state.steps == 0, ~(state.gap() <= gap), state.gap() > gap)

    at_zero = problem.violations(problem.zero_weights)
    if descent is not None:
        offsets = jnp.where(descent.lower > 0, descent.offsets, offsets)
    point, dual, _ = evaluate(offsets, None)
    start = _Iterate(point, point, jnp.ones_like(curvature), curvature, dual)
    descent = descent or Descent(point.weights, offsets, jnp.full_like(dual, jnp.inf), dual)
    end = jax.lax.while_loop(
        is_open, search, _Search(start, descent.weights, descent.objective, descent.lower, jnp.zeros_like(steps))
    )
    return Solution(
        end.best_weights, end.iterate.point.offsets, end.iterate.curvature, end.best_primal.sum(), end.gap(), end.steps
    )
