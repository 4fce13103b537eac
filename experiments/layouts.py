"""The papers' image sets in their published layouts."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from mmjax._data.collection import Collection, Item
from mmjax._io.locating import locate
from mmjax._io.readers.annotations import with_annotations
from mmjax._io.readers.folders import read_folder
from mmjax._io.request import Expected, Request
from mmjax._io.text import read_list


def _subfolder(root: Path, *names: str) -> Path:
    return next((root / name for name in names if (root / name).is_dir()), root)


def _with_tags(root: Path, items: list[Item]) -> list[Item]:
    """Adds tags from LabelMe's files, or from the two lists that come with UIUC sport."""
    items = list(with_annotations(items, list(root.rglob("*.xml"))).without_masks().items)
    listed: dict[tuple[str, ...], Any] = {}
    if (root / "uiuc-sports-info.txt").exists():
        lines = zip(
            read_list(root / "uiuc-sports-info.txt"),
            read_list(root / "uiuc-sports-annotations.txt", True),
            strict=False,
        )
        listed = {tuple(image.lower().split()): tuple(re.findall(r"[^,\s]+", tags)) for image, tags in lines}

    def tags(item: Item) -> Any:
        return listed.get((str(item.label).lower(), Path(item.content).name.lower()), item.tags)

    return [dataclasses.replace(item, tags=tags(item)) for item in items]


def indexed(index: Path, split: str) -> Collection:
    images = locate(index, split=split)
    assert isinstance(images, Collection)
    return images


def load(root: Path) -> tuple[Collection, Collection | None]:
    """All images and None, or the training and test images where the set fixes its split.

    - A CSV index with the splits train and test (MSRC).
    - Images/CLASS/ with TrainImages.txt and TestImages.txt (MIT indoor).
    - event_img/CLASS/ (UIUC sport), or class folders at the top, or under train/ and test/, which are pooled.
    - Images/FOLDER/CLASS_name.jpg with Annotations/FOLDER/CLASS_name.xml (LabelMe's eight scenes).
    """
    if (root / "index.csv").exists():
        return indexed(root / "index.csv", "train"), indexed(root / "index.csv", "test")
    parts = [root / part for part in ("train", "test") if (root / part).is_dir()] or [
        _subfolder(root, "event_img", "Images", "images")
    ]
    items = [item for part in parts for item in read_folder(Request((part,), expected=Expected("images"))).items]
    if len({item.label for item in items}) == 1:
        items = [dataclasses.replace(item, label=Path(item.content).name.partition("_")[0]) for item in items]
    items = _with_tags(root, items)
    if not (root / "TrainImages.txt").exists():
        return Collection("images", tuple(items)), None
    train, test = (set(read_list(root / name)) for name in ("TrainImages.txt", "TestImages.txt"))
    return Collection("images", tuple(i for i in items if i.name in train)), Collection(
        "images", tuple(i for i in items if i.name in test)
    )
