"""Several tables with the same columns as one, such as the shards of a data set."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from mmjax._errors import InputError
from mmjax._io.splits import keyword
from mmjax._io.tables.table import Column, Table, check_cells


def _in_order_of(first: Table, table: Table) -> list[Column]:
    names, own = list(map(keyword, first.names)), list(map(keyword, table.names))
    if sorted(own) != sorted(names) or (own != names and len(set(own)) < len(own)):
        table.refuse(f"has other columns than {first.source}", "Give tables that have the same ones.")
    return table.columns if own == names else [table.columns[own.index(name)] for name in names]


def _joined_column(parts: Sequence[Column], source: Path | str) -> Column:
    if len({part.value_names for part in parts}) > 1:
        raise InputError(
            f"{source} and the other tables number the classes of {parts[0].name!r} apart. Make them equal."
        )
    return parts[0].with_cells([cell for part in parts for cell in part.cells])


def joined(tables: Sequence[Table]) -> Table:
    first = tables[0]
    if len(tables) == 1:
        return first
    check_cells(f"{first.source} and the other tables", sum(map(len, tables)) * len(first.columns))
    by_column = zip(*(_in_order_of(first, table) for table in tables), strict=True)
    return dataclasses.replace(
        first,
        columns=[_joined_column(parts, first.source) for parts in by_column],
        lines=list(itertools.chain(*(table.lines for table in tables))),
        files=[Path(table.source) for table in tables for _ in table.lines],
        has_types=all(table.has_types for table in tables),
        is_sheet=False,
    )
