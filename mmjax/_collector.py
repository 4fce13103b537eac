"""Keeps Python's garbage collector from visiting, again and again, objects that are going to last."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def age_objects() -> None:
    """Moves all objects to the oldest generation without a visit, unless that would thaw any that the user froze."""
    if not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()


def imported(name: str) -> ModuleType:
    """`importlib.import_module`, in about three quarters of the time for a module that imports JAX."""
    is_new = name not in sys.modules
    with collector_paused():
        module = importlib.import_module(name)
        if is_new:
            age_objects()
    return module
