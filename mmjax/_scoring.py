"""Compares a model's scores with a corpus's own labels, tags and targets."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from mmjax import metrics
from mmjax._data.corpus import Corpus, is_traced
from mmjax._data.labels import Label, positions
from mmjax._errors import InputError, warn
from mmjax._plan import with_response


class Comparison(NamedTuple):
    """Truth and scores in one coding. `names` are the model's classes or tags, then those that only the data has.

    Those further names score lowest, so they count as missed.
    """

    truth: Array
    scores: Array
    known: Array
    names: tuple[Label, ...] = ()


def compare(response: str, scores: Any, corpus: Corpus, names: tuple[Label, ...]) -> Comparison:
    corpus = with_response(corpus, response)
    truth = getattr(corpus._data, response)
    xp: Any = jnp if is_traced((scores, truth)) else np
    if response == "targets":
        comparison = Comparison(xp.nan_to_num(truth), scores, ~xp.isnan(truth))
    else:
        theirs = corpus.classes if response == "labels" else corpus.tag_names
        unseen = tuple(
            name for name, place in zip(theirs, positions(theirs, names), strict=True) if place == len(names)
        )
        scores, names = xp.pad(scores, ((0, 0), (0, len(unseen))), constant_values=-np.inf), names + unseen
        if response == "tags":
            columns = xp.pad(truth > 0, ((0, 0), (0, 1)))[:, positions(names, theirs)]
            comparison = Comparison(columns, scores, (truth >= 0).all(1), names)
        else:
            if unseen:
                warn(f"Training never saw the labels {', '.join(map(repr, unseen[:10]))}. They count as wrong.")
            comparison = Comparison(xp.asarray(positions(theirs, names))[truth], scores, truth >= 0, names)
    if not is_traced(comparison.known) and not comparison.known.any():
        raise InputError(f"No document has {response} to score against. Give some.")
    return comparison


def headline(response: str, truth: Any, scores: Any, known: Any) -> ArrayLike:
    """Accuracy, micro-F1 or R², over the documents that are `known`."""
    if response == "labels":
        return ((scores.argmax(-1) == truth) & known).sum() / known.sum().clip(1)
    if response == "tags":
        return metrics.micro_f1((truth > 0) & known[:, None], (scores > 0) & known[:, None])
    return metrics.r2(truth, scores[:, 0], known * 1.0)


def summarise(response: str, comparison: Comparison) -> dict[str, Any]:
    truth, scores = comparison.truth[comparison.known], comparison.scores[comparison.known]
    main, names = float(np.asarray(headline(response, *comparison[:3]))), comparison.names
    if response == "targets":
        return {"r2": main, "rmse": float(np.sqrt(np.mean((truth - scores[:, 0]) ** 2)))}
    if response == "tags":
        return {
            "micro_f1": main,
            "macro_f1": float(np.asarray(metrics.macro_f1(truth, scores > 0))),
            "top5_f1": float(np.asarray(metrics.micro_f1(truth, metrics.top_k(scores, 5) & np.isfinite(scores)))),
            "per_tag": per_name(names, truth, scores > 0),
        }
    confusion = metrics.confusion_matrix(truth, scores.argmax(1), len(names))
    recall = metrics.per_class_accuracy(truth, scores.argmax(1), len(names))
    return {
        "accuracy": main,
        "per_class_accuracy": {str(name): float(recall[i]) for i, name in enumerate(names) if confusion[i].any()},
        "classes": list(names),
        "confusion_matrix": confusion.tolist(),
    }


def per_name(names: tuple[Label, ...], truth: Any, predicted: Any, weights: Any = 1) -> dict[str, dict[str, float]]:
    """Precision, recall and F1 of each name that is true at least once."""
    table = np.array(metrics.precision_recall_f1(truth, predicted, weights)).T.tolist()
    return {
        str(name): dict(zip(("precision", "recall", "f1"), row, strict=True))
        for name, row, occurs in zip(names, table, truth.any(0), strict=True)
        if occurs
    }
