"""Factors of covariance matrices, taken one matrix at a time even under `vmap`.

On a CPU, jaxlib's batched LAPACK calls wait for the thread pool that they run on, which deadlocks once every core runs
a shard. `sequential_vmap` avoids them but has no reverse mode, so the derivatives are written out as matrix products.
"""

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

Matrices = Float[Array, "categories topics topics"]


@jax.custom_jvp
def invert_lower(factors: Matrices) -> Matrices:
    def invert(factor: Array) -> Array:
        return jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)

    return jax.vmap(sequential_vmap(invert))(factors)


@jax.custom_jvp
def cholesky(matrices: Matrices) -> Matrices:
    return jax.vmap(sequential_vmap(jnp.linalg.cholesky))(matrices)


@invert_lower.defjvp
def _invert_lower_jvp(primals: tuple[Matrices], tangents: tuple[Matrices]) -> tuple[Matrices, Matrices]:
    inverse = invert_lower(*primals)
    return inverse, -inverse @ jnp.tril(tangents[0]) @ inverse


@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Matrices], tangents: tuple[Matrices]) -> tuple[Matrices, Matrices]:
    """Murray 2016, equation 6."""
    factors = cholesky(*primals)
    inverse = invert_lower(factors)
    whitened = inverse @ (tangents[0] + tangents[0].mT) @ inverse.mT / 2
    return factors, factors @ (jnp.tril(whitened) + jnp.tril(whitened, -1)) / 2
