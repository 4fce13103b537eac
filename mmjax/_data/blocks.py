"""Documents packed into blocks of one shape, so that a single `lax.scan` visits them all.

Every layout has a leading block axis and a number of slots per block. A slot holds one document or is
empty. The block axis is also the one that is split over devices.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.arrays import is_traced, module_for, pad_axis, round_up
from mmjax._data.scatter import add_rows, sum_by_slot
from mmjax._errors import InputError


class Blocks(eqx.Module):
    """What the layouts share. `document` is the corpus row in each slot, or -1."""

    document: Int[Array, "blocks slots"]
    counts: Float[Array, "blocks ..."]
    num_words: int = eqx.field(static=True)

    # The documents that fill a block on a CPU, where that does not depend on their lengths.
    full_slots: ClassVar[int] = 1
    # Whether a token is one word, so that the data says which words are known.
    are_words: ClassVar[bool] = True

    def _arrays(self) -> Iterator[tuple[str, Any, int]]:
        """Each array's name, itself, and the value that pads it."""
        for field in dataclasses.fields(self):
            if not field.metadata.get("static") and (array := getattr(self, field.name)) is not None:
                yield field.name, array, -1 if field.name in ("document", "objects") else 0

    def vocabularies(self) -> tuple[int, ...]:
        """The sizes of the vocabularies that share the word axis."""
        return (self.num_words,)

    def has_objects(self) -> bool:
        return False

    def holds_vectors(self) -> bool:
        return False

    def inner_size(self) -> int:
        """The size of the axis that grows with a document, if the layout has one."""
        return 0

    def with_inner_size(self, size: int) -> Self:
        return self

    def common_inner_size(self) -> int:
        """One that most new documents fit in, so that predictions share their code."""
        return round_up(self.inner_size(), 48)

    def with_words(self, size: int, first: int = 0) -> Self:
        """Moves to a vocabulary of `size` words, which starts at the present word `first`."""
        counts = pad_axis(self.counts[..., first : first + size], size, -1)
        return dataclasses.replace(self, counts=counts, num_words=size)

    def joined(self, size: int) -> Self:
        """One block with the `size` documents in corpus order, and no empty slot."""
        return jax.tree.map(lambda array: array.reshape(1, -1, *array.shape[2:])[:, :size], self)

    def resized(self, num_blocks: int, num_slots: int | None = None) -> Self:
        """Adds empty blocks and slots."""
        grown = {}
        for name, array, fill in self._arrays():
            if num_slots and (name == "document" or not isinstance(self, RowBlocks)):
                array = pad_axis(array, num_slots, 1, fill)
            grown[name] = pad_axis(array, num_blocks, 0, fill)
        return dataclasses.replace(self, **grown)

    def by_document(self, values: Float[Array, "blocks ..."]) -> Float[Array, "documents"]:
        """Sums, for each slot, values that are laid out as the counts are."""
        return values.reshape(self.document.size, -1).sum(-1)

    def lengths(self) -> Float[Array, "documents"]:
        """The number of tokens in each slot."""
        return self.by_document(self.counts)

    def histogram(self) -> "Blocks":
        """The documents as plain word counts."""
        if self.holds_vectors():
            raise InputError("This needs words, and the tokens here are vectors. Use transform, explain or the report.")
        return self

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        """Moves to a vocabulary of `len(known)` words and drops the counts of all that are not known."""
        moved = self.with_words(len(known))
        return moved.with_counts(moved.counts * known)

    def with_counts(self, counts: Float[Array, "blocks ..."]) -> Self:
        return dataclasses.replace(self, counts=counts)

    def dot(self, matrix: Float[Array, "words outputs"]) -> Float[Array, "documents outputs"]:
        return self.counts.reshape(-1, self.num_words) @ matrix

    def transposed_dot(self, matrix: Float[Array, "documents outputs"]) -> Float[Array, "words outputs"]:
        return self.counts.reshape(-1, self.num_words).T @ matrix

    def scaled(self, by_document: Float[Array, "documents"], by_word: Float[Array, "words"]) -> Self:
        return self.with_counts(self.counts * by_document.reshape(*self.document.shape, 1) * by_word)

    def num_empty(self) -> int:
        """How many documents have no words. On the host."""
        return int((~self.in_corpus_order(np.asarray(self.counts).any(tuple(range(2, self.counts.ndim))))).sum())

    def used_words(self) -> np.ndarray:
        """The ids of the words that occur. On the host."""
        return np.flatnonzero(self.document_frequencies())

    def document_frequencies(self) -> Int[np.ndarray, "words"]:
        """How many documents have each word. On the host."""
        return np.count_nonzero(np.asarray(self.counts).reshape(-1, self.num_words), 0)

    def in_corpus_order(self, array: Any) -> np.ndarray:
        """Drops the empty slots of a host array with leading axes (blocks, slots)."""
        document = np.asarray(self.document)
        return np.asarray(array)[document >= 0][np.argsort(document[document >= 0])]

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array(self.in_corpus_order(self.counts))


class DenseBlocks(Blocks):
    """`counts` has the shape (blocks, slots, words)."""

    full_slots = 128


class RowBlocks(Blocks):
    """A document's tokens fill as many adjacent rows of fixed width as they need; `slot` says whose a row is."""

    slot: Int[Array, "blocks rows"]

    def _by_row(self, change: Callable[[Any, int], Any]) -> dict[str, Any]:
        """Every array with a row axis, changed by a function of it and of the value that pads it."""
        return {name: change(array, fill) for name, array, fill in self._arrays() if name != "document"}

    def row_documents(self) -> Int[Array, "blocks rows"]:
        num_blocks, num_slots = self.document.shape
        return self.slot + num_slots * module_for(self).arange(num_blocks)[:, None]

    def inner_size(self) -> int:
        return self.counts.shape[1]

    def with_inner_size(self, size: int) -> Self:
        return dataclasses.replace(self, **self._by_row(lambda array, fill: pad_axis(array, size, 1, fill)))

    def joined(self, size: int) -> Self:
        xp = module_for(self)
        slot = xp.take_along_axis(xp.asarray(self.document), xp.asarray(self.slot), 1).clip(0).reshape(1, -1)
        rows = self._by_row(lambda array, _: array.reshape(1, -1, *array.shape[2:]))
        return dataclasses.replace(self, **rows | {"document": xp.arange(size)[None], "slot": slot})

    def by_document(self, values: Float[Array, "blocks rows width"]) -> Float[Array, "documents"]:
        if not is_traced((self, values)):
            sums: Any = np.bincount(np.ravel(self.row_documents()), values.sum(-1).ravel(), self.document.size)
            return sums
        return jax.ops.segment_sum(values.sum(-1).ravel(), self.row_documents().ravel(), self.document.size)

    def num_empty(self) -> int:
        document = np.asarray(self.document)
        filled = np.take_along_axis(document, np.asarray(self.slot), 1)[np.asarray(self.counts)[..., 0] > 0]
        return int((document >= 0).sum()) - len(np.unique(filled))


class SparseBlocks(RowBlocks):
    """A token is a non-zero count."""

    words: Int[Array, "blocks rows width"]

    def with_words(self, size: int, first: int = 0) -> Self:
        """Ids past the vocabulary stay, for `restricted` to drop."""
        return dataclasses.replace(self, words=(self.words - first).clip(0) if first else self.words, num_words=size)

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        inside = self.words < len(known)
        words = jnp.where(inside, self.words, 0)
        counts = self.counts * (inside & known[words])
        return dataclasses.replace(self, words=words, counts=counts, num_words=len(known))

    def dot(self, matrix: Float[Array, "words outputs"]) -> Float[Array, "documents outputs"]:
        def one_block(block: Self) -> Array:
            rows = jnp.einsum("rw,rwo->ro", block.counts, matrix[block.words])
            return sum_by_slot(rows, block.slot, len(block.document))

        return jax.lax.map(one_block, self).reshape(-1, matrix.shape[1])

    def transposed_dot(self, matrix: Float[Array, "documents outputs"]) -> Float[Array, "words outputs"]:
        def add_block(total: Array, item: tuple[Self, Array]) -> tuple[Array, None]:
            block, rows = item
            return add_rows(total, block.words, block.counts, rows[block.slot]), None

        zero = jnp.zeros((self.num_words, matrix.shape[1]))
        return jax.lax.scan(add_block, zero, (self, matrix.reshape(*self.document.shape, -1)))[0]

    def scaled(self, by_document: Float[Array, "documents"], by_word: Float[Array, "words"]) -> Self:
        return self.with_counts(self.counts * by_document[self.row_documents(), None] * by_word[self.words])

    def used_words(self) -> np.ndarray:
        is_short = self.words.size < self.num_words // 16
        return np.unique(np.asarray(self.words)[np.asarray(self.counts) > 0]) if is_short else super().used_words()

    def document_frequencies(self) -> Int[np.ndarray, "words"]:
        return np.bincount(np.asarray(self.words)[np.asarray(self.counts) > 0], minlength=self.num_words)

    def to_csr(self) -> sp.csr_array:
        document, counts = np.asarray(self.document), np.asarray(self.counts)
        rows = np.broadcast_to(np.take_along_axis(document, np.asarray(self.slot), 1)[..., None], counts.shape)
        kept = counts > 0
        entries = counts[kept], (rows[kept], np.asarray(self.words)[kept])
        return sp.csr_array(entries, shape=(int(document.max()) + 1, self.num_words))


class RegionBlocks(Blocks):
    """`counts` has the shape (blocks, slots, regions, words).

    The word axis joins several vocabularies, whose sizes are `segments`: one for each categorical feature,
    and last the patches' codewords or, if `has_vectors`, the sum of their unit vectors.
    Padding is not `occupied`. `objects` is -1 where there is no label.
    """

    occupied: Bool[Array, "blocks slots regions"]
    objects: Int[Array, "blocks slots regions"] | None
    segments: tuple[int, ...] = eqx.field(static=True)
    num_objects: int = eqx.field(static=True)
    has_vectors: bool = eqx.field(static=True, default=False)

    full_slots = 32
    are_words = False

    def vocabularies(self) -> tuple[int, ...]:
        return self.segments

    def has_objects(self) -> bool:
        return self.objects is not None

    def holds_vectors(self) -> bool:
        return self.has_vectors

    def inner_size(self) -> int:
        return self.counts.shape[2]

    def with_inner_size(self, size: int) -> Self:
        objects = None if self.objects is None else pad_axis(self.objects, size, 2, -1)
        grown = {name: pad_axis(getattr(self, name), size, 2) for name in ("counts", "occupied")}
        return dataclasses.replace(self, **grown, objects=objects)

    def lengths(self) -> Float[Array, "documents"]:
        return self.occupied.sum(-1).ravel().astype(float)

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        """Vocabularies are fixed by the codebook, so every word is known."""
        return self

    def histogram(self) -> Blocks:
        codewords = super().histogram().counts[..., -self.segments[-1] :].sum(-2)
        return DenseBlocks(self.document, codewords, self.segments[-1])

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array(self.in_corpus_order(self.counts).sum(1))
