"""Shares a prediction's margin among the document's words."""

import collections
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from mmjax._data.vectors import Bag
from mmjax.inference._compiling import Stage
from mmjax.inference._predict import Result
from mmjax.inference._tracing import Sites


class WordEvidence(NamedTuple):
    """One word's part of a margin: positive if it spoke for the prediction.

    Attributes:
        word: The word, or its id where there is no vocabulary. A text's word includes its pairs and its stem.
        topic: The topic through which it said most; None if it said more through the feature block "words".
    """

    word: Any
    margin: float
    topic: int | None


def by_word(tokens: list[WordEvidence], words_of: dict[str, list[tuple[str, Any]]]) -> list[WordEvidence]:
    """A token's part goes to the words that it stands for, in equal shares."""
    parts: dict[Any, list[tuple[float, int | None]]] = collections.defaultdict(list)
    for token in tokens:
        for word, _ in (words := words_of.get(token.word) or [(token.word, None)]):
            parts[word].append((token.margin / len(words), token.topic))

    def summed(word: Any) -> WordEvidence:
        total = sum(margin for margin, _ in parts[word])
        return WordEvidence(word, total, max(parts[word], key=lambda part: part[0] * total)[1])

    return list(map(summed, parts))


@Stage
def _table(view: Any, params: Sites) -> Any:
    return view.table(params)


class WordShares:
    """A topic's term goes to the words in proportion to count × φ, and the histogram's terms to their own words."""

    def __init__(self, result: Result, view: str, weights: Sites, vocabulary: tuple[str, ...] | None) -> None:
        self.preparation, self.view, self.vocabulary = result.preparation, result.preparation.views[view], vocabulary
        self.table = np.asarray(_table(result.program.view(view), result.params), np.float64)
        self.on_words = (
            np.asarray(weights["words"]) if "words" in weights and self.view is result.preparation.main else None
        )

    def _through_topics(self, ids: Any, counts: Any, log_mix: Any, terms: Any) -> Float[np.ndarray, "words topics"]:
        weighting = self.view.weighting
        phi = np.exp(log_mix - log_mix.max()) * self.table[ids]
        weights = counts if weighting is None else weighting.damped(counts) * weighting.idf[ids]
        mass = phi * (weights / phi.sum(1))[:, None]
        return terms * mass / (mass.sum(0) + 1e-300)

    def _direct(self, ids: Any, counts: Any, contrast: Any) -> Float[np.ndarray, "words"]:
        if self.on_words is None or self.preparation.idf is None:
            return np.zeros(len(ids))
        values = np.sqrt(counts) * self.preparation.idf[ids]
        scale = self.preparation.features["words"].scale / (np.linalg.norm(values) or 1)
        return values * scale * (self.on_words[ids] @ contrast)

    def __call__(
        self, ids: Any, counts: Any, log_mix: Any, terms: Any, contrast: Any
    ) -> tuple[list[WordEvidence], float]:
        """The known words, and how much of their parts went through the histogram."""
        known = np.asarray(self.view.known_words)[ids]
        ids, counts = ids[known], np.float64(counts[known])
        through, direct = (
            self._through_topics(ids, counts, np.float64(log_mix), terms),
            self._direct(ids, counts, contrast),
        )
        totals = through.sum(1) + direct
        along = np.sign(totals)[:, None] * np.column_stack([direct, through])
        words = [self.vocabulary[word] for word in ids] if self.vocabulary else ids.tolist()
        found = map(WordEvidence, words, totals.tolist(), [int(way) - 1 if way else None for way in along.argmax(1)])
        return list(found), float(direct.sum())


class VectorShares:
    """A topic's term goes to a text's tokens in proportion to φ, and each token's part to its word."""

    def __init__(self, result: Result, view: str) -> None:
        centre, own = result.preparation.views[view].centre, result.program.view(view)
        self.centre = 0 if centre is None else centre
        self.table = own.emission.concentration * np.float64(result.params[own.site("directions")]).T

    def __call__(self, bag: Bag, vocabulary: Any, log_mix: Any, terms: Any) -> list[WordEvidence]:
        centred: Any = np.float64(bag.vectors) - self.centre
        phi = scipy.special.softmax(
            centred @ self.table / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-15) + log_mix, 1
        )
        through = terms * phi / (phi.sum(0) + 1e-300)
        totals = through.sum(1)
        topics = (np.sign(totals)[:, None] * through).argmax(1).tolist()
        words: Any = bag.words
        return by_word(list(map(WordEvidence, [vocabulary[word] for word in words], totals.tolist(), topics)), {})
