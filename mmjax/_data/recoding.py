"""A corpus's responses in the terms that a model or a larger corpus has for them."""

import dataclasses
from typing import Any

import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, identity, positions
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError


def with_response(corpus: Corpus, response: str) -> Corpus:
    """A file does not say what its single numbers are, so classes stand in for missing tags or targets."""
    data = corpus._data
    if getattr(data, response) is not None and (response != "labels" or corpus.classes):
        return corpus
    if data.labels is not None and not is_traced(data.labels):
        codes = np.asarray(data.labels)[:, None]
        changed: Any = None
        if response == "tags":
            changed = np.where(codes < 0, -1, codes == np.arange(len(corpus.classes))).astype(np.int8)
            corpus = dataclasses.replace(
                corpus, tag_names=corpus.classes, _tag_counts=tuple((changed > 0).sum(0).tolist())
            )
        elif response == "targets" and not any(isinstance(identity(label), str) for label in corpus.classes):
            changed = np.array([*map(identity, corpus.classes), np.nan], np.float32)[codes[:, 0]]
        if changed is not None:
            return dataclasses.replace(corpus, _data=dataclasses.replace(data, **{response: changed}))
    raise InputError(f"This needs {response}, and the data has none. {RESPONSES[response].remedy}")


def with_truth(corpus: Corpus, response: str, truth: Any) -> Corpus:
    """The same documents with these labels, tags or targets."""
    given: dict[str, Any] = {response: truth}
    other = Corpus.from_counts(np.ones((len(corpus), 1)), **given)
    data = dataclasses.replace(corpus._data, **{response: getattr(other._data, response)})
    names = {"labels": ("classes",), "tags": ("tag_names", "_tag_counts")}.get(response, ())
    return dataclasses.replace(corpus, _data=data, **{name: getattr(other, name) for name in names})


def recoded(corpus: Corpus, classes: tuple[Label, ...], tag_counts: dict[Label, int]) -> Corpus:
    """A part of a larger corpus, with the classes and tags of the whole. Any other label is none."""
    data, size = corpus._data, len(corpus)
    changes: dict[str, Any] = {"num_classes": len(classes)}
    if classes:
        codes = np.full(size, -1) if data.labels is None else np.asarray(data.labels)
        places = np.append(positions(corpus.classes, classes), len(classes))
        changes["labels"] = np.where(places < len(classes), places, -1).astype(np.int32)[codes]
    if tag_counts:
        tags = np.zeros((size, 0), np.int8) if data.tags is None else np.asarray(data.tags)
        absent = tags.min(1, keepdims=True, initial=-1 if data.tags is None else 0)
        changes["tags"] = np.hstack([tags, absent])[:, positions(list(tag_counts), corpus.tag_names)]
    names: dict[str, Any] = {
        "classes": classes,
        "tag_names": tuple(tag_counts),
        "_tag_counts": tuple(tag_counts.values()),
    }
    return dataclasses.replace(corpus, _data=dataclasses.replace(data, **changes), **names)
