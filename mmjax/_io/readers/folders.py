"""Images or texts in folders, with a sub-folder for each class or none, in single files, or on lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mmjax._data.collection import Collection, Item
from mmjax._data.labels import Label, parse_labels
from mmjax._errors import InputError, missing_extra, warn
from mmjax._io.readers import annotations, counts, matrices, tables
from mmjax._io.readers.text import Encoding, read_lines, read_list, suffix_of
from mmjax._io.vision.decode import HEIF_SUFFIXES, opens_heif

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
_NOT_DOCUMENTS = ("readme", "license", "licence", "notice")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_IMAGE_FOLDERS = {"images", "imgs", "jpegimages"}
_MASK_FOLDERS = {"masks", "annotations", "labels", "segmentations", "groundtruth"}
_DATA_SUFFIXES = (".dat", *counts.FORMAT_OF_SUFFIX, *matrices.SUFFIXES, *tables.SUFFIXES)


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


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def _is_text(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.stem.lower() not in _NOT_DOCUMENTS


def _item(path: Path, name: str, encoding: Encoding, label: Label | None = None) -> Item:
    return Item(name, path if is_image(path) else "".join(read_lines(path, encoding)), label)


def read_folder(folder: Path, split: str | None, kind: str | None = None, encoding: Encoding = None) -> Collection:
    """`kind` says what to look for. Without it, images win over the notes that may lie beside them."""
    if annotations.is_voc(folder):
        return annotations.read_voc(folder, [path for path in _files(folder / "JPEGImages") if is_image(path)], split)
    if split is not None:
        if not (folder / split).is_dir():
            raise InputError(f"{folder} has no sub-folder for the split {split!r}. Leave the split out, or add it.")
        folder = folder / split
    files = list(_files(folder))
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
    data_files = [path for path in files if suffix_of(path) in _DATA_SUFFIXES]
    if kind is None and data_files and len(chosen) <= len(data_files) and {path.parent for path in files} == {folder}:
        raise InputError(f"{folder} holds data files, such as {data_files[0].name}. Give one of them, not the folder.")
    if not chosen:
        raise InputError(f"{folder} holds no {kind or 'images or .txt files'}. Use a sub-folder for each class.")
    names = [path.relative_to(folder) for path in chosen]
    # Beside a folder of annotations, the folder of all images is no class.
    depth = int(
        any(path.suffix.lower() in (".xml", ".json") for path in files)
        and {name.parts[0].lower() for name in names} <= _IMAGE_FOLDERS
    )
    classes = [name.parts[depth] if len(name.parts) > depth + 1 else None for name in names]
    sub_folders = {name.lower() for name in classes if name}
    if sub_folders <= _SPLITS and any(len(name.parts) > 2 for name in names):
        raise InputError(f"{folder} holds splits, not classes. Choose one of its sub-folders, as with --split train.")
    if sub_folders <= _IMAGE_FOLDERS | _MASK_FOLDERS and sub_folders & _IMAGE_FOLDERS and sub_folders & _MASK_FOLDERS:
        raise InputError(f"{folder} holds images and their masks, not classes. Give a CSV index that pairs them.")
    items = tuple(
        _item(path, name.as_posix(), encoding, label)
        for path, name, label in zip(chosen, names, parse_labels(classes), strict=True)
    )
    return annotations.with_annotations(items, files) if chosen is images else Collection("texts", items)


def read_files(paths: Sequence[Path], encoding: Encoding) -> Collection:
    for path in paths:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Give one folder or data file, or several images or texts.")
    if len({is_image(path) for path in paths}) != 1:
        raise InputError("Give one or more images, or one or more text files, but not both.")
    return Collection(
        "images" if is_image(paths[0]) else "texts", tuple(_item(path, str(path), encoding) for path in paths)
    )


def read_text_lines(path: Path, encoding: Encoding) -> Collection:
    """A text on each line. An empty line is an empty text, except at the end."""
    texts = read_list(path, keep_blank=True, verbatim=True, encoding=encoding)
    while not texts[-1]:
        texts.pop()
    return Collection("texts", tuple(Item(str(row), text) for row, text in enumerate(texts)), by_line=True)
