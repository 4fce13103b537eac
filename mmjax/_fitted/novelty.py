"""The novelty of new documents, and what declining the most novel does to accuracy."""

import numbers
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.alignment import known_shares
from mmjax._fitted.scoring import Comparison
from mmjax.inference._novelty import signals
from mmjax.inference._predict import Result

_SHARES_TO_ABSTAIN_ON = (0.0, 0.01, 0.05, 0.1, 0.2, 0.5)


def can_judge(result: Result, corpus: Corpus) -> bool:
    return result.novelty is not None and corpus._data.views.blocks.keys() == result.preparation.views.keys()


def novelty(result: Result, corpus: Corpus, measured: dict[str, Any]) -> Float[Array, "documents"]:
    if result.novelty is None:
        raise InputError(
            "This model has no scale of novelty: it was fitted with calibrate=False or by an earlier release, or is "
            "one view of several. Fit it again, or continue it with mmjax.fit(model, corpus, start=fitted)."
        )
    if not can_judge(result, corpus):
        raise InputError(f"Novelty was measured on the views {', '.join(result.preparation.views)}. Give them all.")
    familiar, covered = result.preparation.main.known_words, result.novelty.covered_shares
    lengths, coverage = measured["lengths"], known_shares(corpus, familiar if covered is None else familiar * covered)
    return result.novelty(signals(coverage, measured["bounds"], lengths, measured.get("labels")), lengths)


def are_declined(found: Any, abstain: Any) -> np.ndarray:
    if not isinstance(abstain, numbers.Real) or not 0 <= float(abstain) < 1:
        raise InputError(f"abstain is {abstain!r}. Give the share of ordinary documents to decline, such as 0.05.")
    return np.asarray(found) > 1 - float(abstain)


def declining(predictions: Any, is_declined: np.ndarray) -> Any:
    kept = [
        None if flag else each
        for each, flag in zip(getattr(predictions, "tolist", predictions.copy)(), is_declined, strict=True)
    ]
    return kept if isinstance(predictions, list) else np.fromiter(kept, object, len(kept))


def abstention(found: Any, compared: Comparison) -> list[dict[str, float]]:
    """For several values of `abstain`, the share of the labelled documents that is answered, and the accuracy on it."""
    is_right, rows = compared.scores.argmax(1) == compared.truth, []
    for share in _SHARES_TO_ABSTAIN_ON:
        weights = compared.weights * ~are_declined(found, share)
        if size := weights.sum():
            answered, accuracy = size / compared.weights.sum(), weights @ is_right / size
            rows.append({"abstain": share, "answered": float(answered), "accuracy": float(accuracy)})
    return rows
