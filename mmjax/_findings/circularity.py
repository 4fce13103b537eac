"""Topics that a label shaped differ by that label on their training documents, whatever the documents say."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import mmjax
from mmjax._data.corpus import Corpus
from mmjax._data.digests import are_among
from mmjax._data.labels import identity
from mmjax._errors import InputError
from mmjax._io.tables.table import Table, spelled

# A column that agrees so closely with a response is that response, perhaps in other words or units.
_LEAST_AGREEMENT = 0.9


def _says_the_same(one: list[Any], other: list[Any]) -> bool:
    """Whether knowing either nearly tells the other, by the share of its entropy."""
    from sklearn.metrics import homogeneity_completeness_v_measure

    pairs = [(str(left), str(right)) for left, right in zip(one, other, strict=True) if left and right is not None]
    if not pairs or min(len(set(side)) for side in zip(*pairs, strict=True)) < 2:
        return False
    fixes_theirs, fixed_by_theirs, _ = homogeneity_completeness_v_measure(*list(zip(*pairs, strict=True))[::-1])
    # A column with a value for every few documents tells anything.
    is_coarse = 10 * len({left for left, _ in pairs}) <= len(pairs)
    return fixed_by_theirs > _LEAST_AGREEMENT or (is_coarse and fixes_theirs > _LEAST_AGREEMENT)


def _is_response(fitted: "mmjax.Fitted", corpus: Corpus, table: Table, name: str, values: Any) -> Iterator[Any]:
    texts, kept, responses = table.columns[table.names.index(name)].texts(), fitted._columns, fitted.model._responses()
    yield name in (*kept.label * ("labels" in responses), *kept.tags * ("tags" in responses), *fitted.tag_names)
    if "labels" in responses:
        names = {identity(spelled(label)) for label in fitted.classes}
        are_classes = {identity(text) for text in texts if text} <= names
        if (labels := corpus.labels) is not None:
            yield _says_the_same(texts, labels.tolist())
        elif are_classes:
            # Any column of 0 and 1 has the names of two numbered classes.
            predicted = [identity(spelled(label)) for label in fitted.predict(corpus).tolist()]
            is_alike = np.mean([identity(text) == own for text, own in zip(texts, predicted, strict=True) if text])
            yield isinstance(fitted.classes[0], str) or is_alike > (1 + 1 / len(names)) / 2
    if "tags" in responses and (tags := corpus.tags) is not None:
        yield any(_says_the_same(texts, [row and tag in row for row in tags]) for tag in fitted.tag_names[:200])
    if "targets" in responses:
        yield name in (*kept.target, *kept.label)
        targets = np.ravel(fitted.predict(corpus) if corpus.targets is None else corpus.targets)
        if values.dtype.kind == "f" and (is_known := np.isfinite(targets + values)).sum() > 2:
            least = _LEAST_AGREEMENT if corpus.targets is not None else _LEAST_AGREEMENT**4
            yield abs(np.corrcoef(targets[is_known], values[is_known])[0, 1]) > least


def refuse_circular(
    fitted: "mmjax.Fitted", corpus: Corpus, table: Table, frame: Any, is_used: np.ndarray, held_out: bool
) -> None:
    """`held_out` is the caller's word, where the model cannot tell its training documents."""
    ours, theirs = fitted._trained_on, corpus._data.digests
    count = None if ours is None or theirs is None else int((are_among(theirs, ours) & is_used).sum())
    # New documents may repeat a few old ones, such as "thank you".
    if not fitted.model._responses() or (
        held_out if count is None else count <= (1 - _LEAST_AGREEMENT) / 2 * is_used.sum()
    ):
        return
    for name in (name for name in frame if any(_is_response(fitted, corpus, table, name, frame[name].to_numpy()))):
        doubt = " This model cannot tell which those were. If these are new, say so with --held-out (held_out=True)."
        raise InputError(
            f"{name!r} is what this model learned to predict, or follows it, so on the documents that trained them its "
            "topics differ by it by construction. Give documents that it never saw, or fit topics without labels: "
            f"--model lda or stm.{doubt if count is None else f' It was trained on {count:,} of these.'}"
        )
