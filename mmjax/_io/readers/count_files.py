"""A count file with its files of labels, tags and words, as one corpus or as a stream of them."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from mmjax._data.checks import checked_counts
from mmjax._data.columns import Columns
from mmjax._data.corpus import NO_ORIGIN, Corpus, Origin
from mmjax._errors import InputError, warn
from mmjax._io.readers import count_tables, counts, matrices
from mmjax._io.readers.count_tables import Named
from mmjax._io.readers.responses import interpret, read_responses, refuse_columns
from mmjax._io.readers.text import Encoding, read_list, suffix_of

_CHUNK = 8_192


def _rows_of(responses: dict[str, Any], rows: slice) -> dict[str, Any]:
    return {name: _rows_of(each, rows) if isinstance(each, dict) else each[rows] for name, each in responses.items()}


@dataclasses.dataclass(frozen=True)
class CountFiles:
    """`response` says whether the labels are classes, tags or targets; None goes by their look.

    `table` has the counts if they came from one. `columns` may choose among those of a file of labels.
    """

    path: Path
    labels: Path | None = None
    tags: Path | None = None
    vocabulary: Path | None = None
    format: str | None = None
    response: str | None = None
    encoding: Encoding = None
    columns: Columns = dataclasses.field(default_factory=Columns)
    table: Named | None = None

    @functools.cached_property
    def _format(self) -> str:
        if self.format not in (None, *counts.FORMATS):
            raise InputError(f"format is {self.format!r}. Use {', '.join(counts.FORMATS)} or lines.")
        if self.table or (self.format is None and suffix_of(self.path) in matrices.SUFFIXES):
            return "matrix"
        return self.format or counts.detect_format(self.path, self.labels is not None, self.encoding)

    @functools.cached_property
    def _whole(self) -> Named | None:
        """The counts, in the formats that cannot be read in parts."""
        if self._format in counts.FORMATS:
            return None
        try:
            if self.table:
                return self.table._replace(counts=checked_counts(self.table.counts))
            is_uci = self._format == "uci"
            matrix = (
                matrices.read_uci(self.path, self.encoding)
                if is_uci
                else matrices.read_matrix(self.path, suffix_of(self.path))
            )
            named = count_tables.as_cells_by_genes(self.path, matrix) or Named(matrix, None, None, {}, Columns())
            return named._replace(counts=checked_counts(named.counts))
        except InputError as error:
            raise InputError(str(error) if str(self.path) in str(error) else f"{self.path}: {error}") from None

    def _responses(self, leads: list[str]) -> dict[str, Any]:
        """Of all documents, so that their kind is decided once for the file. Only these are ever held whole."""
        whole, responses = self._whole, {}
        if self._format == "svmlight":
            # Beside a file of classes, what the lines lead with can only be tags.
            responses = interpret(leads, self.path, self.response if self.labels is None else None, may_be_tags=True)
        names, size = (whole.documents, whole.counts.shape[0]) if whole else (None, len(leads))
        responses |= whole.given if whole else {}
        for path, response in ((self.labels, self.response), (self.tags, "tags")):
            if names and (table := count_tables.by_name(path, self.encoding, names)):
                responses |= count_tables.joined(table, names, response, self.columns)
            elif path is not None and size:
                if response != "tags":
                    refuse_columns(path, self.columns)
                responses |= read_responses(path, size, self.path, response, self.encoding)
        return responses

    def _corpus(self, matrix: Any, responses: dict[str, Any], names: Any, words: Any) -> Corpus:
        corpus, whole = Corpus.from_counts(matrix, vocabulary=words, **responses), self._whole
        columns = whole.columns if self.table and whole else Columns(encoding=self.columns.encoding)
        return dataclasses.replace(corpus, _columns=columns, _origin=Origin(tuple(names)) if names else NO_ORIGIN)

    def read(self, shard: tuple[int, int] = (0, 1)) -> Corpus:
        rows, whole = slice(shard[0], None, shard[1]), self._whole
        leads: list[str] = []
        chunks = counts.read_chunks(self.path, self._format, self.encoding, _CHUNK, shard, leads)
        matrix = counts.stack([whole.counts[rows]] if whole else chunks)
        if words := self.words(matrix.shape[1], (matrix.indices == 0).any()):
            matrix = counts.stack([matrix, sp.csr_array((0, len(words)))])
        names = whole and whole.documents and whole.documents[rows]
        return self._corpus(matrix, _rows_of(self._responses(leads), rows), names, words)

    def stream(self, size: int) -> Iterator[Corpus]:
        """Corpora of `size` documents in the file's order."""
        whole, start = self._whole, 0
        responses = self._responses([] if whole else counts.leads(self.path, self.encoding))
        if whole:
            chunks: Any = (whole.counts[first : first + size] for first in range(0, whole.counts.shape[0], size))
        else:
            chunks = counts.read_chunks(self.path, self._format, self.encoding, size)
        for matrix in chunks:
            rows = slice(start, start := start + matrix.shape[0])
            names = whole.documents[rows] if whole and whole.documents else list(map(str, range(rows.start, rows.stop)))
            yield self._corpus(matrix, _rows_of(responses, rows), names, whole and whole.words)

    def words(self, num_ids: int, uses_zero: bool) -> list[str] | None:
        """A word for each id. The first is id 0 or 1, as the ids or a comment show, or else as the format has it."""
        if self.vocabulary is None:
            return self._whole.words if self._whole else None
        words = read_list(self.vocabulary, verbatim=True, encoding=self.encoding)
        is_svmlight = self._format == "svmlight" and not counts.says_zero_based(self.path, self.encoding)
        first = int(not uses_zero and (num_ids == len(words) + 1 or is_svmlight))
        if first and num_ids == len(words):
            warn(
                f"Taking the first word of {self.vocabulary} for id 1, though its words would also fit ids from 0. "
                f"If they do start at 0, put the line '# zero-based' at the top of {self.path}."
            )
        if num_ids > len(words) + first:
            raise InputError(
                f"{self.path} has word ids up to {num_ids - 1}, but {self.vocabulary} has only {len(words)} "
                "words. Give the vocabulary that the file was made with, one word on each line."
            )
        return [""] * first + words
