"""The suite's data sets, each as a training part and a part to score on."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mmjax
from mmjax._data.splits import held_out
from mmjax._io.locating import locate

RARE_CLASS = "card_arrival"


class Part(NamedTuple):
    """`documents` are texts in an array, or a sparse matrix of counts. `truth` has the `response` of each."""

    documents: Any
    response: str
    truth: np.ndarray
    vocabulary: Any = None

    @property
    def are_texts(self) -> bool:
        return self.documents.ndim == 1

    def at(self, rows: np.ndarray) -> "Part":
        return self._replace(documents=self.documents[np.flatnonzero(rows)], truth=self.truth[rows])

    def corpus(self, **options: Any) -> mmjax.Corpus:
        options[self.response] = self.truth.tolist()
        if self.are_texts:
            return mmjax.Corpus.from_texts(self.documents, **options)
        return mmjax.Corpus.from_counts(self.documents, vocabulary=self.vocabulary, **options)

    def split(self, share: float, seed: int = 0) -> tuple["Part", "Part"]:
        """Equal documents stay together, and classes in proportion."""
        corpus = self.corpus(ngrams=1, stem_length=0) if self.are_texts else self.corpus()
        held = held_out(
            self.truth if self.response == "labels" else [None] * len(corpus), share, seed, corpus._data.digests
        )[0]
        return self.at(~held), self.at(held)


def _column(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def read(path: Path, **options: Any) -> Part:
    found: Any = locate(path, **options)
    if hasattr(found, "items"):
        ((response, truth),) = found.responses().items() or [("labels", [None] * len(found))]
        return Part(_column([item.content for item in found.items]), response, _column(truth))
    corpus = found.read()
    (response,) = corpus._data.responses
    return Part(corpus.counts, response, _column(getattr(corpus, response)), corpus.vocabulary)


def _by_column(name: str) -> Callable[[Path], tuple[Part, Part]]:
    return lambda data: (read(data / "texts" / name, split="train"), read(data / "texts" / name, split="test"))


def _by_file(pattern: str, labels: str | None = None, vocabulary: str | None = None) -> Callable[[Path], Any]:
    def part(data: Path, name: str) -> Part:
        beside = {"labels": labels and data / labels.format(name), "vocabulary": vocabulary and data / vocabulary}
        return read(data / pattern.format(name), **beside)

    return lambda data: (part(data, "train"), part(data, "test"))


def _by_quarter(
    name: str, labels: str | None = None, vocabulary: str | None = None, **options: Any
) -> Callable[[Path], tuple[Part, Part]]:
    def whole(data: Path) -> Part:
        return read(
            data / name, labels=labels and data / labels, vocabulary=vocabulary and data / vocabulary, **options
        )

    return lambda data: whole(data).split(0.25)


_SETS: dict[str, Callable[[Path], tuple[Part, Part]]] = {
    "newsgroups": _by_file("newsgroups/{}.svm.gz", vocabulary="newsgroups/vocabulary.txt"),
    "banking77": _by_file("texts/banking77/{}.csv"),
    "clinc150": _by_column("clinc150/intents.csv.gz"),
    "reviews": _by_quarter("texts/reviews.tsv", text_column="Review", label_column="Liked"),
    "german-news": _by_quarter("texts/german-news.csv", text_column=2, label_column=1),
    "chinese-reviews": _by_quarter("texts/chinese-reviews.csv", text_column=2, label_column=1, encoding="gb18030"),
    "r8": _by_column("r8.csv.gz"),
    "sst5": _by_column("sst5.csv.gz"),
    "emobank": _by_column("emobank.csv.gz"),
    "reuters": _by_column("reuters.csv.gz"),
    "corel5k": _by_file("corel5k/{}.svm"),
    "ag-news": _by_column("ag-news.csv.gz"),
    "poliblog": _by_quarter(
        "poliblog/posts.ldac.gz", "poliblog/metadata.csv", "poliblog/vocabulary.txt", label_column="rating"
    ),
    "pbmc": _by_quarter("pbmc/matrix.mtx.gz", "pbmc/cell-types.tsv"),
    "labelme-bow": _by_file("labelme-bow/{}-data.dat", "labelme-bow/{}-label.dat"),
}
NAMES = (*_SETS, "banking77-10", "banking77-rare")
# Only its topics are judged: a passage's party is told by its president's habits, which any split would leak.
_SETS["sotu"] = _by_quarter("texts/sotu.csv.gz", text_column="text", label_column="party")


@functools.cache
def parts(data: Path, name: str, test: bool) -> tuple[Part, Part]:
    """Without `test`, a fifth of the training part is scored. A set without a test part holds out a quarter."""
    if name.endswith("-rare"):
        train, scored = (part._replace(truth=part.truth == RARE_CLASS) for part in parts(data, "banking77", test))
        return train, scored
    if name.endswith("-10"):
        train, scored = read(data / "texts" / name[:-3] / "10-shot.csv"), parts(data, name[:-3], test)[1]
        known = set(train.documents)
        return train, scored.at(np.array([text.strip().lower() not in known for text in scored.documents]))
    train, scored = _SETS[name](data)
    return (train, scored) if test else train.split(0.2)
