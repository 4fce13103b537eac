"""New documents in pieces of a few fixed shapes, so that a service compiles each once, whatever its batches are."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

from mmjax._data.arrays import power_of_two, ranks
from mmjax._data.blocks import Blocks, DenseBlocks, RowBlocks, SparseBlocks
from mmjax._data.module import replaced
from mmjax._data.packing import pack_counts
from mmjax._data.views import Views

_BLOCKS_PER_PIECE = 16
# Over more words, documents are seldom so full that they are packed densely.
_MOST_DENSE_WORDS = 4_096
_WIDTH = 16
# Blocks, rows and slots. A document that is too long for the last one's rows gets more of them.
_ROW_SHAPES = ((1, 24, 4), (1, 256, 128), (8, 256, 128))
# Blocks and slots.
_DENSE_SHAPES = ((1, 32), (1, DenseBlocks.full_slots), (4, DenseBlocks.full_slots), (16, DenseBlocks.full_slots))


def _filled(rows: np.ndarray, start: int, shape: tuple[int, int, int]) -> list[int]:
    """Where each block ends that takes the next documents, whose `rows` are cumulative."""
    ends = [start]
    for _ in range(shape[0]):
        ends.append(min(int(rows.searchsorted(rows[ends[-1]] + shape[1], "right")) - 1, ends[-1] + shape[2]))
    return ends


def _row_pieces(blocks: RowBlocks, shapes: Sequence[tuple[int, int, int]] = _ROW_SHAPES) -> Iterator[Blocks]:
    """In corpus order, with each token moved to its new place."""
    owners = np.take_along_axis(np.asarray(blocks.document), np.asarray(blocks.slot), 1).ravel()
    tokens = np.flatnonzero(np.asarray(blocks.counts).ravel())
    owners = owners[tokens // blocks.counts.shape[2]]
    tokens, sizes = tokens[np.argsort(owners, kind="stable")], np.bincount(owners, minlength=blocks.document.max() + 1)
    needed = -(-sizes // _WIDTH)
    rows, first_token = np.append(0, needed.cumsum()), np.append(0, sizes.cumsum())
    arrays = {name: (array, fill) for name, array, fill in blocks._arrays() if array.ndim > 2}
    # The last piece takes the shape of the others, since a smaller one would be one more program to compile.
    start, usual = 0, next((each for each in shapes if _filled(rows, 0, each)[-1] == len(sizes)), shapes[-1])
    while start < len(sizes):
        shape = usual if needed[start] <= usual[1] else (1, power_of_two(needed[start]), _ROW_SHAPES[0][2])
        ends = np.array(_filled(rows, start, shape))
        own, block = slice(start, ends[-1]), np.repeat(np.arange(shape[0]), np.diff(ends))
        first_row, slots = block * shape[1] + rows[own] - rows[ends[block]], ranks(np.diff(ends))
        document, slot = np.full(shape[::2], -1, np.int32), np.zeros(shape[:2], np.int32)
        document[block, slots] = np.arange(start, ends[-1])
        slot.flat[np.repeat(first_row, needed[own]) + ranks(needed[own])] = np.repeat(slots, needed[own])
        places, taken = (
            np.repeat(first_row * _WIDTH, sizes[own]) + ranks(sizes[own]),
            tokens[slice(*first_token[ends[[0, -1]]])],
        )
        moved: dict[str, Any] = {}
        for name, (array, fill) in arrays.items():
            moved[name] = np.full((*shape[:2], _WIDTH, *array.shape[3:]), fill, array.dtype)
            moved[name].reshape(-1, *array.shape[3:])[places] = array.reshape(-1, *array.shape[3:])[taken]
        yield replaced(blocks, document=document, slot=slot, **moved)
        start = ends[-1]


def _rounded(blocks: Blocks, shape: tuple[int, int]) -> Blocks:
    return blocks.with_inner_size(blocks.common_inner_size()).resized(*shape)


def pieces(views: Views) -> Iterator[Views]:
    """Of concrete arrays. Regions and several views keep their layout, and have their sizes rounded up."""
    (name, blocks), *others = views.items()
    if isinstance(blocks, RowBlocks) and not others:
        yield from (Views({name: piece}) for piece in _row_pieces(blocks))
        return
    num_blocks, num_slots = views.document.shape
    shape = min(power_of_two(num_blocks), _BLOCKS_PER_PIECE), power_of_two(max(num_slots, 8))
    if isinstance(blocks, DenseBlocks) and not others:
        shape = next((each for each in _DENSE_SHAPES if each[0] >= shape[0] and each[1] >= shape[1]), shape)
    for start in range(0, num_blocks, shape[0]):
        part = jax.tree.map(lambda array, start=start: array[start : start + shape[0]], views)
        yield part.map(functools.partial(_rounded, shape=shape))


def every_shape(views: Views) -> Iterator[Views]:
    """A piece without documents in each shape that `pieces` gives for such tokens in one view; else its own pieces."""
    (name, blocks), *others = views.items()
    if others or not isinstance(blocks, RowBlocks | DenseBlocks):
        yield from pieces(views)
        return
    layouts: list[Blocks] = [blocks]
    if isinstance(blocks, SparseBlocks | DenseBlocks):
        nothing = sp.csr_array((1, blocks.num_words), dtype=np.float32)
        layouts = [
            pack_counts(nothing, layout)
            for layout in ("sparse", "dense")[: 1 + (blocks.num_words <= _MOST_DENSE_WORDS)]
        ]
    for own in layouts:
        if isinstance(own, RowBlocks):
            empty = own.with_counts(0 * own.counts)
            found = [next(_row_pieces(empty, [shape])) for shape in _ROW_SHAPES]
        else:
            found = [_rounded(own, shape) for shape in _DENSE_SHAPES]
        yield from (Views({name: piece}) for piece in found)
