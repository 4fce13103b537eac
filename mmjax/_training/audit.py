"""`audit`: the labels that are most likely to be wrong, and the documents that are most worth labelling."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mmjax import _progress
from mmjax._data.corpus import Corpus
from mmjax._data.labels import positions
from mmjax._data.responses import RESPONSES
from mmjax._data.splits import held_out
from mmjax._errors import InputError, silenced
from mmjax._fitted.explain import Explanation
from mmjax._fitted.fitted import Fitted
from mmjax._keys import key_data
from mmjax._training.assembling import as_fitted
from mmjax._training.fit import fit, is_streamed
from mmjax._training.prepare import prepare
from mmjax._training.suggesting import worth_labelling, worth_outlining
from mmjax._training.training_data import as_training_corpus, with_responses
from mmjax.inference._methods.interface import Method
from mmjax.models import Dirichlet, TopicModel

_FOLDS = 5


@dataclasses.dataclass(frozen=True, repr=False)
class Audit:
    """What `mmjax.audit` returns.

    Attributes:
        rows: The labelled documents' rows in the corpus, the most suspect first.
        suggested: For each of those, the class or the tags that a model which never saw it predicts.
        margins: The score of its best other class less that of its label, over the spread of its scores. Above 0,
            the model disagrees. For tags it is that of the tag on which the model disagrees most.
        to_label: The unlabelled documents' rows, those most worth labelling first.
        guesses: What is predicted for each of those.
        to_outline: For a model that finds objects from tags, the rows of the ten photographs most worth a mask.
    """

    rows: Int[np.ndarray, "labelled"]
    suggested: np.ndarray
    margins: Float[np.ndarray, "labelled"]
    to_label: Int[np.ndarray, "unlabelled"]
    guesses: np.ndarray
    to_outline: Int[np.ndarray, "photographs"]
    _corpus: Corpus
    _models: list[Fitted]
    _fold: Int[np.ndarray, "documents"]

    @property
    def _whole(self) -> Fitted:
        return self._models[0]

    def __repr__(self) -> str:
        return f"Audit({(self.margins > 0).sum()} of {len(self.rows)} labels in doubt, {len(self.to_label)} missing)"

    def explain(self, rows: Any) -> list[Explanation]:
        """The evidence for these rows' suggested classes, from the models that never saw them."""
        rows = np.atleast_1d(np.arange(len(self._corpus))[rows])
        found: dict[int, Explanation] = {}
        for fold in np.unique(self._fold[rows]):
            own = rows[self._fold[rows] == fold]
            with silenced():
                found |= dict(zip(own, self._models[fold].explain(self._corpus[own]), strict=True))
        return [found[row] for row in rows]


def _fits(
    masks: Bool[np.ndarray, "folds documents"], model: TopicModel, corpus: Corpus, key: Array, **how: Any
) -> Iterator[Fitted]:
    """The model of the whole corpus, then one that knows nothing of each fold. The method says how to forget one."""
    if not any(how.values()) and is_streamed(model, corpus):
        weights = corpus._weights_on_host()
        yield from (fit(model, corpus.with_weights(weights * ~held), key) for held in (np.False_, *masks))
        return
    plan = dataclasses.replace(prepare(model, corpus, **how), with_objects=None)
    whole = plan.given(plan.guesses(key))
    state, rows = whole.run(whole.start(key), plan.method.iterations), np.asarray(plan.task.batch.index)
    yield as_fitted(whole, whole.finish(state), key)
    for is_kept in ~masks[:, rows]:
        rest = dataclasses.replace(plan, task=plan.task.weighted(plan.task.batch.weight * is_kept))
        # The guesses for unlabelled documents must not come from the fold's labels either.
        rest = rest.given(rest.guesses(key))
        own = state.with_local(weight_without_held=state.local.weight_without_held * is_kept)
        yield as_fitted(rest, rest.finish(rest.method._forgetting(rest.loop, rest.task, own)), key)


def _margins(scores: Float[np.ndarray, "documents outputs"], truth: np.ndarray) -> Float[np.ndarray, "documents"]:
    """By how much the scores speak against each document's class, or against the worst of its tags."""
    if truth.ndim == 2:
        against = np.select([truth == 1, truth == 0], [-scores, scores], -np.inf).max(1)
        return against / (scores.std() + 1e-12)
    is_own = truth[:, None] == np.arange(scores.shape[1])
    return (np.where(is_own, -np.inf, scores).max(1) - (scores * is_own).sum(1)) / (scores.std(1) + 1e-12)


def _truth(model: TopicModel, corpus: Corpus, response: str) -> np.ndarray | None:
    """The coded labels or tags, or None if there is nothing to learn them from yet."""
    if not (corpus.classes or corpus.tag_names or model.seed_words):
        return None
    corpus, outputs = with_responses(model, corpus)
    truth = np.asarray(corpus._data.responses[response])
    return truth[:, positions(outputs.tag_names, corpus.tag_names)] if response == "tags" else truth


def audit(
    model: TopicModel | Fitted,
    corpus: Corpus | Any,
    key: Array | int | None = None,
    *,
    folds: int = _FOLDS,
    method: str | Method | None = None,
    iterations: int | None = None,
) -> Audit:
    """Scores each labelled document by a model that has not seen its fold. A fitted model lends only its settings.

    The documents to label are typical ones of the themes that have few labels, in turns with close calls. Equal
    documents stand in that list once. Before there is any label or seed word, it has the themes alone.
    """
    if isinstance(model, Fitted):
        corpus = model._data_set(corpus)
        model = model.model
    corpus, raw_key, response = as_training_corpus(model, corpus), key_data(key), (*model._responses(), "")[0]
    if response not in ("labels", "tags"):
        raise InputError(
            f"An audit is of classes or tags, and {type(model).__name__} predicts neither. Give a model such as MMLDA."
        )
    if folds != int(folds) or folds < 2:
        raise InputError(f"folds is {folds!r}. Give a whole number from 2.")
    truth, masks = _truth(model, corpus, response), np.zeros((0, len(corpus)), bool)
    is_labelled = np.zeros(len(corpus), bool) if truth is None else np.asarray(RESPONSES[response].is_known(truth))
    if truth is None:
        model = model.replace(prior=Dirichlet(model.num_topics), heads=(), features=(), places="none")
    elif is_labelled.any():
        strata = truth if response == "labels" else is_labelled
        masks = held_out(strata, folds, raw_key, corpus._data.digests) & is_labelled
        masks = masks[masks.any(1)]
    # A document of no fold is judged by the first model, that of the whole corpus.
    fold = np.arange(1, len(masks) + 1) @ masks
    with _progress.bar("Auditing", 1 + len(masks)) as advance, silenced():
        fits = _fits(masks, model.replace(calibrate=False), corpus, raw_key, method=method, iterations=iterations)
        models = []
        for fitted in fits:
            models.append(fitted)
            advance(1)
        whole, to_label = models[0], worth_labelling(models[0], corpus, is_labelled)
        if truth is None:
            nothing = np.zeros(0, int)
            return Audit(
                nothing, nothing, np.zeros(0), to_label, np.full(len(to_label), None), nothing, corpus, models, fold
            )
        scores = np.stack([each.decision_function(corpus) for each in models])[fold, np.arange(len(corpus))]
    margins, predicted = _margins(scores, truth), whole._scoring(response).predict(scores)
    predicted = np.fromiter(predicted, object, len(corpus)) if response == "tags" else predicted
    rows = np.flatnonzero(is_labelled)[np.argsort(-margins[is_labelled], kind="stable")]
    to_outline = worth_outlining(whole, corpus)
    return Audit(rows, predicted[rows], margins[rows], to_label, predicted[to_label], to_outline, corpus, models, fold)
