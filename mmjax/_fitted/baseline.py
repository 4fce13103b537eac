"""A plain linear model on the same data, for the report to set beside the topics."""

from typing import Any

import equinox as eqx
import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from mmjax._data.corpus import Corpus
from mmjax._fitted.scoring import Scoring
from mmjax._fitted.topics import with_columns

_C_VALUES = (0.1, 0.3, 1.0, 3.0)
_TAG_THRESHOLDS = np.linspace(-1, 0.25, 26)


def _tokens(corpus: Corpus, width: int) -> Any:
    """Each document's counts, or the sum of its vectors."""
    tokens = corpus._data.blocks.linear_inputs()
    return with_columns(tokens, width) if sp.issparse(tokens) else tokens


def _linear(response: str, inputs: Any, truth: Any, weights: Any, outputs: int, C: float) -> np.ndarray:
    """The weights, with the intercepts in a last row. What training never saw gets the score -1."""
    from sklearn.linear_model import Ridge
    from sklearn.svm import LinearSVC

    def column(wanted: np.ndarray) -> np.ndarray:
        if response != "targets" and wanted.all() == wanted.any():
            return np.r_[np.zeros(inputs.shape[1]), 2.0 * wanted[0] - 1]
        model = Ridge(1 / C) if response == "targets" else LinearSVC(C=C, dual=True, tol=0.02, random_state=0)
        model.fit(inputs, wanted, sample_weight=weights)
        return np.r_[model.coef_.ravel(), model.intercept_]

    columns = truth[:, None] == np.arange(outputs) if response == "labels" else truth.reshape(len(truth), -1)
    return np.column_stack([column(wanted) for wanted in columns.T[:outputs]])


class Baseline(eqx.Module):
    """A linear SVM, or ridge regression, on TF-IDF or on the mean vector, and on the model's feature blocks.

    `scalings` has the mean and the scale of each dense block.
    """

    idf: Float[np.ndarray, "words"]
    scalings: dict[str, tuple[np.ndarray, np.ndarray]]
    weights: Float[np.ndarray, "inputs outputs"]

    @classmethod
    def learn(cls, corpus: Corpus, scoring: Scoring, width: int, features: tuple[str, ...], held: Any) -> "Baseline":
        """C and the tags' threshold are chosen on the documents that are `held` out."""
        tokens, outputs = _tokens(corpus, width), len(scoring.names)
        frequencies = (tokens > 0).sum(0) if sp.issparse(tokens) else np.full(width, len(corpus))
        blocks = {name: np.asarray(corpus.features[name]) for name in features if name != "words"}
        scalings = {name: (x.mean(0), 1 / (x.std(0) * x.shape[1] ** 0.5 + 1e-9)) for name, x in blocks.items()}
        empty = cls(np.float32(1 + np.log((1 + len(corpus)) / (1 + frequencies))), scalings, np.zeros(0))  # type: ignore[arg-type]
        inputs, whole = empty._inputs(corpus), scoring.compare(np.zeros((len(corpus), outputs)), corpus)
        truth, weights = np.asarray(whole.truth), np.asarray(whole.weights)

        def fit(rows: np.ndarray, C: float) -> np.ndarray:
            return _linear(scoring.response, inputs[rows], truth[rows], weights[rows], outputs, C)

        def validated(C: float) -> tuple[float, float, float]:
            found = fit(~held & (weights > 0), C)
            scores = np.pad(
                inputs @ found[:-1] + found[-1], ((0, 0), (0, len(whole.names) - outputs)), constant_values=-np.inf
            )
            return max(
                (
                    float(np.asarray(scoring.headline(whole._replace(scores=scores - cut, weights=weights * held)))),
                    C,
                    cut,
                )
                for cut in (_TAG_THRESHOLDS if scoring.response == "tags" else [0.0])
            )

        can_choose = weights[held].any() and weights[~held].any()
        _, C, cut = max(map(validated, _C_VALUES)) if can_choose else (0.0, 1.0, 0.0)
        found = fit(weights > 0, C)
        found[-1] -= cut
        return cls(empty.idf, scalings, found.astype(np.float32))

    def _inputs(self, corpus: Corpus) -> Any:
        from sklearn.preprocessing import normalize

        tokens = _tokens(corpus, len(self.idf))
        weighted = sp.csr_matrix(tokens.sqrt() * self.idf if sp.issparse(tokens) else tokens, dtype=np.float64)
        blocks = [(np.asarray(corpus.features[name]) - mean) * scale for name, (mean, scale) in self.scalings.items()]
        inputs = sp.hstack([normalize(weighted), *map(sp.csr_matrix, blocks)], format="csr")
        inputs.indices, inputs.indptr = inputs.indices.astype(np.int32), inputs.indptr.astype(np.int32)
        return inputs

    def scores(self, corpus: Corpus) -> Float[np.ndarray, "documents outputs"]:
        return self._inputs(corpus) @ self.weights[:-1] + self.weights[-1]

    def arguments(self) -> dict[str, Any]:
        """What a model file keeps."""
        return {"idf": self.idf, "scalings": self.scalings, "weights": self.weights}
