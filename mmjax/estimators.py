"""scikit-learn estimators. They take matrices of counts or data frames, and with an `encoder` texts."""

import dataclasses
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import (
    ClassifierMixin,
    RegressorMixin,
)
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from mmjax import models
from mmjax._data.checks import checked_weights
from mmjax._data.corpus import Corpus
from mmjax._data.labels import SettledLabels, check_length, positions
from mmjax._data.recoding import recoded
from mmjax._errors import InputError, warn
from mmjax._estimators.base import HingeEstimator, TopicEstimator, is_calibrated
from mmjax._estimators.labels import as_column, with_known, without_objects
from mmjax._training.head_sample import Rows
from mmjax._training.seed_words import check_spelling

__all__ = ["LDATransformer", "MMLDAClassifier", "MMLDATagger", "MedLDARegressor"]


_DOCUMENTS_TO_EXPECT_A_CLASS = 5


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MMLDAClassifier(ClassifierMixin, HingeEstimator):
    """`mmjax.MMLDA`. `features="words"` adds the histogram; `class_weight` is as in scikit-learn.

    A label of None, NaN or "" marks an unlabelled document. So does −1 beside names or beside 0, 1, 2 and so on.
    """

    class_weight: Any = None
    cost: Any = None
    calibrate: bool = True
    latent_labels: bool = True

    _variant, _response, _target_checks = models.MMLDA, "labels", {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The common checks score on Gaussian columns, which are no counts.
        tags.classifier_tags.poor_score = True
        return tags

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """`classes` lists all classes, and is needed in the first call."""
        is_fitted = self.__sklearn_is_fitted__()
        if classes is not None:
            listed, is_known = with_known(classes, self.classes_.tolist() if is_fitted else ())
            classes = without_objects(listed[is_known])
        if classes is None and not is_fitted:
            raise InputError("classes must be passed on the first call to partial_fit.")
        if classes is not None and is_fitted and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes is {classes!r}, but earlier calls had {self.classes_!r}. Keep them the same.")
        self._declared_classes = classes
        try:
            super().partial_fit(X, y, sample_weight)
        finally:
            del self._declared_classes
        size = len(self.classes_)
        if 2 * len(set(np.ravel(y).tolist())) <= size and len(y) >= _DOCUMENTS_TO_EXPECT_A_CLASS * size:
            warn(
                "This batch lacks half of the classes or more. Shuffle the data, or the topics forget the earlier ones."
            )
        return self

    @available_if(lambda self: self.calibrate and is_calibrated(self))
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.model_.predict_proba(self._counts(X)))

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any, abstain: float | None = None) -> np.ndarray:
        return self._answers(X, abstain, lambda scores: self.classes_[scores.argmax(1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the documents that have a label."""
        labels, is_known = with_known(y, self.classes_.tolist())
        weights = is_known * checked_weights(
            np.ones(len(labels)) if sample_weight is None else sample_weight, len(labels)
        )
        if not weights.any():
            raise InputError("No document has a label to score against. Give some.")
        predicted = self.predict(X)
        check_length("labels", len(labels), len(predicted))
        return float(
            accuracy_score(without_objects(labels[is_known]), predicted[is_known], sample_weight=weights[is_known])
        )

    def _checked(self, X: Any, y: Any, weights: Any, reset: bool) -> Rows:
        """scikit-learn's checks see only the labels that there are."""
        if y is None and self.seed_words:
            y = [None] * (X.shape[0] if hasattr(X, "shape") else len(X))
        if y is None or sp.issparse(y):
            return super()._checked(X, y, weights, reset)
        labels = as_column(y)
        # Floats of which none is finite are a mistake, and get scikit-learn's error.
        is_void = labels.dtype.kind == "f" and not np.isfinite(labels).any() and not self.seed_words
        X, _, weights = super()._checked(X, labels if is_void else np.zeros(len(labels)), weights, reset)
        return Rows(X, labels, weights)

    def _corpus(self, X: Any, y: np.ndarray, weights: np.ndarray) -> Corpus:
        labels: Any = SettledLabels(code if code >= 0 else None for code in y.tolist())
        classes = range(len(self.classes_)) if self.seed_words else np.unique(y[y >= 0]).tolist()
        return recoded(super()._corpus(X, labels, weights), tuple(classes), {})

    def _encode(self, y: Any, reset: bool) -> np.ndarray:
        declared = getattr(self, "_declared_classes", None) if reset else self.classes_
        known = [] if declared is None else np.unique(declared).tolist()
        labels, is_known = with_known(y, known)
        y = without_objects(labels[is_known])
        check_classification_targets(y)
        if reset:
            seeded = list(dict(self.seed_words or ()))
            check_spelling(seeded, y.tolist())
            self.classes_: np.ndarray = np.unique(known or ([*y, *seeded] if seeded else y))
        if len(self.classes_) < 2:
            found = f"only one class, {self.classes_[0]!r}" if len(self.classes_) else "no labels"
            raise InputError(f"y has {found}. Give at least two classes.")
        if not np.isin(y, self.classes_).all():
            raise InputError(f"y has labels outside of classes: {np.setdiff1d(y, self.classes_)!r}. List them all.")
        codes = np.full(len(is_known), -1)
        codes[is_known] = np.searchsorted(self.classes_, y.astype(self.classes_.dtype))
        return codes

    def _model(self, y: np.ndarray, weights: np.ndarray) -> models.TopicModel:
        model = super()._model(y, weights)
        if model.seed_words:
            names, words = zip(*model.seed_words, strict=True)
            model = model.replace(seed_words=zip(positions(names, self.classes_.tolist()).tolist(), words, strict=True))
        if self.class_weight is None:
            return model
        if self.class_weight != "balanced":
            return model.replace(
                class_weight=compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
            )
        # A class that has not come yet has no size to go by.
        sizes = np.bincount(y[y >= 0], weights[y >= 0], len(self.classes_))
        return model.replace(class_weight=sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, sizes[sizes > 0].mean()))


class MMLDATagger(ClassifierMixin, HingeEstimator):
    """`mmjax.MMLDATags`. `y` is a 0/1 matrix of documents × tags, as MultiLabelBinarizer gives it."""

    _variant, _response, _target_checks = models.MMLDATags, "tags", {"multi_output": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = tags.classifier_tags.poor_score = True
        tags.target_tags.single_output = False
        return tags

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores whose validated threshold is 0."""
        return self._scores(X)

    def predict(self, X: Any, abstain: float | None = None) -> np.ndarray:
        return self._answers(X, abstain, lambda scores: (scores > 0).astype(int))

    @available_if(is_calibrated)
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.model_.predict_proba(self._counts(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Micro-F1."""
        counts = self._counts(X)
        return float(np.asarray(self.model_.score(self._corpus(counts, self._encode(y, False), sample_weight))))

    def _encode(self, y: Any, reset: bool) -> np.ndarray:
        """A vector is one tag for each document. Anything but 0 in a matrix says that the tag is present."""
        y = y.toarray() if sp.issparse(y) else np.asarray(y)
        if reset:
            self.classes_ = np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])
        flags = y[:, None] == self.classes_ if y.ndim == 1 else y != 0
        if flags.shape[1] != len(self.classes_):
            raise InputError(f"y has {flags.shape[1]} columns, but earlier calls had {len(self.classes_)}. Keep them.")
        return flags.astype(np.int8)

    def _model(self, y: np.ndarray, weights: np.ndarray) -> models.TopicModel:
        # Every column must come back, however rare.
        return super()._model(y, weights).replace(min_count=0)


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MedLDARegressor(RegressorMixin, HingeEstimator):
    """`mmjax.MedLDARegression`."""

    epsilon: float | None = None

    _variant, _response, _target_checks = models.MedLDARegression, "targets", {"y_numeric": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The common checks score on Gaussian columns, which are no counts.
        tags.regressor_tags.poor_score = True
        return tags

    def predict(self, X: Any, abstain: float | None = None) -> np.ndarray:
        return self._answers(X, abstain, lambda scores: scores[:, 0])


class LDATransformer(TopicEstimator):
    """`mmjax.LDA`: unsupervised topics."""

    _variant = models.LDA

    def score(self, X: Any, y: Any = None) -> float:
        """The bound on the log likelihood, per token."""
        return float(np.asarray(self.model_.score(self._counts(X))))
