"""The formats of tables by their names and suffixes, for the data and for the files of labels beside it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmjax._io.request import Request
from mmjax._io.tables import typed
from mmjax._io.tables.delimited import read_csv
from mmjax._io.tables.grid import Header
from mmjax._io.tables.parquet import read_parquet
from mmjax._io.tables.table import Table
from mmjax._io.tables.workbook import read_workbook
from mmjax._io.text import suffix_of


class TableFormat(NamedTuple):
    suffixes: tuple[str, ...]
    read: Callable[[Path, Request, Header], Table | Mapping[str, Any]]


TABLE_FORMATS = {
    "csv": TableFormat(
        (".csv", ".tsv", ".tab"), lambda path, request, header: read_csv(path, request.encoding, header)
    ),
    "json": TableFormat(
        (".json", ".jsonl", ".ndjson"), lambda path, request, _: typed.read_json(path, request.encoding)
    ),
    "parquet": TableFormat((".parquet", ".pq", ".parq"), lambda path, *_: read_parquet(path)),
    "xlsx": TableFormat((".xlsx", ".xlsm"), lambda path, request, header: read_workbook(path, request.sheet, header)),
}


def table_format(path: Path) -> str | None:
    """The name of the one that its suffix stands for."""
    suffix = suffix_of(path)
    return next((name for name, each in TABLE_FORMATS.items() if suffix in each.suffixes), None)
