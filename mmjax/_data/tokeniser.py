"""Splits text in any script into tokens."""

import functools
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
_CHARACTER = r"\P{M}\p{M}*"

Span = tuple[int, int]


@functools.cache
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.V1)


def normalised(text: str) -> str:
    # The lower case of Turkish İ is an i with a second dot. A soft hyphen is no end of a word.
    return unicodedata.normalize("NFKC", text).lower().replace("i\u0307", "i").replace("’", "'").replace("\xad", "")


def _ngrams(items: Sequence[str], longest: int, joint: str) -> Iterator[str]:
    yield from items
    for size in range(2, min(longest, len(items)) + 1):
        yield from map(joint.join, zip(*(items[start:] for start in range(size)), strict=False))


def _edges(characters: list[Any], ngrams: int) -> Iterator[tuple[str, list[Any], str]]:
    """A run's first and last characters, each between its marks. Only short texts have enough n-grams for them."""
    for size in range(1, min(ngrams, len(characters)) + 1) if ngrams > 1 else ():
        yield _START, characters[:size], ""
        yield "", characters[-size:], _END


@functools.lru_cache(maxsize=2**16)
def stem(word: str, length: int) -> str | None:
    """The word's first characters, each with its marks; None if it has fewer."""
    start = _compiled(rf"(?:\p{{L}}\p{{M}}*){{{length}}}").match(word)
    return start and start[0] + STEM_MARK


def tokenise(text: str, ngrams: int, stem_length: int, stop_words: frozenset[str]) -> list[str]:
    """Words, their n-grams and their stems. Where there are no spaces, n-grams of characters, which are one longer."""
    found = _compiled(_TOKEN).findall(normalised(text))
    words = [word for _, word in found if word and word not in stop_words]
    tokens = list(_ngrams(words, ngrams, " "))
    for run in (run for run, _ in found if run):
        characters = _compiled(_CHARACTER).findall(run)
        tokens += [gram for gram in _ngrams(characters, ngrams + 1, "") if gram not in stop_words]
        tokens += [
            f"{before}{gram}{after}"
            for before, part, after in _edges(characters, ngrams)
            if (gram := "".join(part)) not in stop_words
        ]
    if stem_length:
        tokens += filter(None, (stem(word, stem_length) for word in words))
    return tokens


def token_spans(
    text: str, ngrams: int, stem_length: int, stop_words: frozenset[str]
) -> Iterator[tuple[str, Sequence[Span]]]:
    """The tokens of `tokenise`, each with the spans of its words or characters in the text as it was written."""

    def grams(spans: list[Span], longest: int, joint: str) -> Iterator[tuple[str, Sequence[Span]]]:
        for size in range(1, longest + 1):
            for start in range(len(spans) - size + 1):
                part = spans[start : start + size]
                yield joint.join(normalised(text[slice(*span)]) for span in part), part

    # A character for a character, so that positions stay. A soft hyphen goes on as a joiner.
    found = list(_compiled(_TOKEN).finditer(text.replace("’", "'").replace("\xad", "\u200d")))
    words = [each.span() for each in found if each[2] and normalised(text[slice(*each.span())]) not in stop_words]
    yield from grams(words, ngrams, " ")
    for run in (each for each in found if each[1]):
        characters = [each.span() for each in _compiled(_CHARACTER).finditer(text, *run.span())]
        yield from (gram for gram in grams(characters, ngrams + 1, "") if gram[0] not in stop_words)
        for before, part, after in _edges(characters, ngrams):
            if (gram := "".join(normalised(text[slice(*span)]) for span in part)) not in stop_words:
                yield f"{before}{gram}{after}", part
    for word, spans in grams(words, bool(stem_length), ""):
        if start := stem(word, stem_length):
            yield start, spans


def word_spans(text: str) -> list[Span]:
    """Of every word, and of every other character but spaces."""
    return [each.span() for each in _compiled(rf"{_PIECE}(?:['’]{_PIECE})*|(?!\s)\X").finditer(text)]


def bare(token: str) -> str:
    return token.strip(_START + _END)


def share_a_word(token: str, other: str, stem_length: int) -> bool:
    """Or in a script without spaces, whether one is part of the other."""
    if _compiled(_RUN).match(first := bare(token)):
        return first in (second := bare(other)) or second in first
    words, others = token.split(), other.split()
    stems = [{stem(word, stem_length) for word in each} if stem_length else set() for each in (words, others)]
    return bool(set(words) & set(others)) or token in stems[1] or other in stems[0]


def stop_list(stop_words: str | Iterable[str] | None) -> tuple[str, ...]:
    """From a language's ISO 639-1 code, or from the words themselves. English has scikit-learn's list."""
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
    return tuple(sorted({normalised(word).strip() for word in (() if stop_words is None else stop_words)}))


@functools.cache
def stop_lists() -> list[frozenset[str]]:
    import stopwordsiso

    return [frozenset(stop_list(code)) for code in sorted(stopwordsiso.langs())]
