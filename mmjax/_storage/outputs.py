"""The guard of every command's outputs: none replaces an input, another output, or a file that mmjax did not write.

A model file says that it is one. Other outputs are listed with their digests in a hidden file beside them, so one
that somebody has edited since is theirs.
"""

import collections
import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NoReturn

from mmjax._errors import InputError
from mmjax._storage import container
from mmjax._storage.atomic import replacing

_RECORD = ".mmjax-outputs"


def _name(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]


def _content(path: Path) -> str:
    return container.file_digest(path)[:32]


def _recorded(folder: Path) -> dict[str, set[str]]:
    contents = collections.defaultdict(set)
    with contextlib.suppress(OSError):
        for line in (folder / _RECORD).read_text("ascii", "replace").splitlines():
            name, _, content = line.partition(" ")
            contents[name].add(content)
    return contents


def written_by_us(paths: Iterable[Path]) -> set[Path]:
    """Those that a command wrote, and that have not changed since."""
    paths = list(paths)
    records = {folder: _recorded(folder) for folder in {path.parent for path in paths}}
    listed = [path for path in paths if records[path.parent] and _name(path) in records[path.parent]]
    return {path for path in listed if _content(path) in records[path.parent][_name(path)]}


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all links to a file, and for all spellings of its name."""
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _version(path: Path) -> tuple[int, ...] | None:
    """It changes when the file is made, edited or replaced."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _refuse_changed(target: Path, result: Path) -> NoReturn:
    handle, kept = tempfile.mkstemp(target.suffix, f"{target.stem}.new-", target.parent)
    os.close(handle)
    shutil.copyfile(result, kept)
    raise InputError(
        f"{target} changed while the command ran, so mmjax does not overwrite it. The result is in {kept}."
    )


class Outputs:
    """What one command is going to write. Claim everything, then `check`, and only then write."""

    def __init__(self) -> None:
        self._is_model: dict[Path, bool] = {}
        self._read_at: dict[Path, tuple[int, ...] | None] = {}
        self._inputs: set[tuple[int, int] | None] = set()
        self._checked: dict[Path, tuple[int, ...] | None] = {}

    def claim(self, path: Path | None, is_model: bool = False, in_new_folder: bool = False) -> None:
        """Fails at once if it cannot be written."""
        if path is None:
            return
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file.")
        if path.exists() and not path.is_file():
            return
        folder = next(each for each in path.absolute().parents if each.exists()) if in_new_folder else path.parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{path} cannot be written: its folder is missing or read-only. Choose another place.")
        if path.resolve() in self._is_model:
            raise InputError(f"Two outputs would overwrite each other at {path}. Give each a place of its own.")
        self._is_model[path.resolve()] = is_model

    def updates(self, path: Path) -> None:
        """It may be replaced though somebody has edited it, unless they go on editing."""
        self._read_at[path.resolve()] = _version(path)

    def reads(self, inputs: Iterable[Path | None]) -> None:
        self._inputs.update(_identity(path) for path in inputs if path is not None)
        self._refuse_inputs()

    def _refuse_inputs(self) -> None:
        for path in self._is_model:
            if (identity := _identity(path)) and identity in self._inputs:
                raise InputError(
                    f"{path} is one of the inputs, which a command does not overwrite. Choose another name."
                )

    def check(self) -> None:
        """An empty file holds nothing to lose."""
        self._refuse_inputs()
        taken = [
            path for path in self._is_model if path not in self._read_at and path.is_file() and path.stat().st_size
        ]
        ours = written_by_us(path for path in taken if not self._is_model[path])
        if foreign := [p for p in taken if p not in ours and not (self._is_model[p] and container.is_model(p))]:
            fault = "is no mmjax model" if self._is_model[foreign[0]] else "is not as an mmjax command wrote it"
            others = f", nor {len(foreign) - 1} more" if len(foreign) > 1 else ""
            raise InputError(
                f"{foreign[0]} exists and {fault}, so mmjax does not overwrite it{others}. Choose another place, or "
                "remove it first."
            )
        self._checked = {path: _version(path) for path in self._is_model} | self._read_at

    @contextlib.contextmanager
    def writing(self, path: Path, durable: bool = True) -> Iterator[BinaryIO]:
        target, is_device = path.resolve(), path.exists() and not path.is_file()
        assert is_device or target in self._checked, f"{path} was not claimed and checked"
        if not is_device:
            target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable) as file:
            yield file
            if is_device:
                return
            file.flush()
            if _version(target) not in (None, self._checked[target]):
                _refuse_changed(target, Path(file.name))
            if not self._is_model[target]:
                # Before the file takes its place, so that a crash between the two leaves both versions ours.
                with (target.parent / _RECORD).open("a", encoding="ascii") as record:
                    record.write(f"{_name(target)} {_content(Path(file.name))}\n")
