"""The start of q(y), the guide of the documents that have no label. It is a heuristic search, and no optimum.

Three models give an opinion: a ridge regression on the documents, one on their leading subspace, and label spreading
among neighbours. From their sum, EM fits a mixture with one distribution of tokens for each class. That helps where the
classes are the documents' main themes, and misleads where they cut across them. So the guide averages the regression,
the sum and the mixture, each weighted by how well it foretells held-out labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax.inference._batch import Batch
from mmjax.inference._heads.calibration import fit_temperature, tempered
from mmjax.inference._latent.graph import Graph
from mmjax.inference._summaries import Centred, Scores, Summaries, ridge_scores, standardised

# The mixture's share of the scores in each round of EM. The rest stays with the opinions.
_SHARE_OF_MIXTURE = 0.9
# The log weights of the regression, the three opinions and the mixture before any label is seen. Each held-out label
# that one of them gets right adds to its own.
_PRIOR_LOG_WEIGHTS, _LOG_WEIGHT_PER_LABEL = (-1.0, 0.0, 0.0), 1.0
_FOLDS = 4
_ROUNDS = 8
_TEMPERATURE = 0.5
# The first guess only says how large each class is. A vague one would lend a large class's documents to the small ones.
_TEMPERATURE_OF_FIRST_GUESS = 0.3
# A class's prior is its share to this power. With a flat prior, small classes would take documents from a large one.
_POWER_OF_SHARES = 0.3
# In the mixture's M-step, a labelled document counts as this many unlabelled ones.
_WEIGHT_OF_A_LABEL = 3.0
# A class's seed words count as so many labelled documents.
_WEIGHT_OF_SEED_WORDS = 5.0


class Evidence(NamedTuple):
    """What the guide goes by. `matches` are the documents' with each class's seed words."""

    views: Sequence[Summaries]
    features: Sequence[Centred]
    subspace: Centred
    graph: Graph
    matches: Scores | None

    def _with_seed_words(self, scores: Scores, weights: Array, batch: Batch) -> Scores:
        if self.matches is None:
            return standardised(scores, batch)
        for_each_class = batch.total(weights.sum()) / batch.num_classes
        seeds = _WEIGHT_OF_SEED_WORDS * standardised(self.matches, batch)
        return standardised(for_each_class * standardised(scores, batch) + seeds, batch)

    def opinions(self, weights: Float[Array, "documents"], batch: Batch) -> tuple[Scores, Scores]:
        """Of the plain regression and of all three models, from the labels that have these weights."""
        truth = jax.nn.one_hot(batch.labels, batch.num_classes)
        plain = ridge_scores([*self.views, *self.features], truth, weights, batch)
        reduced = ridge_scores([self.subspace], truth, weights, batch)
        spread = self.graph.spread(truth * weights[:, None] / (batch.total(weights @ truth) + 1e-30) ** 0.5, batch)
        spread /= spread.sum(-1, keepdims=True) + 1e-30
        together = jnp.stack([standardised(each, batch) for each in (plain, reduced, spread)]).sum(0)
        return self._with_seed_words(plain, weights, batch), self._with_seed_words(together, weights, batch)

    def first_guess(self, batch: Batch) -> Float[Array, "documents classes"]:
        truth, weights = jax.nn.one_hot(batch.labels, batch.num_classes), batch.weights("labels")
        scores = self._with_seed_words(ridge_scores(self.views, truth, weights, batch), weights, batch)
        return _with_truth(jax.nn.softmax(scores / _TEMPERATURE_OF_FIRST_GUESS), batch)


def _with_truth(probabilities: Scores, batch: Batch) -> Scores:
    return jnp.where(
        batch.weights("labels")[:, None] > 0, jax.nn.one_hot(batch.labels, batch.num_classes), probabilities
    )


def _mixed(views: Sequence[Summaries], start: Scores, truth: Scores, known: Array, batch: Batch) -> Scores:
    def em_round(_: int, scores: Scores) -> Scores:
        shares = jnp.where(known[:, None], _WEIGHT_OF_A_LABEL * truth, jax.nn.softmax(scores / _TEMPERATURE))
        shares *= batch.weight[:, None]
        sizes = batch.total(shares.sum(0))
        by_view = [own.mixture_scores(batch.total(own.rows.transposed_dot(shares)), sizes) for own in views]
        mixture = standardised(jnp.stack([standardised(each, batch) for each in by_view]).sum(0), batch)
        prior = _TEMPERATURE * _POWER_OF_SHARES * jnp.log(sizes + 1)
        return standardised(_SHARE_OF_MIXTURE * mixture + (1 - _SHARE_OF_MIXTURE) * start, batch) + prior - prior.mean()

    return jax.lax.fori_loop(0, _ROUNDS, em_round, start)


def label_guide(evidence: Evidence, batch: Batch) -> tuple[Scores, Int[Array, "documents"], Float[Array, ""]]:
    """Each document's probabilities, its class as predicted without its fold's labels, and the mixture's weight."""
    truth, weights = jax.nn.one_hot(batch.labels, batch.num_classes), batch.weights("labels")
    # Stratified folds each hold out few of a class's labels.
    folds = batch.places_by(jnp.where(weights > 0, batch.labels, batch.num_classes)) % _FOLDS

    def fill(fold: Array, held_out: Array) -> Array:
        """The last turn holds nothing out, and scores the unlabelled documents."""
        rest = weights * (folds != fold)
        plain, together = evidence.opinions(rest, batch)
        found = jnp.stack([plain, together, _mixed(evidence.views, together, truth, rest > 0, batch)])
        return jnp.where(jnp.where(weights > 0, folds == fold, fold == _FOLDS)[:, None], found, held_out)

    scores = jax.lax.fori_loop(0, _FOLDS + 1, fill, jnp.zeros((3, *truth.shape)))
    # A class whose labels all lie in one fold cannot be found without them.
    by_fold = batch.total((jax.nn.one_hot(folds, _FOLDS) * weights[:, None]).T @ truth)
    is_judged = (weights > 0) & (((by_fold.sum(0) - by_fold)[folds, batch.labels] > 0) | (evidence.matches is not None))
    # Users often label as many of each class, whatever its size. A class's mistakes count by its estimated size.
    estimated = batch.mean(jax.nn.one_hot(scores[0].argmax(-1), batch.num_classes))
    judged, size = weights * is_judged, batch.total(weights @ is_judged)
    judged *= (size * estimated / batch.total(judged @ truth).clip(1e-6))[batch.labels]
    hits = batch.total((jax.nn.softmax(4 * scores) * truth).sum(-1) @ judged)
    shares = jax.nn.softmax(jnp.array(_PRIOR_LOG_WEIGHTS) + _LOG_WEIGHT_PER_LABEL * hits)
    blend = jnp.tensordot(shares, scores, 1)
    logits = jnp.where(size > 0, tempered(blend, *fit_temperature(blend, batch, is_judged)), blend / _TEMPERATURE)
    return _with_truth(jax.nn.softmax(logits), batch), blend.argmax(-1), shares[-1]
