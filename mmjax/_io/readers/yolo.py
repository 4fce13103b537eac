"""Images with YOLO's label files: a line for each object, with its class's number and its box or polygon."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import yaml

from mmjax._data.collection import Collection, Item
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


def _names(path: Path | None, request: Request) -> dict[int, str] | None:
    if path is None or path.suffix not in (".yaml", ".yml"):
        return None if path is None else dict(enumerate(read_list(path, encoding=request.encoding)))
    with reading(path, "YAML file with the classes' names"):
        # This loader leaves every value a text, so that a class may be called no.
        names = yaml.load("".join(read_lines(path, request.encoding)), yaml.BaseLoader)["names"]
        return {
            int(number): str(name) for number, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }


def _annotation(path: Path, names: dict[int, str] | None) -> Annotation:
    """An image without a file shows no object."""
    objects = []
    for fields in filter(None, map(str.split, read_lines(path) if path.is_file() else ())):
        with as_format(path, "YOLO labels"):
            number, values = int(fields[0]), list(map(float, fields[1:]))
            if names is not None and number not in names:
                raise InputError(f"{path} has the class {number}, which the list of names lacks. Add it there.")
            name, (x, y, width, height) = names[number] if names else str(number), values[:4]
            box = Scaled(box_between(x - width / 2, y - height / 2, x + width / 2, y + height / 2))
            objects.append(
                Object(name, None, box) if len(fields) in _FIELDS_OF_A_BOX else Object(name, Scaled([values]))
            )
    return Annotation(path, objects)


def read_yolo(request: Request, files: Sequence[Path], images: Sequence[Path]) -> Collection:
    root, listed = request.path, _name_file(files)
    folders = [image.relative_to(root).parts[:-1] for image in images]
    own = [next((name for name in parts if splits.is_plain_split(name.rstrip("0123456789"))), "") for parts in folders]
    chosen, names = splits.chosen_splits(set(own), request, root), _names(listed, request)
    images = [image for image, split in zip(images, own, strict=True) if split in chosen]
    labels = [_label_file(image, root) for image in images]
    items = [Item(image.relative_to(root).as_posix(), image) for image in images]
    found = annotated(request, items, [_annotation(path, names) for path in labels])
    return dataclasses.replace(found, files=(*filter(Path.is_file, labels), *filter(None, [listed])))
