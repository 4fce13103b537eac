"""Lines of a text file, however it was compressed, encoded or ended."""

import io
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer
from xopen import xopen

from mmjax._errors import MAX_LINE_CHARACTERS, InputError

# A name, or the names to consider beside the usual ones.
Encoding = str | tuple[str, ...] | None

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
# Offered every encoding, charset-normalizer misreads a short "forêt".
_USUAL_ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252")
# Any even number of bytes would pass for these.
_WITH_ZERO_BYTES = ("utf_16_le", "utf_16_be")
_SAMPLE_BYTES = 2**18
# It takes a run of id:count pairs for noise.
_WITHOUT_PAIRS = bytes.maketrans(b"0123456789:\x1a", b"etaonisrhd  ")


def suffix_of(path: Path) -> str:
    """The lower-case suffix, looking past that of a compressor."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


def _detected(path: Path, further: tuple[str, ...]) -> str:
    with xopen(path, "rb", threads=0) as file:
        # Up to the end of a line, so that no character is cut in two.
        pieces = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
        first = next(pieces, b"")
        sample = first if not first.isascii() or b"\0" in first else next((p for p in pieces if not p.isascii()), b"")
    sample = sample[: len(sample) // 4 * 4] if len(sample) > _SAMPLE_BYTES and b"\0" in sample else sample
    allowed = [*_USUAL_ENCODINGS, *further, *_WITH_ZERO_BYTES * (b"\0" in sample)]
    if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
        # It would take UTF-8 that has a control character for Windows-1252.
        allowed = ["utf_8"]
    match = charset_normalizer.from_bytes(
        sample if further else sample.translate(_WITHOUT_PAIRS), cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding (encoding=), "
            "such as gb18030, shift_jis or cp1251."
        )
    return match.encoding


def read_lines(path: Path, encoding: Encoding = None, longest: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Yields the lines, each with a plain newline if it had any ending."""
    try:
        if not isinstance(encoding, str):
            encoding = _detected(path, encoding or ())
        with xopen(path, "rb", threads=0) as raw, io.TextIOWrapper(raw, encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if len(line) > longest:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of {longest:,} characters. "
                        "Put each document on a line of its own."
                    )
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: this is not a text file. Save it as plain text.")
                # Joined files carry a mark in the middle, and DOS ends a file with Ctrl-Z.
                yield line.lstrip("\ufeff").rstrip("\x1a")
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not all {encoding} ({error}). Name its encoding with --encoding.") from None
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Give one of Python's, such as gb18030.") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except Exception as error:  # Each of xopen's decompressors has errors of its own.
        raise InputError(f"{path} is cut short or damaged ({error}). Copy or download it again.") from None


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"').strip() if is_quoted else text


def read_list(path: Path, keep_blank: bool = False, verbatim: bool = False, encoding: Encoding = None) -> list[str]:
    """An entry a line, without the quotes and separators that a spreadsheet adds, unless `verbatim`."""
    entries = [line.strip() for line in read_lines(path, encoding)]
    if not verbatim:
        entries = [_unquoted(entry.rstrip(",;").strip()) for entry in entries]
    if not any(entries):
        raise InputError(f"{path} is empty. It should have one entry on each line.")
    return entries if keep_blank else [entry for entry in entries if entry]
