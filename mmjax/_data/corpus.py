"""The corpus: documents with their labels, tags, targets and further features."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import equinox as eqx
import jax
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int

from mmjax._data import checks, digests
from mmjax._data.arrays import is_traced, pad_axis, take
from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._data.collection import Collection, Encoder, Item
from mmjax._data.columns import Columns, column_names
from mmjax._data.digests import Digests
from mmjax._data.labels import UNLABELLED, Label, check_length, encode_labels, encode_tags, label_array
from mmjax._data.packing import pack_counts, pack_dense, pack_regions
from mmjax._data.responses import RESPONSES
from mmjax._data.summary import summary
from mmjax._data.texts import TextEncoder, as_texts
from mmjax._data.vectors import Bag, VectorBlocks, pack_vectors
from mmjax._errors import InputError


class Data(eqx.Module):
    """The arrays of a corpus, which is all that compiled code sees. -1 and NaN mark what is not known.

    `placed` counts a photograph's codewords in each cell of it. Traced counts have no `digests`.
    """

    blocks: Blocks
    features: dict[str, Float[Array, "documents _"]]
    labels: Int[Array, "documents"] | None = None
    tags: Int[Array, "documents tags"] | None = None
    targets: Float[Array, "documents"] | None = None
    covariates: Float[Array, "documents covariates"] | None = None
    weights: Float[Array, "documents"] | None = None
    placed: Float[Array, "documents cells words"] | None = None
    num_classes: int = eqx.field(static=True, default=0)
    digests: Digests | None = None

    def has_places(self) -> bool:
        return self.placed is not None or getattr(self.blocks, "cells", None) is not None

    def at(self, rows: Any, blocks: Blocks) -> "Data":
        """These rows of everything that has one for each document, beside other blocks."""
        columns = jax.tree.map(lambda column: take(column, rows), eqx.tree_at(lambda data: data.blocks, self, None))
        return dataclasses.replace(columns, blocks=blocks)


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """Where a corpus came from. `object_pixels` counts the mask's pixels by (image, region, object)."""

    names: tuple[str, ...] | None = None
    collection: Collection | None = None
    encoder: Encoder | None = None
    object_pixels: np.ndarray | None = None

    def subset(self, rows: np.ndarray, size: int) -> "Origin":
        return Origin(
            names=tuple(self.names[row] if self.names else str(row % size) for row in rows),
            collection=None if self.collection is None else self.collection.subset(rows),
            encoder=self.encoder,
            object_pixels=None if self.object_pixels is None else self.object_pixels[rows],
        )


NO_ORIGIN = Origin()


class Corpus(eqx.Module):
    """Documents to fit a model on or to predict for.

    Make one with `mmjax.read`, `Corpus.from_counts`, `from_texts`, `from_vectors` or `from_regions`. It is a pytree,
    so it can be passed into compiled functions. `corpus[rows]` selects documents.
    """

    _data: Data
    _size: int = eqx.field(static=True)
    classes: tuple[Label, ...] = eqx.field(static=True, default=())
    tag_names: tuple[Label, ...] = eqx.field(static=True, default=())
    object_names: tuple[Label, ...] = eqx.field(static=True, default=())
    vocabulary: tuple[str, ...] | None = eqx.field(static=True, default=None)
    # Static, so that rare tags can be dropped from a corpus that is traced.
    _tag_counts: tuple[int, ...] = eqx.field(static=True, default=())
    _origin: Origin = eqx.field(static=True, default=NO_ORIGIN)
    _columns: Columns = eqx.field(static=True, default=Columns())

    @classmethod
    def from_counts(
        cls,
        counts: Any,
        labels: Any = None,
        *,
        tags: Any = None,
        targets: Any = None,
        features: Any = None,
        vocabulary: Sequence[str] | None = None,
        layout: Literal["auto", "dense", "sparse"] = "auto",
        covariates: Any = None,
        weights: Any = None,
    ) -> "Corpus":
        """Makes a corpus from a dense or SciPy sparse matrix, or a data frame, of documents × words.

        The names of a frame's columns are its words, tags or features, and a fitted model matches them by name.

        Dense counts, features, covariates and weights may be traced. Their values are then not checked.

        Args:
            labels: A number or a text for each document; None where it has no label.
            tags: A collection of tags for each document (None where it is not annotated), or a 0/1 array.
            targets: A number for each document; NaN where it has none.
            features: An array with a row for each document, or a dict of such blocks by name.
            vocabulary: A word for each column.
            layout: The kernel to pack for. "auto" takes the one with less work.
            covariates: An array with a row for each document, for a prior that declares `covariates`.
            weights: How many times each document counts, in training and in scores. 0 leaves it out.
        """
        if layout not in ("auto", "dense", "sparse"):
            raise InputError(f"layout is {layout!r}. Use 'auto', 'dense' or 'sparse'.")
        if is_traced(counts) and layout == "sparse":
            raise InputError("Traced counts have no known zeros to leave out. Use layout='dense'.")
        matrix = checks.checked_counts(counts)
        vocabulary = (column_names(counts) or None) if vocabulary is None else vocabulary
        if vocabulary is not None and len(vocabulary) != matrix.shape[1]:
            raise InputError(
                f"The vocabulary has {len(vocabulary)} words for {matrix.shape[1]} columns. Give one for each."
            )
        blocks = pack_dense(matrix) if is_traced(matrix) else pack_counts(matrix, layout)
        corpus = annotated(blocks, matrix.shape[0], labels, tags, targets, features, covariates, weights)
        corpus = corpus._known_by(None if is_traced(matrix) else digests.of_counts(matrix))
        return dataclasses.replace(corpus, vocabulary=None if vocabulary is None else tuple(map(str, vocabulary)))

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        labels: Any = None,
        *,
        tags: Any = None,
        targets: Any = None,
        features: Any = None,
        covariates: Any = None,
        weights: Any = None,
        stop_words: str | Iterable[str] | None = None,
        ngrams: int | None = None,
        stem_length: int | None = None,
        min_df: int | float | None = None,
        max_df: int | float | None = None,
    ) -> "Corpus":
        """Makes a corpus from any sequence of strings. The arguments not listed are those of `from_counts`.

        A fitted model counts the texts again in its own words, so test data needs none of these options.

        Args:
            stop_words: A language's ISO 639-1 code, such as "de", or the words to leave out. Default: none.
            ngrams: The most words in a token. Default: 2 for a hundred or more short texts, else 1.
            stem_length: Adds each word's first so many letters as a token. Default: 4 from a hundred texts, else 0.
            min_df: The fewest texts that a token must stand in, or as a float their share. Default: 2 from a hundred.
            max_df: Likewise the most. Default: all.
        """
        strings = as_texts(texts)
        encoder = TextEncoder.learn(strings, stop_words, ngrams, stem_length, min_df, max_df)
        columns = {"tags": tags, "targets": targets, "features": features, "covariates": covariates, "weights": weights}
        return cls._of_texts(as_collection(strings), encoder, labels=labels, **columns)

    @classmethod
    def _of_texts(cls, collection: Collection, encoder: TextEncoder, **columns: Any) -> "Corpus":
        counts = encoder.counts(item.content for item in collection.items)
        origin = Origin(tuple(item.name for item in collection.items), collection, encoder)
        corpus = cls.from_counts(counts, **columns)._known_by(digests.of_collection(collection))
        return dataclasses.replace(corpus, vocabulary=encoder.vocabulary, _origin=origin)

    def _known_by(self, found: Digests | None) -> "Corpus":
        return dataclasses.replace(self, _data=dataclasses.replace(self._data, digests=found))

    @classmethod
    def from_regions(
        cls,
        categorical: Sequence[Any],
        codewords: Sequence[Any],
        labels: Any = None,
        *,
        sizes: Sequence[int],
        objects: Sequence[Any] | None = None,
        tags: Any = None,
        targets: Any = None,
        features: Any = None,
        covariates: Any = None,
        weights: Any = None,
    ) -> "Corpus":
        """Makes a corpus of segmented images. The arguments not listed are those of `from_counts`.

        Args:
            categorical: For each image, an integer array of regions × feature types.
            codewords: For each image, an array of regions × codewords that counts the region's patches.
            sizes: The number of levels of each feature type.
            objects: For each image, a label for each region; None for a region or an image without any.
        """
        counts, segments = checks.checked_regions(categorical, codewords, sizes)
        columns = {"tags": tags, "targets": targets, "features": features, "covariates": covariates, "weights": weights}
        return cls._of_regions(counts, segments, list(map(len, codewords)), objects, False, labels=labels, **columns)

    @classmethod
    def _of_regions(
        cls, counts: Any, segments: tuple[int, ...], sizes: list[int], objects: Any, has_vectors: bool, **columns: Any
    ) -> "Corpus":
        rows, names = ([], ()) if objects is None else _encode_objects(objects, sizes, "regions")
        codes = np.stack([pad_axis(row, counts.shape[1], fill=UNLABELLED) for row in rows]) if rows else None
        blocks = pack_regions(counts, segments, codes, len(names), has_vectors)
        found = digests.of_arrays(image[:size] for image, size in zip(counts, sizes, strict=True))
        return dataclasses.replace(annotated(blocks, len(counts), **columns)._known_by(found), object_names=names)

    @classmethod
    def from_vectors(
        cls,
        vectors: Sequence[Any],
        labels: Any = None,
        *,
        positions: Any = None,
        objects: Sequence[Any] | None = None,
        tags: Any = None,
        targets: Any = None,
        features: Any = None,
        covariates: Any = None,
        weights: Any = None,
    ) -> "Corpus":
        """Makes a corpus whose tokens are embeddings. The arguments not listed are those of `from_counts`.

        Args:
            vectors: For each document, an array of tokens × dimensions. 8-bit and 16-bit types are kept as they are.
            positions: For each document or for all, an array of each token's row and column: as shares of the
                picture, or in any larger unit.
            objects: For each document, a label for each token; None for a token or a document without any.
        """
        arrays = checks.checked_vectors(vectors)
        sizes, nothing = list(map(len, arrays)), [None] * len(arrays)
        cells = nothing if positions is None else checks.checked_cells(positions, sizes)
        codes, names = (nothing, ()) if objects is None else _encode_objects(objects, sizes, "tokens")
        blocks = pack_vectors(map(Bag, arrays, cells, codes), sizes, len(names))
        corpus = annotated(blocks, len(arrays), labels, tags, targets, features, covariates, weights)
        return dataclasses.replace(corpus._known_by(digests.of_arrays(arrays)), object_names=names)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        features = f"; features {', '.join(self.features)}" if self.features else ""
        return f"Corpus({self._summary()}{features})"

    def _summary(self) -> str:
        tokens = f"{self.num_words:,} {'dimensions' if isinstance(self._data.blocks, VectorBlocks) else 'words'}"
        if is_traced(self) or np.ndim(self._data.blocks.document) != 2:
            return f"{len(self):,} documents of {tokens}, traced or stacked"
        responses = {name: values for name in RESPONSES if (values := getattr(self, name)) is not None}
        if (collection := self._origin.collection) is None:
            return summary("document", len(self), responses, self._columns.sources, tokens)
        return f"{summary(collection.kind[:-1], len(self), responses, self._columns.sources)}; {tokens}"

    def __getitem__(self, rows: Any) -> "Corpus":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        if not len(rows):
            raise InputError("The selection holds no documents. Select at least one.")
        blocks = self._data.blocks
        if isinstance(blocks, RegionBlocks):
            objects = None if blocks.objects is None else blocks.in_corpus_order(blocks.objects)[rows]
            counts = blocks.in_corpus_order(blocks.counts)[rows]
            blocks = pack_regions(counts, blocks.segments, objects, blocks.num_objects, blocks.has_vectors)
        elif isinstance(blocks, VectorBlocks):
            blocks = blocks.selected(rows)
        else:
            blocks = pack_counts(self.counts[rows])
        data: Any = self._data.at(rows, blocks)
        classes = self.classes
        if self.labels is not None:
            codes, classes = encode_labels(self.labels[rows], len(rows))
            data = dataclasses.replace(data, labels=codes, num_classes=len(classes))
        origin = self._origin.subset(rows, len(self))
        return dataclasses.replace(
            self, _data=data, _size=len(rows), classes=classes, _tag_counts=_count_tags(data), _origin=origin
        )

    def with_features(self, **blocks: Any) -> "Corpus":
        """The same corpus with further feature blocks, each an array with a row for each document."""
        features = self._data.features | checks.checked_features(blocks, len(self))
        data = dataclasses.replace(self._data, features=features)
        return dataclasses.replace(self, _data=data, _columns=self._columns.with_frames({**blocks}))

    def with_covariates(self, covariates: Any) -> "Corpus":
        """The same corpus with these covariates: an array with a row for each document."""
        checked = checks.checked_rows(covariates, "covariates", len(self))
        data = dataclasses.replace(self._data, covariates=checked)
        return dataclasses.replace(self, _data=data, _columns=self._columns.with_frames({None: covariates}))

    def with_weights(self, weights: Any) -> "Corpus":
        """The same corpus with a weight for each document. They may be traced."""
        checked = checks.checked_weights(weights, len(self))
        return dataclasses.replace(self, _data=dataclasses.replace(self._data, weights=checked))

    @property
    def covariates(self) -> Float[Array, "documents covariates"] | None:
        return self._data.covariates

    @property
    def weights(self) -> Float[Array, "documents"] | None:
        return self._data.weights

    @property
    def num_words(self) -> int:
        return self._data.blocks.num_words

    @property
    def counts(self) -> sp.csr_array:
        """Documents × words. The regions of an image are summed."""
        return self._data.blocks.to_csr()

    @property
    def features(self) -> dict[str, Float[Array, "documents _"]]:
        return dict(self._data.features)

    @property
    def labels(self) -> np.ndarray | None:
        """Each document's label; None for a document without one."""
        if self._data.labels is None:
            return None
        codes = np.asarray(self._data.labels)
        if (codes >= 0).all():
            return label_array(self.classes)[codes]
        return np.array([*self.classes, None], dtype=object)[codes]

    @property
    def tags(self) -> list[list[Label] | None] | None:
        if self._data.tags is None:
            return None
        return [
            None if (row < 0).any() else [self.tag_names[column] for column in np.flatnonzero(row)]
            for row in np.asarray(self._data.tags)
        ]

    @property
    def targets(self) -> Float[Array, "documents"] | None:
        return self._data.targets

    @property
    def texts(self) -> list[str] | None:
        """Each document's text, if the corpus was made from texts."""
        collection = self._origin.collection
        return [str(item.content) for item in collection.items] if collection and collection.kind == "texts" else None

    @property
    def names(self) -> tuple[str, ...]:
        """Each document's file name, or its position from 0."""
        return self._origin.names or tuple(map(str, range(len(self))))


def as_collection(texts: Sequence[str]) -> Collection:
    return Collection("texts", tuple(Item(str(row), text) for row, text in enumerate(texts)))


def _count_tags(data: Data) -> tuple[int, ...]:
    return () if data.tags is None else tuple((np.asarray(data.tags) > 0).sum(0).tolist())


def annotated(
    blocks: Blocks,
    size: int,
    labels: Any = None,
    tags: Any = None,
    targets: Any = None,
    features: Any = None,
    covariates: Any = None,
    weights: Any = None,
) -> Corpus:
    if is_traced((labels, tags, targets)):
        raise InputError("Labels, tags and targets cannot be traced here. Make the corpus outside, and pass it in.")
    codes, classes = (None, ()) if labels is None else encode_labels(labels, size)
    tag_matrix, tag_names = (None, ()) if tags is None else encode_tags(tags, size)
    columns: tuple[Any, ...] = (
        codes,
        tag_matrix,
        None if targets is None else checks.checked_targets(targets, size),
        None if covariates is None else checks.checked_rows(covariates, "covariates", size),
        None if weights is None else checks.checked_weights(weights, size),
    )
    data = Data(blocks, checks.checked_features(features, size), *columns)
    data = dataclasses.replace(data, num_classes=len(classes))
    named = Columns().with_frames({**checks.by_block(features), None: covariates})
    return Corpus(data, size, classes, tag_names, _tag_counts=_count_tags(data), _columns=named)


def _encode_objects(objects: Sequence[Any], sizes: list[int], what: str) -> tuple[list[Any], tuple[Label, ...]]:
    check_length("object lists", len(objects), len(sizes))
    rows = [[None] * size if row is None else list(row) for row, size in zip(objects, sizes, strict=True)]
    for image, (row, size) in enumerate(zip(rows, sizes, strict=True)):
        if len(row) != size:
            raise InputError(f"Image {image} has {len(row)} objects for {size} {what}. Give one for each.")
    codes, names = encode_labels([label for row in rows for label in row], sum(sizes))
    return np.split(codes, np.cumsum(sizes)[:-1]), names
