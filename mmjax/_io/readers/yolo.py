"""Images with YOLO's label files: a line for each object, with its class's number and its box or polygon."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from mmjax._data.collection import Collection, Item
from mmjax._data.columns import Columns
from mmjax._errors import InputError
from mmjax._io import splits
from mmjax._io.readers.annotations import Annotation, Object, annotated, as_format, box_between
from mmjax._io.readers.outlines import Scaled
from mmjax._io.request import Request
from mmjax._io.text import read_lines, read_list, reading

_NAME_FILES = ("data.yaml", "dataset.yaml", "classes.txt", "obj.names", "classes.names")
# A class, a box, and perhaps a confidence.
_FIELDS_OF_A_BOX = (5, 6)


def _label_file(image: Path, root: Path) -> Path:
    """In the folder labels/ that mirrors images/, or beside the image."""
    parts = image.relative_to(root).with_suffix(".txt").parts
    mirrored = root.joinpath(*("labels" if part == "images" else part for part in parts))
    return mirrored if mirrored.is_file() else image.with_suffix(".txt")


def _name_file(files: Sequence[Path]) -> Path | None:
    found = [path for path in files if path.name in _NAME_FILES]
    found += [path for path in files if path.suffix in (".yaml", ".yml")]
    return min(found, key=lambda path: len(path.parts), default=None)


def is_yolo(root: Path, files: Sequence[Path], images: Sequence[Path]) -> bool:
    labels = [path for image in images if (path := _label_file(image, root)).is_file()]
    has_names = any(path.name in _NAME_FILES for path in files)
    return any(has_names or "labels" in path.relative_to(root).parts for path in labels)


def _settings(path: Path | None, request: Request) -> dict[str, Any]:
    """What data.yaml says. A plain list gives only the "names", which are by number here."""
    if path is None or path.suffix not in (".yaml", ".yml"):
        return {} if path is None else {"names": dict(enumerate(read_list(path, encoding=request.encoding)))}
    with reading(path, "YAML file with the classes' names"):
        # This loader leaves every value a text, so that a class may be called no.
        settings = yaml.load("".join(read_lines(path, request.encoding)), yaml.BaseLoader)
        names = settings["names"].items() if isinstance(settings["names"], dict) else enumerate(settings["names"])
        return settings | {"names": {int(number): str(name) for number, name in names}}


def _annotation(path: Path, settings: dict[str, Any]) -> Annotation:
    """An image without a file shows no object. In a set of poses, what follows the box is keypoints."""
    objects, names = [], settings.get("names")
    for fields in filter(None, map(str.split, read_lines(path) if path.is_file() else ())):
        with as_format(path, "YOLO labels"):
            number, *values = map(float, fields)
            if not number.is_integer() or (names is not None and number not in names):
                raise InputError(f"{path} has the class {number:g}, which the list of names lacks. Add it there.")
            name, (x, y, width, height) = names[number] if names else str(int(number)), values[:4]
            box = Scaled(box_between(x - width / 2, y - height / 2, x + width / 2, y + height / 2))
            is_box = len(fields) in _FIELDS_OF_A_BOX or "kpt_shape" in settings
            objects.append(Object(name, None, box) if is_box else Object(name, Scaled([values])))
    return Annotation(path, objects)


def _found(root: Path, entry: str) -> Path | None:
    """These paths count from wherever the set was made, so the longest end of one that exists here is taken."""
    parts = [part for part in PurePosixPath(entry.replace("\\", "/")).parts if part not in ("/", "..")]
    ends = (root.joinpath(*parts[start:]) for start in range(len(parts)))
    return next(filter(os.path.exists, ends), None)


def _listed_splits(request: Request, settings: dict[str, Any], images: Sequence[Path]) -> dict[str, set[Path]]:
    """The images of each folder or list that data.yaml names as a split, or else of lists such as train.txt."""
    root = request.path
    entries = {name: settings[name] for name in ("train", "val", "test") if settings.get(name)}
    entries = entries or {path.stem: path.name for path in root.glob("*.txt") if splits.is_plain_split(path.stem)}
    members: dict[str, set[Path]] = collections.defaultdict(set)
    for name, own in entries.items():
        for place in filter(None, (_found(root, str(entry)) for entry in (own if isinstance(own, list) else [own]))):
            if place.is_dir():
                members[name] |= {image for image in images if image.is_relative_to(place)}
            else:
                lines = filter(None, map(str.strip, read_lines(place, request.encoding)))
                members[name] |= set(images) & {_found(root, line) for line in lines}
    return {name: own for name, own in members.items() if own}


def _splits(request: Request, settings: dict[str, Any], images: Sequence[Path]) -> dict[str, set[Path]]:
    """An image that no list has is in the split that one of its folders is named after, or in none."""
    members = collections.defaultdict(set, _listed_splits(request, settings, images))
    for image in set(images).difference(*members.values()):
        folders = image.relative_to(request.path).parts[:-1]
        members[next((name for name in folders if splits.is_plain_split(name.rstrip("0123456789"))), "")].add(image)
    return members


def read_yolo(request: Request, files: Sequence[Path], images: Sequence[Path]) -> Collection:
    root, listed = request.path, _name_file(files)
    members = _splits(request, settings := _settings(listed, request), images)
    chosen = splits.chosen_splits(members, request, root)
    images = [image for image in images if any(image in members[name] for name in chosen)]
    labels = [_label_file(image, root) for image in images]
    items = [Item(image.relative_to(root).as_posix(), image) for image in images]
    return dataclasses.replace(
        annotated(request, items, [_annotation(path, settings) for path in labels]),
        files=(*filter(Path.is_file, labels), *filter(None, [listed])),
        columns=Columns(sources=splits.described(chosen, members)),
    )
