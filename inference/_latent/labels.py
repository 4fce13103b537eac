"""The guide q(y) of the documents that have no label.

Its logits blend two models. One is a linear model of the labelled documents and the seed words. The other is a
mixture with one distribution of tokens for each class, which EM fits to all documents. Its weight in the blend is
cross-validated.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax.inference._batch import Batch
from mmjax.inference._heads.calibration import fit_temperature, tempered
from mmjax.inference._latent.summaries import Centred, Scores, Summaries, ridge_scores, standardised

_MIXTURE_WEIGHTS = 0.0, 0.5, 0.9
# Use the mixture unless cross-validation loses a correct prediction by it.
_BONUS = -1.0, 0.0, 0.0
_FOLDS = 4
_ROUNDS = 8
_TEMPERATURE = 0.5
# A class's prior is its share to this power. With a flat prior, small classes would take documents from a large one.
_POWER_OF_SHARES = 0.3
# In the mixture's M-step, a labelled document counts as this many unlabelled ones.
_WEIGHT_OF_A_LABEL = 3.0
# A class's seed words count as so many labelled documents.
_WEIGHT_OF_SEED_WORDS = 5.0


def _mixed(
    views: Sequence[Summaries], start: Scores, truth: Scores, known: Array, share: Array, batch: Batch
) -> Scores:
    def em_round(_: int, scores: Scores) -> Scores:
        shares = jnp.where(known[:, None], _WEIGHT_OF_A_LABEL * truth, jax.nn.softmax(scores / _TEMPERATURE))
        shares *= batch.weight[:, None]
        sizes = batch.total(shares.sum(0))
        by_view = [own.mixture_scores(batch.total(own.rows.transposed_dot(shares)), sizes) for own in views]
        mixture = standardised(jnp.stack([standardised(each, batch) for each in by_view]).sum(0), batch)
        prior = _TEMPERATURE * _POWER_OF_SHARES * jnp.log(sizes + 1)
        return standardised(share * mixture + (1 - share) * start, batch) + prior - prior.mean()

    return jax.lax.fori_loop(0, _ROUNDS, em_round, start)


def _stratified_folds(batch: Batch) -> Int[Array, "documents"]:
    """Stratified folds, so that each holds out few of a class's labels. Duplicates share a fold."""
    labels = jnp.where(batch.weights("labels") > 0, batch.labels, batch.num_classes)
    by_group = jnp.full(len(batch) * batch.num_shards(), batch.num_classes).at[batch.group].min(labels)
    return batch.minimum(by_group).argsort().argsort()[batch.group] % _FOLDS


def label_guide(
    views: Sequence[Summaries], features: Sequence[Centred], matches: Scores | None, batch: Batch
) -> tuple[Float[Array, "documents classes"], Float[Array, ""]]:
    """Each document's probabilities, and the mixture's weight. Cross-validation on the labelled ones sets both."""
    truth, weights = jax.nn.one_hot(batch.labels, batch.num_classes), batch.weights("labels")
    folds, inputs = _stratified_folds(batch), [*views, *features]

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
        mixed = jax.lax.map(
            lambda share: _mixed(views, start, truth, rest > 0, share, batch), jnp.array(_MIXTURE_WEIGHTS[1:])
        )
        is_filled = jnp.where(weights > 0, folds == fold, fold == _FOLDS)
        return jnp.where(is_filled[:, None], jnp.concatenate([start[None], mixed]), held_out)

    scores = jax.lax.fori_loop(0, _FOLDS + 1, fill, jnp.zeros((len(_MIXTURE_WEIGHTS), *truth.shape)))
    # A class whose labels all lie in one fold cannot be found without them.
    by_fold = batch.total((jax.nn.one_hot(folds, _FOLDS) * weights[:, None]).T @ truth)
    is_judged = (weights > 0) & (((by_fold.sum(0) - by_fold)[folds, batch.labels] > 0) | (matches is not None))
    # Users often label as many of each class, whatever its size. A class's mistakes count by its estimated size.
    estimated = batch.mean(jax.nn.one_hot(scores[0].argmax(-1), batch.num_classes))
    judged, size = weights * is_judged, batch.total(weights @ is_judged)
    judged *= (size * estimated / batch.total(judged @ truth).clip(1e-6))[batch.labels]
    hits = batch.total((jax.nn.softmax(4 * scores) * truth).sum(-1) @ judged)
    chosen = jnp.where(batch.total(weights.sum()) > 0, (hits + jnp.array(_BONUS)).argmax(), len(_MIXTURE_WEIGHTS) - 1)
    scores = scores[chosen]
    logits = jnp.where(size > 0, tempered(scores, *fit_temperature(scores, batch, is_judged)), scores / _TEMPERATURE)
    return jnp.where(weights[:, None] > 0, truth, jax.nn.softmax(logits)), jnp.asarray(_MIXTURE_WEIGHTS)[chosen]
