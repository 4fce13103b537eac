"""Lines of a text file, however it was compressed, encoded or ended."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmjax._errors import MAX_LINE_CHARACTERS, InputError

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 nearly always come from a Windows program."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("mmjax.windows", _as_windows_text)


def suffix_of(path: Path) -> str:
    """The lower-case suffix, looking past that of a compressor."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


def _open_bytes(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), open)
    is_bzip2 = start.startswith(b"BZh") and start[4:7] == b"1AY"
    return (bz2.open if is_bzip2 else opener)(path, "rb")


def read_lines(path: Path) -> Iterator[str]:
    """Yields the lines, each with a plain newline if it had any ending."""
    try:
        with _open_bytes(path) as raw:
            encoding = _encoding(raw.peek(256)[:256])
            errors = "mmjax.windows" if encoding == "utf-8-sig" else "strict"
            with io.TextIOWrapper(raw, encoding, errors) as file:
                for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                    if len(line) > MAX_LINE_CHARACTERS:
                        raise InputError(
                            f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
                            "Put each document on a line of its own."
                        )
                    if "\0" in line:
                        raise InputError(f"{path}, line {number}: this is not a text file. Save it as plain text.")
                    # Joined files carry a mark in the middle, and DOS ends a file with Ctrl-Z.
                    yield line.lstrip("\ufeff").rstrip("\x1a")
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, UnicodeDecodeError) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the path.") from None


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"').strip() if is_quoted else text


def read_list(path: Path, keep_blank: bool = False, verbatim: bool = False) -> list[str]:
    """An entry a line, without the quotes and separators that a spreadsheet adds, unless `verbatim`."""
    entries = [line.strip() for line in read_lines(path)]
    if not verbatim:
        entries = [_unquoted(entry.rstrip(",;").strip()) for entry in entries]
    if not any(entries):
        raise InputError(f"{path} is empty. It should have one entry on each line.")
    return entries if keep_blank else [entry for entry in entries if entry]
