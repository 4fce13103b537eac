"""The features and covariates that a table's columns hold, and the rows that documents keep."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from mmjax._data import covariates
from mmjax._errors import InputError
from mmjax._io.request import Request
from mmjax._io.tables.dates import dates_in
from mmjax._io.tables.responses import FLAGS, Responses, warn_of_doubtful
from mmjax._io.tables.roles import Roles
from mmjax._io.tables.table import Table, spelled


def _further_numbers(table: Table, columns: list[int], request: Request) -> list[tuple[float, ...]]:
    """Features or covariates. A column of nothing but yes and no gives 1 and 0; among numbers, they are slips."""
    flags = {
        index: [FLAGS[text] for text in texts]
        for index in columns
        if set(texts := [spelled(cell).lower() for cell in table.columns[index].cells]) <= FLAGS.keys() - {""}
    }
    others = [index for index in columns if index not in flags]
    by_column = flags | dict(zip(others, table.numbers(others, request.given, request.stored).T, strict=True))
    values = np.column_stack([by_column[index] for index in columns]).astype(float)
    for row, place in np.argwhere(np.isnan(values))[:1]:
        raise InputError(f"{table.where(row)}: column {table.kept([columns[place]])[0]!r} has no value. Fill it in.")
    return list(map(tuple, values.tolist()))


def categories_in(table: Table, column: int) -> list[str]:
    """As they are written, but for the encoding of accents."""
    texts = [unicodedata.normalize("NFC", text) for text in table.columns[column].texts()]
    warn_of_doubtful(set(texts) - {""}, f"categories of {table.title([column])}")
    return texts


def covariates_of(table: Table, columns: list[int], request: Request) -> list[dict[str, float]]:
    """Each row's by name. A date counts in years, and other texts are categories, as is what training took for some."""
    found, stored = {}, dict(request.stored.blocks).get(None, ())
    for index, name in zip(columns, map(str, table.kept(columns)), strict=True):
        texts, is_category = table.columns[index].texts(), covariates.has_categories(name, stored)
        if not is_category and (table.columns[index].kind != "texts" or {*map(str.lower, texts)} <= FLAGS.keys()):
            found[name] = np.ravel(_further_numbers(table, [index], request))
        elif "" in texts:
            raise InputError(f"{table.where(texts.index(''))}: column {name!r} has no value. Fill it in.")
        elif not is_category and (dates := dates_in(table, index)) is not None:
            found[name] = covariates.years(dates)
        else:
            found |= covariates.indicators(name, categories_in(table, index))
    return [dict(zip(found, row, strict=True)) for row in np.column_stack(list(found.values())).tolist()]


def rows_of(table: Table, without: Sequence[int] = ()) -> list[tuple[Table, int]]:
    """What each document keeps of its table, for the columns that are asked for later."""
    dropped = set(without)
    kept = dataclasses.replace(
        table, columns=[each for index, each in enumerate(table.columns) if index not in dropped]
    )
    return [(kept, row) for row in range(len(table))]


def with_further_numbers(
    responses: Responses, table: Table, roles: Roles, rows: list[int], request: Request
) -> Responses:
    """The responses of these rows, with their features and covariates, which other rows may lack."""
    wanted = [role for role in ("features", "covariates") if roles[role]]
    part = table.at(rows) if wanted and len(rows) < len(table) else table
    read: dict[str, Any] = {"features": _further_numbers, "covariates": covariates_of}
    values = {role: read[role](part, roles[role], request) for role in wanted}
    responses |= Responses({"rows": rows_of(table, roles["counts"])}, {})
    return responses.at(rows) | Responses(values, {role: table.title(roles[role]) for role in wanted})
