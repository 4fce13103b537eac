"""Images or texts in folders, with a sub-folder for each class or none, in single files, or on lines."""

import dataclasses
import itertools
import re
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from mmjax._data.collection import Collection, Item
from mmjax._data.columns import Columns
from mmjax._data.labels import labels_as_written, settled_labels
from mmjax._data.summary import about_missing
from mmjax._errors import InputError, missing_extra, warn
from mmjax._io import splits
from mmjax._io.readers import annotations, voc, yolo
from mmjax._io.request import Request
from mmjax._io.tables.opening import table_format
from mmjax._io.text import NOT_DOCUMENTS, Encoding, head, plain_suffix, read_lines, read_list
from mmjax._io.vision.decode import HEIF_SUFFIXES, opens_heif
from mmjax._io.vision.mask_keys import KEY_FILES, Key, Painted, key_in, read_key
from mmjax._storage.outputs import written_by_us

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    *HEIF_SUFFIXES,
)
_UNREADABLE_IMAGE_SUFFIXES = (".dng", ".cr2", ".nef", ".arw")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_IMAGE_FOLDERS = {"images", "imgs", "jpegimages"}
_MASK_FOLDERS = {"masks", "annotations", "labels", "segmentations", "groundtruth"}


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Visible files in order of name, following links but not their loops."""
    if folder.resolve() in above:
        return
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from None
    for path in entries:
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS:
            continue
        if path.is_dir():
            yield from _files(path, above | {folder.resolve()})
        else:
            yield path


def data_files(folder: Path) -> list[Path]:
    """Without the notes and marks that tools leave among them, such as README.md and _SUCCESS."""
    return [path for path in _files(folder) if path.stem.lower() not in NOT_DOCUMENTS and path.name[0] != "_"]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _is_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.stem.lower() not in NOT_DOCUMENTS


def _item(path: Path, name: str, encoding: Encoding) -> Item:
    return Item(name, path if is_image(path) else "".join(read_lines(path, encoding)))


def _documents(folder: Path, files: list[Path], kind: str | None, data_suffixes: Container[str]) -> list[Path]:
    """`kind` says what to look for. Without it, images win over the notes that may lie beside them."""
    images, texts = [path for path in files if is_image(path)], [path for path in files if _is_text(path)]
    if (heif := [path for path in images if path.suffix.lower() in HEIF_SUFFIXES]) and not opens_heif():
        refusal = missing_extra(f"Reading {len(heif)} HEIC images, such as {heif[0]},", "heic")
        if len(heif) == len(images) and kind != "texts" and not texts:
            raise refusal
        warn(f"Left images out. {refusal}")
        images = [path for path in images if path.suffix.lower() not in HEIF_SUFFIXES]
    chosen = texts if kind == "texts" or (kind is None and len(texts) > 10 * len(images)) else images
    if unreadable := [path for path in files if path.suffix.lower() in _UNREADABLE_IMAGE_SUFFIXES]:
        warn(f"Left out {len(unreadable)} images in a format that mmjax cannot read, such as {unreadable[0]}.")
    data = [path for path in files if plain_suffix(path) in data_suffixes]
    if kind is None and data and len(chosen) <= len(data) and {path.parent for path in files} == {folder}:
        raise InputError(f"{folder} holds data files, such as {data[0].name}. Give those, not the folder.")
    if not chosen:
        raise InputError(f"{folder} holds no {kind or 'images or .txt files'}. Use a sub-folder for each class.")
    # Masks and overlays that a command wrote among the photographs are no documents on its next run.
    ours = written_by_us(chosen)
    return [path for path in chosen if path not in ours] or chosen


def _classes(folder: Path, names: list[Path], has_annotations: bool) -> list[str | None]:
    """Each document's first sub-folder, past a wrapper as in seg_train/seg_train/, or images/ beside annotations."""
    first = {name.parts[0].lower() for name in names}
    is_wrapper = first == {folder.name.lower()} and any(len(name.parts) > 2 for name in names)
    depth = int(is_wrapper or (has_annotations and first <= _IMAGE_FOLDERS))
    classes = [name.parts[depth] if len(name.parts) > depth + 1 else None for name in names]
    found = {name.lower() for name in classes if name}
    if found <= _IMAGE_FOLDERS | _MASK_FOLDERS and found & _IMAGE_FOLDERS and found & _MASK_FOLDERS:
        raise InputError(f"{folder} holds images and their masks, not classes. Give a CSV index that pairs them.")
    return classes


def _split_folders(request: Request, documents: list[Path]) -> tuple[list[Path], dict[str, str]]:
    """The sub-folders to read if they are splits, and else the folder itself."""
    folder, paths = request.path, [path.relative_to(request.path) for path in documents]
    names = {path.parts[0] for path in paths if len(path.parts) > 1}
    is_nested = any(len(path.parts) > 2 for path in paths) and all(map(splits.is_plain_split, names))
    if not is_nested and not splits.are_splits(names) and request.split in (None, "all"):
        return [folder], {}
    chosen = splits.chosen_splits(names, request, folder)
    return [folder / name for name in sorted(chosen)], splits.described(chosen, names)


def _masks_beside(files: list[Path]) -> dict[Path, Path]:
    """Such as a_mask.png for a.jpg."""
    images = {path.with_suffix(""): path for path in files if is_image(path)}
    named = ((re.fullmatch(r"(.+)[-_.]mask", stem.name, re.IGNORECASE), stem) for stem in images)
    pairs = ((stem.with_name(found[1]), stem) for found, stem in named if found)
    return {images[stem]: images[mask] for stem, mask in pairs if stem in images}


def _key_of(masks: list[Path], request: Request) -> Key | None:
    listed = {key_in(folder) or key_in(request.path) for folder in {mask.parent for mask in masks}}
    if None in listed:
        raise InputError(f"{masks[0]} is a mask, and no file names its values. List them in objects.txt, from 0.")
    keys = [read_key(path, request.encoding) for path in listed if path]
    if any(key != keys[0] for key in keys):
        raise InputError(f"The folders of {request.path} name their masks' values differently. Make the lists equal.")
    return next(iter(keys), None)


def _refuse_table_inside(request: Request, files: list[Path], documents: list[Path]) -> None:
    """Hugging Face and Roboflow put the labels in a table among the images, which reading the folder would ignore."""
    needs_labels = request.purpose == "scoring" or request.expected.kind is None
    if not needs_labels or request.labels or request.tags or request.worksheet or not is_image(documents[0]):
        return
    names, folders = {path.name for path in documents}, {path.parent for path in documents} | {request.path}
    tables = [path for path in files if path.parent in folders and table_format(path) in ("csv", "json")]
    for table in sorted(set(tables) - written_by_us(tables)):
        if not names.isdisjoint(map(str.strip, re.split(r'[,;\t\n"/]', "".join(head(table, request.encoding, 20))))):
            raise InputError(
                f"{table} describes the images of {request.path}, which has no other labels. Give that file in place "
                "of the folder, with --image-column (image_column=) and if need be --label-column or --tag-columns."
            )


def read_folder(request: Request, data_suffixes: Container[str] = ()) -> Collection:
    folder, split, kind = request.path, request.split, request.expected.kind
    kind = None if kind == "counts" else kind
    if voc.is_voc(folder):
        return voc.read_voc(request, [path for path in _files(folder / "JPEGImages") if is_image(path)])
    is_named = split is not None and (folder / split).is_dir()
    root = folder / split if split is not None and is_named else folder
    files = list(_files(root))
    if kind != "texts" and yolo.is_yolo(folder, [*files, *folder.iterdir()], list(filter(is_image, files))):
        everything = files if root == folder else list(_files(folder))
        return yolo.read_yolo(request, everything, list(filter(is_image, everything)))
    masks = _masks_beside(files)
    others = {*masks.values(), *(path for path in files if masks and path.name in KEY_FILES)}
    documents = _documents(root, [path for path in files if path not in others], kind, data_suffixes)
    parts, sources = ([root], {"split": str(split)}) if is_named else _split_folders(request, documents)
    has_annotations = any(path.suffix.lower() in (".xml", ".json") for path in files)
    paths, classes = [], []
    for part in parts:
        paths += (inside := [path for path in documents if path.is_relative_to(part)])
        classes += _classes(part, [path.relative_to(part) for path in inside], has_annotations)
    top, known = parts[0] if len(parts) == 1 else folder, request.expected.classes
    labels = settled_labels(labels_as_written(classes, known), known, folder)
    items = tuple(_item(path, path.relative_to(top).as_posix(), request.encoding) for path in paths)
    key = _key_of([masks[path] for path in paths if path in masks], request)
    if key:
        items = tuple(
            dataclasses.replace(item, mask=Painted(masks[path], key)) if path in masks else item
            for item, path in zip(items, paths, strict=True)
        )
    found = (
        annotations.with_annotations(request, items, files, key) if is_image(paths[0]) else Collection("texts", items)
    )
    if not (found := found.with_values({"labels": labels})).responses():
        _refuse_table_inside(request, files, paths)
    sources |= {"documents": str(folder), "labels": "its sub-folders"} | about_missing(labels)
    return dataclasses.replace(found, columns=Columns(by_file=True, sources=sources), files=(*paths, *others))


def doubtful_order(names: Sequence[str]) -> str | None:
    """How these files stand otherwise in a file manager, which sorts numbers by value and ignores case."""

    def as_shown(name: str) -> list[list[str | int]]:
        pieces = (re.split(r"([0-9]{1,99})", part.casefold()) for part in name.split("/"))
        return [[int(piece) if index % 2 else piece for index, piece in enumerate(part)] for part in pieces]

    for first, second in itertools.pairwise(names):
        if as_shown(first) > as_shown(second):
            return f"{first} may come before or after {second}"
    return None


def read_files(request: Request) -> Collection:
    paths = request.paths
    for path in paths:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Give one folder or data file, or several images or texts.")
    if len({is_image(path) for path in paths}) != 1:
        raise InputError("Give one or more images, or one or more text files, but not both.")
    items = tuple(_item(path, str(path), request.encoding) for path in paths)
    lines = 0 if len(paths) > 1 or is_image(paths[0]) else sum(map(bool, str(items[0].content).splitlines()))
    if lines > 1 and not request.stored.by_file:
        warn(f"Reading the {lines} lines of {paths[0]} as one text. For a text on each line, give --format lines.")
    return Collection("images" if is_image(paths[0]) else "texts", items, columns=Columns(by_file=True))


def read_text_lines(request: Request) -> Collection:
    """A text on each line. An empty line is an empty text, except at the end."""
    texts = read_list(request.path, keep_blank=True, verbatim=True, encoding=request.encoding)
    while not texts[-1]:
        texts.pop()
    columns = Columns(sources={"documents": f"the lines of {request.path.name}"})
    return dataclasses.replace(Collection.of_texts(texts), by_line=True, columns=columns, are_named=False)
