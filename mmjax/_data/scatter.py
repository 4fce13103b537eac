"""Adds rows into a table, which is what sparse statistics spend their time on.

XLA's older CPU emitters, which compile twice as fast as the new ones, turn a scatter into a loop. That is native code
only while one turn touches under a kilobyte, and with more than about 70 topics it takes eight times as long.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Table = Float[Array, "targets columns"]

_MOST_COLUMNS_AT_ONCE = 64
# Wider rows go in pieces. A turn then has the code of one piece and of the remainder, which must stay small together.
_PIECES, _MOST_WITH_REMAINDER = (48, 40, 32, 24), 60


def _piece_size(columns: int) -> int:
    if columns <= _MOST_COLUMNS_AT_ONCE:
        return columns
    return next(size for size in _PIECES if size + columns % size <= _MOST_WITH_REMAINDER)


def _by_scatter(table: Table, targets: Array, factors: Array, rows: Array) -> Table:
    return table.at[targets].add(factors[..., None] * rows[:, None], mode="promise_in_bounds")


@jax.custom_jvp
def _by_loop(table: Table, targets: Array, factors: Array, rows: Array) -> Table:
    width, columns = targets.shape[1], table.shape[1]
    piece = _piece_size(columns)
    targets, factors = targets.reshape(-1, 1), factors.reshape(-1, 1)

    def part(array: Array, row: Any, column: Any, size: int) -> Array:
        return jax.lax.dynamic_slice(array, (row, column), (1, size), allow_negative_indices=False)

    def add_entry(entry: Array, table: Table) -> Table:
        zero = jnp.zeros_like(entry)
        target, factor = part(targets, entry, zero, 1)[0, 0].astype(entry.dtype), part(factors, entry, zero, 1)

        def add_piece(table: Table, first: Any, size: int) -> Table:
            added = part(table, target, first, size) + factor * part(rows, jax.lax.div(entry, width), first, size)
            return jax.lax.dynamic_update_slice(table, added, (target, first), allow_negative_indices=False)

        whole, remainder = divmod(columns, piece)
        if whole == 1:
            table = add_piece(table, zero, piece)
        else:
            table = jax.lax.fori_loop(0, whole, lambda index, table: add_piece(table, index * piece, piece), table)
        return add_piece(table, zero + whole * piece, remainder) if remainder else table

    return jax.lax.fori_loop(0, targets.size, add_entry, table)


@_by_loop.defjvp
def _with_tangent(primals: Any, tangents: Any) -> tuple[Table, Table]:
    """Going back through the loop would copy the table in each turn."""
    return _by_loop(*primals), jax.jvp(_by_scatter, primals, tangents)[1]


def add_rows(
    table: Table, targets: Int[Array, "rows width"], factors: Float[Array, "rows width"], rows: Float[Array, "rows _"]
) -> Table:
    """table[targets[r, w]] += factors[r, w] · rows[r]. Every target must lie in the table."""
    if jax.__version_info__ >= (0, 11):
        return _by_scatter(table, targets, factors, rows)
    return jax.lax.platform_dependent(table, targets, factors, rows, cpu=_by_loop, default=_by_scatter)


def sum_by_slot(rows: Float[Array, "rows ..."], slot: Int[Array, "rows"], num_slots: int) -> Float[Array, "slots ..."]:
    flat = rows.reshape(len(rows), -1)
    if flat.shape[1] <= _MOST_COLUMNS_AT_ONCE:
        return jax.ops.segment_sum(rows, slot, num_slots, mode="promise_in_bounds")
    zero, ones = jnp.zeros((num_slots, flat.shape[1]), rows.dtype), jnp.ones((len(rows), 1), rows.dtype)
    return add_rows(zero, slot[:, None], ones, flat).reshape(num_slots, *rows.shape[1:])
