"""After the loop: the heads' final solve, on documents inferred as new ones will be."""

import dataclasses
import os
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mmjax.inference import _em as em
from mmjax.inference import _heads as heads
from mmjax.inference._batch import Batch
from mmjax.inference._calibration import calibrate_tags
from mmjax.inference._coordinate import weighted_e_step
from mmjax.inference._factors import trace_head
from mmjax.inference._method import Method, Task
from mmjax.inference._predict import Result, infer
from mmjax.inference._state import State, Status, all_finite
from mmjax.models import Documents, Head
from mmjax.models._documents import Scaling

_CROSS_FIT_FOLDS = 5
_CALIBRATION_FOLDS = 3
_CALIBRATION_GAP = 0.02
_OPEN_GAP = 0.05


def _cross_fitted(task: Task, method: Method, state: State) -> tuple[Array, Array]:
    """Each document's topics and bounds under parameters that were estimated without its fold.

    A category's prior fits its own training images far better than it will fit new ones, and a head trained
    on those bounds would trust them too much.
    """
    model, batch, params, local = task.model, task.batch, state.shared.params, state.local
    folds = batch.folds(_CROSS_FIT_FOLDS)
    # A category that a fold would leave almost empty keeps its documents.
    sizes = batch.total(jnp.zeros(batch.num_classes).at[batch.labels].add(batch.observed("labels")))
    always = sizes[batch.labels] < _CROSS_FIT_FOLDS

    def fill(fold: int, known: tuple[Array, Array]) -> tuple[Array, Array]:
        statistics = weighted_e_step(model, params, batch.keeping((folds != fold) | always), local, local.guide, 1)[1]
        segments = em.segments_of(batch.blocks)
        without = em.m_step(model, params, batch.total(statistics), task.preparation.known_words, segments)
        inferred = infer(model, without, batch, method.inference_steps)
        return jax.tree.map(lambda new, old: jnp.where((folds == fold)[:, None], new, old), inferred, known)

    return jax.lax.fori_loop(0, _CROSS_FIT_FOLDS, fill, (local.topics, local.bounds))


def _tag_calibration(head: Head, documents: Documents, batch: Batch, steps: int) -> Scaling:
    folds = batch.folds(_CALIBRATION_FOLDS)

    def fill(fold: int, scores: Array) -> Array:
        rest = batch.keeping(folds != fold)
        fit = heads.fit_head(head, heads.start_head(head, documents, rest), documents, rest, steps, _CALIBRATION_GAP)
        return jnp.where((folds == fold)[:, None], trace_head(head, fit.params, documents)[0], scores)

    scores = jax.lax.fori_loop(0, _CALIBRATION_FOLDS, fill, jnp.zeros_like(documents.tags))
    return calibrate_tags(scores, documents.tags > 0, batch)


def _status(state: State, fits: list[heads.HeadFit], scores: dict[str, Array], batch: Batch) -> Array:
    one_class: Any = False
    if "labels" in scores:
        shares = batch.mean(jax.nn.one_hot(scores["labels"].argmax(-1), batch.num_classes), batch.observed("labels"))
        one_class = shares.max() == 1
    conditions = {
        Status.ITERATION_LIMIT: ~state.shared.converged,
        Status.GAP_OPEN: jnp.array([fit.gap for fit in fits] + [0.0]).max() > _OPEN_GAP,
        Status.ONE_CLASS: one_class,
        Status.DIVERGED: state.shared.diverged | ~all_finite([jnp.asarray(fit.loss) for fit in fits] + [jnp.zeros(())]),
    }
    return jnp.array([int(status) * applies for status, applies in conditions.items()]).max()


def finish(task: Task, method: Method, state: State) -> tuple[Result, dict[str, Array]]:
    """The result, and the scores of the batch's documents, including those that were held out.

    The tilt leaks labels into the training documents' topics, which new documents never get. So by default
    the heads are fitted again on label-free topics. As those are fixed numbers by then, the heads can take
    their square roots, which suit proportions better.
    """
    model, batch, shared, local = task.model, task.batch, state.shared, state.local
    topics, bounds = local.topics, local.bounds
    if model.refit and model.heads:
        if (model.prior.has_categories or os.environ.get("XFIT")) and em.has_global_updates(model):
            topics, bounds = _cross_fitted(task, method, state)
        else:
            topics, bounds = infer(model, shared.params, batch, method.inference_steps)
    scaling = heads.topic_scaling(topics, batch, model.refit)
    documents = heads.view(batch, topics, bounds, scaling, model.refit)
    fits = heads.fit_heads(task, state, documents, method.final_dual_steps, method.gap)
    calibration = None
    for head in model.heads:
        if head.predicts == "tags":
            calibration = _tag_calibration(head, documents, batch, method.final_dual_steps)
    result = Result(
        model=model,
        preparation=task.preparation,
        params=shared.params,
        heads=jax.tree.map(jnp.nan_to_num, tuple(fit.params for fit in fits)),
        topic_scaling=scaling,
        tag_calibration=calibration,
        history=shared.history,
        iterations=shared.iteration,
        status=shared.iteration,
        num_classes=batch.num_classes,
        num_tags=batch.tags.shape[1],
        segments=em.segments_of(batch.blocks),
        inference_steps=method.inference_steps,
    )
    scores = result.scores(documents)
    return dataclasses.replace(result, status=_status(state, fits, scores, batch)), scores
