"""Joins the pieces that an encoder cuts a text into to words."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmjax._data.tokeniser import word_spans


class Spanned(NamedTuple):
    """A text's tokens, each with the start and the end of its characters."""

    vectors: Float[np.ndarray, "tokens width"]
    spans: Int[np.ndarray, "tokens 2"]


def piece_spans(chunk: str, count: Callable[[str], int]) -> list[tuple[int, int]]:
    """For text without a space. The tokeniser gives no offsets, but a word ends where the `count` of pieces does."""
    total, words = count(chunk), word_spans(chunk)
    spans: list[tuple[int, int]] = []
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
