"""The report's worst mistakes, each with the words or the region that led to it."""

import collections
import itertools
from typing import Any

import numpy as np

from mmjax import _pictures
from mmjax._data.corpus import Corpus
from mmjax._data.encoder import Encoder
from mmjax._data.tokeniser import Span
from mmjax._fitted.explain import Explanation
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.scoring import Comparison, Scoring
from mmjax._fitted.titles import class_title, titles_of, topic_title

_MISTAKES = 12
_CHARACTERS_SHOWN, _CHARACTERS_SEARCHED = 500, 100_000
# A word is marked if it weighs at least this share of the weightiest.
_LEAST_MARKED = 0.2


def _right_answer(fitted: Fitted, scoring: Scoring, compared: Comparison, row: int) -> str:
    if (flags := scoring.flags(compared)) is None:
        return f"{compared.truth[row]:.4g}"
    titles = titles_of(fitted, scoring.response, compared.names)
    return ", ".join(str(titles[index]) for index in np.flatnonzero(flags[0][row])) or "no tags"


def _span_margins(text: str, encoder: Encoder, why: Explanation) -> dict[Span, float]:
    """A word's part of the margin is shared among the places where it stands."""
    places: dict[str, set[Span]] = collections.defaultdict(set)
    for name, span in itertools.chain(*encoder.words_of(text).values()):
        places[name].add(span)
    margins: dict[Span, float] = collections.defaultdict(float)
    for word in why.words:
        for span in places[word.word]:
            margins[span] += word.margin / len(places[word.word])
    return margins


def marked(text: str, encoder: Encoder, why: Explanation) -> list[tuple[str, float]]:
    """The passage that weighs most, in pieces. Each has its part of the margin as a share of the largest, or 0."""
    margins = _span_margins(text[:_CHARACTERS_SEARCHED], encoder, why)
    peak = max(map(abs, margins.values()), default=0) or 1
    spans = sorted(span for span, margin in margins.items() if abs(margin) >= _LEAST_MARKED * peak)

    def weight_from(start: int) -> float:
        return sum(abs(margins[span]) for span in spans if start <= span[0] and span[1] <= start + _CHARACTERS_SHOWN)

    starts = [0, *(max(span[0] - _CHARACTERS_SHOWN // 10, 0) for span in spans)]
    start = max(starts, key=weight_from) if len(text) > _CHARACTERS_SHOWN else 0
    end, pieces = start + _CHARACTERS_SHOWN, [("…" * (start > 0), 0.0)]
    for span in spans:
        if start <= span[0] and span[1] <= end:
            pieces += [(text[start : span[0]], 0.0), (text[slice(*span)], margins[span] / peak)]
            start = span[1]
    return [*pieces, (text[start:end] + "…" * (end < len(text)), 0.0)]


def worst_mistakes(fitted: Fitted, corpus: Corpus, response: str, compared: Comparison) -> list[dict[str, Any]]:
    scoring = fitted._scoring(response)
    size = np.where(compared.weights, scoring.wrongness(compared, fitted._result), 0)
    rows = [row for row in np.argsort(-size, kind="stable")[:_MISTAKES] if size[row] > 0]
    collection, names, words = corpus._origin.collection, corpus.names, fitted._words_shown(3)
    encoder: Any = fitted._encoder
    kind = collection.kind if collection is not None and encoder is not None else None

    def card(row: int, why: Explanation) -> dict[str, Any]:
        item: Any = collection and collection.items[row]
        image = _pictures.thumbnail(item, 240) if kind == "images" else None
        return {
            "name": f"document {names[row]}" if names[row].isdigit() else names[row],
            "truth": _right_answer(fitted, scoring, compared, row),
            "prediction": class_title(fitted, why.prediction) if scoring.noun else f"{why.prediction:.4g}",
            "rival": None if why.rival is None else class_title(fitted, why.rival),
            "shares": sorted(why.shares.items(), key=lambda share: -share[1]) if fitted.model.features else [],
            "topics": [(k, topic_title(fitted, k), words[k] if fitted.vocabulary else []) for k in why.main_topics()],
            "for": why.words_for() if fitted.vocabulary else [],
            "against": why.words_against() if fitted.vocabulary else [],
            "picture": image
            and np.hstack([np.asarray(image), _pictures.lit(image, _pictures.evidence_map(fitted, item, why))]),
            "text": marked(item.content, encoder, why) if kind == "texts" else [],
        }

    return list(map(card, rows, fitted.explain(corpus[rows], response))) if rows else []
