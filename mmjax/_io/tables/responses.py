"""The labels, tags and targets that a table's columns hold."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from mmjax._data.columns import Columns
from mmjax._data.labels import Label, are_flags, canonical, identity, labels_as_written, settled_labels
from mmjax._data.summary import about_missing
from mmjax._errors import InputError, warn
from mmjax._io.request import Request
from mmjax._io.splits import keyword
from mmjax._io.tables.numbers import is_amount, is_no_number, readings
from mmjax._io.tables.roles import NAMES, Roles
from mmjax._io.tables.table import Cell, Column, Marker, Table, flag, is_number, spelled
from mmjax._io.tables.tags import as_list, split_tags

FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "x"), True) | dict.fromkeys(("0", "0.0", "false", "no", ""), False)
_SPREADSHEET_ERROR = re.compile(r"#((REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!|NAME\?)")
# What Prodigy's annotators say of a suggested label.
_VERDICTS = {"accept", "reject", "ignore"}
# Whole numbers under "target" are classes, unless there are more than the first of these, or more than the second
# and most of them stand once.
_MOST_CLASSES, _FEW_VALUES = 100, 20


class Responses(NamedTuple):
    """A list for each of "labels", "tags", "targets", "features", "covariates" and "rows", and its source."""

    values: dict[str, list[Any]]
    sources: dict[str, str]

    def __or__(self, other: "Responses") -> "Responses":
        return Responses(self.values | other.values, self.sources | other.sources)

    def from_source(self, source: str) -> "Responses":
        return Responses(self.values, self.sources | dict.fromkeys(self.values, source))

    def at(self, rows: Iterable[int | None]) -> "Responses":
        """None stands for a document that the table lacks."""
        rows = list(rows)
        picked = {name: [None if row is None else each[row] for row in rows] for name, each in self.values.items()}
        return Responses(picked, self.sources)


def _typed(table: Table, cells: Iterable[Cell], known: Sequence[Label], by_value: bool) -> Callable[[Cell], Any]:
    """From a cell to its label. `by_value` is for the formats whose labels are numbers, in any spelling."""
    distinct = set(cells)
    if any(isinstance(cell, tuple | frozenset) for cell in distinct):
        raise InputError(f"{table.source} has a list or a record where one label or tag should be. Flatten it.")
    has_one_type = table.has_types and len({isinstance(cell, str) for cell in distinct}) < 2
    if has_one_type and not any(isinstance(label, str) for label in known):
        return canonical
    texts = sorted(set(map(spelled, distinct)))
    numbers = list(map(identity, texts))
    are_numbers = by_value and not any(isinstance(number, str) for number in numbers)
    labels = dict(zip(texts, numbers if are_numbers else labels_as_written(texts, known), strict=True))
    return lambda cell: labels[spelled(cell)]


def warn_of_doubtful(names: set[Any], what: str) -> None:
    texts = sorted(name for name in names if isinstance(name, str))
    for text, separator in itertools.product(texts, "#;|,+&/"):
        if len(parts := [part.strip() for part in text.split(separator)]) > 1 and names.issuperset(parts):
            warn(
                f"Taking {text!r} in {what} for one name, though its parts stand alone too. If they are tags, give "
                f"{flag('tags')} and --tag-separator {separator!r} (tag_separator=)."
            )
            break
    folded: dict[str, str] = {}
    if clash := next((text for text in texts if folded.setdefault(text.casefold(), text) != text), None):
        warn(f"{what} has both {folded[clash.casefold()]!r} and {clash!r}, which count apart. Spell one name alike.")


def _labels(table: Table, column: Column, request: Request, by_value: bool) -> list[Label | None]:
    known, what = request.expected.classes, f"{column.name or 'the labels'} of {table.source}"
    among_numbers = bool(column.values) and all(map(is_number, column.values)) and not table.has_types

    def is_none(cell: Cell) -> bool:
        if isinstance(cell, str) and (isinstance(cell, Marker) or (among_numbers and is_no_number(cell))):
            return cell not in known
        return cell in (None, "?")

    cells = [None if is_none(cell) else cell for cell in column.cells]
    if not among_numbers and (marker := next((c for c in column.cells if isinstance(c, Marker) and is_none(c)), None)):
        warn(f"Taking {marker} in {what} for no label. If it is a class, put it in double quotes or rename it.")
    label = _typed(table, (cell for cell in cells if cell is not None), known, by_value)
    labels = settled_labels((None if cell is None else label(cell) for cell in cells), known, table.source)
    warn_of_doubtful(set(labels) - {None}, what)
    return labels


def _listed_tags(table: Table, column: Column, request: Request, by_value: bool) -> list[Any]:
    rows = split_tags(column.cells, table.source, request.given.tag_separator or request.stored.tag_separator)
    if not any(rows) and not any(as_list(cell) == () for cell in column.values):
        return [None] * len(rows)
    if are_flags([row and [identity(spelled(tag)) for tag in row] for row in rows]):
        return [row and tuple(bool(identity(spelled(tag))) for tag in row) for row in rows]
    tag = _typed(table, (tag for row in rows for tag in row or ()), request.expected.tags, by_value)
    found = [None if row is None else tuple(map(tag, row)) for row in rows]
    warn_of_doubtful({tag for row in found for tag in row or ()}, f"{column.name or 'the tags'} of {table.source}")
    return found


def _tags(table: Table, columns: list[int], request: Request, by_value: bool) -> list[Any]:
    """From a column that lists them, or from a 0/1 column for each."""
    chosen = [table.columns[index] for index in columns]
    wrong = {
        cell
        for column in chosen
        for cell in set(column.cells)
        if isinstance(cell, tuple) or (spelled(cell).lower() not in (*FLAGS, "?") and not isinstance(cell, Marker))
    }
    is_flagged = request.given.tags or request.stored.tags
    if len(chosen) == 1 and (wrong or not is_flagged or keyword(chosen[0].name) in NAMES["tags"]):
        return _listed_tags(table, chosen[0], request, by_value)
    if wrong:
        table.refuse_cell(columns, wrong, "does not say whether the tag is there. Write 1, 0, or ? for not known.")
    names = labels_as_written([table.names[index] or str(index + 1) for index in columns], request.expected.tags)
    rows = list(zip(*([spelled(cell).lower() for cell in column.cells] for column in chosen), strict=True))
    # Where absent tags are written as 0, a row of blanks has not been filled in. Among ticks it has no tags.
    writes_absence = any(text and FLAGS.get(text) is False for row in rows for text in row)
    flags = ([FLAGS.get(text) for text in row] if any(row) or not writes_absence else [None] for row in rows)
    return [None if None in row else tuple(itertools.compress(names, row)) for row in flags]


def _are_quantities(column: Column, may_be_whole: bool) -> bool:
    """Whether a column that may hold classes or numbers to predict holds the latter."""
    amounts = [cell for cell in column.values if isinstance(cell, str) and not is_number(cell) and is_amount(cell)]
    numbers = [cell for cell in column.values if is_number(cell)]
    if 2 * (len(numbers) + len(amounts)) < len(column.values):
        return False
    values = ((readings(cell).values() if isinstance(cell, str) else [cell]) for cell in numbers)
    if amounts or any(value % 1 for each in values for value in each):
        return True
    is_many = len(numbers) > _MOST_CLASSES or len(numbers) > max(_FEW_VALUES, column.values.total() / 2)
    return may_be_whole and is_many


def _holds_lists(column: Column) -> bool:
    """One label in brackets, such as the interval [0, 5], does not make a column of lists."""
    lists = [cell for cell in column.values if as_list(cell) is not None]
    return bool(lists) and (
        column.kind == "lists"
        or any(re.match(r"""[\[{(]\s*['"]""", cell) for cell in lists)
        or (len(lists) == len(column.values) and all(cell[0] == "[" for cell in lists))
    )


def _as_they_look(table: Table, roles: Roles, request: Request) -> tuple[Table, Roles]:
    """Names do not tell the kind: lists under "label" are tags, and scikit-learn calls its classes the target."""
    label, target, given, stored = roles["label"], roles["target"], request.given, request.stored
    if target and not given.target and not stored.target:
        column = table.columns[target[0]]
        if label and column.kind in ("texts", "lists") and not _are_quantities(column, True):
            target = []
        elif not label and request.response != "targets" and not _are_quantities(column, request.response != "labels"):
            label, target = target, []
    if label and not target and request.response == "targets" and table.columns[label[0]].kind == "numbers":
        label, target = [], label
    roles = roles | {"label": label, "target": target}
    if not label or roles["tags"]:
        return table, roles
    column = table.columns[label[0]]
    if given.tag_separator or stored.tag_separator:
        return table, roles | {"label": [], "tags": label}
    if _holds_lists(column):
        rows = split_tags(column.cells, table.source, None)
        if request.response == "tags" or any(row is not None and len(row) != 1 for row in rows):
            return table, roles | {"label": [], "tags": label}
        table = table.with_column(label[0], [row and row[0] for row in rows])  # type: ignore[misc]
    return table, roles


def _with_value_names(table: Table, columns: list[int], request: Request) -> Table:
    """Numbers become the names that the file gives them, unless a model knows them as numbers. -1 names nothing."""
    known = (*request.expected.classes, *request.expected.tags)
    if known and not any(isinstance(name, str) for name in known):
        return table
    for index in (index for index in columns if table.columns[index].value_names):
        names: dict[Cell, Cell] = {None: None, -1: None, **dict(enumerate(table.columns[index].value_names))}
        cells = table.columns[index].cells
        if bad := [cell for cell in cells if not names.keys() >= set(cell if isinstance(cell, tuple) else [cell])]:
            table.refuse_cell([index], bad, "is a class that the file's metadata does not name. Export it again.")
        table = table.with_column(
            index, [tuple(map(names.get, cell)) if isinstance(cell, tuple) else names[cell] for cell in cells]
        )
    return table


def _check_answers(table: Table, roles: Roles, request: Request) -> None:
    """Refuses what would be taken for a label or a tag, and is none."""
    named = roles["label"] + roles["tags"]
    table.refuse_uncomputed(named + roles["target"])
    if request.purpose == "applying":
        return
    texts = [index for index in named if table.columns[index].kind in ("texts", "empty")]
    cells = {cell for index in texts for cell in table.columns[index].cells}
    if errors := [cell for cell in cells if isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell)]:
        table.refuse_cell(texts, errors, "is a spreadsheet's error. Mend its formula, or empty the cell.")
    for index in (index for index, name in enumerate(table.names) if name == "answer" and named and index not in named):
        verdicts = set(table.columns[index].values)
        if verdicts <= _VERDICTS and verdicts - {"accept"}:
            fault = "says that this row's label is not accepted. Keep only the rows whose `answer` is 'accept'."
            table.refuse_cell([index], _VERDICTS - {"accept"}, fault)


def responses_of(table: Table, roles: Roles, request: Request, by_value: bool = False) -> Responses:
    """Of all rows, so that a column has one kind in every split."""
    table, roles = _as_they_look(table, roles, request)
    _check_answers(table, roles, request)
    table = _with_value_names(table, roles["label"] + roles["tags"], request)
    if request.given.tag_separator and not roles["tags"] and request.tags is None:
        table.refuse("has no column of tags for the separator to split", f"Choose one with {flag('tags')}.")
    found: dict[str, list[Any]] = {}
    if roles["label"]:
        found["labels"] = _labels(table, table.columns[roles["label"][0]], request, by_value)
    if roles["tags"]:
        found["tags"] = _tags(table, roles["tags"], request, by_value)
    if roles["target"]:
        values = table.numbers(roles["target"], request.given, request.stored)[:, 0].tolist()
        found["targets"] = [None if math.isnan(value) else value for value in values]
    found = {name: each for name, each in found.items() if any(value is not None for value in each)}
    columns = {"labels": roles["label"], "tags": roles["tags"], "targets": roles["target"]}
    return Responses(found, {name: table.title(columns[name]) for name in found} | about_missing(found.get("labels")))


def responses_in(table: Table, column: int, response: str | None, request: Request, by_value: bool) -> Responses:
    """Of one column without a role: as the `response` that was asked for, or else as it looks."""
    if response is None and _are_quantities(table.columns[column], may_be_whole=False):
        response = "targets"
    role = {"tags": "tags", "targets": "target"}.get(response or "", "label")
    given = Columns(target=(column + 1,) * (role == "target"), decimal=request.given.decimal)
    given = given.replace(tag_separator=request.given.tag_separator if role == "tags" else None)
    stored = Columns(
        decimal=request.stored.decimal, tag_separator=request.stored.tag_separator if role == "tags" else None
    )
    roles: Roles = {"label": [], "tags": [], "target": [], role: [column]}
    found = responses_of(table, roles, request.with_columns(given, stored), by_value)
    return found.from_source(str(getattr(table.source, "name", table.source)))
