"""What the commands, plots and report call a model's topics, classes and tags."""

from typing import Any

import numpy as np

import mmjax
from mmjax._data.labels import Label, positions
from mmjax._fitted import topics as _topics


def class_title(fitted: "mmjax.Fitted", label: Any) -> Any:
    (place,) = positions([label], fitted.classes) if fitted.class_names else (len(fitted.classes),)
    return (*fitted.class_names, None)[min(place, len(fitted.class_names))] or label


def titles_of(fitted: "mmjax.Fitted", response: str, names: tuple[Label, ...]) -> tuple[Label, ...]:
    return tuple(class_title(fitted, each) for each in names) if response == "labels" else names


def output_titles(fitted: "mmjax.Fitted", response: str) -> tuple[Label, ...]:
    """Of all its classes or tags, as the user has named them."""
    return titles_of(fitted, response, fitted._names(response))


def topic_title(fitted: "mmjax.Fitted", topic: int) -> str:
    name = fitted.topic_names[topic] if fitted.topic_names else None
    return f"{topic} {name}" if name else str(topic)


def topic_columns(fitted: "mmjax.Fitted") -> list[str]:
    return [f"topic_{topic_title(fitted, topic).replace(' ', '_', 1)}" for topic in range(fitted.num_topics)]


def spoken_for(fitted: "mmjax.Fitted") -> list[list[Label]]:
    """For each topic, the few classes and tags with the largest weights on it."""
    names: list[list[Label]] = [[] for _ in range(fitted.num_topics)]
    for response in fitted.model._responses():
        weights = _topics.topic_weights(fitted._result, response) if fitted._scoring(response).noun else None
        if weights is None:
            continue
        # A weight counts if it is large both for its topic and for its class or tag.
        is_strong = weights > np.maximum(weights.max(0) / 2, weights.max(1, keepdims=True).clip(0) / 8)
        shown = output_titles(fitted, response)
        for found, column, strong in zip(names, weights.T, is_strong.T, strict=True):
            best = [shown[index] for index in np.argsort(-column)[:3] if strong[index]]
            found += [name for name in best if name not in found]
    return [[] if topic in fitted.uncovered_topics else found for topic, found in enumerate(names)]
