"""Finds the documents in a path or a data frame, with their responses, before any features are made."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmjax._data.collection import Collection
from mmjax._data.columns import Columns, as_frame
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._io.formats import DATA_SUFFIXES, Source, format_of
from mmjax._io.readers import folders
from mmjax._io.request import Expected, Purpose, Request
from mmjax._io.tables.columns import columns_beside
from mmjax._io.tables.label_files import Documents, responses_beside
from mmjax._io.tables.worksheet import read_worksheet
from mmjax._io.text import plain_suffix
from mmjax._io.vision.decode import readable

PathLike = str | os.PathLike[str]
_LONGEST_QUOTE = 200


def is_path(data: Any) -> bool:
    """Strings in a list are paths if each exists or names an image, and else texts."""
    if not isinstance(data, list | tuple):
        return isinstance(data, str | os.PathLike)
    if not data or not all(isinstance(entry, str | os.PathLike) for entry in data):
        return False
    if any(isinstance(entry, os.PathLike) for entry in data):
        return True
    # Unlike Path's, this check takes a text that is too long for a file name.
    return all(os.path.exists(entry) or folders.is_image(Path(entry)) for entry in data)  # noqa: PTH110


def is_texts(data: Any) -> bool:
    """Whether this is a sequence of strings, of which some may be missing."""
    if (
        isinstance(data, str)
        or getattr(data, "ndim", 1) != 1
        or isinstance(data, Corpus)
        or not np.iterable(data)
        or hasattr(data, "columns")
    ):
        return False
    return isinstance(data, Iterator) or (
        not isinstance(data, jax.Array) and any(isinstance(entry, str) for entry in data)
    )


def looks_like_path(string: str) -> bool:
    is_data = plain_suffix(Path(string)) in {".txt", *DATA_SUFFIXES, *folders.IMAGE_SUFFIXES}
    return is_data or string.endswith(("/", os.sep))


def one_text(string: str) -> list[str]:
    """A bare string may come from a stranger, so it never opens a file. Nor is a path taken for a text unawares."""
    if looks_like_path(string) or os.path.isdir(string):  # noqa: PTH112 - never raises
        shown = repr(string) if len(string) <= _LONGEST_QUOTE else "..."
        raise InputError(
            f"This string may be a text or a path. Give [{shown}] for a text, or Path({shown}) to read it."
        )
    return [string]


def encoder_of(like: Any) -> Any:
    return None if like is None else like._origin.encoder if isinstance(like, Corpus) else like._encoder


def _expected(like: Any) -> Expected:
    if like is None:
        return Expected()
    if isinstance(like, Collection):
        return Expected(like.kind, like.by_line, like.columns)
    encoder = encoder_of(like)
    kind, words = (encoder.kind, ()) if encoder else ("counts", like.vocabulary or ())
    return Expected(kind, bool(encoder and encoder.by_line), like._columns, words, like.classes, like.tag_names)


def _completed(collection: Collection, request: Request) -> Collection:
    """With what the files of labels and tags say, and without damaged images."""
    request.refuse(f"holds {collection.kind}", "vocabulary")
    if request.given.documents:
        raise InputError(f"{request.path} holds {collection.kind}, so documents would change nothing. Leave that out.")
    names = collection.names() if collection.are_named else None
    no_order = folders.doubtful_order(names) if names and request.path.is_dir() else None
    documents = Documents(request.path, len(collection), names, no_order)
    beside, kept = columns_beside(documents, request)
    found = responses_beside(documents, request) | beside
    if request.worksheet:
        found |= request.worksheet.joined(collection.values | found.values, collection.names(), collection.texts())
    columns = collection.columns.replace(**kept)
    columns = columns.replace(
        encoding=request.given.encoding, sources=columns.sources | found.sources | request.encoding_note()
    )
    collection = dataclasses.replace(collection.with_values(found.values), columns=columns)
    return readable(collection, request.skip_damaged) if collection.kind == "images" else collection


def locate(
    data: PathLike | Sequence[PathLike] | Any,
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    vocabulary: PathLike | None = None,
    like: Any = None,
    purpose: Purpose | None = None,
    **options: Any,
) -> Source:
    """`like`, other data or a fitted model, says what to expect. Without it, the data is by default for training."""
    frame = as_frame(data)
    paths = ["the data frame"] if frame is not None else [data] if isinstance(data, str | os.PathLike) else data
    if not paths:
        raise InputError("No path was given. Give a file, a folder or a list of images.")
    if options.get("response") not in (None, "labels", "tags", "targets"):
        raise InputError(f"response is {options['response']!r}. Use 'labels', 'tags' or 'targets'.")
    files = {"labels": labels, "tags": tags, "vocabulary": vocabulary}
    plain: dict[str, Any] = {name: Path(path) for name, path in files.items() if path is not None}
    plain |= {name: options.get(name) for name in ("split", "sheet", "format", "response", "skip_damaged", "columns")}
    if worksheet := read_worksheet(plain.get("labels"), options.get("encoding")):
        plain |= {"labels": None, "worksheet": worksheet}
    request = Request(
        tuple(map(Path, paths)),
        frame,
        **plain,
        purpose=purpose or ("training" if like is None else "applying"),
        given=Columns.given(options),
        expected=_expected(like),
    )
    for path in (path for path in request.paths if frame is None and not path.exists()):
        raise InputError(f"There is no file or folder {path}. Check the path.")
    chosen = format_of(request)
    request.refuse(f"is {chosen.title}", *chosen.refuses)
    source = chosen.read(request)
    return _completed(source, request) if isinstance(source, Collection) else source
