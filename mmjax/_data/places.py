"""Where in its picture a token lies: one of 3 × 3 cells, counted row by row, of which three make a band."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

_SIDE = 3
NUM_CELLS, NUM_RINGS = _SIDE**2, 4
_BANDS, _COLUMNS = ("top", "middle", "bottom"), ("left", "centre", "right")
PLACES: dict[str, tuple[str, ...]] = {
    "none": (),
    "bands": _BANDS,
    "cells": tuple(f"{band} {column}" for band in _BANDS for column in _COLUMNS),
}
# Wherever a topic's largest φ lies. A small object hardly moves the mean, but fills a patch.
PEAK = "peak"
PLACES |= {"peaks": (PEAK,), "cells+peaks": (*PLACES["cells"], PEAK)}
# The block of features that holds z̄ in each place, one place after another.
BY_PLACE = "topics by place"


def _as_shares(positions: Float[np.ndarray, "tokens 2"]) -> Float[np.ndarray, "tokens 2"]:
    """Each (row, column) as a share of the picture. In larger units, the tokens are taken to fill it."""
    if positions.max(initial=0) <= 1:
        return positions
    step = np.array([np.diff(np.unique(axis)).min(initial=np.ptp(axis) or 1) for axis in positions.T])
    return (positions - positions.min(0) + step / 2) / (np.ptp(positions, axis=0) + step)


def cells_at(positions: Float[np.ndarray, "tokens 2"]) -> Int[np.ndarray, "tokens"]:
    return cells_and_rings(positions)[0]


def cells_and_rings(positions: Float[np.ndarray, "tokens 2"]) -> tuple[np.ndarray, np.ndarray]:
    """A ring is the distance from the border in sixteenths of the picture. The last stands for all further in."""
    shares = _as_shares(positions)
    row, column = (_SIDE * shares).astype(int).clip(0, _SIDE - 1).T
    return _SIDE * row + column, (16 * (0.5 - np.abs(shares - 0.5)).min(1)).astype(int).clip(0, NUM_RINGS - 1)


def num_areas(places: str) -> int:
    """The bands or cells among them."""
    return len(set(PLACES[places]) - {PEAK})


def by_place(by_cell: Any, places: str) -> Any:
    """Sums an array of documents × cells × anything into these places."""
    return by_cell.reshape(len(by_cell), num_areas(places), -1, by_cell.shape[-1]).sum(2)
