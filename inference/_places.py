"""Where in its picture a document has each topic: z̄ in each band or cell, and each topic's largest φ."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._data.arrays import pad_axis
from mmjax._data.places import NUM_CELLS, PEAK, PLACES, by_place, num_areas
from mmjax._data.scatter import sum_by_slot
from mmjax._data.vectors import VectorBlocks
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._tokens.interface import TokenKind
from mmjax.inference._tokens.updates import Assignments
from mmjax.inference._tokens.vectors import VectorKind
from mmjax.inference._tokens.words import WordKind
from mmjax.inference._tracing import Sites
from mmjax.models._tokens import proportions

PerTopic = Float[Array, "documents topics"]


def finest_places(view: TokenKind) -> str:
    """The most that heads can see of these tokens. Codewords are only counted by cell, so they have no peaks."""
    if isinstance(view, VectorKind):
        return "cells+peaks"
    return "cells" if isinstance(view, WordKind) and view.recipe.likelihood != "density" else "none"


def pooled(
    view: TokenKind, params: Sites, batch: Batch, e: PerTopic, pool: Callable[[VectorBlocks, Assignments], Array]
) -> Array:
    updates = view.updates(params)

    def one_block(item: tuple[VectorBlocks, Array]) -> Array:
        block, e, kernel = item[0], item[1][:, None], updates.kernel(item[0])
        return pool(block, kernel.assignments(e, kernel.norms(e)))

    return by_slot(jax.lax.map(one_block, (view.blocks(batch), batch.by_block(e))))


def _sums_by_cell(block: VectorBlocks, phi: Assignments) -> Float[Array, "slots cells topics"]:
    assert block.cells is not None
    rows = jnp.einsum("rwc,rwk->rck", jax.nn.one_hot(block.cells, NUM_CELLS), phi)
    return sum_by_slot(rows, block.slot, len(block.document))


def _counts_by_cell(
    view: TokenKind, params: Sites, batch: Batch, e: PerTopic
) -> Float[Array, "documents cells topics"]:
    if not isinstance(view, WordKind):
        return pooled(view, params, batch, e, _sums_by_cell)
    assert batch.placed is not None
    table = view.table(params)
    placed = pad_axis(batch.placed[..., : len(table)], len(table), -1)
    return e[:, None] * ((placed / (e @ table.T)[:, None]) @ table)


def topics_by_place(
    view: TokenKind, places: str, params: Sites, batch: Batch, log_mix: PerTopic, topics: PerTopic
) -> Float[Array, "documents _"]:
    """One place after another. A place without tokens has the document's own `topics`."""
    e, parts = jnp.exp(log_mix - log_mix.max(-1, keepdims=True)), []
    if num_areas(places):
        counts = by_place(_counts_by_cell(view, params, batch, e), places)
        parts.append(proportions(counts, topics[:, None]))
    if PEAK in PLACES[places]:
        parts.append(pooled(view, params, batch, e, lambda block, phi: block.peaks(phi, floor=0.0))[:, None])
    return jnp.concatenate(parts, 1).reshape(len(batch), -1)
