"""The bytes and the lines of a file, however it was compressed, encoded or ended."""

import contextlib
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple

import chardet
from xopen import xopen

from mmjax._errors import MAX_LINE_CHARACTERS, MAX_TABLE_BYTES, InputError, check_limit

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Nearly any bytes are valid Windows-1252, so other scripts' encodings compete with it. If one wins, it must be named.
_RIVALS = ("cp1251", "cp1253", "cp1256", "cp932", "cp949", "gb18030", "big5hkscs")
_LEAST_CONFIDENCE = 0.05
_SAMPLE_BYTES = 2**22
NOT_DOCUMENTS = ("readme", "license", "licence", "notice")


class Encoding(NamedTuple):
    """`given` holds for every file. `stored` is a model's, and holds for the files that are not Unicode."""

    given: str | None = None
    stored: str | None = None


DETECTED = Encoding()


@contextlib.contextmanager
def reading(path: Path, what: str = "file") -> Iterator[None]:
    """Turns the errors of libraries and decompressors, each of which has its own, into ours."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except Exception as error:
        raise InputError(
            f"{path} is no whole {what}: it is cut short or damaged ({error!s:.200}). Save or download it again."
        ) from None


def check_unpacked_size(path: Path, size: int) -> None:
    check_limit(f"The unpacked size of {path} in bytes", size, MAX_TABLE_BYTES, "Split it, or stream a count file.")


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in PurePath(member.filename).parts)
        and PurePath(member.filename).stem.lower() not in NOT_DOCUMENTS
    ]
    if len(members) != 1:
        names = ", ".join(member.filename for member in members[:5])
        raise InputError(f"{path} is a zip archive of {len(members)} files ({names}). Unpack it, and give one path.")
    check_unpacked_size(path, members[0].file_size)
    return members[0]


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(path, archive)) as member:
            yield member
    else:
        with xopen(path, "rb", threads=0) as file:
            yield file


def plain_suffix(path: PurePath) -> str:
    """In lower case, looking past that of a compressor."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


def suffix_of(path: Path) -> str:
    """The same, and of a zip archive that of the file in it."""
    if path.suffix.lower() != ".zip":
        return plain_suffix(path)
    with reading(path, "zip archive"), zipfile.ZipFile(path) as archive:
        return PurePath(_only_member(path, archive).filename).suffix.lower()


def _detected(path: Path, stored: str | None) -> str:
    with open_bytes(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    found = chardet.detect(sample, include_encodings=_USUAL + _RIVALS, max_bytes=_SAMPLE_BYTES)
    name = (found["encoding"] or "utf-8").lower()
    if found["encoding"] is None and b"\0" in sample:
        raise InputError(
            f"{path} is a binary file ({plain_suffix(path) or 'no suffix'}, {found['mime_type']}) in a format that "
            "mmjax does not read. Save it as CSV, Parquet or .xlsx, or counts as .mtx; if it is one of those, give it "
            "that suffix; if it is text, name its --encoding."
        )
    is_western = name == "windows-1252" or found["confidence"] < _LEAST_CONFIDENCE
    return name if name.startswith("utf") else stored or ("cp1252" if is_western else "utf-8")


def read_lines(path: Path, encoding: Encoding = DETECTED, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Yields the lines, each with a plain newline if it had any ending."""
    with reading(path), open_bytes(path) as raw:
        try:
            file = io.TextIOWrapper(raw, encoding.given or _detected(path, encoding.stored))
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if len(line) > longest:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of {longest:,} characters. "
                        "Put each document on a line of its own."
                    )
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: this is binary. Save it as text, or name its --encoding.")
                # Joined files carry a mark in the middle, and DOS ends a file with Ctrl-Z.
                yield line.lstrip("\ufeff").rstrip("\x1a")
        except UnicodeError:
            raise InputError(
                f"{path} is not all text in {encoding.given or 'UTF-8, UTF-16 or Windows-1252'}. Name its encoding "
                "with --encoding (encoding=), such as gb18030, shift_jis, cp1251 or cp1252."
            ) from None
        except LookupError:
            raise InputError(f"There is no encoding {encoding.given!r}. Give one of Python's, such as gbk.") from None


def all_lines(path: Path, encoding: Encoding, longest: int = MAX_LINE_CHARACTERS) -> list[str]:
    """Of a file that is held whole, and so has a limit."""
    lines, size = [], 0
    for line in read_lines(path, encoding, longest):
        lines.append(line)
        if (size := size + len(line)) > MAX_TABLE_BYTES:
            check_unpacked_size(path, size)
    return lines


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"').strip() if is_quoted else text


def read_list(path: Path, keep_blank: bool = False, verbatim: bool = False, encoding: Encoding = DETECTED) -> list[str]:
    """An entry a line, without the quotes and separators that a spreadsheet adds, unless `verbatim`."""
    entries = [line.strip() for line in all_lines(path, encoding)]
    if not verbatim:
        entries = [_unquoted(entry.rstrip(",;").strip()) for entry in entries]
    if not any(entries):
        raise InputError(f"{path} is empty. It should have one entry on each line.")
    return entries if keep_blank else [entry for entry in entries if entry]
