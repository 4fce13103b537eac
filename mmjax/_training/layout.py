"""How many shards a corpus is worth, and how large a device wants its blocks."""

import jax
import numpy as np

from mmjax._cores import memory_limit
from mmjax._data.blocks import DenseBlocks
from mmjax._data.packing import SPARSE_ENTRY_COST
from mmjax._data.views import Views
from mmjax.inference._reading.program import Program

_PRODUCTS_FOR_A_SHARD = 2**22
# On an accelerator, one block's arrays may take this much. They hold about this many copies of a token's φ.
_MOST_BLOCK_BYTES, _SHARE_OF_MEMORY_FOR_A_BLOCK, _COPIES = 2**30, 1 / 16, 8


def most_shards(views: Views, num_topics: int) -> int:
    """A shard without a block would only make the others wait, and one with little work is not worth their wait."""
    entries = sum(
        own.counts.size * (1 if isinstance(own, DenseBlocks) else SPARSE_ENTRY_COST) for _, own in views.items()
    )
    return int(np.clip(entries * num_topics // _PRODUCTS_FOR_A_SHARD, 1, len(views.document)))


def blocks_at_once(program: Program, views: Views, num_shards: int) -> int:
    """A CPU wants blocks that stay in its cache, and an accelerator the largest that its memory allows."""
    if jax.default_backend() == "cpu":
        return 1
    topics, has_moments = program.model.num_topics, any(head.needs_covariance for head in program.model.heads)
    for_an_entry = 4 * _COPIES * program.num_categories * topics ** (1 + has_moments)
    entries = sum(own.counts.size // len(own.document) for _, own in views.items())
    budget = min(_MOST_BLOCK_BYTES, _SHARE_OF_MEMORY_FOR_A_BLOCK * memory_limit())
    each = -(-len(views.document) // num_shards)
    return -(-each // -(-each // max(int(budget // (entries * for_an_entry)), 1)))
