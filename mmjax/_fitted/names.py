"""The names that a user gives to topics and classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmjax._data.labels import Label, canonical, positions
from mmjax._errors import InputError

Names = tuple[str | None, ...]


def renamed(
    old: Names, given: Mapping[Any, str | None] | Sequence[str | None] | None, keys: Sequence[Label], what: str
) -> Names:
    """A name or None for each key. A sequence names them all, and a mapping some."""
    if given is None:
        return old
    if not isinstance(given, Mapping):
        if isinstance(given, str) or len(given) != len(keys):
            raise InputError(f"The model has {len(keys)} {what}. Give a name for each, in order, or a dict for some.")
        given = dict(zip(keys, given, strict=True))
    names = list(old or [None] * len(keys))
    for key, name in given.items():
        (place,) = positions([canonical(key) or key], keys)
        if place == len(keys):
            raise InputError(
                f"{key!r} is none of the model's {what}: {', '.join(map(str, keys[:20]))}. Name one of those."
            )
        names[place] = None if name is None else str(name).strip() or None
    return tuple(names)
