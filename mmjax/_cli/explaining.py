"""Explanations as the rows that `mmjax explain` writes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mmjax._data.corpus import Corpus
from mmjax._data.texts import excerpt
from mmjax._fitted.evidence import WordEvidence
from mmjax._fitted.explain import Explanation
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.titles import class_title, topic_title

_CHARACTERS_OF_TEXT = 300


def _about_documents(fitted: Fitted, corpus: Corpus) -> Iterator[dict[str, Any]]:
    """Each document's text and its true label, tags or target. Every row has every column."""
    truth = getattr(corpus, fitted._response(None))
    truth = [None] * len(corpus) if truth is None else truth.tolist() if isinstance(truth, np.ndarray) else truth
    columns: dict[str, Any] = {"truth": [None if value != value else value for value in truth]}
    if corpus.texts:
        columns["text"] = [excerpt(text, _CHARACTERS_OF_TEXT) for text in corpus.texts]
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _listed(fitted: Fitted, words: list[WordEvidence]) -> str:
    ways = ("" if word.topic is None else f", topic {topic_title(fitted, word.topic)}" for word in words)
    return "; ".join(f"{word.word} ({word.margin:+.2f}{way})" for word, way in zip(words, ways, strict=True))


def rows(fitted: Fitted, parts: Iterable[Corpus], top: int, words: int, as_json: bool) -> Iterator[dict[str, Any]]:
    top_words, names = fitted._words_shown(3), fitted.topic_names or (None,) * fitted.num_topics

    def row(name: str, document: dict[str, Any], why: Explanation) -> dict[str, Any]:
        about = {"input": name, "prediction": why.prediction, "rival": why.rival, "margin": why.margin}
        if fitted.class_names:
            document = {"prediction_name": class_title(fitted, why.prediction)} | document
        sides = {"words_for": why.words_for(words), "words_against": why.words_against(words)}
        main = why.main_topics(top)
        if as_json:
            topics = [
                {
                    "topic": k,
                    "name": names[k],
                    "mix": float(why.mix[k]),
                    "margin": float(why.topics[k]),
                    "words": top_words[k],
                    "place": why.where(k),
                }
                for k in main
            ]
            evidence = {side: [word._asdict() for word in found] for side, found in sides.items()}
            others = sum(word.margin for word in why.words) - sum(
                word.margin for found in sides.values() for word in found
            )
            remainder = why.remainder | ({"other words": others} if why.words else {})
            return (
                about
                | {"blocks": why.blocks, "shares": why.shares, "topics": topics, **evidence, "remainder": remainder}
                | document
            )
        titles = [topic_title(fitted, k) + (f" ({', '.join(top_words[k])})" if fitted.vocabulary else "") for k in main]
        titles = [
            title + (f", at the {why.where(k)}" if why.where(k) else "") for title, k in zip(titles, main, strict=True)
        ]
        if isinstance(document["truth"], list):
            document["truth"] = ";".join(map(str, document["truth"]))
        shares = {f"share_{block}": share for block, share in why.shares.items()}
        return (
            about
            | shares
            | {"main_topics": "; ".join(titles)}
            | {side: _listed(fitted, found) for side, found in sides.items()}
            | document
        )

    for part in parts:
        yield from map(row, part.names, _about_documents(fitted, part), fitted.explain(part))
