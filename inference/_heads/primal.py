"""A head start for the dual solver: gradient descent on the weights of a rounded hinge, which is smooth.

The dual needs steps in proportion to the root of the number of documents. Here their number does not grow.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mmjax.inference._heads.problem import Duals, Problem
from mmjax.inference._state import select


class Descent(NamedTuple):
    """`offsets` are the best duals at `weights`, and `gap` is the duality gap between the two."""

    weights: Any
    offsets: Duals
    objective: Array
    gap: Array


class _Search(NamedTuple):
    weights: Any
    move: Any
    gradient: Any
    length: Array
    best: Descent
    steps: Any


def descend(problem: Problem, weights: Any, steps: int, gap: ArrayLike) -> Descent:
    """The point with the smallest gap within `steps` steps. For a sharp hinge that gap is infinite.

    Step lengths are Barzilai and Borwein's, the long or the short one as Zhou, Gao and Dai (2006) choose.
    """
    transpose = jax.vjp(problem.violations, problem.zero_weights)[1]

    def step(old: _Search) -> _Search:
        weights = jax.tree.map(jnp.add, old.weights, old.move)
        violations = problem.violations(weights)
        offsets = problem.best_offsets(violations)
        pull, loss = problem.total((transpose(problem.cost[:, None] * offsets)[0], problem.paid(offsets, violations)))
        gradient = jax.tree.map(jnp.add, weights, pull)
        point = Descent(weights, offsets, problem.half_norm(weights) + loss, problem.half_norm(gradient))

        change = jax.tree.map(jnp.subtract, gradient, old.gradient)
        along = problem.add_up(jax.tree.map(jnp.multiply, old.move, change)) / 2
        long, short = problem.half_norm(old.move) / along, along / problem.half_norm(change)
        # The curvature is at least 1, from ½‖η‖².
        length = jnp.where(along > 0, jnp.minimum(jnp.where(2 * short < long, short, long), 1), old.length)
        move = jax.tree.map(lambda slope: -length * slope, gradient)
        return _Search(
            weights, move, gradient, length, select(point.gap < old.best.gap, point, old.best), old.steps + 1
        )

    def is_open(search: _Search) -> Array:
        is_closed = search.best.gap.sum() <= gap * search.best.objective.sum()
        return (problem.softness > 0) & (search.steps < steps) & ((search.steps == 0) | ~is_closed)

    zero, unknown = problem.zero_weights, problem.half_norm(problem.zero_weights) + jnp.inf
    length = jnp.full_like(unknown, problem.softness / (problem.softness + problem.total(problem.cost.sum())))
    start = Descent(weights, jnp.zeros_like(problem.resting), unknown, unknown)
    return jax.lax.while_loop(is_open, step, _Search(weights, zero, zero, length, start, 0)).best
