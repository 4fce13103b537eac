"""Joins the pieces that an encoder cuts a text into to words."""

import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmjax._data.tokeniser import Span, word_spans

_UNKNOWN = ("[UNK]", "<unk>")


class Spanned(NamedTuple):
    """A text's tokens, each with the start and the end of its characters."""

    vectors: Float[np.ndarray, "tokens width"]
    spans: Int[np.ndarray, "tokens 2"]


def _letters(text: str) -> str:
    """What any tokeniser's normalisation leaves: no case, accents, spaces or control characters."""
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return "".join(each for each in decomposed if unicodedata.category(each)[0] not in "MZC")


def _shared_out(chunk: str, start: int, end: int, count: int) -> list[Span]:
    """The spans of so many unknown pieces that lie between two known ones: a word each, or else all of it."""
    words = [(start + first, start + last) for first, last in word_spans(chunk[start:end])]
    return words if len(words) == count else [(start, end) if start < end else (0, len(chunk))] * count


def piece_spans(chunk: str, pieces: list[str]) -> list[Span]:
    """For text without a space. The tokeniser gives no offsets, so each piece is looked up by its spelling."""
    source = [place for place, character in enumerate(chunk) for _ in _letters(character)]
    letters, spans, cursor, end, unknown = "".join(map(_letters, chunk)), [], 0, 0, 0
    for piece in pieces:
        own = _letters(piece.removeprefix("##").replace("▁", ""))
        place = -1 if piece in _UNKNOWN else letters.find(own, cursor + unknown)
        if place < 0 or (unknown and not own):
            unknown += 1
        elif not own:
            # A bare ▁ starts the next word, and a bare accent ends the last.
            spans.append((end - 1, end) if end else (0, 1))
        else:
            spans += _shared_out(chunk, end, source[place], unknown) if unknown else []
            cursor, unknown = place + len(own), 0
            spans.append((source[place], end := source[cursor - 1] + 1))
    return spans + (_shared_out(chunk, end, len(chunk), unknown) if unknown else [])


def spans_by_counting(chunk: str, count: Callable[[str], int]) -> list[Span]:
    """As models up to format version 3 found them: a word ends where the `count` of its pieces does."""
    total, words = count(chunk), word_spans(chunk)
    spans: list[Span] = []
    for start, end in words:
        more = (total if end == words[-1][1] else min(count(chunk[:end]), total)) - len(spans)
        if more > 0:
            spans += [(start, end)] * more
        elif spans:
            spans = [(first, end if (first, last) == spans[-1] else last) for first, last in spans]
    return spans + [(0, len(chunk))] * (total - len(spans))


def joined(text: str, vectors: Any, spans: Any) -> Spanned:
    """Neighbours within one word become their mean. A token without characters, as a special one is, goes."""
    words = np.reshape(word_spans(text), (-1, 2)).astype(np.int32)
    first, last = np.searchsorted(words[:, 1], spans[:, 0], "right"), np.searchsorted(words[:, 0], spans[:, 1]) - 1
    kept = (first <= last) & (spans[:, 0] < spans[:, 1])
    spans, vectors = np.stack([words[first[kept], 0], words[last[kept], 1]], 1), np.float32(vectors)[kept]  # type: ignore[index]
    starts = np.flatnonzero(np.diff(spans, axis=0, prepend=-1).any(1))
    sums = np.add.reduceat(vectors, starts) if len(starts) else vectors
    return Spanned(
        (sums / np.diff(starts, append=len(spans))[:, None].astype(np.float32)).astype(np.float16), spans[starts]
    )
