"""A CSV file as people save it: its separator, its quotes, and the line on which it starts."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mmjax._errors import MAX_LINE_CHARACTERS, MAX_TABLE_CELLS, InputError
from mmjax._io.tables.grid import ROWS_ABOVE_HEADER, Header, Row, as_table
from mmjax._io.tables.table import MARKERS, Marker, Table, check_cells, is_number
from mmjax._io.text import Encoding, all_lines, head, pieces

_DELIMITERS = ",;\t|"
# The separator of a table with one column.
_NO_DELIMITER = "\x1f"
_QUOTES = ('"', "'")
_LINES_TO_JUDGE = 200


def _reader(lines: Iterable[str], delimiter: str, quote: str | None, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote, quoting=quoting, skipinitialspace=True, strict=strict
    )


def find_header(lines: list[str], header: Header) -> tuple[int, str] | None:
    """The number and the delimiter of the early line that looks most like the header."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows: list[Any] = [
            next(_reader([line[:100_000]], delimiter, '"', False), []) for line in lines[:ROWS_ABOVE_HEADER]
        ]
        for number, (above, cells) in enumerate(zip([(), *rows], rows, strict=False), 1):
            if evidence := header.evidence(cells, above):
                candidates.append((evidence, -number, delimiter))
    best = max(candidates, key=lambda found: found[:2], default=None)
    return best and (-best[1], best[2])


def find_shape(lines: list[str], may_have_title: bool, last_resort: str = "") -> tuple[int, str]:
    """The first line and the delimiter that give the most rows of one width, which is at least two."""
    best: tuple[float, int, str] = (0.6, 1, _NO_DELIMITER)
    lines = lines[:_LINES_TO_JUDGE]
    # Where both fit, commas that all stand between digits are decimal marks.
    order = "\t,;|" if re.search(r"(?<![0-9]),|,(?![0-9])", "".join(lines)) else "\t;,|"
    for delimiter, quote in itertools.product(order + last_resort, (*_QUOTES, None)):
        reader = _reader(lines, delimiter, quote, strict=False)
        rows = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
        width, count = max(
            collections.Counter(len(cells) for _, cells in rows).items(), key=lambda x: x[::-1], default=(0, 0)
        )
        is_title = (
            may_have_title and sum(map(bool, cells)) == 1 and (width > 2 or len(cells) == 1) for _, cells in rows
        )
        titles = len(list(itertools.takewhile(bool, is_title)))
        # R leaves out the name of a first column that holds the rows' names.
        is_short = titles < len(rows) and len(rows[titles][1]) == width - 1
        if width > 1 and titles < len(rows) and (share := (count + is_short) / (len(rows) - titles)) > best[0]:
            best = share, rows[titles - 1][0] + 1 if titles else 1, delimiter
    return best[1:]


def _parse(path: Path, lines: list[str], start: int, delimiter: str, quote: str | None) -> list[Row]:
    reader, size = _reader(itertools.islice(lines, start - 1, None), delimiter, quote), 0
    rows: list[Row] = []
    try:
        for texts in reader:
            if (size := size + (len(texts) or 1)) > MAX_TABLE_CELLS:
                check_cells(path, size)
            end, cells = start - 1 + reader.line_num, [text.strip() or None for text in texts]
            if not MARKERS.isdisjoint(cells):
                written = "".join(lines[rows[-1][0] if rows else start - 1 : end])
                cells = [Marker(c) if c in MARKERS and f"{quote}{c}{quote}" not in written else c for c in cells]
            # A table that was pasted from a page may stand between fences.
            rows.append((end, [] if lines[end - 1].strip() in ("", "```", "```csv") and len(cells) < 2 else cells))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start - 1 + reader.line_num}: {error}. Close the quotes, with nothing between them and "
            "the separator, or check whether the file is cut short."
        ) from None
    full = [row for row in rows if any(row[1])]
    if len(full) > 1 and len(full[0][1]) > 1 and _has_row_names(full):
        full[0][1].insert(0, None)
    for number, cells in full:
        if any(cells[len(full[0][1]) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under {len(full[0][1])} columns. Put a cell that holds "
                f"{delimiter!r} in double quotes."
            )
    return rows


def _has_row_names(rows: list[Row]) -> bool:
    """As R writes them, with no name above them: beside numbers, or themselves counting from 1."""
    if not all(len(cells) == len(rows[0][1]) + 1 and cells[-1] for _, cells in rows[1:]):
        return False
    are_numbered = [cells[0] for _, cells in rows[1:]] == list(map(str, range(1, len(rows))))
    return (are_numbered and len(rows) > 2) or all(map(is_number, rows[1][1][1:]))


def _widths(rows: list[Row]) -> list[int]:
    return [len(cells) for _, cells in rows if any(cells)]


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> list[Row]:
    """With double quotes if that can be; else with single ones, or between tabs with none, if that fills each row."""

    def exactly(quote: str | None) -> list[Row]:
        try:
            rows = _parse(path, lines, start, delimiter, quote)
        except InputError:
            return []
        return rows if len(set(_widths(rows))) == 1 else []

    has_quotes = delimiter in ("\t", _NO_DELIMITER) and any('"' in line for line in lines)
    unquoted = exactly(None) if has_quotes else []
    single = exactly("'") if any(line[:1] == "'" or f"{delimiter}'" in line for line in lines) else []
    try:
        rows = _parse(path, lines, start, delimiter, '"')
    except InputError:
        if unquoted or single:
            return unquoted or single
        raise
    if single and len(set(_widths(rows))) > 1:
        return single
    # A stray quote has swallowed whole lines, each of which is a row by itself.
    return unquoted if delimiter == "\t" and len(unquoted) > len(rows) else rows


def _check_size(path: Path, delimiter: str) -> None:
    """Counts the ends of cells outside double quotes, so that a table past the limit takes no memory."""
    cells, is_quoted = 0, False
    for piece in pieces(path):
        parts = piece.split(b'"')
        outside = b"".join(parts[is_quoted::2])
        is_quoted ^= len(parts) % 2 == 0
        check_cells(path, cells := cells + outside.count(b"\n") + outside.count(delimiter.encode()))


def read_csv(path: Path, encoding: Encoding, header: Header, last_resort: str = "") -> Table:
    """`last_resort` is a further delimiter to try."""
    first_lines = head(path, encoding, _LINES_TO_JUDGE)
    found = find_header(first_lines, header)
    start, delimiter = found or find_shape(first_lines, header.is_one is not False, last_resort)
    _check_size(path, delimiter)
    rows = _rows(path, all_lines(path, encoding), start, delimiter)
    return as_table(path, rows, bool(found), header, separator=delimiter)
