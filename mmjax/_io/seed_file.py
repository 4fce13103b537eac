"""A file of seed words: `class: word, word` on each line, or a table whose header says which column is which."""

import csv
import re
from pathlib import Path
from typing import NoReturn

from mmjax._data.labels import Label, labels_as_written
from mmjax._errors import InputError
from mmjax._io.text import DETECTED, Encoding, read_list

_SEPARATORS = re.compile(r"[,;\t|，、；]")
_CLASS_HEADER = re.compile(r"(class|label|category|topic|theme|name)(e?s|[ _]?name)?", re.IGNORECASE)
_WORD_HEADER = re.compile(r"((seed|key)?[ _]?(word|seed|term|phrase)s?[ _]?\d*,? ?)+", re.IGNORECASE)
# Signs of another notation, such as JSON, YAML, a list with bullets or `class = word`.
_FOREIGN = re.compile(r"""[][{}=":：→]|^[#'*]|->|(^|\s)[-–—•/](\s|$)""")

# A class and its words.
Entry = tuple[str, list[str]]


def _refuse(path: Path, fault: str) -> NoReturn:
    raise InputError(f"{path} {fault}. Write each line as a class, a colon and its words: `sport: hockey, home run`.")


def _cells(text: str, separator: str | None = None) -> list[str]:
    """Cut at any of the separators, or else at the one given. Double quotes keep a cell together."""
    text = text if separator else _SEPARATORS.sub(",", text)
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator or ",", skipinitialspace=True), [])]


def _with_colons(path: Path, lines: list[str]) -> list[Entry]:
    """Words are parted by commas if any line has one, and else by spaces."""
    pairs = [re.split(r"[:：]\s" if re.search(r"[:：]\s", line) else "[:：]", line, maxsplit=1) for line in lines]
    for pair in (pair for pair in pairs if len(pair) == 1):
        _refuse(path, f"has no colon in the line {pair[0][:80]!r}")
    separator = None if any(_SEPARATORS.search(words.strip()) for _, words in pairs) else " "
    return [(name.strip().strip('"'), _cells(words.strip(), separator)) for name, words in pairs]


def _as_table(path: Path, lines: list[str]) -> list[Entry]:
    """Without a header, a class in each row looks like a class above each column, unless the rows show otherwise."""
    has_cells = any(map(_SEPARATORS.search, lines))
    first, *others = rows = [_cells(line, None if has_cells else " ") for line in lines]
    is_class = [bool(_CLASS_HEADER.fullmatch(cell)) for cell in first]
    if sum(is_class) == 1 and sum(bool(_WORD_HEADER.fullmatch(cell)) for cell in first) == len(first) - 1 > 0:
        column = is_class.index(True)
        if column and any(len(row) != len(first) for row in others):
            _refuse(path, "has rows that do not fit its header")
        rows = [[row[column], *row[:column], *row[column + 1 :]] for row in others]
    elif has_cells and others:
        has_repeats, is_ragged = len({row[0] for row in rows}) < len(rows), len(first) < max(map(len, rows))
        if any(is_class) or not (has_repeats or is_ragged):
            _refuse(path, "does not say which of its cells are the classes")
    return [(name, [word for cell in cells for word in _SEPARATORS.split(cell)]) for name, *cells in rows]


def read_seed_words(path: Path, encoding: Encoding = DETECTED) -> dict[Label | None, list[str]]:
    """A # starts a comment at the start of a line, or between spaces."""
    written = (line.replace("\xa0", " ") for line in read_list(path, verbatim=True, encoding=encoding))
    lines = [re.sub(r"""^"?#.*|\s#(\s.*|$)""", "", line).rstrip(",;\t ") for line in written]
    # A spreadsheet quotes a whole line that holds commas.
    lines = [cells[0] if len(cells := _cells(line, ",")) == 1 else line for line in lines if line]
    has_colons = any(re.search("[:：]", line) for line in lines)
    entries = (_with_colons if has_colons else _as_table)(path, lines) if lines else []
    if has_colons and _CLASS_HEADER.fullmatch(entries[0][0]) and _WORD_HEADER.fullmatch(" ".join(entries[0][1])):
        del entries[0]
    found: dict[Label | None, list[str]] = {}
    for label, (name, cells) in zip(labels_as_written([name for name, _ in entries]), entries, strict=True):
        words = [word.strip() for word in cells if word.strip()]
        if not name or not words:
            _refuse(path, f"has no word for {name[:80]!r}" if name else f"has no class for {words}")
        for odd in filter(_FOREIGN.search, [name.replace(":", ""), *words]):
            _refuse(path, f"has {odd[:80]!r}, which is no plain class or word")
        found.setdefault(label, []).extend(words)
    if not found:
        _refuse(path, "has no seed words")
    return found
