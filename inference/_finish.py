"""After the loop: the heads' final solve, on documents inferred as new ones will be."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from mmjax.inference import _em as em
from mmjax.inference import _heads as heads
from mmjax.inference import _loop
from mmjax.inference._batch import Batch
from mmjax.inference._calibration import calibrate_tags
from mmjax.inference._coordinate import CoordinateAscent
from mmjax.inference._factors import trace_head
from mmjax.inference._method import Method, Task
from mmjax.inference._predict import Result, infer
from mmjax.inference._state import State, Status, all_finite
from mmjax.models import Documents, Head
from mmjax.models._documents import Scaling
from mmjax.models._hinges import Hinge

_CROSS_FIT_FOLDS = 4
_FOLD_METHOD = CoordinateAscent(iterations=10, inner_steps=4)
_CALIBRATION_FOLDS = 3
_CALIBRATION_GAP = 0.02
_OPEN_GAP = 0.05


def _cross_fitted(task: Task, method: Method) -> tuple[Array, Bool[Array, "documents"]]:
    """Each document's bounds under a model that was fitted without its fold, and whether its class was in that.

    A category fits its own training images far better than it will fit new ones, and a head trained on those
    bounds would trust them too much. Leaving a fold out of the last M-step is not enough, as the other images'
    assignments remember it, so each fold is a short maximum-likelihood fit from the start.
    """
    model, folds = task.model.replace(heads=()), task.batch.folds(_CROSS_FIT_FOLDS)

    def fill(fold: int, found: tuple[Array, Array]) -> tuple[Array, Array]:
        rest = dataclasses.replace(task, model=model, batch=task.batch.keeping(folds != fold))
        state = _loop.init(rest, _FOLD_METHOD, jax.random.key(fold))
        params = _loop.run(rest, _FOLD_METHOD, state, _FOLD_METHOD.iterations).shared.params
        bounds = infer(model, params, task.batch, method.inference_steps)[1]
        sizes = rest.batch.total(jnp.zeros(bounds.shape[1]).at[rest.batch.labels].add(rest.batch.observed("labels")))
        # A class that the other folds lack has no prior, so its bounds say nothing.
        usable, held = sizes[rest.batch.labels] > 0, folds == fold
        return jnp.where(held[:, None], bounds, found[0]), jnp.where(held, usable, found[1])

    start = jnp.zeros((len(folds), task.batch.num_classes)), task.batch.present
    return jax.lax.fori_loop(0, _CROSS_FIT_FOLDS, fill, start)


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
        topics, bounds = infer(model, shared.params, batch, method.inference_steps)
        if any(isinstance(head, Hinge) and head.needs_bounds for head in model.heads):
            cross_fitted, usable = _cross_fitted(task, method)
            bounds = jnp.where((batch.present & usable)[:, None], cross_fitted, bounds)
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
