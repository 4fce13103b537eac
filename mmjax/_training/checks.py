"""Checks a model against a corpus before any compiling, and picks the arrays that it trains on."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mmjax._data.arrays import is_traced, take
from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Corpus, Data
from mmjax._data.labels import Label, ordered, positions
from mmjax._data.recoding import with_response
from mmjax._data.responses import RESPONSES
from mmjax._data.vectors import VectorBlocks
from mmjax._errors import MAX_PARAMETERS, InputError, check_limit, warn
from mmjax._fitted.inputs import are_scaled_down, check_tokens, feature_blocks, warn_of_empty, with_places_for
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.reading import read_program, reads_covariates
from mmjax.models import Regions, TopicModel, Vectors, Words
from mmjax.models._defaults import topics_for
from mmjax.models._heads.interface import is_own
from mmjax.models._named_topics import names_topics

_FEW_DOCUMENTS = 20
_FEW_CLASSES = 10


class Checked(NamedTuple):
    """The model names its feature blocks, and `data` holds only what it reads."""

    program: Program
    data: Data
    classes: tuple[Label, ...]
    tag_names: tuple[Label, ...]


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
        raise InputError(f"Every target is missing. {RESPONSES['targets'].remedy}")


def _warn_of_scale(data: Data) -> None:
    """Unweighted, a count is so many tokens of evidence against the prior."""
    lengths, remedy = np.asarray(data.blocks.lengths()), "Give true counts, or weighting='length' (--weighting length)."
    filled = np.count_nonzero(lengths)
    if are_scaled_down(data.blocks):
        warn(f"The rows sum to about {lengths.sum() / filled:.2g}, which is too few tokens to form topics. {remedy}")
    elif filled >= _FEW_DOCUMENTS and lengths.max() > lengths.sum() / 2:
        warn(f"One document has {lengths.max() / lengths.sum():.0%} of all tokens, and will rule the topics. {remedy}")


def _with_own_objects(model: TopicModel, corpus: Corpus, tag_names: tuple[Label, ...]) -> Blocks:
    """On vectors, an object counts only as one of the model's tags."""
    blocks = corpus._data.blocks
    if not isinstance(blocks, VectorBlocks) or blocks.objects is None:
        return blocks
    codes = np.append(positions(corpus.object_names, tag_names), len(tag_names))
    if not names_topics(model) or (codes == len(tag_names)).all():
        if names_topics(model):
            warn("No object of the masks has the name of a tag, so the masks are not used. Name them in objects.txt.")
        return dataclasses.replace(blocks, objects=None, num_objects=0)
    objects = take(np.where(codes < len(tag_names), codes, -1).astype(np.int16), blocks.objects)
    return dataclasses.replace(blocks, objects=objects, num_objects=len(tag_names))


def _places(program: Program, corpus: Corpus) -> str:
    model = program.model
    is_possible = model.refit and model.heads and not model.prior.has_categories
    is_possible = is_possible and (program.recipe.tokens != "density" or isinstance(model.emission, Vectors))
    if model.places == "auto":
        is_wanted = corpus._data.has_places() and not any(map(is_own, model.heads))
        return "cells" if is_possible and is_wanted else "none"
    if model.places != "none" and not is_possible:
        raise InputError(
            "Places are seen by heads on z̄ when they are refitted, and this model has none. Use places='none'."
        )
    return model.places


def check_classes(model: TopicModel, labels: Iterable[Label | None]) -> None:
    if "labels" in model._responses() and len(classes := ordered(labels)) == 1:
        raise InputError(f"Every labelled document has the class {classes[0]!r}. Give at least two classes.")


def checked(model: TopicModel, corpus: Corpus) -> Checked:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")
    model = model._suited_to(corpus._data.blocks)
    check_tokens(model, corpus)
    if model.features is None:
        encoder = corpus._origin.encoder
        default = (*corpus.features, *(encoder.default_features if encoder else ()))
        model = model.replace(features=default if model.heads else ())
    responses = model._responses()
    if model.prior.has_categories and not any(head.predicts == "labels" for head in model.heads):
        raise InputError("A prior per category needs a head that predicts with it: SceneHinge or SceneLikelihood.")
    if {"labels", "tags"} <= set(responses) and corpus._data.tags is None:
        raise InputError(f"This needs tags beside the labels, and the data has none. {RESPONSES['tags'].remedy}")
    for response in responses:
        corpus = with_response(corpus, response)
    classes = corpus.classes if "labels" in responses else ()
    check_classes(model, classes)
    columns = _tag_columns(model, corpus) if "tags" in responses else []
    tag_names = tuple(corpus.tag_names[column] for column in columns)
    if model._has_open_topics:
        model = model.replace(num_topics=topics_for(model, len(classes), len(columns), corpus.num_words))
    elif (
        2 * model.num_topics < len(classes)
        and len(classes) > _FEW_CLASSES
        and not (model.features or model.prior.has_categories)
    ):
        warn(f"{model.num_topics} topics can hardly tell {len(classes)} classes apart. Give two for each class.")
    if names_topics(model) and len(columns) > model.num_topics:
        warn(f"{model.num_topics} topics are too few to name after {len(columns)} tags, so none is. Give more.")
        model = model.replace(named=False)
    if isinstance(model.emission, Regions) and len(corpus.object_names) > model.num_topics:
        raise InputError(
            f"num_topics is {model.num_topics}, but the data has {len(corpus.object_names)} objects. "
            "Give at least one topic for each."
        )
    size = (corpus.num_words + len(classes) * model.num_topics * model.prior.has_categories) * model.num_topics
    check_limit("The number of topic parameters", size, MAX_PARAMETERS, "Use fewer topics or words.")
    arrays = {response: getattr(corpus._data, response) for response in responses}
    if columns:
        arrays["tags"] = arrays["tags"][:, columns]
    arrays |= {"covariates": corpus.covariates if reads_covariates(model) else None, "weights": corpus.weights}
    arrays["digests"] = corpus._data.digests
    data = Data(
        _with_own_objects(model, corpus, tag_names), feature_blocks(model, corpus), **arrays, num_classes=len(classes)
    )
    if not is_traced((data.blocks, data.labels, data.targets)):
        _check_values(data, len(corpus))
        if isinstance(model.emission, Words) and model.emission.weighting == "none":
            _warn_of_scale(data)
    width = 0 if data.covariates is None else data.covariates.shape[1]
    program = read_program(model, data.blocks.vocabularies(), len(classes), width)
    program = dataclasses.replace(program, model=model.replace(places=_places(program, corpus)))
    return Checked(program, with_places_for(program.model, data, corpus), classes, tag_names)
