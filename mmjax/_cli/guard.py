"""The running command's guard of its outputs."""

from pathlib import Path
from typing import Any

import click

from mmjax._errors import InputError
from mmjax._storage.outputs import Outputs

_PICTURE_FORMATS = ("png", "pdf", "svg", "eps", "jpg", "jpeg", "tif", "tiff", "webp")
_INPUTS = ("model", "labels", "tags", "columns", "training", "vocabulary", "stop_words", "seed_words")


def picture_format(path: Path) -> str:
    return path.suffix.lower().lstrip(".") or "png"


def outputs() -> Outputs:
    return click.get_current_context().meta.setdefault("outputs", Outputs())


def claim(
    *files: Path | None, model: Path | None = None, picture: Path | None = None, updated: Path | None = None
) -> None:
    """Before any work. It refuses what cannot be written, and the inputs that the arguments name.

    The command has read the file that is `updated`, and will write again all that the user put into it.
    """
    if picture is not None and picture_format(picture) not in _PICTURE_FORMATS:
        raise InputError(f"{picture} names no format of pictures. End it in .{', .'.join(_PICTURE_FORMATS)}.")
    for path in (*files, picture):
        outputs().claim(path)
    outputs().claim(model, is_model=True)
    given = dict(click.get_current_context().params)
    if updated is not None:
        outputs().updates(updated)
        if given["labels"] and given["labels"].resolve() == updated.resolve():
            del given["labels"]
    outputs().reads(
        [
            *given.get("data", ()),
            *given.get("unlabelled", ()),
            *(Path(given[name]) for name in _INPUTS if given.get(name)),
        ]
    )


def save(fitted: Any, path: Path) -> None:
    fitted._save(path, outputs().writing)


def check(source: Any = None) -> None:
    """Once the data is found, and with it the inputs inside its folder or its index."""
    outputs().reads(source.all_files() if hasattr(source, "all_files") else ())
    outputs().check()
