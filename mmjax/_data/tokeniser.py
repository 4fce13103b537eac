"""Splits text in any script into tokens."""

import collections
import dataclasses
import functools
import itertools
import operator
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mmjax._errors import InputError

# A token that ends in this stands for all words that start so.
STEM_MARK = "…"
# Where there are no spaces, a token with one of these stands at the start or the end of a run of characters.
_START, _END = "‹", "›"
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]&&[\p{L}\p{N}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
# Persian and the Indic scripts have joiners within their words.
_PIECE = rf"{_LETTER}[{_LETTER}\p{{M}}_\u200c\u200d]*"
# Where there are no spaces, only punctuation shows that a character starts or ends a phrase.
_RUN = rf"(?:{_UNSPACED}\p{{M}}*\p{{Terminal_Punctuation}}?)+"
# A run; or a word, as "don't" and "c++" are too, an emoji, or a mark of mood.
_TOKEN = rf"({_RUN})|({_PIECE}(?:'{_PIECE})*(?:(?:\+\+|#)(?!\w))?|\p{{Emoji_Presentation}}|\p{{So}}|[!?])"
# The same for ASCII in lower case, which has no runs. Python's own engine finds these several times as fast.
_ASCII_TOKEN = re.compile(r"[a-z0-9]\w*(?:'[a-z0-9]\w*)*(?:(?:\+\+|#)(?!\w))?|[!?]", re.ASCII)
_CHARACTER = r"\P{M}\p{M}*"

# The articles, pronouns and prepositions that French, Italian and Catalan join to a word that starts with a vowel.
_ELIDED = "[cdjlmnst]|qu|jusqu|lorsqu|puisqu|quoiqu|un|gl|all|dall|dell|nell|sull|quell|quest"
_ELISION = rf"(?i)(?<![\w'])({_ELIDED})'(?=[aeiouyhàáâèéêìíîòóôùúûœæ])"
# What English joins to the end of a word.
_CLITICS = ("'s", "'re", "'ve", "'ll", "'d", "'m", "n't", "'t")
# Stems are cached by so many code points of their word, so that a huge word does not stay in memory.
_start_of_word = operator.itemgetter(slice(80))
Span = tuple[int, int]


@functools.cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.V1)


def normalised(text: str) -> str:
    # The lower case of Turkish İ is an i with a second dot. A soft hyphen is no end of a word.
    return unicodedata.normalize("NFKC", text).lower().replace("i\u0307", "i").replace("’", "'").replace("\xad", "")


def _words_and_runs(text: str) -> tuple[list[str], list[str]]:
    """Of a normalised text."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text), []
    found = _compiled(_TOKEN).findall(text)
    return [word for _, word in found if word], [run for run, _ in found if run]


def _ngrams(items: Sequence[str], longest: int, joint: str) -> list[str]:
    grams = list(items)
    for size in range(2, min(longest, len(items)) + 1):
        grams += map(joint.join, zip(*[items[start:] for start in range(size)], strict=False))
    return grams


def _edges(characters: list[Any], ngrams: int) -> Iterator[tuple[str, list[Any], str]]:
    """A run's first and last characters, each between its marks. Only short texts have enough n-grams for them."""
    for size in range(1, min(ngrams, len(characters)) + 1) if ngrams > 1 else ():
        yield _START, characters[:size], ""
        yield "", characters[-size:], _END


def stem(word: str, length: int) -> str | None:
    """The word's first characters, each with its marks; None if it has fewer."""
    return _stem(_start_of_word(word), length)


@functools.lru_cache(maxsize=2**16)
def _stem(word: str, length: int) -> str | None:
    start = _compiled(rf"(?:\p{{L}}\p{{M}}*){{{length}}}").match(word)
    return start and start[0] + STEM_MARK


@dataclasses.dataclass(frozen=True)
class Tokeniser:
    """Gives words, their n-grams and their stems. Where there are no spaces, n-grams of characters, one longer.

    A stop word that has spaces is a phrase. A model up to format version 3 `keeps_words_whole`: it does not part
    l'eau, and drops neither phrases nor contractions such as it's.
    """

    ngrams: int = 1
    stem_length: int = 0
    stop_words: frozenset[str] = frozenset()
    keeps_words_whole: bool = False

    def _without_elisions(self, text: str) -> str:
        """With a space for the apostrophe, so that positions stay."""
        return text if self.keeps_words_whole or "'" not in text else _compiled(_ELISION).sub(r"\1 ", text)

    @functools.cached_property
    def _stop_phrases(self) -> dict[str, list[list[str]]]:
        """By their first words."""
        phrases = collections.defaultdict(list)
        for words in (entry.split() for entry in self.stop_words if " " in entry.strip()):
            phrases[words[0]].append(words)
        return dict(phrases)

    def is_stop_word(self, word: str) -> bool:
        """Also with a clitic, as in it's."""
        return word in self.stop_words or (
            "'" in word and any(word.removesuffix(end) in self.stop_words for end in _CLITICS)
        )

    def _are_kept(self, words: list[str]) -> list[bool]:
        if self.keeps_words_whole:
            return [word not in self.stop_words for word in words]
        kept = [not self.is_stop_word(word) for word in words]
        for place, word in enumerate(words):
            for phrase in self._stop_phrases.get(word, ()):
                if words[place : place + len(phrase)] == phrase:
                    kept[place : place + len(phrase)] = [False] * len(phrase)
        return kept

    def __call__(self, text: str) -> list[str]:
        words, runs = _words_and_runs(self._without_elisions(normalised(text)))
        words = list(itertools.compress(words, self._are_kept(words))) if self.stop_words else words
        tokens = _ngrams(words, self.ngrams, " ")
        for run in runs:
            characters = _compiled(_CHARACTER).findall(run)
            tokens += [gram for gram in _ngrams(characters, self.ngrams + 1, "") if gram not in self.stop_words]
            tokens += [
                f"{before}{gram}{after}"
                for before, part, after in _edges(characters, self.ngrams)
                if (gram := "".join(part)) not in self.stop_words
            ]
        if self.stem_length:
            tokens += filter(None, map(_stem, map(_start_of_word, words), itertools.repeat(self.stem_length)))
        return tokens

    def with_spans(self, text: str) -> Iterator[tuple[str, Sequence[Span]]]:
        """The same tokens, each with the spans of its words or characters in the text as it was written."""

        def spelled(spans: Sequence[Span]) -> list[str]:
            return [normalised(text[slice(*span)]) for span in spans]

        def grams(spans: list[Span], longest: int, joint: str) -> Iterator[tuple[str, Sequence[Span]]]:
            for size in range(1, longest + 1):
                for start in range(len(spans) - size + 1):
                    yield joint.join(spelled(part := spans[start : start + size])), part

        # A character for a character, so that positions stay. A soft hyphen goes on as a joiner.
        plain = self._without_elisions(text.replace("’", "'").replace("\xad", "\u200d"))
        found = list(_compiled(_TOKEN).finditer(plain))
        words = [each.span() for each in found if each[2]]
        words = list(itertools.compress(words, self._are_kept(spelled(words))))
        yield from grams(words, self.ngrams, " ")
        for run in (each for each in found if each[1]):
            characters = [each.span() for each in _compiled(_CHARACTER).finditer(text, *run.span())]
            yield from (gram for gram in grams(characters, self.ngrams + 1, "") if gram[0] not in self.stop_words)
            for before, part, after in _edges(characters, self.ngrams):
                if (gram := "".join(spelled(part))) not in self.stop_words:
                    yield f"{before}{gram}{after}", part
        for word, spans in grams(words, bool(self.stem_length), ""):
            if start := stem(word, self.stem_length):
                yield start, spans

    def longest_tokens(self, phrase: str) -> set[str]:
        """Those that are no part of another. A phrase of up to `ngrams` words is one."""
        found = dataclasses.replace(self, stem_length=0).with_spans(phrase)
        spans = [(token, set(own)) for token, own in found if token == bare(token)]
        return {token for token, own in spans if not any(own < other for _, other in spans)}


def plain_words(text: str) -> list[str]:
    """Its words, and its runs of characters where there are no spaces."""
    found = _compiled(_TOKEN).findall(Tokeniser()._without_elisions(normalised(text)))
    return [run or word for run, word in found]


def is_fragment(token: str) -> bool:
    """Whether it is a stem, or a piece of a run of characters with its edge or its punctuation."""
    has_punctuation = not token.isascii() and _compiled(_UNSPACED).search(token) and _compiled(r"\p{P}").search(token)
    return token.endswith(STEM_MARK) or token != bare(token) or bool(has_punctuation)


def units(token: str) -> list[str]:
    """A token's words, or its characters in a script without spaces."""
    return (
        _compiled(_CHARACTER).findall(token)
        if not token.isascii() and _compiled(_RUN).fullmatch(token)
        else token.split()
    )


def word_spans(text: str) -> list[Span]:
    """Of every word, and of every other character but spaces."""
    return [each.span() for each in _compiled(rf"{_PIECE}(?:['’]{_PIECE})*|(?!\s)\X").finditer(text)]


def bare(token: str) -> str:
    return token.strip(_START + _END)


def share_a_word(token: str, other: str, stem_length: int) -> bool:
    """Or in a script without spaces, whether one is part of the other or overlaps it by two characters."""
    if _compiled(_RUN).match(first := bare(token)):
        pairs = [set(itertools.pairwise(units(each))) for each in (first, bare(other))]
        return first in bare(other) or bare(other) in first or not pairs[0].isdisjoint(pairs[1])
    words, others = token.split(), other.split()
    stems = [{stem(word, stem_length) for word in each} if stem_length else set() for each in (words, others)]
    return bool(set(words) & set(others)) or token in stems[1] or other in stems[0]


def stop_list(stop_words: str | Iterable[str] | None) -> tuple[str, ...]:
    """From a language's ISO 639-1 code, or from the words themselves, cut as texts are. English has scikit-learn's."""
    if isinstance(stop_words, str) and stop_words.lower() in ("en", "english"):
        # The other list has 1,298 words, such as "best", "computer" and "help".
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stop_words = ENGLISH_STOP_WORDS
    if isinstance(stop_words, str):
        import stopwordsiso

        code = stop_words.lower()
        if not stopwordsiso.has_lang(code):
            raise InputError(
                f"There is no stop list for {stop_words!r}. Give the words themselves, as a list or with read as a "
                f"file, or one of these languages: {', '.join(sorted(stopwordsiso.langs()))}."
            )
        stop_words = stopwordsiso.stopwords(code)
    return tuple(sorted({" ".join(plain_words(entry)) for entry in (() if stop_words is None else stop_words)} - {""}))


@functools.cache
def stop_lists() -> list[frozenset[str]]:
    import stopwordsiso

    return [frozenset(stop_list(code)) for code in sorted(stopwordsiso.langs())]
