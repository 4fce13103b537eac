"""Shows several topics as one. The model behind them, and so every prediction, stays as it is."""

import dataclasses
import numbers
from collections.abc import Iterable

import numpy as np

from mmjax._errors import InputError
from mmjax._fitted.names import Names
from mmjax.inference._predict import Result


def merged(result: Result, names: Names, topics: Iterable[int], name: str | None) -> tuple[Result, Names]:
    """The merged topic takes the first one's number, and later topics move up."""
    size, given = result.num_shown_topics, list(topics) if np.iterable(topics) else [topics]
    for topic in given:
        if isinstance(topic, bool) or not isinstance(topic, numbers.Integral) or not 0 <= int(topic) < size:
            raise InputError(f"{topic!r} is none of the model's topics. Give numbers from 0 to {size - 1}.")
    if len(members := sorted(set(map(int, given)))) < 2:
        raise InputError(f"Merging takes at least two different topics, and these are {given}. Give more.")
    kept, numbering = np.unique(
        [members[0] if topic in members else topic for topic in range(size)], return_inverse=True
    )
    old = list(names or [None] * size)
    inherited = " + ".join(dict.fromkeys(filter(None, (old[topic] for topic in members))))
    old[members[0]] = (inherited if name is None else str(name).strip()) or None
    result = dataclasses.replace(result, merged=tuple(numbering[list(result.shown_as)].tolist()))
    return result, tuple(old[topic] for topic in kept) if any(old) else ()
