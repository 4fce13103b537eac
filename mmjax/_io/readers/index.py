"""A CSV index of images or texts, as a spreadsheet may have saved it."""

import csv
import itertools
import math
import os
import re
import unicodedata
from pathlib import Path

from mmjax._data.collection import Collection, Item
from mmjax._data.labels import parse_labels
from mmjax._errors import MAX_CLASSES, MAX_LINE_CHARACTERS, InputError
from mmjax._io.readers.responses import NO_LABEL, parse_target, split_tags
from mmjax._io.readers.text import read_lines, read_list

SUFFIXES = (".csv", ".tsv")
_COLUMNS = ("image", "text", "mask", "segmentation", "category", "tags", "target", "split", "name")
_ALIASES = {"label": "category", "class": "category", "tag": "tags"}
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_TOTALS = re.compile(r"((grand |sub)?totals?|sum):?[-+\d\s.,%]*", re.IGNORECASE)

Row = tuple[int, dict[str, str]]


def _keyword(cell: str) -> str:
    """The name of a column or a split, however it was typed."""
    return unicodedata.normalize("NFKC", cell).casefold().strip().strip("#.:").strip()


def _column_names(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    names = [_keyword(cell) for cell in cells]
    # An alias yields to the column that it stands for.
    return [name if _ALIASES.get(name) in names else _ALIASES.get(name, name) for name in names]


def find_header(path: Path) -> tuple[int, str, list[str]] | None:
    """The header's line number, delimiter and column names. Of the first lines, it names the most columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    candidates = [
        (number, delimiter, names)
        for number, line in enumerate(itertools.islice(read_lines(path), _LINES_ABOVE_HEADER), 1)
        for delimiter in _DELIMITERS
        if {"image", "text"} & set(names := _column_names(line[:10_000], delimiter))
    ]
    return max(candidates, key=lambda found: len(set(found[2]) & set(_COLUMNS)), default=None)


def _read_rows(path: Path) -> list[Row]:
    header = find_header(path)
    if header is None:
        raise InputError(
            f"{path} has no header with a column named 'image' or 'text'. Add one, such as image,category."
        )
    skipped, delimiter, names = header
    for name in _COLUMNS:
        if names.count(name) > 1:
            raise InputError(f"{path}, line {skipped}: two columns stand for '{name}'. Rename or remove one.")
    width = max(index for index, name in enumerate(names, 1) if name)
    reader = csv.reader(
        itertools.islice(read_lines(path), skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = []
    try:
        for cells in reader:
            cells, number = [cell.strip() for cell in cells], skipped + reader.line_num
            if any(cells[max(width, len(names)) :]):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells under {len(names)} columns. Put a cell that holds "
                    f"{delimiter!r} in double quotes."
                )
            is_header = [_ALIASES.get(cell.lower(), cell.lower()) for cell in cells[:width]] == names[:width]
            if any(cell.strip("`") for cell in cells) and not is_header:
                rows.append((number, dict(itertools.zip_longest(names, cells[: len(names)], fillvalue=""))))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {skipped + reader.line_num}: {error}. Close the quotes, with nothing between them and "
            "the separator, or check whether the file is cut short."
        ) from None
    if not rows:
        raise InputError(f"{path} has a header but no rows. Add a row for each document.")
    if _TOTALS.fullmatch(" ".join(rows[-1][1].values()).strip()):
        raise InputError(
            f"{path}, line {rows[-1][0]}: this looks like a spreadsheet's row of totals. Remove it, or move it up "
            "if it is a document."
        )
    return rows


def _in_split(path: Path, rows: list[Row], split: str | None) -> list[bool]:
    if split is None:
        return [True] * len(rows)
    splits, wanted = [_keyword(row.get("split", "")) for _, row in rows], _keyword(split)
    if wanted not in splits:
        found = ", ".join(sorted(set(splits) - {""})) or "none"
        raise InputError(f"{path} has no rows in the split {split!r}. Its splits: {found}.")
    return [name == wanted for name in splits]


def _file(path: Path, number: int, cell: str, must_exist: bool) -> Path | None:
    if not cell:
        return None
    name = cell.replace("\\", "/")
    # Some systems store accents decomposed.
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if len(spelling) < 1024 and os.path.isfile(path.parent / spelling):  # noqa: PTH113 - never raises
            return path.parent / spelling
    if must_exist:
        raise InputError(
            f"{path}, line {number}: there is no file {cell[:200]!r}. Paths count from the index's folder."
        )
    return path.parent / name


def read_index(
    path: Path, split: str | None, skip_missing: bool = False, response: str | None = None
) -> tuple[Collection, set[str]]:
    """The rows of one split or of all, and the names of the splits among them."""
    rows = _read_rows(path)
    if "target" in rows[0][1] and "category" not in rows[0][1] and response != "targets":
        # scikit-learn's users call their classes the target.
        distinct = set(parse_labels([row["target"] for _, row in rows]))
        if len(distinct) <= MAX_CLASSES and not any(isinstance(value, float) for value in distinct):
            rows = [(number, row | {"category": row["target"], "target": ""}) for number, row in rows]
    columns = rows[0][1]
    labels = parse_labels([None if row.get("category", "") in NO_LABEL else row["category"] for _, row in rows])
    has_tags = any(row.get("tags") for _, row in rows)
    tags = split_tags([row["tags"] for _, row in rows], path) if has_tags else [None] * len(rows)
    items, splits = [], set()
    for position, ((number, row), chosen) in enumerate(zip(rows, _in_split(path, rows, split), strict=True)):
        if not chosen:
            continue
        content = _file(path, number, row["image"], not skip_missing) if "image" in columns else row["text"]
        if content is None:
            raise InputError(f"{path}, line {number}: the image cell is empty. Fill it in or remove the row.")
        target = parse_target(row.get("target", ""), f"{path}, line {number}")
        item = Item(
            name=row.get("image", "").replace("\\", "/") or row.get("name") or str(position),
            content=content,
            label=labels[position],
            tags=tags[position],
            target=None if math.isnan(target) else target,
            mask=_file(path, number, row.get("mask", ""), False),
            segmentation=_file(path, number, row.get("segmentation", ""), True),
        )
        items.append(item)
        splits.add(_keyword(row.get("split", "")))
    objects = path.parent / "objects.txt"
    object_names = tuple(read_list(objects)) if "mask" in columns and objects.is_file() else ()
    return Collection("images" if "image" in columns else "texts", tuple(items), object_names), splits - {""}
