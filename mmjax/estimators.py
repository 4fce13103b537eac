"""scikit-learn estimators. They take matrices of counts or data frames, and with an `encoder` texts."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from jaxtyping import Array
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, column_or_1d, validate_data

from mmjax import inference, models
from mmjax._arguments import key_data
from mmjax._data.checks import checked_weights
from mmjax._data.columns import as_frame
from mmjax._data.corpus import Corpus
from mmjax._data.labels import SettledLabels, check_length, positions, settled_labels
from mmjax._data.recoding import recoded
from mmjax._data.texts import as_texts
from mmjax._errors import InputError, warn
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.novelty import are_declined
from mmjax._storage import migrations
from mmjax._training.fit import fit
from mmjax._training.head_sample import HeadSample, Rows
from mmjax._training.seed_words import check_spelling
from mmjax._training.stream import HEAD_SAMPLE, StreamedFit

__all__ = ["LDATransformer", "MMLDAClassifier", "MMLDATagger", "MedLDARegressor"]


_NOT_THE_MODELS = ("method", "iterations", "random_state", "class_weight", "encoder")
_DOCUMENTS_TO_EXPECT_A_CLASS = 5
# Pickles before format version 3 do not say how many documents they were trained on.
_ASSUMED_DOCUMENTS = 8_192


@dataclasses.dataclass(repr=False, eq=False)
class _TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the estimators share. A pickle holds the model as a model file does, so it opens in later releases,
    and like that file it holds no training document.

    The hyperparameters are those of the named models, and one that is None is left to the model and the data.
    With an `encoder`, as in `Corpus.from_texts`, X is a sequence of texts. `seed_words` need that, or a data
    frame whose columns are words.

    Attributes:
        model_: The `mmjax.Fitted` underneath.
        components_: The topics' word distributions.
    """

    num_topics: int | None = None
    _: dataclasses.KW_ONLY
    alpha: float | None = None
    learn_alpha: bool | None = None
    smoothing: float | None = None
    weighting: str | None = None
    method: Any = None
    iterations: int | None = None
    random_state: Any = None
    encoder: Any = None
    seed_words: Any = None

    _variant: ClassVar[Any]
    _response: ClassVar[str | None] = None
    _target_checks: ClassVar[dict[str, Any]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.two_d_array = self.encoder is None
        tags.input_tags.string = self.encoder is not None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __getstate__(self) -> dict[str, Any]:
        # The heads are solved now, so that a later release need not solve them as this one does.
        with contextlib.suppress(InputError, NotFittedError):
            self.model_  # noqa: B018
        state = dict(super().__getstate__())
        stored: dict[str, Any] = {"version": migrations.VERSION}
        if (sample := state.pop("_sample", None)) is not None:
            state["_seen"] = sample.seen, sample.mean_weight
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
        state = dict(state)
        stored = state.pop("stored", {"version": 1})
        if stored["version"] == 1:
            state |= {"weighting": "none"} | ({"calibrate": False} if self._response == "labels" else {})
            stored |= {"stream": state["_stream"]} if state.get("_stream") is not None else {}
            if "_sample" in state:
                X, y, keys = state["_sample"]
                state["_sample"] = X, y, np.ones(len(y)), keys
        if stored["version"] <= 3 and self._response is None and state.get("weighting") is None:
            # LDA then took counts as they are, and `partial_fit` must go on in the same tokens.
            state["weighting"] = "none"
        if state.get("_sample") is not None:
            # Pickles up to version 3 may have their sample. It serves this process, and is never pickled again.
            *rows, keys = state["_sample"]
            state["_sample"] = HeadSample(Rows(*rows), keys, np.zeros(len(keys), bool), len(keys))
        if stored["version"] > migrations.VERSION:
            raise InputError(f"This estimator was pickled in format version {stored['version']}. Upgrade mmjax.")
        if "fitted" in stored:
            state["_fitted"] = Fitted._restored(migrations.migrated(stored["fitted"], stored["version"]))
            if callable(state.get("encoder")):
                state["_fitted"] = state["_fitted"]._with_weights(None, state["encoder"])
        if "stream" in stored:
            state["_stream"] = StreamedFit.restored(migrations.migrated_stream(stored["stream"], stored["version"]))
        if "method" in stored:
            state["method"] = getattr(inference, stored["method"]["kind"])(**stored["method"]["arguments"])
        super().__setstate__(state)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        given = self._training_data(X, y, sample_weight, reset=True)
        how, key = {"method": self.method, "iterations": self.iterations}, self._key()
        self._fitted: Fitted | None = fit(self._model(*given[1:]), self._corpus(*given), key, **how)
        self._stream: StreamedFit | None = None
        self._sample = None if self.encoder is not None else HeadSample.of(given, key)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learns from one mini-batch, which should be a random part of the data. It continues `fit` too.

        A random sample of up to 32,768 documents is kept, on which the head is fitted when it is next needed.
        A pickle leaves the sample out. After one, documents that the model draws and answers stand in for it.
        """
        if self.encoder is not None:
            raise InputError("partial_fit takes counts. With an encoder use fit, which streams what outgrows memory.")
        given = self._training_data(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())
        stream: Any = getattr(self, "_stream", None)
        if self.__sklearn_is_fitted__() and getattr(self, "_sample", None) is None:
            seen, weight = getattr(self, "_seen", (_ASSUMED_DOCUMENTS, 1.0))
            self._sample = HeadSample.drawn_from(self.model_, self.n_features_in_, seen, weight)
        earlier: HeadSample | None = getattr(self, "_sample", None)
        key = self._key() if stream is None else stream.key_data
        sample = HeadSample.of(given, [*key, 0 if earlier is None else earlier.seen])
        sample = sample if earlier is None else earlier.joined(sample)
        model = self._model(*sample.rows[1:])
        if self.__sklearn_is_fitted__():
            size = len(self.model_.params["beta_0"] if stream is None else stream.earlier.params["beta_0"])
            if self.num_topics not in (None, size):
                raise InputError(
                    f"num_topics is {self.num_topics}, and the topics so far are {size}. Call fit to start anew."
                )
            model = model.replace(num_topics=size)
        stream = stream or self._new_stream(model, given, key)
        stream.model = model
        stream.update(self._corpus(*given))
        self._stream, self._fitted, self._sample = stream, None, sample
        return self

    def _new_stream(self, model: models.TopicModel, given: Rows, key: Array) -> StreamedFit:
        classes = tuple(range(len(self.classes_))) if self._response == "labels" else ()
        tags: Any = dict.fromkeys(range(given[1].shape[1]), 1) if self._response == "tags" else {}
        stream = StreamedFit(model, given[0].shape[1], classes, tags, key)
        if (sample := getattr(self, "_sample", None)) is not None:
            batches = -(-min(sample.seen, HEAD_SAMPLE) // len(given.weights))
            stream.take_over(self.model_, self._corpus(*sample.rows), batches)
        return stream

    @property
    def model_(self) -> Fitted:
        check_is_fitted(self)
        if self._fitted is None:
            assert self._stream is not None and self._sample is not None
            self._fitted = self._sample.recalibrated(self._stream.finish(self._corpus(*self._sample.rows)))
        return self._fitted

    @property
    def components_(self) -> np.ndarray:
        return np.asarray(self.model_.topic_word)[:, : getattr(self, "n_features_in_", None)]

    @property
    def _n_features_out(self) -> int:
        return self.model_.model.num_topics

    def transform(self, X: Any) -> np.ndarray:
        """Each document's topic mix."""
        return np.asarray(self.model_.transform(self._counts(X)))

    def novelty(self, X: Any) -> np.ndarray:
        """From 0 to 1: the share of held-out training documents that are more ordinary."""
        return np.asarray(self.model_.novelty(self._counts(X)))

    def _answers(self, X: Any, abstain: float | None, decide: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What `decide` makes of the scores. With `abstain`, None stands for the answers that are declined."""
        if abstain is None:
            return decide(self._scores(X))
        scores, novelty = self.model_._scores_and_novelty(self._counts(X))
        answers = decide(np.asarray(scores, np.float64)).astype(object)
        answers[are_declined(novelty, abstain)] = None
        return answers

    def _scores(self, X: Any) -> np.ndarray:
        return np.asarray(self.model_.decision_function(self._counts(X)), np.float64)

    def _key(self) -> Array:
        return key_data(int(check_random_state(self.random_state).randint(2**31 - 1)))

    def _model(self, y: np.ndarray, weights: np.ndarray) -> models.TopicModel:
        options = self.get_params(deep=False).items()
        return self._variant(
            **{name: value for name, value in options if value is not None and name not in _NOT_THE_MODELS}
        )

    def _by_name(self, X: Any) -> Any:
        names, frame = list(getattr(self, "feature_names_in_", ())), as_frame(X)
        return frame.select(names).to_native() if frame is not None and set(frame.columns) == set(names) else X

    def _counts(self, X: Any) -> Any:
        if self.encoder is not None:
            return _texts(X)
        X = validate_data(self, self._by_name(X), accept_sparse="csr", reset=False)
        check_non_negative(X, type(self).__name__)
        return X

    def _training_data(self, X: Any, y: Any, weights: Any, reset: bool) -> Rows:
        if self.encoder is not None:
            # The checks of y see a column of ones in place of the texts.
            _, y, weights = dataclasses.replace(self, encoder=None)._checked(
                np.ones((len(texts := _texts(X)), 1)), y, weights, True
            )
            return Rows(texts, self._encode(y, reset), weights)
        X, y, weights = self._checked(X, y, weights, reset)
        return Rows(X, self._encode(y, reset), weights)

    def _checked(self, X: Any, y: Any, weights: Any, reset: bool) -> Rows:
        X = X if reset else self._by_name(X)
        if self._response is None:
            X = validate_data(self, X, accept_sparse="csr", reset=reset)
            y = np.zeros(X.shape[0])
        else:
            X, y = validate_data(self, X, y, accept_sparse="csr", reset=reset, **self._target_checks)
        check_non_negative(X, type(self).__name__)
        weights = checked_weights(np.ones(X.shape[0]) if weights is None else weights, X.shape[0])
        return Rows(sp.csr_array(X), y, weights)

    def _encode(self, y: Any, reset: bool) -> np.ndarray:
        return y

    def _corpus(self, X: Any, y: np.ndarray, weights: np.ndarray) -> Corpus:
        given: dict[str, Any] = {self._response: y} if self._response else {}
        if self.encoder is not None:
            return Corpus.from_texts(X, weights=weights, encoder=self.encoder, **given)
        return Corpus.from_counts(X, weights=weights, vocabulary=getattr(self, "feature_names_in_", None), **given)


def _texts(X: Any) -> list[str]:
    """A frame or an array may have them as its one column."""
    return as_texts(np.asarray(X, object)[:, 0] if getattr(X, "shape", ())[1:] == (1,) else X)


def _as_column(y: Any) -> np.ndarray:
    """NumPy would spell a NaN in a list of names as one more name."""
    return column_or_1d(np.asarray(y, object if isinstance(y, list | tuple) else None), warn=True)


def _with_known(y: Any, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The labels as they were given, and whether each is one."""
    labels = _as_column(y)
    return labels, np.array([label is not None for label in settled_labels(labels.tolist(), classes, "y")], bool)


def _plain(labels: np.ndarray) -> np.ndarray:
    """Without the missing ones, objects can have the type that scikit-learn expects of classes."""
    return np.array(labels.tolist()) if labels.dtype == object else labels


def _is_calibrated(estimator: _TopicEstimator) -> bool:
    """One that is yet to be fitted will be."""
    fitted = getattr(estimator, "_fitted", None)
    return fitted is None or fitted._is_calibrated(estimator._response)


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class _HingeEstimator(_TopicEstimator):
    C: float | None = None
    tau: float | None = None
    softness: float | None = None
    features: str | None = None
    refit: bool | None = None


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class MMLDAClassifier(ClassifierMixin, _HingeEstimator):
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
            listed, is_known = _with_known(classes, self.classes_.tolist() if is_fitted else ())
            classes = _plain(listed[is_known])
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

    @available_if(lambda self: self.calibrate and _is_calibrated(self))
    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.model_.predict_proba(self._counts(X)))

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any, abstain: float | None = None) -> np.ndarray:
        return self._answers(X, abstain, lambda scores: self.classes_[scores.argmax(1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the documents that have a label."""
        labels, is_known = _with_known(y, self.classes_.tolist())
        weights = is_known * checked_weights(
            np.ones(len(labels)) if sample_weight is None else sample_weight, len(labels)
        )
        if not weights.any():
            raise InputError("No document has a label to score against. Give some.")
        predicted = self.predict(X)
        check_length("labels", len(labels), len(predicted))
        return float(accuracy_score(_plain(labels[is_known]), predicted[is_known], sample_weight=weights[is_known]))

    def _checked(self, X: Any, y: Any, weights: Any, reset: bool) -> Rows:
        """scikit-learn's checks see only the labels that there are."""
        if y is None and self.seed_words:
            y = [None] * (X.shape[0] if hasattr(X, "shape") else len(X))
        if y is None or sp.issparse(y):
            return super()._checked(X, y, weights, reset)
        labels = _as_column(y)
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
        labels, is_known = _with_known(y, known)
        y = _plain(labels[is_known])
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


class MMLDATagger(ClassifierMixin, _HingeEstimator):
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

    @available_if(_is_calibrated)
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
class MedLDARegressor(RegressorMixin, _HingeEstimator):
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


class LDATransformer(_TopicEstimator):
    """`mmjax.LDA`: unsupervised topics."""

    _variant = models.LDA

    def score(self, X: Any, y: Any = None) -> float:
        """The bound on the log likelihood, per token."""
        return float(np.asarray(self.model_.score(self._counts(X))))
