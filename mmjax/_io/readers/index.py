"""An index: a table with a row for each image or text."""

import dataclasses
import math
import os
import unicodedata
from pathlib import Path
from typing import Any

from mmjax._data.collection import Collection, Item
from mmjax._data.columns import ROLES, Columns
from mmjax._data.labels import parse_labels
from mmjax._errors import MAX_CLASSES, InputError, warn
from mmjax._io.readers.responses import NO_LABEL, parse_target, split_tags
from mmjax._io.readers.tables import Table, flag, keyword, read_table
from mmjax._io.readers.text import Encoding, read_list

CONTENTS = ("image", "text")
# The names that need no option. A role's first name wins over its others.
_NAMES = {
    **{name: (name,) for name in (*CONTENTS, "mask", "segmentation", "target", "split", "name")},
    "label": ("category", "label", "class"),
    "tags": ("tags", "tag"),
}
KNOWN_NAMES = {name for names in _NAMES.values() for name in names}
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "x"), True) | dict.fromkeys(("0", "0.0", "false", "no", ""), False)

Roles = dict[str, list[int]]


def _is_number(cell: str) -> bool:
    try:
        return not math.isnan(parse_target(cell, ""))
    except InputError:
        return False


def _starts_with_a_document(table: Table, given: Columns) -> bool:
    """Of a table whose columns were given by position."""
    numeric = [index for role in ("target", "features", "covariates") for index in table.choose(role, given, Columns())]
    listed = [index for role in ("label", "tags") for index in table.choose(role, given, Columns())]
    if any(_is_number(table.names[index]) for index in numeric + listed):
        return True
    if any(table.names[index] in table.cells(index) for index in listed):
        return True
    if not numeric and not (listed and all(_is_number(cell) for cell in table.cells(listed[0])[:20])):
        warn(f"Taking the first row of {table.source} for a header. If it is none, give --no-header (header=False).")
    return False


def open_table(path: Path, given: Columns, stored: Columns, encoding: Encoding) -> Table:
    names = {
        role: [keyword(c) for c in getattr(given, role) or getattr(stored, role) if isinstance(c, str)]
        for role in ROLES
    }
    others = {name for each in names.values() for name in each if not name.replace("-", "").isdigit()}
    wanted = others | (set() if given.text or given.image else set(CONTENTS))
    table = read_table(path, encoding, given.header, wanted, KNOWN_NAMES)
    if table.is_named or given.header is not None:
        return table
    if given.text or given.image:
        return table.without_header() if _starts_with_a_document(table, given) else table
    return table.without_header() if stored.header is False else table


def roles_of(table: Table, given: Columns, stored: Columns) -> Roles:
    """The columns of each role: as given, as in training, or by their names."""
    # A lone column of a new table is its text or image, wherever training had that.
    is_lone = len(table.names) == 1 and not given.for_tables()
    roles = {role: table.choose(role, given, Columns() if is_lone else stored) for role in ROLES}
    if is_lone:
        roles |= {role: [0] for role in CONTENTS if getattr(stored, role)}
    taken, has_content = {index for columns in roles.values() for index in columns}, roles["text"] or roles["image"]
    for role, names in _NAMES.items():
        if roles.setdefault(role, []) or (role in CONTENTS and has_content):
            continue
        free = [(index, keyword(name)) for index, name in enumerate(table.names) if index not in taken]
        roles[role] = [index for index, name in free if name == names[0]] or [
            index for index, name in free if name in names
        ]
        if len(roles[role]) > 1:
            raise InputError(f"{table.where(table.line)}: two columns stand for '{names[0]}'. Rename or remove one.")
    for role in ("features", "covariates"):
        if getattr(stored, role) and not roles[role]:
            table.refuse(f"lacks one of the model's {role}: {', '.join(map(str, getattr(stored, role)))}", "Add it.")
    return roles


def _tags(table: Table, columns: list[int], are_chosen: bool) -> list[Any]:
    """From a column that lists them, or from a 0/1 column for each."""
    cells = [[row[index].lower() for index in columns] for _, row in table.rows]
    wrong = [
        (number, cell)
        for (number, _), row in zip(table.rows, cells, strict=True)
        for cell in row
        if cell not in (*_FLAGS, "?")
    ]
    if len(columns) == 1 and (wrong or not are_chosen or keyword(table.names[columns[0]]) in _NAMES["tags"]):
        return (
            split_tags(table.cells(columns[0]), table.source) if any(table.cells(columns[0])) else [None] * len(cells)
        )
    if wrong:
        raise InputError(
            f"{table.where(wrong[0][0])}: a tag's column has {wrong[0][1][:40]!r}. Write 1, 0, or ? for not known."
        )
    names = parse_labels([table.names[index] or str(index + 1) for index in columns])
    return [
        None if "?" in row else tuple(name for name, cell in zip(names, row, strict=True) if _FLAGS[cell])
        for row in cells
    ]


def numbers(table: Table, columns: list[int]) -> list[tuple[float, ...]]:
    """A column of nothing but yes and no gives 1 and 0. Among other numbers, such a word is a slip."""
    flags = {index for index in columns if {cell.lower() for cell in table.cells(index)} <= _FLAGS.keys() - {""}}

    def number(line: int, cell: str, index: int) -> float:
        value = float(_FLAGS[cell.lower()]) if index in flags else parse_target(cell, table.where(line), "value")
        if math.isnan(value):
            raise InputError(f"{table.where(line)}: column {table.kept([index])[0]!r} has no value. Fill it in.")
        return value

    return [tuple(number(line, row[index], index) for index in columns) for line, row in table.rows]


def responses_of(table: Table, roles: Roles, chosen: Columns, response: str | None) -> dict[str, list[Any]]:
    """The labels, tags and targets of all rows, where the table has a column for them."""
    label, target = roles["label"], roles["target"]
    if target and not label and not chosen.target and response != "targets":
        # scikit-learn's users call their classes the target.
        distinct = set(parse_labels(table.cells(target[0])))
        if len(distinct) <= MAX_CLASSES and not any(isinstance(value, float) for value in distinct):
            label, target = target, []
    found: dict[str, list[Any]] = {}
    if label:
        found["labels"] = parse_labels([None if cell in NO_LABEL else cell for cell in table.cells(label[0])])
    if target:
        values = (parse_target(row[target[0]], table.where(number)) for number, row in table.rows)
        found["targets"] = [None if math.isnan(value) else value for value in values]
    return found | ({"tags": _tags(table, roles["tags"], bool(chosen.tags))} if roles["tags"] else {})


def kept_columns(table: Table, roles: Roles, given: Columns, stored: Columns) -> Columns:
    """What a model keeps. A column that is known by its name needs no keeping."""
    chosen: dict[str, Any] = {
        role: table.kept(roles[role]) for role in ROLES if getattr(given, role) or getattr(stored, role)
    }
    return Columns(**chosen, header=None if any(table.names) else False, encoding=given.encoding)


def in_split(table: Table, roles: Roles, split: str | None) -> list[int]:
    splits = [keyword(cell) for cell in table.cells(roles["split"][0])] if roles["split"] else [""] * len(table.rows)
    found = ", ".join(sorted(set(splits) - {""}))
    if split is None and ", " in found:
        warn(f"Reading all splits of {table.source} ({found}). Name a split to read one.")
    if split is not None and keyword(split) not in splits:
        raise InputError(f"{table.source} has no rows in the split {split!r}. Its splits: {found or 'none'}.")
    return [row for row, name in enumerate(splits) if split is None or name == keyword(split)]


def _file(table: Table, number: int, cell: str, must_exist: bool) -> Path | None:
    if not cell:
        return None
    name = cell.replace("\\", "/")
    # Some systems store accents decomposed.
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if len(spelling) < 1024 and os.path.isfile(table.folder / spelling):  # noqa: PTH113 - never raises
            return table.folder / spelling
    if must_exist:
        raise InputError(
            f"{table.where(number)}: there is no file {cell[:200]!r}. Paths count from the index's folder."
        )
    return table.folder / name


def as_collection(
    table: Table, given: Columns, stored: Columns, split: str | None, skip_missing: bool, response: str | None
) -> Collection:
    roles = roles_of(table, given, stored)
    if not roles["image"] and not roles["text"]:
        table.refuse(
            "has no header with a column named 'image' or 'text', and is no table of counts",
            f"Choose them by name or position, with {flag('text')} or {flag('image')}, and {flag('label')}, "
            f"{flag('tags')} or {flag('target')}. Give --no-header (header=False) if the first row is a document.",
        )
    if not table.rows:
        raise InputError(f"{table.source} has a header but no rows. Add a row for each document.")
    columns = kept_columns(table, roles, given, stored)
    responses, rows = responses_of(table, roles, columns, response), in_split(table, roles, split)
    table = dataclasses.replace(table, rows=[table.rows[row] for row in rows])
    items, features, covariates = [], numbers(table, roles["features"]), numbers(table, roles["covariates"])
    for position, (number, cells), own, others in zip(rows, table.rows, features, covariates, strict=True):
        row = {role: "\n".join(cells[index] for index in indices) for role, indices in roles.items()}
        content = _file(table, number, row["image"], not skip_missing) if roles["image"] else row["text"]
        if content is None:
            raise InputError(f"{table.where(number)}: the image cell is empty. Fill it in or remove the row.")
        name = row["image"].replace("\\", "/") or row["name"] or str(position)
        mask, segmentation = _file(table, number, row["mask"], False), _file(table, number, row["segmentation"], True)
        items.append(Item(name, content, mask=mask, segmentation=segmentation, features=own, covariates=others))
    objects = table.folder / "objects.txt"
    object_names = tuple(read_list(objects, encoding=given.encoding)) if roles["mask"] and objects.is_file() else ()
    collection = Collection("images" if roles["image"] else "texts", tuple(items), object_names, columns=columns)
    return collection.with_responses({name: [column[row] for row in rows] for name, column in responses.items()})
