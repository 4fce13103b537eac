"""Documents whose tokens are vectors. They are large, so they keep their own type, and past a size lie in a file."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Num

from mmjax._cores import memory_limit
from mmjax._data.arrays import power_of_two
from mmjax._data.blocks import NO_WORDS, Blocks, RowBlocks, SparseBlocks
from mmjax._data.module import replaced
from mmjax._data.packing import place_rows, repacked
from mmjax._data.places import cells_and_rings
from mmjax._data.scatter import sum_by_slot
from mmjax._errors import InputError

_WIDEST_ROW = 256
# A fit holds up to three copies of its vectors.
_SHARE_OF_MEMORY = 1 / 8


def most_bytes() -> int:
    """The vectors that are kept in memory, and that one batch of a fit may have."""
    return int(_SHARE_OF_MEMORY * memory_limit())


def unit(vectors: Float[Array, "... dimensions"]) -> Float[Array, "... dimensions"]:
    """0 stays 0."""
    return vectors * jax.lax.rsqrt((vectors**2).sum(-1, keepdims=True) + 1e-30)


class Bag(NamedTuple):
    """One document's tokens. `objects` is -1 where a token has none."""

    vectors: Num[np.ndarray, "tokens dimensions"]
    cells: Int[np.ndarray, "tokens"] | None = None
    objects: Int[np.ndarray, "tokens"] | None = None
    words: Int[np.ndarray, "tokens"] | None = None
    rings: Int[np.ndarray, "tokens"] | None = None
    positions: Float[np.ndarray, "tokens 2"] | None = None

    @classmethod
    def placed(cls, vectors: np.ndarray, positions: Float[np.ndarray, "tokens 2"] | None, objects: Any) -> "Bag":
        cells, rings = (None, None) if positions is None else cells_and_rings(positions)
        return cls(vectors, cells, objects, None, rings, positions)


class VectorBlocks(RowBlocks):
    """`counts` is 1 for each token, and `num_words` the number of dimensions. Each block has a copy of `centre`.

    A text's tokens have `words`, out of `num_spellings`. They are for readers, and no likelihood sees them.
    """

    vectors: Num[Array, "blocks rows width dimensions"]
    cells: Int[Array, "blocks rows width"] | None
    objects: Int[Array, "blocks rows width"] | None
    num_objects: int = eqx.field(static=True)
    centre: Float[Array, "blocks dimensions"] | None = None
    words: Int[Array, "blocks rows width"] | None = None
    num_spellings: int = eqx.field(static=True, default=0)
    rings: Int[Array, "blocks rows width"] | None = None
    positions: Float[Array, "blocks rows width 2"] | None = None

    axis_name = "dimensions"

    @property
    def kind(self) -> str:
        return "vectors"

    def token_rows(self) -> tuple[Int[Array, "rows"], Float[Array, "rows width"], Array]:
        counts = self.counts.reshape(-1, self.counts.shape[-1])
        return self.row_documents().ravel(), counts, self.directions().reshape(*counts.shape, -1)

    def common_inner_size(self) -> int:
        return power_of_two(self.inner_size())

    def with_words(self, size: int, first: int = 0) -> Self:
        return self

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        return self

    def centred(self, centre: Float[Array, "dimensions"]) -> Self:
        return replaced(self, centre=jnp.broadcast_to(centre, (len(self.document), len(centre))))

    def directions(self) -> Float[Array, "... rows width dimensions"]:
        """The vectors less the centre, at unit length."""
        return unit(self.vectors.astype(float) - (0 if self.centre is None else self.centre[..., None, None, :]))

    def means(self, of_directions: bool) -> Float[Array, "documents dimensions"]:
        """Each document's mean direction, or its mean vector."""

        def one_block(block: Self) -> Array:
            rows = (
                (block.directions() if of_directions else block.vectors.astype(float)) * block.counts[..., None]
            ).sum(1)
            return sum_by_slot(rows, block.slot, len(block.document))

        return jax.lax.map(one_block, self).reshape(-1, self.num_words) / jnp.maximum(self.lengths(), 1)[:, None]

    def peaks(self, values: Float[Array, "rows width columns"], floor: float = -1e3) -> Float[Array, "slots columns"]:
        """Of one block: the largest value among each document's tokens, or the `floor` if it has none."""
        by_row = jnp.where(self.counts[..., None] > 0, values, floor).max(1)
        return jnp.full((len(self.document), values.shape[-1]), floor, values.dtype).at[self.slot].max(by_row)

    def document_frequencies(self, weight: Any = None) -> Any:
        """Every document has every dimension."""
        return np.ones(self.num_words) * ((self.document >= 0) if weight is None else weight).sum()

    def used_words(self) -> np.ndarray:
        return np.arange(self.num_words)

    def has_spellings(self) -> bool:
        return self.words is not None

    def spellings(self) -> Blocks:
        return (
            self.histogram()
            if self.words is None
            else SparseBlocks(self.document, self.counts, self.num_spellings, self.slot, self.words)
        )

    def for_inference(self) -> Self:
        return replaced(self, words=None, num_spellings=0, rings=None, positions=None)

    def histogram(self) -> NoReturn:
        raise InputError(NO_WORDS)

    def to_csr(self) -> NoReturn:
        raise InputError(NO_WORDS)

    def linear_inputs(self) -> Any:
        return np.stack([bag.vectors.sum(0, np.float32) for bag in self.bags()])

    def bytes_on_disk(self) -> int:
        return self.vectors.nbytes if isinstance(self.vectors, np.memmap) else 0

    def bags(self, rows: Iterable[int] | None = None) -> Iterator[Bag]:
        """These documents, or all, without copying. On the host."""
        own, sizes = jax.device_get(self), self.distinct_tokens()
        owners = np.take_along_axis(own.document, own.slot, 1).ravel()
        used = np.flatnonzero(own.counts[..., 0].ravel())[::-1]
        starts = np.zeros(len(sizes), np.int64)
        starts[owners[used]] = used * own.counts.shape[-1]
        flat = jax.tree.map(
            lambda array: array.reshape(-1, *array.shape[3:]),
            Bag(own.vectors, own.cells, own.objects, own.words, own.rings, own.positions),
        )
        for row in range(len(sizes)) if rows is None else rows:
            tokens = slice(starts[row], starts[row] + sizes[row])
            yield Bag._make(None if array is None else array[tokens] for array in flat)


def _allocate(shape: tuple[int, ...], dtype: Any) -> Any:
    if np.prod(shape) * np.dtype(dtype).itemsize <= most_bytes():
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def pack_vectors(
    bags: Iterable[Bag],
    sizes: Sequence[int] | np.ndarray,
    num_objects: int,
    width: int | None = None,
    num_spellings: int = 0,
) -> VectorBlocks:
    """Takes one bag at a time, so that they need not all be in memory. The first one sets the types."""
    lengths = np.asarray(sizes)
    # Documents of one length fill their rows, and the others waste an eighth.
    usual = -(-int(lengths[0]) // -(-int(lengths[0] or 1) // _WIDEST_ROW))
    width = width or max(min(power_of_two(int(lengths.mean())), _WIDEST_ROW) // 4 if np.ptp(lengths) else usual, 4)
    document, slot, first_row = place_rows(np.maximum(-(-lengths // width), 1), width)
    size, counts = slot.size * width, np.zeros(slot.size * width, np.float32)
    flat: list[Any] = []
    for start, bag in zip(first_row * width, bags, strict=True):
        flat = flat or [
            _allocate((size, bag.vectors.shape[1]), bag.vectors.dtype),
            None if bag.cells is None else np.zeros(size, np.int8),
            np.full(size, -1, np.int16) if num_objects else None,
            None if bag.words is None else np.zeros(size, np.int32),
            None if bag.rings is None else np.zeros(size, np.int8),
            None if bag.positions is None else np.zeros((size, 2), np.float32),
        ]
        for target, values in zip((counts, *flat), (1, *bag), strict=True):
            if target is not None and values is not None:
                target[start : start + len(bag.vectors)] = values
    shaped = jax.tree.map(lambda array: array.reshape(*slot.shape, width, *array.shape[1:]), [counts, *flat])
    vectors, cells, objects, words, rings, positions = shaped[1:]
    return VectorBlocks(
        document,
        shaped[0],
        vectors.shape[-1],
        slot,
        vectors,
        cells,
        objects,
        num_objects,
        None,
        words,
        num_spellings,
        rings,
        positions,
    )


@repacked.register
def _(blocks: VectorBlocks, rows: np.ndarray, width: int | None = None) -> Blocks:
    return pack_vectors(
        blocks.bags(rows), blocks.distinct_tokens()[rows], blocks.num_objects, width, blocks.num_spellings
    )
