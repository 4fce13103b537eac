"""Count matrices saved by NumPy or SciPy, in Matrix Market format, or as UCI's bags of words."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy
import scipy.sparse as sp
from xopen import xopen

from mmjax._errors import MAX_DOCUMENTS, MAX_VOCABULARY, InputError, check_limit
from mmjax._io.readers.text import Encoding, read_lines

SUFFIXES = (".npy", ".npz", ".mtx", ".mm")


def read_matrix(path: Path, suffix: str) -> Any:
    try:
        if suffix == ".npy":
            # Mapped, so that a header which claims a huge shape allocates nothing.
            return np.load(path, allow_pickle=False, mmap_mode="r")
        if suffix in (".mtx", ".mm"):
            with xopen(path, "rb", threads=0) as file:
                return scipy.io.mmread(file)
        matrix = sp.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return matrix
    except Exception as error:  # Each of these readers and decompressors has errors of its own.
        raise InputError(
            f"{path} is not a whole matrix ({error}). Save it with NumPy's save, or SciPy's save_npz or mmwrite."
        ) from None


def read_uci(path: Path, encoding: Encoding) -> sp.coo_array:
    """The numbers of documents, words and entries, then a document, a word and a count on each line, all from 1."""
    lines = (line.strip(",; \t\n") for line in read_lines(path, encoding) if line.strip(",; \t\n"))
    try:
        documents, words, size = (int(next(lines)) for _ in range(3))
        check_limit(f"The number of documents in {path}", documents, MAX_DOCUMENTS, "Split the file.")
        check_limit(f"The number of words in {path}", words, MAX_VOCABULARY, "Number them consecutively.")
        rows, columns, counts = np.loadtxt(lines, ndmin=2).T
        if len(counts) != size or (rows % 1).any() or (columns % 1).any():
            raise ValueError(f"it announces {size} entries with whole ids, and has {len(counts)}")
        return sp.coo_array((counts, (rows.astype(int) - 1, columns.astype(int) - 1)), shape=(documents, words))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is no whole UCI bag of words ({error}). Check whether it is cut short.") from None
