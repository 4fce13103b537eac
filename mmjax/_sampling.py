"""Draws documents from a fitted model's NumPyro program."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array
from numpyro import handlers
from numpyro.infer import Predictive

from mmjax._arguments import positive_integer
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, label_array
from mmjax.inference._predict import Result
from mmjax.models._emissions import Tokens


@partial(jax.jit, static_argnums=3)
def _draw(result: Result, categories: Array, key: Array, length: int) -> dict[str, Array]:
    tokens = Tokens(jnp.zeros(1, int), jnp.ones((1, length)), None, 1, result.segments)

    def one_document(item: tuple[Array, Array]) -> dict[str, Array]:
        def program() -> None:
            result.model._generate(tokens, item[0][None], result.num_classes)

        sites = Predictive(handlers.substitute(program, result.params), num_samples=1)(item[1])
        return {name: value[0, 0] for name, value in sites.items()}

    # One document at a time, since each token's distribution is a whole row of β.
    return jax.lax.map(one_document, (categories, jax.random.split(key, len(categories))))


def sample_corpus(
    result: Result, classes: tuple[Label, ...], vocabulary: Any, num_documents: int, length: int, key: Array
) -> Corpus:
    """Only a prior per category generates labels; a hinge is no distribution over them."""
    size, length = positive_integer("num_documents", num_documents), positive_integer("length", length)
    by_category, (category_key, key) = result.model.prior.has_categories, jax.random.split(key)
    categories = jax.random.randint(category_key, (size,), 0, len(classes) if by_category else 1)
    sites = jax.device_get(_draw(result, categories, key, length))
    labels = label_array(classes)[np.asarray(categories)] if by_category else None
    if "patches" in sites:
        sizes = result.segments[:-1]
        levels = np.moveaxis(np.reshape([sites[f"feature_{i}"] for i in range(len(sizes))], (-1, size, length)), 0, -1)
        return Corpus.from_regions(list(levels), list(sites["patches"]), labels, sizes=sizes)
    entries = np.ones(size * length), (np.repeat(np.arange(size), length), sites["words"].ravel())
    return Corpus.from_counts(sp.coo_array(entries, shape=(size, result.segments[0])), labels, vocabulary=vocabulary)
