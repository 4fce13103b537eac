"""The solver of a rounded hinge, which is smooth: preconditioned conjugate gradients on its weights.

The dual needs steps in proportion to the root of the number of documents. Here their number does not grow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mmjax._loops import select, while_loop
from mmjax.inference._heads.problem import Duals, Problem

# Objectives that differ by less are equal but for rounding.
_ROUNDING = 1e-6


class Descent(NamedTuple):
    """`offsets` are the best duals at `weights`, and `lower` is a value of the dual: a bound on the optimum."""

    weights: Any
    offsets: Duals
    objective: Array
    lower: Array

    def gap(self) -> Array:
        return (self.objective - self.lower).sum() / (self.objective.sum() + 1e-30)


class _Point(NamedTuple):
    weights: Any
    violations: Duals
    objective: Array
    gradient: Any
    # The gradient times the preconditioned gradient.
    size: Array


class _Search(NamedTuple):
    point: _Point
    offsets: Duals
    direction: Any
    step_scale: Array
    # A mixture of the duals so far: their weights, and a lower bound on their linear and rounding terms.
    mixture: tuple[Any, Array]
    steps: Any


def descend(problem: Problem, weights: Any, precondition: Callable[[Any], Any], steps: int, gap: ArrayLike) -> Descent:
    """Each step is Newton's along a Polak–Ribière direction. For a sharp hinge it takes none, and bounds nothing.

    The duals of one point give a loose lower bound, as they oscillate along the stiff directions. A running convex
    combination of them gives a tight one.
    """
    at_zero, linear = jax.linearize(problem.violations, problem.zero_weights)
    transpose, cost = jax.linear_transpose(linear, problem.zero_weights), problem.cost[:, None]

    def dot(one: Any, other: Any) -> Array:
        return problem.add_up(jax.tree.map(jnp.multiply, one, other))

    def plus(one: Any, factor: Any, other: Any) -> Any:
        return jax.tree.map(lambda a, b: a + factor * b, one, other)

    def mixed(mixture: tuple[Any, Array], pull: Any, linear_term: Array, is_first: Array) -> tuple[Any, Array]:
        change, gain = plus(pull, -1, mixture[0]), linear_term - mixture[1]
        share = jnp.where(is_first, 1, ((gain - dot(mixture[0], change)) / (dot(change, change) + 1e-30)).clip(0, 1))
        return plus(mixture[0], share, change), mixture[1] + share * gain

    def step(old: _Search) -> _Search:
        """The first turn only evaluates the start, so that all of this is compiled once."""
        last, is_first = old.point, old.steps == 0
        change = linear(old.direction)
        curvature = dot(old.direction, old.direction) + problem.total(problem.curvature(old.offsets, change))
        length = jnp.where(is_first, 1, -old.step_scale * dot(last.gradient, old.direction) / (curvature + 1e-30))
        weights, violations = plus(last.weights, length, old.direction), last.violations + length * change
        offsets = problem.best_offsets(violations)
        sums = transpose(cost * offsets)[0], problem.loss_at(offsets, violations), problem.loss_at(offsets, at_zero)
        pull, loss, linear_term = problem.total(sums)
        gradient = plus(weights, 1, pull)
        scaled = precondition(gradient)
        point = _Point(weights, violations, problem.half_norm(weights) + loss, gradient, dot(gradient, scaled))
        is_better = point.objective <= last.objective * (1 + _ROUNDING)
        inertia = jnp.where(
            is_first, 0, jnp.maximum((point.size - dot(last.gradient, scaled)) / (last.size + 1e-30), 0)
        )
        direction = select(is_better, plus(jax.tree.map(jnp.negative, scaled), inertia, old.direction), old.direction)
        step_scale, mixture = (
            jnp.where(is_better, 1, old.step_scale / 3),
            mixed(old.mixture, pull, linear_term, is_first),
        )
        return _Search(select(is_better, point, last), offsets, direction, step_scale, mixture, old.steps + 1)

    def lower(search: _Search) -> Array:
        return jnp.where(search.steps > 0, search.mixture[1] - problem.half_norm(search.mixture[0]), -jnp.inf)

    def is_open(search: _Search) -> Array:
        is_closed = lower(search).sum() >= (1 - gap) * search.point.objective.sum()
        return (problem.softness > 0) & (search.steps < steps) & ((search.steps == 0) | ~is_closed)

    zero, nothing = problem.zero_weights, problem.half_norm(problem.zero_weights)
    start = _Point(zero, at_zero, nothing + jnp.inf, zero, nothing)
    end = while_loop(is_open, step, _Search(start, jnp.zeros_like(at_zero), weights, nothing + 1, (zero, nothing), 0))
    return Descent(end.point.weights, end.offsets, end.point.objective, lower(end))
