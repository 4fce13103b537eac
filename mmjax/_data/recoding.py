"""A corpus's responses in the terms that a model or a larger corpus has for them."""

import dataclasses
from typing import Any

import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, label_list, positions, settled_labels
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError


def with_response(corpus: Corpus, response: str) -> Corpus:
    """A corpus that has this response, for which its classes may stand in."""
    kind, responses = RESPONSES[response], corpus._data.responses
    if response in responses and (kind.names_in(corpus) or not kind.names_field):
        return corpus
    labels = responses.get("labels")
    if response == "targets" and "no label" in corpus._columns.sources:
        raise InputError("These numbers were read as classes, and -1 as no label. Give them as targets (response=).")
    if labels is not None and not is_traced(labels) and (found := kind.from_labels(np.asarray(labels), corpus.classes)):
        return corpus._with_response(response, *found)
    raise InputError(f"This needs {response}, and the data has none. {kind.remedy}")


def with_truth(corpus: Corpus, response: str, truth: Any, classes: tuple[Label, ...] = ()) -> Corpus:
    """The same documents with these labels, tags or targets, for a model of these classes."""
    if is_traced(truth):
        raise InputError("Labels, tags and targets cannot be traced here. Make the corpus outside, and pass it in.")
    truth = settled_labels(label_list(truth), classes) if response == "labels" else truth
    return corpus._with_response(response, *RESPONSES[response].encode(truth, len(corpus)))


def recoded(corpus: Corpus, classes: tuple[Label, ...], tag_counts: dict[Label, int]) -> Corpus:
    """A part of a larger corpus, with the classes and tags of the whole. Any other label is none."""
    for response, names in (("labels", classes), ("tags", tuple(tag_counts))):
        kind = RESPONSES[response]
        if names:
            values = np.asarray(corpus._data.responses.get(response, kind.absent(len(corpus))))
            corpus = corpus._with_response(response, kind.recoded(values, kind.names_in(corpus), names), names)
    return dataclasses.replace(corpus, _tag_counts=tuple(tag_counts.values()) or corpus._tag_counts)


def with_objects(corpus: Corpus, names: tuple[Label, ...]) -> Corpus:
    """Its tokens' objects as indices into these names. Any other object is none."""
    views = corpus._data.views.map(
        lambda blocks: blocks.with_objects(positions(corpus.object_names, names), len(names))
    )
    return dataclasses.replace(corpus._with_data(views=views), object_names=names)
