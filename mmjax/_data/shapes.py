"""Padding to a few standard shapes, so that slightly different corpora share their compiled code."""

import dataclasses

import numpy as np

from mmjax._data.blocks import Blocks, RegionBlocks, SparseBlocks, pad_axis, power_of_two, round_up
from mmjax._data.corpus import Data


def coarse(size: int, least: int = 1) -> int:
    """Rounds up by at most a quarter."""
    return round_up(max(size, least), max(power_of_two(size) // 8, 1))


def with_vocabulary(blocks: Blocks, num_words: int) -> Blocks:
    """Changes the number of words. Sparse blocks keep ids past it, for `restricted` to drop."""
    if isinstance(blocks, SparseBlocks):
        return dataclasses.replace(blocks, num_words=num_words)
    return dataclasses.replace(
        blocks, counts=pad_axis(blocks.counts[..., :num_words], num_words, -1), num_words=num_words
    )


def inner_size(blocks: Blocks) -> int:
    """The rows of a sparse block, or the regions of an image."""
    return blocks.counts.shape[1 if isinstance(blocks, SparseBlocks) else 2]


def with_inner_size(blocks: Blocks, size: int) -> Blocks:
    if isinstance(blocks, SparseBlocks):
        grown = {name: pad_axis(getattr(blocks, name), size, 1) for name in ("words", "counts", "slot")}
        return dataclasses.replace(blocks, **grown)
    if isinstance(blocks, RegionBlocks):
        objects = None if blocks.objects is None else pad_axis(blocks.objects, size, 2, -1)
        grown = {name: pad_axis(getattr(blocks, name), size, 2) for name in ("counts", "occupied")}
        return dataclasses.replace(blocks, **grown, objects=objects)
    return blocks


def standard_data(data: Data, size: int, num_words: int) -> Data:
    """Training data of `size` documents in a standard shape."""
    blocks = with_vocabulary(data.blocks, num_words)
    blocks = with_inner_size(blocks, coarse(inner_size(blocks), 16))
    num_blocks, num_slots = blocks.document.shape
    blocks = blocks.resized(
        coarse(num_blocks, 2), coarse(num_slots, 128 if not isinstance(blocks, SparseBlocks) else 16)
    )
    rows = power_of_two(max(size, 256))
    responses = {name: getattr(data, name) for name in ("labels", "tags", "targets")}
    padded = {name: pad_axis(np.asarray(column), rows) for name, column in responses.items() if column is not None}
    features = {name: pad_axis(np.asarray(block), rows) for name, block in data.features.items()}
    return dataclasses.replace(data, blocks=blocks, features=features, **padded)
