"""The dual step: hinges go to the dual solver, and every other head to Optax."""

from typing import Any, NamedTuple, TypeGuard

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax._data.labels import UNSURE
from mmjax._data.responses import RESPONSES
from mmjax.inference import _tracing as tracing
from mmjax.inference._batch import Batch
from mmjax.inference._em import Posterior
from mmjax.inference._heads.dual import solve_dual
from mmjax.inference._heads.factors import factor_gradients, log_factor, trace_head
from mmjax.inference._heads.preconditioning import preconditioner
from mmjax.inference._heads.primal import descend
from mmjax.inference._heads.problem import Problem
from mmjax.inference._state import State, Task
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.ascent import Ascent, cosine
from mmjax.models import Documents, Head, TopicModel
from mmjax.models._heads.documents import Scaling, topic_features
from mmjax.models._heads.hinges import Hinge
from mmjax.models._parts import overrides
from mmjax.models._tokens import proportions

_GAP_WITHIN_LOOP = 0.02
# A head prefers the larger of two similar topics, and a strong tilt then empties the other. So on text each topic's
# feature is divided by this power of its variance, which standardises it.
_STANDARDISING_POWER = 0.5
_ADAM_RATE = 0.1
_MOST_ADAM_STEPS = 600


class HeadFit(NamedTuple):
    """`solver` is shared by all devices, and `duals` has a row for each document."""

    params: Sites
    solver: Array | None
    duals: Array | None
    loss: ArrayLike = 0.0
    gap: ArrayLike = 0.0


def mean_assignment(posterior: Posterior, empty_mix: Array) -> Float[Array, "documents topics"]:
    """z̄, averaged over the categories by their bounds. A document without words gets `empty_mix`."""
    return posterior.averaged(proportions(posterior.topic_counts, empty_mix))


def assignment_covariance(posterior: Posterior) -> Float[Array, "documents topics topics"] | None:
    if posterior.second_moment is None:
        return None
    counts = posterior.topic_counts
    spread = jax.vmap(jax.vmap(jnp.diag))(counts) - posterior.second_moment
    weight = jax.nn.softmax(posterior.bounds) / jnp.maximum(counts.sum(-1), 1) ** 2
    return (weight[..., None, None] * spread).sum(1)


def topic_scaling(topics: Float[Array, "documents _"], task: Task, root: bool) -> Scaling:
    batch = task.batch
    features = topic_features(topics, root)
    mean = batch.mean(features)
    variances, factors = batch.mean((features - mean) ** 2), 1.0
    if not root and task.leading_preparation.weighting is not None:
        factors = (variances / (variances.mean() + 1e-12) + 0.01) ** (
            -_STANDARDISING_POWER * task.leading_preparation.is_tfidf
        )
    # Early mixes barely differ, and their noise should not be blown up.
    scale = factors * ((factors**2 * variances).sum() + 1e-3) ** -0.5
    return Scaling(mean, scale * task.topic_scale)


def view(
    batch: Batch, topics: Array, bounds: Array, scaling: Scaling, root: bool, covariance: Array | None = None
) -> Documents:
    labels, tags, targets = (kind.for_heads(batch.responses[name]) for name, kind in RESPONSES.items())
    sure = (batch.tags != UNSURE).astype(float)
    return Documents(
        topics, bounds, covariance, batch.features, labels, tags, targets, batch.num_classes, scaling, root, sure
    )


def has_duals(head: Head) -> TypeGuard[Hinge]:
    """The dual solver knows our hinge's program. A hinge with another is a head like any other."""
    return isinstance(head, Hinge) and not overrides(head, "__call__")


def start_head(head: Head, documents: Documents, batch: Batch, key: Array | None = None) -> HeadFit:
    if has_duals(head):
        offsets = jnp.zeros_like(head.resting_duals(documents))
        size = batch.total((batch.weights(head.predicts) > 0).sum()) + 1.0
        curvature = jnp.full(offsets.shape[1:] if head.separable else (), size, float)
        return HeadFit({"weights": head.zero_weights(documents)}, curvature, offsets)
    return HeadFit(tracing.params_of(trace_head(head, {}, documents, key)[1]), None, None)


def head_sites(model: TopicModel, state: State, documents: Documents) -> tuple[Sites, ...]:
    """The values of each head's parameter sites, a hinge's duals among them."""
    return tuple(
        params | ({"duals": head.resting_duals(documents) + duals} if has_duals(head) and duals is not None else {})
        for head, params, duals in zip(model.heads, state.shared.heads, state.local.duals, strict=True)
    )


def scoped_sites(model: TopicModel, state: State, documents: Documents) -> Sites:
    """`head_sites` under their names in the whole NumPyro model."""
    sites = enumerate(head_sites(model, state, documents))
    return {f"head_{index}/{name}": value for index, values in sites for name, value in values.items()}


def fit_heads(task: Task, state: State, documents: Documents, steps: int, gap: ArrayLike | None) -> list[HeadFit]:
    """Continues from the heads in `state`: to the `gap`, or without one for the few steps of an iteration."""
    parts = zip(task.model.heads, state.shared.heads, state.shared.solvers, state.local.duals, strict=True)
    return [
        fit_head(head, HeadFit(params, solver, duals), documents, task.batch, steps, gap)
        for head, params, solver, duals in parts
    ]


def update_heads(
    task: Task, state: State, steps: int, covariance: Array | None = None, root: bool = False
) -> tuple[State, tuple[Array, Array], ArrayLike]:
    """Improves the heads on the state's topics and bounds. Also gives the undamped tilt, dual weights and loss."""
    model, batch, local = task.model, task.batch, state.local
    if not model.heads:
        return state, (local.tilt, local.dual_weights), 0.0
    scaling = topic_scaling(local.topics, task, root)
    documents = view(batch, local.topics, local.bounds, scaling, root, covariance)
    params, solvers, duals, losses, _ = zip(*fit_heads(task, state, documents, steps, None), strict=True)
    state = state.with_shared(heads=params, solvers=solvers, topic_scaling=scaling).with_local(duals=duals)
    sites = tuple(
        own | ({"weights": head._for_tilt(own["weights"])} if has_duals(head) else {})
        for head, own in zip(model.heads, head_sites(model, state, documents), strict=True)
    )
    return state, factor_gradients(model, sites, documents, batch), sum(losses)


def fit_head(
    head: Head, fit: HeadFit, documents: Documents, batch: Batch, steps: int, gap: ArrayLike | None
) -> HeadFit:
    if has_duals(head):
        return _fit_hinge(head, fit, documents, batch, steps, gap)
    return _fit_by_gradient(head, fit, documents, batch, jnp.minimum(steps, _MOST_ADAM_STEPS))


def hinge_problem(head: Hinge, documents: Documents, batch: Batch) -> Problem:
    return Problem(
        violations=lambda weights: head.violations(head.scores(weights, documents), documents),
        zero_weights=head.zero_weights(documents),
        cost=head.C * head.importance(documents) * batch.weights(head.predicts),
        softness=head.softness,
        resting=head.resting_duals(documents),
        on_simplex=head.on_simplex,
        separable=head.separable,
        total=batch.total,
        is_rounded=bool(head._is_rounded),
    )


def _fit_hinge(
    head: Hinge, fit: HeadFit, documents: Documents, batch: Batch, steps: int, gap: ArrayLike | None
) -> HeadFit:
    """A rounded hinge is solved to a `gap` by conjugate gradients. The dual solver takes a sharp one, and the few steps
    of an iteration. Both are compiled only if the softness is traced.
    """
    problem, descent = hinge_problem(head, documents, batch), None
    size = head.C * batch.size(head.predicts)
    if gap is not None and head._is_rounded is not False:
        descent = descend(problem, fit.params["weights"], preconditioner(problem, documents), steps, gap)
        if head._is_rounded:
            return HeadFit(
                {"weights": descent.weights}, fit.solver, descent.offsets, descent.objective.sum() / size, descent.gap()
            )
    assert fit.duals is not None and fit.solver is not None
    solution = solve_dual(problem, fit.duals, fit.solver, steps, _GAP_WITHIN_LOOP if gap is None else gap, descent)
    return HeadFit(
        {"weights": solution.weights}, solution.curvature, solution.offsets, solution.objective / size, solution.gap
    )


def _fit_by_gradient(head: Head, fit: HeadFit, documents: Documents, batch: Batch, steps: Any) -> HeadFit:
    maps = tracing.constraint_maps(trace_head(head, fit.params, documents)[1])
    weights, size = batch.weights(head.predicts), batch.size(head.predicts)

    def objective(free: Sites) -> Array:
        return log_factor(head, tracing.constrain(maps, free), documents, batch, weights) / size

    def step(taken: Array, ascent: Ascent) -> Ascent:
        return ascent.step(batch.total(jax.grad(objective)(ascent.free)), taken, _ADAM_RATE * cosine(taken, steps))

    free = tracing.unconstrain(maps, fit.params)
    if free:
        free = jax.lax.fori_loop(0, steps, step, Ascent.at(free)).free
    return HeadFit(tracing.constrain(maps, free), None, None, -batch.total(objective(free)))


def predictions(model: TopicModel, params: tuple[Sites, ...], documents: Documents) -> dict[str, Array]:
    """Each head's scores, by what it predicts."""
    heads = zip(model.heads, params, strict=True)
    return {head.predicts: trace_head(head, sites, documents)[0] for head, sites in heads if head.predicts}
