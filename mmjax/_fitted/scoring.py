"""What a model's scores mean for each kind of response: predictions, and how they compare with the truth."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, ArrayLike

from mmjax import metrics
from mmjax._arguments import positive_integer
from mmjax._data.arrays import is_traced, module_for
from mmjax._data.corpus import Corpus
from mmjax._data.labels import UNSURE, Label, label_array, positions
from mmjax._data.recoding import with_response
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError, warn
from mmjax._fitted.alignment import known_shares
from mmjax._fitted.score_tables import per_name
from mmjax.inference._heads.calibration import tempered, towards_shares
from mmjax.inference._latent.objects import NEARLY_ALL
from mmjax.inference._predict import Result
from mmjax.models._heads.interface import is_own

Names = tuple[Label, ...]
_NO_NAMES_IN_JIT = "Names cannot leave compiled code. Use decision_function under jit and vmap."
_LOG_ODDS_OF_A_USUAL_TAG = scipy.special.logit(NEARLY_ALL)


class Comparison(NamedTuple):
    """Truth and scores in one coding. `weights` are 0 for the documents that have no truth.

    `names` are the model's classes or tags, then those that only the data has. The latter score lowest, so they
    count as missed.
    """

    truth: Array
    scores: Array
    weights: Array
    names: Names


class Contrast(NamedTuple):
    """What an explanation is about: the `margin` of the `best` column, and its slope in the head's own scores."""

    best: Array
    margin: Array
    slope: Array
    rival: Array | None = None


class Scoring(abc.ABC):
    """`names` stand for the columns of the scores. The other attributes are what reports call things."""

    response: str
    noun: str
    measure: str
    constant: str

    def __init__(self, names: Names) -> None:
        self.names = names

    def compare(self, scores: Any, corpus: Corpus) -> Comparison:
        corpus = with_response(corpus, self.response)
        truth = corpus._data.responses[self.response]
        weights = RESPONSES[self.response].is_known(truth) * (1.0 if corpus.weights is None else corpus.weights)
        if not is_traced(weights) and not weights.any():
            raise InputError(f"No document has {self.response} to score against. Give some.")
        truth, scores, names = self._aligned(truth, scores, corpus, module_for(scores, truth))
        return Comparison(truth, scores, weights, names)

    def summarise(self, scores: Any, corpus: Corpus) -> dict[str, Any]:
        whole = self.compare(scores, corpus)
        known = Comparison._make([*(np.asarray(column)[whole.weights > 0] for column in whole[:3]), whole.names])
        return self._summary(known, float(np.asarray(self.headline(whole))))

    def _with_unseen(self, scores: Any, theirs: Names, xp: Any) -> tuple[Any, Names]:
        places = zip(theirs, positions(theirs, self.names), strict=True)
        unseen = tuple(name for name, place in places if place == len(self.names))
        return xp.pad(scores, ((0, 0), (0, len(unseen))), constant_values=-np.inf), self.names + unseen

    def is_calibrated(self, result: Result) -> bool:
        return False

    def probabilities(self, scores: Any, result: Result, corpus: Corpus) -> Any:
        raise InputError("A number has no probabilities. Use predict.")

    def flags(self, compared: Comparison) -> tuple[Any, Any] | None:
        """Which names are true of each document, and which are predicted."""
        return None

    @abc.abstractmethod
    def contrast(self, scores: Array, result: Result) -> "Contrast": ...

    @abc.abstractmethod
    def best_constant(self, compared: Comparison) -> float:
        """The score of the best answer that is the same for all of these documents."""

    @abc.abstractmethod
    def wrongness(self, compared: Comparison, result: Result) -> np.ndarray:
        """How badly each document was missed; 0 or less if not at all."""

    @abc.abstractmethod
    def predict(self, scores: Any) -> Any: ...

    @abc.abstractmethod
    def headline(self, comparison: Comparison) -> ArrayLike:
        """The one number that `score` gives. It can be traced."""

    @abc.abstractmethod
    def _aligned(self, truth: Any, scores: Any, corpus: Corpus, xp: Any) -> tuple[Any, Any, Names]: ...

    @abc.abstractmethod
    def _summary(self, known: Comparison, headline: float) -> dict[str, Any]: ...


class Labels(Scoring):
    response, noun, measure, constant = "labels", "class", "accuracy", "Always the commonest class"

    def is_calibrated(self, result: Result) -> bool:
        return result.inverse_temperature is not None

    def probabilities(self, scores: Any, result: Result, corpus: Corpus) -> Any:
        logits = tempered(scores, result.inverse_temperature, 0 if result.spread_power is None else result.spread_power)
        found = (
            jax.nn.softmax(logits) if is_traced(logits) else scipy.special.softmax(np.asarray(logits, np.float64), -1)
        )
        if result.usual_coverage is None or result.class_shares is None:
            return found
        coverage = known_shares(corpus, result.preparation.main.known_words) / (result.usual_coverage + 1e-30)
        return towards_shares(found, result.class_shares + np.zeros(1), coverage)

    def flags(self, compared: Comparison) -> tuple[Any, Any]:
        codes = np.arange(len(compared.names))
        return compared.truth[:, None] == codes, compared.scores.argmax(1)[:, None] == codes

    def contrast(self, scores: Array, result: Result) -> Contrast:
        best, rival = jax.lax.top_k(scores, 2)[1].T
        slope = jax.nn.one_hot(best, scores.shape[1]) - jax.nn.one_hot(rival, scores.shape[1])
        return Contrast(best, (scores * slope).sum(1), slope, rival)

    def best_constant(self, compared: Comparison) -> float:
        return float(np.bincount(compared.truth, compared.weights).max() / compared.weights.sum())

    def wrongness(self, compared: Comparison, result: Result) -> np.ndarray:
        return np.asarray(compared.scores.max(1) - compared.scores[np.arange(len(compared.truth)), compared.truth])

    def predict(self, scores: Any) -> Any:
        if not is_traced(scores):
            return label_array(self.names)[scores.argmax(-1)]
        if any(isinstance(label, str) for label in self.names):
            raise InputError(_NO_NAMES_IN_JIT)
        return jnp.array(self.names)[scores.argmax(-1)]

    def headline(self, comparison: Comparison) -> ArrayLike:
        truth, scores, weights, _ = comparison
        return ((scores.argmax(-1) == truth) * weights).sum() / weights.sum().clip(1e-30)

    def _aligned(self, truth: Any, scores: Any, corpus: Corpus, xp: Any) -> tuple[Any, Any, Names]:
        scores, names = self._with_unseen(scores, corpus.classes, xp)
        if unseen := names[len(self.names) :]:
            warn(f"Training never saw the labels {', '.join(map(repr, unseen[:10]))}. They count as wrong.")
        return xp.asarray(positions(corpus.classes, names))[truth], scores, names

    def _summary(self, known: Comparison, headline: float) -> dict[str, Any]:
        truth, predicted, names = known.truth, known.scores.argmax(1), known.names
        sizes, right = (np.bincount(truth, known.weights * flags, len(names)) for flags in (1, truth == predicted))
        return {
            "accuracy": headline,
            "per_class_accuracy": {str(name): float(right[i] / sizes[i]) for i, name in enumerate(names) if sizes[i]},
            "classes": list(names),
            "confusion_matrix": metrics.confusion_matrix(truth, predicted, len(names)).tolist(),
        }


def _tag_to_explain(scores: Any, result: Result) -> Any:
    """The best tag. One that an average document would surely get says little, so other predicted ones go first."""
    index = result.head_index("tags")
    if result.tag_cut is None or result.tag_calibration is None or is_own(result.model.heads[index]):
        return scores.argmax(1)
    # The features are centred, so an average document's score is the intercept.
    is_usual = (
        result.tag_calibration(result.heads[index]["weights"]["intercept"][0]) + result.tag_cut
        > _LOG_ODDS_OF_A_USUAL_TAG
    )
    xp = module_for(scores, is_usual)
    return xp.where(((scores > 0) & ~is_usual).any(1, keepdims=True) & is_usual, -np.inf, scores).argmax(1)


class Tags(Scoring):
    response, noun, measure, constant = "tags", "tag", "micro-F1", "Always the commonest tags"

    def is_calibrated(self, result: Result) -> bool:
        return result.tag_cut is not None

    def flags(self, compared: Comparison) -> tuple[Any, Any]:
        return compared.truth, compared.scores > 0

    def contrast(self, scores: Array, result: Result) -> Contrast:
        scale = 1 if result.tag_calibration is None else result.tag_calibration.scale
        chosen = jax.nn.one_hot(best := _tag_to_explain(scores, result), scores.shape[1])
        return Contrast(best, (scores * chosen).sum(1), chosen * scale)

    def best_constant(self, compared: Comparison) -> float:
        hits = np.sort(compared.weights @ compared.truth)[::-1].cumsum()
        return float((2 * hits / (hits[-1] + compared.weights.sum() * np.arange(1, len(hits) + 1))).max())

    def wrongness(self, compared: Comparison, result: Result) -> np.ndarray:
        """A mistake is shown with its explanation, so here it is an explained tag that is wrong."""
        # The columns of tags that the model lacks come last.
        best = np.arange(len(compared.truth)), _tag_to_explain(compared.scores[:, : result.num_tags], result)
        return np.where(compared.truth[best], 0, compared.scores[best])

    def probabilities(self, scores: Any, result: Result, corpus: Corpus) -> Any:
        logits = scores + result.tag_cut
        return jax.nn.sigmoid(logits) if is_traced(logits) else scipy.special.expit(np.asarray(logits, np.float64))

    def predict(self, scores: Any, top: int | None = None) -> list[list[Label]]:
        if is_traced(scores):
            raise InputError(_NO_NAMES_IN_JIT)
        chosen = scores > 0 if top is None else metrics.top_k(scores, positive_integer("top", top))
        order = np.argsort(-scores, axis=1, kind="stable")
        return [[self.names[tag] for tag in row[:size]] for row, size in zip(order, chosen.sum(1), strict=True)]

    def headline(self, comparison: Comparison) -> ArrayLike:
        return _micro_f1(comparison, comparison.scores > 0)

    def _aligned(self, truth: Any, scores: Any, corpus: Corpus, xp: Any) -> tuple[Any, Any, Names]:
        scores, names = self._with_unseen(scores, corpus.tag_names, xp)
        truth = xp.pad(truth, ((0, 0), (0, 1)))[:, positions(names, corpus.tag_names)]
        # As absent and not predicted, an unsure tag counts in no score.
        return truth > 0, xp.where(truth == UNSURE, -np.inf, scores), names

    def _summary(self, known: Comparison, headline: float) -> dict[str, Any]:
        truth, scores, weights, names = known
        each = metrics.precision_recall_f1(truth, scores > 0, weights)[2]
        return {
            "micro_f1": headline,
            "macro_f1": float(each.sum() / (truth | (scores > 0)).any(0).sum().clip(1)),
            "top5_f1": float(np.asarray(_micro_f1(known, metrics.top_k(scores, 5) & np.isfinite(scores)))),
            "per_tag": per_name(names, truth, scores > 0, weights),
        }


class Targets(Scoring):
    """Of several columns, the first is scored."""

    response, noun, measure, constant = "targets", "", "R²", "Always the mean"

    def contrast(self, scores: Array, result: Result) -> Contrast:
        mean, scale = (
            jnp.ravel(each)[0] for each in (result.preparation.targets.mean, result.preparation.targets.scale)
        )
        first = jnp.zeros(len(scores), int)
        return Contrast(first, scores[:, 0] - mean, jax.nn.one_hot(first, scores.shape[1]) / scale)

    def best_constant(self, compared: Comparison) -> float:
        return 0.0

    def wrongness(self, compared: Comparison, result: Result) -> np.ndarray:
        return np.abs(compared.scores[:, 0] - compared.truth)

    def predict(self, scores: Any) -> Any:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def headline(self, comparison: Comparison) -> ArrayLike:
        return metrics.r2(comparison.truth, comparison.scores[:, 0], comparison.weights)

    def _aligned(self, truth: Any, scores: Any, corpus: Corpus, xp: Any) -> tuple[Any, Any, Names]:
        return xp.nan_to_num(truth).reshape(len(truth), -1)[:, 0], scores, self.names

    def _summary(self, known: Comparison, headline: float) -> dict[str, Any]:
        squares = np.average((known.truth - known.scores[:, 0]) ** 2, weights=known.weights)
        return {"r2": headline, "rmse": float(np.sqrt(squares))}


SCORINGS: dict[str, type[Scoring]] = {kind.response: kind for kind in (Labels, Tags, Targets)}


def are_scored(corpus: Corpus, responses: list[str], has_masks: bool) -> np.ndarray:
    """The documents that have a weight, and one of these responses or a mask. With neither, all have what is needed."""
    has_truth = [RESPONSES[name].is_known(np.asarray(corpus._data.responses[name])) for name in responses]
    has_truth += [blocks.documents_with_objects() for _, blocks in corpus._data.views.items() if has_masks]
    weights = corpus._weights_on_host()
    return (weights > 0) & (np.any(has_truth, 0) if has_truth else True)


def _micro_f1(comparison: Comparison, chosen: Any) -> ArrayLike:
    hits, true, predicted = (
        comparison.weights @ flags.sum(1) for flags in (comparison.truth & chosen, comparison.truth, chosen)
    )
    return 2 * hits / (true + predicted).clip(1e-30)
