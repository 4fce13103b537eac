"""Outlines in COCO's JSON beside a table of photographs, as one collection."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmjax._data.collection import Collection, Item
from mmjax._data.labels import are_flags
from mmjax._errors import InputError
from mmjax._io.readers.annotations import annotated
from mmjax._io.readers.coco import coco_images
from mmjax._io.request import Request
from mmjax._io.vision.mask_keys import Key


def _path(item: Item) -> Path:
    return Path(item.content).resolve()


def with_outlines(table: Collection, listed: Sequence[Item], trees: Mapping[Path, Any], request: Request) -> Collection:
    """An outline replaces the table's mask. `listed` has the images of all the table's splits.

    An image of another split stays out, and one that the table does not list is added.
    """
    if any(isinstance(item.mask, Path) for item in table.items):
        raise InputError(f"The masks of the table have no names to match {next(iter(trees))} with. Add an objects.txt.")
    sharing = collections.Counter(_path(item).name for item in listed)
    by_name = {_path(item).name: _path(item) for item in listed if sharing[_path(item).name] == 1}
    known, outlined = set(map(_path, listed)), coco_images(request, trees, by_name)
    added = [item for path, (item, _) in outlined.items() if path not in known]
    found = [outlined.get(_path(item), (item, None))[1] for item in (*table.items, *added)]
    if not any(found):
        raise InputError(
            f"{next(iter(trees))} annotates none of the {len(table):,} images that are read. Check --split."
        )
    items = [
        dataclasses.replace(item, mask=None) if own and any(each.outline for each in own.objects) else item
        for item, own in zip((*table.items, *added), found, strict=True)
    ]
    given: list[Any] = [*table.values.get("tags", [None] * len(table)), *[None] * len(added)]
    if are_flags(given):
        raise InputError(f"The table's tags have no names to match {next(iter(trees))} with. Write their names.")
    spelled = dataclasses.replace(
        request.expected, tags=(*request.expected.tags, *{tag for row in given for tag in row or ()})
    )
    key = Key(table.object_names, {}, {}) if table.object_names else None
    drawn = annotated(dataclasses.replace(request, expected=spelled), items, found, key)
    tags = [
        own if annotation is None else tuple(dict.fromkeys((*(own or ()), *new)))
        for own, new, annotation in zip(given, drawn.values["tags"], found, strict=True)
    ]
    values = {name: [*column, *[None] * len(added)] for name, column in table.values.items()} | {"tags": tags}
    return dataclasses.replace(table, items=drawn.items, object_names=drawn.object_names, values=values)
