"""A sheet of an .xlsx workbook as a table."""

import itertools
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mmjax._errors import InputError
from mmjax._io.splits import keyword
from mmjax._io.tables.grid import ROWS_ABOVE_HEADER, Header, Row, as_table, filled
from mmjax._io.tables.table import MARKERS, Cell, Marker, Table, Uncomputed, as_cell, check_cells
from mmjax._io.text import check_unpacked_size, seekable


def _sheet(path: Path, book: Any, wanted: str | None) -> Any:
    for sheet in book.worksheets:
        # Some programs write wrong ones, which would cut the table short.
        sheet.reset_dimensions()
    if wanted is not None:
        found = [sheet for sheet in book.worksheets if keyword(sheet.title) == keyword(wanted)]
    else:
        found = [sheet for sheet in book.worksheets if any(map(filled, sheet.iter_rows(values_only=True)))]
        found = [sheet for sheet in found if sheet.sheet_state == "visible"] or found or book.worksheets[:1]
    if len(found) != 1:
        names = ", ".join(repr(sheet.title) for sheet in book.worksheets)
        raise InputError(f"{path} has the sheets {names}. Choose one of them with --sheet (sheet=).")
    return found[0]


def _sheet_cell(value: Any) -> Cell:
    from openpyxl.utils.escape import unescape

    cell = as_cell(unescape(value).replace("\r\n", "\n") if isinstance(value, str) else value)
    return Marker(cell) if cell in MARKERS else cell


def _fill_hidden_values(sheet: Any, rows: list[Row]) -> None:
    """openpyxl's reader gives an empty cell for a formula that has no value, and under the top of a merged cell."""
    from openpyxl.utils import range_boundaries

    def put(row: int, column: int, cell: Cell) -> None:
        cells = rows[row - 1][1]
        cells.extend([None] * (column - len(cells)))
        cells[column - 1] = cell

    with sheet._get_source() as source:
        for _, node in ElementTree.iterparse(source):
            kind = node.tag.rpartition("}")[2]
            # A formula that gives an empty text has the type "str".
            if kind == "c" and node.find("{*}f") is not None and not node.findtext("{*}v") and node.get("t") != "str":
                column, row, _, _ = range_boundaries(node.get("r", "A1"))
                put(row, column, Uncomputed(f"={node.findtext('{*}f')}"))
            elif kind == "mergeCell":
                column, top, _, bottom = range_boundaries(node.get("ref", ""))
                if top <= len(rows) and column <= len(rows[top - 1][1]):
                    for row in range(top + 1, min(bottom, len(rows)) + 1):
                        # A row that has nothing else is only the lower part of a tall one.
                        if rows[row - 1][1]:
                            put(row, column, rows[top - 1][1][column - 1])
            elif kind == "row":
                node.clear()


def read_workbook(path: Path, sheet: str | None, header: Header) -> Table:
    import openpyxl

    rows: list[Row] = []
    with seekable(path, ".xlsx workbook") as file:
        check_unpacked_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        book, width = openpyxl.load_workbook(file, read_only=True, data_only=True), 1
        chosen = _sheet(path, book, sheet)
        for number, values in enumerate(chosen.iter_rows(values_only=True), 1):
            cells = list(map(_sheet_cell, values))
            while cells and cells[-1] is None:
                cells.pop()
            rows.append((number, cells))
            check_cells(path, number * (width := max(width, len(cells))))
        _fill_hidden_values(chosen, rows)
    early = [[], *(cells for _, cells in rows[:ROWS_ABOVE_HEADER])]
    found = [
        (evidence, -start)
        for start, (above, cells) in enumerate(itertools.pairwise(early))
        if (evidence := header.evidence(cells, above))
    ]
    # Without a known name, a title is a row with one cell above rows with more.
    wide = next((start for start, cells in enumerate(early[1:]) if filled(cells) > 1), 0)
    start = -max(found)[1] if found else 0 if header.is_one is False else wide
    return as_table(path, rows[start:], bool(found), header, unit="row", is_sheet=True)
