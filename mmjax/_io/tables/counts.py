"""A table of counts, with its documents in the rows or in the columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmjax._data.columns import Columns
from mmjax._errors import InputError, warn
from mmjax._io import splits
from mmjax._io.request import Request
from mmjax._io.splits import keyword
from mmjax._io.tables.index import chosen_rows
from mmjax._io.tables.label_files import named_in
from mmjax._io.tables.responses import Responses
from mmjax._io.tables.roles import NAMES, RESPONSES, Roles, columns_to_store, side_by_name
from mmjax._io.tables.table import Table, flag, spelled


class Matrix(NamedTuple):
    """Documents × words, with the names of each side and whatever else its file says."""

    counts: Any
    documents: Sequence[str] | None = None
    words: Sequence[str] | None = None
    responses: Responses = Responses({}, {})
    columns: Columns = Columns()


def _side(table: Table, corner: str, rows: set[str], columns: set[str], request: Request) -> str:
    """That of the documents: which the labels name, or which does not have the model's words."""
    for names, sign in ((named_in(request.labels, request), 1), (set(request.expected.words), -1)):
        if lead := sign * (len(names & rows) - len(names & columns)):
            return "rows" if lead > 0 else "columns"
    # The rows of a frame are its observations, as every library that takes one has it.
    has_index = any(column.is_index for column in table.columns)
    if (side := request.stored.documents or side_by_name(corner) or ("rows" if has_index else None)) is None:
        table.refuse(
            "has numbers with names on both sides",
            "If they are counts, give --documents rows or --documents columns (documents=), or labels by name. If the "
            f"first column has texts, give {flag('text')} with {flag('label')}, {flag('tags')} or {flag('target')}.",
        )
    return side


def _counts(table: Table, columns: list[int], request: Request) -> np.ndarray:
    counts = table.numbers(columns, request.given, request.stored, empty=0)
    for row, place in np.argwhere(~(counts >= 0))[:1]:
        cell = spelled(table.columns[columns[place]].cells[row])
        raise InputError(f"{table.where(row)}: {cell[:40]!r} is no count. Write a number from 0, such as 2.5.")
    totals = [
        place for place, index in enumerate(columns) if keyword(table.names[index]).split(" ")[-1] in ("total", "sum")
    ]
    for place in totals:
        if counts.any() and np.allclose(2 * counts[:, place], counts.sum(1)):
            table.refuse(f"has the rows' totals in column {table.names[columns[place]]!r}", "Remove that column.")
    return counts


def _warn_of_doubtful(table: Table, roles: Roles, request: Request) -> None:
    names, known = {name for role in RESPONSES for name in NAMES[role]}, set(request.expected.words)
    words = [table.names[index] for index in roles["counts"]]
    if doubtful := [word for word in words if keyword(word) in names and word not in known]:
        warn(f"Counting the column {doubtful[0]!r} of {table.source} as a word. If it holds the answers, remove it.")
    others = [index for index in roles["others"] if not table.columns[index].is_index]
    table.refuse_uncomputed(others)
    if ignored := [index for index in others if table.columns[index].kind in ("texts", "lists")]:
        warn(f"Leaving out {table.title(ignored)} of {table.source}: that is no count. See {flag('label')}.")


def as_matrix(table: Table, roles: Roles, request: Request) -> Matrix:
    """`request` still names the columns of a file of labels."""
    own, left = request.for_the_data(), roles["counts"]
    counts, names = _counts(table, left, own), [table.names[index] for index in left]
    rows = table.columns[roles["name"][0]].texts() if roles["name"] else None
    has_roles = any(columns for role, columns in roles.items() if role not in ("name", "counts", "others"))
    side = request.given.documents or "rows"
    if rows is not None and not has_roles and not request.given.documents:
        side = _side(table, table.names[roles["name"][0]], set(rows), set(names), request)
    columns = columns_to_store(table, roles, own).replace(documents=side)
    sources = {"documents": f"the {side}"} | ({"ignored": table.title(roles["others"])} if roles["others"] else {})
    header = names if all(names) and names != list(map(str, range(len(names)))) else None
    if side == "columns":
        if has_roles:
            table.refuse("has its documents in columns, so no column can describe them", "Give a file of labels.")
        splits.chosen_splits({""}, request, table.source)
        return Matrix(counts.T, names if all(names) else None, rows, Responses({}, sources), columns)
    _warn_of_doubtful(table, roles, request)
    chosen, responses = chosen_rows(table, roles, own)
    documents = rows and [rows[row] for row in chosen]
    return Matrix(counts[chosen], documents, header, responses | Responses({}, sources), columns)
