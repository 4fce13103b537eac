"""Where mini-batches come from: a corpus whose vectors lie in a file, or a stream of counts."""

import collections
import contextlib
import dataclasses
import tempfile
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Array

from mmjax import _progress
from mmjax._arguments import positive_integer
from mmjax._data.corpus import Corpus
from mmjax._data.digests import counted
from mmjax._data.labels import ordered, settled_labels
from mmjax._errors import InputError
from mmjax._fitted.alignment import in_terms_of
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.inputs import warn_of_empty
from mmjax._keys import key_data
from mmjax._storage.spool import Spool
from mmjax._training.guessing import guesses_for_vectors, infers_labels
from mmjax._training.stream import BATCH_SIZE, HEAD_SAMPLE, StreamedFit
from mmjax._training.training_data import with_masks_as_tags
from mmjax.models import TopicModel


def fit_in_batches(model: TopicModel, corpus: Corpus, key: Array | int | None, most: int) -> Fitted:
    """For vectors that lie in a file, of which `most` documents fit in memory."""
    corpus = with_masks_as_tags(model, corpus)
    tags = dict(zip(corpus.tag_names, corpus._tag_counts, strict=True))
    fit = StreamedFit(model, corpus.num_words, corpus.classes, tags, key_data(key))
    fit.guesses = guesses_for_vectors(model, corpus, fit.key_data) if infers_labels(model, corpus) else None
    fit.masked = np.flatnonzero(corpus._data.blocks.documents_with_objects() & bool(model._tied_views()))

    def fetch(rows: np.ndarray) -> Corpus:
        return dataclasses.replace(corpus[rows], _outlined=corpus._outlined)

    fitted = fit.run(fetch, len(corpus), min(most, BATCH_SIZE), None, min(most, HEAD_SAMPLE))
    return dataclasses.replace(fitted, _trained_on=counted(corpus._data.digests, corpus.weights))


def fit_stream(
    model: TopicModel,
    batches: Iterable[Corpus],
    key: Array | int | None = None,
    *,
    batch_size: int = BATCH_SIZE,
    epochs: int | None = None,
    vocabulary: Sequence[str] | None = None,
) -> Fitted:
    """Fits a model to more documents than fit in memory.

    `batches`, such as `mmjax.stream(path)`, is read once into a temporary file, so its order does not matter:
    training draws shuffled mini-batches from there. The heads are then fitted on up to 32,768 documents.

    Args:
        epochs: Passes over the documents. Default: one, or as many as make twelve mini-batches.
        vocabulary: A word for each id.
    """
    batch_size = positive_integer("batch_size", batch_size)
    vocabulary = None if vocabulary is None else tuple(map(str, vocabulary))
    with spooled(batches) as spool:
        return fit_spool(model, spool, key, vocabulary or spool.vocabulary, batch_size, epochs)


@contextlib.contextmanager
def spooled(batches: Iterable[Corpus]) -> Iterator[Spool]:
    with tempfile.TemporaryFile() as file:
        spool, empty = Spool(file), 0
        with _progress.bar("Reading", None) as advance:
            for corpus in batches:
                if corpus._data.blocks.kind != "words" or corpus.views:
                    raise InputError(
                        "Streams are of words in one view. Give vectors to `fit`, which batches them if need be."
                    )
                spool.append(in_terms_of(corpus, {}, spool.columns) if spool.columns.blocks else corpus)
                empty += corpus._data.views.num_empty()
                advance(len(corpus))
        if not len(spool):
            raise InputError("The stream holds no documents. Give at least one batch.")
        warn_of_empty(empty)
        yield spool


def fit_spool(
    model: TopicModel,
    spool: Spool,
    key: Array | int | None,
    vocabulary: Sequence[str] | None,
    batch_size: int = BATCH_SIZE,
    epochs: int | None = None,
) -> Fitted:
    if vocabulary is not None and len(vocabulary) < spool.num_words:
        raise InputError(f"The vocabulary has {len(vocabulary)} words for {spool.num_words} ids. Give one for each.")
    spool.num_words = max(spool.num_words, len(vocabulary or ()))
    tags = collections.Counter(tag for row in spool.responses.get("tags", ()) for tag in row or ())
    # A batch may have too few of the classes to show that −1 is none of them.
    classes = ordered(settled_labels(spool.responses.get("labels", ())))
    fit = StreamedFit(model, spool.num_words, classes, {tag: tags[tag] for tag in ordered(tags)}, key_data(key))
    fitted = fit.run(spool.fetch, len(spool), batch_size, epochs, HEAD_SAMPLE)
    if (usual := fitted._result.usual_coverage) is not None:
        result = dataclasses.replace(fitted._result, usual_coverage=usual * (spool.coverage / len(spool)))
        fitted = dataclasses.replace(fitted, _result=result)
    encoder = spool.encoder and dataclasses.replace(spool.encoder, vocabulary=tuple(vocabulary or ()))
    return dataclasses.replace(
        fitted._with_coding(vocabulary=None if vocabulary is None else tuple(vocabulary), encoder=encoder),
        _columns=spool.columns,
        _trained_on=np.concatenate(spool.digests),
    )
