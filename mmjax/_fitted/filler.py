"""The tokens that say nothing of a theme: stop words, numbers and punctuation. The language is told from the words."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mmjax._data.tokeniser import Tokeniser, bare, is_fragment, normalised, stop_lists, units

# A stop list is the corpus's if it covers this share of the running words that no other has covered.
# Related languages stay below it, and so does chance where the stop words were dropped beforehand.
_SHARE_OF_A_LANGUAGE = 0.1


class Filler(NamedTuple):
    """For each token of a vocabulary.

    Attributes:
        is_filler: Whether it is filler, or a phrase that starts or ends in filler, such as "thousands of".
        is_fragment: Whether it is no word at all, such as a stem.
        is_word: Whether it is one word, and so neither a fragment nor a phrase.
    """

    is_filler: Bool[np.ndarray, "words"]
    is_fragment: Bool[np.ndarray, "words"]
    is_word: Bool[np.ndarray, "words"]


def _stop_words(shares: dict[str, float]) -> frozenset[str]:
    found: frozenset[str] = frozenset()
    while True:
        covered = {own: sum(shares.get(word, 0) for word in own - found) for own in stop_lists()}
        if covered[best := max(covered, key=covered.__getitem__)] < _SHARE_OF_A_LANGUAGE:
            return found
        found |= best


@functools.lru_cache(maxsize=4)
def _tokens(vocabulary: tuple[str, ...]) -> tuple[list[list[str]], np.ndarray, np.ndarray]:
    """Each token's words, whether it is a fragment, and whether it is one word."""
    words, fragments = (
        [units(bare(normalised(token))) for token in vocabulary],
        np.array(list(map(is_fragment, vocabulary))),
    )
    return words, fragments, ~fragments & [len(each) == 1 for each in words]


@functools.lru_cache(maxsize=4)
def _are_filler(vocabulary: tuple[str, ...], stop_words: frozenset[str]) -> Bool[np.ndarray, "words"]:
    tokeniser = Tokeniser(stop_words=stop_words)

    @functools.cache
    def is_empty(word: str) -> bool:
        is_initial = len(word) == 1 and word != word.upper()
        return is_initial or not any(map(str.isalpha, word)) or tokeniser.is_stop_word(word)

    def is_filler(words: list[str]) -> bool:
        is_unspaced_stop_word = not words or ("".join(words) in stop_words and not words[0].isascii())
        return is_unspaced_stop_word or is_empty(words[0]) or is_empty(words[-1])

    return np.array(list(map(is_filler, _tokens(vocabulary)[0])))


def filler(vocabulary: tuple[str, ...], frequencies: Float[np.ndarray, "words"]) -> Filler:
    words, fragments, is_word = _tokens(vocabulary)
    shares = (frequencies / (frequencies @ is_word + 1e-30)).tolist()
    stop_words = _stop_words({words[index][0]: shares[index] for index in np.flatnonzero(is_word).tolist()})
    return Filler(_are_filler(vocabulary, stop_words), fragments, is_word)
