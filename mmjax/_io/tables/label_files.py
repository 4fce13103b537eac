"""Files of labels or tags beside the data: a line for each document, or a table, joined by name or in order."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmjax._data.columns import Columns
from mmjax._errors import InputError, warn
from mmjax._io.request import Request
from mmjax._io.splits import keyword
from mmjax._io.tables.delimited import read_csv
from mmjax._io.tables.grid import Header
from mmjax._io.tables.opening import TABLE_FORMATS, table_format
from mmjax._io.tables.responses import Responses, responses_in
from mmjax._io.tables.roles import NAMES, RESPONSES
from mmjax._io.tables.table import MARKERS, Column, Marker, Table, flag, spelled
from mmjax._io.text import read_list

_RESPONSE_NAMES = {name for role in RESPONSES for name in NAMES[role]}


class Documents(NamedTuple):
    """Those that a file is to describe. `no_order` says why its lines cannot be taken in order, if they cannot."""

    source: Path | str
    size: int
    names: Sequence[str] | None = None
    no_order: str | None = None


def listed_responses(texts: Sequence[str], source: Path, response: str | None, request: Request) -> Responses:
    """From one entry for each document. Here a label that is a number is that number, however it is spelled."""
    cells = [Marker(text) if text in MARKERS else text or None for text in texts]
    table = Table(source, [Column("", cells)], range(1, len(cells) + 1), "entry")
    return responses_in(table, 0, response, request, by_value=True)


def read_side_table(path: Path, request: Request, is_needed: bool) -> Table | None:
    """With its first row as the header, until that shows otherwise. None for a file that only reads as lines."""
    kind = table_format(path) or "csv"
    header = Header(None, {keyword(c) for c in (*request.given.label, *request.given.target) if isinstance(c, str)})
    header = header._replace(wanted={name for name in header.wanted if not name.isdigit()})
    if kind != "csv":
        table = TABLE_FORMATS[kind].read(path, dataclasses.replace(request, sheet=None), header)
        if not isinstance(table, Table):
            raise InputError(f"{path} is JSON, but no list of records. Give a record for each document.")
        return table
    try:
        return read_csv(path, request.encoding, header, " " * is_needed)
    except InputError:
        if is_needed:
            raise
        return None


def _spellings(names: Sequence[str]) -> list[Sequence[str]]:
    """A file may be named with or without its folder and its suffix, as long as that tells the files apart."""
    paths = list(map(PurePosixPath, names))
    shorter = [path.name for path in paths], [path.stem for path in paths]
    return [names, *(each for each in shorter if len(set(each)) == len(set(names)))]


def _key(table: Table, names: Sequence[str]) -> tuple[int, Sequence[str]] | None:
    """The column that names the documents, and their names as it spells them."""
    first = table.header[1] if table.header else [None] * len(table.columns)
    columns = [{*column.texts(), spelled(cell)} for column, cell in zip(table.columns, first, strict=True)]
    found = [
        (len(texts.intersection(spelling)), -index, -rank, spelling)
        for rank, spelling in enumerate(_spellings(names))
        for index, texts in enumerate(columns)
    ]
    count, index, _, spelling = max(found)
    # Numbers match by chance, as the tags "1,5" would the files 1.txt and 5.txt.
    is_chance = table.columns[-index].kind == "numbers" and len(table.columns[-index].values) < len(table)
    return (-index, spelling) if count and len(columns) > 1 and not is_chance else None


def named_in(path: Path | None, request: Request) -> set[str]:
    """All that stands in a table of labels, among which are the documents' names."""
    table = path and read_side_table(path, request, False)
    if not isinstance(table, Table) or len(table.columns) < 2:
        return set()
    return {*table.names, *(text for column in table.columns for text in column.texts())}


def _rows_by_name(table: Table, key: int, column: int, names: Sequence[str]) -> list[int | None]:
    rows: dict[str, int] = {}
    cells = table.columns[column].cells
    for row, name in enumerate(table.columns[key].texts()):
        if cells[rows.setdefault(name.replace("\\", "/"), row)] != cells[row]:
            raise InputError(f"{table.where(row)}: {name!r} stands twice, and differently. Remove one.")
    if missing := [name for name in names if name not in rows]:
        warn(f"{table.source} lacks {len(missing)} of the documents, such as {missing[0]!r}. They are unlabelled.")
    return [rows.get(name) for name in names]


def _column(table: Table, key: int | None, role: str, given: Columns) -> int:
    others = [index for index in range(len(table.columns)) if index != key]
    named = [index for index in others if keyword(table.names[index]) in _RESPONSE_NAMES]
    filled = [index for index in others if table.columns[index].values]
    columns = (role != "tags" and table.choose(role, given)) or named or filled or others[:1]
    if len(columns) != 1:
        table.refuse("does not have just a name and a label in each row", f"Choose one with {flag(role)}.")
    return columns[0]


def _in_order(path: Path, size: int, documents: Documents) -> None:
    if size != documents.size:
        raise InputError(
            f"{path} has {size} labels, but {documents.source} has {documents.size} documents. Give one line for each "
            f"document, with ? where there is no label; or for a table, choose a column with {flag('label')}."
        )
    if documents.no_order:
        raise InputError(f"{path} has no names, and {documents.no_order}. Put a file's name and a comma before each.")


def _from_file(path: Path, documents: Documents, response: str | None, given: Columns, request: Request) -> Responses:
    is_chosen = bool(given.label or given.target)
    table = read_side_table(path, request, is_chosen)
    key = table and documents.names and _key(table, documents.names)
    has_header = table and len(table) == documents.size and not _RESPONSE_NAMES.isdisjoint(map(keyword, table.names))
    if table is None or not (key or is_chosen or has_header or table.separator is None):
        texts = read_list(path, keep_blank=True, encoding=request.encoding)
        texts = texts if any(texts[documents.size :]) else texts[: documents.size]
        # An empty line among tags is a document without any. Among labels it is one only if the count says so.
        is_spaced = response != "tags" and len(texts) != documents.size
        texts = list(filter(None, texts)) if is_spaced else texts
        _in_order(path, len(texts), documents)
        return listed_responses(texts, path, response, request)
    if table.header is not None and (table.names[key[0]] in key[1] if key else len(table) + 1 == documents.size):
        table = table.without_header()
    role = "target" if given.target else "tags" if response == "tags" and not given.label else "label"
    column = _column(table, key[0] if key else None, role, given)
    if not key:
        _in_order(path, len(table), documents)
    response = "targets" if given.target else response or ("labels" if given.label else None)
    found = responses_in(table, column, response, request, by_value=False)
    if table.names[column]:
        found = found.from_source(f"{table.names[column]} in {path.name}")
    return found.at(_rows_by_name(table, key[0], column, key[1])) if key else found


def responses_beside(documents: Documents, request: Request) -> Responses:
    """What the files of labels and of tags say."""
    found, given = Responses({}, {}), request.given
    if request.labels is not None:
        for chosen in (given.replace(target=()), given.replace(label=())) if given.label and given.target else [given]:
            response = request.response if chosen is given else None
            found |= _from_file(request.labels, documents, response, chosen, request)
    if request.tags is not None:
        found |= _from_file(request.tags, documents, "tags", Columns(), request)
    return found
