"""Rows of cells as a spreadsheet has them, with titles above the header and totals below, as a table."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmjax._errors import InputError
from mmjax._io.splits import keyword
from mmjax._io.tables.table import Cell, Column, Table, is_number, spelled

ROWS_ABOVE_HEADER = 20
_QUALTRICS_ID = '{"ImportId"'
_TOTALS = re.compile(r"((grand |sub)?totals?|sum):?[-+\d\s.,%]*", re.IGNORECASE)

# Its last line in the source, and its cells.
Row = tuple[int, list[Cell]]


class Header(NamedTuple):
    """Whether there `is_one`, if the user said. It is known by a `wanted` name, and better if it has `others`."""

    is_one: bool | None = None
    wanted: Collection[str] = ()
    others: Collection[str] = ()

    def evidence(self, cells: Sequence[Cell], above: Sequence[Cell]) -> tuple[int, int] | None:
        """How much a row looks like the header. One known name may also be a value, such as the word "text"."""
        names = {keyword(spelled(cell)) for cell in cells}
        if self.is_one is False or names.isdisjoint(self.wanted):
            return None
        known = len(names.intersection({*self.wanted, *self.others}))
        if known == 1 and filled(above) and (filled(above) >= max(filled(cells), 2) or any(map(is_number, cells))):
            return None
        return (known, len(names)) if known > 1 else (1, len(names) > 1)


def filled(cells: Sequence[Cell]) -> int:
    return sum(bool(spelled(cell).strip()) for cell in cells)


def _with_gaps(rows: list[Row]) -> list[Row]:
    """In one column, an empty row is an empty document, unless all rows stand a line apart."""
    gaps = [cells == [] for _, cells in rows]
    while gaps[-1]:
        gaps.pop()
    is_spaced = len(gaps) > 3 and all(gaps[1::2]) and not any(gaps[::2])
    return rows[: len(gaps) : 1 + is_spaced]


def as_table(source: Path, rows: list[Row], is_found: bool, header: Header, **about: Any) -> Table:
    """`rows` start with the header, if one `is_found`. A blank line has no cells."""
    full = [row for row in rows if any(cell is not None for cell in row[1])]
    if not full:
        raise InputError(f"{source} is empty. Give a row for each document.")
    # A separator at the end of each row makes no column.
    width = max(next(n for n in range(len(cells), 0, -1) if cells[n - 1] is not None) for _, cells in full)
    (line, first), *rows = full if width > 1 else _with_gaps(rows[rows.index(full[0]) :])
    first = [*first, *[None] * width][:width]
    names, is_named = list(map(spelled, first)), is_found or header.is_one
    if is_named:
        # Joined files repeat it.
        lower = [name.lower() for name in names]
        rows = [
            (number, cells)
            for number, cells in rows
            if not cells
            or any(spelled(cell).lower() != name for cell, name in zip(cells, lower, strict=False))
            or len(cells) < width
        ]
    if len(rows) > 1 and rows[1][1] and all(spelled(cell).startswith(_QUALTRICS_ID) for cell in rows[1][1][:width]):
        # Under its header, Qualtrics writes a row of the questions and a row of their ids.
        rows, is_named = rows[2:], True
    cells = zip(*(row if len(row) == width else [*row, *[None] * width][:width] for _, row in rows), strict=True)
    columns = list(map(Column, names, cells if rows else [()] * width))
    table = Table(source, columns, [number for number, _ in rows], header=None if is_named else (line, first), **about)
    if rows and _TOTALS.fullmatch(" ".join(map(spelled, rows[-1][1])).strip()):
        raise InputError(
            f"{table.where(-1)}: this looks like a spreadsheet's row of totals. Remove it, or move it up if it is a "
            "document."
        )
    return table.without_header() if header.is_one is False else table
