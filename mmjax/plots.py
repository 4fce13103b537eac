"""Pictures of a fitted model. Each function returns a matplotlib figure; `data` is as for `Fitted.predict`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mmjax import _pictures
from mmjax._errors import InputError
from mmjax._figures import BLUE, heat_map, panels, picture_grid, plain
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.titles import class_title, output_titles, spoken_for, topic_title
from mmjax._fitted.topics import word_probabilities
from mmjax._fitted.word_lists import top_word_ids

__all__ = [
    "confusion",
    "correlations",
    "evidence",
    "history",
    "patches",
    "regions",
    "topic_images",
    "topic_maps",
    "topic_weights",
    "words",
]


def history(fitted: Fitted) -> Figure:
    """The training curves."""
    record = fitted.history
    curves = {"bound per token": record.bound, "movement of the topic mixes": record.movement}
    if fitted.model.heads:
        curves["loss of the heads"] = record.head_loss
    figure, (axes,) = panels(1, len(curves), 3.3, 2.6)
    for axis, (title, values) in zip(axes, curves.items(), strict=True):
        axis.plot(np.arange(len(values)) + 1, values, color=BLUE)
        axis.set(xlabel="iteration", title=title, yscale="log" if "movement" in title and np.any(values) else "linear")
    return figure


def words(fitted: Fitted, count: int = 8, ranking: str = "plain") -> Figure:
    """Each topic's top words with their probabilities. `ranking` is that of `Fitted.top_words`."""
    top, ids = fitted.top_words(count, ranking), top_word_ids(fitted.view()._result, count, ranking, fitted._coding)
    probabilities = np.take_along_axis(word_probabilities(fitted.view()._result), ids, 1)
    figure, axes = panels(-(-len(top) // 5), 5, 2.2, 0.4 + 0.2 * count)
    for topic, axis in enumerate(axes.flat):
        if topic < len(top):
            labels = [plain(word, 16) for word in top[topic]]
            axis.barh(-np.arange(len(labels)), probabilities[topic, : len(labels)], color=BLUE, tick_label=labels)
            axis.set(title=plain(f"topic {topic_title(fitted, topic)}", 24), xticks=[])
        else:
            axis.set_axis_off()
    return figure


def _names(fitted: Fitted) -> list[str]:
    return [topic_title(fitted, each) for each in range(fitted.num_topics)]


def _titles(fitted: Fitted) -> list[str]:
    """Each topic's number, and the class that it speaks for most."""
    titles = (f"topic {name}" for name in _names(fitted))
    return [f"{title}: {names[0]}" if names else title for title, names in zip(titles, spoken_for(fitted), strict=True)]


def topic_images(fitted: Fitted, shape: tuple[int, int]) -> Figure:
    """The topics as pictures of this shape, where the words are pixels."""
    topics = word_probabilities(fitted.view()._result)
    if topics.shape[1] != shape[0] * shape[1]:
        raise InputError(f"shape is {shape}, but the model has {topics.shape[1]} words. Give one pixel for each.")
    return picture_grid(list(topics.reshape(-1, *shape)), _titles(fitted), 10, 1.0, 1.15)


def patches(fitted: Fitted, data: Any, count: int = 6) -> Figure:
    """Each topic's most typical patches among these photographs."""
    corpus = fitted._data_set(data)
    strips = _pictures.typical_patches(fitted, corpus, np.asarray(fitted.transform(corpus)), count)
    return picture_grid(strips, _titles(fitted), 4, 0.5 * count, 0.8)


def topic_weights(fitted: Fitted, response: str | None = None) -> Figure:
    """Which topics speak for (red) and against (blue) which class or tag."""
    response = fitted._response(response)
    weights, rows = fitted.topic_weights(response), fitted._scoring(response).noun
    return heat_map(weights, output_titles(fitted, response), _names(fitted), (rows, "topic", "weight"), signed=True)


def confusion(fitted: Fitted, data: Any) -> Figure:
    """The confusion matrix."""
    fitted._response("labels")
    scores = fitted.evaluate(data)
    if "confusion_matrix" not in scores:
        raise InputError("A confusion matrix needs labels, and the data has none. Give some.")
    names = [class_title(fitted, each) for each in scores["classes"]]
    return heat_map(
        np.array(scores["confusion_matrix"]), names, names, ("true", "predicted", "documents"), signed=False
    )


def correlations(fitted: Fitted, data: Any = None) -> Figure:
    """`Fitted.topic_correlations`, without the diagonal."""
    values = fitted.topic_correlations(data)
    topics = _names(fitted)
    return heat_map(values * (1 - np.eye(len(values))), topics, topics, ("topic", "topic", "correlation"), signed=True)


def _overlays(maps: list[tuple[Any, np.ndarray]], names: list[Any]) -> Figure:
    palette = _pictures.colours(len(names))
    tinted = [_pictures.overlay(_pictures.thumbnail(item), indices, palette) for item, indices in maps]
    figure = picture_grid(tinted, [item.name for item, _ in maps], 3, 3.2, 3.4)
    for axis, (_, indices) in zip(figure.axes, maps, strict=False):
        shown = _pictures.painted(indices)
        key = [Patch(color=palette[index] / 255) for index in shown], [plain(names[index]) for index in shown]
        axis.legend(*key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, fontsize=7, frameon=False)
    return figure


def topic_maps(fitted: Fitted, data: Any, count: int = 6) -> Figure:
    """The strongest topic at each place of the first `count` photographs."""
    corpus = fitted._data_set(data)[:count]
    items, mixes = _pictures.photographs(fitted, corpus)[1], np.asarray(fitted.transform(corpus))
    maps = [(item, _pictures.main_topic_map(fitted, corpus, row, mixes[row])) for row, item in enumerate(items)]
    return _overlays(maps, [f"topic {name}" for name in _names(fitted)])


def regions(fitted: Fitted, data: Any, count: int = 6) -> Figure:
    """The objects that the model finds in the first `count` photographs."""
    return _overlays(list(_pictures.object_maps(fitted, fitted._data_set(data)[:count])), list(fitted.object_names))


def evidence(fitted: Fitted, data: Any, count: int = 6) -> Figure:
    """The first `count` photographs, lit where the topics spoke for their predictions."""
    corpus = fitted._data_set(data)[:count]
    pairs = list(zip(_pictures.photographs(fitted, corpus)[1], fitted.explain(corpus), strict=True))
    shown = [_pictures.lit(_pictures.thumbnail(item), _pictures.evidence_map(fitted, item, why)) for item, why in pairs]
    return picture_grid(
        shown, [f"{item.name}: {class_title(fitted, why.prediction)}" for item, why in pairs], 3, 3.2, 3.4
    )
