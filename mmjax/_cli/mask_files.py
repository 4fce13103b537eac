"""Writes the objects that a model finds as masks, as COCO and as tinted pictures, and its evidence as lit ones."""

import json
import os
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw

from mmjax import _pictures
from mmjax._cli.coco import CocoFile
from mmjax._cli.guard import outputs
from mmjax._data.collection import Collection
from mmjax._data.corpus import Corpus
from mmjax._data.labels import BACKGROUND
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.painters import painted_maps
from mmjax._io.vision.decode import load_upright, upright_size


def _output_names(names: tuple[str, ...]) -> list[Path]:
    """The inputs' names, kept inside the output folder and apart from each other."""
    taken: dict[Path, None] = {}
    for row, name in enumerate(names):
        path = PurePosixPath(name)
        stem = Path(path.name if path.is_absolute() or ".." in path.parts else path).with_suffix("")
        taken[Path(f"{stem}-{row}.png" if Path(f"{stem}.png") in taken else f"{stem}.png")] = None
    return list(taken)


def _save(image: Image.Image, path: Path) -> None:
    with outputs().writing(path, durable=False) as file:
        image.save(file, "PNG")


def _with_key(picture: np.ndarray, entries: list[tuple[str, np.ndarray]]) -> Image.Image:
    """A picture that is too low for its legend grows at the bottom."""
    image = Image.new("RGB", (picture.shape[1], max(len(picture), 2 + 14 * len(entries))))
    image.paste(Image.fromarray(picture))
    draw = ImageDraw.Draw(image)
    for line, (name, colour) in enumerate(entries):
        draw.rectangle((3, 3 + 14 * line, 13, 13 + 14 * line), tuple(colour), "white")
        draw.text((17, 2 + 14 * line), name, "white", stroke_width=1, stroke_fill="black")
    return image


def _key(fitted: Fitted) -> bytes:
    things = [str(name) for name in fitted.object_names if name != BACKGROUND]
    return "\n".join([BACKGROUND if BACKGROUND in fitted.object_names else "void", *things, ""]).encode()


def _has_key(fitted: Fitted, masks: Path) -> bool:
    return (masks / "objects.txt").is_file() and (masks / "objects.txt").read_bytes() == _key(fitted)


def claim(fitted: Fitted, source: object, masks: Path | None, overlays: Path | None) -> None:
    """The files that the functions below will write."""
    if isinstance(source, Collection):
        for folder in filter(None, (masks, overlays)):
            for name in _output_names(tuple(item.name for item in source.items)):
                outputs().claim(folder / name, in_new_folder=True)
    if masks is not None and not _has_key(fitted, masks):
        if (masks / "objects.txt").exists():
            raise InputError(f"{masks} has an objects.txt that mmjax would overwrite with others. Give another folder.")
        outputs().claim(masks / "objects.txt", in_new_folder=True)


def write(fitted: Fitted, corpus: Corpus, masks: Path | None, overlays: Path | None, coco: Path | None) -> None:
    """A mask's value is a line of the objects.txt beside it, counted from 0, which is the background or void."""
    objects, names = [str(name) for name in fitted.object_names], _output_names(corpus.names)
    palette, is_thing = _pictures.colours(len(objects)), np.array(objects) != BACKGROUND
    values = np.append(is_thing.cumsum() * is_thing, 0).astype(np.uint8 if len(objects) < 256 else np.uint16)
    items, outlines = _pictures.photographs(fitted, corpus)[1], CocoFile(objects)
    for name, item, at_size in zip(names, items, painted_maps(fitted, corpus), strict=True):
        indices = at_size(upright_size(Path(item.content))[::-1])
        if coco is not None:
            outlines.add(Path(os.path.relpath(Path(item.content).resolve(), coco.resolve().parent)).as_posix(), indices)
        indices = _pictures.without_background(fitted, indices)
        if masks is not None:
            mask = Image.fromarray(values[indices])
            if len(objects) < 256:
                mask.putpalette(bytes(3) + palette[is_thing].tobytes())
            _save(mask, masks / name)
        if overlays is not None:
            tinted = _pictures.overlay(load_upright(Path(item.content)), indices, palette)
            _save(_with_key(tinted, [(objects[i], palette[i]) for i in _pictures.painted(indices)]), overlays / name)
    if coco is not None:
        with outputs().writing(coco) as file:
            file.write(json.dumps(outlines.tree()).encode())
    if masks is not None and not _has_key(fitted, masks):
        with outputs().writing(masks / "objects.txt") as file:
            file.write(_key(fitted))


def write_evidence(fitted: Fitted, corpus: Corpus, folder: Path) -> None:
    items = _pictures.photographs(fitted, corpus)[1]
    for name, item, why in zip(_output_names(corpus.names), items, fitted.explain(corpus), strict=True):
        picture = _pictures.lit(load_upright(Path(item.content)), _pictures.evidence_map(fitted, item, why))
        _save(Image.fromarray(picture), folder / name)
