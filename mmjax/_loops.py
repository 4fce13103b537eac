"""Loops of unknown length that an accelerator need not leave after each turn."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike

_ACCELERATOR_TURNS = 4

Tree = TypeVar("Tree")


def select(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf of two trees."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def turns_at_once() -> int:
    """A GPU waits for the host at each test of a loop's condition, unless the loop's length is a constant."""
    return 1 if jax.default_backend() == "cpu" else _ACCELERATOR_TURNS


def while_loop(is_open: Callable[[Tree], ArrayLike], step: Callable[[Tree], Tree], start: Tree) -> Tree:
    """`jax.lax.while_loop`, with the same result. Its inner loop has a fixed length, and idles once it is done."""

    def idling(_: int, old: Tree) -> Tree:
        return select(is_open(old), step(old), old)

    turns = turns_at_once()
    return jax.lax.while_loop(
        is_open, step if turns == 1 else lambda old: jax.lax.fori_loop(0, turns, idling, old), start
    )
