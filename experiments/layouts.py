"""The papers' image sets in their published layouts."""

import re
from pathlib import Path
from typing import Any

from mmjax._data.collection import Collection
from mmjax._io.locating import locate
from mmjax._io.readers.annotations import with_annotations
from mmjax._io.readers.folders import read_folder
from mmjax._io.request import Expected, Request
from mmjax._io.text import read_list


def _subfolder(root: Path, *names: str) -> Path:
    return next((root / name for name in names if (root / name).is_dir()), root)


def _listed_tags(root: Path) -> dict[Any, Any]:
    """By class and image, from the two lists that come with UIUC sport."""
    listed: dict[tuple[str, ...], Any] = {}
    if (root / "uiuc-sports-info.txt").exists():
        lines = zip(
            read_list(root / "uiuc-sports-info.txt"),
            read_list(root / "uiuc-sports-annotations.txt", True),
            strict=False,
        )
        listed = {tuple(image.lower().split()): tuple(re.findall(r"[^,\s]+", tags)) for image, tags in lines}
    return listed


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
    found = [read_folder(Request((part,), expected=Expected("images"))) for part in parts]
    items = tuple(item for part in found for item in part.items)
    labels = [label for part in found for label in part.values["labels"]]
    tags = with_annotations(Request((root,)), items, list(root.rglob("*.xml")), None).values["tags"]
    if len(set(labels)) == 1:
        labels = [Path(item.content).name.partition("_")[0] for item in items]
    listed = _listed_tags(root)
    keys = ((str(label).lower(), Path(item.content).name.lower()) for label, item in zip(labels, items, strict=True))
    images = Collection("images", items, values={"labels": labels, "tags": list(map(listed.get, keys, tags))})
    if not (root / "TrainImages.txt").exists():
        return images, None
    train, test = (set(read_list(root / name)) for name in ("TrainImages.txt", "TestImages.txt"))
    rows = ([row for row, item in enumerate(items) if item.name in names] for names in (train, test))
    return images.subset(next(rows)), images.subset(next(rows))
