"""The local step and the global step. The latter reads nothing but the statistics that `e_step` gathers."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from mmjax._cpu_forms import apart, largest
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._kernels.dense import PerTopic, WordTopic
from mmjax.inference._updates.mix import MixUpdates
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tokens import Assignments
from mmjax.inference._updates.tracing import Sites

# No topic's weight in φ falls below exp of this, so that no token is left without a topic.
_LOWEST_LOGIT = -35.0
INNER_TOLERANCE = 1e-3


class Statistics(eqx.Module):
    """Sums over documents, which add up over shards and mini-batches. `prior` is empty without a closed form."""

    prior: Sites
    word_topic: WordTopic | None


class Expectations(eqx.Module):
    """What Optax needs beside the sums. It stays with this shard's documents."""

    prior: Sites
    assignments: Assignments | None


class Posterior(eqx.Module):
    """Each document's guide, expected topic counts and bound under each category."""

    guide: Sites
    topic_counts: Float[Array, "documents categories topics"]
    bounds: Float[Array, "documents categories"]
    second_moment: Float[Array, "documents categories topics topics"] | None = None

    def averaged(self, values: PerTopic) -> Float[Array, "documents topics"]:
        """The mean over the categories, each weighted by the exponential of its bound."""
        if self.bounds.shape[1] == 1:
            return values[:, 0]
        return (jax.nn.softmax(self.bounds)[..., None] * values).sum(1)


def clipped_logits(logits: PerTopic) -> PerTopic:
    logits = apart(logits)
    return jnp.maximum(logits - largest(logits), _LOWEST_LOGIT)


class _Step(NamedTuple):
    """φ = `e` · β / `norms` with e = exp(`logits`) (equation 4), its `counts`, and the `guide` that they lead to."""

    guide: Sites
    logits: PerTopic
    e: PerTopic
    norms: Array
    counts: PerTopic


def _settle(
    mix: MixUpdates, kernel: Any, guide: Sites, tilt: Any, steps: Any, tolerance: ArrayLike | None, length: Any
) -> _Step:
    """Alternates φ and the prior's guide, and gives the last step, which is in the loop so as to be compiled once.

    A document waits for that step from when its own movement ends, so its result does not depend on the others in
    its block. With a `length`, the loop has that many turns whatever the `steps`.
    """

    def turn(carry: Any) -> Any:
        index, old, moving, _ = carry
        logits = clipped_logits(mix.logits(old.guide) + tilt)
        e = apart(jnp.exp(logits))
        norms = kernel.norms(e)
        counts = kernel.topic_counts(e, norms)
        moving &= index + 1 < steps
        is_last = ~moving.any() if length is None else index + 1 == length
        keep = partial(jnp.where, (moving | is_last)[..., None])
        guide = jax.tree.map(keep, mix.update(old.guide, counts), old.guide)
        if tolerance is not None:
            moving &= (jnp.abs(counts - old.counts) - 2 * tolerance * counts).sum(-1) > 0
        return index + 1, _Step(guide, logits, e, norms, counts), moving, is_last

    zero = jnp.zeros_like(mix.logits(guide))
    first = _Step(guide, zero, zero, jnp.zeros_like(jax.eval_shape(kernel.norms, zero)), zero)
    start = 0, first, jnp.ones(zero.shape[:2], bool), False
    if length is not None:
        # Laid out, the first turn needs no derivative by its guide.
        return jax.lax.fori_loop(0, length, lambda _, carry: turn(carry), start, unroll=length <= 2)[1]
    return jax.lax.while_loop(lambda carry: ~carry[3], turn, start)[1]


class Pass(NamedTuple):
    """One way to infer the documents. Given `weights`, it also gathers this shard's statistics."""

    tilt: Float[Array, "documents topics"] | None = None
    weights: Float[Array, "documents categories"] | None = None
    use_objects: bool = False
    second_moment: bool = False


_PLAIN = Pass()


def e_steps(
    program: Program,
    params: Sites,
    batch: Batch,
    steps: Any,
    passes: Sequence[Pass],
    tolerance: ArrayLike | None = INNER_TOLERANCE,
    *,
    guide: Sites | None = None,
    differentiable: bool = False,
    limit: Any = None,
) -> list[tuple[Posterior, Any]]:
    """Infers every document under every category. The passes visit a block together, and so share its likelihoods.

    A `differentiable` step gives the same result, but goes on idly after all documents have settled.
    `limit` lowers the `steps`, and may be traced even then.
    """
    mix, tokens = program.mix(params, batch.covariates), program.tokens(params)
    taken = steps if limit is None else jnp.minimum(steps, limit)
    # Of a single step without a loop, compiled code keeps only what is read.
    length = steps if differentiable or (isinstance(steps, int) and steps == 1) else None

    def infer(how: Pass, total: WordTopic | None, block: Any, rows: Any, guide: Sites) -> tuple[WordTopic | None, Any]:
        own, tilt = mix.at(rows), 0.0 if how.tilt is None else how.tilt[:, None]
        kernel = tokens.kernel(block, how.use_objects)
        guide, logits, e, norms, counts = _settle(own, kernel, guide, tilt, taken, tolerance, length)
        # E log p(w | z) + H(q(z)), since log φ = logits + log β - log norm.
        words = kernel.log_norm(norms) - (counts * logits).sum(-1)
        moment, assignments = kernel.second_moment(e, norms) if how.second_moment else None, None
        if how.weights is not None:
            total, assignments = tokens.collect(total, block, kernel, e * how.weights[..., None], norms)
        return total, (Posterior(guide, counts, words, moment), assignments)

    def visit(totals: tuple[Any, ...], item: Any) -> Any:
        *shared, inputs = item
        found = (
            infer(how._replace(tilt=tilt, weights=weights), total, *shared)
            for how, total, (tilt, weights) in zip(passes, totals, inputs, strict=True)
        )
        return tuple(zip(*found, strict=True))

    def completed(how: Pass, total: WordTopic | None, found: Any) -> tuple[Posterior, Any]:
        posterior, assignments = by_slot(found[0]), found[1]
        bounds = posterior.bounds + mix.bound(posterior.guide, posterior.topic_counts) + tokens.offset(batch.blocks)
        posterior = eqx.tree_at(lambda p: p.bounds, posterior, bounds)
        if how.weights is None:
            return posterior, None
        on_prior = mix.statistics(posterior.guide, how.weights) if program.recipe.prior_params else {}
        summed, kept = (on_prior, {}) if program.recipe.closed_prior else ({}, on_prior)
        return posterior, (Statistics(summed, tokens.word_counts(total)), Expectations(kept, assignments))

    guide = mix.start(batch.lengths) if guide is None else guide
    items = batch.blocks, *batch.by_block((mix.own_rows(), guide, [(how.tilt, how.weights) for how in passes]))
    totals = tuple(None if how.weights is None else tokens.zero_counts() for how in passes)
    return list(
        map(completed, passes, *jax.lax.scan(jax.checkpoint(visit) if differentiable else visit, totals, items))
    )


def e_step(
    program: Program,
    params: Sites,
    batch: Batch,
    steps: Any,
    tolerance: ArrayLike | None = INNER_TOLERANCE,
    how: Pass = _PLAIN,
    **options: Any,
) -> tuple[Posterior, Any]:
    """One pass, with the keywords of `e_steps`."""
    return e_steps(program, params, batch, steps, [how], tolerance, **options)[0]


def m_step(program: Program, params: Sites, statistics: Statistics, known: Bool[Array, "words"]) -> Sites:
    """Updates the parameters that have a closed form."""
    topics = program.best_topics(statistics.word_topic, known) if program.recipe.closed_topics else {}
    return params | program.best_prior(params, statistics.prior) | topics


def plain_em(
    program: Program,
    params: Sites,
    batch: Batch,
    known: Bool[Array, "words"],
    iterations: Any,
    steps: Any,
    tolerance: Any,
) -> Sites:
    """Closed-form iterations without heads or categories, each from fresh guides."""

    def iterate(_: int, params: Sites) -> Sites:
        statistics = e_step(program, params, batch, steps, tolerance, Pass(weights=batch.weight[:, None]))[1][0]
        return m_step(program, params, batch.total(statistics), known)

    return jax.lax.fori_loop(0, iterations, iterate, params)
