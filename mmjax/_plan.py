"""Checks a model against a corpus before any compiling, and picks the arrays that it trains on."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from mmjax._data.blocks import RegionBlocks
from mmjax._data.corpus import Corpus, Data, is_traced
from mmjax._data.labels import Label, positions
from mmjax._errors import MAX_PARAMETERS, InputError, check_limit, warn
from mmjax.models import Regions, TopicModel

_REMEDIES = {
    "labels": "Give a label file, a sub-folder for each class, or a category column.",
    "tags": "Give multi-label SVMlight, a tag file, or a tags column.",
    "targets": "Give numbers as labels, or a target column.",
}
_FEW_DOCUMENTS = 20


class Plan(NamedTuple):
    """`model` names its feature blocks, and `data` holds only what it reads."""

    model: TopicModel
    data: Data
    classes: tuple[Label, ...]
    tag_names: tuple[Label, ...]


def responses_of(model: TopicModel) -> list[str]:
    """What the model predicts, the main one first."""
    predicted = {head.predicts for head in model.heads} | ({"labels"} if model.prior.has_categories else set())
    return [response for response in _REMEDIES if response in predicted]


def with_response(corpus: Corpus, response: str) -> Corpus:
    """A file does not say what its single numbers are, so classes stand in for missing tags or targets."""
    data = corpus._data
    if getattr(data, response) is not None and (response != "labels" or corpus.classes):
        return corpus
    if data.labels is not None and not is_traced(data):
        codes = np.asarray(data.labels)[:, None]
        changed: Any = None
        if response == "tags":
            changed = np.where(codes < 0, -1, codes == np.arange(len(corpus.classes))).astype(np.int8)
            corpus = dataclasses.replace(
                corpus, tag_names=corpus.classes, _tag_counts=tuple((changed > 0).sum(0).tolist())
            )
        elif response == "targets" and not any(isinstance(label, str) for label in corpus.classes):
            changed = np.array([*corpus.classes, np.nan], np.float32)[codes[:, 0]]
        if changed is not None:
            return dataclasses.replace(corpus, _data=dataclasses.replace(data, **{response: changed}))
    raise InputError(f"This needs {response}, and the data has none. {_REMEDIES[response]}")


def check_tokens(model: TopicModel, corpus: Corpus) -> None:
    has_regions = isinstance(corpus._data.blocks, RegionBlocks)
    if isinstance(model.emission, Regions) and not has_regions:
        raise InputError("This model needs regions. Read images with regions=True, or use Corpus.from_regions.")
    if has_regions and not isinstance(model.emission, Regions):
        raise InputError("This corpus holds regions. Use the emission Regions(), or read it without regions=True.")


def feature_blocks(model: TopicModel, corpus: Corpus) -> dict[str, Any]:
    names = [name for name in model.features or () if name != "words"]
    for name in names:
        if name not in corpus.features:
            available = ", ".join(["words", *corpus.features])
            raise InputError(f"The model reads the feature block '{name}', but the data has only: {available}.")
    return {name: corpus.features[name] for name in names}


def warn_of_empty(count: int) -> None:
    if count:
        warn(f"{count} of the documents have no known words. Their topic mix is the prior mean.")


def _tag_columns(model: TopicModel, corpus: Corpus) -> list[int]:
    least = max(getattr(head, "min_count", 1) for head in model.heads if head.predicts == "tags")
    columns = [column for column, count in enumerate(corpus._tag_counts) if count >= least]
    if not columns:
        raise InputError(f"No tag stands on {least} or more documents. Lower min_count, or annotate more.")
    return columns


def _check_values(data: Data, size: int) -> None:
    empty = data.blocks.num_empty()
    if empty == size:
        raise InputError("No document has any words. Check the counts.")
    warn_of_empty(empty)
    if data.labels is not None:
        sizes = np.bincount(np.asarray(data.labels) + 1)[1:]
        if 2 * (sizes == 1).sum() > max(sizes.sum(), _FEW_DOCUMENTS):
            warn(
                f"{(sizes == 1).sum()} of {sizes.sum()} labelled documents are alone in their class. Check that the "
                "labels hold nothing else, such as a file name."
            )
    if data.targets is not None and np.isnan(data.targets).all():
        raise InputError(f"Every target is missing. {_REMEDIES['targets']}")


def make_plan(model: TopicModel, corpus: Corpus) -> Plan:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")
    check_tokens(model, corpus)
    if model.features is None:
        encoder = corpus._origin.encoder
        default = (*corpus.features, *(encoder.default_features if encoder else ()))
        model = model.replace(features=default if model.heads else ())
    responses = responses_of(model)
    if model.prior.has_categories and not any(head.predicts == "labels" for head in model.heads):
        raise InputError("A prior per category needs a head that predicts with it: SceneHinge or SceneLikelihood.")
    if {"labels", "tags"} <= set(responses) and corpus._data.tags is None:
        raise InputError(f"This needs tags beside the labels, and the data has none. {_REMEDIES['tags']}")
    for response in responses:
        corpus = with_response(corpus, response)
    classes = corpus.classes if "labels" in responses else ()
    if len(classes) == 1:
        raise InputError(f"Every labelled document has the class {classes[0]!r}. Give at least two classes.")
    if len(corpus.object_names) > model.num_topics:
        raise InputError(
            f"num_topics is {model.num_topics}, but the data has {len(corpus.object_names)} objects. "
            "Give at least one topic for each."
        )
    size = (corpus.num_words + len(classes) * model.num_topics * model.prior.has_categories) * model.num_topics
    check_limit("The number of topic parameters", size, MAX_PARAMETERS, "Use fewer topics or words.")
    arrays = {response: getattr(corpus._data, response) for response in responses}
    columns = _tag_columns(model, corpus) if "tags" in responses else []
    if columns:
        arrays["tags"] = arrays["tags"][:, columns]
    data = Data(corpus._data.blocks, feature_blocks(model, corpus), **arrays, num_classes=len(classes))
    if not is_traced(data):
        _check_values(data, len(corpus))
    return Plan(model, data, classes, tuple(corpus.tag_names[column] for column in columns))


def recoded(corpus: Corpus, classes: tuple[Label, ...], tag_counts: dict[Label, int]) -> Corpus:
    """A part of a larger corpus, with the classes and tags of the whole."""
    data, size = corpus._data, len(corpus)
    changes: dict[str, Any] = {"num_classes": len(classes)}
    if classes:
        codes = np.full(size, -1) if data.labels is None else np.asarray(data.labels)
        changes["labels"] = np.append(positions(corpus.classes, classes), -1).astype(np.int32)[codes]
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


def as_key(key: Any) -> jax.Array:
    return jax.random.key(key or 0) if key is None or isinstance(key, int | np.integer) else key
