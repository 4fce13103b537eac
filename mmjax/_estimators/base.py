"""Training and prediction for all the estimators: from scikit-learn's arguments to a corpus and a model."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from jaxtyping import Array
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from mmjax import models
from mmjax._data.checks import checked_weights
from mmjax._data.columns import as_frame
from mmjax._data.corpus import Corpus
from mmjax._data.texts import as_texts
from mmjax._errors import InputError
from mmjax._estimators import pickling
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.novelty import are_declined
from mmjax._keys import key_data
from mmjax._training.fit import fit
from mmjax._training.head_sample import HeadSample, Rows
from mmjax._training.stream import HEAD_SAMPLE, StreamedFit

_NOT_THE_MODELS = ("method", "iterations", "random_state", "class_weight", "encoder")
# Pickles before format version 3 do not say how many documents they were trained on.
_ASSUMED_DOCUMENTS = 8_192


@dataclasses.dataclass(repr=False, eq=False)
class TopicEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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
        return pickling.stored_state(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickling.restored_state(state, self._response))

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


def is_calibrated(estimator: TopicEstimator) -> bool:
    """One that is yet to be fitted will be."""
    fitted = getattr(estimator, "_fitted", None)
    return fitted is None or fitted._is_calibrated(estimator._response)


@dataclasses.dataclass(repr=False, eq=False, kw_only=True)
class HingeEstimator(TopicEstimator):
    C: float | None = None
    tau: float | None = None
    softness: float | None = None
    features: str | None = None
    refit: bool | None = None
