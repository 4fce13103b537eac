"""Documents parked in a temporary file, from which any of them can be fetched."""

import array
from typing import Any, BinaryIO

import numpy as np
import scipy.sparse as sp

from mmjax._data.columns import Columns
from mmjax._data.corpus import Corpus
from mmjax._data.digests import Digests, counted, of_counts
from mmjax._data.labels import SettledLabels
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError

_ENTRY = np.dtype([("word", np.int32), ("count", np.float32)])


class Spool:
    """Counts, features and covariates go to the file. Positions, weights and responses stay in memory.

    `coverage` sums each text's share of tokens that its encoder kept.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._ends = array.array("q", [0])
        self._widths: dict[str | None, int] = {}
        self.responses: dict[str, list[Any]] = {}
        self.num_words = 0
        self.uses_word_zero = False
        self.encoder: Any = None
        self.columns = Columns()
        self.vocabulary: tuple[str, ...] | None = None
        self.digests: list[Digests] = []
        self.coverage = 0.0

    def __len__(self) -> int:
        return len(self._ends) - 1

    def _in_common_words(self, corpus: Corpus) -> sp.csr_array:
        """Batches that name their words may each have their own."""
        counts, words = corpus.counts, corpus.vocabulary
        if words is None or words == (self.vocabulary or words):
            self.vocabulary = self.vocabulary or words
            return counts
        place = {word: column for column, word in enumerate(self.vocabulary or ())}
        new = tuple(word for word in dict.fromkeys(words) if word not in place)
        place |= {word: column for column, word in enumerate(new, len(self.vocabulary or ()))}
        self.vocabulary = (*(self.vocabulary or ()), *new)
        columns = np.array([place[word] for word in words])[counts.indices]
        return sp.csr_array((counts.data, columns, counts.indptr), (len(corpus), len(self.vocabulary)))

    def append(self, corpus: Corpus) -> None:
        # The covariates are the block without a name.
        blocks: dict[Any, Any] = dict(sorted(corpus.features.items()))
        blocks |= {} if corpus.covariates is None else {None: corpus.covariates}
        widths = {name: block.shape[1] for name, block in blocks.items()}
        if len(self) and widths != self._widths:
            raise InputError(
                f"A batch has the features and covariates {widths}, and an earlier one {self._widths}. Give the same."
            )
        counts, kept = self._in_common_words(corpus), corpus._origin.coverage
        self.coverage += len(corpus) if kept is None else float(kept.sum())
        self._widths, self.num_words = widths, max(self.num_words, counts.shape[1])
        self.uses_word_zero |= bool((counts.indices == 0).any())
        found = corpus._data.digests if corpus.texts else of_counts(counts)
        self.digests.append(counted(found, corpus.weights))
        self.columns = self.columns if len(self) else corpus._columns
        self.encoder = self.encoder or (corpus._origin.encoder if corpus.texts else None)
        for name in (*RESPONSES, "weights"):
            column = getattr(corpus, name)
            if column is not None or name in self.responses:
                missing = [1.0 if name == "weights" else None]
                column = column.tolist() if hasattr(column, "tolist") else column or missing * len(corpus)
                self.responses.setdefault(name, missing * len(self)).extend(column)
        # Features ride along as entries with negative ids.
        dense = np.hstack([np.zeros((len(corpus), 0), np.float32), *blocks.values()])
        rows = sp.hstack([sp.csr_array(dense), counts], format="csr")
        entries = np.empty(rows.nnz, _ENTRY)
        entries["word"], entries["count"] = rows.indices - dense.shape[1], rows.data
        self._file.seek(self._ends[-1] * _ENTRY.itemsize)
        self._file.write(entries.data)
        self._ends.extend((rows.indptr[1:].astype(np.int64) + self._ends[-1]).tolist())

    def fetch(self, rows: np.ndarray) -> Corpus:
        pieces, chosen = [], np.sort(rows).tolist()
        for row in chosen:
            self._file.seek(self._ends[row] * _ENTRY.itemsize)
            pieces.append(self._file.read((self._ends[row + 1] - self._ends[row]) * _ENTRY.itemsize))
        entries, edges = np.frombuffer(b"".join(pieces), _ENTRY), np.cumsum([0, *self._widths.values()])
        ends = np.cumsum([0, *map(len, pieces)]) // _ENTRY.itemsize
        matrix = sp.csr_array(
            (entries["count"].copy(), entries["word"] + edges[-1], ends),
            shape=(len(chosen), edges[-1] + self.num_words),
        )
        features = {name: matrix[:, edges[i] : edges[i + 1]] for i, name in enumerate(self._widths)}
        responses: dict[str, Any] = {name: [column[row] for row in chosen] for name, column in self.responses.items()}
        responses |= {"labels": SettledLabels(responses["labels"])} if "labels" in responses else {}
        return Corpus.from_counts(
            matrix[:, edges[-1] :], covariates=features.pop(None, None), features=features, **responses
        )
