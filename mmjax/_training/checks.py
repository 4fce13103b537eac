"""Checks a model against a corpus before any compiling, and picks the arrays that it trains on."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mmjax._arguments import positive_integer
from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.labels import BACKGROUND, Label, ordered, positions
from mmjax._data.places import PEAK, PLACES
from mmjax._data.recoding import with_objects, with_response
from mmjax._data.responses import RESPONSES
from mmjax._errors import MAX_PARAMETERS, MAX_TOPICS, InputError, check_limit, warn
from mmjax._fitted.inputs import are_scaled_down, check_tokens, feature_blocks, warn_of_empty, with_places_for
from mmjax._training.seed_words import seed_matrix, with_seeded_classes
from mmjax.inference._heads.checking import HeadSizes, check_head
from mmjax.inference._reading.program import Program
from mmjax.inference._reading.reading import read_program
from mmjax.inference._reading.sites import covariate_methods
from mmjax.inference._settings import with_placeholders
from mmjax.inference._tokens import kind_of
from mmjax.models import TopicModel
from mmjax.models._heads.interface import is_own

_FEW_DOCUMENTS = 20
_FEW_CLASSES = 10


class Guidance(NamedTuple):
    """`has_labels` is false where the classes come from `seed_words` alone. The topics of the `tied_views` belong to
    tags, so their tokens need objects.
    """

    seed_words: Any = None
    has_latent_labels: bool = False
    has_labels: bool = True
    tied_views: tuple[str, ...] = ()


class Checked(NamedTuple):
    """The model names its feature blocks, and `data` holds only what it reads."""

    program: Program
    data: Data
    classes: tuple[Label, ...]
    tag_names: tuple[Label, ...]
    guidance: Guidance


def _tag_columns(model: TopicModel, corpus: Corpus) -> list[int]:
    least = max(getattr(head, "min_count", 1) for head in model.heads if head.predicts == "tags")
    columns = [column for column, count in enumerate(corpus._tag_counts) if count >= least]
    if not columns:
        raise InputError(f"No tag stands on {least} or more documents. Lower min_count, or annotate more.")
    return columns


def _check_values(data: Data, size: int) -> None:
    empty = data.views.num_empty()
    if empty == size:
        raise InputError("No document has any words. Check the counts.")
    warn_of_empty(empty)
    if "labels" in data.responses:
        sizes = np.bincount(np.asarray(data.responses["labels"]) + 1)[1:]
        if 2 * (sizes == 1).sum() > max(sizes.sum(), _FEW_DOCUMENTS):
            warn(
                f"{(sizes == 1).sum()} of {sizes.sum()} labelled documents are alone in their class. Check that the "
                "labels hold nothing else, such as a file name."
            )
    if "targets" in data.responses and not RESPONSES["targets"].is_known(data.responses["targets"]).any():
        raise InputError(f"Every target is missing. {RESPONSES['targets'].remedy}")


def _warn_of_scale(blocks: Blocks) -> None:
    """Unweighted, a count is so many tokens of evidence against the prior."""
    lengths, remedy = np.asarray(blocks.lengths()), "Give true counts, or weighting='length' (--weighting length)."
    filled = np.count_nonzero(lengths)
    if are_scaled_down(blocks):
        warn(f"The rows sum to about {lengths.sum() / filled:.2g}, which is too few tokens to form topics. {remedy}")
    elif filled >= _FEW_DOCUMENTS and lengths.max() > lengths.sum() / 2:
        warn(f"One document has {lengths.max() / lengths.sum():.0%} of all tokens, and will rule the topics. {remedy}")


def _with_own_objects(model: TopicModel, corpus: Corpus, tag_names: tuple[Label, ...]) -> Corpus:
    """Where topics can be named after tags, an object counts only as one of those."""
    masked = [name for name, blocks in corpus._data.views.items() if blocks.has_objects()]
    if not masked or not hasattr(model._emissions[masked[0]], "named"):
        return corpus
    is_tied = masked[0] in model._tied_views()
    are_named = (positions(corpus.object_names, tag_names) < len(tag_names)).any()
    if is_tied and not are_named:
        warn("No object of the masks has the name of a tag, so the masks are not used. Name them in objects.txt.")
    return with_objects(corpus, (*tag_names, BACKGROUND) if is_tied and are_named else ())


def _with_topics(model: TopicModel, corpus: Corpus, num_classes: int, num_tags: int) -> TopicModel:
    num_words = sum(blocks.num_words for _, blocks in corpus._data.views.items())
    if model.num_topics is None:
        kind = max(map(kind_of, model._emissions.values()), key=lambda kind: kind.precedence)
        most = max(min(MAX_TOPICS, MAX_PARAMETERS // num_words), kind.default_topics(0, 0))
        model = model.replace(num_topics=min(kind.default_topics(num_classes, num_tags), most))
    elif max(2 * model.num_topics, _FEW_CLASSES) < num_classes and not (model.features or model.prior.has_categories):
        warn(f"{model.num_topics} topics can hardly tell {num_classes} classes apart. Give two for each class.")
    for each in (getattr(model._emissions[name], "topics_per_tag", None) for name in model._tied_views()):
        if each is not None and positive_integer("topics_per_tag", each) * num_tags > model.num_topics:
            raise InputError(f"{num_tags} tags with {each} topics each need more than {model.num_topics}. Give more.")
    if model._tied_views() and num_tags > model.num_topics:
        warn(f"{model.num_topics} topics are too few to name after {num_tags} tags, so none is. Give more.")
        model = model.replace(named=False)
    size = (num_words + num_classes * model.num_topics * model.prior.has_categories) * model.num_topics
    check_limit("The number of topic parameters", size, MAX_PARAMETERS, "Use fewer topics or words.")
    return model


def _check_heads(program: Program, data: Data) -> None:
    model, responses = with_placeholders(program.model), data.responses
    widths = {name: block.shape[1] for name, block in data.features.items()}
    widths |= {"words": data.blocks.vocabularies()[-1]} if "words" in (model.features or ()) else {}
    num_tags = responses["tags"].shape[1] if "tags" in responses else 1
    columns = responses["targets"].shape[1:] if "targets" in responses else ()
    sizes = HeadSizes(
        model.num_topics, data.num_classes, program.num_categories, num_tags, columns, tuple(widths.items())
    )
    for head in model.heads:
        check_head(head, sizes)


def _places(program: Program, corpus: Corpus) -> str:
    model, view = program.model, program.view()
    is_possible = (
        model.refit and model.heads and not model.prior.has_categories and not corpus.views and view.has_places
    )
    if model.places == "auto":
        is_wanted = corpus._data.has_places() and not any(map(is_own, model.heads))
        return ("cells+peaks" if view.has_peaks else "cells") if is_possible and is_wanted else "none"
    if model.places != "none" and not is_possible:
        raise InputError(
            "Places are seen by refitted heads on the z̄ of one view, and this model has none. Use places='none'."
        )
    if PEAK in PLACES[model.places] and not view.has_peaks:
        raise InputError(f"places is {model.places!r}, and only vectors have peaks. Use places='cells'.")
    return model.places


def check_classes(model: TopicModel, labels: Iterable[Label | None]) -> None:
    seeded = [name for name, _ in model.seed_words]
    if "labels" in model._responses() and len(classes := ordered([*labels, *seeded])) == 1:
        raise InputError(f"Every labelled document has the class {classes[0]!r}. Give at least two classes.")


def checked(model: TopicModel, corpus: Corpus) -> Checked:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")
    model = model._suited_to(corpus._data.views)
    check_tokens(model, corpus)
    if model.features is None:
        encoder = corpus._origin.encoder
        default = (*corpus.features, *(encoder.features() if encoder and not corpus.views else ()))
        model = model.replace(features=default if model.heads else ())
    responses = model._responses()
    if model.prior.has_categories and not any(head.predicts == "labels" for head in model.heads):
        raise InputError("A prior per category needs a head that predicts with it: SceneHinge or SceneLikelihood.")
    if {"labels", "tags"} <= set(responses) and "tags" not in corpus._data.responses:
        raise InputError(f"This needs tags beside the labels, and the data has none. {RESPONSES['tags'].remedy}")
    labels = corpus._data.responses.get("labels", ())
    has_labels, corpus = is_traced(labels) or bool(np.any(np.asarray(labels) >= 0)), with_seeded_classes(model, corpus)
    for response in responses:
        corpus = with_response(corpus, response)
    classes = corpus.classes if "labels" in responses else ()
    check_classes(model, classes)
    columns = _tag_columns(model, corpus) if "tags" in responses else []
    tag_names = tuple(corpus.tag_names[column] for column in columns)
    model = _with_topics(model, corpus, len(classes), len(columns))
    corpus, covariates = _with_own_objects(model, corpus, tag_names), corpus.covariates
    if covariates is not None and not covariate_methods(model):
        warn(f"No part of {type(model).__name__} reads the covariates. Give a part that does, or make them features.")
        covariates = None
    known = {response: corpus._data.responses[response] for response in responses}
    known |= {"tags": known["tags"][:, columns]} if columns else {}
    data = corpus._data.replace(
        features=feature_blocks(model, corpus),
        responses=known,
        covariates=covariates,
        num_classes=len(classes),
        placed=None,
        coverage=None if corpus._origin.coverage is None else np.float32(corpus._origin.coverage),
    )
    if not is_traced((data.views, known)):
        _check_values(data, len(corpus))
        for name, blocks in data.views.items():
            if getattr(model._emissions[name], "weighting", None) == "none":
                _warn_of_scale(blocks)
    segments = {name: blocks.vocabularies() for name, blocks in data.views.items()}
    program = read_program(
        with_placeholders(model._as_compiled()),
        segments,
        len(classes),
        0 if covariates is None else covariates.shape[1],
    )
    if program.recipe.refusal:
        raise InputError(program.recipe.refusal)
    program.leading_view.check_objects(len(corpus.object_names))
    _check_heads(program, data)
    program = dataclasses.replace(program, model=model.replace(places=_places(program, corpus))._as_compiled())
    # A prior per category has its own posterior over the labels.
    can_infer = any(view.has_summary for view in program.views.values()) and not model.prior.has_categories
    is_latent = bool(classes) and corpus._lacks_labels and model.latent_labels and can_infer
    if model.seed_words and not (can_infer and program.view().has_summary):
        raise InputError(f"{type(model).__name__} cannot use seed words on these tokens. Leave them out.")
    guidance = Guidance(seed_matrix(model, corpus), is_latent, has_labels, tuple(model._tied_views()))
    return Checked(program, with_places_for(program.model, data, corpus), classes, tag_names, guidance)


def refuse_renumbering(program: Program, what: str) -> None:
    for view in (view for view in program.views.values() if "document" in view.recipe.reads):
        raise InputError(
            f"{type(view.emission).__name__} reads tokens.document, and {what} number the documents anew. Give what it "
            "looks up as covariates."
        )
