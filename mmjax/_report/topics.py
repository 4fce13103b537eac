"""The report's cards of topics, and its maps of photographs."""

from typing import Any

import numpy as np

from mmjax import _pictures
from mmjax._data.corpus import Corpus
from mmjax._data.texts import TYPICAL_LENGTH, excerpt
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.titles import spoken_for, topic_title
from mmjax._fitted.topics import typical_rows
from mmjax._io.tables.columns import caption, kept_columns

_TYPICAL_TEXTS = 2
_SAMPLE_PHOTOGRAPHS = 8
# From about this NPMI, a list of words from longer texts reads as one theme.
_COHERENT = 0.1
# These keep the page under 10 MB.
_MOST_TOPICS, _MOST_PHOTOGRAPHS, _PHOTOGRAPH_SIDE = 300, 600, 150


def _speaks_for(fitted: Fitted) -> list[list[str]]:
    if "targets" not in fitted.model._responses():
        return [list(map(str, names)) for names in spoken_for(fitted)]
    weights = fitted.topic_weights("targets")[0]
    strong = np.abs(weights) > np.abs(weights).max() / 4
    return [["a high target" if w > 0 else "a low target"] * int(s) for w, s in zip(weights, strong, strict=True)]


def topic_cards(
    fitted: Fitted, corpus: Corpus, mixes: np.ndarray, has_photographs: bool, kept: list[str] | None
) -> list[dict[str, Any]]:
    """The used topics: those of no class first, then the largest, but repeats and function words last."""
    shares, words, speaks_for = mixes.mean(0), fitted._words_shown(10), _speaks_for(fitted)
    is_last, uncovered = fitted._are_shown_last(), fitted.uncovered_topics
    topics = sorted(fitted.topic_order(), key=lambda topic: (topic not in uncovered, is_last[topic], -shares[topic]))
    topics = topics[:_MOST_TOPICS]
    shown, typical = corpus.texts or (kept and corpus.names), typical_rows(mixes, corpus._data.blocks, _TYPICAL_TEXTS)
    has_lists = fitted._has_words and not has_photographs and min(len(words[topic]) for topic in topics) > 1
    coherences = fitted.coherence(corpus, ranking="distinctive") if has_lists else None
    photographs, cells = {}, kept_columns(corpus, kept)
    if has_photographs:
        count = min(3, _MOST_PHOTOGRAPHS // len(topics))
        photographs = _pictures.typical_photographs(fitted, corpus, mixes, topics, count, _PHOTOGRAPH_SIDE)
    return [
        {
            "number": topic,
            "name": fitted.topic_names[topic] if fitted.topic_names else None,
            "share": float(shares[topic]),
            "coherence": None if coherences is None else float(coherences[topic]),
            "words": [] if has_photographs else words[topic],
            "photographs": photographs.get(topic, []),
            "speaks_for": speaks_for[topic],
            "is_uncovered": topic in uncovered,
            "typical": [caption(cells, row) + excerpt(shown[row], TYPICAL_LENGTH) for row in typical[topic]]
            if shown
            else [],
        }
        for topic in topics
    ]


def quality(cards: list[dict[str, Any]]) -> dict[str, Any] | None:
    """How well the listed topics hang together, and how little they repeat each other."""
    if cards[0]["coherence"] is None:
        return None
    coherences, words = (
        np.array([card["coherence"] for card in cards]),
        [word for card in cards for word in card["words"]],
    )
    return {
        "coherence": coherences.mean(),
        "coherent": int((coherences >= _COHERENT).sum()),
        "least": _COHERENT,
        "different": len(set(words)) / len(words),
        "weakest": [cards[place]["number"] for place in np.argsort(coherences)[:3] if coherences[place] < _COHERENT],
    }


def _overlay_card(item: Any, indices: np.ndarray, names: list[Any]) -> dict[str, Any]:
    palette, image = _pictures.colours(len(names)), _pictures.thumbnail(item, 256)
    key = [(names[index], "#" + palette[index].tobytes().hex()) for index in _pictures.painted(indices)]
    picture = np.hstack([np.asarray(image), _pictures.overlay(image, indices, palette)])
    return {"name": item.name, "picture": picture, "key": key}


def photograph_maps(fitted: Fitted, corpus: Corpus, mixes: np.ndarray) -> dict[str, Any]:
    rows = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE_PHOTOGRAPHS).astype(int))
    items = _pictures.photographs(fitted, corpus)[1]
    titles = [f"topic {topic_title(fitted, topic)}" for topic in range(mixes.shape[1])]
    maps = [
        _overlay_card(items[row], _pictures.main_topic_map(fitted, corpus, row, mixes[row]), titles) for row in rows
    ]
    found = _pictures.object_maps(fitted, corpus[rows]) if fitted.object_names else []
    return {"maps": maps, "regions": [_overlay_card(*pair, list(fitted.object_names)) for pair in found]}
