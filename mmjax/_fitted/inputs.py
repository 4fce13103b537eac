"""Checks that a corpus has what a model reads."""

import dataclasses
from typing import Any

import numpy as np

from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._data.corpus import Corpus, Data
from mmjax._data.digests import Digests, are_among, counted
from mmjax._errors import InputError, warn
from mmjax.inference._predict import Result
from mmjax.models import Regions, TopicModel
from mmjax.models._emissions import emits_vectors


def check_tokens(model: TopicModel, corpus: Corpus) -> None:
    has_regions = isinstance(corpus._data.blocks, RegionBlocks)
    if isinstance(model.emission, Regions) and not has_regions:
        raise InputError("This model needs regions. Read images with regions=True, or use Corpus.from_regions.")
    if has_regions and not isinstance(model.emission, Regions):
        raise InputError("This corpus holds regions. Use the emission Regions(), or read it without regions=True.")
    if emits_vectors(model.emission) and not corpus._data.blocks.holds_vectors():
        raise InputError("This model needs vectors. Read images with patches='dino', or use Corpus.from_vectors.")
    if corpus._data.blocks.holds_vectors() and not emits_vectors(model.emission):
        raise InputError("This corpus holds vectors. Use the emission Vectors(), or Regions with a concentration.")


def with_places_for(model: TopicModel, data: Data, corpus: Corpus) -> Data:
    if model.places == "none":
        return data
    if not corpus._data.has_places():
        raise InputError(
            f"The model sees its topics in {model.places}, and the data has no positions. Give photographs, or vectors "
            "with `positions=`; or fit with places='none'."
        )
    return dataclasses.replace(data, placed=corpus._data.placed)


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


def count_trained_on(corpus: Corpus, trained_on: Digests | None) -> int | None:
    """How many of the documents that are to be scored were trained on, if that is known. Warns of any."""
    digests = counted(corpus._data.digests, corpus.weights)
    if digests is None or trained_on is None:
        return None
    if count := int(are_among(digests, trained_on).sum()):
        warn(f"The model was trained on {count:,} of these {len(corpus):,} documents, which flatter its scores.")
    return count


def are_scaled_down(blocks: Blocks) -> bool:
    """Whether the documents have far fewer tokens than distinct words, as rows that sum to 1 do. On the host."""
    counts = np.asarray(blocks.counts)
    return bool(2 * counts.sum() < np.count_nonzero(counts))


def warn_of_scale(result: Result, blocks: Blocks, lengths: Any) -> None:
    trained = float(result.preparation.mean_length)
    if result.preparation.weighting is None and 5 * lengths.mean() < trained and are_scaled_down(blocks):
        warn(
            f"These rows sum to about {lengths.mean():.2g}, and the model was trained on counts of about "
            f"{trained:.3g} tokens, so the prior outweighs their words. Give counts, or fit with weighting='length'."
        )


def covariates_for(result: Result, covariates: Any) -> Any:
    width = result.recipe.num_covariates
    if width and (covariates is None or covariates.shape[1] != width):
        found = "none" if covariates is None else covariates.shape[1]
        raise InputError(f"The prior reads {width} covariates, and the data has {found}. Give them with `covariates=`.")
    return covariates if width else None


def inputs_for(result: Result, corpus: Corpus) -> Data:
    """What a fitted model reads of new documents."""
    check_tokens(result.model, corpus)
    blocks, features = corpus._data.blocks, feature_blocks(result.model, corpus)
    if not blocks.are_words and blocks.vocabularies() != result.segments:
        raise InputError(f"The tokens have the sizes {blocks.vocabularies()}, but the model has {result.segments}.")
    for name, block in features.items():
        if block.shape[1] != (width := result.preparation.features[name].mean.shape[-1]):
            raise InputError(f"The feature block '{name}' has {block.shape[1]} columns, but training had {width}.")
    data = Data(blocks, features, covariates=covariates_for(result, corpus.covariates))
    return with_places_for(result.model, data, corpus)
