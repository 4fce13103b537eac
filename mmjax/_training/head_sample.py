"""The documents on which `partial_fit` solves its heads: a sample of those seen, and after a pickle drawn ones."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mmjax._errors import silenced
from mmjax._fitted.fitted import Fitted
from mmjax._training.stream import HEAD_SAMPLE
from mmjax.inference._predict import Result

_FEWEST_DRAWN = 8_192
# The range of the total concentration of the drawn mixes: from one topic, which shows what it speaks for, to several,
# which shows where the classes meet.
_CONCENTRATIONS = 0.2, 3.0
# While drawn documents have more of the weight than this, a calibration on the sample would mislead.
_MOST_DRAWN_SHARE = 0.1


class Rows(NamedTuple):
    """Documents as an estimator was given them, with their responses coded."""

    counts: Any
    responses: np.ndarray
    weights: np.ndarray


def _drawn_counts(fitted: Fitted, size: int, num_words: int, generator: np.random.Generator) -> sp.csr_array:
    topics, result = np.asarray(fitted.topic_word, float)[:, :num_words], fitted._result
    usual = np.asarray(result.topic_scaling.mean, float) ** (1 + fitted.model.refit) + 1e-6
    totals = np.geomspace(*_CONCENTRATIONS, size)
    mixes = np.array([generator.dirichlet(total * usual / usual.sum()) for total in totals])
    sizes = generator.multinomial(max(round(float(result.preparation.main.mean_length)), 1), mixes)
    words = [generator.choice(num_words, count, p=p / p.sum()) for p, count in zip(topics, sizes.sum(0), strict=True)]
    rows = np.repeat(np.tile(np.arange(size), len(topics)), sizes.T.ravel())
    return sp.csr_array((np.ones(len(rows)), (rows, np.concatenate(words))), (size, num_words))


def _mean_lead(fitted: Fitted, counts: Any) -> float:
    """The best class's score less the mean score, which says on what scale a model scores."""
    if "labels" not in fitted.model._responses():
        return 1.0
    with silenced():
        scores = np.asarray(fitted.decision_function(counts))
    return float((scores.max(1) - scores.mean(1)).mean()) + 1e-12


@dataclasses.dataclass(frozen=True)
class HeadSample:
    """Each document draws a random `key`, and those with the lowest stay. So all that were `seen` have equal chances.

    Attributes:
        is_drawn: Whether each was drawn from the `earlier` model, to stand in for one of that model's documents.
    """

    rows: Rows
    keys: np.ndarray
    is_drawn: np.ndarray
    seen: int
    earlier: Fitted | None = None

    @classmethod
    def of(cls, rows: Rows, seed: Any) -> "HeadSample":
        size = len(rows.weights)
        return cls(rows, np.random.default_rng(seed).random(size), np.zeros(size, bool), size)._limited()

    @classmethod
    def drawn_from(cls, fitted: Fitted, num_words: int, seen: int, mean_weight: float) -> "HeadSample":
        """Documents with the model's own answers. Together they weigh as much as a sample of those `seen` would."""
        size, generator = int(np.clip(seen, _FEWEST_DRAWN, HEAD_SAMPLE)), np.random.default_rng(seen)
        counts = _drawn_counts(fitted, size, num_words, generator)
        with silenced():
            has_tags = "tags" in fitted.model._responses()
            responses = (
                np.asarray(fitted.decision_function(counts) > 0, np.int8) if has_tags else fitted.predict(counts)
            )
        rows = Rows(counts, responses, np.full(size, mean_weight * min(seen / size, 1)))
        return cls(rows, generator.random(size) * min(size / seen, 1), np.ones(size, bool), seen, fitted)

    @property
    def mean_weight(self) -> float:
        return float(self.rows.weights.sum() / min(self.seen, HEAD_SAMPLE))

    def joined(self, other: "HeadSample") -> "HeadSample":
        def both(name: str, owners: Any = (self, other)) -> np.ndarray:
            return np.concatenate([getattr(owner, name) for owner in owners])

        parts = self.rows, other.rows
        rows = Rows(sp.vstack([each.counts for each in parts], "csr"), both("responses", parts), both("weights", parts))
        return HeadSample(rows, both("keys"), both("is_drawn"), self.seen + other.seen, self.earlier)._limited()

    def _limited(self) -> "HeadSample":
        kept = np.sort(np.argsort(self.keys)[:HEAD_SAMPLE])
        rows = Rows._make(column[kept] for column in self.rows)
        return dataclasses.replace(self, rows=rows, keys=self.keys[kept], is_drawn=self.is_drawn[kept])

    def recalibrated(self, fitted: Fitted) -> Fitted:
        """Drawn documents fit the model too well to calibrate it, so the earlier model's scales carry over."""
        weights = self.rows.weights
        if self.earlier is None or weights @ self.is_drawn <= _MOST_DRAWN_SHARE * weights.sum():
            return fitted
        old: Result = self.earlier._result
        growth = _mean_lead(fitted, self.rows.counts) / _mean_lead(self.earlier, self.rows.counts)
        scales: dict[str, Any] = {"usual_coverage": old.usual_coverage, "spread_power": old.spread_power}
        scales["novelty"] = old.novelty and old.novelty.with_scores_times(growth)
        scales["confusion"] = old.confusion if fitted.classes == self.earlier.classes else None
        power = 0 if old.spread_power is None else old.spread_power
        scales["inverse_temperature"] = old.inverse_temperature and old.inverse_temperature * growth ** (power - 1)
        return dataclasses.replace(fitted, _result=dataclasses.replace(fitted._result, **scales))
