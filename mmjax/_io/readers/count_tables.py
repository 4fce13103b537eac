"""Counts with names on both sides: a table or a data frame, and the folders of 10x Genomics."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmjax._data.columns import TABLE_BLOCK, Columns
from mmjax._errors import InputError, warn
from mmjax._io.readers import index
from mmjax._io.readers.responses import interpret
from mmjax._io.readers.tables import Table, flag, read_table
from mmjax._io.readers.text import Encoding

_NUMBER = re.compile(r"([+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)?")
_ROWS_TO_JUDGE = 50


class Named(NamedTuple):
    """Documents × words. `given` has further arguments of their corpus."""

    counts: Any
    documents: list[str] | None
    words: list[str] | None
    given: dict[str, Any]
    columns: Columns


def _layout(table: Table, roles: index.Roles) -> tuple[int | None, list[int]]:
    """The column of the rows' names if there is one, and those that are left for counts."""
    taken = {column for columns in roles.values() for column in columns}
    left = [
        column for column, name in enumerate(table.names) if column not in taken and (name or any(table.cells(column)))
    ]
    is_first = left[:1] == [0] and (
        not table.names[0] or table.names[0][0] == "#" or not all(map(_NUMBER.fullmatch, table.cells(0)))
    )
    return next(iter(roles["name"]), 0 if is_first else None), left[is_first and not roles["name"] :]


def holds_counts(table: Table, given: Columns, stored: Columns) -> bool:
    """Whether it has no texts or images, and numbers in two or more columns beside its names or responses."""
    roles = index.roles_of(table, given, stored)
    names, left = _layout(table, roles)
    has_more: Any = names is not None or any(roles.values()) or given.documents or stored.documents
    if names is not None and not (roles["name"] or given.documents or stored.documents):
        # Sentences are no names.
        has_more = has_more and 2 * sum(cell.count(" ") > 2 for cell in table.cells(names)) < len(table.rows)
    are_numbers = all(_NUMBER.fullmatch(row[column]) for _, row in table.rows[:_ROWS_TO_JUDGE] for column in left)
    return bool(not roles["text"] and not roles["image"] and has_more and len(left) > 1 and table.rows and are_numbers)


class ByName(NamedTuple):
    """A table of responses, and its column of the documents' names."""

    table: Table
    key: int


def by_name(path: Path | None, encoding: Encoding, names: Any) -> ByName | None:
    """A file of responses as a table, if a column has some of these names."""
    if path is None:
        return None
    try:
        table = read_table(path, encoding, False)
    except InputError:
        return None
    wanted = set(names)
    matches = [len(wanted.intersection(table.cells(column))) for column in range(len(table.names))]
    if len(matches) < 2 or not any(matches):
        return None
    key = matches.index(max(matches))
    return ByName(table if table.cells(key)[0] in wanted else read_table(path, encoding, True), key)


def joined(labels: ByName, documents: list[str], response: str | None, given: Columns) -> dict[str, Any]:
    """The responses of these documents, by their names."""
    (table, key), role = labels, "tags" if response == "tags" else "target" if given.target else "label"
    others = [column for column in range(len(table.names)) if column != key]
    columns = table.choose(role, given, Columns()) or [each for each in others if any(table.cells(each))] or others[:1]
    if len(columns) != 1:
        table.refuse("does not have just a name and a label in each row", f"Choose one with {flag(role)}.")
    cells: dict[str, str] = {}
    for number, row in table.rows:
        if cells.setdefault(row[key], row[columns[0]]) != row[columns[0]]:
            raise InputError(f"{table.where(number)}: {row[key]!r} stands twice, and differently. Remove one.")
    if missing := [name for name in documents if name not in cells]:
        warn(f"{table.source} lacks {len(missing)} of the documents, such as {missing[0]!r}. They are unlabelled.")
    return interpret(
        [cells.get(name, "?") for name in documents], table.source, "targets" if given.target else response
    )


def _side(table: Table, sides: dict[str, Any], labels: ByName | None, vocabulary: Any, usual: str | None) -> str:
    """That of the documents: which the labels name, or which does not have the model's words."""
    named = labels and labels.table.cells(labels.key)
    for names, sign in ((named, 1), (vocabulary, -1)):
        rows, columns = (sign * len(set(names or ()) & set(side or ())) for side in sides.values())
        if rows != columns:
            return "rows" if rows > columns else "columns"
    if usual is None:
        table.refuse(
            "has numbers with names on both sides",
            "If they are counts, give --documents rows or --documents columns (documents=), or labels by name. If the "
            f"first column has texts, give {flag('text')} with {flag('label')}, {flag('tags')} or {flag('target')}.",
        )
    return usual


def read_count_table(
    table: Table,
    given: Columns,
    stored: Columns,
    split: str | None,
    response: str | None,
    labels: Path | None,
    vocabulary: Any,
) -> Named:
    roles = index.roles_of(table, given, stored)
    (name, left), columns = _layout(table, roles), index.kept_columns(table, roles, given, stored)
    for number, row in table.rows:
        if bad := [row[column] for column in left if not _NUMBER.fullmatch(row[column]) or row[column][:1] == "-"]:
            raise InputError(f"{table.where(number)}: {bad[0][:40]!r} is no count. Write a number from 0, such as 2.5.")
    counts = np.array([[float(row[column] or 0) for column in left] for _, row in table.rows])
    sides: dict[str, Any] = {
        "rows": None if name is None else table.cells(name),
        "columns": [table.names[column] for column in left],
    }
    is_by_row = name is None or any(found for role, found in roles.items() if role != "name")
    named = by_name(labels, given.encoding, [*(sides["rows"] or ()), *sides["columns"]])
    side = given.documents or ("rows" if is_by_row else _side(table, sides, named, vocabulary, stored.documents))
    columns = dataclasses.replace(columns, documents=side)
    if side == "columns":
        if split is not None or any(found for role, found in roles.items() if role != "name"):
            table.refuse("has its documents in columns, so no column can describe them", "Give a file of labels.")
        return Named(counts.T, sides["columns"], sides["rows"], {}, columns)
    rows, found = index.in_split(table, roles, split), index.responses_of(table, roles, columns, response)
    found |= {role: index.numbers(table, roles[role]) for role in ("features", "covariates") if roles[role]}
    picked: dict[str, Any] = {role: [values[row] for row in rows] for role, values in found.items()}
    picked |= {"features": {TABLE_BLOCK: picked["features"]}} if "features" in picked else {}
    documents = sides["rows"] and [sides["rows"][row] for row in rows]
    return Named(counts[rows], documents, sides["columns"] if all(sides["columns"] or ()) else None, picked, columns)


def as_cells_by_genes(path: Path, matrix: Any) -> Named | None:
    """10x Genomics writes genes × cells, beside a file that names each side."""
    prefix, suffixes = path.name.rpartition("matrix.mtx")[0], (".tsv", ".tsv.gz")

    def beside(*stems: str) -> list[list[str]]:
        files = [path.with_name(prefix + stem + suffix) for stem in stems for suffix in suffixes]
        return next(([row for _, row in read_table(file, None, False).rows] for file in files if file.is_file()), [])

    genes, cells = beside("features", "genes"), beside("barcodes")
    if "matrix.mtx" not in path.name or not genes or not cells:
        return None
    if matrix.shape != (len(genes), len(cells)):
        raise InputError(
            f"{path} is {matrix.shape}, for {len(genes)} features and {len(cells)} barcodes. Export them again."
        )
    words: dict[str, None] = {}
    for row in genes:
        symbol = row[min(1, len(row) - 1)]
        words[f"{symbol} {row[0]} {len(words)}" if symbol in words else symbol] = None
    return Named(matrix.T, [row[0] for row in cells], list(words), {}, Columns())
