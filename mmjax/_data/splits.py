"""Seeded partitions of documents that keep the classes in proportion, and equal documents together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmjax._data.digests import Digests, first_equal
from mmjax._errors import InputError


def held_out(
    labels: Sequence[Any] | np.ndarray, folds: int | float, seed: Any, digests: Digests | None = None
) -> np.ndarray:
    """Flags the documents that each fold holds out. A fraction gives one fold of that size.

    The only document of a class is never held out.
    """
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(label, len(seen)) for label in labels])
    firsts, group = np.unique(np.arange(len(codes)) if digests is None else first_equal(digests), return_inverse=True)
    # Each distinct document's place in a random order that groups the classes.
    place = np.argsort(np.lexsort((np.random.default_rng(seed).random(len(firsts)), codes[firsts])))
    pairs = np.unique(np.c_[group, codes], axis=0)
    alone = np.bincount(pairs[:, 0], np.bincount(pairs[:, 1])[pairs[:, 1]] == 1) > 0
    if 0 < folds < 1:
        masks = (np.floor((place + 1) * folds) > np.floor(place * folds))[None]
    elif folds >= 2 and folds == int(folds):
        masks = place % int(folds) == np.arange(int(folds))[:, None]
    else:
        raise InputError(f"Cannot split by {folds!r}. Give a number of folds from 2, or a fraction between 0 and 1.")
    masks &= ~alone
    if not masks.any(1).all():
        raise InputError(
            f"{len(place)} different documents are too few to split by {folds}. Give more, or hold out a larger part."
        )
    return masks[:, group]
