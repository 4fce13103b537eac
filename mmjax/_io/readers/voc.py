"""Images in the folders of Pascal VOC, with their lists of splits and their masks."""

import collections
import dataclasses
import re
from collections.abc import Sequence, Set
from pathlib import Path, PurePosixPath

from mmjax._data.collection import Collection, Item
from mmjax._data.columns import Columns
from mmjax._data.labels import BACKGROUND
from mmjax._errors import InputError
from mmjax._io import splits
from mmjax._io.readers.annotations import annotated, from_xml
from mmjax._io.request import Request
from mmjax._io.text import read_list
from mmjax._io.vision.mask_keys import Key, Painted, key_in, read_key

# The numbers in the masks of the Pascal VOC challenges, from 1.
_VOC_OBJECTS = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_VOC_MASKS = ("SegmentationClass", "SegmentationClassPNG")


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
    annotations = [from_xml(path) if path else None for path in files]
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
