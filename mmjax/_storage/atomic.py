"""Writing a file so that a crash or a full disk leaves the earlier one intact."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from mmjax._errors import InputError


def check_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Fails before long work starts."""
    if any(source is not None and source.resolve() == path.resolve() for source in inputs):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Choose another name.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path} cannot be written: its folder is missing or read-only. Choose another place.")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. `durable` also survives a power cut."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file() and not target.is_dir():
        # A device or a pipe must be written to, not replaced.
        with Path(path).open("wb") as file:
            yield file
        return
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror or error}; any earlier file is intact", str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
