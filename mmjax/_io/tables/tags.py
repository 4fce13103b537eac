"""Lists of tags as they stand in a cell: between separators, or as a program printed them."""

import ast
import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from mmjax._errors import InputError
from mmjax._io.tables.table import Cell, Marker, as_cell, spelled

# In order of rank. A column has one separator, so a lower one is part of a tag, as in "Engineering, Civil; Physics".
_SEPARATORS = ("\n", "|", ";", ",", " ")
# Python's and NumPy's lists, sets and tuples, PostgreSQL's arrays and R's vectors.
_PRINTED = re.compile(
    r"\[(.*)\]|\{(.*)\}|c\((.*)\)|\((\s*['\"].*|[^()]*,[^()]*|)\)|set\(()\)|character\(0()\)", re.DOTALL
)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[^()]*)\)")


def _item(text: str) -> Cell:
    if not re.fullmatch(_QUOTED, text):
        return text
    try:
        return as_cell(json.loads(text) if text[0] == '"' else ast.literal_eval(text))
    except (ValueError, SyntaxError):
        return text[1:-1]


def as_list(cell: Cell) -> tuple[Cell, ...] | None:
    """The items of a list, or of its printed form. Label Studio's {"choices": […]} is that list."""
    if isinstance(cell, str) and re.match(r"""\{\s*(['"])\w+\1\s*:\s*\[""", cell):
        return as_list(cell[cell.index("[") : -1].strip())
    if isinstance(cell, frozenset) and len(cell) == 1:
        return as_list(next(iter(cell))[1])
    if not isinstance(cell, str):
        return cell if isinstance(cell, tuple) else None
    if not (printed := _PRINTED.fullmatch(cell)):
        return None
    inner = _NUMPY_SCALAR.sub(r"\1", printed[printed.lastindex or 0])
    bare = re.sub(_QUOTED, "", inner)
    if re.search(r"[][{}]", bare):
        return None
    # NumPy prints no commas, and quotes every text.
    is_spaced = "," not in bare and not re.search(r"[^\d\s.+-]", re.sub(r"\b(True|False)\b", "", bare))
    pattern = rf"\s*({_QUOTED}|\S+)" if is_spaced else rf"\s*({_QUOTED}(?=\s*(?:,|$))|[^,]+),?"
    return tuple(_item(item.strip()) for item in re.findall(pattern, inner) if item.strip())


def _split(texts: Sequence[str], source: Path | str, separator: str | None, at_spaces: bool) -> list[list[str]]:
    candidates = _SEPARATORS if at_spaces else _SEPARATORS[:-1]
    chosen = separator or next((each for each in candidates if any(each in text for text in texts)), ",")
    parts = (text.split(None if chosen == " " else chosen) for text in texts)
    rows = [[" ".join(tag.split()) for tag in row if tag.strip()] for row in parts]
    tags, listed = {tag for row in rows for tag in row}, {tag for row in rows if len(row) > 1 for tag in row}
    for tag, other in itertools.product(sorted(tags), _SEPARATORS) if separator is None else ():
        # "New York" may well stand beside "New" and "York", so a space is in doubt only in a cell of its own.
        pieces = [piece.strip() for piece in tag.split(other)]
        are_tags = tags.issuperset(pieces) if other != " " else listed.issuperset(pieces) and tag not in listed
        if len(pieces) > 1 and are_tags:
            raise InputError(
                f"{source}: {tag!r} may be one tag or several, since other rows separate tags with {chosen!r}. Use "
                "one separator throughout, or name it with --tag-separator (tag_separator=)."
            )
    return rows


def split_tags(cells: Sequence[Cell], source: Path | str, separator: str | None) -> list[Sequence[Cell] | None]:
    """Each row's tags, or None where it is not annotated.

    An empty cell has no tags, except among lists, which have [] for that.
    """
    lists = [None if separator and isinstance(cell, str) else as_list(cell) for cell in cells]
    has_lists = any(items is not None for items in lists)
    plain = [
        spelled(cell) if items is None and not isinstance(cell, Marker) else ""
        for cell, items in zip(cells, lists, strict=True)
    ]
    rows: list[Sequence[Cell] | None] = []
    for cell, items, tags in zip(cells, lists, _split(plain, source, separator, not has_lists), strict=True):
        if items is None and (tags == ["?"] or (has_lists and not tags)):
            rows.append(None)
        elif items is None and isinstance(cell, str | None):
            rows.append([tag for tag in tags if tag != "?"])
        else:
            rows.append([item for item in ((cell,) if items is None else items) if item is not None])
    return rows
