"""A corpus's responses in the terms that a model or a larger corpus has for them."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Array, Bool

from mmjax._data.arrays import is_traced, module_for
from mmjax._data.corpus import Corpus
from mmjax._data.labels import BACKGROUND, UNSURE, Label, label_list, ordered, positions, settled_labels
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
    outlined = tuple(name for name in names if name in corpus._outlined)
    return dataclasses.replace(corpus._with_data(views=views), object_names=names, _outlined=outlined)


def _shown(blocks: Any, size: int) -> Bool[Array, "documents objects"]:
    """Whether a token of each document has each object. Empty slots and void go into a last row and column."""
    xp = module_for(blocks.objects, blocks.document)
    places = xp.take_along_axis(blocks.document, blocks.slot, 1)[..., None], blocks.objects
    flags = xp.zeros((size + 1, blocks.num_objects + 1), bool)
    if xp is np:
        flags[places] = True
    return (flags if xp is np else flags.at[places].set(True))[:-1, :-1]


def with_outlined_tags(corpus: Corpus, view: str) -> Corpus:
    """What a mask shows is one of its document's tags.

    A mask says nothing of the tags that no mask shows, nor do tags say anything of an object that is never a tag.
    """
    things, blocks = tuple(name for name in corpus._outlined if name != BACKGROUND), corpus._data.views[view]
    counts = {name: count for name, count in zip(corpus.tag_names, corpus._tag_counts, strict=True) if count}
    if not things or not blocks.has_objects():
        return corpus
    names, given = ordered([*corpus.tag_names, *things]), corpus._data.responses.get("tags")
    given = RESPONSES["tags"].absent(len(corpus)) if given is None else given
    shown, xp = _shown(blocks, len(corpus)), module_for(given, blocks)
    is_tagged, has_mask = RESPONSES["tags"].is_known(given)[:, None], shown.any(1, keepdims=True)
    is_tag, is_thing = (np.array([name in each for name in names]) for each in (counts, things))
    tags = xp.pad(given[:, : len(corpus.tag_names)], ((0, 0), (0, 1)))[:, positions(names, corpus.tag_names)]
    tags = xp.where(is_tagged & is_tag, tags, xp.where(has_mask & is_thing, 0, UNSURE))
    tags = xp.where(xp.pad(shown, ((0, 0), (0, 1)))[:, positions(names, corpus.object_names)], 1, tags)
    responses = corpus._data.responses | {"tags": xp.where(is_tagged | has_mask, tags, -1).astype(np.int8)}
    sizes = tuple(counts.get(name, int(name in things)) for name in names)
    return dataclasses.replace(corpus._with_data(responses=responses), tag_names=names, _tag_counts=sizes)
