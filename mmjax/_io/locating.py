"""Decides what a path or a data frame holds, before any features are made."""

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
from mmjax._data.texts import LineEncoder
from mmjax._errors import InputError
from mmjax._io.readers import annotations, count_tables, folders, index, matrices, tables
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.readers.responses import read_responses, refuse_columns
from mmjax._io.readers.text import Encoding, read_lines, suffix_of
from mmjax._io.vision.decode import readable

PathLike = str | os.PathLike[str]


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


def _optional(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _is_table(path: Path, given: Columns, kind: str | None, encoding: Encoding) -> bool:
    if folders.is_image(path) or suffix_of(path) in (*matrices.SUFFIXES, ".json"):
        return False
    if suffix_of(path) in tables.SUFFIXES or given.for_tables():
        return True
    return kind != "texts" and bool(tables.find_header(read_lines(path, encoding), index.CONTENTS, ()))


def _collection(
    paths: list[Path], split: str | None, kind: str | None, skip_damaged: bool, encoding: Encoding
) -> Collection | None:
    """The images or texts at the paths, or None for a count file."""
    path, suffix = paths[0], suffix_of(paths[0])
    if len(paths) == 1 and path.is_dir():
        return folders.read_folder(path, split, kind, encoding)
    if split is not None:
        raise InputError(f"{path} has no splits. They come from a CSV index or from sub-folders; leave the split out.")
    if len(paths) == 1 and suffix == ".json":
        return annotations.read_coco(path, skip_damaged)
    are_files = len(paths) > 1 or folders.is_image(path) or (kind, suffix) == ("texts", ".txt")
    return folders.read_files(paths, encoding) if are_files else None


def locate(
    data: PathLike | Sequence[PathLike] | Any,
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    split: str | None = None,
    vocabulary: PathLike | None = None,
    format: str | None = None,
    response: str | None = None,
    like: Any = None,
    skip_damaged: bool = False,
    **column_options: Any,
) -> Collection | CountFiles:
    """`like`, a corpus or a fitted model, says what to expect and which columns to take."""
    given, stored = Columns.given(column_options), Columns() if like is None else like._columns
    encoder, frame = encoder_of(like), as_frame(data)
    kind, encoding = encoder and encoder.kind, given.encoding or tuple(filter(None, [stored.encoding]))
    paths = (
        [Path("the data frame")]
        if frame is not None
        else list(map(Path, [data] if isinstance(data, str | os.PathLike) else data))
    )
    if not paths:
        raise InputError("No path was given. Give a file, a folder or a list of images.")
    if response not in (None, "labels", "tags", "targets"):
        raise InputError(f"response is {response!r}. Use 'labels', 'tags' or 'targets'.")
    if frame is None and len(paths) == 1 and not paths[0].exists():
        raise InputError(f"There is no file or folder {paths[0]}. Check the path.")
    files = CountFiles(
        paths[0], _optional(labels), _optional(tags), _optional(vocabulary), format, response, encoding, given
    )
    is_file, collection = len(paths) == 1 and frame is None and paths[0].is_file(), None
    is_plain_file = is_file and suffix_of(paths[0]) not in tables.SUFFIXES and not given.for_tables()
    if format == "lines" or (format is None and is_plain_file and isinstance(encoder, LineEncoder)):
        if not is_file or split is not None or given.for_tables():
            raise InputError(
                "The format 'lines' takes one file, which has no splits or columns. Give a text on each line."
            )
        collection = folders.read_text_lines(paths[0], encoding)
    elif frame is not None or (is_file and _is_table(paths[0], given, kind, encoding)):
        table = index.open_table(paths[0], given, stored, encoding) if frame is None else tables.frame_table(frame)
        if kind == "texts" and len(table.names) == 1 and table.is_named:
            stored = dataclasses.replace(stored, text=(1,))
        # Beside a file of labels, the columns of the responses are that file's.
        own = given if labels is None else dataclasses.replace(given, label=(), target=())
        if kind is None and count_tables.holds_counts(table, own, stored):
            words = None if like is None else like.vocabulary
            named = count_tables.read_count_table(table, own, stored, split, response, files.labels, words)
            return dataclasses.replace(files, table=named)
        collection = index.as_collection(table, given, stored, split, skip_damaged, response)
    else:
        # A file of labels with names may have columns to choose among.
        unused = [
            name for name in given.for_tables() if labels is None or name not in ("label_column", "target_column")
        ]
        if unused:
            raise InputError(f"{paths[0]} is no table, so {', '.join(unused)} would change nothing. Leave that out.")
        collection = _collection(paths, split, kind, skip_damaged, encoding)
        if collection is not None and files.labels is not None:
            refuse_columns(files.labels, given)
    if collection is None:
        return files
    if vocabulary is not None or format not in (None, "lines") or given.documents:
        raise InputError(f"{paths[0]} holds {collection.kind}. Leave out the options of a count file.")
    for file, as_response in ((files.labels, response), (files.tags, "tags")):
        if file is not None:
            collection = collection.with_responses(
                read_responses(file, len(collection), paths[0], as_response, encoding)
            )
    collection = dataclasses.replace(
        collection, columns=dataclasses.replace(collection.columns, encoding=given.encoding)
    )
    return readable(collection, skip_damaged) if collection.kind == "images" else collection


def encoder_of(like: Any) -> Any:
    return None if like is None else like._origin.encoder if isinstance(like, Corpus) else like._encoder
