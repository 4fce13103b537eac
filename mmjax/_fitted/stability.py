"""How surely each topic comes back in another fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy
from jaxtyping import Float

import mmjax
from mmjax._data.corpus import Corpus
from mmjax._errors import silenced
from mmjax._keys import key_data

WORDS = 10


def shared_words(lists: Sequence[Sequence[Any]], others: Sequence[Sequence[Any]]) -> Float[np.ndarray, "topics others"]:
    """The share of each list's words that each of the other lists has too."""
    sets = list(map(set, others))
    return np.array([[len(other.intersection(words)) / max(len(words), 1) for other in sets] for words in lists])


def correlated_mixes(mixes: np.ndarray, others: np.ndarray) -> Float[np.ndarray, "topics others"]:
    """For topics without words: how alike two are spread over the documents."""
    first, second = ((each - each.mean(0)) / (each.std(0) + 1e-12) for each in (mixes, others))
    return (first.T @ second / len(first)).clip(0, 1)


def matched(similarity: Float[np.ndarray, "topics others"]) -> Float[np.ndarray, "topics"]:
    """Each topic's similarity to its partner, when two fits' topics are paired as well as they can be."""
    found, (rows, columns) = np.zeros(len(similarity)), scipy.optimize.linear_sum_assignment(-similarity)
    found[rows] = similarity[rows, columns]
    return found


def _likeness(fitted: "mmjax.Fitted", other: "mmjax.Fitted", corpus: Corpus) -> Float[np.ndarray, "topics"]:
    if fitted._has_words:
        return matched(shared_words(*(each._words_shown(WORDS) for each in (fitted, other))))
    return matched(correlated_mixes(*(np.asarray(each.transform(corpus)) for each in (fitted, other))))


def in_other_fits(fitted: "mmjax.Fitted", corpus: Corpus, runs: int, key: Any) -> Float[np.ndarray, "topics"]:
    own, found = fitted._unmerged(), []
    generator, weights = np.random.default_rng(key_data(key)), corpus._weights_on_host()
    for _ in range(runs):
        part = corpus.with_weights(weights * (generator.permutation(len(corpus)) % 5 < 4).astype(np.float32))
        with silenced():
            other = mmjax.fit(fitted.model.replace(calibrate=False), part, int(generator.integers(2**31)))
            found.append(_likeness(own, other, corpus))
    return fitted._result.averaged(np.mean(found, 0))
