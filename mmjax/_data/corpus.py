"""The corpus: documents with their labels, tags, targets and further features."""

import importlib
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import equinox as eqx
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Float, Int

from mmjax._data import checks, digests
from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.collection import Collection
from mmjax._data.columns import Columns, column_names
from mmjax._data.covariates import coded
from mmjax._data.data import Data
from mmjax._data.digests import Digests
from mmjax._data.encoder import Encoder
from mmjax._data.joining import joined_data
from mmjax._data.labels import Label, encode_objects, label_list, settled_labels
from mmjax._data.module import Module, replaced
from mmjax._data.origin import Coding, Origin, Source
from mmjax._data.packing import pack_counts, pack_dense, pack_regions, repacked
from mmjax._data.responses import RESPONSES, Names
from mmjax._data.summary import about_missing, summary
from mmjax._data.texts import as_texts
from mmjax._data.vectors import Bag, pack_vectors
from mmjax._data.views import ONLY, Views, main_view
from mmjax._errors import InputError


class Corpus(Module):
    """Documents to fit a model on or to predict for.

    Make one with `mmjax.read`, `Corpus.from_counts`, `from_texts`, `from_vectors` or `from_regions`. It is a pytree,
    so it can be passed into compiled functions. `corpus[rows]` selects documents. Of a corpus with several views,
    `counts`, `num_words`, `texts` and `vocabulary` give the view "words", or else the first by name.
    """

    _data: Data
    _size: int = eqx.field(static=True)
    classes: tuple[Label, ...] = eqx.field(static=True, default=())
    tag_names: tuple[Label, ...] = eqx.field(static=True, default=())
    object_names: tuple[Label, ...] = eqx.field(static=True, default=())
    # Static, so that rare tags can be dropped from a corpus that is traced.
    _tag_counts: tuple[int, ...] = eqx.field(static=True, default=())
    # Likewise, so that it is known whether some labels are latent.
    _lacks_labels: bool = eqx.field(static=True, default=False)
    # Likewise, the objects that some token has.
    _outlined: tuple[Label, ...] = eqx.field(static=True, default=())
    _sources: tuple[tuple[str, Source], ...] = eqx.field(static=True, default=((ONLY, Source()),))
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
            labels: A number or a text for each document; None where it has no label. NaN and "" do too, and so does
                −1 beside names or beside 0, 1, 2 and so on.
            tags: A collection of tags for each document (None where it is not annotated), or a 0/1 array.
            targets: A number for each document, or a row of them for a head with `raw_targets`; NaN for none.
            features: An array with a row for each document, or a dict of such blocks by name.
            vocabulary: A word for each column.
            layout: The kernel to pack for. "auto" takes the one with less work.
            covariates: An array with a row for each document, for a prior or an emission that declares `covariates`.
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
        found = None if is_traced(matrix) else digests.of_counts(matrix)
        corpus = annotated(blocks, matrix.shape[0], found, labels, tags, targets, features, covariates, weights)
        return corpus._with_source(vocabulary=None if vocabulary is None else tuple(map(str, vocabulary)))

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
        encoder: Any = None,
    ) -> "Corpus":
        """Makes a corpus from any sequence of strings. The arguments not listed are those of `from_counts`.

        A fitted model counts the texts again in its own words, so test data needs none of these options.

        Args:
            stop_words: A language's ISO 639-1 code, such as "de", or the words to leave out. Default: none.
            ngrams: The most words in a token. Default: 2 for a hundred or more short texts, else 1.
            stem_length: Adds each word's first so many letters as a token. Default: 4 from a hundred texts, else 0.
            min_df: The fewest texts that a token must stand in, or as a float their share. Default: 2 from a hundred.
            max_df: Likewise the most. Default: all.
            encoder: Makes each word's vector a token, in place of counts: "minilm", a BERT's Hugging Face name or
                folder, or a function that gives, for each of a list of texts, its tokens' vectors and spans.
        """
        collection = Collection.of_texts(as_texts(texts))
        options: Any = {
            "stop_words": stop_words,
            "ngrams": ngrams,
            "stem_length": stem_length,
            "min_df": min_df,
            "max_df": max_df,
        }
        # The pretrained encoders read files, and so lie in a later layer.
        importlib.import_module("mmjax._io.language.encoder")
        encoder = Encoder.learned(collection, encoder=encoder, **options)
        columns = {"tags": tags, "targets": targets, "features": features, "covariates": covariates, "weights": weights}
        return cls._encoded(collection, encoder, labels=labels, **columns)

    @classmethod
    def _encoded(cls, collection: Collection, encoder: Encoder, **columns: Any) -> "Corpus":
        tokens = encoder.encode(collection)
        corpus = annotated(tokens.blocks, len(collection), digests.of_collection(collection), **columns)
        origin = Origin(
            tuple(item.name for item in collection.items), collection, encoder, tokens.object_pixels, tokens.coverage
        )
        corpus = (corpus.with_features(**tokens.features) if tokens.features else corpus)._with_data(
            placed=tokens.placed
        )
        corpus = corpus._with_source(vocabulary=tokens.vocabulary, origin=origin)
        return corpus._with_object_names(tokens.object_names)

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
        codes, names = (None, ()) if objects is None else encode_objects(objects, sizes, "regions")
        blocks = pack_regions(counts, segments, codes, len(names), has_vectors)
        found = digests.of_arrays(image[:size] for image, size in zip(counts, sizes, strict=True))
        return replaced(annotated(blocks, len(counts), found, **columns), object_names=names)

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
        places = nothing if positions is None else checks.checked_positions(positions, sizes)
        codes, names = (nothing, ()) if objects is None else encode_objects(objects, sizes, "tokens")
        blocks = pack_vectors(map(Bag.placed, arrays, places, codes), sizes, len(names))
        columns = labels, tags, targets, features, covariates, weights
        return annotated(blocks, len(arrays), digests.of_arrays(arrays), *columns)._with_object_names(names)

    @classmethod
    def join(cls, **views: "Corpus") -> "Corpus":
        """Several views of the same documents in the same order, such as `join(words=captions, patches=photographs)`.

        Labels, tags, targets, features, covariates and weights come from whichever has them.
        """
        for name, part in views.items():
            if not isinstance(part, Corpus) or part.views or not name.isidentifier():
                raise InputError(f"The view {name!r} is {part!r:.80}. Give a corpus of one view, under a plain name.")
        if len(sizes := {len(part) for part in views.values()}) != 1:
            raise InputError(f"The views have {sorted(sizes) or 'no'} documents. Give the same ones to each.")
        names: dict[str, Any] = {}
        for field in ("classes", "tag_names", "object_names", "_outlined", "_tag_counts"):
            if len(found := {getattr(part, field) for part in views.values()} - {()}) > 1:
                raise InputError(f"The views have different {field.strip('_')}. Give those to one view only.")
            names[field] = found.pop() if found else ()
        blocks = {block: columns for part in views.values() for block, columns in part._columns.blocks}
        return cls(
            joined_data({name: part._data for name, part in views.items()}),
            sizes.pop(),
            _sources=tuple((name, part._source) for name, part in sorted(views.items())),
            _columns=Columns(blocks=tuple(blocks.items())),
            _lacks_labels=any(part._lacks_labels for part in views.values()),
            **names,
        )

    @property
    def views(self) -> tuple[str, ...]:
        """The names that `join` was given."""
        return tuple(name for name, _ in self._sources if name != ONLY)

    def view(self, name: str) -> "Corpus":
        """One of the `views` alone, with the documents' labels and all else."""
        if name not in (sources := dict(self._sources)):
            raise InputError(f"The corpus has no view {name!r}. Its views: {', '.join(self.views) or 'none'}.")
        blocks = self._data.views[name]
        alone = replaced(self._with_data(views=Views({ONLY: blocks})), _sources=((ONLY, sources[name]),))
        return alone if blocks.has_objects() else replaced(alone, object_names=(), _outlined=())

    @property
    def _source(self) -> Source:
        sources = dict(self._sources)
        return sources[main_view(sources)]

    @property
    def _origin(self) -> Origin:
        return self._source.origin

    def _codings(self) -> tuple[tuple[str, Coding], ...]:
        return tuple((name, Coding(source.vocabulary, source.origin.encoder)) for name, source in self._sources)

    def _with_source(self, **fields: Any) -> "Corpus":
        return replaced(self, _sources=((ONLY, self._source._replace(**fields)),))

    def _with_data(self, **fields: Any) -> "Corpus":
        return replaced(self, _data=self._data.replace(**fields))

    def _with_response(self, response: str, values: Any, names: Names) -> "Corpus":
        field = RESPONSES[response].names_field
        named: dict[str, Any] = {field: names} if field else {}
        if field == "classes":
            named["_lacks_labels"] = bool((np.asarray(values) < 0).any())
        corpus = replaced(self, **named)
        responses = self._data.responses | {response: values}
        corpus = corpus._with_data(responses=responses, num_classes=len(corpus.classes))
        if values is not responses.get("tags"):
            return corpus
        return replaced(corpus, _tag_counts=tuple((np.asarray(values) > 0).sum(0).tolist()))

    def _with_object_names(self, names: Names) -> "Corpus":
        masked: list[Any] = [own for _, own in self._data.views.items() if own.has_objects()]
        codes = {code for own in masked for code in np.unique(own.objects)}
        return replaced(self, object_names=names, _outlined=tuple(names[code] for code in sorted(codes - {-1})))

    def _decoded(self, response: str) -> Any:
        kind, values = RESPONSES[response], self._data.responses.get(response)
        return None if values is None else kind.decode(values, kind.names_in(self))

    def _weights_on_host(self) -> Float[np.ndarray, "documents"]:
        """A copy, with ones where none were given."""
        return np.ones(len(self)) if self.weights is None else np.array(self.weights, float)

    def _first_duplicates(self) -> Int[np.ndarray, "documents"]:
        """For each document, the row of the first that equals it. On the host."""
        found = self._data.digests
        return np.arange(len(self)) if found is None else np.asarray(digests.first_equal(found))

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        features = f"; features {', '.join(self.features)}" if self.features else ""
        return f"Corpus({self._summary()}{features})"

    def _summary(self) -> str:
        tokens = " and ".join(
            f"{blocks.num_words:,} {blocks.axis_name}{f' in {name}' * bool(name)}"
            for name, blocks in self._data.views.items()
        )
        if is_traced(self) or np.ndim(self._data.views.document) != 2:
            return f"{len(self):,} documents of {tokens}, traced or stacked"
        responses = {name: self._decoded(name) for name in self._data.responses}
        if (collection := self._origin.collection) is None or self.views:
            return summary("document", len(self), responses, self._columns.sources, tokens)
        return f"{summary(collection.kind[:-1], len(self), responses, self._columns.sources)}; {tokens}"

    def __getitem__(self, rows: Any) -> "Corpus":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        if not len(rows):
            raise InputError("The selection holds no documents. Select at least one.")
        views = Views.aligned({name: repacked(blocks, rows) for name, blocks in self._data.views.items()})
        sources = tuple((name, own._replace(origin=own.origin.subset(rows, len(self)))) for name, own in self._sources)
        part = replaced(self, _data=self._data.at(rows, views), _size=len(rows), _sources=sources)
        if (tags := part._data.responses.get("tags")) is not None:
            part = part._with_response("tags", tags, self.tag_names)
        if (labels := part.labels) is not None:
            part = part._with_response("labels", *RESPONSES["labels"].encode(labels, len(rows)))
        return part._with_object_names(self.object_names)

    def with_features(self, **blocks: Any) -> "Corpus":
        """The same corpus with further feature blocks, each an array with a row for each document."""
        corpus = self._with_data(features=self._data.features | checks.checked_features(blocks, len(self)))
        return replaced(corpus, _columns=self._columns.with_frames({**blocks}))

    def with_covariates(self, covariates: Any) -> "Corpus":
        """The same corpus with these covariates: an array, or a frame in which columns may be categories or dates."""
        values, names = coded(covariates)
        corpus = self._with_data(covariates=checks.checked_rows(values, "covariates", len(self)))
        return replaced(corpus, _columns=self._columns.with_names({None: names or column_names(covariates)}))

    def with_weights(self, weights: Any) -> "Corpus":
        """The same corpus with a weight for each document. They may be traced."""
        return self._with_data(weights=checks.checked_weights(weights, len(self)))

    @property
    def vocabulary(self) -> tuple[str, ...] | None:
        return self._source.vocabulary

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
    def vectors(self) -> list[Float[np.ndarray, "tokens dimensions"]]:
        """Each document's tokens, if they are vectors. A photograph's patches are centred and of unit length."""
        as_given = self._origin.encoder.as_given if self._origin.encoder else np.array
        return [as_given(bag.vectors) for bag in self._data.blocks.bags()]

    @property
    def positions(self) -> list[Float[np.ndarray, "tokens 2"]] | None:
        """The row and column of each of `vectors`: as they were given, or for photographs as shares of the picture."""
        bags = list(self._data.blocks.bags())
        return None if bags[0].positions is None else [np.array(bag.positions) for bag in bags]

    @property
    def features(self) -> dict[str, Float[Array, "documents _"]]:
        return dict(self._data.features)

    @property
    def labels(self) -> np.ndarray | None:
        """Each document's label; None for a document without one."""
        return self._decoded("labels")

    @property
    def tags(self) -> list[list[Label] | None] | None:
        return self._decoded("tags")

    @property
    def targets(self) -> Float[Array, "documents ..."] | None:
        return self._decoded("targets")

    @property
    def texts(self) -> list[str] | None:
        """Each document's text, if the corpus was made from texts."""
        collection = self._origin.collection
        return collection.texts() if collection else None

    @property
    def names(self) -> tuple[str, ...]:
        """Each document's file name, or its position from 0."""
        named = (source.origin.names for _, source in self._sources if source.origin.collection)
        return next(named, self._origin.names) or tuple(map(str, range(len(self))))


def annotated(
    blocks: Blocks,
    size: int,
    found: Digests | None,
    labels: Any = None,
    tags: Any = None,
    targets: Any = None,
    features: Any = None,
    covariates: Any = None,
    weights: Any = None,
) -> Corpus:
    if is_traced((labels, tags, targets)):
        raise InputError("Labels, tags and targets cannot be traced here. Make the corpus outside, and pass it in.")
    data = Data(Views({ONLY: blocks}), checks.checked_features(features, size), digests=found)
    labels = None if labels is None else settled_labels(label_list(labels))
    columns = Columns(sources=about_missing(labels)).with_frames({**checks.by_block(features)})
    corpus = Corpus(data, size, _columns=columns)
    for (name, response), given in zip(RESPONSES.items(), (labels, tags, targets), strict=True):
        corpus = corpus if given is None else corpus._with_response(name, *response.encode(given, size))
    corpus = corpus if covariates is None else corpus.with_covariates(covariates)
    return corpus if weights is None else corpus.with_weights(weights)
