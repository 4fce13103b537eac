"""The running command's guard of its outputs."""

from pathlib import Path
from typing import Any

import click

from mmjax._storage.outputs import Outputs

_INPUTS = ("model", "labels", "tags", "vocabulary", "stop_words", "seed_words")


def outputs() -> Outputs:
    return click.get_current_context().meta.setdefault("outputs", Outputs())


def claim(*files: Path | None, model: Path | None = None) -> None:
    """Before any work. It refuses what cannot be written, and the inputs that the arguments name."""
    for path in files:
        outputs().claim(path)
    outputs().claim(model, is_model=True)
    given = click.get_current_context().params
    outputs().reads(
        [
            *given.get("data", ()),
            *given.get("unlabelled", ()),
            *(Path(given[name]) for name in _INPUTS if given.get(name)),
        ]
    )


def check(source: Any = None) -> None:
    """Once the data is found, and with it the inputs inside its folder or its index."""
    outputs().reads(source.all_files() if hasattr(source, "all_files") else ())
    outputs().check()
