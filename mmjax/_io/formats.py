"""Every format that mmjax reads. The first entry that claims the data reads it."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from mmjax._data.collection import Collection
from mmjax._errors import InputError
from mmjax._io import splits
from mmjax._io.readers import coco, corrections, counts, folders, matrices, single_cell
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.request import Request
from mmjax._io.tables import delimited, index, roles, typed
from mmjax._io.tables.counts import Matrix, as_matrix
from mmjax._io.tables.joining import joined
from mmjax._io.tables.opening import TABLE_FORMATS, table_format
from mmjax._io.tables.table import Table
from mmjax._io.text import plain_suffix

Source = Collection | CountFiles
_NO_TABLE = ("split", "sheet", "columns")
_OTHER_FORMATS = {
    ".arff": "Weka's ARFF",
    ".xls": "an Excel 97 workbook",
    ".xlsb": "a binary Excel workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".biom": "a BIOM table",
    ".loom": "a Loom file",
    ".mat": "a MATLAB file",
    ".dta": "a Stata file",
    ".sav": "an SPSS file",
    **dict.fromkeys((".rds", ".rda", ".rdata"), "a file of R"),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "a pickle, which could run code"),
    **dict.fromkeys((".arrow", ".feather"), "an Arrow file"),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "an archive that must be unpacked"),
}


class Format(NamedTuple):
    """It claims a file by one of its `suffixes`, or else the data for which `claims` holds. `--format` takes a `name`.

    `refuses` has the options that would mean nothing to it.
    """

    title: str
    read: Callable[[Request], Source]
    claims: Callable[[Request], Any] = lambda request: False
    suffixes: tuple[str, ...] = ()
    name: str | None = None
    refuses: tuple[str, ...] = _NO_TABLE


def _of_tables(tables: Sequence[Table], request: Request) -> Source:
    own = request.for_the_data()
    table = joined([roles.with_header_settled(each, own) for each in tables])
    found = roles.roles_of(table, own)
    if found["counts"]:
        return CountFiles.of(request, as_matrix(table, found, request))
    return index.as_collection(table, found, own)


def _tables(name: str | None, request: Request) -> Source:
    """One or more files of this format, or each of that which its suffix names. JSON may be COCO's annotations."""
    header = roles.expected_header(request.for_the_data())
    found = {
        path: TABLE_FORMATS[name or table_format(path) or "csv"].read(path, request, header) for path in request.paths
    }
    trees = {path: each for path, each in found.items() if not isinstance(each, Table)}
    tables = [each for each in found.values() if isinstance(each, Table)]
    if not trees:
        return _of_tables(tables, request)
    for path in (path for path, tree in trees.items() if "images" not in tree):
        raise InputError(
            f"{path} is JSON, but neither records nor COCO's annotations. Write a list of records, as pandas does "
            "with orient='records'."
        )
    if tables:
        table, whole = (_of_tables(tables, each) for each in (request, dataclasses.replace(request, split="all")))
        if not isinstance(table, Collection) or not isinstance(whole, Collection) or table.kind != "images":
            raise InputError(f"{next(iter(trees))} is COCO's JSON, and the table lists no images. Give one that does.")
        return corrections.with_outlines(table, whole.items, trees, request)
    request.refuse("is COCO's JSON", *_NO_TABLE)
    return coco.read_coco(request, trees)


def _several_tables(request: Request) -> Source:
    if not any(table_format(path) == "xlsx" for path in request.paths):
        request.refuse("is a table without sheets", "sheet")
    return _tables(None, request)


def _shards(request: Request) -> list[Path]:
    """The Parquet files of a folder that holds no other data, as Spark and Hugging Face's datasets write one."""
    files = folders.data_files(request.path) if request.path.is_dir() else []
    return files if all(table_format(path) == "parquet" for path in files) else []


def _folder_of_shards(request: Request) -> Source:
    names = {path: splits.kind_of(path.stem) or splits.kind_of(path.parent.name) or "" for path in _shards(request)}
    if not any(names.values()):
        return _tables(None, dataclasses.replace(request, paths=tuple(names)))
    chosen = splits.chosen_splits(set(names.values()), request, request.path)
    paths = tuple(path for path, name in names.items() if name in chosen)
    notes = splits.described(chosen, set(names.values()))
    return _tables(None, dataclasses.replace(request, paths=paths, split="all", notes=notes))


def _several_files(request: Request) -> Source:
    for path in (path for path in request.paths if plain_suffix(path) in DATA_SUFFIXES):
        raise InputError(
            f"{path} holds many documents. Give it alone, or several tables, or several images or texts of one each."
        )
    return folders.read_files(request)


def _fasttext(request: Request) -> Source:
    table = typed.read_fasttext(request.path, request.encoding)
    found = _of_tables(
        [table], request.with_columns(request.given, type(request.stored)(encoding=request.stored.encoding))
    )
    return dataclasses.replace(found, by_line=True) if isinstance(found, Collection) else found


def _matrix(read: Callable[[Request], Any]) -> Callable[[Request], Source]:
    def source(request: Request) -> Source:
        found = read(request)
        return CountFiles.of(request, found if isinstance(found, Matrix) else Matrix(found))

    return source


def _pairs(request: Request) -> Source:
    if request.expected.kind == "images" and not counts.has_pairs(request.first_lines):
        raise InputError(f"{request.path} is no image and no table, and the model was trained on images. Give those.")
    return CountFiles(request, counts.detect_format(request))


def _refuse(request: Request) -> NoReturn:
    raise InputError(
        f"{request.path} is {_OTHER_FORMATS.get(request.suffix, _OTHER_FORMATS['.arff'])}, and mmjax does not read "
        "that format. Save it as CSV, Parquet or .xlsx, or counts as SVMlight or .mtx."
    )


def _is_10x(request: Request) -> bool:
    is_folder = request.path.is_dir()
    found = single_cell.matrices_in(request.path) if is_folder else [request.path] * (request.suffix == ".mtx")
    return any(map(single_cell.is_10x, found))


def _has_header(request: Request) -> bool:
    """Among texts, a line that is just "text" is one more text."""
    header = roles.expected_header(request.for_the_data())
    found = delimited.find_header(request.first_lines, header)
    if found is None or request.expected.kind != "texts":
        return found is not None
    return (
        found[0] == 1
        and len(set(re.findall(r"\w+", request.first_lines[0].lower())) & {*header.wanted, *header.others}) > 1
    )


def _has_columns(request: Request) -> bool:
    """Whether most lines have as many cells, and several of those are numbers."""
    delimiter, lines = delimited.find_shape(request.first_lines, True)[1], request.first_lines
    numbers = [len(re.findall(rf"[{delimiter}]\s*[0-9][0-9.]*(?=[{delimiter}\s]|$)", line)) for line in lines]
    return not counts.has_pairs(lines) and 2 * sum(count > 1 for count in numbers) >= len(lines) > 0


def _starts(pattern: str) -> Callable[[Request], Any]:
    return lambda request: re.match(pattern, "".join(request.first_lines).lstrip(), re.IGNORECASE)


_ANY_TABLE = ("sheet",)
_FORMATS = (
    # What is not one file.
    Format(
        "a data frame",
        lambda r: _of_tables([typed.frame_table(r.frame)], r),
        lambda r: r.frame is not None,
        refuses=_ANY_TABLE,
    ),
    Format("a table", _several_tables, lambda r: len(r.paths) > 1 and all(map(table_format, r.paths)), refuses=()),
    Format("one of several files", _several_files, lambda request: len(request.paths) > 1),
    Format("a folder of tables", _folder_of_shards, _shards, refuses=_ANY_TABLE),
    Format("a matrix of 10x Genomics", _matrix(single_cell.read_10x), _is_10x),
    Format(
        "a folder",
        lambda r: folders.read_folder(r, DATA_SUFFIXES - {".json"}),
        lambda r: r.path.is_dir(),
        refuses=("sheet", "columns"),
    ),
    # By suffix.
    Format("an image", folders.read_files, lambda request: folders.is_image(request.path)),
    *(
        Format(
            "a table without sheets",
            functools.partial(_tables, name),
            suffixes=each.suffixes,
            name=name,
            refuses=_ANY_TABLE * (name != "xlsx"),
        )
        for name, each in TABLE_FORMATS.items()
    ),
    Format("AnnData", _matrix(single_cell.read_h5ad), suffixes=(".h5ad",), refuses=_ANY_TABLE),
    Format("HDF5", _matrix(single_cell.read_10x_hdf5), suffixes=(".h5", ".hdf5")),
    Format("a matrix", _matrix(lambda request: matrices.read_npy(request.path)), suffixes=(".npy",)),
    Format("a matrix", _matrix(lambda request: matrices.read_npz(request.path)), suffixes=(".npz",)),
    Format("a matrix", _matrix(lambda request: matrices.read_market(request.path)), suffixes=(".mtx", ".mm")),
    Format("LDA-C", lambda request: CountFiles(request, "ldac"), suffixes=(".ldac", ".lda-c"), name="ldac"),
    Format("SVMlight", lambda r: CountFiles(r, "svmlight"), suffixes=(".svm", ".svmlight", ".libsvm"), name="svmlight"),
    Format("of another format", _refuse, suffixes=tuple(_OTHER_FORMATS), refuses=()),
    # By the options, by what the model was trained on, and by the first lines.
    Format(
        "fastText's", _fasttext, lambda r: typed.FASTTEXT_LABEL.search("".join(r.first_lines[:20])), name="fasttext"
    ),
    Format("ARFF", _refuse, _starts(r"(%.*\s*)*+@relation\b"), refuses=()),
    Format(
        "a table without sheets",
        functools.partial(_tables, "json"),
        _starts(r'(\[\s*)?\{\s*"[^"\n]+"\s*:'),
        refuses=_ANY_TABLE,
    ),
    Format(
        "a table without sheets",
        functools.partial(_tables, "csv"),
        lambda r: (r.for_the_data().given.for_tables() and not counts.has_pairs(r.first_lines[:1])) or _has_header(r),
        refuses=_ANY_TABLE,
    ),
    Format("read by line", folders.read_text_lines, lambda request: request.expected.by_line, name="lines"),
    Format("one text", folders.read_files, lambda r: (r.expected.kind, r.suffix) == ("texts", ".txt")),
    Format("UCI's", _matrix(lambda r: matrices.read_uci(r.path, r.encoding)), lambda r: matrices.is_uci(r.first_lines)),
    Format("a table without sheets", functools.partial(_tables, "csv"), _has_columns, refuses=_ANY_TABLE),
    Format("a count file", _pairs, lambda request: True),
)
DATA_SUFFIXES: frozenset[str] = frozenset({".dat", ".zip", *(suffix for each in _FORMATS for suffix in each.suffixes)})


def format_of(request: Request) -> Format:
    if request.format is None:
        return next(
            each for each in _FORMATS if (each.suffixes and request.suffix in each.suffixes) or each.claims(request)
        )
    named = {each.name: each for each in _FORMATS if each.name}
    if request.format not in named:
        raise InputError(f"format is {request.format!r}. Use {', '.join(named)}.")
    if request.frame is not None or len(request.paths) > 1 or request.path.is_dir():
        raise InputError(f"The format {request.format!r} takes one file. Give one, or leave the format out.")
    return named[request.format]
