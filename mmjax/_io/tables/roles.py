"""What each column of a table is for. Flags come first, then names; and a wide numeric table is counts."""

import itertools
import re
from typing import Any

from mmjax._data.columns import ROLES, Columns
from mmjax._errors import InputError, warn
from mmjax._io.request import Request
from mmjax._io.splits import keyword
from mmjax._io.tables.grid import Header
from mmjax._io.tables.table import Column, Table, flag, is_number, spelled

_CONTENTS = ("image", "text")
RESPONSES = ("label", "tags", "target")
# The names that need no flag. A role's first name wins over its others.
NAMES = {
    **{name: (name,) for name in (*_CONTENTS, "mask", "segmentation", "target", "split", "name")},
    "label": ("category", "label", "class"),
    "tags": ("tags", "tag"),
}
_KNOWN_NAMES = {name for names in NAMES.values() for name in names}
_IDENTIFIER = re.compile(r"(.*[ _.-])?(id|ID|Id)|.*[a-z](ID|Id)|Geneid|#.*")
# What pandas and R write above a frame's index. Its values repeat where frames were joined.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|")
# The first column's name in the tables that have a row for each word: QIIME's, featureCounts' and the like.
_WORDS_IN_ROWS = re.compile(r"(otu|asv|feature|gene|taxon|transcript|word|term)s?([ _.]?(id|name|symbol))?")
_DOCUMENTS_IN_ROWS = re.compile(r"(sample|doc|document|cell|barcode)s?([ _.]?(id|name))?")
_FEATURECOUNTS = ["geneid", "chr", "start", "end", "strand", "length"]
# A table that has only numbers needs this many columns to pass for counts, and as many for each column of other things.
_LEAST_WORDS, _WORDS_PER_OTHER_COLUMN = 3, 5
_LEAST_ROWS_TO_COUNT_OFF = 5

# The columns of each role. A table of counts has "counts", and "others" for what is left over.
Roles = dict[str, list[int]]


def expected_header(request: Request) -> Header:
    given, stored = request.given, request.stored
    chosen = (column for role in ROLES for column in getattr(given, role) or getattr(stored, role))
    parts = (part for name in chosen if isinstance(name, str) for part in (name, *name.split(",")))
    names = {keyword(name) for name in parts if not re.fullmatch(r"[\d\s,-]*", name)}
    return Header(given.header, names | (set() if given.text or given.image else set(_CONTENTS)), _KNOWN_NAMES)


def _counts_off(cells: Any, may_start_again: bool = False) -> bool:
    """Whether these are 0, 1, 2 … or 1, 2, 3 …, perhaps in several long runs, as joined frames have them."""
    texts = list(map(spelled, cells))
    if texts[:1] not in (["0"], ["1"]) or not all(text.isdecimal() and len(text) < 12 for text in texts):
        return False
    breaks = [after for before, after in itertools.pairwise(texts) if int(after) != int(before) + 1]
    most_breaks = len(texts) // _LEAST_ROWS_TO_COUNT_OFF - 1 if may_start_again else 0
    return not breaks or (set(breaks) == {texts[0]} and len(breaks) <= most_breaks)


def _starts_with_a_document(table: Table, first: Any, given: Columns) -> bool:
    numeric = [index for role in ("target", "features", "covariates") for index in table.choose(role, given)]
    listed = [index for role in ("label", "tags") for index in table.choose(role, given)]
    if len(first) > 1 and (_counts_off(first) or (first[0] is None and not numeric + listed)):
        return False
    if any(is_number(first[index]) for index in numeric + listed):
        return True
    if any(first[index] in table.columns[index].values for index in listed):
        return True
    if given.text or given.image:
        if numeric or (listed and table.columns[listed[0]].kind == "numbers"):
            return False
    elif len(first) < _LEAST_WORDS or not all(cell is None or is_number(cell) for cell in first[1:]):
        return False
    elif is_number(first[0]) or len(set(first)) < len(first):
        return True
    warn(f"Taking the first row of {table.source} for a header. If it is none, give --no-header (header=False).")
    return False


def with_header_settled(table: Table, request: Request) -> Table:
    """Where no known name has shown that the first row is a header."""
    given, stored = request.given, request.stored
    if table.header is None:
        if given.header is False and any(table.names):
            raise InputError(f"{table.source} always names its columns. Leave --no-header (header=False) out.")
        return table
    if stored.header is False and not (given.text or given.image):
        return table.without_header()
    if not set(request.expected.words).isdisjoint(table.names):
        return table
    return table.without_header() if _starts_with_a_document(table, table.header[1], given) else table


def _flagged(table: Table, request: Request) -> Roles:
    given, stored = request.given, request.stored
    roles = {role: table.choose(role, given) for role in ROLES}
    if (
        sum(not column.is_index for column in table.columns) == 1
        and not given.for_tables()
        and request.expected.kind in ("texts", "images")
    ):
        # A lone column of a new table is its text or image, wherever training had that.
        roles[request.expected.kind[:-1]] = [0]
    else:
        taken = set(itertools.chain(*roles.values()))
        for role in ROLES:
            has_rival = role in _CONTENTS and any(getattr(given, each) for each in _CONTENTS)
            if not roles[role] and not has_rival and taken.isdisjoint(found := table.choose(role, Columns(), stored)):
                roles[role] = found
    for role in ("features", "covariates"):
        if getattr(stored, role) and not roles[role]:
            table.refuse(f"lacks one of the model's {role}: {', '.join(map(str, getattr(stored, role)))}", "Add it.")
    return roles | {role: [] for role in (*NAMES, "counts", "others") if role not in roles}


def _named(table: Table, roles: Roles, free: list[int], wanted: Any = NAMES) -> Roles:
    """Adds the roles that the names of the `free` columns give."""
    roles, keywords = dict(roles), [(index, keyword(table.names[index])) for index in free]
    has_content = roles["text"] or roles["image"]
    for role in wanted:
        if roles[role] or (role in _CONTENTS and has_content):
            continue
        roles[role] = [index for index, name in keywords if name == NAMES[role][0]]
        roles[role] = roles[role] or [index for index, name in keywords if name in NAMES[role]]
        if len(roles[role]) > 1:
            table.refuse(f"has two columns that stand for '{NAMES[role][0]}'", "Rename or remove one, or choose one.")
    return roles


def _free(table: Table, roles: Roles) -> list[int]:
    taken = set(itertools.chain(*roles.values()))
    return [
        index for index, column in enumerate(table.columns) if index not in taken and (column.name or column.values)
    ]


def _names_rows(column: Column, is_first: bool) -> bool:
    """Whether a column of numbers has the rows' names, and not a word's counts."""
    if column.is_index or _INDEX.fullmatch(column.name):
        return True
    if is_first and len(column.cells) >= _LEAST_ROWS_TO_COUNT_OFF and _counts_off(column.cells, may_start_again=True):
        return True
    if not column.is_unique:
        return False
    is_corner = is_first and (keyword(column.name) == "index" or side_by_name(column.name))
    return bool(is_corner or _IDENTIFIER.fullmatch(column.name))


def side_by_name(corner: str) -> str | None:
    """The side that the documents are on, by the name above the rows' names."""
    name = keyword(corner)
    return "columns" if _WORDS_IN_ROWS.fullmatch(name) else "rows" if _DOCUMENTS_IN_ROWS.fullmatch(name) else None


def _has_sentences(column: Column) -> bool:
    return 2 * sum(count for cell, count in column.values.items() if spelled(cell).count(" ") > 2) >= len(column.cells)


def _numeric_responses(table: Table, roles: Roles, numeric: list[int], request: Request) -> Roles:
    """A column of numbers that is named like a response is a word, unless the table has no other response."""
    has_one = request.labels is not None or any(roles[role] for role in RESPONSES)
    wanted = ["split"] * (request.split is not None) + ["label"] * (not has_one)
    wanted += ["target"] * (not has_one or (request.response == "targets" and request.labels is None))
    # "category" and "class" are commoner words than "label".
    best = [index for index in numeric if keyword(table.names[index]) == "label"]
    roles = _named(table, roles, best, set(wanted) & {"label"})
    return _named(table, roles, numeric, wanted)


def _index_of_names(table: Table, free: list[int]) -> list[int]:
    """The first level of a frame's index that tells its rows apart."""
    return [index for index in free if table.columns[index].is_index and table.columns[index].is_unique][:1]


def _as_counts(table: Table, roles: Roles, request: Request) -> Roles | None:
    """The roles in a table of counts, if this is one."""
    free, words = _free(table, roles), set(request.expected.words)
    if not free or not len(table):
        return None
    numeric = [index for index in free if table.columns[index].kind in ("numbers", "flags", "empty")]
    roles = _named(table, roles, sorted(set(free) - set(numeric)))
    if roles["text"] or roles["image"]:
        return None
    unknown = [index for index in numeric if table.names[index] not in words]
    if list(map(keyword, table.names[:6])) == _FEATURECOUNTS:
        roles |= {"name": [0], "others": [1, 2, 3, 4, 5]}
    ids = [index for index in unknown if any(table.names) and _names_rows(table.columns[index], index == free[0])]
    frame_index = [index for index in _free(table, roles) if table.columns[index].is_index]
    left = [index for index in _free(table, roles) if index not in numeric]
    names = [index for index in left if index == free[0] or table.columns[index].is_unique]
    names += [index for index in reversed(ids) if table.columns[index].is_unique]
    roles["name"] = roles["name"] or _index_of_names(table, frame_index) or names[:1]
    others = [index for index in left if index not in (*roles["name"], *frame_index)]
    roles["others"] = sorted({*roles["others"], *ids, *others, *frame_index} - {*roles["name"]})
    roles = _numeric_responses(table, roles, sorted(set(unknown) & set(_free(table, roles))), request)
    roles["counts"] = _free(table, roles)
    size = len(roles["counts"])
    is_said = request.given.documents or request.expected.kind == "counts"
    if is_said or any(side_by_name(table.names[index]) == "columns" for index in roles["name"]):
        return roles if size > 1 or (size and roles["name"]) else None
    if any(_has_sentences(table.columns[index]) for index in left) or size < _WORDS_PER_OTHER_COLUMN * len(others):
        return None
    has_more = any(columns for role, columns in roles.items() if role != "counts") or request.labels is not None
    return roles if size >= (2 if has_more else _LEAST_WORDS) else None


def roles_of(table: Table, request: Request) -> Roles:
    roles = _flagged(table, request)
    may_be_counts = request.expected.kind in (None, "counts") and not roles["text"] and not roles["image"]
    if may_be_counts and (found := _as_counts(table, roles, request)):
        return found
    roles = _named(table, roles, _free(table, roles))
    roles["name"] = roles["name"] or _index_of_names(table, _free(table, roles))
    if not len(table) and (roles["text"] or roles["image"]):
        raise InputError(f"{table.source} has a header but no rows. Add a row for each document.")
    if not roles["image"] and not roles["text"]:
        table.refuse(
            "has no header with a column named 'image' or 'text', and is no table of counts",
            f"Choose them by name or position, with {flag('text')} or {flag('image')}, and {flag('label')}, "
            f"{flag('tags')} or {flag('target')}. Give --no-header (header=False) if the first row is a document, or "
            "--documents rows or columns (documents=) if the numbers are counts.",
        )
    return roles


def describing_roles(table: Table, request: Request, key: list[int]) -> Roles:
    """The roles in a table that only describes documents. `key` has the column of their names."""
    roles = _flagged(table, request) | {"name": key}
    return _named(table, roles, _free(table, roles), (*RESPONSES, "split"))


def columns_to_store(table: Table, roles: Roles, request: Request) -> Columns:
    """What a model keeps. A column that is known by its name needs no keeping."""
    given, stored = request.given, request.stored
    chosen: dict[str, Any] = {
        role: table.kept(roles[role]) for role in ROLES if getattr(given, role) or getattr(stored, role)
    }
    options = {name: getattr(given, name) or getattr(stored, name) for name in ("decimal", "tag_separator")}
    return Columns(**chosen, **options, header=None if any(table.names) else False)
