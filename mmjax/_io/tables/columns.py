"""The columns that describe a corpus's documents: of the table that they came from, or of one beside them."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mmjax._data.columns import Columns, as_frame
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._io.request import Request
from mmjax._io.tables.covariates import categories_in, covariates_of, rows_of
from mmjax._io.tables.dates import dates_in
from mmjax._io.tables.label_files import Documents, read_side_table
from mmjax._io.tables.responses import Responses
from mmjax._io.tables.table import Table
from mmjax._io.tables.typed import frame_table


def _beside(columns: Any, size: int, request: Request) -> Table:
    if (frame := as_frame(columns)) is not None:
        table: Table | None = frame_table(frame)
    elif isinstance(columns, str | Path) and Path(columns).is_file():
        table = read_side_table(Path(columns), dataclasses.replace(request, paths=(Path(columns),)), True)
    else:
        raise InputError(f"columns is {columns!r:.80}. Give a data frame, or the path of a table.")
    assert table is not None
    if len(table) != size:
        raise InputError(f"{table.source} has {len(table):,} rows for {size:,} documents. Give one for each, in order.")
    return table


def columns_beside(documents: Documents, request: Request) -> tuple[Responses, dict[str, Any]]:
    """What the table of `--columns` says, and which of its columns a model keeps as covariates."""
    if request.columns is None:
        return Responses({}, {}), {}
    if documents.no_order:
        raise InputError(f"The columns go by order, and {documents.no_order}. Give one table that lists the files.")
    table = _beside(request.columns, documents.size, request)
    found = Responses({"rows": rows_of(table)}, {})
    if not (chosen := table.choose("covariates", request.given, request.stored)):
        return found, {}
    values = {"covariates": covariates_of(table, chosen, request)}
    return found | Responses(values, {"covariates": table.title(chosen)}), {"covariates": table.kept(chosen)}


def table_of(corpus: Corpus, columns: Any = None) -> Table:
    """With a row for each document."""
    if columns is not None:
        return _beside(columns, len(corpus), Request((Path(),), given=Columns(encoding=corpus._columns.encoding)))
    rows = next(filter(None, (source.origin.table_rows() for _, source in corpus._sources)), None)
    if not rows or not all(rows):
        raise InputError(
            "This data has no columns. Give a table with a row for each document, as --columns (columns=)."
        )
    return rows[0][0].at([row for _, row in rows])


def one_column(table: Table, name: str) -> int:
    if len(found := table.find(name)) != 1:
        table.refuse(f"has no column {name!r}", "Name one of those.")
    return found[0]


def kept_columns(corpus: Corpus, names: list[str] | None) -> dict[str, list[str]]:
    """As they are written."""
    if not names:
        return {}
    table = table_of(corpus)
    columns = [index for name in names for index in table.find(name.strip()) or [one_column(table, name)]]
    return {table.names[index] or f"column_{index + 1}": table.columns[index].texts() for index in columns}


def caption(kept: dict[str, list[str]], row: int) -> str:
    """What stands before a document where it is shown."""
    cells = ", ".join(f"{name}: {column[row]}" for name, column in kept.items())
    return f"[{cells}] " if kept else ""


def groups_in(table: Table, column: int) -> list[str]:
    """Dates count by their month, and anything else as it is."""
    if (dates := dates_in(table, column)) is None:
        return categories_in(table, column)
    return np.where(np.isnat(dates), "", dates.astype("datetime64[M]").astype(str)).tolist()
