"""The mean topic assignment in each place of a picture."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._data.arrays import pad_axis
from mmjax._data.places import NUM_CELLS, by_place
from mmjax._data.scatter import sum_by_slot
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tracing import Sites

ByCell = Float[Array, "documents cells topics"]


def _of_words(table: Float[Array, "words topics"], placed: Array, e: Float[Array, "documents topics"]) -> ByCell:
    placed = pad_axis(placed[..., : len(table)], len(table), -1)
    return e[:, None] * ((placed / (e @ table.T)[:, None]) @ table)


def _of_vectors(updates: Any, batch: Batch, e: Float[Array, "documents topics"]) -> ByCell:
    def one_block(item: tuple[Any, Array]) -> Array:
        block, e = item[0], item[1][:, None]
        kernel = updates.kernel(block)
        rows = jnp.einsum(
            "rwc,rwk->rck", jax.nn.one_hot(block.cells, NUM_CELLS), kernel.assignments(e, kernel.norms(e))
        )
        return sum_by_slot(rows, block.slot, len(block.document))

    return by_slot(jax.lax.map(one_block, (batch.blocks, batch.by_block(e))))


def topics_by_place(
    program: Program, params: Sites, batch: Batch, log_mix: Array, topics: Float[Array, "documents topics"]
) -> Float[Array, "documents _"] | None:
    """One place after another. A place without tokens has the document's own z̄."""
    if program.model.places == "none":
        return None
    updates: Any = program.tokens(params)
    e = jnp.exp(log_mix - log_mix.max(-1, keepdims=True))
    by_cell = _of_vectors(updates, batch, e) if batch.placed is None else _of_words(updates.table, batch.placed, e)
    counts = by_place(by_cell, program.model.places)
    sizes = counts.sum(-1, keepdims=True)
    return jnp.where(sizes > 0, counts / jnp.where(sizes > 0, sizes, 1), topics[:, None]).reshape(len(batch), -1)
