"""Packs documents into blocks of standard shapes, so that corpora of about one size share their compiled code.

All sizes of a layout follow from one standard size. If each were rounded apart, a growing corpus would meet a new
shape whenever any of them took a step.
"""

import functools
import heapq
import math
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from mmjax._data.arrays import pad_axis, power_of_two, ranks, round_up, standard_size
from mmjax._data.blocks import Blocks, DenseBlocks, RegionBlocks, SparseBlocks

# A block's gathered topic columns should stay in a CPU's cache. For an accelerator, a fit merges blocks.
_BLOCK_ENTRIES = 4_096
# A sparse entry costs about as much as this many dense ones.
SPARSE_ENTRY_COST = 10
_SLOT_SIZES_PER_DOUBLING = 4


def _number_of_blocks(size: int, capacity: int) -> int:
    """Enough blocks, and a number that divides among two or four devices. Each accelerator gets at least one."""
    needed = max(-(-size // capacity), 1 if jax.default_backend() == "cpu" else min(jax.local_device_count(), size))
    return needed if needed <= 2 else round_up(needed, 4)


def _in_order(array: Any, capacity: int, fill: float = 0) -> Any:
    size = standard_size(len(array))
    num_blocks = _number_of_blocks(size, capacity)
    return pad_axis(array, round_up(size, num_blocks), 0, fill).reshape(num_blocks, -1, *array.shape[1:])


def _share_out(rows: np.ndarray, num_blocks: int, num_slots: int) -> np.ndarray:
    """Gives each document, longest first, to the emptiest block that has a free slot."""
    loads, free = [(0, block) for block in range(num_blocks)], [num_slots] * num_blocks
    block_of = np.empty(len(rows), np.int64)
    order = np.argsort(-rows, kind="stable")
    for document, size in zip(order.tolist(), rows[order].tolist(), strict=True):
        load, block = loads[0]
        block_of[document] = block
        free[block] -= 1
        if free[block]:
            heapq.heapreplace(loads, (load + size, block))
        else:
            heapq.heappop(loads)
    return block_of


def _sparse_shape(rows: np.ndarray, width: int) -> tuple[tuple[int, int, int], np.ndarray]:
    """The smallest standard blocks, rows and slots that hold the documents, and each document's block."""
    longest, total = standard_size(int(rows.max())), int(rows.sum())
    # The longest document's block needs room for some others, or the other blocks would run out of slots.
    capacity = max(_BLOCK_ENTRIES // width, longest + longest // 8)
    slots_per_row = 2 ** (math.ceil(_SLOT_SIZES_PER_DOUBLING * math.log2(len(rows) / total)) / _SLOT_SIZES_PER_DOUBLING)
    while True:
        total = standard_size(total)
        num_blocks = _number_of_blocks(total, capacity)
        num_rows = max(-(-total // num_blocks), longest)
        num_slots = math.ceil(num_rows * slots_per_row)
        block_of = _share_out(rows, num_blocks, num_slots)
        if np.bincount(block_of, rows).max() <= num_rows:
            return (num_blocks, num_rows, num_slots), block_of
        total += 1


def place_rows(rows: np.ndarray, width: int) -> tuple[Any, Any, np.ndarray]:
    """For documents of so many rows: the `document` and `slot` of their blocks, and each one's first row of all."""
    (num_blocks, num_rows, num_slots), block_of = _sparse_shape(rows, width)
    order = np.argsort(block_of, kind="stable")
    rows_used = np.bincount(block_of, rows, num_blocks).astype(np.int64)
    slot_of = ranks(np.bincount(block_of, minlength=num_blocks))
    document = np.full((num_blocks, num_slots), -1, np.int32)
    document[block_of[order], slot_of] = order

    row_position = np.repeat(np.arange(num_blocks), rows_used) * num_rows + ranks(rows_used)
    slot = np.zeros((num_blocks, num_rows), np.int32)
    slot.flat[row_position] = np.repeat(slot_of, rows[order])
    first_row = np.empty(len(rows), np.int64)
    first_row[order] = row_position[np.cumsum(rows[order]) - rows[order]]
    return document, slot, first_row


def _pack_sparse(counts: sp.csr_array, width: int, rows: np.ndarray) -> SparseBlocks:
    (document, slot, first_row), sizes = place_rows(rows, width), np.diff(counts.indptr)
    position = np.repeat(first_row * width, sizes) + ranks(sizes)
    words: Any = np.zeros((*slot.shape, width), np.int32)
    values: Any = np.zeros(words.shape, np.float32)
    words.reshape(-1)[position], values.reshape(-1)[position] = counts.indices, counts.data
    return SparseBlocks(document, values, counts.shape[1], slot, words)


def pack_dense(counts: Any) -> DenseBlocks:
    """`counts` may be traced."""
    document = _in_order(np.arange(len(counts), dtype=np.int32), DenseBlocks.full_slots, -1)
    return DenseBlocks(document, _in_order(counts, DenseBlocks.full_slots), counts.shape[1])


def pack_counts(counts: sp.csr_array, layout: str = "auto", width: int | None = None) -> Blocks:
    """Packs counts for the dense or the sparse kernel; "auto" takes the one with less work."""
    sizes = np.diff(counts.indptr)
    width = width or int(np.clip(power_of_two(int(sizes.mean() / 4)), 8, 32))
    rows = np.maximum(-(-sizes // width), 1).astype(np.int64)
    dense_is_cheaper = counts.shape[0] * counts.shape[1] <= SPARSE_ENTRY_COST * width * rows.sum()
    if layout == "sparse" or (layout == "auto" and not dense_is_cheaper):
        return _pack_sparse(counts, width, rows)
    return pack_dense(counts.astype(np.float32).toarray())


def pack_regions(
    counts: np.ndarray, segments: tuple[int, ...], objects: Any, num_objects: int, has_vectors: bool
) -> RegionBlocks:
    """`objects` has an array of codes for each image, or is None."""
    capacity = RegionBlocks.full_slots
    objects = None if objects is None else np.stack([pad_axis(row, counts.shape[1], fill=-1) for row in objects])
    return RegionBlocks(
        document=_in_order(np.arange(len(counts), dtype=np.int32), capacity, -1),
        counts=_in_order(counts.astype(np.float32, copy=False), capacity),
        num_words=counts.shape[-1],
        occupied=_in_order(counts.any(-1), capacity),
        objects=None if objects is None else _in_order(objects.astype(np.int32), capacity, -1),
        segments=segments,
        num_objects=num_objects,
        has_vectors=has_vectors,
    )


@functools.singledispatch
def repacked(blocks: Blocks, rows: np.ndarray, width: int | None = None) -> Blocks:
    """These documents in blocks of their own, and in rows of this `width` if one is given."""
    return pack_counts(blocks.to_csr()[rows], "sparse" if width else "auto", width)


@repacked.register
def _(blocks: RegionBlocks, rows: np.ndarray, width: int | None = None) -> Blocks:
    objects = None if blocks.objects is None else blocks.in_corpus_order(blocks.objects)[rows]
    counts = blocks.in_corpus_order(blocks.counts)[rows]
    return pack_regions(counts, blocks.segments, objects, blocks.num_objects, blocks.has_vectors)
