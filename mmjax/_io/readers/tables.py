"""A CSV file as people save it, or a data frame, as rows of cells under the names of their columns."""

import collections
import csv
import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NoReturn

from mmjax._data.columns import ROLES, Column, Columns
from mmjax._data.texts import is_missing
from mmjax._errors import MAX_LINE_CHARACTERS, MAX_TABLE_CELLS, InputError, check_limit
from mmjax._io.readers.text import Encoding, read_lines

SUFFIXES = (".csv", ".tsv")
_DELIMITERS = ",;\t|"
# The separator of a table with one column.
_NO_DELIMITER = "\x1f"
_QUOTES = ('"', "'")
_LINES_ABOVE_HEADER = 20
_LINES_TO_JUDGE = 200
_TOTALS = re.compile(r"((grand |sub)?totals?|sum):?[-+\d\s.,%]*", re.IGNORECASE)

# Its last line in the file, and its cells.
Row = tuple[int, list[str]]


def keyword(cell: str) -> str:
    """The name of a column or a split, however it was typed."""
    return unicodedata.normalize("NFKC", cell).casefold().strip().strip("#.:").strip()


@dataclasses.dataclass(frozen=True)
class Table:
    """`names` is the first row. Unless `is_named`, nothing has shown that it is a header and no document."""

    source: Path | str
    names: list[str]
    rows: list[Row]
    is_named: bool
    line: int = 0

    @property
    def folder(self) -> Path:
        return self.source.parent if isinstance(self.source, Path) else Path()

    def where(self, number: int) -> str:
        return f"{self.source}, {'line' if isinstance(self.source, Path) else 'row'} {number}"

    def without_header(self) -> "Table":
        return Table(self.source, [""] * len(self.names), [(self.line, self.names), *self.rows], False)

    def cells(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rows]

    def find(self, column: Column) -> list[int]:
        """By name, else by position from 1, or a range of positions such as 2-5. Empty if there is none."""
        if isinstance(column, str):
            for same in (str, keyword):
                if found := [index for index, name in enumerate(self.names) if name and same(name) == same(column)]:
                    if len(found) > 1:
                        self.refuse(f"has two columns named {column!r}", "Rename or remove one.")
                    return found
        ends = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", str(column))
        first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (0, 0)
        return list(range(first - 1, last)) if 1 <= first <= last <= len(self.names) else []

    def choose(self, role: str, given: Columns, stored: Columns) -> list[int]:
        """The columns that were given for a role, or else those that training had, if this table has them all."""
        for column in getattr(given, role):
            if not self.find(column):
                self.refuse(f"has no column {column!r}", f"Give {flag(role)} a name, or a position from 1.")
        found = [self.find(column) for column in getattr(given, role) or getattr(stored, role)]
        return list(itertools.chain(*found)) if all(found) else []

    def kept(self, columns: Iterable[int]) -> tuple[Column, ...]:
        """As a model keeps them."""
        names = [(self.names[index], index) for index in columns]
        return tuple(name if name and self.names.count(name) == 1 else index + 1 for name, index in names)

    def refuse(self, fault: str, remedy: str) -> NoReturn:
        first = self.names if any(self.names) or not self.rows else self.rows[0][1]
        listed = ", ".join(f"{index} {name[:30]!r}" for index, name in enumerate(first[:40], 1))
        raise InputError(f"{self.source} {fault}. Its columns are {listed}{', …' * (len(first) > 40)}. {remedy}")


def flag(role: str) -> str:
    return f"--{ROLES[role].replace('_', '-')} ({ROLES[role]}=)"


def _reader(lines: Iterable[str], delimiter: str, quote: str | None, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote, quoting=quoting, skipinitialspace=True, strict=strict
    )


def find_header(lines: Iterable[str], wanted: Collection[str], others: Collection[str]) -> tuple[int, str] | None:
    """The number and the delimiter of the early line that has a `wanted` name, and the most of all names."""
    candidates = [
        (len(names & {*wanted, *others}), len(names), -number, delimiter)
        for number, line in enumerate(itertools.islice(lines, _LINES_ABOVE_HEADER), 1)
        for delimiter in _DELIMITERS
        if (names := set(map(keyword, next(_reader([line[:100_000]], delimiter, '"', False), [])))) & set(wanted)
    ]
    best = max(candidates, key=lambda found: found[:3] if found[0] > 1 else (1, found[1] > 1, found[2]), default=None)
    return best and (-best[2], best[3])


def _shape(lines: list[str], may_have_title: bool) -> tuple[int, str]:
    """The first line and the delimiter that give the most rows of one width, which is at least two."""
    best: tuple[float, int, str] = (0.6, 1, _NO_DELIMITER)
    for delimiter, quote in itertools.product("\t,;|", (*_QUOTES, None)):
        reader = _reader(lines[:_LINES_TO_JUDGE], delimiter, quote, strict=False)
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
    reader, rows, size = _reader(itertools.islice(lines, start - 1, None), delimiter, quote), [], 0
    try:
        for cells in reader:
            check_limit(
                f"The number of cells in {path}", size := size + len(cells), MAX_TABLE_CELLS, "Use a count file."
            )
            if any(cell.strip().strip("`") for cell in cells):
                rows.append((start - 1 + reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start - 1 + reader.line_num}: {error}. Close the quotes, with nothing between them and "
            "the separator, or check whether the file is cut short."
        ) from None
    if (
        len(rows) > 1
        and len(rows[0][1]) > 1
        and all(len(cells) == len(rows[0][1]) + 1 and cells[-1] for _, cells in rows[1:])
    ):
        is_counts = all(re.fullmatch(r"[0-9.e+-]+", cell) for cell in rows[1][1][1:])
        rows[0][1][:0] = [""] * is_counts
    for number, cells in rows:
        if any(cells[len(rows[0][1]) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells under {len(rows[0][1])} columns. Put a cell that holds "
                f"{delimiter!r} in double quotes."
            )
    return rows


def _rows(path: Path, lines: list[str], start: int, delimiter: str) -> list[Row]:
    """With double quotes if that can be; else with single ones, or between tabs with none, if that fills each row."""

    def exactly(quote: str | None) -> list[Row]:
        try:
            rows = _parse(path, lines, start, delimiter, quote)
        except InputError:
            return []
        return rows if len({len(cells) for _, cells in rows}) == 1 else []

    unquoted = exactly(None) if delimiter in ("\t", _NO_DELIMITER) else []
    single = exactly("'") if any(line[:1] == "'" or f"{delimiter}'" in line for line in lines) else []
    try:
        rows = _parse(path, lines, start, delimiter, '"')
    except InputError:
        if unquoted or single:
            return unquoted or single
        raise
    if single and len({len(cells) for _, cells in rows}) > 1:
        return single
    # A stray quote has swallowed whole lines, each of which is a row by itself.
    return unquoted if delimiter == "\t" and len(unquoted) > len(rows) else rows


def read_table(
    path: Path, encoding: Encoding, header: bool | None, wanted: Collection[str] = (), others: Collection[str] = ()
) -> Table:
    """A header is known by a `wanted` name, and may stand under titles."""
    lines = list(read_lines(path, encoding))
    found = None if header is False else find_header(lines, wanted, others)
    rows = _rows(path, lines, *(found or _shape(lines, header is not False)))
    if not rows:
        raise InputError(f"{path} is empty. Give a row for each document.")
    # A separator at the end of each row makes no column.
    width = max(index for _, cells in rows for index, cell in enumerate(cells, 1) if cell)
    line, names, rows = rows[0][0], rows[0][1][:width], [(number, cells[:width]) for number, cells in rows[1:]]
    if found or header:
        # Joined files repeat it.
        rows = [row for row in rows if [cell.lower() for cell in row[1]] != [name.lower() for name in names]]
    rows = [(number, (cells + [""] * len(names))[: len(names)]) for number, cells in rows]
    if rows and _TOTALS.fullmatch(" ".join(rows[-1][1]).strip()):
        raise InputError(
            f"{path}, line {rows[-1][0]}: this looks like a spreadsheet's row of totals. Remove it, or move it up "
            "if it is a document."
        )
    table = Table(path, names, rows, bool(found or header), line)
    return table.without_header() if header is False else table


def frame_table(frame: Any) -> Table:
    """From a Narwhals frame. A list in a cell is a list of tags."""

    def cell(value: Any) -> str:
        if not isinstance(value, str | bytes) and hasattr(value, "__iter__"):
            return "".join(f"{tag};" for tag in value)
        return "" if is_missing(value) else str(value).strip()

    check_limit(
        "The number of cells in the data frame", len(frame) * len(frame.columns), MAX_TABLE_CELLS, "Use a matrix."
    )
    rows = [(number, list(map(cell, row))) for number, row in enumerate(frame.iter_rows())]
    return Table("The data frame", list(map(str, frame.columns)), rows, True)
