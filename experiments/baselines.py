"""Linear SVMs from scikit-learn, with mmjax's feature scaling, values of C and validation data."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from experiments.common import matrices
from experiments.protocol import Split
from mmjax import Corpus, metrics
from mmjax._data.labels import positions
from mmjax.inference._batch import arrange
from mmjax.inference._heads.calibration import calibrate_tags

C_VALUES = [0.3, 1.0, 3.0]
# LIBLINEAR's loss is C · violation², and ours at the default softness a third of that.
_AS_LIBLINEAR = 1 / 3
# The logistic loss needs larger weights for the same margin.
_AS_LOGISTIC = 10.0
_DENSE_UP_TO = 400


def design(corpora: Sequence[Corpus], features: str) -> list[Any]:
    """The blocks are scaled, on the first corpus, to share a total variance of 2."""
    columns = []
    for name in features.split(","):
        if name == "words":
            rooted = [matrix.sqrt() for matrix in matrices(*corpora)]
            weighting = TfidfTransformer().fit(rooted[0])
            blocks = [weighting.transform(matrix) for matrix in rooted]
            mean = np.asarray(blocks[0].mean(0)).ravel()
            scale = (blocks[0].power(2).sum() / blocks[0].shape[0] - mean @ mean) ** -0.5
            columns.append(
                [scale * (block.toarray() - mean if len(mean) <= _DENSE_UP_TO else block) for block in blocks]
            )
        else:
            scaler = StandardScaler().fit(corpora[0].features[name])
            columns.append([scaler.transform(corpus.features[name]) / scaler.n_features_in_**0.5 for corpus in corpora])
    share = (2 / len(columns)) ** 0.5
    return [
        share * (sp.hstack(row, "csr") if any(map(sp.issparse, row)) else np.hstack(row))
        for row in zip(*columns, strict=True)
    ]


def _svm(C: float, X: Any, y: np.ndarray) -> LinearSVC:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LinearSVC(C=C * _AS_LIBLINEAR, dual=True, tol=1e-2, random_state=0).fit(X, y)


def logistic(C: float, X: Any, y: np.ndarray) -> LogisticRegression:
    return LogisticRegression(C=C * _AS_LOGISTIC, max_iter=500).fit(X, y)


def _pairs(split: Split, X: list[Any], y: list[np.ndarray]) -> list[tuple[Any, ...]]:
    """Each (training X, training y, validation X, validation y)."""
    if split.validation is not None:
        return [(X[0], y[0], X[1], y[1])]
    return [(X[0][~held], y[0][~held], X[0][held], y[0][held]) for held in split.held_out()]


def _parts(split: Split) -> list[Corpus]:
    return [part for part in (split.train, split.validation, split.test) if part is not None]


def svm_accuracy(split: Split, features: str | list[np.ndarray], fit: Any = _svm) -> float:
    """`features` names blocks, or gives a matrix for each part."""
    X = design(_parts(split), features) if isinstance(features, str) else features
    y: Any = [part.labels for part in _parts(split)]
    C = max(C_VALUES, key=lambda C: sum(fit(C, a, b).score(c, d) for a, b, c, d in _pairs(split, X, y)))
    return fit(C, X[0], y[0]).score(X[-1], y[-1])


def _tag_scores(C: float, X: Any, tags: np.ndarray, new: Any) -> np.ndarray:
    constant = np.ones(new.shape[0])
    return np.stack(
        [_svm(C, X, y).decision_function(new) if 0 < y.sum() < len(y) else (2 * y[0] - 1) * constant for y in tags.T], 1
    )


def svm_tag_scores(split: Split, features: str, min_count: int = 3) -> dict[str, dict[str, float]]:
    """One SVM for each tag, scored "plain" with one validated threshold, and with mmjax's own "calibrated" ones."""
    parts = _parts(split)
    names = list(dict.fromkeys(name for part in parts for name in part.tag_names))
    truth = [
        np.pad(np.asarray(part._data.responses["tags"]) > 0, ((0, 0), (0, 1)))[:, positions(names, part.tag_names)]
        for part in parts
    ]
    kept, X = truth[0].sum(0) >= min_count, design(parts, features)
    y, cuts = [tags[:, kept] for tags in truth], np.linspace(-1, 0.25, 26)

    def validate(C: float) -> tuple[float, float, float]:
        scores, tags = map(
            np.vstack, zip(*((_tag_scores(C, a, b, c), d) for a, b, c, d in _pairs(split, X, y)), strict=True)
        )
        return max((float(np.asarray(metrics.micro_f1(tags, scores > cut))), C, cut) for cut in cuts)

    _, C, cut = max(map(validate, C_VALUES))
    out_of_fold = np.zeros(y[0].shape, np.float32)
    for rest, fold in KFold(3, shuffle=True, random_state=split.seed).split(y[0]):
        out_of_fold[fold] = _tag_scores(C, X[0][rest], y[0][rest], X[0][fold])
    batch = arrange(Corpus.from_counts(np.ones((len(y[0]), 1)), tags=y[0])._data)
    calibration = jax.jit(calibrate_tags)(out_of_fold[batch.index], y[0][batch.index], batch)[0]
    scores, results = _tag_scores(C, X[0], y[0], X[-1]), {}
    for name, decisions in (("plain", scores - cut), ("calibrated", np.asarray(calibration(scores)))):
        full = np.full(truth[-1].shape, -np.inf)
        full[:, kept] = decisions
        results[name] = {
            "micro_f1": metrics.micro_f1(truth[-1], full > 0),
            "top5_f1": metrics.top_k_f1(truth[-1], full),
        }
    return results  # type: ignore[return-value]
