"""Turns the objects of annotated images into tags and masks, and reads the XML or JSON file beside an image."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from mmjax._data.collection import Collection, Item
from mmjax._data.labels import BACKGROUND, Label, Unsure
from mmjax._errors import MAX_ANNOTATION_BYTES, MAX_TAGS, InputError, check_limit
from mmjax._io.readers.outlines import Outlines, Stamp
from mmjax._io.request import Request
from mmjax._io.text import read_lines
from mmjax._io.vision.mask_keys import IGNORED, VOID, Key, is_background, tags_of

_CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48)


class Object(NamedTuple):
    """A box is no outline, as most of it is something else."""

    name: str
    outline: Any = None
    box: Any = None
    is_difficult: bool = False


class Annotation(NamedTuple):
    """`has_background` says that what no outline covers is background, and not merely left out."""

    source: Path
    objects: list[Object]
    size: tuple[int, int] | None = None
    has_background: bool = True


def box_between(left: Any, top: Any, right: Any, bottom: Any) -> Any:
    return [[left, top, right, top, right, bottom, left, bottom]]


@contextlib.contextmanager
def as_format(path: Path, name: str) -> Iterator[None]:
    check_limit(f"The size of {path} in bytes", path.stat().st_size, MAX_ANNOTATION_BYTES, "Split it.")
    try:
        yield
    except InputError:
        raise
    except (
        ElementTree.ParseError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is not whole {name} ({error!r:.200}). Export or download it again.") from None


def picture_size(width: Any, height: Any) -> tuple[int, int] | None:
    return (int(width), int(height)) if width and height and int(width) and int(height) else None


def _json(path: Path) -> Any:
    return json.loads("".join(read_lines(path, longest=MAX_ANNOTATION_BYTES)))


def from_xml(path: Path) -> Annotation | None:
    """Pascal VOC's and LabelMe's differ only in their outlines. LabelMe's annotators outlined what they chose to."""
    with as_format(path, "Pascal VOC or LabelMe XML"):
        root, objects = ElementTree.parse(path).getroot(), []
        for node in root.findall("object"):
            name = " ".join((node.findtext("name") or "").split())
            points = [[float(point.findtext(axis) or "") for axis in "xy"] for point in node.findall("polygon/pt")]
            if name and (node.findtext("deleted") or "0").strip() != "1":
                is_outline = points and (node.findtext("type") or "").strip() != "bounding_box"
                is_difficult = (node.findtext("difficult") or "").strip().lower() in ("1", "true")
                objects.append(Object(name, [points] if is_outline else None, None, is_difficult))
        size = picture_size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
        return Annotation(path, objects, size, has_background=False) if root.tag == "annotation" else None


def _shape(shape: dict[str, Any]) -> Object:
    name, kind, points = shape["label"].strip(), shape.get("shape_type") or "polygon", shape["points"]
    if kind == "circle":
        centre, edge = (complex(*point) for point in points)
        return Object(name, [[[point.real, point.imag] for point in centre + abs(edge - centre) * _CIRCLE]])
    if kind == "mask":
        return Object(name, Stamp(shape["mask"], points[0]))
    if kind in ("rectangle", "oriented_rectangle"):
        box = box_between(*np.min(points, 0), *np.max(points, 0)) if kind == "rectangle" else [points]
        return Object(name, box) if name == IGNORED else Object(name, None, box)
    return Object(name, [points] if kind == "polygon" else None)


def _from_json(path: Path) -> Annotation | None:
    with as_format(path, "LabelMe JSON"):
        tree = _json(path)
        if not isinstance(tree, dict) or "shapes" not in tree:
            return None
        objects = [_shape(shape) for shape in tree["shapes"] if shape["label"].strip()]
        objects += [Object(name) for name, is_set in (tree.get("flags") or {}).items() if is_set]
        return Annotation(path, objects, picture_size(tree.get("imageWidth"), tree.get("imageHeight")))


def _respelled(found: Sequence[Annotation | None], known: Sequence[Label]) -> list[Annotation | None]:
    """Names that differ only in case are one: as the model or the masks have it, or else as it is mostly written."""
    counts = collections.Counter(each.name for own in found if own for each in own.objects)
    ranked = [*sorted(counts, key=lambda name: (counts[name], name)), *map(str, known)]
    spelling = {name.casefold(): BACKGROUND if is_background(name) else name for name in ranked}
    return [
        own and own._replace(objects=[each._replace(name=spelling[each.name.casefold()]) for each in own.objects])
        for own in found
    ]


def _tags(own: Annotation) -> tuple[str, ...]:
    names = {each.name for each in own.objects} - {IGNORED, BACKGROUND}
    clear = {each.name for each in own.objects if not each.is_difficult}
    return tuple(name if name in clear else Unsure(name) for name in sorted(names))


def annotated(
    request: Request, items: Sequence[Item], found: Sequence[Annotation | None], key: Key | None = None
) -> Collection:
    """`key` is that of the masks which the items have already. Those give the tags of an image without annotation."""
    found = _respelled(found, [*(key.names if key else ()), *request.expected.tags])
    outlined = {each.name for own in found if own for each in own.objects if each.outline} - {IGNORED}
    outlined |= {BACKGROUND} if outlined and any(own and own.has_background for own in found) else set()
    painted = key.names[1:] if key else ()
    names = [*painted, *sorted(outlined - set(painted), key=lambda name: (name != BACKGROUND, name))]
    check_limit("The number of objects", len(names), min(MAX_TAGS, 2**15 - 1), "Drop the rarest ones.")
    numbers = {name: number for number, name in enumerate(names, 1)} | {IGNORED: 0}

    def described(item: Item, own: Annotation | None) -> Item:
        if own is None or item.mask:
            return item
        shapes = [(numbers[each.name], each.outline) for each in own.objects if each.outline and each.name in numbers]
        rest = numbers.get(BACKGROUND, 0) * own.has_background
        boxes = [each.box for each in own.objects if each.box and not each.outline]
        is_drawn = any(number for number, _ in shapes) or (rest and not own.objects)
        return dataclasses.replace(item, mask=Outlines(own.source, shapes, own.size, rest, boxes) if is_drawn else None)

    tags = [_tags(own) if own else tags_of(item) for item, own in zip(items, found, strict=True)]
    objects = (VOID, *names) if names else ()
    return Collection("images", tuple(map(described, items, found)), objects, values={"tags": tags})


def with_annotations(request: Request, items: Sequence[Item], files: Sequence[Path], key: Key | None) -> Collection:
    """Adds what an XML or JSON file of each image's name says: beside it, or in a folder that mirrors its own."""
    by_stem = collections.defaultdict(list)
    for path in files:
        if path.suffix.lower() in (".xml", ".json"):
            by_stem[path.stem].append(path)
    sharing = collections.Counter(Path(item.content).stem for item in items)

    def annotation(image: Path) -> Annotation | None:
        near = [
            path for path in by_stem[image.stem] if sharing[image.stem] == 1 or path.parent.name == image.parent.name
        ]
        path = max(near, key=lambda path: path.parent == image.parent, default=None)
        return None if path is None else (from_xml if path.suffix.lower() == ".xml" else _from_json)(path)

    return annotated(request, items, [annotation(Path(item.content)) for item in items], key)
