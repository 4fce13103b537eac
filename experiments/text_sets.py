"""The text sets as they were published, split into training and test parts."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmjax._training.splits import held_out

# The file, its encoding, its CSV dialect, its header lines, and the columns of the text and of the label.
_FILES: dict[str, tuple[Any, ...]] = {
    "banking77": ("banking77/{part}.csv", "utf-8", {}, 1, 0, 1),
    "reviews": ("reviews.tsv", "utf-8", {"delimiter": "\t", "quoting": csv.QUOTE_NONE}, 1, 0, 1),
    "german-news": ("german-news.csv", "utf-8", {"delimiter": ";", "quotechar": "'"}, 0, 1, 0),
    "chinese-reviews": ("chinese-reviews.csv", "gb18030", {}, 1, 1, 0),
}
NAMES = tuple(_FILES)


class Texts(NamedTuple):
    texts: np.ndarray
    labels: np.ndarray

    def at(self, rows: np.ndarray) -> "Texts":
        return Texts(self.texts[rows], self.labels[rows])


def _rows(data: Path, name: str, part: str) -> list[tuple[str, str]]:
    file, encoding, dialect, header, text, label = _FILES[name]
    with (data / "texts" / file.format(part=part)).open(encoding=encoding, newline="") as lines:
        return [(row[text], row[label]) for row in list(csv.reader(lines, **dialect))[header:] if len(row) == 2]


def _as_texts(rows: Any) -> Texts:
    texts, labels = zip(*rows, strict=True)
    return Texts(np.array(texts, object), np.array(labels))


def read_texts(data: Path, name: str, seed: int) -> tuple[Texts, Texts]:
    """Where the set has no split, repeated texts are dropped and a seeded quarter is held out."""
    if "{part}" in _FILES[name][0]:
        return _as_texts(_rows(data, name, "train")), _as_texts(_rows(data, name, "test"))
    whole = _as_texts(dict(_rows(data, name, "")).items())
    held = held_out(whole.labels, 0.25, seed)[0]
    return whole.at(~held), whole.at(held)
