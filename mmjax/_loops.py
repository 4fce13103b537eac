"""Loops of unknown length that an accelerator need not leave after each turn."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

_ACCELERATOR_TURNS = 4


def turns_at_once() -> int:
    """A GPU waits for the host at each test of a loop's condition, unless the loop's length is a constant."""
    return 1 if jax.default_backend() == "cpu" else _ACCELERATOR_TURNS


def while_loop(is_open: Callable[[Any], Any], step: Callable[[Any], Any], start: Any) -> Any:
    """`jax.lax.while_loop`, with the same result. Its inner loop has a fixed length, and idles once it is done."""

    def idling(_: int, old: Any) -> Any:
        goes_on = is_open(old)
        return jax.tree.map(lambda new, kept: jnp.where(goes_on, new, kept), step(old), old)

    turns = turns_at_once()
    return jax.lax.while_loop(
        is_open, step if turns == 1 else lambda old: jax.lax.fori_loop(0, turns, idling, old), start
    )
