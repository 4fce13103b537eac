"""LDA-C and SVMlight files. A word's id is its column, so no file's numbering is ever guessed."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from mmjax._errors import MAX_COUNT, MAX_VOCABULARY, InputError
from mmjax._io.request import Request
from mmjax._io.text import Encoding, read_lines

_PAIR = r"[0-9]++:[+-]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+"
# Whole counts come first only because they match in half the time.
_PAIRS = re.compile(rf"(?:[0-9]++:[0-9]++ ++)*+(?:{_PAIR}(?: ++|$))*+")
_QUERY = re.compile(r"\bqid:\S*\s*")
# As in C#, and in quotes, the sign starts no comment.
_SHARP_LABEL = re.compile(r'\s*(?:"[^"]*"|[^\s:#]*[^\W\d]#[^\s:]*)')
_SPACES = str.maketrans("\t\u00a0\v\f", "    ")


class Line(NamedTuple):
    """`lead` is what stands before the pairs: a label, tags, or LDA-C's number of pairs."""

    number: int
    lead: str
    pairs: str


def _lines(texts: Iterable[str]) -> Iterator[Line]:
    for number, text in enumerate(texts, 1):
        if "#" in text:
            start = lead.end() if (lead := _SHARP_LABEL.match(text)) else 0
            text = text[:start] + text[start:].partition("#")[0]
        text = text.translate(_SPACES).strip()
        if not text.strip(",; "):
            continue
        text = _QUERY.sub("", text).rstrip(",; ") if "qid:" in text else text.rstrip(",; ")
        colon = text.find(":")
        start = len(text) if colon < 0 else text.rfind(" ", 0, colon) + 1
        yield Line(number, text[:start].strip(), text[start:])


def leads(path: Path, encoding: Encoding) -> list[str]:
    return [line.lead.strip('"') for line in _lines(read_lines(path, encoding))]


def says_zero_based(path: Path, encoding: Encoding) -> bool:
    """As scikit-learn does, in a comment."""
    return any(
        line[0] == "#" and "zero-based" in line for line in itertools.islice(read_lines(path, encoding), 5) if line
    )


def has_pairs(first_lines: list[str]) -> bool:
    return any(line.pairs and _PAIRS.fullmatch(line.pairs) for line in _lines(first_lines))


def detect_format(request: Request) -> str:
    """LDA-C if the lines lead by counting their pairs."""
    path, first_lines = request.path, request.first_lines
    lines = list(_lines(first_lines))
    has_counts = has_pairs(first_lines) or any(line.lead == "0" for line in lines)
    if not has_counts and any(character.isalpha() for line in lines for character in line.lead):
        size = sum(1 for _ in read_lines(path, request.encoding))
        raise InputError(
            f"{path} starts with {(lines[0].lead + ' ' + lines[0].pairs).strip()[:40]!r} and has no id:count pairs. "
            f"--format lines (format='lines') would read each of its {size:,} lines as a text. If a document takes "
            "several lines, as in an export of references in RIS or from Web of Science, export it as CSV instead."
        )
    counted = sum(line.lead == str(line.pairs.count(":")) for line in lines)
    could_be = request.labels is not None and all(line.lead.isdigit() for line in lines)
    return "ldac" if could_be or 2 * counted >= len(lines) else "svmlight"


def _check(path: Path, line: Line, format: str) -> None:
    where = f"{path}, line {line.number}"
    if not _PAIRS.fullmatch(line.pairs):
        bad = next((token for token in line.pairs.split() if not re.fullmatch(_PAIR, token)), line.pairs)
        raise InputError(
            f"{where}: {bad[:40]!r} is not id:count with a whole id and a finite count, such as 7:2 or 7:0.5. "
            "Mend the line, or check whether the file is cut short."
        )
    if line.number == 1 and re.fullmatch(r"[0-9]+ [0-9]+ [0-9]+", line.lead):
        raise InputError(
            f"{where}: {line.lead!r} is the header of the Extreme Classification Repository's format. Remove that "
            "line, and the rest is multi-label SVMlight."
        )
    if format == "ldac" and line.lead != str(line.pairs.count(":")):
        raise InputError(
            f"{where}: an LDA-C line starts with its number of id:count pairs. This one starts with "
            f"{line.lead[:40]!r} and has {line.pairs.count(':')}. Mend the line, check whether the file is cut "
            "short, or give the format as svmlight if lines start with labels."
        )
    if re.search(r"[^,;\s]\s+[^,;\s]", line.lead) and not re.fullmatch(r'"[^"]*"', line.lead):
        raise InputError(
            f"{where}: {line.lead[:40]!r} is neither one label nor id:count pairs. Remove the line if it is a title; "
            "separate tags with commas, and put a label that has spaces in double quotes."
        )


def _numbers(text: str) -> np.ndarray:
    """Whole numbers are read ten times as fast, but stop at the largest of 64 bits."""
    if not any(sign in text for sign in ".eE"):
        whole = np.fromstring(text, np.int64, sep=" ").astype(float)
        if np.abs(whole).max() < 2**63:
            return whole
    return np.fromstring(text, sep=" ")


def _matrix(path: Path, lines: list[Line]) -> sp.csr_array:
    ends = np.cumsum([0, *(line.pairs.count(":") for line in lines)])
    numbers = _numbers(" ".join(line.pairs for line in lines).replace(":", " ")) if ends[-1] else np.zeros(0)
    words, counts = numbers[::2], numbers[1::2]
    faults = (
        (
            words >= MAX_VOCABULARY,
            f"the word id {{0:.0f}} is past the limit of {MAX_VOCABULARY:,} words. Number them consecutively.",
        ),
        (
            (counts < 0) | (counts > MAX_COUNT),
            f"word {{0:.0f}} has the count {{1:g}}. Counts must lie from 0 to {MAX_COUNT:g}.",
        ),
    )
    for is_bad, message in faults:
        if is_bad.any():
            entry = int(is_bad.argmax())
            line = lines[int(np.searchsorted(ends, entry, "right")) - 1]
            raise InputError(f"{path}, line {line.number}: {message.format(words[entry], counts[entry])}")
    return sp.csr_array((counts, words.astype(np.int32), ends), shape=(len(lines), int(words.max(initial=0)) + 1))


def read_chunks(
    path: Path, format: str, encoding: Encoding, size: int, shard: tuple[int, int] = (0, 1), seen: Any = None
) -> Iterator[sp.csr_array]:
    """The counts of `size` documents at a time. Shard (i, n) takes every nth from the ith.

    The list `seen` gets every line's lead.
    """

    def noted(line: Line) -> Line:
        seen.append(line.lead.strip('"'))
        return line

    lines = _lines(read_lines(path, encoding))
    lines = itertools.islice(lines if seen is None else map(noted, lines), shard[0], None, shard[1])
    found = False
    while chunk := list(itertools.islice(lines, size)):
        found = True
        for line in chunk:
            _check(path, line, format)
        yield _matrix(path, chunk)
    if not found:
        raise InputError(f"{path} holds no documents. Each line should be one, such as '2 0:3 7:1'.")


def stack(matrices: Iterable[sp.csr_array]) -> sp.csr_array:
    """Joins matrices whose widths differ."""
    matrices = list(matrices)
    width = max(matrix.shape[1] for matrix in matrices)
    widened = [sp.csr_array((m.data, m.indices, m.indptr), shape=(m.shape[0], width)) for m in matrices]
    return sp.vstack(widened, format="csr")
