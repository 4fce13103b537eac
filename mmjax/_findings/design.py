"""From a formula and a table to a regression's design. The formula is the caller's code, and the table only data."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float

from mmjax._data.columns import Columns
from mmjax._data.covariates import years
from mmjax._errors import InputError, missing_extra
from mmjax._io.tables.columns import one_column
from mmjax._io.tables.covariates import categories_in
from mmjax._io.tables.dates import dates_in
from mmjax._io.tables.table import Table

try:
    import formulaic
    import pandas as pd
except ImportError:
    raise missing_extra("A regression on a formula", "effects") from None

_MOST_ROWS_TO_AVERAGE = 2_000


def variables(formula: str, table: Table) -> list[str]:
    """The columns that it reads."""
    try:
        parsed: Any = formulaic.Formula(formula)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise InputError(f"The formula {formula!r} cannot be read: {error}") from None
    if hasattr(parsed, "lhs"):
        raise InputError(f"The formula {formula!r} has a left side. That is each topic, so give only the right one.")
    quoted = re.findall(r"`([^`]+)`", formula)
    named = {*quoted, *re.findall(r"[^\W\d][\w.]*", re.sub(r"`[^`]+`", " ", formula))}
    return [name for name in table.names if name in named]


def _values(table: Table, name: str, known: Columns) -> tuple[Any, bool]:
    """A column's numbers, or its categories, with NaN or None for what is missing; and whether they were dates."""
    index = one_column(table, name)
    column = table.columns[index]
    if column.kind == "numbers" and not (table.has_types and any(isinstance(cell, str) for cell in column.values)):
        return table.numbers([index], known, known)[:, 0], False
    if (dates := dates_in(table, index)) is not None:
        return years(dates), True
    return np.array([text or None for text in categories_in(table, index)], object), False


def frame_of(table: Table, names: Iterable[str], known: Columns, given: Any) -> tuple[pd.DataFrame, set[str]]:
    """These columns, and the names of those that were dates. A pandas frame that was `given` lends its categories."""
    found = {name: _values(table, name, known) for name in names}
    frame = pd.DataFrame({name: values for name, (values, _) in found.items()}, range(len(table)))
    for name in frame.columns.intersection(given.columns) if isinstance(given, pd.DataFrame) else ():
        if isinstance(given[name].dtype, pd.CategoricalDtype):
            frame[name] = given[name].array
    return frame, {name for name, (_, are_dates) in found.items() if are_dates}


@dataclasses.dataclass(frozen=True)
class Design:
    """`frame` has the formula's columns, of which `dates` count in years."""

    matrix: Any
    frame: pd.DataFrame
    dates: set[str]
    weights: Float[np.ndarray, "documents"]

    @classmethod
    def of(cls, formula: str, frame: pd.DataFrame, dates: set[str], weights: np.ndarray, table: Table) -> "Design":
        used = frame.select_dtypes("category")
        frame = frame.assign(**{name: used[name].cat.remove_unused_categories() for name in used})
        try:
            matrix = formulaic.model_matrix(formula, frame, context={}, na_action="raise")
        except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
            table.refuse(
                f"does not suit the formula {formula!r}: {str(error).rstrip('.')}", "Name them as they are written."
            )
        values = np.asarray(matrix, float)
        if not np.isfinite(values).all():
            raise InputError(f"The formula {formula!r} gives values that are not finite, as the logarithm of 0 is.")
        if len(values) <= values.shape[1]:
            raise InputError(f"The formula has {values.shape[1]} terms for {len(values)} documents. Give fewer.")
        lengths = np.abs(np.linalg.qr(values / (np.linalg.norm(values, axis=0) + 1e-300)).R.diagonal())
        if repeated := list(matrix.columns[lengths < 1e-9]):
            raise InputError(
                f"The terms {', '.join(repeated[:5])} follow from the others, so their effects cannot be told apart. "
                "Leave one of the columns out, or cluster the errors by it."
            )
        return cls(matrix, frame, dates, weights)

    def is_category(self, name: str) -> bool:
        factors = (factor for factor in self.matrix.model_spec.factor_contrasts)
        return any(name in map(str, self.matrix.model_spec.factor_variables[factor]) for factor in factors)

    def mean_row(self, name: str, value: Any) -> Float[np.ndarray, "terms"]:
        """Of the documents, had they all this value."""
        step = -(-len(self.frame) // _MOST_ROWS_TO_AVERAGE)
        some = self.frame.iloc[::step].copy()
        some[name] = pd.Series([value] * len(some), some.index, some[name].dtype)
        return np.average(np.asarray(self.matrix.model_spec.get_model_matrix(some), float), 0, self.weights[::step])
