"""Labels, tags and targets as files spell them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmjax._data.columns import Columns
from mmjax._data.labels import Label, parse_labels
from mmjax._errors import InputError, warn
from mmjax._io.readers.text import Encoding, read_list

NO_LABEL = ("?", "")
_TAG_SEPARATORS = re.compile(r"[,;|\n]")


def split_tags(cells: Sequence[str], source: Path | str) -> list[tuple[Label, ...] | None]:
    """Splits at commas, semicolons and bars if the file has any, and otherwise at spaces."""
    has_separators = any(_TAG_SEPARATORS.search(cell.strip()) for cell in cells)
    rows = [
        [
            " ".join(tag.split())
            for tag in (_TAG_SEPARATORS.split(cell) if has_separators else cell.split())
            if tag.strip()
        ]
        for cell in cells
    ]
    distinct = sorted({tag for row in rows for tag in row} - {"?"})
    listed = {tag for row in rows if len(row) > 1 for tag in row}
    for tag in distinct:
        if " " in tag and tag not in listed and listed.issuperset(tag.split()):
            raise InputError(
                f"{source}: {tag!r} may be one tag or several, since other rows separate tags with commas or "
                "semicolons. Use one separator throughout, or write the tag with underscores."
            )
    parsed: dict[str, Any] = dict(zip(distinct, parse_labels(distinct), strict=True))
    return [None if row == ["?"] else tuple(parsed[tag] for tag in row if tag != "?") for row in rows]


def parse_target(text: str, where: str, what: str = "target") -> float:
    if text in NO_LABEL or text.upper() in ("NA", "N/A"):
        return math.nan
    try:
        return float(unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    except ValueError:
        raise InputError(
            f"{where}: the {what} {text[:40]!r} is no number. Write it like -1234.5, or ? for none."
        ) from None


def interpret(
    texts: Sequence[str], source: Path | str, response: str | None, may_be_tags: bool = False
) -> dict[str, Any]:
    """One text for each document as `labels`, `tags` or `targets`: as asked, or else as they look."""
    if response is None and may_be_tags and any(texts) and any("," in text or not text for text in texts):
        response = "tags"
    if response == "tags":
        return {"tags": split_tags(texts, source)} if any(texts) else {}
    labels = parse_labels([None if text in NO_LABEL else text for text in texts])
    if all(label is None for label in labels):
        return {}
    if response == "targets" or (response is None and any(isinstance(label, float) for label in labels)):
        return {"targets": [parse_target(text, f"{source}, entry {i}") for i, text in enumerate(texts, 1)]}
    if may_be_tags and set(labels) - {None} == {-1, 0, 1}:
        warn(
            f"{source} has the label 0 beside +1 and -1, and it is a third class here. If it means unlabelled, write ?."
        )
    return {"labels": labels}


def refuse_columns(path: Path, columns: Columns) -> None:
    if columns.label or columns.target:
        raise InputError(
            f"{path} is read as a label on each line, so label_column and target_column would change nothing. Leave "
            "them out, or give a table with a column of the documents' names."
        )


def read_responses(
    path: Path, size: int, documents: Path | str, response: str | None, encoding: Encoding = None
) -> dict[str, Any]:
    """A file with a line for each document. In a file of tags, an empty line is a document without any."""
    texts = read_list(path, keep_blank=response == "tags", encoding=encoding)
    if len(texts) > size and not any(texts[size:]):
        texts = texts[:size]
    if len(texts) != size:
        raise InputError(
            f"{path} has {len(texts)} labels, but {documents} has {size} documents. Give one line for each "
            "document, with no header, and ? where there is no label."
        )
    return interpret(texts, path, response)
