"""The container of every stored file: safetensors, with a JSON description and a checksum. No code."""

import hashlib
import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from mmjax._errors import InputError
from mmjax._storage.atomic import replacing

Arrays = dict[str, np.ndarray]
Opener = Callable[[Path], AbstractContextManager[BinaryIO]]
# The description is an array because the size of a safetensors header is limited, and vocabularies are long.
_DESCRIPTION = "description"


class Contents(NamedTuple):
    description: Any
    arrays: Arrays
    version: int
    checksum: str


def digest(arrays: Arrays) -> str:
    checksum = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        checksum.update(f"{name} {array.dtype} {array.shape}".encode())
        checksum.update(np.asarray(array, order="C").reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def write(path: Path, kind: str, version: int, description: Any, arrays: Arrays, opener: Opener = replacing) -> str:
    """Returns the file's checksum."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays[_DESCRIPTION] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    checksum = digest(arrays)
    # One entry, because safetensors writes several in no fixed order and equal models should be equal files.
    header = json.dumps({"kind": kind, "version": version, "sha256": checksum})
    with opener(path) as file:
        file.write(safetensors.numpy.save(arrays, {"mmjax": header}))
    return checksum


def is_model(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return json.loads((file.metadata() or {})["mmjax"])["kind"] == "model"
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError):
        return False


def read(path: Path, kind: str, version: int) -> Contents:
    """Refuses a file of a later version."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["mmjax"])
            if header["kind"] != kind:
                raise KeyError(kind)
            if header["version"] > version:
                raise InputError(
                    f"{path} has format version {header['version']}, and we read up to {version}. Upgrade mmjax."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        if digest(arrays) != header["sha256"]:
            raise InputError(f"{path} is damaged: its checksum does not match. Copy it again.")
        return Contents(json.loads(arrays.pop(_DESCRIPTION).tobytes()), arrays, header["version"], header["sha256"])
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError):
        raise InputError(
            f"{path} is not an mmjax {kind}, or it is cut short. Copy it again, or fit a new one."
        ) from None
