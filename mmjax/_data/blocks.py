"""Documents packed into blocks of one shape, so that a single `lax.scan` visits them all.

Every layout has a leading block axis and a number of slots per block. A slot holds one document or is
empty. The block axis is also the one that is split over devices.
"""

import dataclasses
import heapq
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float, Int

# A block's gathered topic columns should stay in a CPU's cache; an accelerator wants much larger pieces.
_CPU_BLOCK_ENTRIES = 4_096
_ACCELERATOR_FACTOR = 64
# A sparse entry costs about as much as this many dense ones.
_SPARSE_ENTRY_COST = 10
_DENSE_BLOCK_DOCUMENTS = 128
_REGION_BLOCK_DOCUMENTS = 32


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def power_of_two(value: int) -> int:
    return 1 << max(int(value) - 1, 0).bit_length()


def pad_axis(array: Any, size: int, axis: int = 0, fill: float = 0) -> Any:
    """Lengthens one axis. A NumPy array stays one, so that padding compiles nothing."""
    if array.shape[axis] == size:
        return array
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    pad: Any = np.pad if isinstance(array, np.ndarray) else jnp.pad
    return pad(array, widths, constant_values=fill)


class Blocks(eqx.Module):
    """What the layouts share. `document` is the corpus row in each slot, or -1."""

    document: Int[Array, "blocks slots"]
    counts: Float[Array, "blocks ..."]
    num_words: int = eqx.field(static=True)

    def resized(self, num_blocks: int, num_slots: int | None = None) -> Self:
        """Adds empty blocks and slots."""
        grown = {}
        for field in dataclasses.fields(self):
            array = getattr(self, field.name)
            if field.metadata.get("static") or array is None:
                continue
            fill = -1 if field.name in ("document", "objects") else 0
            if num_slots and (field.name == "document" or not isinstance(self, SparseBlocks)):
                array = pad_axis(array, num_slots, 1, fill)
            grown[field.name] = pad_axis(array, num_blocks, 0, fill)
        return dataclasses.replace(self, **grown)

    def lengths(self) -> Float[Array, "documents"]:
        """The number of tokens in each slot."""
        return self.counts.sum(-1).ravel()

    def histogram(self) -> "Blocks":
        """The documents as plain word counts."""
        return self

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        """Moves to a vocabulary of `len(known)` words and drops the counts of all that are not known."""
        counts = pad_axis(self.counts[..., : len(known)], len(known), -1)
        return dataclasses.replace(self, counts=counts * known, num_words=len(known))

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
        return np.flatnonzero(np.asarray(self.counts).reshape(-1, self.num_words).any(0))

    def in_corpus_order(self, array: Any) -> np.ndarray:
        """Drops the empty slots of a host array with leading axes (blocks, slots)."""
        document = np.asarray(self.document)
        return np.asarray(array)[document >= 0][np.argsort(document[document >= 0])]

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array(self.in_corpus_order(self.counts))


class DenseBlocks(Blocks):
    """`counts` has the shape (blocks, slots, words)."""


class SparseBlocks(Blocks):
    """A document's non-zeros fill as many rows of fixed width as it needs; `slot` says whose a row is."""

    words: Int[Array, "blocks rows width"]
    slot: Int[Array, "blocks rows"]

    def row_documents(self) -> Int[Array, "blocks rows"]:
        num_blocks, num_slots = self.document.shape
        return self.slot + num_slots * jnp.arange(num_blocks)[:, None]

    def lengths(self) -> Float[Array, "documents"]:
        rows = self.row_documents().ravel()
        return jax.ops.segment_sum(self.counts.sum(-1).ravel(), rows, self.document.size)

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        inside = self.words < len(known)
        words = jnp.where(inside, self.words, 0)
        counts = self.counts * (inside & known[words])
        return dataclasses.replace(self, words=words, counts=counts, num_words=len(known))

    def dot(self, matrix: Float[Array, "words outputs"]) -> Float[Array, "documents outputs"]:
        def one_block(block: Self) -> Array:
            rows = jnp.einsum("rw,rwo->ro", block.counts, matrix[block.words])
            return jax.ops.segment_sum(rows, block.slot, len(block.document))

        return jax.lax.map(one_block, self).reshape(-1, matrix.shape[1])

    def transposed_dot(self, matrix: Float[Array, "documents outputs"]) -> Float[Array, "words outputs"]:
        def add_block(total: Array, item: tuple[Self, Array]) -> tuple[Array, None]:
            block, rows = item
            return total.at[block.words].add(block.counts[..., None] * rows[block.slot, None]), None

        zero = jnp.zeros((self.num_words, matrix.shape[1]))
        return jax.lax.scan(add_block, zero, (self, matrix.reshape(*self.document.shape, -1)))[0]

    def scaled(self, by_document: Float[Array, "documents"], by_word: Float[Array, "words"]) -> Self:
        return self.with_counts(self.counts * by_document[self.row_documents(), None] * by_word[self.words])

    def num_empty(self) -> int:
        document = np.asarray(self.document)
        filled = np.take_along_axis(document, np.asarray(self.slot), 1)[np.asarray(self.counts)[..., 0] > 0]
        return int((document >= 0).sum()) - len(np.unique(filled))

    def used_words(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(np.asarray(self.words)[np.asarray(self.counts) > 0]))

    def to_csr(self) -> sp.csr_array:
        document, counts = np.asarray(self.document), np.asarray(self.counts)
        rows = np.broadcast_to(np.take_along_axis(document, np.asarray(self.slot), 1)[..., None], counts.shape)
        kept = counts > 0
        entries = counts[kept], (rows[kept], np.asarray(self.words)[kept])
        return sp.csr_array(entries, shape=(int(document.max()) + 1, self.num_words))


class RegionBlocks(Blocks):
    """`counts` has the shape (blocks, slots, regions, words).

    The word axis joins several vocabularies, whose sizes are `segments`: one for each categorical feature,
    and last the patches' codewords. Padding is not `occupied`. `objects` is -1 where there is no label.
    """

    occupied: Bool[Array, "blocks slots regions"]
    objects: Int[Array, "blocks slots regions"] | None
    segments: tuple[int, ...] = eqx.field(static=True)
    num_objects: int = eqx.field(static=True)

    def lengths(self) -> Float[Array, "documents"]:
        return self.occupied.sum(-1).ravel().astype(float)

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        """Vocabularies are fixed by the codebook, so every word is known."""
        return self

    def histogram(self) -> Blocks:
        codewords = self.counts[..., -self.segments[-1] :].sum(-2)
        return DenseBlocks(self.document, codewords, self.segments[-1])

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array(self.in_corpus_order(self.counts).sum(1))


def _scale_for_backend(size: int) -> int:
    return size if jax.default_backend() == "cpu" else size * _ACCELERATOR_FACTOR


def _number_of_blocks(size: int, capacity: int) -> int:
    """Enough blocks, and a number that divides among two or four devices."""
    needed = max(-(-size // capacity), 1)
    return needed if needed <= 2 else round_up(needed, 4)


def _in_order(array: Any, capacity: int, fill: float = 0) -> Any:
    num_blocks = _number_of_blocks(len(array), _scale_for_backend(capacity))
    padded = pad_axis(array, round_up(len(array), num_blocks), 0, fill)
    return padded.reshape(num_blocks, -1, *array.shape[1:])


def _share_out(rows: np.ndarray, num_blocks: int) -> np.ndarray:
    """Gives each document, longest first, to the emptiest block, which evens out both rows and slots."""
    loads = [(0, block) for block in range(num_blocks)]
    block_of = np.empty(len(rows), np.int64)
    order = np.argsort(-rows, kind="stable")
    for document, size in zip(order.tolist(), rows[order].tolist(), strict=True):
        load, block = loads[0]
        block_of[document] = block
        heapq.heapreplace(loads, (load + size, block))
    return block_of


def _ranks(sizes: np.ndarray) -> np.ndarray:
    """[2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _pack_sparse(counts: sp.csr_array, width: int, rows: np.ndarray) -> SparseBlocks:
    capacity = max(_scale_for_backend(_CPU_BLOCK_ENTRIES) // width, int(rows.max()))
    num_blocks = _number_of_blocks(int(rows.sum()), capacity)
    block_of = _share_out(rows, num_blocks)
    order = np.argsort(block_of, kind="stable")
    slots_used = np.bincount(block_of, minlength=num_blocks)
    rows_used = np.bincount(block_of, rows, num_blocks).astype(np.int64)
    num_rows = int(rows_used.max())

    slot_of = _ranks(slots_used)
    document: Any = np.full((num_blocks, slots_used.max()), -1, np.int32)
    document[block_of[order], slot_of] = order
    row_position = np.repeat(np.arange(num_blocks), rows_used) * num_rows + _ranks(rows_used)
    slot: Any = np.zeros((num_blocks, num_rows), np.int32)
    slot.flat[row_position] = np.repeat(slot_of, rows[order])

    first_row = np.empty(len(rows), np.int64)
    first_row[order] = row_position[np.cumsum(rows[order]) - rows[order]]
    sizes = np.diff(counts.indptr)
    position = np.repeat(first_row * width, sizes) + _ranks(sizes)
    words: Any = np.zeros((num_blocks, num_rows, width), np.int32)
    values: Any = np.zeros(words.shape, np.float32)
    words.reshape(-1)[position], values.reshape(-1)[position] = counts.indices, counts.data
    return SparseBlocks(document, values, counts.shape[1], words, slot)


def pack_counts(counts: sp.csr_array, layout: str = "auto", width: int | None = None) -> Blocks:
    """Packs counts for the dense or the sparse kernel; "auto" takes the one with less work."""
    sizes = np.diff(counts.indptr)
    width = width or int(np.clip(power_of_two(int(sizes.mean() / 4)), 8, 32))
    rows = np.maximum(-(-sizes // width), 1).astype(np.int64)
    dense_is_cheaper = counts.shape[0] * counts.shape[1] <= _SPARSE_ENTRY_COST * width * rows.sum()
    if layout == "sparse" or (layout == "auto" and not dense_is_cheaper):
        return _pack_sparse(counts, width, rows)
    document = _in_order(np.arange(counts.shape[0], dtype=np.int32), _DENSE_BLOCK_DOCUMENTS, -1)
    values = _in_order(counts.astype(np.float32).toarray(), _DENSE_BLOCK_DOCUMENTS)
    return DenseBlocks(document, values, counts.shape[1])


def pack_regions(
    counts: np.ndarray, segments: tuple[int, ...], objects: np.ndarray | None, num_objects: int
) -> RegionBlocks:
    return RegionBlocks(
        document=_in_order(np.arange(len(counts), dtype=np.int32), _REGION_BLOCK_DOCUMENTS, -1),
        counts=_in_order(counts.astype(np.float32, copy=False), _REGION_BLOCK_DOCUMENTS),
        num_words=counts.shape[-1],
        occupied=_in_order(counts.any(-1), _REGION_BLOCK_DOCUMENTS),
        objects=None if objects is None else _in_order(objects.astype(np.int32), _REGION_BLOCK_DOCUMENTS, -1),
        segments=segments,
        num_objects=num_objects,
    )
