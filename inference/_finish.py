"""After the loop: the documents inferred as new ones will be, the topics to show, and the heads' final solve."""

import dataclasses
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax._cpu_forms import place_of_largest
from mmjax.inference._batch import Batch
from mmjax.inference._display import display_of
from mmjax.inference._em import Pass
from mmjax.inference._heads import solving as heads
from mmjax.inference._latent.themes import uncovered_topics
from mmjax.inference._methods.interface import Method
from mmjax.inference._predict import Result, infer, with_places
from mmjax.inference._state import Seen, State, Status, Task, all_finite
from mmjax.inference._tracing import Sites
from mmjax.models import Documents, Head
from mmjax.models._parts import updated

_OPEN_GAP = 0.05
# A larger C lowers the held-out loss a little just by its larger scores, and fits noise. So it must win by this factor.
CLEAR_GAIN = 1.05

ClassScores = Float[Array, "documents classes"]


class Solved(NamedTuple):
    """One solve of the heads.

    Attributes:
        result: It lacks its `params`, which a program would have to copy in order to return them.
        scores: The class scores of the documents as the heads saw them; None without a head for classes.
        new_scores: The same for the documents inferred as new ones.
        held_out_loss: The hinges' loss, over C, on the documents that had no weight.
    """

    result: Result
    scores: ClassScores | None
    new_scores: ClassScores | None
    held_out_loss: Float[Array, ""]
    solvers: tuple[Array | None, ...]
    duals: tuple[Array | None, ...]

    def as_start(self, state: State) -> State:
        """Weights on places would change the state's structure, and have the solve compiled again."""
        if self.result.place_scaling is not None:
            return state
        return state.with_shared(heads=self.result.heads, solvers=self.solvers).with_local(duals=self.duals)


def label_free(task: Task, method: Method, state: State) -> Seen:
    """Infers the training documents without their labels, as a prediction does."""
    how = Pass(adjustments=method._adjustments(task, state))
    return infer(task.program, state.shared.params, task.batch, method.inference_steps, how=how).seen()


def real_topics(task: Task, params: Sites, topics: Array, *, views: tuple[str, ...]) -> dict[str, dict[str, Array]]:
    real, shares = {}, {}
    for name in views:
        display = display_of(task.program.view(name))
        real[name] = display.real_topics(params, task.batch, topics, task.preparation.views[name], task.totals[name])
        shares[name] = display.document_shares(task.batch, topics, real[name].shape[1])
    return {"real_topics": real, "document_shares": shares}


def _widened(documents: Documents, batch: Batch, head: Head, sites: Sites) -> Sites:
    """A head's parameters, with zero weights for a block that the loop did not have."""
    fresh = heads.start_head(head, documents, batch).params
    return sites | {name: value | sites[name] for name, value in fresh.items() if isinstance(value, dict)}


def _status(state: State, fits: list[heads.HeadFit], scores: ClassScores | None, batch: Batch, gap: ArrayLike) -> Array:
    one_class: Array | bool = False
    if scores is not None:
        one_class = (batch.mean(jax.nn.one_hot(place_of_largest(scores), batch.num_classes), "labels") > 0).sum() == 1
    conditions = {
        Status.ITERATION_LIMIT: ~state.shared.converged,
        Status.GAP_OPEN: ~(jnp.array([fit.gap for fit in fits] + [0.0]) <= jnp.maximum(gap, _OPEN_GAP)).all(),
        Status.ONE_CLASS: one_class,
        Status.DIVERGED: state.shared.diverged | ~all_finite([jnp.asarray(fit.loss) for fit in fits] + [jnp.zeros(())]),
    }
    return jnp.array([int(status) * applies for status, applies in conditions.items()]).max().astype(jnp.int32)


def _hinge_loss(result: Result, documents: Documents, batch: Batch) -> Float[Array, ""]:
    total = jnp.zeros(())
    for head, sites in zip(result.model.heads, result.heads, strict=True):
        if heads.has_duals(head):
            problem = heads.hinge_problem(head, documents, batch)
            total += problem.loss(problem.violations(sites["weights"])).sum() / head.C
    return total


def solve_heads(
    whole: Task,
    method: Method,
    state: State,
    seen: Seen,
    new: Seen | None,
    weights: Float[Array, "documents"],
    factors: Float[Array, "heads"],
) -> Solved:
    """Solves the heads on the documents as `seen`, with these `weights`, at C times `factors`.

    The tilt leaks labels into the training documents' topics, which new documents never get. So by default the heads
    are refitted on label-free topics. As those are fixed numbers by then, the heads can take their square roots, which
    suit proportions better. Where they are not refitted, `new` has the label-free topics.
    """
    scaled = tuple(
        updated(head, {"C": head.C * factor}) if heads.has_duals(head) else head
        for head, factor in zip(whole.model.heads, factors, strict=True)
    )
    task = eqx.tree_at(lambda task: task.program.model.heads, whole.weighted(weights), scaled)
    model, batch, shared = task.model, task.batch, state.shared
    scaling = heads.topic_scaling(seen.topics, task, model.refit)
    place_scaling = None if seen.places is None else heads.topic_scaling(seen.places, task, root=True)
    placed = with_places(batch, seen.places, place_scaling)
    documents = heads.view(placed, seen.topics, seen.bounds, scaling, model.refit)
    if seen.places is not None:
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
        uncovered=None if batch.latent is None else uncovered_topics(seen.topics, batch),
    )
    as_new = documents if new is None else result.documents(batch, new)
    scores, new_scores = (result.scores(each).get("labels") for each in (documents, as_new))
    return Solved(
        dataclasses.replace(result, status=_status(state, fits, scores, batch, method.gap)),
        scores,
        new_scores,
        _hinge_loss(result, as_new, whole.batch.keeping(weights == 0)),
        tuple(fit.solver for fit in fits),
        tuple(fit.duals for fit in fits),
    )
