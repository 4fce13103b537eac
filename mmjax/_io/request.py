"""What a reader is asked for: the data, the user's options, and what a model expects of it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Literal

from mmjax._data.columns import Columns
from mmjax._data.labels import Label
from mmjax._errors import InputError
from mmjax._io.text import Encoding, head, suffix_of

_FIRST_LINES = 200
# What data is read for, which decides its split where none is named.
Purpose = Literal["training", "scoring", "applying"]


@dataclasses.dataclass(frozen=True)
class Expected:
    """What training had. `kind` is "texts", "images" or "counts", or None if there was no training."""

    kind: str | None = None
    by_line: bool = False
    columns: Columns = dataclasses.field(default_factory=Columns)
    words: tuple[str, ...] = ()
    classes: tuple[Label, ...] = ()
    tags: tuple[Label, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `read`. `encodings_met` and `notes` are for the summary of what was read.

    A file of labels that is the `worksheet` of an audit stands there, as it adds to the data's own labels.
    """

    paths: tuple[Path, ...]
    frame: Any = None
    labels: Path | None = None
    tags: Path | None = None
    worksheet: Any = None
    columns: Any = None
    vocabulary: Path | None = None
    split: str | None = None
    sheet: str | None = None
    format: str | None = None
    response: str | None = None
    skip_damaged: bool = False
    purpose: Purpose = "training"
    given: Columns = dataclasses.field(default_factory=Columns)
    expected: Expected = dataclasses.field(default_factory=Expected)
    encodings_met: set[str] = dataclasses.field(default_factory=set)
    notes: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def stored(self) -> Columns:
        return self.expected.columns

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.given.encoding, self.stored.encoding, self.encodings_met)

    def encoding_note(self) -> dict[str, str]:
        return {"encoding": " and ".join(sorted(self.encodings_met))} if self.encodings_met else {}

    @functools.cached_property
    def suffix(self) -> str:
        return suffix_of(self.path)

    @functools.cached_property
    def first_lines(self) -> list[str]:
        return head(self.path, self.encoding, _FIRST_LINES)

    def with_columns(self, given: Columns, stored: Columns) -> "Request":
        return dataclasses.replace(self, given=given, expected=dataclasses.replace(self.expected, columns=stored))

    def for_the_data(self) -> "Request":
        """Beside a file of labels or of columns, the columns of the responses or the covariates are that file's."""
        roles = ("label", "target") * (self.labels is not None) + ("covariates",) * (self.columns is not None)
        if not roles:
            return self
        return self.with_columns(*(each.replace(**dict.fromkeys(roles, ())) for each in (self.given, self.stored)))

    def refuse(self, what: str, *options: str) -> None:
        """Nothing that was given is ignored. "columns" stands for all options of a table."""
        given = [name for name in options if name != "columns" and getattr(self, name) is not None]
        given += self.for_the_data().given.for_tables() * ("columns" in options)
        if given := [name for name in given if (name, self.split) != ("split", "all")]:
            raise InputError(f"{self.path} {what}, so {', '.join(given)} would change nothing. Leave that out.")
