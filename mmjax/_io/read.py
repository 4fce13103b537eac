"""`read`: from any supported path to a corpus."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mmjax._arguments import positive_integer
from mmjax._data.collection import Collection
from mmjax._data.columns import Choice
from mmjax._data.corpus import Corpus
from mmjax._data.encoder import Encoder
from mmjax._data.module import replaced
from mmjax._errors import InputError, refuse_options
from mmjax._io.language.encoder import VectorEncoder
from mmjax._io.locating import PathLike, encoder_of, locate
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.text import read_list
from mmjax._io.vision.encoder import ImageEncoder


def learn_encoder(collection: Collection, features: str | Sequence[str] | None = None, **options: Any) -> Encoder:
    stop_words = options.get("stop_words")
    if isinstance(stop_words, os.PathLike) or (isinstance(stop_words, str) and Path(stop_words).is_file()):
        options["stop_words"] = [word for line in read_list(Path(stop_words)) for word in line.split()]
    return Encoder.learned(collection, features, **options)


def with_weights(own: Encoder | None, dino: Any, encoder: Any) -> Encoder | None:
    """A trained encoder whose pretrained weights have moved."""
    if dino and isinstance(own, ImageEncoder):
        return own.with_weights(dino)
    if encoder and isinstance(own, VectorEncoder):
        return own.with_weights(encoder)
    refuse_options({"encoder": encoder}, "Training had no encoder")
    return own


def encode(source: Collection | CountFiles, encoder: Encoder | None) -> Corpus:
    """Data in the terms of the training data."""
    if isinstance(source, CountFiles):
        return source.read()
    if encoder is None or encoder.kind != source.kind:
        trained = "counts" if encoder is None else encoder.kind
        raise InputError(f"These are {source.kind}, but the training data were {trained}. Give {trained}.")
    corpus = Corpus._encoded(source, encoder, **source.responses())
    return replaced(corpus, _columns=source.columns.with_names(dict(corpus._columns.blocks)))


def read(
    path: PathLike | Sequence[PathLike] | Any,
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    columns: PathLike | Any = None,
    split: str | None = None,
    like: Any = None,
    vocabulary: PathLike | None = None,
    format: str | None = None,
    response: str | None = None,
    shard: tuple[int, int] | None = None,
    features: str | Sequence[str] | None = None,
    codewords: int | None = None,
    patches: str | None = None,
    grid: int | None = None,
    regions: bool = False,
    dino: PathLike | None = None,
    skip_damaged: bool = False,
    stop_words: PathLike | Iterable[str] | None = None,
    ngrams: int | None = None,
    stem_length: int | None = None,
    min_df: int | float | None = None,
    max_df: int | float | None = None,
    encoder: Any = None,
    text_column: Choice | Sequence[Choice] | None = None,
    image_column: Choice | None = None,
    label_column: Choice | None = None,
    tag_columns: Choice | Sequence[Choice] | None = None,
    target_column: Choice | None = None,
    feature_columns: Choice | Sequence[Choice] | None = None,
    covariate_columns: Choice | Sequence[Choice] | None = None,
    header: bool | None = None,
    documents: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    tag_separator: str | None = None,
    sheet: str | None = None,
) -> Corpus:
    """Reads a count file, a folder of images or texts, a table or a data frame, COCO JSON, or a list of images.

    Several tables, several COCO files, or a table of images with COCO files that outline some, are one corpus.

    Args:
        labels: A file with one label on each line, or a table of them.
        tags: A file with each document's tags on a line.
        columns: A table or a frame with a row for each document, in order, where the data has no columns of its own.
        split: A value of the `split` column, a sub-folder, or "all". Default: the training split; with `like`, all.
        like: The training corpus or a fitted model, whose codebook or vocabulary is used instead of a new one.
        vocabulary: For a count file, a file with one word on each line.
        format: "lines" for a text on each line. Where the suffix and the lines do not tell: "ldac", "svmlight",
            "fasttext", "csv", "json", "parquet" or "xlsx".
        response: Whether labels in files are "labels", "tags" or "targets", where their look does not tell.
        shard: (i, n) reads every nth document of a count file from the ith, for one of n processes.
        features: For images, what heads see beside the topics: "words", "gist", "dino". Default: words and gist.
        codewords: For images, the size of the codebook. Default: 250.
        patches: "dino" or "sift" makes the tokens patch vectors, with no codebook and by default no features.
        grid: DINOv2's patches a side. Default: 16. A finer grid finds smaller objects, and takes longer.
        regions: Segments the images, for the scene model.
        dino: A folder or a Hugging Face name with DINOv2's weights. Default: facebook/dinov2-small.
        skip_damaged: Leaves damaged images out, and lists them in a warning.
        stop_words: For texts, as in `Corpus.from_texts`, or a file of words. So are the five after it.
        text_column: A table's column, by name or by position from 1. Several are joined. The others are likewise.
        tag_columns: One column that lists tags, or a 0/1 column for each tag.
        feature_columns: Numeric columns, which become the feature block "columns".
        covariate_columns: Numbers, dates or categories that the topics' prevalence follows, as in `STM`.
        header: False if a table's first row is a document.
        documents: "rows" or "columns": the side of a table of counts that they are on, where labels do not tell.
        encoding: That of the text files, if it is not UTF-8, UTF-16 or Windows-1252.
        decimal: "." or ",", where numbers such as 1,200 leave it open.
        tag_separator: What stands between two tags in a cell, if it is no comma, semicolon, bar or space.
        sheet: That of a workbook which has several.
    """
    text_options: dict[str, Any] = {
        "stop_words": stop_words,
        "ngrams": ngrams,
        "stem_length": stem_length,
        "min_df": min_df,
        "max_df": max_df,
    }
    if like is not None:
        refuse_options(text_options | {"patches": patches, "grid": grid}, "The tokens come from `like`")
    text_options["encoder"], own = encoder, encoder_of(like)
    source = locate(
        path,
        labels,
        tags=tags,
        columns=columns,
        split=split,
        vocabulary=vocabulary,
        format=format,
        response=response,
        like=like,
        skip_damaged=skip_damaged,
        text_column=text_column,
        image_column=image_column,
        label_column=label_column,
        tag_columns=tag_columns,
        target_column=target_column,
        feature_columns=feature_columns,
        covariate_columns=covariate_columns,
        header=header,
        documents=documents,
        encoding=encoding,
        decimal=decimal,
        tag_separator=tag_separator,
        sheet=sheet,
    )
    if isinstance(source, CountFiles):
        refuse_options(text_options | {"patches": patches, "grid": grid}, "These are counts")
        return source.read(shard or (0, 1))
    if shard is not None:
        if like is None:
            raise InputError("Shards of images or texts need one codebook or vocabulary. Pass it with like=.")
        source = source.subset(range(shard[0], len(source), shard[1]))
    if like is None:
        own = learn_encoder(
            source,
            features,
            codewords=codewords,
            regions=regions,
            dino=dino,
            patches=patches,
            grid=grid,
            **text_options,
        )
    return encode(source, own if like is None else with_weights(own, dino, encoder))


def stream(
    path: PathLike,
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    format: str | None = None,
    response: str | None = None,
    batch_size: int = 16_384,
    encoding: str | None = None,
) -> Iterator[Corpus]:
    """Reads a count file `batch_size` documents at a time, in order. The other arguments are those of `read`."""
    source = locate(path, labels, tags=tags, format=format, response=response, encoding=encoding)
    if not isinstance(source, CountFiles):
        raise InputError(f"{path} holds {source.kind}, and only count files are streamed. Use read.")
    return source.stream(positive_integer("batch_size", batch_size))
