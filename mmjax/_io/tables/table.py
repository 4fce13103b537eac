"""A table whose columns have types. Every format of tables gives one, and nothing later asks which it was."""

import collections
import dataclasses
import datetime
import decimal
import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np

from mmjax._data.columns import ONE_COLUMN, ROLES, Choice, Columns, is_missing
from mmjax._errors import MAX_TABLE_CELLS, InputError, check_limit
from mmjax._io.splits import keyword
from mmjax._io.tables.numbers import is_no_number, readings

# None is an empty cell. A tuple is a list, and a frozenset has the items of a mapping.
Cell = str | int | float | bool | tuple[Any, ...] | frozenset[Any] | None
# What R, pandas, spreadsheets and databases write for a missing value.
MARKERS = frozenset({"NA", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", r"\N"})
TRUTH = {"true": True, "false": False}


class Marker(str):
    """One of the `MARKERS`, which stood without quotes in a format that has no null."""


class Uncomputed(str):
    """A workbook's formula that was saved without its value."""


def as_cell(value: Any) -> Cell:
    """From a value of a format that has types."""
    if isinstance(value, str):
        return str(value).strip() or None
    if isinstance(value, np.generic | np.ndarray):
        return as_cell(value.tolist())
    if is_missing(value):
        return None
    if isinstance(value, int | float):
        return value
    if isinstance(value, dict):
        return frozenset((key, as_cell(item)) for key, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return tuple(map(as_cell, value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, bytes):
        return as_cell(value.decode(errors="backslashreplace"))
    return float(value) if isinstance(value, decimal.Decimal) else str(value)


def spelled(cell: Cell) -> str:
    """As text. The items of a list are joined, and a whole number has no point."""
    if isinstance(cell, tuple):
        return " ".join(map(spelled, cell))
    return "" if cell is None else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_number(cell: Cell) -> bool:
    return bool(readings(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def check_cells(source: Path | str, count: int) -> None:
    check_limit(f"The number of cells in {source}", count, MAX_TABLE_CELLS, "Use a count file or a matrix.")


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """`value_names` are what the file calls the numbers from 0. A column that `is_index` labels a frame's rows."""

    name: str
    cells: Sequence[Cell]
    value_names: tuple[str, ...] = ()
    is_index: bool = False

    def with_cells(self, cells: Sequence[Cell]) -> "Column":
        return dataclasses.replace(self, cells=cells)

    @functools.cached_property
    def values(self) -> collections.Counter[Any]:
        """How often each stands, leaving out those that say "none"."""
        found = collections.Counter(self.cells)
        for cell in [cell for cell in found if cell is None or (isinstance(cell, str) and is_no_number(cell))]:
            del found[cell]
        return found

    @functools.cached_property
    def kind(self) -> Literal["empty", "lists", "flags", "numbers", "texts"]:
        """Most cells decide between numbers and texts, so that one slip is an error and does not change the type."""
        if not self.values:
            return "empty"
        if any(isinstance(cell, tuple | frozenset) for cell in self.values):
            return "lists"
        if all(isinstance(cell, bool | str) and str(cell).lower() in TRUTH for cell in self.values):
            return "flags"
        numbers = sum(count for cell, count in self.values.items() if is_number(cell))
        return "numbers" if 2 * numbers > self.values.total() else "texts"

    @property
    def is_unique(self) -> bool:
        return len(self.values) == len(self.cells)

    def texts(self) -> list[str]:
        return ["" if isinstance(cell, Marker) else spelled(cell) for cell in self.cells]


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length.

    Attributes:
        lines: Each row's place in the source, counted in `unit`.
        has_types: Whether a string is a text for certain. In CSV and in a sheet it may spell a number.
        header: The first row and its line, while nothing has shown whether it names the columns or is a document.
        separator: That of a CSV file.
        files: Each row's own, if the table was joined from several.
    """

    source: Path | str
    columns: list[Column]
    lines: Sequence[int]
    unit: str = "line"
    has_types: bool = False
    header: tuple[int, Sequence[Cell]] | None = None
    separator: str | None = None
    files: Sequence[Path] = ()
    is_sheet: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    @functools.cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def folder(self) -> Path:
        return self.source.parent if isinstance(self.source, Path) else Path()

    def folder_of(self, row: int) -> Path:
        return self.files[row].parent if self.files else self.folder

    def where(self, row: int) -> str:
        return f"{self.files[row] if self.files else self.source}, {self.unit} {self.lines[row]}"

    def title(self, columns: Iterable[int]) -> str:
        names = [self.names[column] or f"column {column + 1}" for column in columns]
        return " and ".join(names) if len(names) < 4 else f"the {len(names):,} columns {names[0]} to {names[-1]}"

    def without_header(self) -> "Table":
        assert self.header is not None
        line, first = self.header
        columns = [Column("", [cell, *column.cells]) for cell, column in zip(first, self.columns, strict=True)]
        return dataclasses.replace(self, columns=columns, lines=[line, *self.lines], header=None)

    def at(self, rows: Sequence[int]) -> "Table":
        columns = [column.with_cells([column.cells[row] for row in rows]) for column in self.columns]
        files = [self.files[row] for row in rows] if self.files else ()
        return dataclasses.replace(self, columns=columns, lines=[self.lines[row] for row in rows], files=files)

    def with_column(self, index: int, cells: Sequence[Cell]) -> "Table":
        columns = [*self.columns[:index], self.columns[index].with_cells(cells), *self.columns[index + 1 :]]
        return dataclasses.replace(self, columns=columns)

    def find(self, column: Choice) -> list[int]:
        """By name, else by position from 1, a range such as 2-5, or a list of those. Empty if one is missing."""
        if isinstance(column, str):
            for same in (str, keyword):
                if found := [index for index, name in enumerate(self.names) if name and same(name) == same(column)]:
                    if len(found) > 1:
                        self.refuse(f"has two columns named {column!r}", "Rename or remove one.")
                    return found
        if isinstance(column, str) and "," in column:
            each = [self.find(part.strip()) for part in column.split(",")]
            return list(itertools.chain(*each)) if all(each) else []
        ends = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", str(column))
        first, last = (int(ends[1]), int(ends[2] or ends[1])) if ends else (0, 0)
        return list(range(first - 1, last)) if 1 <= first <= last <= len(self.names) else []

    def choose(self, role: str, given: Columns, stored: Columns | None = None) -> list[int]:
        """The columns that were given for a role, or else those that training had, if this table has them all."""
        for column in getattr(given, role):
            if not self.find(column) or (role in ONE_COLUMN and len(self.find(column)) > 1):
                self.refuse(f"has no column {column!r}", f"Give {flag(role)} a name, or a position from 1.")
        found = [self.find(column) for column in getattr(given, role) or getattr(stored, role, ())]
        return list(itertools.chain(*found)) if all(found) else []

    def kept(self, columns: Iterable[int]) -> tuple[Choice, ...]:
        """As a model keeps them."""
        names = [(self.names[index], index) for index in columns]
        return tuple(name if name and self.names.count(name) == 1 else index + 1 for name, index in names)

    def refuse(self, fault: str, remedy: str) -> NoReturn:
        first = self.names if any(self.names) or not len(self) else [spelled(each.cells[0]) for each in self.columns]
        listed = ", ".join(f"{index} {name[:30]!r}" for index, name in enumerate(first[:40], 1))
        raise InputError(f"{self.source} {fault}. Its columns are {listed}{', …' * (len(first) > 40)}. {remedy}")

    def refuse_cell(self, columns: Sequence[int], cells: Iterable[Cell], fault: str) -> NoReturn:
        """Names the first place of any of these cells."""
        bad = set(cells)
        row, column = min(
            (next((row for row, cell in enumerate(self.columns[column].cells) if cell in bad), len(self)), column)
            for column in columns
        )
        text = spelled(self.columns[column].cells[row])
        place = self.where(row)
        if self.is_sheet:
            from openpyxl.utils import get_column_letter

            place += f" (cell {get_column_letter(column + 1)}{self.lines[row]})"
        raise InputError(f"{place}: {text[:40]!r} in column {self.kept([column])[0]!r} {fault}")

    def refuse_uncomputed(self, columns: Sequence[int]) -> None:
        if found := [cell for index in columns for cell in self.columns[index].values if isinstance(cell, Uncomputed)]:
            self.refuse_cell(columns, found, "is a formula without a value. Open the workbook and save it again.")

    def _decimal_mark(self, columns: Sequence[int], texts: Iterable[str], given: str | None, stored: str | None) -> str:
        found = {text: readings(text) for text in texts}
        if bad := [text for text, values in found.items() if not values or (given and given not in values)]:
            self.refuse_cell(columns, bad, f"is no number. Write it like -1234{given or '.'}5, or leave it empty.")
        only = {mark: [text for text, values in found.items() if list(values) == [mark]] for mark in ".,"}
        if all(only.values()):
            rare, common = sorted(only.values(), key=len)
            self.refuse_cell(columns, rare, f"has another decimal mark than {common[0]!r}. Use one throughout.")
        mark = given or next((mark for mark, texts in only.items() if texts), stored)
        # A point may group thousands between semicolons, and in a cell of text where numbers have a type of their own.
        doubtful = [
            text
            for text, values in found.items()
            if len(set(values.values())) > 1 and ("," in text or self.separator == ";" or self.has_types)
        ]
        if mark is None and doubtful:
            fault = "may have three decimals, or thousands. Name the decimal mark with --decimal (decimal=)."
            self.refuse_cell(columns, doubtful, fault)
        return mark or "."

    def numbers(self, columns: Sequence[int], given: Columns, stored: Columns, empty: float = math.nan) -> np.ndarray:
        """Rows × columns, under one decimal mark. A cell that says "none" is NaN."""
        value: dict[Cell, float] = {None: empty}
        texts: set[str] = set()
        for column in (self.columns[index] for index in columns):
            if column.kind == "lists":
                self.refuse_cell(columns, [c for c in column.values if not is_number(c)], "is no single number.")
            if column.kind == "flags":
                value |= {cell: TRUTH[str(cell).lower()] for cell in column.values}
            else:
                texts.update(cell for cell in column.values if isinstance(cell, str))
        mark = self._decimal_mark(columns, texts, given.decimal, stored.decimal)
        value |= {text: readings(text)[mark] for text in texts}
        array = np.empty((len(self), len(columns)))
        for place, index in enumerate(columns):
            cells: Any = self.columns[index].cells
            array[:, place] = [value.get(cell, math.nan if isinstance(cell, str) else cell) for cell in cells]
        return array


def flag(role: str) -> str:
    return f"--{ROLES[role].replace('_', '-')} ({ROLES[role]}=)"
