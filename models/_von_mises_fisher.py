"""The von Mises–Fisher distribution on the unit sphere, which NumPyro lacks."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Float
from numpyro.distributions import constraints

from mmjax._data.vectors import unit

# The density of the angle to the mean is smooth and periodic, so the midpoint rule is exact to float32 with this many
# points for concentrations up to about 100,000.
_ANGLES = 2_048


def _angle_logits(concentration: ArrayLike, dimensions: int) -> Float[Array, "... angles"]:
    angles = (jnp.arange(_ANGLES) + 0.5) * math.pi / _ANGLES
    return jnp.asarray(concentration)[..., None] * jnp.cos(angles) + (dimensions - 2) * jnp.log(jnp.sin(angles))


def log_normaliser(concentration: ArrayLike, dimensions: int) -> Array:
    """The log of the integral of exp(κ m·x) over the sphere."""
    equator = math.log(2) + (dimensions - 1) / 2 * math.log(math.pi) - math.lgamma((dimensions - 1) / 2)
    return equator + math.log(math.pi / _ANGLES) + jax.nn.logsumexp(_angle_logits(concentration, dimensions), -1)


class VonMisesFisher(dist.Distribution):
    """Its density is in proportion to exp(`concentration` · `direction` · x)."""

    arg_constraints: ClassVar[dict[str, Any]] = {"direction": constraints.sphere, "concentration": constraints.positive}
    support = constraints.sphere

    def __init__(self, direction: Float[Array, "... dimensions"], concentration: ArrayLike) -> None:
        self.direction, self.concentration = direction, concentration
        batch_shape = jnp.broadcast_shapes(direction.shape[:-1], jnp.shape(concentration))
        super().__init__(batch_shape, direction.shape[-1:], validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        along = (self.direction * value).sum(-1)
        return self.concentration * along - log_normaliser(self.concentration, self.event_shape[0])

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        shape, (cell_key, within_key, side_key) = sample_shape + self.batch_shape, jax.random.split(key, 3)
        cell = jax.random.categorical(cell_key, _angle_logits(self.concentration, self.event_shape[0]), shape=shape)
        angle = ((cell + jax.random.uniform(within_key, shape)) * math.pi / _ANGLES)[..., None]
        noise = jax.random.normal(side_key, shape + self.event_shape)
        side = unit(noise - (noise * self.direction).sum(-1, keepdims=True) * self.direction)
        return jnp.cos(angle) * self.direction + jnp.sin(angle) * side
