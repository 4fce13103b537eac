"""Covariates by name. A column of categories becomes a 0/1 column for each, named as in "party[Whig]"."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from mmjax._data.columns import as_array, as_frame, is_missing, other_than_numbers
from mmjax._errors import InputError, check_limit, warn

_MOST_CATEGORIES = 1_000
_SECONDS_A_YEAR = 31_556_952

Named = dict[str, Float[np.ndarray, "documents"]]


def indicators(column: str, values: Sequence[Any]) -> Named:
    for row in (row for row, value in enumerate(values) if is_missing(value)):
        raise InputError(f"Document {row} has no value for the covariate {column!r}. Fill it in.")
    levels, codes = np.unique(list(map(str, values)), return_inverse=True)
    check_limit(f"The number of categories of {column!r}", len(levels), _MOST_CATEGORIES, "Group them.")
    return {f"{column}[{level}]": np.float32(codes == code) for code, level in enumerate(levels)}  # type: ignore[misc]


def has_categories(column: str, names: Sequence[str]) -> bool:
    return any(name.startswith(f"{column}[") for name in names)


def coded(covariates: Any) -> tuple[Any, tuple[str, ...] | None]:
    """An array and its columns' names, from a frame with categories or from a mapping for each document."""
    if isinstance(covariates, list) and covariates and isinstance(covariates[0], Mapping):
        names = tuple(dict.fromkeys(name for row in covariates for name in row))
        return np.array([[row.get(name, 0) for name in names] for row in covariates]), names
    frame = as_frame(covariates)
    if frame is None or not (others := other_than_numbers(frame)):
        return covariates, None
    found: Named = {}
    for name, kind in frame.schema.items():
        if kind.is_temporal():
            found[str(name)] = years(frame[name].to_numpy())
        elif str(name) in others:
            found |= indicators(str(name), frame[name].to_list())
        else:
            found[str(name)] = as_array(frame[[name]].to_native(), "covariates")[:, 0]
    return np.column_stack(list(found.values())), tuple(found)


def years(dates: Any) -> Float[np.ndarray, "documents"]:
    """Dates as years with a fraction, such as 2008.5, and NaN for none."""
    return 1970 + (np.asarray(dates, "datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(_SECONDS_A_YEAR, "s")


def as_dates(values: Float[np.ndarray, "documents"]) -> np.ndarray:
    """The inverse of `years`."""
    return np.datetime64(0, "s") + ((values - 1970) * _SECONDS_A_YEAR).astype("timedelta64[s]")


def in_order_of(names: Sequence[str], own: Sequence[str], values: Any) -> Any:
    """The columns that training had. A category that no document has here is 0 throughout."""

    def column_of(name: str, others: Sequence[str]) -> str | None:
        column = name.partition("[")[0]
        return column if name.endswith("]") and has_categories(column, others) else None

    if missing := [name for name in names if name not in own and not column_of(name, own)]:
        raise InputError(f"The covariates lack the columns {missing[:10]}, which training had. Add them.")
    if new := [name for name in own if name not in names and column_of(name, names)]:
        warn(f"Training never saw {', '.join(new[:5])}, so those documents count as of none of its categories.")
    places = np.array([own.index(name) if name in own else 0 for name in names])
    return values[:, places] * np.array([name in own for name in names], np.float32)
