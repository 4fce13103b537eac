"""`programs`: a model and its guide as plain NumPyro callables."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro import handlers

from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.labels import BACKGROUND
from mmjax._data.recoding import recoded, with_objects, with_response
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.inputs import inputs_for
from mmjax._keys import from_key_data, key_data
from mmjax._training.guessing import in_one_block, infers_labels, task_in_corpus_order
from mmjax._training.training_data import as_training_corpus, with_masks_as_tags
from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._compiling import Stage
from mmjax.inference._heads import solving as heads
from mmjax.inference._loop_model import loop_model
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._programs import bound_programs, category_bounds
from mmjax.inference._start.parameters import first_params
from mmjax.inference._state import Task
from mmjax.inference._tracing import Sites
from mmjax.models import Documents, TopicModel

Programs = tuple[Callable[[], None], Callable[[], None]]


@Stage
def _at_the_start(task: Task, raw_key: Array) -> tuple[Sites, Array]:
    program, key, param_key = task.program, from_key_data(raw_key, "start"), from_key_data(raw_key, "parameters")
    params = first_params(task, tracing.params_of(program.trace({}, param_key)), key)
    return params, category_bounds(program, params, task.batch, program.unrolled_steps)


@Stage
def _as_fitted(result: Result, data: Data) -> tuple[Batch, Inferred]:
    batch = result.batch(data)
    return batch, result.infer(batch)


def _starting_from(values: Sites, functions: Programs) -> Programs:
    values = jax.tree.map(jnp.asarray, values)

    def model() -> None:
        handlers.substitute(functions[0], values)()

    def guide() -> None:
        handlers.substitute(functions[1], values)()

    return model, guide


def _of_model(model: TopicModel, corpus: Corpus) -> Programs:
    task, guesses = task_in_corpus_order(model, corpus, key := key_data(None))
    task = task.given(guesses)
    params, bounds = _at_the_start(task, key)

    def see(topics: Array, params: Sites) -> Documents:
        bounds = category_bounds(task.program, params, task.batch, task.program.unrolled_steps)
        scaling = heads.topic_scaling(jax.lax.stop_gradient(topics), task, root=False)
        return heads.view(task.batch, topics, bounds, scaling, root=False)

    return _starting_from(params, bound_programs(task.program, task.batch, task.preparation.known_words, see, bounds))


def _of_fitted(fitted: Fitted, corpus: Corpus) -> Programs:
    objects = (*fitted.tag_names, BACKGROUND) if fitted.model._tied_views() else fitted.object_names
    corpus = with_objects(corpus, objects if fitted._annotator and fitted._annotator.has_masks else ())
    result, inputs = fitted._result, inputs_for(fitted._result, corpus)
    for response in fitted.model._responses()[: bool(corpus.classes)]:
        corpus = with_response(corpus, response)
    # None of the model's tags may be dropped for being rare in these documents.
    labelled = recoded(
        with_masks_as_tags(fitted.model, corpus), fitted.classes, dict.fromkeys(fitted.tag_names, sys.maxsize)
    )
    given = labelled._data
    responses = {name: values for name, values in given.responses.items() if name in fitted.model._responses()}
    data = inputs.replace(responses=responses, weights=corpus.weights)
    batch, inferred = _as_fitted(result, in_one_block(data, len(corpus)))
    lacks_labels = infers_labels(fitted.model, corpus) and (corpus.classes or fitted.model.seed_words)
    if lacks_labels or (fitted.model._tied_views() and corpus.tag_names):
        batch = task_in_corpus_order(fitted.model, labelled, key_data(result.key_data))[1].applied_to(batch)
    local = {name: inferred.guide[name] for name in result.recipe.local_params}
    if fitted.model.prior.has_categories:
        own = jnp.where(batch.labels >= 0, batch.labels, inferred.bounds.argmax(-1))
        local = {name: values[np.arange(len(corpus)), own] for name, values in local.items()}

    def see(topics: Array, params: Sites) -> Documents:
        bounds = category_bounds(result.program, params, batch, result.inference_steps)
        return result.documents(batch, inferred._replace(topics=topics, bounds=bounds))

    program = dataclasses.replace(result.program, model=loop_model(result.model, result.preparation.views))
    functions = bound_programs(program, batch, result.preparation.known_words, see, inferred.bounds)
    return _starting_from(fitted.params | local, functions)


def programs(model: TopicModel | Fitted, corpus: Corpus | Any) -> Programs:
    """The NumPyro model and guide on this corpus. They take no arguments, and suit `SVI` and `Predictive`.

    A model's topics start as in a fit with the key 0. A fitted model's parameters start where it ended, and its guide's
    at what it infers for these documents.

    Each token's topic is summed out. The sites "mean_assignment" and, for a head that predicts labels, "labels/scores"
    record z̄ and the scores. Under a prior per category, "bounds" records each document's bound under each category,
    which is inferred anew at the parameters' values.

    A missing label is the latent site "label", whose last value is no class, and seed words are the factor
    "seed_words" on it. Its guide is found as in the fit, and "labels/guide" records the classes' probabilities. Where
    topics are tied to tags, the object of a token without a mask is the latent site "object", under the factor "tags".
    """
    corpus = model._data_set(corpus) if isinstance(model, Fitted) else as_training_corpus(model, corpus)
    return _of_fitted(model, corpus) if isinstance(model, Fitted) else _of_model(model, corpus)
