"""Which columns of a table hold what. A model keeps this, so that new tables need no options."""

import dataclasses
import numbers
from typing import Any, Self

import numpy as np

from mmjax._errors import InputError

# A name, or a position from 1.
Choice = str | int
ROLES = {
    "text": "text_column",
    "image": "image_column",
    "label": "label_column",
    "tags": "tag_columns",
    "target": "target_column",
    "features": "feature_columns",
    "covariates": "covariate_columns",
}
ONE_COLUMN = ("image", "label", "target")
# The feature block that a table's numeric columns make.
TABLE_BLOCK = "columns"


@dataclasses.dataclass(frozen=True)
class Columns:
    """`documents` is the side of a count table that they are on. `blocks` names the columns of data frames that
    were given as feature blocks, and under None as covariates. `by_file` says that each document was a file.
    `reads_raw` is false for the models that were trained on AnnData's X whatever that held.
    `sources` says where each thing was read from, for the summary alone.
    """

    text: tuple[Choice, ...] = ()
    image: tuple[Choice, ...] = ()
    label: tuple[Choice, ...] = ()
    tags: tuple[Choice, ...] = ()
    target: tuple[Choice, ...] = ()
    features: tuple[Choice, ...] = ()
    covariates: tuple[Choice, ...] = ()
    header: bool | None = None
    documents: str | None = None
    encoding: str | None = None
    blocks: tuple[tuple[str | None, tuple[str, ...]], ...] = ()
    decimal: str | None = None
    tag_separator: str | None = None
    by_file: bool = False
    reads_raw: bool = True
    sources: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def arguments(self) -> dict[str, Any]:
        """What a model file keeps."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.compare}

    @classmethod
    def given(cls, options: dict[str, Any]) -> Self:
        """From the keywords of `read`, which are the command line's flags."""
        roles: dict[str, Any] = {role: _as_columns(name, options.get(name)) for role, name in ROLES.items()}
        for role in ONE_COLUMN:
            if len(roles[role]) > 1:
                raise InputError(f"{ROLES[role]} is {options[ROLES[role]]!r}. Give one column.")
        if options.get("documents") not in (None, "rows", "columns"):
            raise InputError(f"documents is {options['documents']!r}. Use 'rows' or 'columns'.")
        if options.get("decimal") not in (None, ".", ","):
            raise InputError(f"decimal is {options['decimal']!r}. Use '.' or ','.")
        if options.get("tag_separator") == "":
            raise InputError("tag_separator is empty. Give what stands between two tags, such as '#'.")
        others = ("header", "documents", "encoding", "decimal", "tag_separator")
        roles.update((name, options.get(name)) for name in others)
        return cls(**roles)

    def for_tables(self) -> list[str]:
        """The keywords that were given, and that mean nothing to other input."""
        named = [name for role, name in ROLES.items() if getattr(self, role)]
        return named + [name for name in ("header", "documents") if getattr(self, name) is not None]

    def with_frames(self, frames: dict[Any, Any]) -> Self:
        return self.with_names({block: column_names(frame) for block, frame in frames.items()})

    def with_names(self, names: dict[Any, tuple[str, ...]]) -> Self:
        blocks = dict(self.blocks) | names
        return dataclasses.replace(self, blocks=tuple((block, names) for block, names in blocks.items() if names))


def _as_columns(name: str, value: Any) -> tuple[Choice, ...]:
    columns = () if value is None else [value] if isinstance(value, str) or not np.iterable(value) else value
    if not all(isinstance(column, str | numbers.Integral) for column in columns):
        raise InputError(f"{name} is {value!r}. Give a column's name, or its position from 1.")
    return tuple(str(column) if isinstance(column, str) else int(column) for column in columns)


def is_missing(value: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    is_nan = isinstance(value, float | np.floating) and value != value
    return value is None or bool(is_nan) or type(value).__name__ in ("NAType", "NaTType")


def as_frame(data: Any) -> Any:
    """A data frame of any library as one of Narwhals, and None for anything else."""
    if not hasattr(data, "columns"):
        return None
    import narwhals

    try:
        frame = narwhals.from_native(data, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"Two columns of the data frame have one name. Rename one. {error}") from None
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return frame if isinstance(frame, narwhals.DataFrame) else None


def column_names(data: Any) -> tuple[str, ...]:
    """None for an array, and none for a frame whose columns are only numbered."""
    frame = as_frame(data)
    is_named = frame is not None and list(frame.columns) != list(range(len(frame.columns)))
    return tuple(map(str, frame.columns)) if is_named else ()


def other_than_numbers(frame: Any) -> list[str]:
    return [str(name) for name, kind in frame.schema.items() if not kind.is_numeric() and str(kind) != "Boolean"]


def as_array(data: Any, what: str) -> Any:
    """A frame's numbers, with NaN for the missing ones. Anything else stays as it is."""
    if (frame := as_frame(data)) is None:
        return data
    if others := other_than_numbers(frame):
        raise InputError(
            f"The columns {', '.join(map(repr, others[:10]))} of {what} are no numbers. Drop them, or say what they "
            "are to mmjax.read, as with text_column= or label_column=."
        )
    import narwhals

    return frame.select(narwhals.all().cast(narwhals.Float64)).to_numpy()
