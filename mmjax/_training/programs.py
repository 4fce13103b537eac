"""`programs`: a model and its guide as plain NumPyro callables."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro import handlers

from mmjax._data.corpus import Corpus, Data
from mmjax._data.recoding import recoded, with_response
from mmjax._errors import warn
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.inputs import inputs_for
from mmjax._training.checks import checked
from mmjax._training.prepare import as_training_corpus
from mmjax.inference import CoordinateAscent
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._compiling import Stage
from mmjax.inference._heads import solving as heads
from mmjax.inference._loop import make_task
from mmjax.inference._predict import Inferred, Result, infer
from mmjax.inference._programs import bound_programs
from mmjax.inference._seeding import seeded
from mmjax.inference._state import Task
from mmjax.inference._updates import tracing
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tracing import Sites
from mmjax.models import Documents, Regions, TopicModel
from mmjax.models._defaults import in_weighted_tokens
from mmjax.models._named_topics import names_topics

Programs = tuple[Callable[[], None], Callable[[], None]]


def _in_corpus_order(data: Data, size: int) -> Batch:
    return arrange(dataclasses.replace(data, blocks=data.blocks.joined(size)))


@Stage
def _at_the_start(program: Program, batch: Batch) -> tuple[Task, Sites, Array]:
    task, (key, param_key) = make_task(program, batch, None)[0], jax.random.split(jax.random.key(0))
    params = seeded(task, tracing.params_of(program.trace({}, param_key)), key)
    if not program.model.prior.has_categories:
        return task, params, jnp.zeros((len(batch), 1))
    return task, params, infer(program, params, task.batch, CoordinateAscent().inference_steps).bounds


@Stage
def _as_fitted(result: Result, batch: Batch) -> tuple[Batch, Inferred]:
    batch = result.preparation.apply(batch)
    return batch, result.infer(batch)


def _starting_from(values: Sites, functions: Programs) -> Programs:
    values = jax.tree.map(jnp.asarray, values)

    def model() -> None:
        handlers.substitute(functions[0], values)()

    def guide() -> None:
        handlers.substitute(functions[1], values)()

    return model, guide


def _of_model(model: TopicModel, corpus: Corpus) -> Programs:
    # Places are seen by the refit alone, which is no part of the program.
    program, data, _, _ = checked(model.replace(places="none"), corpus)
    task, params, bounds = _at_the_start(program, _in_corpus_order(data, len(corpus)))

    def see(topics: Array) -> Documents:
        scaling = heads.topic_scaling(jax.lax.stop_gradient(topics), task, root=False)
        return heads.view(task.batch, topics, bounds, scaling, root=False)

    return _starting_from(params, bound_programs(task.program, task.batch, task.preparation.known_words, see, bounds))


def _of_fitted(fitted: Fitted, corpus: Corpus) -> Programs:
    result, inputs = fitted._result, inputs_for(fitted._result, corpus)
    for response in fitted.model._responses()[: bool(corpus.classes)]:
        corpus = with_response(corpus, response)
    given = recoded(corpus, fitted.classes, dict.fromkeys(fitted.tag_names, 1))._data
    responses = {name: getattr(given, name) for name in fitted.model._responses()}
    data = dataclasses.replace(inputs, **responses, weights=corpus.weights, num_classes=len(fitted.classes))
    batch, inferred = _as_fitted(result, _in_corpus_order(data, len(corpus)))
    local = {name: inferred.guide[name] for name in result.recipe.local_params}
    if fitted.model.prior.has_categories:
        own = jnp.where(batch.labels >= 0, batch.labels, inferred.bounds.argmax(-1))
        local = {name: values[np.arange(len(corpus)), own] for name, values in local.items()}

    def see(topics: Array) -> Documents:
        return result.documents(batch, inferred._replace(topics=topics))

    program = dataclasses.replace(result.program, model=in_weighted_tokens(result.model, result.preparation.weighting))
    functions = bound_programs(program, batch, result.preparation.known_words, see, inferred.bounds)
    return _starting_from(fitted.params | local, functions)


def programs(model: TopicModel | Fitted, corpus: Corpus | Any) -> Programs:
    """The NumPyro model and guide on this corpus. They take no arguments, and suit `SVI` and `Predictive`.

    A model's topics start from random seeds. A fitted model's parameters start where it ended, and its guide's at
    what it infers for these documents. Each token's topic is summed out. The sites "mean_assignment" and, for a head
    that predicts labels, "labels/scores" record z̄ and the scores. Under a prior per category, the bounds that the
    heads compare are constants.
    """
    corpus = model._corpus(corpus) if isinstance(model, Fitted) else as_training_corpus(model, corpus)
    whole = model.model if isinstance(model, Fitted) else model._suited_to(corpus._data.blocks)
    if names_topics(whole) or (corpus.object_names and isinstance(whole.emission, Regions)):
        warn("The programs do not confine tokens to the topics of their objects and tags, as `fit` does.")
    return _of_fitted(model, corpus) if isinstance(model, Fitted) else _of_model(model, corpus)
