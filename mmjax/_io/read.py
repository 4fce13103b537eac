"""`read`: from any supported path to a corpus."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mmjax._arguments import positive_integer
from mmjax._data.collection import Collection, Encoder
from mmjax._data.corpus import Corpus
from mmjax._data.texts import LineEncoder, TextEncoder
from mmjax._errors import InputError, warn
from mmjax._io.readers import folders, index, matrices
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.readers.responses import read_responses
from mmjax._io.readers.text import read_list, suffix_of
from mmjax._io.vision.decode import readable
from mmjax._io.vision.encoder import ImageEncoder

PathLike = str | os.PathLike[str]


def is_path(data: Any) -> bool:
    """Strings in a list are paths if each exists or names an image, and else texts."""
    if not isinstance(data, list | tuple):
        return isinstance(data, str | os.PathLike)
    if not data or not all(isinstance(entry, str | os.PathLike) for entry in data):
        return False
    if any(isinstance(entry, os.PathLike) for entry in data):
        return True
    # Unlike Path's, this check takes a text that is too long for a file name.
    return all(os.path.exists(entry) or folders.is_image(Path(entry)) for entry in data)  # noqa: PTH110


def is_texts(data: Any) -> bool:
    """Whether this is a sequence of strings, of which some may be missing."""
    if isinstance(data, str) or getattr(data, "ndim", 1) != 1 or isinstance(data, Corpus) or not np.iterable(data):
        return False
    return isinstance(data, Iterator) or (
        not isinstance(data, jax.Array) and any(isinstance(entry, str) for entry in data)
    )


def _optional(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _collection(
    paths: list[Path], split: str | None, kind: str | None, skip_damaged: bool, response: str | None
) -> Collection | None:
    """The images or texts at the paths, or None for a count file."""
    path = paths[0]
    if len(paths) == 1 and path.is_dir():
        return folders.read_folder(path, split, kind)
    if len(paths) == 1 and not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    is_single_image, suffix = folders.is_image(path), suffix_of(path)
    may_be_index = len(paths) == 1 and not is_single_image and suffix not in matrices.SUFFIXES
    if may_be_index and (suffix in index.SUFFIXES or (kind != "texts" and index.find_header(path))):
        collection, splits = index.read_index(path, split, skip_damaged, response)
        if len(splits) > 1:
            warn(f"Reading all splits of {path} ({', '.join(sorted(splits))}). Name a split to read one.")
        return collection
    if split is not None:
        raise InputError(f"{path} has no splits. They come from a CSV index or from sub-folders; leave the split out.")
    return (
        folders.read_files(paths) if len(paths) > 1 or is_single_image or (kind, suffix) == ("texts", ".txt") else None
    )


def locate(
    path: PathLike | Sequence[PathLike],
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    split: str | None = None,
    vocabulary: PathLike | None = None,
    format: str | None = None,
    response: str | None = None,
    encoder: Encoder | None = None,
    skip_damaged: bool = False,
) -> Collection | CountFiles:
    """What the path holds, before any features are made. A model's `encoder` says what to expect."""
    paths = [Path(entry) for entry in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise InputError("No path was given. Give a file, a folder or a list of images.")
    if response not in (None, "labels", "tags", "targets"):
        raise InputError(f"response is {response!r}. Use 'labels', 'tags' or 'targets'.")
    is_plain_file = len(paths) == 1 and paths[0].is_file() and suffix_of(paths[0]) not in index.SUFFIXES
    if format == "lines" or (format is None and is_plain_file and isinstance(encoder, LineEncoder)):
        if len(paths) > 1 or split is not None:
            raise InputError("The format 'lines' takes one file, which has no splits. Give a text on each line.")
        collection: Collection | None = folders.read_text_lines(paths[0])
    else:
        collection = _collection(paths, split, encoder.kind if encoder else None, skip_damaged, response)
    if collection is None:
        return CountFiles(paths[0], _optional(labels), _optional(tags), _optional(vocabulary), format, response)
    if vocabulary is not None or format not in (None, "lines"):
        raise InputError(f"{paths[0]} holds {collection.kind}. Leave out the vocabulary and format of a count file.")
    for file, as_response in ((labels, response), (tags, "tags")):
        if file is not None:
            collection = collection.with_responses(read_responses(Path(file), len(collection), paths[0], as_response))
    if collection.kind == "images":
        collection = readable(collection, skip_damaged)
    return collection


def refuse_options(options: dict[str, Any], reason: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{reason}, so {', '.join(given)} would change nothing. Leave that out.")


def learn_encoder(collection: Collection, text_options: dict[str, Any] | None = None, **image_options: Any) -> Any:
    options = dict(text_options or {})
    if collection.kind == "images":
        refuse_options(options, "These are images")
        return ImageEncoder.learn(collection, **image_options)
    refuse_options({"patches": image_options.get("patches")}, "These are texts")
    stop_words = options.get("stop_words")
    if isinstance(stop_words, os.PathLike) or (isinstance(stop_words, str) and Path(stop_words).is_file()):
        options["stop_words"] = [word for line in read_list(Path(stop_words)) for word in line.split()]
    return (LineEncoder if collection.by_line else TextEncoder).learn(
        [str(item.content) for item in collection.items], **options
    )


def encode(source: Collection | CountFiles, encoder: Any) -> Corpus:
    """Data in the terms of the training data."""
    if isinstance(source, CountFiles):
        return source.read()
    if encoder is None or encoder.kind != source.kind:
        trained = "counts" if encoder is None else encoder.kind
        raise InputError(f"These are {source.kind}, but the training data were {trained}. Give {trained}.")
    return Corpus._of_texts(source, encoder, **source.responses()) if source.kind == "texts" else encoder.encode(source)


def read(
    path: PathLike | Sequence[PathLike],
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    split: str | None = None,
    like: Any = None,
    vocabulary: PathLike | None = None,
    format: str | None = None,
    response: str | None = None,
    shard: tuple[int, int] | None = None,
    features: str | Sequence[str] | None = None,
    codewords: int | None = None,
    patches: str | None = None,
    regions: bool = False,
    dino: PathLike | None = None,
    skip_damaged: bool = False,
    stop_words: PathLike | Iterable[str] | None = None,
    ngrams: int | None = None,
    stem_length: int | None = None,
    min_df: int | float | None = None,
    max_df: int | float | None = None,
) -> Corpus:
    """Reads a count file, a folder of images or texts, a CSV index, or a list of images.

    Args:
        labels: A file with one label on each line.
        tags: A file with each document's tags on a line.
        split: The value of an index's `split` column, or a sub-folder.
        like: The training corpus or a fitted model, whose codebook or vocabulary is used instead of a new one.
        vocabulary: For a count file, a file with one word on each line.
        format: "ldac" or "svmlight", where the suffix and the lines do not tell; "lines" for a text on each line.
        response: Whether labels in files are "labels", "tags" or "targets", where their look does not tell.
        shard: (i, n) reads every nth document of a count file from the ith, for one of n processes.
        features: For images, what heads see beside the topics: "words", "gist", "dino". Default: words and gist.
        codewords: For images, the size of the codebook. Default: 250.
        patches: "dino" or "sift" makes the tokens patch vectors, with no codebook and by default no features.
        regions: Segments the images, for the scene model.
        dino: A folder or a Hugging Face name with DINOv2's weights. Default: facebook/dinov2-small.
        skip_damaged: Leaves damaged images out, and lists them in a warning.
        stop_words: For texts, as in `Corpus.from_texts`, or a file of words. So are the options after it.
    """
    text_options = {
        "stop_words": stop_words,
        "ngrams": ngrams,
        "stem_length": stem_length,
        "min_df": min_df,
        "max_df": max_df,
    }
    if like is not None:
        refuse_options(text_options | {"patches": patches}, "The tokens come from `like`")
    encoder = None if like is None else like._origin.encoder if isinstance(like, Corpus) else like._encoder
    source = locate(
        path,
        labels,
        tags=tags,
        split=split,
        vocabulary=vocabulary,
        format=format,
        response=response,
        encoder=encoder,
        skip_damaged=skip_damaged,
    )
    if isinstance(source, CountFiles):
        refuse_options(text_options | {"patches": patches}, "These are counts")
        return source.read(shard or (0, 1))
    if shard is not None:
        if like is None:
            raise InputError("Shards of images or texts need one codebook or vocabulary. Pass it with like=.")
        source = source.subset(range(shard[0], len(source), shard[1]))
    if like is None:
        encoder = learn_encoder(
            source, text_options, features=features, codewords=codewords, regions=regions, dino=dino, patches=patches
        )
    elif dino is not None and isinstance(encoder, ImageEncoder):
        encoder = encoder.with_weights(dino)
    return encode(source, encoder)


def stream(
    path: PathLike,
    labels: PathLike | None = None,
    *,
    tags: PathLike | None = None,
    format: str | None = None,
    response: str | None = None,
    batch_size: int = 16_384,
) -> Iterator[Corpus]:
    """Reads a count file `batch_size` documents at a time, in order. The other arguments are those of `read`."""
    source = locate(path, labels, tags=tags, format=format, response=response)
    if not isinstance(source, CountFiles):
        raise InputError(f"{path} holds {source.kind}, and only count files are streamed. Use read.")
    return source.stream(positive_integer("batch_size", batch_size))
