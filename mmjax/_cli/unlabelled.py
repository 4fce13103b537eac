"""Adds the documents of `--unlabelled` to the training data."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmjax._data.collection import Collection
from mmjax._data.corpus import Corpus
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError
from mmjax._fitted.alignment import in_terms_of
from mmjax._fitted.topics import with_columns

_OTHER_COLUMNS = "The training data has {}, and the unlabelled data has none. Give it the same columns."


def _collections(main: Collection, more: Collection) -> Collection:
    values = {name: [*own, *[None] * len(more)] for name, own in main.values.items()}
    for name in main.responses().keys() - RESPONSES.keys():
        if name not in more.responses():
            raise InputError(_OTHER_COLUMNS.format(name))
        values[name] = [*main.values[name], *more.values[name]]
    items = more.without_masks().items
    # Positions go on counting, so that a name tells the rows apart.
    if not (main.are_named or more.are_named):
        items = tuple(dataclasses.replace(item, name=str(row)) for row, item in enumerate(items, len(main)))
    return dataclasses.replace(main, items=main.items + items, values=values)


def _counts(main: Corpus, more: Corpus) -> Corpus:
    if main.features.keys() - more.features.keys():
        raise InputError(_OTHER_COLUMNS.format("features"))
    if main.covariates is not None and more.covariates is None:
        raise InputError(_OTHER_COLUMNS.format("covariates"))
    more = in_terms_of(more, dict(main._codings()), main._columns)
    width = max(main.num_words, 0 if main.vocabulary else more.num_words)
    counts = sp.vstack([with_columns(part.counts, width) for part in (main, more)], "csr")
    features = {name: np.vstack([own, more.features[name]]) for name, own in main.features.items()}
    covariates = None if main.covariates is None else np.vstack([main.covariates, np.asarray(more.covariates)])
    both = Corpus.from_counts(counts, features=features, covariates=covariates, vocabulary=main.vocabulary)
    for name, values in main._data.responses.items():
        absent = np.broadcast_to(RESPONSES[name].absent(len(more)), (len(more), *values.shape[1:]))
        both = both._with_response(name, np.concatenate([values, absent]), RESPONSES[name].names_in(main))
    origin = dataclasses.replace(both._origin, names=(*main.names, *more.names) if main._origin.names else None)
    return dataclasses.replace(both._with_source(origin=origin), _columns=main._columns)


def with_unlabelled(main: Any, more: Any) -> Any:
    """Both are collections, or corpora of counts. Whatever labels `more` has are left out."""
    kinds = [getattr(each, "kind", "counts") for each in (main, more)]
    if kinds[0] != kinds[1]:
        raise InputError(f"The training data are {kinds[0]}, and the unlabelled data {kinds[1]}. Give {kinds[0]}.")
    return _counts(main, more) if isinstance(main, Corpus) else _collections(main, more)
