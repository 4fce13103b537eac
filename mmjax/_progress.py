"""Progress bars on standard error. The CLI turns them on; in Python they are asked for."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

_SHOWN = contextvars.ContextVar("mmjax_progress", default=False)


@contextlib.contextmanager
def progress(shown: bool = True) -> Iterator[None]:
    """Shows progress bars for reading, fitting and sweeping within the block."""
    token = _SHOWN.set(shown)
    try:
        yield
    finally:
        _SHOWN.reset(token)


def is_shown() -> bool:
    return _SHOWN.get()


@contextlib.contextmanager
def bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    if not is_shown():
        yield lambda _: None
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description:<14}"),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeElapsedColumn(),
    )
    # Work inside a bar shows no bars of its own.
    with progress(False), rich.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        task = display.add_task(description, total=total)
        yield lambda amount: display.advance(task, amount)
        display.update(task, total=display.tasks[0].completed)
