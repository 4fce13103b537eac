"""Writing a file so that a crash or a full disk leaves the earlier one intact."""

import contextlib
import functools
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import psutil


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """A process that was killed while saving has left its temporary file, whose name has the process's id."""
    with contextlib.suppress(OSError, ValueError):
        for path in folder.glob(f"{glob.escape(prefix)}[0-9]*-????????.tmp"):
            if not psutil.pid_exists(int(path.name.removeprefix(prefix).partition("-")[0])):
                path.unlink()


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends well. `durable` also survives a power cut."""
    target = Path(path).resolve()
    if Path(path).exists() and not Path(path).is_file() and not target.is_dir():
        # A device or a pipe must be written to, not replaced.
        with Path(path).open("wb") as file:
            yield file
        return
    prefix = f".{target.name[:100]}."
    _remove_abandoned(target.parent, prefix)
    temporary = target.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}.tmp")
    try:
        earlier = target.stat() if target.is_file() else None
        # Nobody else may open it before it has the earlier file's permissions.
        with open(temporary, "xb", opener=functools.partial(os.open, mode=0o600 if earlier else 0o666)) as file:
            if earlier:
                with contextlib.suppress(OSError, AttributeError):
                    os.chown(temporary, earlier.st_uid if os.geteuid() == 0 else -1, earlier.st_gid)
                with contextlib.suppress(OSError):
                    shutil.copymode(target, temporary)
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror or error}; any earlier file is intact", str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
