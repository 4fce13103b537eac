"""Seeded partitions of documents that keep the classes in proportion."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmjax._errors import InputError


def _by_class(labels: Sequence[Any] | np.ndarray, seed: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each document's place in a random order that groups the classes, and whether it is its class's only one."""
    first: dict[Any, int] = {}
    codes = np.array([first.setdefault(label, len(first)) for label in labels])
    order = np.lexsort((np.random.default_rng(seed).random(len(codes)), codes))
    return np.argsort(order), np.bincount(codes)[codes] == 1


def held_out(labels: Sequence[Any] | np.ndarray, folds: int | float, seed: Any) -> np.ndarray:
    """Flags the documents that each fold holds out. A fraction gives one fold of that size.

    The only document of a class is never held out.
    """
    place, alone = _by_class(labels, seed)
    if 0 < folds < 1:
        masks = (np.floor((place + 1) * folds) > np.floor(place * folds))[None]
    elif folds >= 2 and folds == int(folds):
        masks = place % int(folds) == np.arange(int(folds))[:, None]
    else:
        raise InputError(f"Cannot split by {folds!r}. Give a number of folds from 2, or a fraction between 0 and 1.")
    masks &= ~alone
    if not masks.any(1).all():
        raise InputError(
            f"{len(place)} documents are too few to split by {folds}. Give more, or hold out a larger part."
        )
    return masks
