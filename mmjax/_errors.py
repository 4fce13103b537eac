"""The error and the warning that bad input gets, and the limits past which input is refused."""

import contextlib
import contextvars
import warnings
from collections.abc import Iterator

MAX_VOCABULARY = 5_000_000
MAX_DOCUMENTS = 50_000_000
MAX_DIMENSIONS = 8_192
MAX_TOPICS = 4_096
MAX_CLASSES = 10_000
MAX_TAGS = 50_000
MAX_PARAMETERS = 500_000_000
MAX_SCORES = 2_000_000_000
MAX_COUNT = 1e12
MAX_LINE_CHARACTERS = 64_000_000
MAX_LINES = 100_000_000
MAX_TABLE_CELLS = 100_000_000
MAX_TABLE_BYTES = 4_000_000_000
MAX_ENTRIES = 2_000_000_000
MAX_ANNOTATION_BYTES = 2_000_000_000
MAX_IMAGE_PIXELS = 150_000_000


class InputError(ValueError):
    """Data, a file or an argument cannot be used. The message gives the cause and the remedy."""


class MmjaxWarning(UserWarning):
    """The result stands, but something about the data or the fit deserves a look."""


_SILENCED: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("mmjax_silenced", default=())


def warn(message: str) -> None:
    if not any(part in message for part in _SILENCED.get()):
        warnings.warn(message, MmjaxWarning, stacklevel=3)


@contextlib.contextmanager
def silenced(containing: str = "") -> Iterator[None]:
    """Drops this thread's warnings that contain a text. Python's own filters are shared by all threads."""
    token = _SILENCED.set((*_SILENCED.get(), containing))
    try:
        yield
    finally:
        _SILENCED.reset(token)


def check_limit(what: str, value: float, limit: float, remedy: str) -> None:
    if value > limit:
        raise InputError(f"{what} is {value:,.0f}, above the limit of {limit:,.0f}. {remedy}")


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs the optional extra '{extra}'. In the mmjax checkout, run: pip install \".[{extra}]\""
    )


def refuse_options(options: dict[str, object], reason: str) -> None:
    if given := [name for name, value in options.items() if value is not None and value is not False]:
        raise InputError(f"{reason}, so {', '.join(given)} would change nothing. Leave that out.")
