"""The bytes and the lines of a file, however it was compressed, encoded or ended."""

import codecs
import contextlib
import io
import itertools
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO, NamedTuple

import chardet
from xopen import xopen

from mmjax._errors import MAX_LINE_CHARACTERS, MAX_LINES, MAX_TABLE_BYTES, InputError, check_limit

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
# Nearly any bytes are valid Windows-1252, and chardet often guesses a neighbour for a Western text with few accents.
# A sentence that really is in another encoding gets a confidence of 0.08 or more, and three times that of Windows-1252.
_LEAST_CONFIDENCE, _LEAST_LEAD = 0.05, 2
_BYTES_AT_ONCE = 2**24
_SAMPLE_BYTES = 2**22
NOT_DOCUMENTS = ("readme", "license", "licence", "notice")


class Encoding(NamedTuple):
    """`given` holds for every file. `stored` is a model's, and holds for the files that are not Unicode.

    `met` gathers the names of those but UTF-8 that files turn out to have.
    """

    given: str | None = None
    stored: str | None = None
    met: set[str] | None = None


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


def pieces(path: Path) -> Iterator[bytes]:
    """The unpacked bytes of a file that is to be held whole, a few at a time. Refuses one that is past the limit."""
    with reading(path), open_bytes(path) as file:
        size = 0
        while piece := file.read(_BYTES_AT_ONCE):
            check_unpacked_size(path, size := size + len(piece))
            yield piece


@contextlib.contextmanager
def seekable(path: Path, what: str) -> Iterator[IO[bytes]]:
    with reading(path, what), open_bytes(path) as file:
        if isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO):
            yield file
            return
        with tempfile.TemporaryFile() as unpacked:
            unpacked.writelines(pieces(path))
            yield unpacked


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
    found, *_ = guesses = chardet.detect_all(sample, ignore_threshold=True, max_bytes=_SAMPLE_BYTES)
    name = (found["encoding"] or "utf-8").lower()
    if found["encoding"] is None and b"\0" in sample:
        raise InputError(
            f"{path} is a binary file ({plain_suffix(path) or 'no suffix'}, {found['mime_type']}) in a format that "
            "mmjax does not read. Save it as CSV, Parquet or .xlsx, or counts as .mtx; if it is one of those, give it "
            "that suffix; if it is text, name its --encoding."
        )
    if name.startswith(("utf-8", "utf-16", "utf-32")):
        return name
    if stored or sample.isascii():
        return stored or "utf-8"
    western = max((each["confidence"] for each in guesses if each["encoding"] == "Windows-1252"), default=0)
    is_clear = found["confidence"] >= max(_LEAST_CONFIDENCE, _LEAST_LEAD * western)
    if is_clear and sample.decode(name, "replace") != sample.decode("cp1252", "replace"):
        raise InputError(
            f"{path} is neither UTF-8 nor Windows-1252, and looks like {name}. Name its encoding, as with "
            f"--encoding {name} (encoding=), or save it as UTF-8."
        )
    return "windows-1252"


def read_lines(path: Path, encoding: Encoding = DETECTED, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Yields the lines, each with a plain newline if it had any ending."""
    with reading(path), open_bytes(path) as raw:
        try:
            file = io.TextIOWrapper(raw, encoding.given or _detected(path, encoding.stored))
            if encoding.met is not None and not codecs.lookup(file.encoding).name.startswith("utf-8"):
                encoding.met.add(file.encoding)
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
                f"{path} is not all text in {file.encoding}. Name its encoding "
                "with --encoding (encoding=), such as gb18030, shift_jis, cp1251 or cp1252."
            ) from None
        except LookupError:
            raise InputError(f"There is no encoding {encoding.given!r}. Give one of Python's, such as gbk.") from None


def head(path: Path, encoding: Encoding, count: int) -> list[str]:
    """The first lines, and fewer of them if they are huge."""
    lines, size = [], 0
    for line in itertools.islice(read_lines(path, encoding), count):
        lines.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARACTERS:
            break
    return lines


def all_lines(path: Path, encoding: Encoding, longest: int = MAX_LINE_CHARACTERS) -> list[str]:
    """Of a file that is held whole. It is measured first, so that one past the limits takes no memory."""
    count = sum(piece.count(b"\n") for piece in pieces(path))
    check_limit(f"The number of lines in {path}", count, MAX_LINES, "Split it, or stream a count file.")
    return list(read_lines(path, encoding, longest))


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
