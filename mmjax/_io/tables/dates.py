"""Columns of dates. They must start with the year, as 01/02/2024 means two days."""

import datetime
import re

import numpy as np

from mmjax._io.tables.table import Table

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ T].*)?")
_YEAR_LAST = re.compile(
    r"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(\d\d?[ .-]+[^\W\d]{3,9}\.?|[^\W\d]{3,9}\.? \d\d?),?[ -]\d{4})(,? .*)?"
)


def _moment(text: str) -> datetime.datetime | None:
    """In UTC, if it names a zone."""
    if not (parts := _YEAR_FIRST.fullmatch(text)):
        return None
    try:
        found = datetime.datetime.fromisoformat(f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{parts[4] or ''}")
        return found.astimezone(datetime.UTC).replace(tzinfo=None) if found.tzinfo else found
    except (ValueError, OverflowError):
        return None


def dates_in(table: Table, column: int) -> np.ndarray | None:
    """With NaT for an empty cell. None for a column whose cells mostly do not look like dates."""
    texts = table.columns[column].texts()
    filled = set(filter(None, texts))
    if 2 * sum(bool(_YEAR_FIRST.fullmatch(text) or _YEAR_LAST.fullmatch(text)) for text in filled) <= len(filled):
        return None
    moments = {text: _moment(text) for text in filled}
    if bad := [
        cell for cell, text in zip(table.columns[column].cells, texts, strict=True) if text and not moments[text]
    ]:
        table.refuse_cell([column], bad, "is no date with the year first. Write it as 2024-03-31.")
    return np.array([moments.get(text) for text in texts], "datetime64[s]")
