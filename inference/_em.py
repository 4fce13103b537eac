"""The local step and the global step. The latter reads nothing but the statistics that `e_step` gathers."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax._cpu_forms import apart, largest
from mmjax._data.views import Views
from mmjax._loops import while_loop
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._kernels.dense import PerTopic
from mmjax.inference._reading.program import Known, Program
from mmjax.inference._tokens.updates import Adjustment, Assignments
from mmjax.inference._tracing import Sites
from mmjax.inference._updates.mix import MixUpdates

# No topic's weight in φ falls below exp of this, so that no token is left without a topic.
_LOWEST_LOGIT = -35.0
INNER_TOLERANCE = 1e-3


class Statistics(eqx.Module):
    """Sums over documents, which add up over shards and mini-batches. `prior` is empty without a closed form."""

    prior: Sites
    views: dict[str, Any]


class Expectations(eqx.Module):
    """The expectations that are kept for each of this shard's documents, and not summed.

    `weighted_e` is exp(E log θ) times the document's weight, from which leave-one-out recovers what it added.
    """

    prior: Sites
    assignments: Mapping[str, Assignments | None]
    weighted_e: PerTopic | None = None


class Posterior(eqx.Module):
    """Each document's guide, expected topic counts and bound under each category. `logits` gave those counts."""

    guide: Sites
    topic_counts: Float[Array, "documents categories topics"]
    bounds: Float[Array, "documents categories"]
    second_moment: Float[Array, "documents categories topics topics"] | None
    logits: PerTopic

    def averaged(self, values: PerTopic) -> Float[Array, "documents topics"]:
        """The mean over the categories, each weighted by the exponential of its bound."""
        if self.bounds.shape[1] == 1:
            return values[:, 0]
        return (jax.nn.softmax(self.bounds)[..., None] * values).sum(1)


def clipped_logits(logits: PerTopic) -> PerTopic:
    logits = apart(logits)
    return jnp.maximum(logits - largest(logits), _LOWEST_LOGIT)


def over_views(terms: Iterable[Any]) -> Any:
    return functools.reduce(jnp.add, terms)


class _Step(NamedTuple):
    """φ = `e` · β / `norms` with e = exp(`logits`) (equation 4), its `counts`, and the `guide` that they lead to."""

    guide: Sites
    logits: PerTopic
    e: PerTopic
    norms: dict[str, Array]
    counts: PerTopic


def _settle(
    mix: MixUpdates,
    kernels: dict[str, Any],
    guide: Sites,
    tilt: Any,
    steps: Any,
    tolerance: ArrayLike | None,
    length: Any,
) -> _Step:
    """Alternates φ and the prior's guide, and gives the last step, which is in the loop so as to be compiled once.

    A document that has converged is frozen until that last step, so its result does not depend on the others in
    its block. With a `length`, the loop has that many turns whatever the `steps`.
    """

    def all_norms(e: PerTopic) -> dict[str, Array]:
        return {name: kernel.norms(e) for name, kernel in kernels.items()}

    def turn(carry: Any) -> Any:
        index, old, moving, _ = carry
        logits = clipped_logits(mix.logits(old.guide) + tilt)
        e = apart(jnp.exp(logits))
        norms = all_norms(e)
        counts = over_views(kernel.topic_counts(e, norms[name]) for name, kernel in kernels.items())
        moving &= index + 1 < steps
        is_last = ~moving.any() if length is None else index + 1 == length
        keep = functools.partial(jnp.where, (moving | is_last)[..., None])
        guide = jax.tree.map(keep, mix.update(old.guide, counts), old.guide)
        if tolerance is not None:
            moving &= (jnp.abs(counts - old.counts) - 2 * tolerance * counts).sum(-1) > 0
        return index + 1, _Step(guide, logits, e, norms, counts), moving, is_last

    zero = jnp.zeros_like(mix.logits(guide))
    first = _Step(guide, zero, zero, jax.tree.map(jnp.zeros_like, jax.eval_shape(all_norms, zero)), zero)
    start = 0, first, jnp.ones(zero.shape[:2], bool), False
    if length is not None:
        # Unrolling avoids differentiating the first step with respect to the guide.
        return jax.lax.fori_loop(0, length, lambda _, carry: turn(carry), start, unroll=length <= 2)[1]
    return while_loop(lambda carry: ~carry[3], turn, start)[1]


class Pass(NamedTuple):
    """One way to infer the documents. Given `weights`, it also gathers this shard's statistics."""

    tilt: Float[Array, "documents topics"] | None = None
    weights: Float[Array, "documents categories"] | None = None
    adjustments: dict[str, Adjustment] | None = None
    second_moment: bool = False


PLAIN_PASS = Pass()


def e_steps(
    program: Program,
    params: Sites,
    batch: Batch,
    steps: Any,
    passes: Sequence[Pass],
    tolerance: ArrayLike | None = INNER_TOLERANCE,
    *,
    guide: Sites | None = None,
    unrolled: int | None = None,
) -> list[tuple[Posterior, Any]]:
    """Infers every document under every category. The passes visit a block together, and so share its likelihoods.

    With a fixed number of `unrolled` steps, of which those past `steps` are idle, it can be differentiated.
    """
    mix = program.mix(params, batch.covariates)
    views = {name: program.view(name).updates(params) for name, _ in batch.views.items()}
    # A single step needs no loop, and without one the compiler can drop what is not read.
    length = 1 if isinstance(steps, int) and steps == 1 else unrolled

    def infer(how: Pass, totals: Any, blocks: Views, rows: Any, guide: Sites, adjusted: Any) -> tuple[Any, Any]:
        kernels = {
            name: view.kernel(blocks[name]) if name not in adjusted else adjusted[name](view, blocks[name])
            for name, view in views.items()
        }
        tilt = 0.0 if how.tilt is None else how.tilt[:, None]
        guide, logits, e, norms, counts = _settle(mix.at(rows), kernels, guide, tilt, steps, tolerance, length)
        # E log p(w | z) + H(q(z)), since log φ = logits + log β - log norm.
        words = over_views(kernels[name].log_norm(norms[name]) for name in views) - (counts * logits).sum(-1)
        moment = (
            over_views(kernels[name].second_moment(e, norms[name]) for name in views) if how.second_moment else None
        )
        weighted: Any = None if how.weights is None else e * how.weights[..., None]
        totals, assignments = dict(totals), {}
        for name, view in views.items() if weighted is not None else ():
            totals[name], assignments[name] = view.collect(
                totals[name], blocks[name], kernels[name], weighted, norms[name]
            )
        return totals, ((Posterior(guide, counts, words, moment, logits), weighted), assignments)

    def visit(totals: tuple[Any, ...], item: Any) -> Any:
        (blocks, rows, guide, inputs), found = item, []
        for how, total, (tilt, weights, own) in zip(passes, totals, inputs, strict=True):
            adjusted = {
                name: functools.partial(each.kernel, own[name]) for name, each in (how.adjustments or {}).items()
            }
            found.append(infer(how._replace(tilt=tilt, weights=weights), total, blocks, rows, guide, adjusted))
        return tuple(zip(*found, strict=True))

    def completed(how: Pass, totals: Any, found: Any) -> tuple[Posterior, Any]:
        (posterior, weighted_e), assignments = by_slot(found[0]), found[1]
        offset = over_views(view.offset(batch.views[name]) for name, view in views.items())
        bounds = posterior.bounds + mix.bound(posterior.guide, posterior.topic_counts) + offset
        posterior = eqx.tree_at(lambda p: p.bounds, posterior, bounds)
        if how.weights is None:
            return posterior, None
        on_prior = program.prior_statistics(mix, posterior.guide, how.weights, batch.covariates)
        summed, kept = (on_prior, {}) if program.recipe.closed_prior else ({}, on_prior)
        on_views = {name: view.statistics(totals[name]) for name, view in views.items()}
        return posterior, (Statistics(summed, on_views), Expectations(kept, assignments, weighted_e))

    guide = mix.start(batch.lengths) if guide is None else guide
    inputs = [(*how[:2], {name: each.by_document for name, each in (how.adjustments or {}).items()}) for how in passes]
    items = batch.views, *batch.by_block((mix.own_rows(), guide, inputs))
    totals = tuple({name: view.zero() for name, view in views.items() if how.weights is not None} for how in passes)
    return list(map(completed, passes, *jax.lax.scan(jax.checkpoint(visit) if unrolled else visit, totals, items)))


def e_step(
    program: Program,
    params: Sites,
    batch: Batch,
    steps: Any,
    tolerance: ArrayLike | None = INNER_TOLERANCE,
    how: Pass = PLAIN_PASS,
    **options: Any,
) -> tuple[Posterior, Any]:
    """One pass, with the keywords of `e_steps`."""
    return e_steps(program, params, batch, steps, [how], tolerance, **options)[0]


def m_step(program: Program, params: Sites, statistics: Statistics, known: Known) -> Sites:
    """Updates the parameters that have a closed form."""
    params = params | program.best_prior(params, statistics.prior)
    for name, view in program.views.items():
        params |= view.best_params(statistics.views[name], known[name]) if view.recipe.closed_topics else {}
    return params


def plain_em(
    program: Program,
    params: Sites,
    batch: Batch,
    known: Known,
    iterations: Any,
    steps: Any,
    tolerance: Any,
) -> Sites:
    """Closed-form iterations without heads or categories, each from fresh guides."""

    def iterate(_: int, params: Sites) -> Sites:
        statistics = e_step(program, params, batch, steps, tolerance, Pass(weights=batch.weight[:, None]))[1][0]
        return m_step(program, params, batch.total(statistics), known)

    return jax.lax.fori_loop(0, iterations, iterate, params)
