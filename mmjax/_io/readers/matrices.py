"""Count matrices saved by NumPy or SciPy, in Matrix Market format, or as UCI's bags of words."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import scipy.sparse as sp

from mmjax._errors import MAX_DOCUMENTS, MAX_ENTRIES, MAX_VOCABULARY, check_limit
from mmjax._io.text import Encoding, open_bytes, read_lines, reading


def check_shape(path: Path, documents: int, words: int, entries: int = 0) -> None:
    check_limit(f"The number of documents in {path}", documents, MAX_DOCUMENTS, "Split the file.")
    check_limit(f"The number of words in {path}", words, MAX_VOCABULARY, "Number them consecutively.")
    check_limit(f"The number of counts in {path}", entries, MAX_ENTRIES, "Split the file, or stream it as SVMlight.")


def read_npy(path: Path) -> np.ndarray:
    with reading(path, "matrix of NumPy's save"):
        # Mapped, so that a header which claims a huge shape allocates nothing.
        return np.load(path, allow_pickle=False, mmap_mode="r")


def read_npz(path: Path) -> Any:
    with reading(path, "matrix of SciPy's save_npz"), zipfile.ZipFile(path) as archive:
        # The widest entry has two indices and a value of eight bytes each.
        check_shape(path, 0, 0, sum(member.file_size for member in archive.infolist()) // 24)
        matrix = sp.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        return matrix


def read_market(path: Path, is_turned: bool = False) -> Any:
    """A matrix that `is_turned` has its documents in the columns."""
    with reading(path, "Matrix Market file"):
        sizes = next(line for line in read_lines(path) if line.strip() and line[0] != "%").split()
        documents, words = map(int, reversed(sizes[:2]) if is_turned else sizes[:2])
        check_shape(path, documents, words, int(sizes[2]) if sizes[2:] else documents * words)
        with open_bytes(path) as file:
            try:
                return scipy.io.mmread(file)
            except Exception as error:
                # SciPy's reader aborts the process if it outlives its file, as it would in a traceback.
                fault = str(error)
        raise ValueError(fault)


def is_uci(lines: list[str]) -> bool:
    """Three sizes on a line each, and then triples."""
    rows = [line.strip(",; \t\n") for line in lines if line.strip(",; \t\n")][:4]
    return [len(row.split()) for row in rows if re.fullmatch(r"[0-9\s]+", row)] == [1, 1, 1, 3]


def read_uci(path: Path, encoding: Encoding) -> sp.coo_array:
    """The numbers of documents, words and entries, then a document, a word and a count on each line, all from 1."""
    lines = (line.strip(",; \t\n") for line in read_lines(path, encoding) if line.strip(",; \t\n"))
    with reading(path, "UCI bag of words"):
        documents, words, size = (int(next(lines)) for _ in range(3))
        check_shape(path, documents, words, size)
        rows, columns, counts = np.loadtxt(lines, ndmin=2).T
        if len(counts) != size or (rows % 1).any() or (columns % 1).any():
            raise ValueError(f"it announces {size} entries with whole ids, and has {len(counts)}")
        return sp.coo_array((counts, (rows.astype(int) - 1, columns.astype(int) - 1)), shape=(documents, words))
