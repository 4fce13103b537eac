"""Coordinate ascent: a local step, a global step and a dual step in each iteration."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from mmjax._data.views import Views
from mmjax._errors import InputError
from mmjax._loops import select
from mmjax.inference import _em as em
from mmjax.inference._batch import Batch
from mmjax.inference._defaults import Settings, general_row
from mmjax.inference._gradient_step import ascend, start_ascent
from mmjax.inference._heads import solving as heads
from mmjax.inference._methods.cross_fitting import cross_fitted_bounds
from mmjax.inference._methods.interface import HeldOut, Info, Loop, Method, Number, count_field, number_field
from mmjax.inference._methods.leave_one_out import Contribution, leaving_out, topic_totals, views_to_leave_out_of
from mmjax.inference._reading.program import Program
from mmjax.inference._reading.reading import read_program
from mmjax.inference._state import Local, State, Task
from mmjax.inference._tokens.updates import Adjustment
from mmjax.inference._tokens.words import WordKind
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.ascent import Ascent
from mmjax.models import Dirichlet, TopicModel
from mmjax.models._confinement import Confinement


class _Kept(NamedTuple):
    """`warm` says whether each document continues from its last guide.

    For leave-one-out, `before` has the topics before the last M-step, and `sizes` each topic's total of tokens.
    """

    warm: Bool[Array, ""]
    ascent: Ascent
    before: Sites
    sizes: dict[str, Float[Array, "topics"]]


def _own_category(model: TopicModel, batch: Batch, bounds: Array) -> Float[Array, "documents categories"]:
    """Y, or the posterior over the categories where there is no label."""
    if not model.prior.has_categories:
        return jnp.ones((len(batch), 1))
    known = jax.nn.one_hot(batch.labels, batch.num_classes)
    return jnp.where(batch.labels[:, None] >= 0, known, jax.nn.softmax(bounds))


def _limited(own: Array, dual: Array, batch: Batch) -> Float[Array, "documents categories"]:
    """Scales the negative dual weights down where they would cancel more than half of a category."""
    positive, negative = batch.total(((own + jnp.maximum(dual, 0)).sum(0), jnp.maximum(-dual, 0).sum(0)))
    return jnp.where(dual < 0, dual * jnp.minimum(1, positive / (2 * negative + 1e-30)), dual)


def confining(confinements: dict[str, Confinement]) -> dict[str, Adjustment]:
    def kernel(confinement: Confinement, updates: Any, block: Any) -> Any:
        return updates.kernel(block, confinement(block))

    return {name: Adjustment(confinement, kernel) for name, confinement in confinements.items()}


def weighted_e_step(
    task: Task, params: Sites, local: Local, guide: Sites, steps: Any
) -> tuple[em.Posterior, Any, Array]:
    """The posterior that heads see, and this shard's statistics and bound, weighted by Y + (C/λ)(Y - Ŷ)."""
    model, batch = task.model, task.batch
    category, weight = _own_category(model, batch, local.bounds), batch.weight[:, None]
    own = weight * category
    dual = _limited(own, weight * local.dual_weights, batch) if model.prior.has_categories else 0 * own
    second_moment = any(head.needs_covariance for head in model.heads)
    infer = partial(em.e_steps, task.program, params, batch, steps, guide=guide)
    if confinements := task.program.confinements(batch):
        # As in the program, the heads see the documents without the confinement, which new ones will not have.
        free = em.Pass(local.tilt, dual if model.prior.has_categories else None, second_moment=second_moment)
        (posterior, of_heads), (confined, gathered) = infer([free, em.Pass(local.tilt, own, confining(confinements))])
        gathered, bounds = gathered if of_heads is None else jax.tree.map(jnp.add, gathered, of_heads), confined.bounds
    else:
        ((posterior, gathered),) = infer([em.Pass(local.tilt, own + dual, second_moment=second_moment)])
        bounds = posterior.bounds
    return posterior, gathered, (own * bounds - jax.scipy.special.xlogy(own, category)).sum()


def code_names(model: TopicModel) -> str:
    return (
        f"{type(model.prior).__name__} with {' and '.join(type(each).__name__ for each in model._emissions.values())}"
    )


def with_memory(task: Task, statistics: em.Statistics) -> em.Statistics:
    return statistics if task.memory is None else jax.tree.map(jnp.add, statistics, task.memory)


def _require_local_updates(method: Method, program: Program) -> None:
    if program.recipe.mix == "other":
        raise InputError(
            f"{type(method).__name__} needs a Dirichlet mix or the softmax of normal logits, with a free guide of "
            f"that family, and {code_names(program.model)} has neither. "
            "Use method='svi'."
        )


def require_closed_form(method: Method, program: Program) -> None:
    _require_local_updates(method, program)
    recipe = program.recipe
    if recipe.learned or not recipe.closed_topics:
        raise InputError(
            f"{type(method).__name__} needs closed-form updates, and there are none for "
            f"{', '.join(map(repr, recipe.learned)) or code_names(program.model)}. Use method='coordinate'."
        )


class CoordinateAscent(Method):
    """Variational EM with dual updates, as in both papers.

    Attributes:
        inner_steps: The most updates of a document's guide in one iteration.
        dual_steps: The most steps of each head's solver in one iteration.
        damping: The share of the new tilt that each iteration takes. Without it, tilt and duals oscillate.
        gradient_steps: Adam's steps in one iteration, for parameters of your own that have no closed form.
        learning_rate: The size of those steps.
    """

    inner_steps: int = count_field("inner_steps")
    dual_steps: int = count_field("dual_steps")
    damping: Number = number_field("damping")
    gradient_steps: int = count_field("gradient_steps")
    learning_rate: Number = number_field("learning_rate")

    def _defaults(self, program: Program, row: Settings, is_tfidf: ArrayLike) -> Settings:
        """A row's few iterations are enough where the start is nearly the end, which holds only of β."""
        has_far_to_go = program.recipe.learned or (program.recipe.prior_params and not program.model._responses())
        return row._replace(iterations=general_row(program.model).iterations) if has_far_to_go else row

    def _check(self, program: Program, views: Views) -> None:
        _require_local_updates(self, program)

    def _starts_from_lda(self, task: Task) -> bool:
        """A CTM does. From random topics, μ and Σ would starve most of them before they form."""
        model, recipe = task.model, task.program.recipe
        are_words = all(view.kind is WordKind and view.closed_topics for view in recipe.views)
        return recipe.mix == "normal" and are_words and not model.heads and not model.prior.has_categories

    def _iterates_to_start(self, task: Task) -> bool:
        return self._starts_from_lda(task) or not task.program.recipe.closed_topics

    def _warmed_up(self, task: Task, params: Sites) -> Sites:
        if not self._starts_from_lda(task):
            return params
        segments = {view.name: view.segments for view in task.program.recipe.views}
        prior = Dirichlet(task.model.num_topics, Settings().alpha)
        lda = read_program(TopicModel(prior, task.model.emission), segments, 0)
        batch, known = dataclasses.replace(task.batch, covariates=None), task.preparation.known_words
        return em.plain_em(lda, params, batch, known, self.iterations, self.inner_steps, em.INNER_TOLERANCE)

    def _left_out(self, task: Task) -> dict[str, WordKind]:
        return views_to_leave_out_of(task)

    def _start(self, task: Task, state: State) -> State:
        params, views = state.shared.params, self._left_out(task)
        before = {site: params[site] for view in views.values() for site in view.recipe.params}
        sizes = dict.fromkeys(views, jnp.ones(task.model.num_topics))
        kept = _Kept(jnp.asarray(task.continues_guides), start_ascent(task, params), before, sizes)
        return state.with_shared(kept=kept).with_local(kept=0 * state.local.topics[:, None] if views else None)

    def _adjustments(self, task: Task, state: State) -> dict[str, Adjustment]:
        """Leave-one-out, where the views allow it. Duplicates are left out together."""
        if not (views := self._left_out(task)):
            return {}
        batch, kept, params, known = task.batch, state.shared.kept, state.shared.params, task.preparation.known_words
        copies = batch.total(jnp.zeros(len(batch) * batch.num_shards()).at[batch.group].add(batch.weight))
        own = Contribution(state.local.kept, copies[batch.group])
        return {
            name: leaving_out(view, params | kept.before, params, kept.sizes[name], known[name], own)
            for name, view in views.items()
        }

    def _forgetting(self, loop: Loop, task: Task, state: State) -> State:
        """An M-step in closed form reads only the documents that have weight, so one more iteration is enough."""
        recipe = task.program.recipe
        if not recipe.closed_topics or recipe.learned or task.memory is not None:
            return super()._forgetting(loop, task, state)
        # A state that has converged would take no step. One that has diverged must take none.
        going_on = state.with_shared(converged=state.shared.diverged)
        return loop.run(task, dataclasses.replace(self, dual_steps=1), going_on, 1)

    def _held_out(self, loop: Loop, task: Task, state: State, rest: Task | None) -> HeldOut:
        """Leave-one-out, and cross-fitting of the scene model's bounds, hold every document out at once."""
        cross_fits = task.model.refit and any(
            head.needs_bounds and head._learns_from_bounds for head in task.model.heads
        )
        if not cross_fits and not self._left_out(task):
            return super()._held_out(loop, task, state, rest)
        seen = loop.label_free(task, self, state)
        seen = seen._replace(bounds=cross_fitted_bounds(loop, task, self, state, seen.bounds)) if cross_fits else seen
        return HeldOut(seen, seen, state)

    def _step(self, task: Task, state: State[_Kept, Any]) -> tuple[State, Info]:
        program, batch, shared, local = task.program, task.batch, state.shared, state.local
        known, (warm, ascent, before, sizes) = task.preparation.known_words, shared.kept
        mix = program.mix(shared.params, batch.covariates)
        guide = select(warm, local.guide, mix.start(batch.lengths))
        posterior, (statistics, expectations), bound = weighted_e_step(
            task, shared.params, local, guide, self.inner_steps
        )
        force = jnp.abs(local.tilt).sum() + jnp.abs(local.dual_weights).sum()
        statistics, bound, force = batch.total((statistics, bound, force))
        bound = (bound + program.log_prior(shared.params, known)) / batch.num_tokens()
        statistics, taken = with_memory(task, statistics), shared.iteration * self.gradient_steps
        params = em.m_step(program, shared.params, statistics, known)
        gathered = statistics, expectations
        params, ascent = ascend(task, params, ascent, gathered, taken, self.gradient_steps, self.learning_rate)
        before = {site: shared.params[site] for site in before}
        sizes = {name: topic_totals(statistics.views[name]) for name in sizes}
        new = state.with_shared(params=params, kept=_Kept(warm, ascent, before, sizes))
        new = new.with_local(kept=expectations.weighted_e) if sizes else new
        new, loss = self._dual_step(task, new, posterior, mix.mean_mix(posterior.guide))

        # Without a tilt this is plain EM, whose bound should rise. If restarting the guides lowered it, the step is
        # undone and later ones continue from the last guides, which never lowers it.
        previous = shared.history.bound[-1]
        lost = ~warm & (force == 0) & (shared.iteration > 0) & (bound < previous) & (task.memory is None)
        new = select(lost, state, new)
        new = new.with_shared(kept=new.shared.kept._replace(warm=warm | lost))
        # Adam's steps are short, so its parameters may still be on their way when the mixes have settled.
        is_rising = bool(program.recipe.learned) & (bound - previous > self.tolerance / 10)
        return new, Info(jnp.where(lost, previous, bound), loss, ~lost & ~is_rising)

    def _dual_step(self, task: Task, state: State, posterior: em.Posterior, empty_mix: Array) -> tuple[State, Any]:
        """Updates the heads on the new posterior, and moves the tilt towards their gradient."""
        topics, old = heads.mean_assignment(posterior, empty_mix), state.local
        state = state.with_local(guide=posterior.guide, topics=topics, bounds=posterior.bounds)
        state, (tilt, dual), loss = heads.update_heads(
            task, state, self.dual_steps, heads.assignment_covariance(posterior)
        )
        dual = old.dual_weights + self.damping * (dual - old.dual_weights)
        return state.with_local(tilt=old.tilt + self.damping * (tilt - old.tilt), dual_weights=dual), loss
