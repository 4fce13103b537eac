"""After the loop: the heads' final solve, on documents inferred as new ones will be."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._data.views import ONLY, main_view
from mmjax.inference._batch import Batch
from mmjax.inference._em import Pass
from mmjax.inference._heads import solving as heads
from mmjax.inference._heads.calibration import calibrate_tags, fit_temperature, growth
from mmjax.inference._heads.factors import trace_head
from mmjax.inference._latent.themes import uncovered_topics
from mmjax.inference._methods.interface import Method
from mmjax.inference._novelty import NoveltyScale, signals
from mmjax.inference._predict import Inferred, Result, infer, with_places
from mmjax.inference._state import State, Status, Task, all_finite, select
from mmjax.inference._tracing import Sites
from mmjax.models import Documents, Head
from mmjax.models._heads.documents import Scaling
from mmjax.models._parts import updated

CROSS_FIT_FOLDS = 4
_CALIBRATION_FOLDS = 3
_TAG_FOLD_GAP = 0.02
_HELD_OUT_ONE_IN = 4
_OPEN_GAP = 0.05
# A larger C lowers the loss a little by the size of its scores alone, and fits noise. It must win by this factor.
_CLEAR_GAIN = 1.05


class Solved(NamedTuple):
    """`class_scores` are those of the documents as the heads saw them, and empty without a head for classes.

    The `result` lacks its `params`, which a program would have to copy in order to return them. `solvers` and `duals`
    start another solve.
    """

    result: Result
    class_scores: Float[Array, "documents classes"]
    solvers: tuple[Any, ...]
    duals: tuple[Any, ...]


class CrossFitted(NamedTuple):
    """A class that the other folds lack has no prior, so its documents' bounds are not `usable`."""

    bounds: Float[Array, "documents categories"]
    usable: Bool[Array, "documents"]

    def over(self, bounds: Array) -> Array:
        return jnp.where(self.usable[:, None], self.bounds, bounds)


def label_free(task: Task, method: Method, state: State) -> tuple[Array, Array, Array | None]:
    """The training documents' z̄, bounds and z̄ by place, as they would be for new ones.

    Topics learn their documents' words by heart, and with them the labels. So where the method can, each document is
    inferred against the topics less its own part of them.
    """
    how = Pass(adjustments=method.leaving_out(task, state))
    inferred = infer(task.program, state.shared.params, task.batch, method.inference_steps, how=how)
    return inferred.topics, inferred.bounds, inferred.places


def _cross_fit_folds(task: Task, state: State) -> Array:
    # The key's own words are random enough to shift folds by, and a generator takes long to compile.
    return task.batch.folds(CROSS_FIT_FOLDS, state.shared.key_data[0])


def without_fold(task: Task, state: State, fold: Array) -> tuple[Array, Array]:
    """The weights and the key of a fit on the other folds."""
    return task.batch.keeping(_cross_fit_folds(task, state) != fold).weight, jax.random.fold_in(state.key(3), fold)


def cross_fitted(task: Task, state: State, by_fold: list[Array]) -> CrossFitted:
    """From all documents' bounds under each fold's model."""
    batch, folds = task.batch, _cross_fit_folds(task, state)
    sizes = batch.total(
        jnp.zeros((CROSS_FIT_FOLDS, batch.num_classes)).at[folds, batch.labels].add(batch.weights("labels") > 0)
    )
    usable = batch.present & ((sizes.sum(0) - sizes)[folds, batch.labels] > 0)
    return CrossFitted(jnp.stack(by_fold)[folds, jnp.arange(len(batch))], usable)


def real_topics(task: Task, params: Sites, topics: Array) -> dict[str, Array]:
    found = {
        name: view.real_topics(params, task.batch, topics, task.preparation.views[name], task.totals[name])
        for name, view in task.program.views.items()
    }
    return {name: real for name, real in found.items() if real is not None}


def _seen(task: Task, result: Result, inferred: tuple[Any, ...], by_fold: CrossFitted | None) -> Documents:
    topics, bounds, places = inferred
    return result.documents(
        task.batch, Inferred(topics, by_fold.over(bounds) if by_fold else bounds, topics, topics, {}, places)
    )


def tag_calibration(
    task: Task, method: Method, result: Result, inferred: tuple[Any, ...], by_fold: CrossFitted | None
) -> tuple[Scaling, Array]:
    batch, head, documents = (
        task.batch,
        result.model.heads[result.head_index("tags")],
        _seen(task, result, inferred, by_fold),
    )
    folds = batch.folds(_CALIBRATION_FOLDS)

    def fill(fold: int, scores: Array) -> Array:
        rest = batch.keeping(folds != fold)
        start = heads.start_head(head, documents, rest)
        fit = heads.fit_head(head, start, documents, rest, method.final_dual_steps, _TAG_FOLD_GAP)
        return jnp.where((folds == fold)[:, None], trace_head(head, fit.params, documents)[0], scores)

    scores = jax.lax.fori_loop(0, _CALIBRATION_FOLDS, fill, jnp.zeros_like(documents.tags))
    return calibrate_tags(scores, documents.tags > 0, batch)


def holding_out(task: Task, state: State) -> tuple[Array, Array, Array, Array]:
    """The documents that choose C and calibrate, the others' weights, a `converged` to go on with, and a key."""
    held = task.batch.folds(_HELD_OUT_ONE_IN, state.shared.key_data[1]) == 0
    return held, task.batch.keeping(~held).weight, jnp.array(False), state.key(4)


def best_candidate(
    task: Task,
    held: Array,
    columns: Any,
    factors: Float[Array, "candidates heads"],
    inferred: tuple[Any, ...],
    by_fold: CrossFitted | None,
) -> tuple[Solved, Float[Array, "heads"]]:
    """By the hinges' loss on the held-out documents, which varies far less than their mistakes do.

    `columns` is a `Solved` whose fields have an entry for each candidate.
    """
    tried = [Solved(*each) for each in zip(*columns, strict=True)]

    def loss(result: Result) -> Array:
        documents, batch = _seen(task, result, inferred, by_fold), task.batch.keeping(held)
        problems = [
            (heads.hinge_problem(head, documents, batch), own["weights"], head.C)
            for head, own in zip(task.model.heads, result.heads, strict=True)
            if heads.has_duals(head)
        ]
        return jnp.stack([each.loss(each.violations(weights)).sum() / C for each, weights, C in problems]).sum()

    index = (jnp.stack([loss(each.result) for each in tried]) * _CLEAR_GAIN ** jnp.arange(len(tried))).argmin()
    best = tried[0]
    for place, each in enumerate(tried[1:], 1):
        best = select(index == place, each, best)
    return best, factors[index]


def calibration(
    task: Task,
    held: Array,
    rest: Solved,
    whole: Solved,
    inferred: tuple[Any, ...],
    by_fold: CrossFitted | None,
    *,
    has_labels: bool,
) -> dict[str, Any]:
    """For the `whole` fit, from what the fit of the `rest` makes of the held-out documents."""
    batch, documents = task.batch, _seen(task, rest.result, inferred, by_fold)
    main, totals, scores = task.program.view(), task.totals[main_view(task.totals)], None
    if "labels" in task.model._responses():
        scores = rest.result.scores(documents)["labels"]
        scores *= growth(rest.class_scores, whole.class_scores, batch.keeping(~held))
    found = signals(batch.coverage * main.known_shares(batch, totals), documents.bounds, batch.lengths, scores)
    is_ordinary = (batch.lengths > 0) & (True if batch.latent is None else batch.latent.belief > 0)
    novelty = NoveltyScale.learn(found, task.program.leading_view.oddness, batch.keeping(held & is_ordinary))
    if scores is None or not has_labels:
        return {"novelty": novelty}
    factor, power = fit_temperature(scores, batch, held)
    return {
        "novelty": novelty,
        "inverse_temperature": factor,
        "spread_power": power,
        "class_shares": batch.mean(jax.nn.one_hot(batch.labels, batch.num_classes), "labels"),
        "usual_coverage": main.coverage(totals) if ONLY in task.totals else None,
    }


def _widened(documents: Documents, batch: Batch, head: Head, sites: Sites) -> Sites:
    """A head's parameters, with zero weights for a block that the loop did not have."""
    fresh = heads.start_head(head, documents, batch).params
    return sites | {name: value | sites[name] for name, value in fresh.items() if isinstance(value, dict)}


def _status(state: State, fits: list[heads.HeadFit], scores: dict[str, Array], batch: Batch) -> Array:
    one_class: Any = False
    if "labels" in scores:
        shares = batch.mean(jax.nn.one_hot(scores["labels"].argmax(-1), batch.num_classes), "labels")
        one_class = (shares > 0).sum() == 1
    conditions = {
        Status.ITERATION_LIMIT: ~state.shared.converged,
        Status.GAP_OPEN: jnp.array([fit.gap for fit in fits] + [0.0]).max() > _OPEN_GAP,
        Status.ONE_CLASS: one_class,
        Status.DIVERGED: state.shared.diverged | ~all_finite([jnp.asarray(fit.loss) for fit in fits] + [jnp.zeros(())]),
    }
    return jnp.array([int(status) * applies for status, applies in conditions.items()]).max()


def conclude(
    task: Task,
    method: Method,
    state: State,
    topics: Array,
    bounds: Array,
    places: Array | None,
    by_fold: CrossFitted | None,
    factors: Float[Array, "heads"],
) -> Solved:
    """Solves the heads on these topics and bounds, or on the bounds that each fold's model gave, at C times `factors`.

    The tilt leaks labels into the training documents' topics, which new documents never get. So by default
    the heads are fitted again on label-free topics. As those are fixed numbers by then, the heads can take
    their square roots, which suit proportions better.
    """
    scaled = tuple(
        updated(head, {"C": head.C * factor}) if heads.has_duals(head) else head
        for head, factor in zip(task.model.heads, factors, strict=True)
    )
    task = eqx.tree_at(lambda task: task.program.model, task, updated(task.model, {"heads": scaled}))
    model, batch, shared = task.model, task.batch, state.shared
    bounds = by_fold.over(bounds) if by_fold else bounds
    scaling = heads.topic_scaling(topics, task, model.refit)
    place_scaling = None if places is None else heads.topic_scaling(places, task, root=True)
    documents = heads.view(with_places(batch, places, place_scaling), topics, bounds, scaling, model.refit)
    if places is not None:
        state = state.with_shared(heads=tuple(map(partial(_widened, documents, batch), model.heads, shared.heads)))
    fits = heads.fit_heads(task, state, documents, method.final_dual_steps, method.gap)
    params = tuple(
        {"weights": head._concluded(fit.params["weights"], documents, partial(batch.mean, response=head.predicts))}
        if heads.has_duals(head)
        else fit.params
        for head, fit in zip(model.heads, fits, strict=True)
    )
    result = Result(
        model=model,
        preparation=task.preparation,
        params={},
        heads=jax.tree.map(jnp.nan_to_num, params),
        topic_scaling=scaling,
        tag_calibration=None,
        history=shared.history,
        iterations=shared.iteration,
        status=shared.iteration,
        num_classes=batch.num_classes,
        num_tags=batch.tags.shape[1],
        inference_steps=method.inference_steps,
        transform_steps=method.transform_steps,
        unrolled_steps=task.program.unrolled_steps,
        recipe=task.program.recipe,
        place_scaling=place_scaling,
        uncovered=None if batch.latent is None else uncovered_topics(topics, batch),
    )
    scores = result.scores(documents)
    status = _status(state, fits, scores, batch).astype(jnp.int32)
    solvers, duals = tuple(fit.solver for fit in fits), tuple(fit.duals for fit in fits)
    return Solved(dataclasses.replace(result, status=status), scores.get("labels", topics[:, :0]), solvers, duals)
