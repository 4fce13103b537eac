"""Every format that mmjax reads. The first entry that claims the data reads it."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from mmjax._data.collection import Collection
from mmjax._errors import InputError
from mmjax._io.readers import annotations, counts, folders, matrices, single_cell
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.request import Request
from mmjax._io.tables import delimited, index, roles, typed
from mmjax._io.tables.counts import Matrix, as_matrix
from mmjax._io.tables.opening import TABLE_FORMATS
from mmjax._io.tables.table import Table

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


def _of_table(table: Table | Mapping[str, Any], request: Request) -> Source:
    if not isinstance(table, Table):
        if "images" not in table:
            raise InputError(
                f"{request.path} is JSON, but neither records nor COCO's annotations. Write a list of records, as "
                "pandas does with orient='records'."
            )
        request.refuse("is COCO's JSON", *_NO_TABLE)
        return annotations.read_coco(request, table)
    own = request.for_the_data()
    table = roles.with_header_settled(table, own)
    found = roles.roles_of(table, own)
    if found["counts"]:
        return CountFiles.of(request, as_matrix(table, found, request))
    return index.as_collection(table, found, own)


def _table(name: str, request: Request) -> Source:
    header = roles.expected_header(request.for_the_data())
    return _of_table(TABLE_FORMATS[name].read(request.path, request, header), request)


def _fasttext(request: Request) -> Source:
    table = typed.read_fasttext(request.path, request.encoding)
    found = _of_table(
        table, request.with_columns(request.given, type(request.stored)(encoding=request.stored.encoding))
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
    return CountFiles(request, counts.detect_format(request.path, request.first_lines, request.labels is not None))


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
FORMATS = (
    # What is not one file.
    Format(
        "a data frame",
        lambda r: _of_table(typed.frame_table(r.frame), r),
        lambda r: r.frame is not None,
        refuses=_ANY_TABLE,
    ),
    Format("one of several files", folders.read_files, lambda request: len(request.paths) > 1),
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
            "no workbook",
            functools.partial(_table, name),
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
        "no workbook", functools.partial(_table, "json"), _starts(r'(\[\s*)?\{\s*"[^"\n]+"\s*:'), refuses=_ANY_TABLE
    ),
    Format(
        "no workbook",
        functools.partial(_table, "csv"),
        lambda r: (r.for_the_data().given.for_tables() and not counts.has_pairs(r.first_lines[:1])) or _has_header(r),
        refuses=_ANY_TABLE,
    ),
    Format("read by line", folders.read_text_lines, lambda request: request.expected.by_line, name="lines"),
    Format("one text", folders.read_files, lambda r: (r.expected.kind, r.suffix) == ("texts", ".txt")),
    Format("UCI's", _matrix(lambda r: matrices.read_uci(r.path, r.encoding)), lambda r: matrices.is_uci(r.first_lines)),
    Format("no workbook", functools.partial(_table, "csv"), _has_columns, refuses=_ANY_TABLE),
    Format("a count file", _pairs, lambda request: True),
)
DATA_SUFFIXES: frozenset[str] = frozenset({".dat", ".zip", *(suffix for each in FORMATS for suffix in each.suffixes)})


def format_of(request: Request) -> Format:
    if request.format is None:
        return next(
            each for each in FORMATS if (each.suffixes and request.suffix in each.suffixes) or each.claims(request)
        )
    named = {each.name: each for each in FORMATS if each.name}
    if request.format not in named:
        raise InputError(f"format is {request.format!r}. Use {', '.join(named)}.")
    if request.frame is not None or len(request.paths) > 1 or request.path.is_dir():
        raise InputError(f"The format {request.format!r} takes one file. Give one, or leave the format out.")
    return named[request.format]
