"""Draws documents from a fitted model's NumPyro program."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import scipy.sparse as sp
from jaxtyping import Array
from numpyro import handlers

from mmjax._arguments import positive_integer
from mmjax._data.checks import checked_rows
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, label_array
from mmjax._errors import InputError
from mmjax._fitted.inputs import covariates_for
from mmjax._fitted.topics import topic_word
from mmjax.inference._compiling import Stage
from mmjax.inference._predict import Result
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tracing import Sites
from mmjax.models import Words
from mmjax.models._tokens import Tokens


@Stage
def _draw(
    program: Program, params: Sites, topics: Array, documents: Any, key: Array, *, length: int
) -> dict[str, Array]:
    model = program.model
    tokens = Tokens(jnp.zeros(1, int), jnp.ones((1, length)), None, 1, program.segments, model.num_topics)

    def one_document(item: tuple[Any, Array]) -> dict[str, Array]:
        category, covariates = jax.tree.map(lambda row: row[None], item[0])
        mix_key, topic_key, token_key = jax.random.split(item[1], 3)
        with handlers.block(), handlers.substitute(data=params):
            mix = handlers.seed(model._mix, mix_key)(category, program.num_categories, covariates)
            z = dist.Categorical(mix[0]).sample(topic_key, (1, length))
            trace = handlers.trace(handlers.seed(model.emission.model, token_key)).get_trace(topics, z, tokens)
        return {name: site["value"][0] for name, site in trace.items() if site["type"] == "sample"}

    # One document at a time, since each token's distribution is a whole row of β.
    return jax.lax.map(one_document, (documents, jax.random.split(key, len(documents[0]))))


def sample_corpus(
    result: Result,
    classes: tuple[Label, ...],
    vocabulary: Any,
    num_documents: int,
    length: int,
    key: Array,
    covariates: Any,
) -> Corpus:
    """Only a prior per category generates labels; a hinge is no distribution over them."""
    result = result.on_real_words()
    size, length = positive_integer("num_documents", num_documents), positive_integer("length", length)
    by_category, (category_key, key) = result.model.prior.has_categories, jax.random.split(key)
    categories = jax.random.randint(category_key, (size,), 0, len(classes) if by_category else 1)
    if result.recipe.tokens == "density":
        raise InputError(
            f"The likelihood of {type(result.model.emission).__name__} depends on more than a word's id, so we cannot "
            "draw documents from it. Run its `model` under numpyro.infer.Predictive."
        )
    covariates = covariates_for(result, None if covariates is None else checked_rows(covariates, "covariates", size))
    # Whatever the likelihood of a word is, `topic_word` has it as a distribution over the words.
    model = result.model.replace(emission=Words()) if result.recipe.tokens in ("words", "table") else result.model
    program = dataclasses.replace(result.program, model=model)
    sites = jax.device_get(
        _draw(program, result.params, topic_word(result), (categories, covariates), key, length=length)
    )
    labels = label_array(classes)[np.asarray(categories)] if by_category else None
    if "vectors" in sites:
        centre = result.preparation.centre
        # Only the directions are modelled. Around the centre, the model reads them back as they were drawn.
        vectors = sites["vectors"] if centre is None else centre + sites["vectors"] * max(np.linalg.norm(centre), 1)
        return Corpus.from_vectors(list(vectors), labels, covariates=covariates)
    if "patches" in sites:
        sizes = result.segments[:-1]
        levels = np.moveaxis(np.reshape([sites[f"feature_{i}"] for i in range(len(sizes))], (-1, size, length)), 0, -1)
        if result.program.dimensions():
            flags = [np.eye(count, dtype=np.float32)[levels[..., index]] for index, count in enumerate(sizes)]
            counts, given = np.concatenate([*flags, sites["patches"].sum(-2)], -1), {"covariates": covariates}
            return Corpus._of_regions(counts, result.segments, [length] * size, None, True, labels=labels, **given)
        return Corpus.from_regions(list(levels), list(sites["patches"]), labels, sizes=sizes, covariates=covariates)
    entries = np.ones(size * length), (np.repeat(np.arange(size), length), sites["words"].ravel())
    return Corpus.from_counts(
        sp.coo_array(entries, shape=(size, result.segments[0])), labels, vocabulary=vocabulary, covariates=covariates
    )
