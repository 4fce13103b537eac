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

from mmjax._data.arrays import is_traced, module_for, pad_axis, ranks, round_up, standard_size, take
from mmjax._data.module import Module, replaced
from mmjax._data.scatter import add_rows, sum_by_slot
from mmjax._errors import InputError

NO_WORDS = "This needs words, and the tokens here are vectors. Use transform, explain or the report."


class Blocks(Module):
    """What the layouts share. `document` is the corpus row in each slot, or -1.

    `corpus_row` and `covariates` are what an emission may see of each slot's document. They are added last.
    """

    document: Int[Array, "blocks slots"]
    counts: Float[Array, "blocks ..."]
    num_words: int = eqx.field(static=True)
    corpus_row: Int[Array, "blocks slots"] | None = eqx.field(default=None, kw_only=True)
    covariates: Float[Array, "blocks slots covariates"] | None = eqx.field(default=None, kw_only=True)

    # The documents that fill a block on a CPU, where that does not depend on their lengths.
    full_slots: ClassVar[int] = 1
    # What `num_words` counts.
    axis_name: ClassVar[str] = "words"

    @property
    def kind(self) -> str:
        """What a token is."""
        return "words"

    def _arrays(self) -> Iterator[tuple[str, Any, int]]:
        """Each array's name, itself, and the value that pads it."""
        for field in dataclasses.fields(self):
            if not field.metadata.get("static") and (array := getattr(self, field.name)) is not None:
                yield field.name, array, -1 if field.name in ("document", "objects") else 0

    def vocabularies(self) -> tuple[int, ...]:
        """The sizes of the vocabularies that share the word axis."""
        return (self.num_words,)

    def has_objects(self) -> bool:
        return getattr(self, "objects", None) is not None

    def object_count(self) -> int:
        return getattr(self, "num_objects", 0)

    def documents_with_objects(self) -> Bool[np.ndarray, "documents"]:
        """In corpus order. On the host."""
        objects = getattr(self, "objects", None)
        known = np.zeros(self.document.size) if objects is None else self.by_document(np.asarray(objects) >= 0)  # type: ignore[arg-type]
        return self.in_corpus_order(np.reshape(known, self.document.shape)) > 0

    def with_objects(self, codes: Int[np.ndarray, "objects"], num_objects: int) -> Self:
        """Object i becomes `codes[i]`, and none if that is not below `num_objects`."""
        if not hasattr(self, "objects"):
            return self
        objects = np.full(self.counts.shape[:3], -1) if self.objects is None else self.objects
        table = np.append(np.where(codes < num_objects, codes, -1), -1).astype(np.int16)
        changes: dict[str, Any] = {"objects": take(table, objects) if num_objects else None, "num_objects": num_objects}
        return replaced(self, **changes)

    def token_rows(self) -> tuple[Int[Array, "rows"], Float[Array, "rows width"], Array]:
        """Each row's slot among all, and its tokens' multiplicities and values."""
        counts = self.counts.reshape(-1, self.num_words)
        return jnp.arange(len(counts)), counts, jnp.broadcast_to(jnp.arange(self.num_words), counts.shape)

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
        return replaced(self, counts=counts, num_words=size)

    def laid_out(self, document: Int[Array, "blocks slots"]) -> Self:
        """The same documents in these slots."""
        xp = module_for(self, document)
        own = xp.ravel(self.document)
        place = take(xp.argsort(xp.where(own >= 0, own, len(own))), document)

        def moved(array: Any, fill: int) -> Any:
            taken = take(array.reshape(-1, *array.shape[2:]), place)
            is_filled = (document >= 0).reshape(*document.shape, *[1] * (array.ndim - 2))
            return xp.where(is_filled, taken, np.array(fill).astype(array.dtype))

        return replaced(self, **{name: moved(array, fill) for name, array, fill in self._arrays()})

    def joined(self, size: int) -> Self:
        """One block with the `size` documents in corpus order, and no empty slot."""
        return self.laid_out(np.arange(size, dtype=np.int32)[None])  # type: ignore[arg-type]

    def resized(self, num_blocks: int, num_slots: int | None = None) -> Self:
        """Adds empty blocks and slots."""
        grown = {}
        for name, array, fill in self._arrays():
            if num_slots and (name == "document" or not isinstance(self, RowBlocks)):
                array = pad_axis(array, num_slots, 1, fill)
            grown[name] = pad_axis(array, num_blocks, 0, fill)
        return replaced(self, **grown)

    def merged(self, factor: int) -> Self:
        """With so many blocks in each."""
        padded = self.resized(round_up(len(self.document), factor))
        arrays = {
            name: array.reshape(-1, factor * array.shape[1], *array.shape[2:]) for name, array, _ in padded._arrays()
        }
        if "slot" in arrays:
            first = np.arange(factor, dtype=np.int32).repeat(self.counts.shape[1]) * self.document.shape[1]
            arrays["slot"] = arrays["slot"] + first
        return replaced(self, **arrays)

    def by_document(self, values: Float[Array, "blocks ..."]) -> Float[Array, "documents"]:
        """Sums, for each slot, values that are laid out as the counts are."""
        return values.reshape(self.document.size, -1).sum(-1)

    def lengths(self) -> Float[Array, "documents"]:
        """The number of tokens in each slot."""
        return self.by_document(self.counts)

    def histogram(self) -> "Blocks":
        """The documents as plain word counts."""
        return self

    def has_spellings(self) -> bool:
        """Whether its tokens are no words, but each stands for one."""
        return False

    def spellings(self) -> "Blocks":
        """The documents as counts of the words that a reader is shown."""
        return self.histogram()

    def for_inference(self) -> Self:
        """Without what only a reader needs, whose shapes would each be compiled."""
        return self

    def distinct_tokens(self) -> Int[np.ndarray, "documents"]:
        """In corpus order. On the host."""
        sizes = self.with_counts(np.float32(self.counts > 0)).lengths()  # type: ignore[arg-type]
        return self.in_corpus_order(np.reshape(sizes, self.document.shape)).astype(int)

    def linear_inputs(self) -> Any:
        """What a plain linear model sees: sparse counts, or the sum of each document's vectors."""
        return self.histogram().to_csr()

    def bags(self) -> Iterator[Any]:
        """Each document's vectors, with what else is known of them."""
        raise InputError(f"The tokens of this corpus are {self.kind}. See `counts`, or a `view` that has vectors.")

    def bytes_on_disk(self) -> int:
        return 0

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        """Moves to a vocabulary of `len(known)` words and drops the counts of all that are not known."""
        moved = self.with_words(len(known))
        return moved.with_counts(moved.counts * known)

    def with_counts(self, counts: Float[Array, "blocks ..."]) -> Self:
        return replaced(self, counts=counts)

    def dot(self, matrix: Float[Array, "words outputs"]) -> Float[Array, "documents outputs"]:
        return self.counts.reshape(-1, self.num_words) @ matrix

    def transposed_dot(self, matrix: Float[Array, "documents outputs"]) -> Float[Array, "words outputs"]:
        return self.counts.reshape(-1, self.num_words).T @ matrix

    def scaled(self, by_document: Float[Array, "documents"], by_word: Float[Array, "words"]) -> Self:
        return self.with_counts(self.counts * by_document.reshape(*self.document.shape, 1) * by_word)

    def used_words(self) -> np.ndarray:
        """The ids of the words that occur. On the host."""
        return np.flatnonzero(self.document_frequencies())

    def document_frequencies(self, weight: Any = None) -> Any:
        """How many documents have each word, or their total `weight`, which has an entry for each slot."""
        has_word = module_for(self).asarray(self.counts).reshape(-1, self.num_words) > 0
        return has_word.sum(0) if weight is None else module_for(self, weight).einsum("d,dw->w", weight, has_word)

    def known_words(self, frequencies: Any) -> Any:
        """Those that training saw. In a fixed codebook, and among dimensions, all count as seen."""
        return frequencies > 0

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
        return replaced(self, **self._by_row(lambda array, fill: pad_axis(array, size, 1, fill)))

    def laid_out(self, document: Int[Array, "blocks slots"]) -> Self:
        if is_traced((self, document)):
            raise InputError("Sparse counts and vectors are laid out on the host. Join them outside jit.")
        own, slots = jax.device_get(self), np.ravel(document)
        place = np.argsort(np.where(slots >= 0, slots, len(slots)))[
            np.take_along_axis(own.document, own.slot, 1).ravel()
        ]
        rows = np.flatnonzero(own.counts.any(-1))
        rows = rows[np.argsort(place[rows], kind="stable")]
        block, slot = np.divmod(place[rows], document.shape[1])
        sizes = np.bincount(block, minlength=len(document))

        def placed(values: Any, fill: int) -> Any:
            array = np.full(
                (len(document), standard_size(max(int(sizes.max()), 1)), *values.shape[1:]), fill, values.dtype
            )
            array[block, ranks(sizes)] = values
            return array

        arrays = own._by_row(lambda array, fill: placed(array.reshape(-1, *array.shape[2:])[rows], fill))
        return replaced(self, **arrays | {"document": document, "slot": placed(np.int32(slot), 0)})

    def joined(self, size: int) -> Self:
        xp = module_for(self)
        slot = xp.take_along_axis(xp.asarray(self.document), xp.asarray(self.slot), 1).clip(0).reshape(1, -1)
        rows = self._by_row(lambda array, _: array.reshape(1, -1, *array.shape[2:]))
        return replaced(self, **rows | {"document": xp.arange(size)[None], "slot": slot})

    def by_document(self, values: Float[Array, "blocks rows width"]) -> Float[Array, "documents"]:
        if not is_traced((self, values)):
            sums: Any = np.bincount(np.ravel(self.row_documents()), values.sum(-1).ravel(), self.document.size)
            return sums
        return jax.ops.segment_sum(values.sum(-1).ravel(), self.row_documents().ravel(), self.document.size)


class SparseBlocks(RowBlocks):
    """A token is a non-zero count."""

    words: Int[Array, "blocks rows width"]

    def token_rows(self) -> tuple[Int[Array, "rows"], Float[Array, "rows width"], Array]:
        counts, words = (array.reshape(-1, array.shape[-1]) for array in (self.counts, self.words))
        return self.row_documents().ravel(), counts, words

    def with_words(self, size: int, first: int = 0) -> Self:
        """Ids past the vocabulary stay, for `restricted` to drop."""
        return replaced(self, words=(self.words - first).clip(0) if first else self.words, num_words=size)

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        inside = self.words < len(known)
        words = jnp.where(inside, self.words, 0)
        counts = self.counts * (inside & known[words])
        return replaced(self, words=words, counts=counts, num_words=len(known))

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

    def document_frequencies(self, weight: Any = None) -> Any:
        xp = module_for(self, weight)
        entries = xp.asarray(self.counts) > 0
        entries = entries if weight is None else entries * take(weight, self.row_documents())[..., None]
        size = {"length" if xp is jnp else "minlength": self.num_words}
        return xp.bincount(xp.ravel(self.words), entries.ravel(), **size)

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

    @property
    def kind(self) -> str:
        return "regions of vectors" if self.has_vectors else "regions"

    def vocabularies(self) -> tuple[int, ...]:
        return self.segments

    def token_rows(self) -> tuple[Int[Array, "rows"], Float[Array, "rows width"], Array]:
        occupied = self.occupied.reshape(self.document.size, -1)
        return jnp.arange(len(occupied)), occupied.astype(float), self.counts.reshape(*occupied.shape, -1)

    def with_words(self, size: int, first: int = 0) -> Self:
        return self

    def inner_size(self) -> int:
        return self.counts.shape[2]

    def with_inner_size(self, size: int) -> Self:
        objects = None if self.objects is None else pad_axis(self.objects, size, 2, -1)
        grown = {name: pad_axis(getattr(self, name), size, 2) for name in ("counts", "occupied")}
        return replaced(self, **grown, objects=objects)

    def lengths(self) -> Float[Array, "documents"]:
        return self.occupied.sum(-1).ravel().astype(float)

    def document_frequencies(self, weight: Any = None) -> Any:
        size = self.segments[-1]
        return DenseBlocks(self.document, self.counts[..., -size:].sum(-2), size).document_frequencies(weight)

    def known_words(self, frequencies: Any) -> Any:
        return np.ones(self.num_words, bool)

    def restricted(self, known: Bool[Array, "words"]) -> Self:
        """Vocabularies are fixed by the codebook, so every word is known."""
        return self

    def histogram(self) -> Blocks:
        if self.has_vectors:
            raise InputError(NO_WORDS)
        return DenseBlocks(self.document, self.counts[..., -self.segments[-1] :].sum(-2), self.segments[-1])

    def linear_inputs(self) -> Any:
        patches = self.to_csr()[:, -self.segments[-1] :]
        return patches.toarray() if self.has_vectors else patches

    def to_csr(self) -> sp.csr_array:
        return sp.csr_array(self.in_corpus_order(self.counts).sum(1))
