"""The guide q(y) of the documents that have no label.

Its logits blend two opinions. One is a linear model of the labelled documents and the seed words. The other is a
mixture with one distribution of tokens for each class, which EM fits to all documents. `trust` is the mixture's part.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax.inference._batch import Batch
from mmjax.inference._heads.calibration import fit_temperature, tempered
from mmjax.inference._latent.summaries import Centred, Scores, ridge_scores, standardised
from mmjax.inference._tokens.interface import TokenKind

_TRUSTS = 0.0, 0.5, 0.9
# A few labels say little, so leaving the mixture out must win by a whole document.
_HEAD_START = -1.0, 0.0, 0.0
_FOLDS = 4
_ROUNDS = 8
_TEMPERATURE = 0.5
# Of a class's share in its prior. Without any, small classes would take the edges of a large one.
_POWER_OF_SHARES = 0.3
# In the mixture's M-step.
_WEIGHT_OF_A_LABEL = 3.0
# A class's seed words count as so many labelled documents.
_WEIGHT_OF_SEED_WORDS = 5.0


def _mixed(
    views: Sequence[tuple[TokenKind, Centred]], start: Scores, truth: Scores, known: Array, trust: Array, batch: Batch
) -> Scores:
    def em_round(_: int, scores: Scores) -> Scores:
        shares = jnp.where(known[:, None], _WEIGHT_OF_A_LABEL * truth, jax.nn.softmax(scores / _TEMPERATURE))
        shares *= batch.weight[:, None]
        sizes = batch.total(shares.sum(0))
        by_view = [
            kind.mixture_scores(own.rows, batch.total(own.rows.transposed_dot(shares)), sizes, own.mean)
            for kind, own in views
        ]
        mixture = standardised(jnp.stack([standardised(each, batch) for each in by_view]).sum(0), batch)
        prior = _TEMPERATURE * _POWER_OF_SHARES * jnp.log(sizes + 1)
        return standardised(trust * mixture + (1 - trust) * start, batch) + prior - prior.mean()

    return jax.lax.fori_loop(0, _ROUNDS, em_round, start)


def _stratified_folds(batch: Batch) -> Int[Array, "documents"]:
    """Each class's documents take turns, so that a fold holds out few of its labels. Equal documents share one."""
    labels = jnp.where(batch.weights("labels") > 0, batch.labels, batch.num_classes)
    by_group = jnp.full(len(batch) * batch.num_shards(), batch.num_classes).at[batch.group].min(labels)
    return batch.minimum(by_group).argsort().argsort()[batch.group] % _FOLDS


def label_guide(
    views: Sequence[tuple[TokenKind, Centred]], features: Sequence[Centred], matches: Scores | None, batch: Batch
) -> tuple[Float[Array, "documents classes"], Float[Array, ""]]:
    """Each document's probabilities, and the trust. Both are set by cross-validation on the labelled documents."""
    truth, weights = jax.nn.one_hot(batch.labels, batch.num_classes), batch.weights("labels")
    folds, inputs = _stratified_folds(batch), [*(own for _, own in views), *features]

    def linear(weights: Array) -> Scores:
        scores = standardised(ridge_scores(inputs, truth, weights, batch), batch)
        if matches is None:
            return scores
        for_each_class = batch.total(weights.sum()) / batch.num_classes
        return standardised(for_each_class * scores + _WEIGHT_OF_SEED_WORDS * standardised(matches, batch), batch)

    def fill(fold: Array, held_out: Array) -> Array:
        """The last turn holds nothing out, and scores the unlabelled documents."""
        rest = weights * (folds != fold)
        start = linear(rest)
        mixed = jax.lax.map(lambda trust: _mixed(views, start, truth, rest > 0, trust, batch), jnp.array(_TRUSTS[1:]))
        is_filled = jnp.where(weights > 0, folds == fold, fold == _FOLDS)
        return jnp.where(is_filled[:, None], jnp.concatenate([start[None], mixed]), held_out)

    scores = jax.lax.fori_loop(0, _FOLDS + 1, fill, jnp.zeros((len(_TRUSTS), *truth.shape)))
    # A class whose labels all lie in one fold cannot be found without them.
    by_fold = batch.total((jax.nn.one_hot(folds, _FOLDS) * weights[:, None]).T @ truth)
    is_judged = (weights > 0) & (((by_fold.sum(0) - by_fold)[folds, batch.labels] > 0) | (matches is not None))
    # Users often label as many of each class, whatever its size. A class's mistakes count by its estimated size.
    estimated = batch.mean(jax.nn.one_hot(scores[0].argmax(-1), batch.num_classes))
    judged, size = weights * is_judged, batch.total(weights @ is_judged)
    judged *= (size * estimated / batch.total(judged @ truth).clip(1e-6))[batch.labels]
    hits = batch.total((jax.nn.softmax(4 * scores) * truth).sum(-1) @ judged)
    chosen = jnp.where(batch.total(weights.sum()) > 0, (hits + jnp.array(_HEAD_START)).argmax(), len(_TRUSTS) - 1)
    scores = scores[chosen]
    logits = jnp.where(size > 0, tempered(scores, *fit_temperature(scores, batch, is_judged)), scores / _TEMPERATURE)
    return jnp.where(weights[:, None] > 0, truth, jax.nn.softmax(logits)), jnp.asarray(_TRUSTS)[chosen]
