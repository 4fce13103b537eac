"""Figures of plain arrays. They are made without pyplot, so they need no display and no global state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#9aa3ad"
_MOST_TICK_LABELS = 100


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: Any, length: int = 28) -> str:
    """A user's text, shortened, that matplotlib will not take for mathematics."""
    text = str(text)
    return (text if len(text) <= length else text[: length - 1] + "…").replace("$", r"\$")


def heat_map(
    values: np.ndarray, rows: Sequence[Any], columns: Sequence[Any], titles: tuple[str, str, str], signed: bool
) -> Figure:
    """`titles` name the rows, the columns and the values."""
    size = np.clip(0.2 * np.array(values.shape[::-1]) + (2.8, 1.6), (5, 3), 16)
    figure, ((axis,),) = panels(1, 1, *size)
    peak = float(np.abs(values).max()) or 1.0
    colours = {"cmap": "RdBu_r", "vmin": -peak} if signed else {"cmap": "Blues", "vmin": 0}
    figure.colorbar(axis.imshow(values, aspect="auto", vmax=peak, **colours), label=titles[2], shrink=0.8)
    for side, names, turn in ((axis.yaxis, rows, 0), (axis.xaxis, columns, 90)):
        if len(names) <= _MOST_TICK_LABELS:
            side.set_ticks(range(len(names)), [plain(name) for name in names], fontsize=8, rotation=turn)
    axis.set(ylabel=titles[0], xlabel=titles[1])
    return figure


def picture_grid(
    pictures: Sequence[np.ndarray], titles: Sequence[str], columns: int, width: float, height: float
) -> Figure:
    columns = min(columns, len(pictures))
    figure, axes = panels(-(-len(pictures) // columns), columns, width, height)
    for axis in axes.flat:
        axis.set_axis_off()
    for axis, picture, title in zip(axes.flat, pictures, titles, strict=False):
        axis.imshow(picture, cmap="Blues")
        axis.set_title(plain(title, 40), fontsize=8)
    return figure


def sweep_figure(settings: list[dict[str, Any]], scores: np.ndarray, best: int) -> Figure:
    """Each setting's mean score against each hyperparameter that varies; the line joins the best at each value."""
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    columns = {name: [str(setting.get(name, "default")) for setting in settings] for name in names}
    varying = {name: column for name, column in columns.items() if len(set(column)) > 1}
    columns = varying or {"setting": ["only"] * len(settings)}
    figure, (axes,) = panels(1, len(columns), 3.2, 3.2, sharey=True)
    means = scores.mean(1)
    for axis, (name, column) in zip(axes, columns.items(), strict=True):
        values = list(dict.fromkeys(column))
        places = np.array([values.index(value) for value in column])
        axis.plot(places, means, "o", color=GREY, markersize=4)
        axis.plot([means[places == place].max() for place in range(len(values))], color=BLUE)
        axis.errorbar(places[best], means[best], scores[best].std(), fmt="o", color=ORANGE, label="chosen, with spread")
        axis.set_xticks(range(len(values)), [plain(value, 12) for value in values])
        axis.set_xlabel(name)
    axes[0].set_ylabel("validation score")
    axes[0].legend(frameon=False)
    return figure
