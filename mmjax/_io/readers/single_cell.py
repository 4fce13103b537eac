"""Counts of genes in cells: 10x Genomics' folders and HDF5 files, and AnnData's .h5ad."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from mmjax._data.columns import as_frame
from mmjax._errors import InputError, missing_extra
from mmjax._io.readers.matrices import check_shape, read_market
from mmjax._io.request import Request
from mmjax._io.tables.counts import Matrix
from mmjax._io.tables.delimited import read_csv
from mmjax._io.tables.grid import Header
from mmjax._io.tables.index import chosen_rows
from mmjax._io.tables.responses import Responses
from mmjax._io.tables.roles import columns_to_store, describing_roles
from mmjax._io.tables.typed import frame_table
from mmjax._io.text import check_unpacked_size, plain_suffix, reading

_EXPRESSION = "Gene Expression"
_VALUES_TO_JUDGE = 10_000


def _genes(
    counts: Any, cells: Sequence[str], ids: Sequence[str], symbols: Sequence[str], kinds: Any, request: Request
) -> Matrix:
    """A gene is named by its symbol, and by its id too where two share one. A model's own names for them hold."""
    known = set(request.expected.words)
    by_id = {word.split(" ")[1]: word for word in known if " " in word}
    kinds = list(kinds) if _EXPRESSION in list(kinds) else [_EXPRESSION] * len(ids)
    uses = collections.Counter(symbol for symbol, kind in zip(symbols, kinds, strict=True) if kind == _EXPRESSION)
    words: dict[str, int] = {}
    for column, (name, symbol, kind) in enumerate(zip(ids, symbols, kinds, strict=True)):
        is_plain = symbol not in words and (symbol in known or (uses[symbol] == 1 and kind == _EXPRESSION))
        word = by_id.get(name) or (symbol if is_plain else f"{symbol} {name}")
        if kind == _EXPRESSION or word in known:
            words[f"{word} {column}" if word in words else word] = column
    ignored = {"ignored": " and ".join(sorted(set(kinds) - {_EXPRESSION}))} if len(words) < len(ids) else {}
    counts = sp.csr_array(counts)[:, list(words.values())] if ignored else counts
    return Matrix(counts, cells, list(words), Responses({}, ignored))


def _beside(matrix: Path, pattern: str) -> Path | None:
    """The list that belongs to a matrix: the one with its prefix, or else one that all matrices there share."""
    prefix = re.sub(r"(matrix|counts)?\.mtx.*", "", matrix.name).strip("._-")
    files = [
        (path.name[: found.start()].strip("._-"), path)
        for path in sorted(matrix.parent.iterdir())
        if (found := re.search(rf"({pattern})\.(tsv|txt|csv)(\.\w+)?$", path.name, re.IGNORECASE))
    ]
    own = [path for start, path in files if start == prefix]
    is_shared = len(files) == 1 and (pattern != "barcodes" or len(matrices_in(matrix.parent)) == 1)
    return own[0] if own else files[0][1] if is_shared else None


def matrices_in(folder: Path) -> list[Path]:
    with reading(folder):
        return sorted(path for path in folder.iterdir() if plain_suffix(path) == ".mtx" and path.name[0] != ".")


def is_10x(matrix: Path) -> bool:
    return _beside(matrix, "barcodes") is not None


def read_10x(request: Request) -> Matrix:
    """10x Genomics writes genes × cells, beside a file that names each side."""
    paths = matrices_in(request.path) if request.path.is_dir() else [request.path]
    if len(paths) > 1:
        raise InputError(f"{request.path} holds {len(paths)} matrices, such as {paths[0].name}. Give one of them.")
    path, lists = paths[0], [_beside(paths[0], pattern) for pattern in ("barcodes", "features|genes")]
    if lists[0] is None or lists[1] is None:
        raise InputError(f"{path} has barcodes beside it, and no features.tsv or genes.tsv of its own. Put that there.")
    counts = read_market(path, is_turned=True)
    (cells, *_), genes = (
        [column.texts() for column in read_csv(each, request.encoding, Header(False)).columns] for each in lists if each
    )
    if counts.shape not in ((len(genes[0]), len(cells)), (len(cells), len(genes[0]))):
        raise InputError(
            f"{path} is {counts.shape}, for {len(genes[0])} lines in {lists[1].name} and {len(cells)} in "
            f"{lists[0].name}. Export them again, without headers."
        )
    counts = counts.T if counts.shape == (len(genes[0]), len(cells)) else counts
    return _genes(counts, cells, genes[0], genes[min(1, len(genes) - 1)], genes[2] if len(genes) > 2 else (), request)


def _open_hdf5(path: Path, what: str) -> Any:
    """Refuses links, which would read other files."""
    try:
        import anndata  # noqa: F401
        import h5py
    except ImportError:
        raise missing_extra(f"Reading {path}, which is {what},", "single-cell") from None
    file = h5py.File(path, "r")
    for name, link in _links(file):
        node = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(link, h5py.ExternalLink) or getattr(node, "external", None) or getattr(node, "is_virtual", False):
            raise InputError(f"{path} takes {name} from another file. Save it as one whole file.")
    return file


def _links(file: Any) -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    file.visititems_links(lambda *link: found.append(link))
    return found


def _check_size(path: Path, *nodes: Any) -> None:
    arrays = [
        each for node in nodes for each in ([node] if hasattr(node, "nbytes") else (node[n] for n, _ in _links(node)))
    ]
    check_unpacked_size(path, sum(getattr(array, "nbytes", 0) for array in arrays))


def read_10x_hdf5(request: Request) -> Matrix:
    path = request.path
    with reading(path, "HDF5 file"), _open_hdf5(path, "an HDF5 file") as file:
        groups = [group for group in file.values() if hasattr(group, "keys") and "barcodes" in group]
        if len(groups) != 1:
            raise InputError(f"{path} is HDF5, but not one matrix of 10x Genomics. Save the counts as .h5ad or .mtx.")
        group = groups[0]
        shape = tuple(map(int, group["shape"][:2]))[::-1]
        check_shape(path, shape[0], shape[1], len(group["data"]))
        _check_size(path, group)
        counts = sp.csr_array(tuple(group[name][:] for name in ("data", "indices", "indptr")), shape=shape)
        counts.check_format()
        # Cell Ranger before version 3 has no group of features.
        names = (
            ("features/id", "features/name", "features/feature_type")
            if "features" in group
            else ("genes", "gene_names")
        )
        cells, ids, symbols, *kinds = (group[name].asstr("utf-8")[:].tolist() for name in ("barcodes", *names))
        return _genes(counts, cells, ids, symbols, kinds[0] if kinds else (), request)


def _matrix_of_counts(file: Any, reads_raw: bool) -> str:
    """The layer "counts"; or X, unless that was normalised and `raw` still has whole numbers."""

    def is_whole(name: str) -> bool:
        node = file[name]
        return not (np.asarray(node["data"][:_VALUES_TO_JUDGE] if hasattr(node, "keys") else node[:2]) % 1).any()

    if "layers/counts" in file:
        return "layers/counts"
    return "raw/X" if reads_raw and "raw/X" in file and not is_whole("X") and is_whole("raw/X") else "X"


def read_h5ad(request: Request) -> Matrix:
    """The columns of `obs` describe the cells."""
    path, own = request.path, request.for_the_data()
    with reading(path, ".h5ad file"), _open_hdf5(path, "AnnData") as file:
        from anndata.io import read_elem

        name = _matrix_of_counts(file, request.stored.reads_raw)
        about_genes = "raw/var" if name == "raw/X" else "var"
        check_shape(path, *map(int, file[name].attrs.get("shape", getattr(file[name], "shape", ()))))
        _check_size(path, file[name], file["obs"], file[about_genes])
        counts, cells, genes = (read_elem(file[each]) for each in (name, "obs", about_genes))
        if sp.issparse(counts):
            counts.check_format()
        if counts.shape != (len(cells), len(genes)):
            raise ValueError(f"its counts are {counts.shape}, for {len(cells)} cells and {len(genes)} genes")
    # Scanpy indexes genes by their symbols, and CELLxGENE by their ids. A model may know them by either.
    known = set(request.expected.words)
    spellings = genes.get("feature_name", genes.index), genes.index
    symbols = list(map(str, max(spellings, key=lambda names: len(known.intersection(names)))))
    ids = list(map(str, genes.get("gene_ids", genes.index)))
    matrix = _genes(counts, list(map(str, cells.index)), ids, symbols, genes.get("feature_types", ()), request)
    table = frame_table(as_frame(cells.reset_index(drop=True).assign(**{"": np.arange(len(cells))})), path)
    roles = describing_roles(table, own, [len(table.columns) - 1])
    if roles["text"] or roles["image"]:
        raise InputError(f"{path} holds counts, so text_column and image_column would change nothing. Leave that out.")
    rows, responses = chosen_rows(table, roles, own)
    responses = responses | matrix.responses | Responses({}, {"documents": name})
    documents = [str(cells.index[row]) for row in rows]
    return Matrix(
        sp.csr_array(matrix.counts)[rows], documents, matrix.words, responses, columns_to_store(table, roles, own)
    )
