"""Draws documents from a fitted model's NumPyro program."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array
from numpyro import handlers

from mmjax._arguments import positive_integer
from mmjax._data.checks import checked_rows
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, SettledLabels
from mmjax._data.origin import Coding
from mmjax._data.views import ONLY
from mmjax._errors import InputError
from mmjax._fitted.inputs import covariates_for
from mmjax.inference._compiling import Stage
from mmjax.inference._display import display_of
from mmjax.inference._predict import Result
from mmjax.inference._reading.program import Known, Program
from mmjax.inference._tracing import Sites
from mmjax.models._tokens import Tokens


@Stage
def _draw(
    program: Program, params: Sites, known: Known, documents: Any, key: Array, *, length: int
) -> dict[str, Sites]:
    views = program.views
    topics = {name: display_of(view).topic_matrix(params, known[name]) for name, view in views.items()}

    def observed(name: str, mix: Array, keys: Array) -> Sites:
        tokens = Tokens(jnp.zeros(1, int), jnp.ones((1, length)), None, 1, views[name].recipe.segments, len(mix))
        z = dist.Categorical(mix).sample(keys[0], (1, length))
        trace = handlers.trace(handlers.seed(display_of(views[name]).for_sampling().model, keys[1])).get_trace(
            topics[name], z, tokens
        )
        return {site: found["value"][0] for site, found in trace.items() if found["type"] == "sample"}

    def one_document(item: tuple[Any, Array]) -> dict[str, Sites]:
        category, covariates = jax.tree.map(lambda row: row[None], item[0])
        keys = jax.random.split(item[1], 1 + 2 * len(views))
        with handlers.block(), handlers.substitute(data=params):
            mix = handlers.seed(program.model._mix, keys[0])(category, program.num_categories, covariates)
            return {name: observed(name, mix[0], keys[1 + 2 * index :]) for index, name in enumerate(views)}

    # One document at a time, since each token's distribution is a whole row of β.
    return jax.lax.map(one_document, (documents, jax.random.split(key, len(documents[0]))))


def sample_corpus(
    result: Result,
    classes: tuple[Label, ...],
    codings: Mapping[str, Coding],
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
    for view in (view for view in result.program.views.values() if view.recipe.likelihood == "density"):
        raise InputError(
            f"The likelihood of {type(view.emission).__name__} depends on more than a word's id, so we cannot "
            "draw documents from it. Run its `model` under numpyro.infer.Predictive."
        )
    covariates = covariates_for(result, None if covariates is None else checked_rows(covariates, "covariates", size))
    known = result.preparation.known_words
    sites = jax.device_get(
        _draw(
            result.program,
            result.params,
            known,
            (categories, result.preparation.for_the_prior(covariates)),
            key,
            length=length,
        )
    )
    columns = {
        "labels": SettledLabels(classes[each] for each in categories.tolist()) if by_category else None,
        "covariates": covariates,
    }
    parts = {
        name: display_of(view)
        .as_corpus(sites[name], result.preparation.views[name], **columns)
        ._with_source(vocabulary=codings[name].vocabulary)
        for name, view in result.program.views.items()
    }
    return parts[ONLY] if ONLY in parts else Corpus.join(**parts)
