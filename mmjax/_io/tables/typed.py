"""The formats of tables whose cells have types: frames, Parquet, JSON, workbooks, and fastText's lines."""

import contextlib
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from mmjax._errors import MAX_LINE_CHARACTERS, MAX_TABLE_BYTES, InputError, check_limit
from mmjax._io.splits import keyword
from mmjax._io.tables.grid import ROWS_ABOVE_HEADER, Header, Row, as_table, filled
from mmjax._io.tables.table import MARKERS, Cell, Column, Marker, Table, as_cell, check_cells
from mmjax._io.text import Encoding, all_lines, check_unpacked_size, open_bytes, reading

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_ROWS_AT_ONCE = 256


def _table(source: Path | str, columns: Iterable[tuple[Any, Iterable[Any]]], lines: Sequence[int], unit: str) -> Table:
    typed = [Column(str(name).strip(), list(map(as_cell, cells))) for name, cells in columns]
    longest = max((len(cell) for column in typed for cell in column.cells if isinstance(cell, str)), default=0)
    check_limit(f"The number of characters in a cell of {source}", longest, MAX_LINE_CHARACTERS, "Split that text.")
    if not typed:
        raise InputError(f"{source} is empty. Give a row for each document.")
    return Table(source, typed, lines, unit, has_types=True)


def frame_table(frame: Any, source: Path | str = "The data frame") -> Table:
    """From a Narwhals frame."""
    check_cells(source, len(frame) * len(frame.columns))
    return _table(source, frame.to_dict(as_series=False).items(), range(len(frame)), "row")


@contextlib.contextmanager
def _seekable(path: Path, what: str) -> Iterator[IO[bytes]]:
    with reading(path, what), open_bytes(path) as file:
        if isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO):
            yield file
            return
        unpacked = io.BytesIO()
        while piece := file.read(2**24):
            unpacked.write(piece)
            check_unpacked_size(path, unpacked.tell())
        yield unpacked


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with _seekable(path, "Parquet file") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        about, names, size = parquet.metadata, parquet.schema_arrow.names, 0
        chunks = [about.row_group(n).column(c) for n in range(about.num_row_groups) for c in range(about.num_columns)]
        check_cells(path, max(about.num_rows * len(names), sum(chunk.num_values for chunk in chunks)))
        check_unpacked_size(path, sum(chunk.total_uncompressed_size for chunk in chunks))
        columns: list[list[Any]] = [[] for _ in names]
        # A value that is stored once may stand in every row, so the size is also counted as it comes.
        for batch in parquet.iter_batches(_ROWS_AT_ONCE):
            check_unpacked_size(path, size := size + batch.nbytes)
            for cells, column in zip(columns, batch.columns, strict=True):
                cells += column.to_pylist()
    return _table(path, zip(names, columns, strict=True), range(1, about.num_rows + 1), "row")


def _json(path: Path, text: str, line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        place = line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{path}, line {place}: this is not JSON ({getattr(error, 'msg', error)!s:.100}). Mend it, or check "
            "whether the file is cut short."
        ) from None


def _records(path: Path, records: Sequence[Any], lines: Sequence[int], unit: str) -> Table:
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, Mapping):
            raise InputError(f'{path}, {unit} {line}: this is no record. Write each like {{"text": …, "label": …}}.')
    names = dict.fromkeys(name for record in records for name in record)
    check_cells(path, len(records) * len(names))
    with reading(path, "JSON file"):
        return _table(path, ((name, [record.get(name) for record in records]) for name in names), lines, unit)


def read_json(path: Path, encoding: Encoding) -> Table | Mapping[str, Any]:
    """JSON Lines or an array of records, under either suffix. Any other object is returned as it is."""
    lines = all_lines(path, encoding, MAX_TABLE_BYTES)
    numbered = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    first = next(iter(numbered.values()), "{}").strip()
    if first[0] == "{" and first[-1] == "}" and len(numbered) != 1:
        return _records(path, [_json(path, line.strip(), n) for n, line in numbered.items()], list(numbered), "line")
    tree = _json(path, "".join(lines))
    if isinstance(tree, list):
        return _records(path, tree, range(1, len(tree) + 1), "record")
    is_whole = isinstance(tree, dict) and all(isinstance(value, list | dict) for value in tree.values())
    return tree if is_whole or (isinstance(tree, dict) and "images" in tree) else _records(path, [tree], [1], "line")


def read_fasttext(path: Path, encoding: Encoding) -> Table:
    lines = {number: line for number, line in enumerate(all_lines(path, encoding), 1) if line.strip()}
    texts = [FASTTEXT_LABEL.sub("", line) for line in lines.values()]
    labels = [[label.rstrip(",") for label in FASTTEXT_LABEL.findall(line)] or None for line in lines.values()]
    table = _table(path, [("text", texts), ("label", labels)], list(lines), "line")
    return Table(path, table.columns, table.lines)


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


def read_workbook(path: Path, sheet: str | None, header: Header) -> Table:
    import openpyxl

    rows: list[Row] = []
    with _seekable(path, ".xlsx workbook") as file, warnings.catch_warnings():
        # They are about styles and extensions, which a table does not need.
        warnings.simplefilter("ignore", UserWarning)
        check_unpacked_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        book, width = openpyxl.load_workbook(file, read_only=True, data_only=True), 1
        for number, values in enumerate(_sheet(path, book, sheet).iter_rows(values_only=True), 1):
            cells = list(map(_sheet_cell, values))
            while cells and cells[-1] is None:
                cells.pop()
            rows.append((number, cells))
            check_cells(path, number * (width := max(width, len(cells))))
    early = [[], *(cells for _, cells in rows[:ROWS_ABOVE_HEADER])]
    found = [
        (evidence, -start)
        for start, (above, cells) in enumerate(itertools.pairwise(early))
        if (evidence := header.evidence(cells, above))
    ]
    # Without a known name, a title is a row with one cell above rows with more.
    wide = next((start for start, cells in enumerate(early[1:]) if filled(cells) > 1), 0)
    start = -max(found)[1] if found else 0 if header.is_one is False else wide
    return as_table(path, rows[start:], bool(found), header, unit="row")
