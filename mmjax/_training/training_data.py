"""From what a user gives to the arrays that a model trains on."""

from typing import Any, NamedTuple

import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.columns import as_frame, other_than_numbers
from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.labels import BACKGROUND, Label, positions
from mmjax._data.recoding import with_objects, with_outlined_tags, with_response
from mmjax._data.responses import RESPONSES
from mmjax._errors import InputError, warn
from mmjax._fitted.inputs import feature_blocks
from mmjax._io.locating import encoder_of, is_path, is_texts, locate
from mmjax._io.read import encode, learn_encoder
from mmjax._io.readers.count_files import CountFiles
from mmjax._training.checks import check_classes, check_is_model, check_values
from mmjax._training.seed_words import with_seeded_classes
from mmjax.inference._reading.sites import covariate_methods
from mmjax.models import TopicModel


class Outputs(NamedTuple):
    """What a model learns to predict. `has_labels` is false where the classes come from seed words alone."""

    classes: tuple[Label, ...]
    tag_names: tuple[Label, ...]
    has_labels: bool


def as_training_corpus(model: TopicModel, data: Any, like: Any = None) -> Corpus:
    check_is_model(model)
    frame = as_frame(data)
    if is_path(data) or (frame is not None and other_than_numbers(frame)):
        source = locate(data, like=like, purpose="training", response=next(iter(model._responses()), None))
        if isinstance(source, CountFiles) or like is not None:
            return encode(source, encoder_of(like))
        check_classes(model, source.responses().get("labels", ()))
        options = getattr(model.emission, "_reading", {}) if source.kind == "images" else {}
        return encode(source, learn_encoder(source, model.features, **options))
    if is_texts(data):
        return Corpus.from_texts(data)
    return data if isinstance(data, Corpus) else Corpus.from_counts(data)


def _frequent_tags(model: TopicModel, corpus: Corpus) -> tuple[Label, ...]:
    least = max(getattr(head, "min_count", 1) for head in model.heads if head.predicts == "tags")
    # An object that somebody outlined is kept, however rare.
    kept, counts = corpus._outlined * bool(model._tied_views()), zip(corpus.tag_names, corpus._tag_counts, strict=True)
    names = tuple(name for name, count in counts if count >= least or name in kept)
    if not names:
        raise InputError(f"No tag stands on {least} or more documents. Lower min_count, or annotate more.")
    return names


def with_masks_as_tags(model: TopicModel, corpus: Corpus) -> Corpus:
    """Where topics are tied to tags. Masks that share no name with the tags are taken to be of something else."""
    for name in (name for name in model._tied_views() if corpus._outlined):
        if corpus.tag_names and not set(corpus.object_names) & set(corpus.tag_names):
            warn("No object of the masks has the name of a tag, so the masks are not used. Name them in objects.txt.")
            return with_objects(corpus, ())
        corpus = with_outlined_tags(corpus, name)
    return corpus


def with_responses(model: TopicModel, corpus: Corpus) -> tuple[Corpus, Outputs]:
    """The corpus with each response that the model predicts, and with the classes that only seed words name."""
    responses, corpus = model._responses(), with_masks_as_tags(model, corpus)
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
    return corpus, Outputs(classes, _frequent_tags(model, corpus) if "tags" in responses else (), has_labels)


def _with_usable_objects(model: TopicModel, corpus: Corpus, tag_names: tuple[Label, ...]) -> Corpus:
    """Masks confine only the topics that are tied to tags, which number the objects as those."""
    masked = [name for name, blocks in corpus._data.views.items() if blocks.has_objects()]
    if not masked or not hasattr(model._emissions[masked[0]], "named"):
        return corpus
    return with_objects(corpus, (*tag_names, BACKGROUND) if masked[0] in model._tied_views() else ())


def training_data(model: TopicModel, corpus: Corpus, outputs: Outputs) -> Data:
    """Only what the model reads."""
    corpus, covariates = _with_usable_objects(model, corpus, outputs.tag_names), corpus.covariates
    if covariates is not None and not covariate_methods(model):
        warn(f"No part of {type(model).__name__} reads the covariates. Give a part that does, or make them features.")
        covariates = None
    responses = {response: corpus._data.responses[response] for response in model._responses()}
    if outputs.tag_names:
        responses["tags"] = responses["tags"][:, positions(outputs.tag_names, corpus.tag_names)]
    data = corpus._data.replace(
        features=feature_blocks(model, corpus),
        responses=responses,
        covariates=covariates,
        num_classes=len(outputs.classes),
        placed=None,
        coverage=None if corpus._origin.coverage is None else np.float32(corpus._origin.coverage),
    )
    if not is_traced((data.views, responses)):
        check_values(data, len(corpus))
    return data
