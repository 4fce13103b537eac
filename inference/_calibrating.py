"""What a fit learns from held-out documents: thresholds, probabilities, the confusion and the scale of novelty."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import place_of_largest
from mmjax._data.views import main_view
from mmjax.inference._batch import Batch
from mmjax.inference._finish import ClassScores
from mmjax.inference._heads import solving as heads
from mmjax.inference._heads.calibration import calibrate_tags, fit_temperature, growth
from mmjax.inference._heads.factors import trace_head
from mmjax.inference._methods.interface import Method
from mmjax.inference._novelty import NoveltyScale, signals
from mmjax.inference._predict import Result
from mmjax.inference._state import Seen, Task

_TAG_FOLDS, _TAG_FOLD_GAP = 3, 0.02
MOST_CLASSES_TO_CONFUSE = 300


def tag_calibration(task: Task, method: Method, result: Result, seen: Seen) -> dict[str, Any]:
    """Thresholds and probabilities, from the cross-validated scores of the tags' head."""
    batch, head, documents = (
        task.batch,
        result.model.heads[result.head_index("tags")],
        result.documents(task.batch, seen),
    )
    folds = batch.folds(_TAG_FOLDS)

    def fill(fold: int, scores: Array) -> Array:
        rest = batch.keeping(folds != fold)
        start = heads.start_head(head, documents, rest)
        fit = heads.fit_head(head, start, documents, rest, method.final_dual_steps, _TAG_FOLD_GAP)
        return jnp.where((folds == fold)[:, None], trace_head(head, fit.params, documents)[0], scores)

    scores = jax.lax.fori_loop(0, _TAG_FOLDS, fill, jnp.zeros_like(documents.tags))
    return dict(zip(("tag_calibration", "tag_cut"), calibrate_tags(scores, documents.tags > 0, batch), strict=True))


def _familiar_shares(task: Task) -> tuple[Float[Array, "documents"], Float[Array, "words"] | None]:
    """Of each covered document's tokens, as if training had not seen it; and each word's share of covered documents."""
    batch, name = task.batch, main_view(task.totals)
    raw, totals = batch.unweighted(name), task.totals[name]
    # A word that training would not have kept without this document counts as unknown in it.
    known = raw.restricted(~totals.are_rarest())
    familiar, covered_shares = known.lengths(), None
    if batch.latent is not None and raw.kind == "words":
        in_themes = batch.total(raw.document_frequencies(batch.weight * batch.latent.themes.any(-1)))
        familiar -= known.dot((in_themes / (totals.frequencies - 1).clip(1)).clip(0, 1)[:, None])[:, 0]
        covered_shares = 1 - in_themes / (totals.frequencies + 1e-30)
    return batch.coverage * familiar / (raw.lengths() + 1e-30), covered_shares


def calibration(
    task: Task,
    weights: Float[Array, "documents"],
    bounds: Float[Array, "documents categories"],
    partial_scores: ClassScores | None,
    new_scores: ClassScores | None,
    final_scores: ClassScores | None,
    *,
    has_labels: bool,
) -> dict[str, Any]:
    """The scale of novelty and the temperature, from the documents that had no `weights` in a partial solve.

    Their `new_scores` are scaled up as the other documents' scores grew from that solve to the final one.
    """
    batch, is_held = task.batch, weights == 0
    if new_scores is not None:
        assert partial_scores is not None and final_scores is not None
        new_scores *= growth(partial_scores, final_scores, batch.keeping(~is_held))
    familiar, covered_shares = _familiar_shares(task)
    is_ordinary = (batch.lengths > 0) & (True if batch.latent is None else batch.latent.belief > 0)
    signs = signals(familiar, bounds, batch.lengths, new_scores)
    novelty = NoveltyScale.learn(signs, task.novelty_weights, batch.keeping(is_held & is_ordinary))
    novelty = dataclasses.replace(novelty, covered_shares=covered_shares)
    if new_scores is None or not has_labels:
        return {"novelty": novelty}
    factor, power = fit_temperature(new_scores, batch, is_held)
    shares = batch.mean(jax.nn.one_hot(batch.labels, batch.num_classes), "labels")
    found = {"novelty": novelty, "inverse_temperature": factor, "spread_power": power, "class_shares": shares}
    return found | (
        {"confusion": _confusion(new_scores, batch, is_held)} if batch.num_classes <= MOST_CLASSES_TO_CONFUSE else {}
    )


def _confusion(scores: ClassScores, batch: Batch, is_held: Array) -> Float[Array, "true predicted"]:
    """Unequal weights count as fewer documents, by Kish's formula.

    Held-out labels have shaped the guesses of missing ones, and those teach them back to the head. So there the
    guide's cross-validation stands in.
    """
    best, is_counted = (
        (place_of_largest(scores), is_held)
        if batch.latent is None
        else (batch.latent.cross_validated, ~batch.latent.is_latent)
    )
    weights = batch.weights("labels") * is_counted
    truth, predicted = (jax.nn.one_hot(codes, batch.num_classes) for codes in (batch.labels, best))
    counts, squares = batch.total(((truth.T * weights) @ predicted, weights**2 @ truth))
    return counts * (counts.sum(1) / (squares + 1e-30))[:, None]
