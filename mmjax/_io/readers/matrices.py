"""Count matrices saved by NumPy, SciPy or in Matrix Market format."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from mmjax._errors import InputError

SUFFIXES = (".npy", ".npz", ".mtx")


def read_matrix(path: Path, suffix: str) -> Any:
    try:
        if suffix == ".npy":
            # Mapped, so that a header which claims a huge shape allocates nothing.
            return np.load(path, allow_pickle=False, mmap_mode="r")
        if suffix == ".mtx":
            return scipy.io.mmread(path)
        matrix = sp.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return matrix
    except (OSError, ValueError, EOFError, KeyError, TypeError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a whole matrix ({error}). Save it with NumPy's save, or SciPy's save_npz or mmwrite."
        ) from None
