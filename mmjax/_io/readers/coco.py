"""Images with annotations in COCO's JSON."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from mmjax._data.collection import Collection, Item
from mmjax._errors import InputError
from mmjax._io.readers.annotations import Annotation, Object, annotated, as_format, box_between, picture_size
from mmjax._io.request import Request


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
            Annotation(path, objects[image["id"]], picture_size(image.get("width"), image.get("height")))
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
