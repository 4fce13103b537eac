"""`audit`: the labels that are most likely to be wrong, and the documents that are most worth labelling."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mmjax import _progress
from mmjax._arguments import key_data
from mmjax._data.arrays import ranks
from mmjax._data.corpus import Corpus
from mmjax._data.digests import first_equal
from mmjax._data.labels import label_array
from mmjax._errors import InputError, silenced
from mmjax._fitted.explain import Explanation
from mmjax._fitted.fitted import Fitted
from mmjax._training.assembling import as_fitted
from mmjax._training.fit import fit, is_streamed
from mmjax._training.prepare import prepare
from mmjax._training.splits import held_out
from mmjax._training.training_data import as_training_corpus, with_responses
from mmjax.inference._methods.interface import Method
from mmjax.models import TopicModel

_FOLDS = 5


@dataclasses.dataclass(frozen=True, repr=False)
class Audit:
    """What `mmjax.audit` returns.

    Attributes:
        rows: The labelled documents' rows in the corpus, the most suspect first.
        suggested: For each of those, the class that a model which never saw it predicts.
        margins: The score of its best other class less that of its label, over the spread of its scores. Above 0,
            the model disagrees.
        to_label: The unlabelled documents' rows, those most worth labelling first.
        guesses: The class that is predicted for each of those.
    """

    rows: Int[np.ndarray, "labelled"]
    suggested: np.ndarray
    margins: Float[np.ndarray, "labelled"]
    to_label: Int[np.ndarray, "unlabelled"]
    guesses: np.ndarray
    _corpus: Corpus
    _models: list[Fitted]
    _fold: Int[np.ndarray, "documents"]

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


def _in_turns(order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The first of each group, then the second of each, and so on."""
    by_group = np.argsort(groups[order], kind="stable")
    sizes = np.unique(groups[order], return_counts=True)[1]
    turn = np.empty(len(order), int)
    turn[by_group] = ranks(sizes)
    return order[np.argsort(turn, kind="stable")]


def _fits_without(
    masks: Bool[np.ndarray, "folds documents"], model: TopicModel, corpus: Corpus, key: Array, **how: Any
) -> Iterator[Fitted]:
    """A model that knows nothing of each fold. The method says how one fit of the whole corpus forgets a fold."""
    if not any(how.values()) and is_streamed(model, corpus):
        weights = np.ones(len(corpus), np.float32) if corpus.weights is None else np.asarray(corpus.weights)
        yield from (fit(model, corpus.with_weights(weights * ~held), key) for held in masks)
        return
    plan = dataclasses.replace(prepare(model, corpus, **how), with_objects=None)
    whole = plan.given(plan.guesses(key))
    state, rows = whole.run(whole.start(key), plan.method.iterations), np.asarray(plan.task.batch.index)
    for is_kept in ~masks[:, rows]:
        rest = dataclasses.replace(plan, task=plan.task.weighted(plan.task.batch.weight * is_kept))
        # The guesses for unlabelled documents must not come from the fold's labels either.
        rest = rest.given(rest.guesses(key))
        own = state.with_local(weight_without_held=state.local.weight_without_held * is_kept)
        yield as_fitted(rest, rest.finish(rest.method.forgetting(rest.loop, rest.task, own)), key)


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

    An unlabelled document is worth labelling if its two best classes are close. The list takes the predicted classes
    in turns, so that its head is not one confusion over and over, and equal documents stand in it once.
    """
    if isinstance(model, Fitted):
        corpus = model._data_set(corpus)
        model = model.model
    corpus, key = as_training_corpus(model, corpus), key_data(key)
    if "labels" not in model._responses():
        raise InputError(
            f"An audit is of classes, and {type(model).__name__} predicts none. Give a model such as MMLDA."
        )
    labelled, outputs = with_responses(model, corpus)
    codes, classes = np.asarray(labelled._data.responses["labels"]), label_array(outputs.classes)
    is_labelled, digests = codes >= 0, corpus._data.digests
    if folds != int(folds) or folds < 2:
        raise InputError(f"folds is {folds!r}. Give a whole number from 2.")
    masks = held_out(codes, folds, key, digests)
    models, scores = [], []
    with _progress.bar("Auditing", len(masks)) as advance, silenced():
        for fitted in _fits_without(
            masks, model.replace(calibrate=False), corpus, key, method=method, iterations=iterations
        ):
            models.append(fitted)
            scores.append(np.asarray(models[-1].decision_function(corpus)))
            advance(1)
    fold, everyone = masks.argmax(0), np.arange(len(corpus))
    unseen = np.stack(scores)[fold, everyone]
    others = np.where(codes[:, None] == np.arange(len(classes)), -np.inf, unseen).max(1)
    margins = (others - unseen[everyone, codes]) / (unseen.std(1) + 1e-12)
    rows = np.flatnonzero(is_labelled)[np.argsort(-margins[is_labelled], kind="stable")]
    best, lead = unseen.argmax(1), np.diff(np.sort(unseen)[:, -2:])[:, 0]
    is_first = True if digests is None else first_equal(digests) == everyone
    missing = np.flatnonzero(~is_labelled & is_first & (corpus._data.blocks.distinct_tokens() > 0))
    to_label = _in_turns(missing[np.argsort(lead[missing], kind="stable")], best)
    return Audit(rows, classes[best[rows]], margins[rows], to_label, classes[best[to_label]], corpus, models, fold)
