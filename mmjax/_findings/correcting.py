"""`Fitted.shares`: the predictions for a batch, and the confusion to correct them by."""

from typing import Any

import numpy as np
from jaxtyping import Float

import mmjax
from mmjax._data.corpus import Corpus
from mmjax._data.splits import held_out
from mmjax._errors import InputError, silenced
from mmjax._findings.asking import checked_level
from mmjax._findings.shares import Shares, shares_of
from mmjax._io.tables.columns import groups_in, one_column, table_of
from mmjax._io.tables.table import Column, Table, as_cell
from mmjax._keys import key_data
from mmjax.inference._calibrating import MOST_CLASSES_TO_CONFUSE

_FOLDS = 4
Confusion = Float[np.ndarray, "true predicted"]


def _groups_of(corpus: Corpus, by: Any, columns: Any) -> list[str] | None:
    if by is None:
        if columns is not None:
            raise InputError("Nothing would read the columns. Name one with `by`, or leave them out.")
        return None
    if isinstance(by, str):
        table = table_of(corpus, columns)
        return groups_in(table, one_column(table, by))
    if len(by) != len(corpus):
        raise InputError(
            f"by has {len(by):,} values for {len(corpus):,} documents. Give one for each, or a column's name."
        )
    return groups_in(Table("by", [Column("by", list(map(as_cell, by)))], range(1, len(by) + 1), "value"), 0)


def _cross_validated(fitted: "mmjax.Fitted", corpus: Corpus, generator: np.random.Generator) -> Confusion:
    """From fits that each lack a fold of the labelled documents altogether. Duplicates share a fold."""
    size, weights, digests = len(fitted.classes), corpus._weights_on_host(), corpus._data.digests
    if corpus.classes != fitted.classes:
        raise InputError("The training data has other classes than the model. Give the data that it was fitted on.")
    truth, confusion = np.asarray(corpus._data.responses["labels"]), np.zeros((size, size))
    for is_held in held_out(truth, _FOLDS, generator, digests) & (truth >= 0):
        with silenced():
            rest = corpus.with_weights(weights * ~is_held)
            other = mmjax.fit(fitted.model.replace(calibrate=False), rest, int(generator.integers(2**31)))
            predicted = np.asarray(other.decision_function(corpus, "labels")).argmax(1)
        np.add.at(confusion, (truth[is_held], predicted[is_held]), weights[is_held])
    return confusion * (confusion.sum(1) / (np.bincount(truth + 1, weights**2, size + 1)[1:] + 1e-300))[:, None]


def shares(fitted: "mmjax.Fitted", data: Any, by: Any, columns: Any, level: float, training: Any, key: Any) -> Shares:
    level, generator, confusion = checked_level(level), np.random.default_rng(key_data(key)), fitted._result.confusion
    fitted._response("labels")
    if confusion is None and training is None:
        raise InputError(
            "This model has no held-out confusion to correct by: it was fitted with calibrate=False, without labels, "
            f"on over {MOST_CLASSES_TO_CONFUSE} classes, or by an earlier release. Give its labelled data as "
            "--training (training=)."
        )
    corpus = fitted._data_set(data)
    groups, predicted = (
        _groups_of(corpus, by, columns),
        np.asarray(fitted.decision_function(corpus, "labels")).argmax(1),
    )
    own = confusion if training is None else _cross_validated(fitted, fitted._data_set(training, "training"), generator)
    return shares_of(fitted.classes, np.asarray(own), predicted, corpus._weights_on_host(), groups, level, generator)
