"""Adam, for all that has no closed form. The caller keeps the count, so a state can be split over devices."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


class Ascent(NamedTuple):
    """Unconstrained parameters, with the running means of their gradient and of its square."""

    free: Any
    mean: Any
    square: Any

    @classmethod
    def at(cls, free: Any) -> "Ascent":
        zeros = jax.tree.map(jnp.zeros_like, free)
        return cls(free, zeros, zeros)

    def step(self, gradient: Any, taken: ArrayLike, rate: ArrayLike, memory: float = 0.99) -> "Ascent":
        """One step uphill, after `taken` others."""
        import optax

        moments = optax.ScaleByAdamState(jnp.asarray(taken, jnp.int32), self.mean, self.square)
        direction, moments = optax.scale_by_adam(b2=memory).update(gradient, moments)
        return Ascent(jax.tree.map(lambda old, up: old + rate * up, self.free, direction), moments.mu, moments.nu)


def cosine(taken: ArrayLike, steps: ArrayLike, floor: float = 0.0) -> Array:
    """Falls from 1 to `floor`. Optax's schedule does not take a traced number of steps."""
    return floor + (1 - floor) * (1 + jnp.cos(jnp.pi * jnp.minimum(jnp.asarray(taken) / steps, 1))) / 2
