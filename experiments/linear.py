"""The best linear model for a set. Its tokens, C and threshold are chosen on a fifth of its training part."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, r2_score
from sklearn.svm import LinearSVC

from experiments.data_sets import Part

_C_VALUES = (0.1, 0.3, 1.0, 3.0, 10.0)
_CUTS = np.linspace(-1, 0.25, 26)
_TOKENS: list[dict[str, Any]] = [{}, {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5)}]
# Where a character is most of a word.
UNSPACED_TOKENS: list[dict[str, Any]] = [{"analyzer": "char_wb", "ngram_range": (1, 3)}]


def score(part: Part, predicted: Any) -> float:
    """Accuracy, micro-F1 or R²; and for one class against the rest, its F1."""
    if part.response == "targets":
        return r2_score(np.float64(part.truth), predicted)
    if part.response == "tags":
        hits = sum(len(set(ours) & set(theirs)) for ours, theirs in zip(predicted, part.truth, strict=True))
        return 2 * hits / (sum(map(len, predicted)) + sum(map(len, part.truth)))
    return f1_score(part.truth, predicted) if part.truth.dtype == bool else float(np.mean(part.truth == predicted))


def is_unspaced(part: Part) -> bool:
    return bool(part.are_texts and np.mean([len(text.split()) for text in part.documents]) < 2)


def tfidf(train: Part, new: Part, tokens: dict[str, Any]) -> list[Any]:
    if train.are_texts:
        vectoriser = TfidfVectorizer(sublinear_tf=True, **tokens)
        return [vectoriser.fit_transform(train.documents), vectoriser.transform(new.documents)]
    known, other = (sp.csr_matrix(part.documents, dtype=np.float64) for part in (train, new))
    other.resize(other.shape[0], known.shape[1])
    weighting = TfidfTransformer(**tokens).fit(known)
    found = [weighting.transform(matrix) for matrix in (known, other)]
    for matrix in found:
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return found


def _predictions(train: Part, known: Any, new: Any, C: float) -> dict[float, Any]:
    """By threshold, which only tags have."""
    if train.response == "targets":
        return {0.0: Ridge(1 / C).fit(known, np.float64(train.truth)).predict(new)}
    svm = LinearSVC(C=C, dual=True, tol=0.05, random_state=0)
    if train.response == "labels":
        return {0.0: svm.fit(known, train.truth.tolist()).predict(new)}
    names = np.array(sorted({tag for tags in train.truth for tag in tags}))
    scores = np.column_stack(
        [svm.fit(known, [name in tags for tags in train.truth]).decision_function(new) for name in names]
    )
    return {cut: [names[row > cut].tolist() for row in scores] for cut in _CUTS}


def best_linear(train: Part, scored: Part) -> float:
    """A linear SVM, or ridge regression, on TF-IDF."""
    rest, held = train.split(0.2, seed=1)
    choices = (
        [{}, {"sublinear_tf": True}] if not train.are_texts else UNSPACED_TOKENS if is_unspaced(train) else _TOKENS
    )

    def validated(matrices: list[Any], C: float) -> tuple[float, float, float]:
        return max((score(held, found), C, cut) for cut, found in _predictions(rest, *matrices, C).items())  # type: ignore[call-arg]

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        tried = [(validated(matrices := tfidf(rest, held, tokens), 1.0), tokens, matrices) for tokens in choices]
        first, tokens, matrices = max(tried, key=lambda each: each[0])
        _, C, cut = max(first, *(validated(matrices, C) for C in _C_VALUES if C != 1))
        return score(scored, _predictions(train, *tfidf(train, scored, tokens), C)[cut])  # type: ignore[call-arg]
