"""A file of seed words: a class and its words on each line."""

import re
from pathlib import Path

from mmjax._data.labels import Label, labels_as_written
from mmjax._errors import InputError
from mmjax._io.text import DETECTED, Encoding, read_list

_MARKS = r"[,;\t]"
_HEADER = r"(class|label|category|topic|name)( (seed|key)?[ _]?(word|seed)s? ?\d*)+"


def _fields(line: str) -> list[str]:
    """A colon or a comma lets the name, and commas let the words, hold spaces."""
    name, *rest = re.split(rf":\s|{_MARKS}", line, maxsplit=1)
    if not rest:
        name, *rest = re.split(r":|\s+" if len(line.split()) == 1 else r"\s+", line, maxsplit=1)
    words = re.split(_MARKS if re.search(_MARKS, "".join(rest)) else r"\s+", "".join(rest))
    return [field for each in (name, *words) if (field := each.strip().strip('"').strip())]


def read_seed_words(path: Path, encoding: Encoding = DETECTED) -> dict[Label | None, list[str]]:
    """Lines that start with # are comments."""
    written = (line.replace("\xa0", " ") for line in read_list(path, encoding=encoding) if not line.startswith("#"))
    lines = list(map(_fields, written))
    lines = lines[bool(lines and re.fullmatch(_HEADER, " ".join(lines[0]), re.IGNORECASE)) :]
    found: dict[Label | None, list[str]] = {}
    for fields in filter(lambda fields: len(fields) == 1, lines):
        raise InputError(f"{path} has no word for {fields[0][:80]!r}. Write each line as `sport: hockey, baseball`.")
    lines = list(filter(None, lines))
    for name, fields in zip(labels_as_written([fields[0] for fields in lines]), lines, strict=True):
        found.setdefault(name, []).extend(fields[1:])
    if not found:
        raise InputError(f"{path} has no seed words. Write each line as `sport: hockey, baseball`.")
    return found
