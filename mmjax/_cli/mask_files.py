"""Writes the objects that a model finds as masks and as tinted pictures, and its evidence as lit ones."""

from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw

from mmjax import _pictures
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._io.vision.decode import load_upright, upright_size
from mmjax._storage.atomic import replacing


def _output_names(names: tuple[str, ...]) -> list[Path]:
    """The inputs' names, kept inside the output folder and apart from each other."""
    taken: dict[Path, None] = {}
    for row, name in enumerate(names):
        path = PurePosixPath(name)
        stem = Path(path.name if path.is_absolute() or ".." in path.parts else path).with_suffix("")
        taken[Path(f"{stem}-{row}.png" if Path(f"{stem}.png") in taken else f"{stem}.png")] = None
    return list(taken)


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, durable=False) as file:
        image.save(file, "PNG")


def _with_key(picture: np.ndarray, entries: list[tuple[str, np.ndarray]]) -> Image.Image:
    image = Image.fromarray(picture)
    draw = ImageDraw.Draw(image)
    for line, (name, colour) in enumerate(entries):
        draw.rectangle((3, 3 + 14 * line, 13, 13 + 14 * line), tuple(colour), "white")
        draw.text((17, 2 + 14 * line), name, "white", stroke_width=1, stroke_fill="black")
    return image


def _checked_names(fitted: Fitted, corpus: Corpus, *folders: Path | None) -> list[Path]:
    names = _output_names(corpus.names)
    targets = [(folder / name).resolve() for folder in filter(None, folders) for name in names]
    sources = {Path(item.content).resolve() for item in _pictures.photographs(fitted, corpus)[1]}
    if len(set(targets)) < len(targets) or sources.intersection(targets):
        raise InputError("Masks or overlays would overwrite the images or each other. Give each a folder of its own.")
    return names


def write(fitted: Fitted, corpus: Corpus, masks: Path | None, overlays: Path | None) -> None:
    """A mask's value is a line of the objects.txt beside it, counted from 0 (void)."""
    objects, names = [str(name) for name in fitted.object_names], _checked_names(fitted, corpus, masks, overlays)
    palette, key = _pictures.colours(len(objects)), "\n".join(["void", *objects, ""]).encode()
    if masks is not None and (masks / "objects.txt").exists() and (masks / "objects.txt").read_bytes() != key:
        raise InputError(f"{masks} has an objects.txt with other objects, which would be lost. Give another folder.")
    maps = fitted._trained_annotator().maps(fitted._result, corpus)
    for name, item, at_size in zip(names, _pictures.photographs(fitted, corpus)[1], maps, strict=True):
        indices = at_size(upright_size(Path(item.content))[::-1])
        if masks is not None:
            mask = Image.fromarray((indices + 1).astype(np.uint8 if len(objects) < 256 else np.uint16))
            if len(objects) < 256:
                mask.putpalette(bytes(3) + palette.tobytes())
            _save(mask, masks / name)
        if overlays is not None:
            tinted = _pictures.overlay(load_upright(Path(item.content)), indices, palette)
            _save(
                _with_key(tinted, [(objects[i], palette[i]) for i in _pictures.commonest(indices, 8)]), overlays / name
            )
    if masks is not None:
        with replacing(masks / "objects.txt") as file:
            file.write(key)


def write_evidence(fitted: Fitted, corpus: Corpus, folder: Path) -> None:
    items = _pictures.photographs(fitted, corpus)[1]
    for name, item, why in zip(_checked_names(fitted, corpus, folder), items, fitted.explain(corpus), strict=True):
        picture = _pictures.lit(load_upright(Path(item.content)), _pictures.evidence_map(fitted, item, why))
        _save(Image.fromarray(picture), folder / name)
