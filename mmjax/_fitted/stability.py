"""How surely each topic comes back in another fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import optimize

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
    found, (rows, columns) = np.zeros(len(similarity)), optimize.linear_sum_assignment(-similarity)
    found[rows] = similarity[rows, columns]
    return found
