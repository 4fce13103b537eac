"""Images with annotations in COCO's, Pascal VOC's or LabelMe's format, as tags and masks."""

import collections
import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from mmjax._data.collection import Collection, Item
from mmjax._data.columns import Columns
from mmjax._data.labels import BACKGROUND, Label, Unsure
from mmjax._errors import MAX_ANNOTATION_BYTES, MAX_TAGS, InputError, check_limit
from mmjax._io import splits
from mmjax._io.readers.outlines import Outlines, Stamp
from mmjax._io.request import Request
from mmjax._io.text import read_lines, read_list
from mmjax._io.vision.mask_keys import IGNORED, VOID, Key, Painted, is_background, key_in, read_key, tags_of

# The numbers in the masks of the Pascal VOC challenges, from 1.
_VOC_OBJECTS = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_VOC_MASKS = ("SegmentationClass", "SegmentationClassPNG")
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


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    return (int(width), int(height)) if width and height and int(width) and int(height) else None


def _json(path: Path) -> Any:
    return json.loads("".join(read_lines(path, longest=MAX_ANNOTATION_BYTES)))


def _from_xml(path: Path) -> Annotation | None:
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
        size = _size(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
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
        return Annotation(path, objects, _size(tree.get("imageWidth"), tree.get("imageHeight")))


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
        return None if path is None else (_from_xml if path.suffix.lower() == ".xml" else _from_json)(path)

    return annotated(request, items, [annotation(Path(item.content)) for item in items], key)


def is_voc(folder: Path) -> bool:
    return (folder / "JPEGImages").is_dir() and any((folder / name).is_dir() for name in ("Annotations", *_VOC_MASKS))


def _in_voc_split(request: Request, names: Set[str]) -> tuple[list[str], dict[str, str]]:
    """A split is a list under ImageSets, such as "train" or "Segmentation/val"."""
    folder, split = request.path, request.split
    places = [folder / "ImageSets" / part for part in ("Main", "Segmentation", "")]
    if split is None:
        found = {path.stem for place in places for path in place.glob("*.txt") if splits.is_plain_split(path.stem)}
        chosen = splits.chosen_splits(found, request, folder)
        split = min(chosen) if chosen != found else None
    lists = [path for place in places if (path := place / f"{split}.txt").is_file()]
    if split is None or (split == "all" and not lists):
        return list(names), {}
    if not lists:
        raise InputError(f"{folder} has no split {split!r}. Name a list in ImageSets/Main, such as train.")
    # The list of one class has 1, 0 or -1 after each name.
    listed = {re.sub(r"\s+(-1|0|1)$", "", line) if line not in names else line for line in read_list(lists[0])}
    if missing := listed - {spelling for name in names for spelling in (name, PurePosixPath(name).name)}:
        raise InputError(f"{lists[0]} lists {min(missing)!r}, which is not in JPEGImages. Add it, or remove the line.")
    return [name for name in names if name in listed or PurePosixPath(name).name in listed], {"split": split}


def read_voc(request: Request, images: Sequence[Path]) -> Collection:
    """An image's other files mirror its path under JPEGImages, or have its bare name if no other image does."""
    folder, root = request.path, request.path / "JPEGImages"
    by_name = {image.relative_to(root).with_suffix("").as_posix(): image for image in images}
    for image in set(images) - set(by_name.values()):
        raise InputError(
            f"{image} differs from another image only in its suffix, so they share annotations. Rename it."
        )
    sharing = collections.Counter(image.stem for image in images)

    def beside(name: str, places: Sequence[str], suffix: str) -> Path | None:
        spellings = [name, stem] if sharing[stem := by_name[name].stem] == 1 else [name]
        paths = (folder / place / f"{spelling}{suffix}" for place in places for spelling in spellings)
        return next(filter(Path.is_file, paths), None)

    names, sources = _in_voc_split(request, by_name.keys())
    files = [beside(name, ["Annotations"], ".xml") for name in names]
    annotations = [_from_xml(path) if path else None for path in files]
    masks = [beside(name, _VOC_MASKS, ".png") for name in names]
    listed, key = key_in(folder), None
    if any(masks):
        named = {each.name.lower() for own in annotations if own for each in own.objects}
        if listed is None and not (named and named <= set(_VOC_OBJECTS)):
            raise InputError(
                f"{folder} has masks, and does not say that its objects are Pascal VOC's. Name their values in "
                "objects.txt, from 0."
            )
        key = read_key(listed, request.encoding) if listed else Key.of(dict(enumerate([BACKGROUND, *_VOC_OBJECTS])))
    items = [
        Item(image.relative_to(root).as_posix(), image, mask=mask and key and Painted(mask, key))
        for image, mask in zip(map(by_name.__getitem__, names), masks, strict=True)
    ]
    found = annotated(request, items, annotations, key)
    return dataclasses.replace(found, files=tuple(filter(None, [*files, listed])), columns=Columns(sources=sources))


def _coco_object(name: str, entry: dict[str, Any]) -> Object:
    left, top, width, height = entry.get("bbox") or (0, 0, 0, 0)
    return Object(name, entry.get("segmentation") or None, box_between(left, top, left + width, top + height))


def _coco_images(
    path: Path, tree: Any, skip_damaged: bool, by_name: Mapping[str, Path]
) -> Iterator[tuple[Item, Annotation | None]]:
    """The images lie beside the file, in images/, or in a folder such as val2017/ for instances_val2017.json.

    A path that leads nowhere, as one into the labelling tool's own folders does, counts by its last part.
    That may also be one of the images that are known `by_name`.
    """
    with as_format(path, "COCO JSON"):
        split = path.name.partition(".")[0].rpartition("_")[2]
        names = {category["id"]: category["name"].strip() for category in tree["categories"]}
        objects: dict[Any, list[Any]] = {image["id"]: [] for image in tree["images"]}
        for entry in tree.get("annotations", ()):
            objects[entry["image_id"]].append(_coco_object(names[entry["category_id"]], entry))
        files = [image["file_name"].replace("\\", "/") for image in tree["images"]]
        found = [
            Annotation(path, objects[image["id"]], _size(image.get("width"), image.get("height")))
            for image in tree["images"]
        ]
        above = path.absolute().parent.parent
        folders = [
            root / part for root in (path.parent, above) for part in ("", "images", split, f"images/{split}", "data")
        ]
        short = [PurePosixPath(name).name for name in files]
        places = itertools.product([files, short] if len(set(short)) == len(short) else [files], folders)
        files, folder = max(places, key=lambda place: sum((place[1] / name).is_file() for name in place[0][:20]))
        paths = [
            folder / name if (folder / name).is_file() else by_name.get(last, folder / name)
            for name, last in zip(files, short, strict=True)
        ]
        missing = [name for name, image in zip(files, paths, strict=True) if not image.is_file()]
    if not files or (missing and not skip_damaged):
        fault = f"names {missing[0]!r}, which is not in {folder}" if files else "lists no images"
        raise InputError(f"{path} {fault}. Put the images beside it, or in images/; or use --skip-damaged.")
    for name, image, own in zip(files, paths, found, strict=True):
        yield Item(name, image), own if "annotations" in tree else None


def coco_images(
    request: Request, trees: Mapping[Path, Any], by_name: Mapping[str, Path]
) -> dict[Path, tuple[Item, Annotation | None]]:
    """By their resolved paths. An image that stands in several files has the objects of them all."""
    found: dict[Path, tuple[Item, Annotation | None]] = {}
    for path, tree in trees.items():
        for item, own in _coco_images(path, tree, request.skip_damaged, by_name):
            first, earlier = found.get(image := Path(item.content).resolve(), (item, None))
            both = earlier._replace(objects=earlier.objects + own.objects) if earlier and own else earlier or own
            found[image] = first, both
    return found


def read_coco(request: Request, trees: Mapping[Path, Any]) -> Collection:
    items, found = zip(*coco_images(request, trees, {}).values(), strict=True)
    are_apart = len({item.name for item in items}) == len(items)
    named = [item if are_apart else Item(Path(item.content).as_posix(), item.content) for item in items]
    return annotated(request, named, found)
