"""Refuses to differentiate a fit, with the reason."""

from typing import Any, TypeVar

import jax
from jaxtyping import Array

from mmjax._data.arrays import is_traced
from mmjax._errors import InputError

Tree = TypeVar("Tree")


@jax.custom_jvp
def _constant(leaves: list[Array]) -> list[Array]:
    return leaves


@_constant.defjvp
def _refuse_gradient(*_: object) -> Any:
    raise InputError(
        "A fit cannot be differentiated: its loops stop on convergence and on the duality gap, so they have no fixed "
        "length to go back through. Use jax.vmap or sweep over hyperparameters, or differentiate "
        "`fitted.decision_function`, or the ELBO of `mmjax.programs`."
    )


def without_gradients(tree: Tree) -> Tree:
    """The same tree, which raises InputError if it is differentiated."""
    leaves, structure = jax.tree.flatten(tree)
    traced = iter(_constant([leaf for leaf in leaves if is_traced(leaf)]) if is_traced(leaves) else ())
    return jax.tree.unflatten(structure, [next(traced) if is_traced(leaf) else leaf for leaf in leaves])
