"""Checks that a corpus has what a model reads."""

from typing import Any

import numpy as np

from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._data.corpus import Corpus, Data
from mmjax._errors import InputError, warn
from mmjax.inference._predict import Result
from mmjax.models import Regions, TopicModel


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
    if isinstance(blocks, RegionBlocks) and blocks.segments != result.segments:
        raise InputError(f"The regions' vocabularies are {blocks.segments}, but the model has {result.segments}.")
    for name, block in features.items():
        if block.shape[1] != (width := result.preparation.features[name].mean.shape[-1]):
            raise InputError(f"The feature block '{name}' has {block.shape[1]} columns, but training had {width}.")
    return Data(blocks, features, covariates=covariates_for(result, corpus.covariates))
