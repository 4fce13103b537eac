"""The facts and pictures that the report shows."""

from typing import Any

import numpy as np

from mmjax import _pictures, plots
from mmjax._data.corpus import Corpus
from mmjax._data.texts import excerpt
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.topics import typical_rows
from mmjax.inference._state import Status

_HEADLINES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "top5_f1": "top-5 F1",
    "object_accuracy": "regions right",
    "pixel_accuracy": "pixels right",
    "mean_iou": "mean IoU",
}
_NUMBERS = {"r2": "R²", "rmse": "root mean squared error", "perplexity": "perplexity"}
_ENDINGS = {
    Status.CONVERGED: "converged",
    Status.ITERATION_LIMIT: "took all its iterations",
    Status.GAP_OPEN: "ended before the classifier was solved",
    Status.ONE_CLASS: "ended with one class for every document",
    Status.DIVERGED: "diverged, and this is its last finite state",
}
_MISTAKES = 12
_TYPICAL_TEXTS = 2
_SAMPLE_PHOTOGRAPHS = 8
_MOST_CLASSES_IN_TABLE = 40
_MOST_TOPICS = 300


def _topic_cards(fitted: Fitted, corpus: Corpus, mixes: np.ndarray, has_photographs: bool) -> list[dict[str, Any]]:
    strips = _pictures.typical_patches(fitted, corpus, mixes, 6) if has_photographs else [None] * mixes.shape[1]
    texts, typical = corpus.texts, typical_rows(mixes, corpus._data.blocks, _TYPICAL_TEXTS)
    columns = {
        "number": range(mixes.shape[1]),
        "title": map(fitted._topic_title, range(mixes.shape[1])),
        "share": mixes.mean(0).tolist(),
        "strip": strips,
        "words": fitted._words_shown(10),
        "speaks_for": fitted._speaks_for(),
        "typical": [[excerpt(texts[row], 160) for row in rows] if texts else [] for rows in typical],
    }
    cards: list[dict[str, Any]] = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return sorted(cards, key=lambda card: -card["share"])[:_MOST_TOPICS]


def _wrongness(fitted: Fitted, corpus: Corpus, response: str) -> tuple[np.ndarray, list[str]]:
    """How badly each document was missed (0 or less if not at all), and what was right."""
    truth, scores, known, names = fitted._scoring(response).compare(fitted._measure(corpus)[response], corpus)
    size: Any
    if response == "labels":
        size, right = (
            scores.max(1) - scores[np.arange(len(truth)), truth],
            [str(fitted._class_title(names[code])) for code in truth],
        )
    elif response == "tags":
        # The explanation is that of the best tag, so a mistake here is a best tag that is wrong.
        size = np.where(truth[np.arange(len(truth)), scores.argmax(1)], 0, scores.max(1))
        right = [", ".join(str(names[tag]) for tag in np.flatnonzero(row)) or "no tags" for row in truth]
    else:
        size, right = np.abs(scores[:, 0] - truth), [f"{value:.4g}" for value in truth]
    return np.where(known, size, 0), right


def _mistakes(fitted: Fitted, corpus: Corpus, response: str) -> list[dict[str, Any]]:
    size, right = _wrongness(fitted, corpus, response)
    rows = [row for row in np.argsort(-size)[:_MISTAKES] if size[row] > 0]
    if not rows:
        return []
    collection, names, words = corpus._origin.collection, corpus.names, fitted._words_shown(3)
    mistakes = []
    for row, explanation in zip(rows, fitted.explain(corpus[rows], response), strict=True):
        item = None if collection is None else collection.items[row]
        mistakes.append(
            {
                "name": f"document {names[row]}" if names[row].isdigit() else names[row],
                "truth": right[row],
                "prediction": f"{explanation.prediction:.4g}"
                if response == "targets"
                else fitted._class_title(explanation.prediction),
                "shares": sorted(explanation.shares.items(), key=lambda share: -share[1]),
                "topics": [
                    (topic, fitted._topic_title(topic), words[topic] if fitted.vocabulary else [])
                    for topic in explanation.main_topics()
                ],
                "for": explanation.words_for() if fitted.vocabulary else [],
                "against": explanation.words_against() if fitted.vocabulary else [],
                "picture": _pictures.thumbnail(item, 240) if item and not isinstance(item.content, str) else None,
                "text": item.content[:300] if item and isinstance(item.content, str) else None,
            }
        )
    return mistakes


def _overlay_card(item: Any, indices: np.ndarray, names: list[Any]) -> dict[str, Any]:
    palette, image = _pictures.colours(len(names)), _pictures.thumbnail(item, 256)
    key = [(names[index], "#" + palette[index].tobytes().hex()) for index in _pictures.commonest(indices)]
    return {
        "name": item.name,
        "picture": np.hstack([np.asarray(image), _pictures.overlay(image, indices, palette)]),
        "key": key,
    }


def _photograph_sections(fitted: Fitted, corpus: Corpus, mixes: np.ndarray) -> dict[str, Any]:
    rows = np.unique(np.linspace(0, len(corpus) - 1, _SAMPLE_PHOTOGRAPHS).astype(int))
    items, topics = _pictures.photographs(fitted, corpus)[1], [f"topic {topic}" for topic in range(mixes.shape[1])]
    maps = [
        _overlay_card(items[row], _pictures.main_topic_map(fitted, corpus, row, mixes[row]), topics) for row in rows
    ]
    found = _pictures.object_maps(fitted, corpus[rows]) if fitted.object_names else []
    return {"maps": maps, "regions": [_overlay_card(*pair, list(fitted.object_names)) for pair in found]}


def page_contents(fitted: Fitted, corpus: Corpus) -> dict[str, Any]:
    mixes, responses, model = np.asarray(fitted.transform(corpus)), fitted.model._responses(), fitted.model
    given = [response for response in responses if getattr(corpus._data, response) is not None]
    scores = fitted.evaluate(corpus) if given or not responses or (fitted.object_names and corpus.object_names) else {}
    collection = corpus._origin.collection
    has_photographs = collection is not None and collection.kind == "images"
    headlines = [(label, f"{100 * scores[key]:.1f} %") for key, label in _HEADLINES.items() if key in scores]
    headlines += [(label, f"{scores[key]:.4g}") for key, label in _NUMBERS.items() if key in scores]
    is_large = len(scores.get("classes", ())) > _MOST_CLASSES_IN_TABLE
    return {
        "model": type(model).__name__,
        "num_topics": model.num_topics,
        "features": model.features,
        "ending": _ENDINGS[fitted.status],
        "documents": len(corpus),
        "headlines": headlines,
        "has_vocabulary": fitted.vocabulary is not None,
        "topics": _topic_cards(fitted, corpus, mixes, has_photographs),
        "weights": {response: plots.topic_weights(fitted, response) for response in responses},
        "scores": scores,
        "class_title": fitted._class_title,
        "confusion_figure": plots.confusion(fitted, corpus) if is_large else None,
        "history": plots.history(fitted),
        "correlations": plots.correlations(fitted) if "covariance" in fitted.params else None,
        "mistakes": _mistakes(fitted, corpus, given[0]) if given else [],
    } | (_photograph_sections(fitted, corpus, mixes) if has_photographs else {"maps": [], "regions": []})
