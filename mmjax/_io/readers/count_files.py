"""A count file with its files of labels, tags and words, as one corpus or as a stream of them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import scipy.sparse as sp

from mmjax._data.checks import checked_counts
from mmjax._data.corpus import Corpus, Origin
from mmjax._errors import InputError
from mmjax._io.readers import counts, matrices
from mmjax._io.readers.responses import check_count, interpret, read_responses
from mmjax._io.readers.text import read_list, suffix_of

_CHUNK = 8_192


@dataclasses.dataclass(frozen=True)
class CountFiles:
    """`response` says whether the labels are classes, tags or targets; None goes by their look."""

    path: Path
    labels: Path | None = None
    tags: Path | None = None
    vocabulary: Path | None = None
    format: str | None = None
    response: str | None = None

    def _format(self) -> str:
        if self.format not in (None, *counts.FORMATS):
            raise InputError(f"format is {self.format!r}. Use {', '.join(counts.FORMATS)} or lines.")
        if self.format is None and suffix_of(self.path) in matrices.SUFFIXES:
            return "matrix"
        return self.format or counts.detect_format(self.path, self.labels is not None)

    def _own_responses(self, leads: list[str], format: str) -> dict[str, Any]:
        if format != "svmlight":
            return {}
        # Beside a file of classes, what the lines lead with can only be tags.
        return interpret(leads, self.path, self.response if self.labels is None else None, may_be_tags=True)

    def read(self, shard: tuple[int, int] = (0, 1)) -> Corpus:
        format = self._format()
        if format == "matrix":
            try:
                matrix = checked_counts(matrices.read_matrix(self.path, suffix_of(self.path)))
            except InputError as error:
                raise InputError(str(error) if str(self.path) in str(error) else f"{self.path}: {error}") from None
            matrix, leads = matrix[shard[0] :: shard[1]], []
        else:
            chunks = list(counts.read_chunks(self.path, format, _CHUNK, shard))
            matrix, leads = counts.stack(chunk[0] for chunk in chunks), [lead for chunk in chunks for lead in chunk[1]]
        responses = self._own_responses(leads, format)
        for path, response in ((self.labels, self.response), (self.tags, "tags")):
            if path is not None:
                responses |= read_responses(path, matrix.shape[0], self.path, response, shard)
        if words := self.words(matrix.shape[1], (matrix.indices == 0).any()):
            matrix = counts.stack([matrix, sp.csr_array((0, len(words)))])
        return Corpus.from_counts(matrix, vocabulary=words, **responses)

    def stream(self, size: int) -> Iterator[Corpus]:
        """Corpora of `size` documents in the file's order. Only the labels are ever held whole."""
        format, start = self._format(), 0
        if format == "matrix":
            whole = self.read()
            yield from (whole[start : start + size] for start in range(0, len(whole), size))
            return
        labels = None if self.labels is None else read_list(self.labels, keep_blank=self.response == "tags")
        tags = None if self.tags is None else read_list(self.tags, keep_blank=True)
        chunks = counts.read_chunks(self.path, format, size)
        for matrix, leads in chunks:
            rows, responses = slice(start, start + len(leads)), self._own_responses(leads, format)
            for path, texts, response in ((self.labels, labels, self.response), (self.tags, tags, "tags")):
                if path is not None and texts is not None:
                    if len(texts) < rows.stop:
                        check_count(path, len(texts), self.path, rows.stop + sum(len(rest[1]) for rest in chunks))
                    responses |= interpret(texts[rows], path, response)
            names = tuple(map(str, range(rows.start, rows.stop)))
            yield dataclasses.replace(Corpus.from_counts(matrix, **responses), _origin=Origin(names))
            start = rows.stop
        if self.labels is not None and labels is not None and any(labels[start:]):
            check_count(self.labels, len(labels), self.path, start)

    def words(self, num_ids: int, uses_zero: bool) -> list[str] | None:
        """A word for each id. The first is id 0 or 1, as the ids show or else as the format has it."""
        if self.vocabulary is None:
            return None
        words = read_list(self.vocabulary, verbatim=True)
        first = int(not uses_zero and (num_ids == len(words) + 1 or self._format() == "svmlight"))
        if num_ids > len(words) + first:
            raise InputError(
                f"{self.path} has word ids up to {num_ids - 1}, but {self.vocabulary} has only {len(words)} "
                "words. Give the vocabulary that the file was made with, one word on each line."
            )
        return [""] * first + words
