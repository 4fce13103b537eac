"""Where in its picture a token lies: one of 3 × 3 cells, counted row by row, of which three make a band."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

_SIDE = 3
NUM_CELLS = _SIDE**2
_BANDS, _COLUMNS = ("top", "middle", "bottom"), ("left", "centre", "right")
PLACES = {"none": (), "bands": _BANDS, "cells": tuple(f"{band} {column}" for band in _BANDS for column in _COLUMNS)}
# The block of features that holds z̄ in each place, one place after another.
BY_PLACE = "topics by place"


def cells_at(positions: Float[np.ndarray, "tokens 2"]) -> Int[np.ndarray, "tokens"]:
    """From each (row, column) as a share of the picture. In larger units, the tokens are taken to fill it."""
    if positions.max(initial=0) > 1:
        step = np.array([np.diff(np.unique(axis)).min(initial=np.ptp(axis) or 1) for axis in positions.T])
        positions = (positions - positions.min(0) + step / 2) / (np.ptp(positions, axis=0) + step)
    row, column = (_SIDE * positions).astype(int).clip(0, _SIDE - 1).T
    return _SIDE * row + column


def by_place(by_cell: Any, places: str) -> Any:
    """Sums an array of documents × cells × anything into these places."""
    return by_cell.reshape(len(by_cell), len(PLACES[places]), -1, by_cell.shape[-1]).sum(2)
