"""scikit-learn estimators. They take dense or sparse matrices of counts, as CountVectorizer gives them."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np
import scipy.sparse as sp
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from mmjax import inference, metrics, models
from mmjax._arguments import as_key
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._storage import migrations
from mmjax._training.fit import fit
from mmjax._training.stream import HEAD_SAMPLE, StreamedFit

__all__ = ["LDATransformer", "MMLDAClassifier", "MMLDATagger", "MedLDARegressor"]


class _TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the estimators share. A pickle holds the model as a model file does, so it opens in later releases.

    A hyperparameter that is None follows the data, as it does in the named models.

    Attributes:
        model_: The `mmjax.Fitted` underneath.
        components_: The topics' word distributions.
    """

    _variant: Any
    _response: str | None = None
    _target_checks: dict[str, Any]

    def __init__(
        self,
        num_topics: int | None = None,
        *,
        C: float | None = None,
        tau: float | None = None,
        alpha: float | None = None,
        smoothing: float | None = None,
        weighting: str | None = None,
        features: str | None = None,
        method: Any = None,
        iterations: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.num_topics = num_topics
        self.C = C
        self.tau = tau
        self.alpha = alpha
        self.smoothing = smoothing
        self.weighting = weighting
        self.features = features
        self.method = method
        self.iterations = iterations
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        stored: dict[str, Any] = {"version": migrations.VERSION}
        if state.get("_fitted") is not None:
            stored["fitted"] = state.pop("_fitted")._described()
        if state.get("_stream") is not None:
            stored["stream"] = state.pop("_stream").described()
        if type(self.method) is getattr(inference, type(self.method).__name__, None):
            method = state.pop("method")
            settings = {field.name: getattr(method, field.name) for field in dataclasses.fields(method)}
            stored["method"] = {"kind": type(method).__name__, "arguments": settings}
        return state | {"stored": stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of version 1 has the objects themselves, which have migrated by now."""
        state = {"weighting": "none"} | state
        stored = state.pop("stored", {"version": 1})
        if stored["version"] > migrations.VERSION:
            raise InputError(f"This estimator was pickled in format version {stored['version']}. Upgrade mmjax.")
        if "fitted" in stored:
            state["_fitted"] = Fitted._restored(migrations.migrated(stored["fitted"], stored["version"]))
        if "stream" in stored:
            state["_stream"] = StreamedFit.restored(stored["stream"])
        if "method" in stored:
            state["method"] = getattr(inference, stored["method"]["kind"])(**stored["method"]["arguments"])
        super().__setstate__(state)

    def fit(self, X: Any, y: Any = None) -> Self:
        X, y = self._training_data(X, y, reset=True)
        how = {"method": self.method, "iterations": self.iterations}
        self._fitted: Fitted | None = fit(self._model(y), self._corpus(X, y), self._key(), **how)
        self._stream: StreamedFit | None = None
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learns from one mini-batch, which should be a random part of the data.

        A random sample of up to 32,768 documents is kept, on which the head is fitted when it is next needed.
        It continues earlier calls of `partial_fit`, not of `fit`.
        """
        is_first = getattr(self, "_stream", None) is None
        X, y = self._training_data(X, y, reset=not self.__sklearn_is_fitted__())
        stream = None if is_first else self._stream
        if stream is None:
            classes = tuple(range(len(self.classes_))) if self._response == "labels" else ()
            tags: Any = dict.fromkeys(range(y.shape[1]), 1) if self._response == "tags" else {}
            key_data = np.asarray(jax.random.key_data(self._key()))
            stream = StreamedFit(self._model(y), X.shape[1], classes, tags, key_data)
            self._sample = X[:0], y[:0], np.zeros(0)
        stream.update(self._corpus(X, y))
        self._stream = stream
        # Each document draws a number once, and those with the lowest stay.
        draws = np.random.default_rng([*self._stream.key_data, len(self._stream.records)]).random(len(y))
        old_X, old_y, old_draws = self._sample
        X, y, draws = sp.vstack([old_X, X], "csr"), np.concatenate([old_y, y]), np.concatenate([old_draws, draws])
        kept = np.sort(np.argsort(draws)[:HEAD_SAMPLE])
        self._sample, self._fitted = (X[kept], y[kept], draws[kept]), None
        return self

    @property
    def model_(self) -> Fitted:
        check_is_fitted(self)
        if self._fitted is None:
            assert self._stream is not None
            self._fitted = self._stream.finish(self._corpus(*self._sample[:2]))
        return self._fitted

    @property
    def components_(self) -> np.ndarray:
        return np.asarray(self.model_.topic_word)[:, : self.n_features_in_]

    @property
    def _n_features_out(self) -> int:
        return self.model_.model.num_topics

    def transform(self, X: Any) -> np.ndarray:
        """Each document's topic mix."""
        return np.asarray(self.model_.transform(self._counts(X)))

    def _scores(self, X: Any) -> np.ndarray:
        return np.asarray(self.model_.decision_function(self._counts(X)), np.float64)

    def _key(self) -> Any:
        return as_key(check_random_state(self.random_state).randint(2**31 - 1))

    def _model(self, y: np.ndarray) -> models.TopicModel:
        options = self.get_params(deep=False)
        for name in ("method", "iterations", "random_state", "class_weight"):
            options.pop(name, None)
        return self._variant(**{name: value for name, value in options.items() if value is not None})

    def _counts(self, X: Any) -> Any:
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        check_non_negative(X, type(self).__name__)
        return X

    def _training_data(self, X: Any, y: Any, reset: bool) -> tuple[sp.csr_array, np.ndarray]:
        if self._response is None:
            X = validate_data(self, X, accept_sparse="csr", reset=reset)
            y = np.zeros(X.shape[0])
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", reset=reset, **self._target_checks)
        check_non_negative(X, type(self).__name__)
        return sp.csr_array(X), self._encode(y, reset)

    def _encode(self, y: Any, reset: bool) -> np.ndarray:
        return y

    def _corpus(self, X: Any, y: np.ndarray) -> Corpus:
        given: dict[str, Any] = {self._response: y} if self._response else {}
        return Corpus.from_counts(X, **given)


class MMLDAClassifier(ClassifierMixin, _TopicEstimator):
    """`mmjax.MMLDA`. `features="words"` adds the histogram; `class_weight` is as in scikit-learn."""

    _variant, _response, _target_checks = models.MMLDA, "labels", {}

    def __init__(
        self,
        num_topics: int | None = None,
        *,
        C: float | None = None,
        tau: float | None = None,
        alpha: float | None = None,
        smoothing: float | None = None,
        weighting: str | None = None,
        features: str | None = None,
        class_weight: Any = None,
        method: Any = None,
        iterations: int | None = None,
        random_state: Any = None,
    ) -> None:
        shared = {
            "alpha": alpha,
            "smoothing": smoothing,
            "weighting": weighting,
            "features": features,
            "method": method,
        }
        super().__init__(num_topics, C=C, tau=tau, iterations=iterations, random_state=random_state, **shared)
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The common checks score on Gaussian columns, which are no counts.
        tags.classifier_tags.poor_score = True
        return tags

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """`classes` lists all classes, and is needed in the first call."""
        is_fitted = self.__sklearn_is_fitted__()
        if classes is None and not is_fitted:
            raise InputError("classes must be passed on the first call to partial_fit.")
        if classes is not None and is_fitted and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes is {classes!r}, but earlier calls had {self.classes_!r}. Keep them the same.")
        self._declared_classes = classes
        try:
            return super().partial_fit(X, y)
        finally:
            del self._declared_classes

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return self.classes_[best]

    def _encode(self, y: Any, reset: bool) -> np.ndarray:
        check_classification_targets(y)
        if reset:
            self.classes_ = np.unique(getattr(self, "_declared_classes", y))
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]!r}. Give at least two classes.")
        if not np.isin(y, self.classes_).all():
            raise InputError(f"y has labels outside of classes: {np.setdiff1d(y, self.classes_)!r}. List them all.")
        return np.searchsorted(self.classes_, y)

    def _model(self, y: np.ndarray) -> models.TopicModel:
        if self.class_weight is None:
            return super()._model(y)
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_[y])
        return super()._model(y).replace(class_weight=weights)


class MMLDATagger(_TopicEstimator):
    """`mmjax.MMLDATags`. `y` is a 0/1 matrix of documents × tags, as MultiLabelBinarizer gives it."""

    _variant, _response, _target_checks = models.MMLDATags, "tags", {"multi_output": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def decision_function(self, X: Any) -> np.ndarray:
        """Scores whose validated threshold is 0."""
        return self._scores(X)

    def predict(self, X: Any) -> np.ndarray:
        return (self._scores(X) > 0).astype(int)

    def score(self, X: Any, y: Any) -> float:
        """Micro-F1."""
        return float(np.asarray(metrics.micro_f1(self._encode(y, False), self.predict(X))))

    def _encode(self, y: Any, reset: bool) -> np.ndarray:
        """A vector is one tag for each document. Anything but 0 in a matrix says that the tag is present."""
        y = y.toarray() if sp.issparse(y) else np.asarray(y)
        if reset:
            self.classes_ = np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])
        flags = y[:, None] == self.classes_ if y.ndim == 1 else y != 0
        if flags.shape[1] != len(self.classes_):
            raise InputError(f"y has {flags.shape[1]} columns, but earlier calls had {len(self.classes_)}. Keep them.")
        return flags.astype(np.int8)

    def _model(self, y: np.ndarray) -> models.TopicModel:
        # Every column must come back, however rare.
        return super()._model(y).replace(min_count=0)


class MedLDARegressor(RegressorMixin, _TopicEstimator):
    """`mmjax.MedLDARegression`."""

    _variant, _response, _target_checks = models.MedLDARegression, "targets", {"y_numeric": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The common checks score on Gaussian columns, which are no counts.
        tags.regressor_tags.poor_score = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0]


class LDATransformer(_TopicEstimator):
    """`mmjax.LDA`: unsupervised topics."""

    _variant = models.LDA

    def __init__(
        self,
        num_topics: int = 40,
        *,
        alpha: float = 0.5,
        smoothing: float = 0.05,
        weighting: str | None = None,
        method: Any = None,
        iterations: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.num_topics = num_topics
        self.alpha = alpha
        self.smoothing = smoothing
        self.weighting = weighting
        self.method = method
        self.iterations = iterations
        self.random_state = random_state

    def score(self, X: Any, y: Any = None) -> float:
        """The bound on the log likelihood, per token."""
        return float(np.asarray(self.model_.score(self._counts(X))))
