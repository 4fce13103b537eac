"""A count file with its files of labels, tags and words, as one corpus or as a stream of them."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from mmjax._data.checks import checked_counts
from mmjax._data.columns import TABLE_BLOCK, Columns
from mmjax._data.corpus import Corpus
from mmjax._data.labels import SettledLabels
from mmjax._data.origin import Origin
from mmjax._errors import InputError, warn
from mmjax._io.readers import counts
from mmjax._io.request import Request
from mmjax._io.tables.columns import columns_beside
from mmjax._io.tables.counts import Matrix
from mmjax._io.tables.label_files import Documents, listed_responses, responses_beside
from mmjax._io.tables.responses import Responses
from mmjax._io.text import read_list

_CHUNK = 8_192


@dataclasses.dataclass(frozen=True)
class CountFiles:
    """LDA-C and SVMlight, the `format`s that can be read in parts, or the `whole` matrix of any other."""

    request: Request
    format: str | None = None
    whole: Matrix | None = None

    @classmethod
    def of(cls, request: Request, matrix: Matrix) -> "CountFiles":
        try:
            return cls(request, whole=matrix._replace(counts=checked_counts(matrix.counts)))
        except InputError as error:
            raise InputError(f"{request.path}: {error}") from None

    @property
    def path(self) -> Path:
        return self.request.path

    def _described(self, leads: list[str]) -> tuple[Responses, Columns]:
        """Of all documents, so that the responses' kind is decided once for the file. Only these are held whole."""
        request, whole = self.request, self.whole
        found = Responses({}, {"documents": self.path.name})
        if self.format == "svmlight":
            # Beside a file of classes, what the lines lead with can only be tags.
            response = request.response if request.labels is None else None
            if response is None and any(leads) and any("," in lead or not lead for lead in leads):
                response = "tags"
            if response == "targets" and (lists := [lead for lead in leads if "," in lead]):
                raise InputError(f"{self.path}: {lists[0][:40]!r} is a list of tags, and no target. Write it as 1.5.")
            found |= listed_responses(leads, self.path, response, request)
        documents = Documents(self.path, whole.counts.shape[0] if whole else len(leads), whole and whole.documents)
        found |= whole.responses if whole else Responses({}, {})
        found = found | responses_beside(documents, request) if documents.size else found
        beside, kept = columns_beside(documents, request)
        found |= beside
        if request.worksheet:
            found |= request.worksheet.joined(found.values, documents.names or list(map(str, range(documents.size))))
        return found, (whole.columns if whole else Columns()).replace(
            **kept, encoding=request.given.encoding, sources=found.sources | request.encoding_note()
        )

    def _corpus(
        self, matrix: Any, responses: Responses, columns: Columns, rows: slice, names: Any, words: Any
    ) -> Corpus:
        given: dict[str, Any] = {name: values[rows] for name, values in responses.values.items()}
        given |= {"labels": SettledLabels(given["labels"])} if "labels" in given else {}
        given |= {"features": {TABLE_BLOCK: given["features"]}} if "features" in given else {}
        table_rows = given.pop("rows", None)
        corpus = Corpus.from_counts(matrix, vocabulary=words, **given)
        if names or table_rows:
            corpus = corpus._with_source(origin=Origin(tuple(names) if names else None, rows=table_rows))
        return dataclasses.replace(corpus, _columns=columns.with_names(dict(corpus._columns.blocks)))

    def _chunks(self, size: int, *shard_and_leads: Any) -> Iterator[sp.csr_array]:
        return counts.read_chunks(self.path, str(self.format), self.request.encoding, size, *shard_and_leads)

    def read(self, shard: tuple[int, int] = (0, 1)) -> Corpus:
        rows, whole = slice(shard[0], None, shard[1]), self.whole
        leads: list[str] = []
        matrix = counts.stack([whole.counts[rows]] if whole else self._chunks(_CHUNK, shard, leads))
        if words := self.words(matrix.shape[1], (matrix.indices == 0).any()):
            matrix = counts.stack([matrix, sp.csr_array((0, len(words)))])
        return self._corpus(
            matrix, *self._described(leads), rows, whole and whole.documents and whole.documents[rows], words
        )

    def stream(self, size: int) -> Iterator[Corpus]:
        """Corpora of `size` documents in the file's order."""
        whole, start = self.whole, 0
        described = self._described([] if whole else counts.leads(self.path, self.request.encoding))
        parts = whole and (whole.counts[first : first + size] for first in range(0, whole.counts.shape[0], size))
        for matrix in parts or self._chunks(size):
            rows = slice(start, start := start + matrix.shape[0])
            names = whole.documents[rows] if whole and whole.documents else list(map(str, range(rows.start, rows.stop)))
            yield self._corpus(matrix, *described, rows, names, whole and whole.words)

    def words(self, num_ids: int, uses_zero: bool) -> Sequence[str] | None:
        """A word for each id. The first is id 0 or 1, as the ids or a comment show, or else as the format has it."""
        vocabulary, encoding = self.request.vocabulary, self.request.encoding
        if vocabulary is None:
            return self.whole and self.whole.words
        words = read_list(vocabulary, verbatim=True, encoding=encoding)
        is_svmlight = self.format == "svmlight" and not counts.says_zero_based(self.path, encoding)
        first = int(not uses_zero and (num_ids == len(words) + 1 or is_svmlight))
        if first and num_ids == len(words):
            warn(
                f"Taking the first word of {vocabulary} for id 1, though its words would also fit ids from 0. "
                f"If they do start at 0, put the line '# zero-based' at the top of {self.path}."
            )
        if num_ids > len(words) + first:
            raise InputError(
                f"{self.path} has word ids up to {num_ids - 1}, but {vocabulary} has only {len(words)} "
                "words. Give the vocabulary that the file was made with, one word on each line."
            )
        return [""] * first + words
