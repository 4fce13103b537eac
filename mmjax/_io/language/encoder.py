"""Turns a collection of texts into vectors, each of which keeps its word."""

import collections
import dataclasses
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from mmjax import _progress
from mmjax._data.collection import Collection
from mmjax._data.encoder import Encoded, Encoder
from mmjax._data.tokeniser import Span, normalised
from mmjax._data.vectors import Bag, most_bytes, pack_vectors
from mmjax._errors import MAX_DIMENSIONS, InputError, check_limit
from mmjax._io.language import bert
from mmjax._io.language.cache import cached
from mmjax._io.language.words import Spanned, joined

_CHARACTERS_AT_ONCE = 100_000
# A service's texts come a few at a time, seldom twice, and should leave no trace.
_FEWEST_TEXTS_TO_CACHE = 100


@dataclasses.dataclass(frozen=True, eq=False)
class VectorEncoder(Encoder, stored_as="text vectors"):
    """A BERT at `source`, whose files have the `digest`; or without one the user's `function`, which is not stored.

    `lower_case` and `counts_pieces` are those of `bert.Trained`.
    """

    source: str
    revision: str | None = None
    digest: str | None = None
    by_line: bool = False  # type: ignore[misc]
    function: Callable[[list[str]], Any] | None = None
    lower_case: bool = False
    counts_pieces: bool = False

    kind, chosen_by = "texts", "encoder"

    @classmethod
    def learn(cls, collection: Collection, encoder: Any = None) -> Self:
        if callable(encoder):
            return cls(
                getattr(encoder, "__name__", type(encoder).__name__), by_line=collection.by_line, function=encoder
            )
        if not isinstance(encoder, str | os.PathLike):
            raise InputError(f"encoder is {encoder!r}. Give 'minilm', a Hugging Face name, a folder or a function.")
        model = bert.load(_source(encoder), None)
        return cls(model.source, model.revision, model.trained.digest, collection.by_line, None, *model.trained[1:])

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super().arguments().items() if name != "function"}

    def with_weights(self, source: Any) -> Self:
        if callable(source) != (self.digest is None):
            raise InputError(f"The model was trained with the encoder {self.source}. Give that one.")
        return (
            dataclasses.replace(self, function=source)
            if callable(source)
            else dataclasses.replace(self, source=_source(source))
        )

    @property
    def fingerprint(self) -> str:
        if self.digest is None:
            return f"function {id(self.function)}"
        return hashlib.sha256(repr((self.digest, self.lower_case, self.counts_pieces)).encode()).hexdigest()

    def _run(self, texts: list[str]) -> list[Spanned]:
        if self.digest is None and self.function is None:
            raise InputError(f"A model file keeps no code. Give the function {self.source} with load(path, encoder=).")
        found = list((self.function or self._model())(texts))
        if len(found) != len(texts):
            raise InputError(f"The encoder gave {len(found)} results for {len(texts)} texts. Give one for each.")
        return [_checked(text, own) for text, own in zip(texts, found, strict=True)]

    def _model(self) -> bert.Bert:
        return bert.load(
            self.source, self.revision, bert.Trained(str(self.digest), self.lower_case, self.counts_pieces)
        )

    def _tokens(self, texts: list[str]) -> Iterator[Spanned]:
        ends = np.flatnonzero(np.diff(np.cumsum(list(map(len, texts))) // _CHARACTERS_AT_ONCE)) + 1
        if self.digest is not None:
            # Other files than training's are refused, even where the cache has every text.
            self._model()
        with _progress.bar("Encoding", len(texts)) as advance:
            for start, end in zip([0, *ends], [*ends, len(texts)], strict=True):
                is_cached = self.digest is not None and len(texts) >= _FEWEST_TEXTS_TO_CACHE
                yield from (
                    cached(self.fingerprint, texts[start:end], self._run) if is_cached else self._run(texts[start:end])
                )
                advance(end - start)

    def encode(self, collection: Collection) -> Encoded:
        """The vocabulary is these texts' own, with the commonest words first."""
        texts = [str(item.content) for item in collection.items]
        ids: dict[str, int] = collections.defaultdict(lambda: len(ids))
        words, widths = [], set()
        with tempfile.SpooledTemporaryFile(most_bytes()) as spool:
            for text, (vectors, spans) in zip(texts, self._tokens(texts), strict=True):
                spool.write(vectors.tobytes())
                words.append(np.array([ids[normalised(text[start:end])] for start, end in spans.tolist()], np.int32))
                widths |= {vectors.shape[1]} - {0}
            # Empty texts alone do not show the width.
            widths = widths or {self._run(["a"])[0].vectors.shape[1]} - {0}
            if len(widths) != 1:
                raise InputError(f"The encoder gave vectors of the widths {sorted(widths)}. Give all one width.")
            (width,), order = widths, np.argsort(-np.bincount(np.concatenate(words)), kind="stable")
            ranks, spellings = np.argsort(order).astype(np.int32), list(ids)
            spool.seek(0)
            bags = (
                Bag(np.frombuffer(spool.read(2 * width * len(own)), np.float16).reshape(-1, width), words=ranks[own])
                for own in words
            )
            blocks = pack_vectors(bags, list(map(len, words)), 0, num_spellings=len(ids))
        return Encoded(blocks, vocabulary=tuple(spellings[index] for index in order))

    def word_rows(self, words: list[str], texts: list[str]) -> np.ndarray:
        blocks = self.encode(Collection.of_texts(words)).blocks
        return blocks.linear_inputs() / blocks.distinct_tokens()[:, None].clip(1)

    def warm_up(self) -> None:
        if self.digest is not None:
            self._model().warm_up()

    def words_of(self, text: str) -> dict[str, list[tuple[str, Span]]]:
        found: dict[str, list[tuple[str, Span]]] = collections.defaultdict(list)
        for start, end in self._run([text])[0].spans.tolist():
            found[word := normalised(text[start:end])].append((word, (start, end)))
        return found


def _source(given: Any) -> str:
    """A folder by its whole path, so that the model finds it from anywhere."""
    return bert.MINILM if given == "minilm" else str(Path(given).resolve() if Path(given).is_dir() else given)


def _checked(text: str, given: Any) -> Spanned:
    try:
        vectors, spans = given
        spans, vectors = np.asarray(spans, np.int32).reshape(-1, 2), np.asarray(vectors, np.float32)
    except (TypeError, ValueError):
        raise InputError(
            f"The encoder gave {given!r:.60}. For each text, give a pair of its vectors and their spans."
        ) from None
    vectors = vectors.reshape(0, 0) if vectors.shape == (0,) else vectors
    if vectors.ndim != 2 or len(vectors) != len(spans) or ((spans < 0) | (spans > len(text))).any():
        raise InputError(
            f"For the text {text!r:.60} the encoder gave vectors of the shape {vectors.shape} and {len(spans)} spans. "
            "Give each token a vector, and the start and the end of its characters in that text."
        )
    check_limit("The width of a vector", vectors.shape[1], MAX_DIMENSIONS, "Project the vectors down.")
    if not (np.abs(vectors) <= np.finfo(np.float16).max).all():
        raise InputError("The encoder gave values that are not finite in 16 bits. Scale its vectors down.")
    return joined(text, vectors, spans)
