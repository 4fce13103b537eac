"""The worksheet that `mmjax audit` writes, read back once somebody has typed labels or tags into it."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmjax._data.columns import Columns
from mmjax._data.labels import Label, canonical, identity, labels_as_written
from mmjax._data.texts import excerpt
from mmjax._errors import InputError
from mmjax._io.request import Request
from mmjax._io.tables.label_files import read_side_table
from mmjax._io.tables.opening import table_format
from mmjax._io.tables.responses import Responses
from mmjax._io.text import Encoding, head

# The column that is typed into, by what the model predicts.
TYPED = {"labels": "label", "tags": "tags"}
COLUMNS = ("task", "input", *TYPED.values(), "given", "suggested", "margin", "runner_up", "evidence", "text")
NO_TAGS, _NO_LABEL = "none", "?"
CHARACTERS_OF_TEXT = 1_000
_LETTERS_TO_COMPARE = 40
# What keeps a spreadsheet from running a cell as a formula.
_ESCAPE = re.compile(r"^'(?=[=+\-@])")

Row = dict[str, str]


def _letters(text: str) -> str:
    """What a text keeps in whatever code page a spreadsheet saves it."""
    return re.sub(r"[^0-9A-Za-z]", "", text)[:_LETTERS_TO_COMPARE]


@dataclasses.dataclass(frozen=True)
class Worksheet:
    """A cell counts as typed if it differs from `given`, which has what the data said when the row was written."""

    path: Path
    response: str
    rows: list[Row]

    def is_typed(self, row: Row) -> bool:
        cell = row[TYPED[self.response]]
        return bool(cell) and identity(cell) != identity(row.get("given", ""))

    def to_keep(self) -> list[Row]:
        """The rows with a typed cell, or with anything in a column of the user's own."""
        return [row for row in self.rows if self.is_typed(row) or any(row[name] for name in row.keys() - COLUMNS)]

    def _typed_by_place(self, names: Sequence[str], texts: Sequence[str] | None) -> dict[int, str]:
        places, found = {name: place for place, name in enumerate(names)}, dict[int, str]()
        for row in filter(self.is_typed, self.rows):
            place, cell = places.get(row["input"]), row[TYPED[self.response]]
            theirs = _letters(row.get("text", ""))
            if place is None or (texts and theirs and theirs != _letters(excerpt(texts[place], CHARACTERS_OF_TEXT))):
                raise InputError(
                    f"The input {row['input']!r} of {self.path} is {'not' if place is None else 'another text'} in "
                    "this data. Give the same data, in the same order and with the same options, as the audit had."
                )
            if found.setdefault(place, cell) != cell:
                raise InputError(f"{self.path} has the input {row['input']!r} twice, and differently. Remove one.")
        return found

    def _spellings(self, typed: set[str], known: set[Label]) -> dict[str, Label | None]:
        """A typed name is the data's own where it has one."""
        own = {identity(str(name)): name for name in known} | {str(name): name for name in known}
        texts = sorted(typed)
        new = dict(zip(texts, labels_as_written(texts, list(known)), strict=True))
        found = {text: own.get(str(canonical(text)), own.get(identity(text), new[text])) for text in texts}
        by_case = {str(name).casefold(): name for name in known}
        for name in (name for name in found.values() if name is not None and name not in known):
            if (other := by_case.setdefault(str(name).casefold(), name)) != name:
                raise InputError(f"{self.path} has {name!r}, and there is {other!r} too. Spell them alike.")
        return found

    def joined(self, values: dict[str, Any], names: Sequence[str], texts: Sequence[str] | None = None) -> Responses:
        """The data's own labels or tags in `values`, with the typed ones in their places."""
        typed, own = self._typed_by_place(names, texts), values.get(self.response)
        column: list[Any] = [None] * len(names) if own is None else list(own)
        is_tags = self.response == "tags"
        parts = {place: re.split(r"\s*;\s*", cell.strip("; ")) if is_tags else [cell] for place, cell in typed.items()}
        known = {name for entry in column if entry is not None for name in (entry if is_tags else [entry])}
        marks = {_NO_LABEL} | ({NO_TAGS} - known if is_tags else set())
        spelled = self._spellings({text for each in parts.values() for text in each} - marks, known)
        for place, each in parts.items():
            found = [spelled[text] for text in each if text not in marks]
            column[place] = None if each == [_NO_LABEL] else found if is_tags else found[0]
        source = f"{self.path.name} ({len(typed):,} typed)" + ("" if not known else " and the data")
        return Responses({self.response: column}, {self.response: source})


def read_worksheet(path: Path | None, encoding: str | None = None) -> Worksheet | None:
    """None for any other file."""
    if path is None or not path.is_file():
        return None
    request = Request((path,), given=Columns(encoding=encoding))
    if (table_format(path) or "csv") == "csv" and "suggested" not in "".join(head(path, Encoding(encoding), 2)):
        return None
    table = read_side_table(path, request, False)
    if table is None or not {"task", "input", "suggested"} <= set(table.names):
        return None
    response = next((response for response, column in TYPED.items() if column in table.names), None)
    if response is None:
        raise InputError(f"{path} is a worksheet without a column named label or tags. Name it so again.")
    cells = zip(*([_ESCAPE.sub("", text) for text in column.texts()] for column in table.columns), strict=True)
    return Worksheet(path, response, [dict(zip(table.names, row, strict=True)) for row in cells])
