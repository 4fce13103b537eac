"""Images with annotations in COCO's, Pascal VOC's or LabelMe's format, as tags and masks."""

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
from mmjax._errors import MAX_ANNOTATION_BYTES, MAX_TAGS, InputError, check_limit
from mmjax._io import splits
from mmjax._io.readers.outlines import Outlines, VocMask
from mmjax._io.request import Request
from mmjax._io.text import read_lines, read_list

# The numbers in the masks of the Pascal VOC challenges, from 1.
_VOC_OBJECTS = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_CIRCLE = np.exp(2j * np.pi * np.arange(48) / 48)


class Annotation(NamedTuple):
    """Each object's name, with its outline or None."""

    source: Path
    objects: list[tuple[str, Any]]
    size: tuple[int, int] | None = None


@contextlib.contextmanager
def _as_format(path: Path, name: str) -> Iterator[None]:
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


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    return (int(width), int(height)) if width and height and int(width) and int(height) else None


def _json(path: Path) -> Any:
    return json.loads("".join(read_lines(path, longest=MAX_ANNOTATION_BYTES)))


def _from_xml(path: Path) -> Annotation | None:
    """Pascal VOC's and LabelMe's differ only in their outlines. A box is none, as most of it is something else."""
    with _as_format(path, "Pascal VOC or LabelMe XML"):
        root, objects = ElementTree.parse(path).getroot(), []
        for node in root.findall("object"):
            name = " ".join((node.findtext("name") or "").lower().split())
            points = [[float(point.findtext(axis) or "") for axis in "xy"] for point in node.findall("polygon/pt")]
            if name and (node.findtext("deleted") or "0").strip() != "1":
                objects.append((name, [points] if points else None))
        size = _size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
        return Annotation(path, objects, size) if root.tag == "annotation" else None


def _polygon(shape: dict[str, Any]) -> Any:
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if kind == "circle":
        centre, edge = (complex(*point) for point in points)
        return [[[point.real, point.imag] for point in centre + abs(edge - centre) * _CIRCLE]]
    return [points] if kind == "polygon" else None


def _from_json(path: Path) -> Annotation | None:
    with _as_format(path, "LabelMe JSON"):
        tree = _json(path)
        if not isinstance(tree, dict) or "shapes" not in tree:
            return None
        objects = [(shape["label"].strip(), _polygon(shape)) for shape in tree["shapes"] if shape["label"].strip()]
        objects += [(name, None) for name, is_set in (tree.get("flags") or {}).items() if is_set]
        return Annotation(path, objects, _size(tree.get("imageWidth"), tree.get("imageHeight")))


def _annotated(items: Sequence[Item], found: Sequence[Annotation | None], names: Sequence[str] = ()) -> Collection:
    names = names or sorted({name for each in found if each for name, shape in each.objects if shape})
    check_limit("The number of objects", len(names), min(MAX_TAGS, 2**15 - 1), "Drop the rarest ones.")
    numbers = {name: number for number, name in enumerate(names, 1)}

    def described(item: Item, own: Annotation | None) -> Item:
        if own is None:
            return item
        shapes = [(numbers[name], shape) for name, shape in own.objects if shape and name in numbers]
        mask = item.mask or (Outlines(own.source, shapes, own.size) if shapes else None)
        return dataclasses.replace(item, mask=mask)

    tags = [own and tuple(sorted({name for name, _ in own.objects})) for own in found]
    objects = ("void", *names) if names else ()
    return Collection("images", tuple(map(described, items, found)), objects, values={"tags": tags})


def with_annotations(items: Sequence[Item], files: Sequence[Path]) -> Collection:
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
        return None if path is None else (_from_xml if path.suffix.lower() == ".xml" else _from_json)(path)

    return _annotated(items, [annotation(Path(item.content)) for item in items])


def is_voc(folder: Path) -> bool:
    return (folder / "JPEGImages").is_dir() and (folder / "Annotations").is_dir()


def _in_voc_split(request: Request, images: Sequence[Path]) -> Sequence[Path]:
    """A split is a list under ImageSets, such as "train" or "Segmentation/val"."""
    folder, split = request.path, request.split
    places = [folder / "ImageSets" / part for part in ("Main", "Segmentation", "")]
    if split is None and request.for_training:
        names = {path.stem for place in places for path in place.glob("*.txt") if splits.is_plain_split(path.stem)}
        chosen = splits.chosen_splits(names, request, folder)
        split = min(chosen) if chosen != names else None
    lists = [path for place in places if (path := place / f"{split}.txt").is_file()]
    if split is None or (split == "all" and not lists):
        return images
    if not lists:
        raise InputError(f"{folder} has no split {split!r}. Name a list in ImageSets/Main, such as train.")
    listed = {line.split()[0] for line in read_list(lists[0])}
    if missing := listed - {image.stem for image in images}:
        raise InputError(f"{lists[0]} lists {min(missing)!r}, which is not in JPEGImages. Add it, or remove the line.")
    return [image for image in images if image.stem in listed]


def read_voc(request: Request, images: Sequence[Path]) -> Collection:
    folder, images = request.path, _in_voc_split(request, images)
    files = [folder / "Annotations" / f"{image.stem}.xml" for image in images]
    annotations = [_from_xml(path) if path.is_file() else None for path in files]
    masks = [folder / "SegmentationClass" / f"{image.stem}.png" for image in images]
    items = [
        Item(image.name, image, mask=VocMask(mask) if mask.is_file() else None)
        for image, mask in zip(images, masks, strict=True)
    ]
    if not any(item.mask for item in items):
        return _annotated(items, annotations)
    key = next((folder / name for name in ("objects.txt", "class_names.txt") if (folder / name).is_file()), None)
    if key is None and not {name for each in annotations if each for name, _ in each.objects} <= set(_VOC_OBJECTS):
        raise InputError(
            f"{folder} has masks, and other objects than Pascal VOC's. Name their values in objects.txt, from 0."
        )
    return _annotated(items, annotations, [name.lower() for name in read_list(key)[1:]] if key else _VOC_OBJECTS)


def read_coco(path: Path, tree: Any, skip_missing: bool) -> Collection:
    """The images lie beside the file, in images/, or in a folder such as val2017/ for instances_val2017.json."""
    with _as_format(path, "COCO JSON"):
        split = path.name.partition(".")[0].rpartition("_")[2]
        names = {category["id"]: category["name"].strip() for category in tree["categories"]}
        objects: dict[Any, list[Any]] = {image["id"]: [] for image in tree["images"]}
        for entry in tree.get("annotations", ()):
            objects[entry["image_id"]].append((names[entry["category_id"]], entry.get("segmentation") or None))
        files = [image["file_name"].replace("\\", "/") for image in tree["images"]]
        found = [
            Annotation(path, objects[image["id"]], _size(image.get("width"), image.get("height")))
            for image in tree["images"]
        ]
        above = path.absolute().parent.parent
        folders = [
            root / part for root in (path.parent, above) for part in ("", "images", split, f"images/{split}", "data")
        ]
        folder = max(folders, key=lambda folder: sum((folder / name).is_file() for name in files[:20]))
        missing = [name for name in files if not (folder / name).is_file()]
    if not files or (missing and not skip_missing):
        fault = f"names {missing[0]!r}, which is not in {folder}" if files else "lists no images"
        raise InputError(f"{path} {fault}. Put the images beside it, or in images/; or use --skip-damaged.")
    return _annotated(
        [Item(name, folder / name) for name in files], found if "annotations" in tree else [None] * len(files)
    )
