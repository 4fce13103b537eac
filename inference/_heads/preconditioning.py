"""An approximate inverse of a rounded hinge's Hessian, from the covariance of its features."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mmjax._cpu_forms import weighted_sums
from mmjax.inference._heads.problem import Problem
from mmjax.models._heads.documents import Documents, Weights
from mmjax.models._linalg import cholesky, invert_lower

# Factoring more would take longer than the steps that it saves.
_MOST_COLUMNS = 2_560
# About so many of a document's outputs lie on the rounded corner, but at most this share of them.
_OUTPUTS_ON_THE_CORNER, _MOST_SHARE = 1.5, 0.3


def preconditioner(problem: Problem, documents: Documents) -> Callable[[Weights], Weights]:
    """(I + c XᵀX)⁻¹ on the dense blocks, the narrowest first. Sparse words are nearly white as they are."""
    zero = problem.zero_weights
    dense = {name: block for name, block in documents._inputs().items() if name in zero and isinstance(block, Array)}
    names = sorted(dense, key=lambda name: dense[name].shape[1])
    ends = np.cumsum([dense[name].shape[1] for name in names])
    names = names[: (ends <= _MOST_COLUMNS).sum()]
    if not names:
        return lambda gradient: gradient
    inputs, share = (
        jnp.hstack([dense[name] for name in names]),
        min(_OUTPUTS_ON_THE_CORNER / zero[names[0]].shape[1], _MOST_SHARE),
    )
    stiffness = share * problem.cost / jnp.where(problem.softness > 0, problem.softness, 1)
    scatter = problem.total(weighted_sums(inputs, stiffness[:, None] * inputs))
    # The larger ridge keeps rounding from making the matrix indefinite.
    (root,) = invert_lower(cholesky((scatter + (1 + 1e-6 * jnp.trace(scatter)) * jnp.eye(len(scatter)))[None]))
    inverse = root.T @ root

    def precondition(gradient: Weights) -> Weights:
        parts = jnp.split(inverse @ jnp.vstack([gradient[name] for name in names]), ends[: len(names) - 1])
        return gradient | dict(zip(names, parts, strict=True))

    return precondition
