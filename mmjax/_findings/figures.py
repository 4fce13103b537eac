"""Effects as pictures. Each takes the estimates, the lower ends and the upper ends, stacked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import dates, ticker
from matplotlib.figure import Figure

from mmjax._data.covariates import as_dates
from mmjax._figures import BLUE, GREY, panels, plain

Intervals = Float[np.ndarray, "3 topics values"]
_COLUMNS = 3


def differences(found: Intervals, titles: list[str], name: str, levels: Sequence[Any], level: float) -> Figure:
    order, (first, *others) = (
        np.argsort(found[0, :, 0]),
        [f"{each:g}" if isinstance(each, float) else each for each in levels],
    )
    figure, ((axis,),) = panels(1, 1, 7.5, 1.3 + (0.16 + 0.08 * len(others)) * len(titles))
    for place, (value, (centre, low, high)) in enumerate(
        zip(others, 100 * found[:, order].transpose(2, 0, 1), strict=True)
    ):
        rows = np.arange(len(titles)) + 0.7 * ((place + 0.5) / len(others) - 0.5)
        colour = BLUE if len(others) == 1 else f"C{place}"
        axis.errorbar(centre, rows, xerr=[centre - low, high - centre], fmt="o", ms=4, color=colour, label=plain(value))
    axis.axvline(0, color=GREY, linewidth=1)
    axis.set_yticks(range(len(titles)), [plain(titles[topic], 42) for topic in order], fontsize=8)
    compared = f"{plain(others[0])} less {plain(first)}" if len(others) == 1 else f"difference from {plain(first)}"
    axis.set_xlabel(f"{plain(name)}: {compared}\npercentage points of a document, with {100 * level:g} % intervals")
    if len(others) > 1:
        figure.legend(frameon=False, fontsize=8, loc="outside right upper")
    return figure


def curves(found: Intervals, titles: list[str], name: str, values: np.ndarray, are_dates: bool, level: float) -> Figure:
    columns = min(_COLUMNS, len(titles))
    figure, axes = panels(-(-len(titles) // columns), columns, 3.2, 2.1 + 0.6 * (len(titles) <= columns))
    along = as_dates(values) if are_dates else values
    for axis, title, (centre, low, high) in zip(axes.flat, titles, 100 * found.swapaxes(0, 1), strict=False):
        axis.fill_between(along, low, high, color=BLUE, alpha=0.2, linewidth=0)
        axis.plot(along, centre, color=BLUE)
        axis.set_title(plain(title, 42), fontsize=8)
        axis.set_ylim(bottom=0)
        axis.tick_params(labelsize=8)
        locator = dates.AutoDateLocator(maxticks=6) if are_dates else ticker.MaxNLocator(5)
        axis.xaxis.set_major_locator(locator)
        if are_dates:
            axis.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    for axis in axes.flat[len(titles) :]:
        axis.set_axis_off()
    figure.supxlabel(plain(name), fontsize=10)
    figure.supylabel(f"% of a document, with {100 * level:g} % bands", fontsize=10)
    return figure
