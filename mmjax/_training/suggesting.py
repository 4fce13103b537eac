"""Which unlabelled documents are most worth a label, and which photographs an outline."""

import numpy as np
from jaxtyping import Bool, Float, Int

from mmjax._data.arrays import ranks
from mmjax._data.corpus import Corpus
from mmjax._data.labels import positions
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.topics import typical_shares
from mmjax._training.training_data import with_masks_as_tags

_MOST_TO_OUTLINE, _MOST_MASKS_TO_COMPARE = 10, 1_000

Rows = Int[np.ndarray, "unlabelled"]


def _turns(groups: Int[np.ndarray, "unlabelled"]) -> Int[np.ndarray, "unlabelled"]:
    """Each entry's place among those of its group."""
    found = np.empty(len(groups), int)
    found[np.argsort(groups, kind="stable")] = ranks(np.unique(groups, return_counts=True)[1])
    return found


def _by_theme(
    mixes: Float[np.ndarray, "documents topics"], is_labelled: Bool[np.ndarray, "documents"], rows: Rows
) -> Rows:
    """Typical documents, first of the topics that have the most documents for each label."""
    topics, size = mixes.argmax(1), mixes.shape[1]
    rows = rows[np.argsort(-mixes.max(1)[rows], kind="stable")]
    labels = np.bincount(topics[is_labelled], minlength=size)[topics[rows]] + _turns(topics[rows])
    return rows[np.argsort((labels + 0.5) / np.bincount(topics)[topics[rows]], kind="stable")]


def _by_doubt(scores: Float[np.ndarray, "documents outputs"], has_tags: bool, rows: Rows) -> Rows:
    """Close calls. The classes, or the tags in doubt, take turns, so that no one confusion fills the list."""
    lead = np.abs(scores).min(1) if has_tags else np.diff(np.sort(scores)[:, -2:])[:, 0]
    groups = np.abs(scores).argmin(1) if has_tags else scores.argmax(1)
    rows = rows[np.argsort(lead[rows], kind="stable")]
    return rows[np.argsort(_turns(groups[rows]), kind="stable")]


def worth_labelling(fitted: Fitted, corpus: Corpus, is_labelled: Bool[np.ndarray, "documents"]) -> Rows:
    """Typical documents of the themes and close calls, in turns. Close calls alone would be no sample of the corpus."""
    first, blocks = corpus._first_duplicates(), corpus._data.blocks
    is_open = (first == np.arange(len(corpus))) & ~np.isin(first, first[is_labelled]) & (blocks.distinct_tokens() > 0)
    if not len(rows := np.flatnonzero(is_open)):
        return rows
    orders = [_by_theme(typical_shares(np.asarray(fitted.transform(corpus)), blocks), is_labelled, rows)]
    for response in fitted.model._responses()[:1]:
        orders.append(_by_doubt(np.asarray(fitted.decision_function(corpus)), response == "tags", rows))
    in_turns = np.stack(orders, 1).ravel()
    return in_turns[np.sort(np.unique(in_turns, return_index=True)[1])]


def worth_outlining(fitted: Fitted, corpus: Corpus) -> Int[np.ndarray, "photographs"]:
    """Tagged photographs without a mask. Each in turn is the one that adds most of the tags which masks lack so far.

    A tag counts by the root of its frequency, and half as much for each mask that has it. A photograph counts by
    the distance of its topics from those of the nearest one with a mask, so that it is no near copy.
    """
    views = [name for name in fitted.model._tied_views() if not corpus._data.views[name].has_spellings()]
    if not views:
        return np.zeros(0, int)
    corpus = with_masks_as_tags(fitted.model, corpus)
    tags = np.asarray(corpus._data.responses["tags"])[:, positions(fitted.tag_names, corpus.tag_names)] > 0
    has_mask = corpus._data.views[views[0]].documents_with_objects()
    is_outlined = np.array([name in corpus._outlined for name in fitted.tag_names])
    worth, rows = np.sqrt(tags.sum(0)) * 0.5 ** (tags[has_mask].sum(0) * is_outlined).clip(max=100), list[int]()
    first = corpus._first_duplicates()
    is_open = tags.any(1) & (first == np.arange(len(corpus))) & ~np.isin(first, first[has_mask])
    points = np.sqrt(np.asarray(fitted.transform(corpus)))
    likeness = (points @ points[has_mask][-_MOST_MASKS_TO_COMPARE:].T).max(1, initial=0)
    for _ in range(min(is_open.sum(), _MOST_TO_OUTLINE)):
        rows.append(int(np.where(is_open, tags @ worth * (1 - likeness).clip(0), -1).argmax()))
        likeness = np.maximum(likeness, points @ points[rows[-1]])
        is_open[rows[-1]], worth = False, worth * 0.5 ** tags[rows[-1]]
    return np.array(rows, int)
