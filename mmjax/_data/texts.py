"""Raw text as counts."""

import collections
import dataclasses
import functools
import hashlib
import itertools
import numbers
import re
import unicodedata
import weakref
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from mmjax._data.collection import Collection
from mmjax._data.columns import is_missing
from mmjax._data.encoder import Encoded, Encoder
from mmjax._data.packing import pack_counts
from mmjax._data.tokeniser import (
    STEM_MARK,
    Span,
    Tokeniser,
    bare,
    normalised,
    plain_words,
    share_a_word,
    stem,
    stop_list,
)
from mmjax._errors import InputError

_MOST_WORDS = 100_000
_LONGEST_NGRAM = 5
# Fewer texts than this say too little about which tokens are rare, or worth adding to the plain words.
_ENOUGH_TEXTS = 100
# A short text has few words to go by, and "not good" is as much of it as a paragraph is of an article.
_WORDS_IN_SHORT_TEXTS = 40
_STEM_LENGTH = 4
_TEXTS_TO_MEASURE = 1_000
# So many characters of a topic's typical document are shown: a few sentences.
TYPICAL_LENGTH = 400


def as_texts(texts: Any) -> list[str]:
    """From any sequence of strings. A missing one is empty."""
    if isinstance(texts, str) or not np.iterable(texts) or getattr(texts, "ndim", 1) != 1:
        raise InputError(
            f"texts is one {type(texts).__name__}. Give a flat sequence of strings, one for each document."
        )
    found = ["" if is_missing(text) else text for text in texts]
    for row, text in enumerate(found):
        if not isinstance(text, str):
            raise InputError(f"Text {row} is {text!r:.60}. Give a string, or None for a missing one.")
    if not found:
        raise InputError("There are no texts. Give at least one.")
    return list(map(str, found))


def excerpt(text: str, length: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} to {most}.")
    return int(value)


def _number_of_texts(name: str, value: Any, size: int) -> float:
    """As in scikit-learn, a whole number counts texts and a float is a share of them."""
    if isinstance(value, numbers.Integral) and int(value) >= 1:
        return int(value)
    if isinstance(value, float) and 0 <= value <= 1:
        return value * size
    raise InputError(f"{name} is {value!r}. Give a number of texts from 1, or a share of them from 0.0 to 1.0.")


def _counted(texts: Iterable[str], analyse: Any, column: Any) -> tuple[np.ndarray, np.ndarray]:
    """The `column` of each token of all texts, and each text's number of tokens."""
    sizes: list[int] = []

    def tokens_of(text: str) -> list[str]:
        sizes.append(len(tokens := analyse(text)))
        return tokens

    columns = np.fromiter(map(column, itertools.chain.from_iterable(map(tokens_of, texts))), np.int32)
    return columns, np.array(sizes)


def _as_counts(columns: np.ndarray, sizes: np.ndarray, width: int) -> sp.csr_array:
    """Tokens of the column -1 are left out."""
    is_kept = columns >= 0
    ends = np.append(0, is_kept.cumsum())[np.append(0, sizes.cumsum())]
    counts = sp.csr_array((np.ones(ends[-1], np.float32), columns[is_kept], ends), (len(sizes), width))
    counts.sum_duplicates()
    return counts


class _Columns(dict[str, int]):
    def __missing__(self, token: str) -> int:
        return -1


# What `learn` has counted, until the `encode` that follows it takes that.
_LEARNED_FROM: weakref.WeakKeyDictionary[Collection, tuple[Any, ...]] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder(Encoder, stored_as="texts"):
    """`tokeniser` is "unicode-2". Stored models keep the earlier "unicode", or "scikit-learn" for that library's."""

    vocabulary: tuple[str, ...]
    tokeniser: str = "scikit-learn"
    ngrams: int = 1
    stem_length: int = 0
    stop_words: tuple[str, ...] = ()

    kind = "texts"

    @classmethod
    def learn(
        cls,
        collection: Collection,
        stop_words: str | Iterable[str] | None = None,
        ngrams: int | None = None,
        stem_length: int | None = None,
        min_df: int | float | None = None,
        max_df: int | float | None = None,
    ) -> Self:
        texts = [str(item.content) for item in collection.items]
        stops, are_enough = stop_list(stop_words), len(texts) >= _ENOUGH_TEXTS
        if ngrams is None:
            sample = texts[:: -(-len(texts) // _TEXTS_TO_MEASURE)]
            are_short = np.median([len(Tokeniser()(text)) for text in sample]) <= _WORDS_IN_SHORT_TEXTS
            ngrams = 2 if are_short and are_enough else 1
        stem_length = _whole("stem_length", _STEM_LENGTH * are_enough if stem_length is None else stem_length, 0, 20)
        least = _number_of_texts("min_df", 1 + are_enough if min_df is None else min_df, len(texts))
        most = _number_of_texts("max_df", 1.0 if max_df is None else max_df, len(texts))
        empty = cls((), "unicode-2", _whole("ngrams", ngrams, 1, _LONGEST_NGRAM), stem_length, stops)
        ids: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        columns, sizes = _counted(texts, empty._analyser, ids.__getitem__)
        frequency = dict(zip(ids, np.bincount(_as_counts(columns, sizes, len(ids)).indices).tolist(), strict=True))
        kept = [token for token, count in frequency.items() if least <= count <= most]
        # A stem that only one word has would be that word again.
        words = collections.Counter(
            stem(word, stem_length) for word in frequency if " " not in word and word[-1] != STEM_MARK
        )
        kept = [token for token in kept if token[-1] != STEM_MARK or words[token] > 1]
        if not kept:
            raise InputError("No word of the texts is left. Give more text, or fewer stop words and wider frequencies.")
        commonest = sorted(kept, key=lambda token: (-frequency[token], token))[:_MOST_WORDS]
        learned = dataclasses.replace(empty, vocabulary=tuple(sorted(commonest)))
        _LEARNED_FROM[collection] = (
            learned,
            np.fromiter(map(learned._columns.__getitem__, ids), np.int32)[columns],
            sizes,
        )
        return learned

    @functools.cached_property
    def _analyser(self) -> Any:
        if self.tokeniser == "scikit-learn":
            from sklearn.feature_extraction.text import CountVectorizer

            return CountVectorizer(preprocessor=_folded).build_analyzer()
        return self._tokeniser

    @functools.cached_property
    def _tokeniser(self) -> Tokeniser:
        return Tokeniser(self.ngrams, self.stem_length, frozenset(self.stop_words), self.tokeniser != "unicode-2")

    @functools.cached_property
    def fingerprint(self) -> str:
        settings = self.tokeniser, self.ngrams, self.stem_length, self.stop_words, self.vocabulary
        return hashlib.sha256(repr(settings).encode()).hexdigest()

    @functools.cached_property
    def _columns(self) -> _Columns:
        return _Columns(zip(self.vocabulary, itertools.count()))

    def encode(self, collection: Collection) -> Encoded:
        learned, *counted = _LEARNED_FROM.pop(collection, (None,))
        texts: Any = (item.content for item in collection.items)
        columns, sizes = counted if learned is self else _counted(texts, self._analyser, self._columns.__getitem__)
        counts = _as_counts(columns, sizes, len(self.vocabulary))
        known = np.bincount(np.repeat(np.arange(len(sizes)), sizes), columns >= 0, len(sizes))
        return Encoded(pack_counts(counts), coverage=known / np.maximum(sizes, 1), vocabulary=self.vocabulary)

    def words_of(self, text: str) -> dict[str, list[tuple[str, Span]]]:
        found: dict[str, list[tuple[str, Span]]] = collections.defaultdict(list)
        for token, spans in self._tokeniser.with_spans(text):
            # Without spaces, a run of characters is the nearest thing to a word.
            is_spaced = " " in token or token.endswith(STEM_MARK)
            found[token] += [(normalised(text[slice(*span)]) if is_spaced else bare(token), span) for span in spans]
        return found

    def word_rows(self, words: list[str], texts: list[str]) -> np.ndarray:
        """A phrase counts only as a whole: as its own token, or as its longest parts if it stands in the texts."""
        rows = np.zeros((len(words), len(self.vocabulary)), np.float32)
        for row, phrase in zip(rows, words, strict=True):
            columns = [self._columns[token] for token in self._tokeniser.longest_tokens(phrase)]
            pattern = re.compile(r"\W*".join(map(re.escape, plain_words(phrase))))
            if min(columns, default=-1) >= 0 and (
                len(columns) == 1 or any(map(pattern.search, map(normalised, texts)))
            ):
                row[columns] = 1
        return rows

    def repeats(self, token: str, other: str) -> bool:
        return share_a_word(token, other, self.stem_length)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


class LineEncoder(TextEncoder, stored_as="lines"):
    by_line = True
