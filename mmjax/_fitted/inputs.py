"""Checks that a corpus has what a model reads."""

from typing import Any

import numpy as np

from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.digests import Digests, are_among, counted
from mmjax._data.places import num_areas
from mmjax._data.views import main_view
from mmjax._errors import InputError, warn
from mmjax.inference._predict import Result
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.models import TopicModel
from mmjax.models._parts import keyword


def check_tokens(model: TopicModel, corpus: Corpus, may_lack: bool = False) -> None:
    emissions, views = model._emissions, corpus._data.views.blocks
    if not views.keys() <= emissions.keys() or (not may_lack and len(views) < len(emissions)):
        theirs, ours = (", ".join(names) or "no named ones" for names in (views, emissions))
        raise InputError(
            f"The corpus has the views {theirs}, and the model {ours}. Join corpora with Corpus.join, and give the "
            "model a mapping with an emission for each."
        )
    for name, blocks in views.items():
        if (emission := emissions[name])._kind != blocks.kind:
            raise InputError(
                f"This model needs {emission._kind}, and {f'the view {name}' if name else 'this corpus'} holds "
                f"{blocks.kind}. {emission._remedy} Or use another emission."
            )


def with_places_for(model: TopicModel, data: Data, corpus: Corpus) -> Data:
    if not num_areas(model.places):
        return data
    if not corpus._data.has_places():
        raise InputError(
            f"The model sees its topics in {model.places}, and the data has no positions. Give photographs, or vectors "
            "with `positions=`; or fit with places='none'."
        )
    return data.replace(placed=corpus._data.placed)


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


def count_trained_on(corpus: Corpus, trained_on: Digests | None, is_scored: Any = True) -> int | None:
    """How many of the documents that are to be scored were trained on, if that is known. Warns of any."""
    digests = counted(corpus._data.digests, corpus.weights)
    if digests is None or trained_on is None:
        return None
    if count := int((are_among(digests, trained_on) & is_scored).sum()):
        warn(f"The model was trained on {count:,} of the scored documents, which flatter its scores.")
    return count


def are_scaled_down(blocks: Blocks) -> bool:
    """Whether the documents have far fewer tokens than distinct words, as rows that sum to 1 do. On the host."""
    counts = np.asarray(blocks.counts)
    return bool(2 * counts.sum() < np.count_nonzero(counts))


def warn_of_scale(view: ViewPreparation, blocks: Blocks, lengths: Any) -> None:
    trained = float(view.mean_length)
    if view.weighting is None and 5 * lengths.mean() < trained and are_scaled_down(blocks):
        warn(
            f"These rows sum to about {lengths.mean():.2g}, and the model was trained on counts of about "
            f"{trained:.3g} tokens, so the prior outweighs their words. Give counts, or fit with weighting='length'."
        )


def covariates_for(result: Result, covariates: Any) -> Any:
    width = result.recipe.num_covariates
    if width and (covariates is None or covariates.shape[1] != width):
        found = "none" if covariates is None else covariates.shape[1]
        raise InputError(
            f"The model reads {width} covariates, and the data has {found}. Give them with `covariates=`, "
            "or for a count file as a table with --columns."
        )
    return covariates if width else None


def inputs_for(result: Result, corpus: Corpus) -> Data:
    """What a fitted model reads of new documents."""
    check_tokens(result.model, corpus, may_lack=True)
    views, features, main = (
        corpus._data.views,
        feature_blocks(result.model, corpus),
        main_view(result.preparation.views),
    )
    if main not in views.blocks and (result.preparation.idf is not None or keyword(result.model.prior.guide, "counts")):
        raise InputError(f"The model reads the counts of the view {main} themselves, so it cannot be missing. Give it.")
    for name, blocks in views.items():
        # A word's id tells whether training saw it. Other tokens must have the sizes that it had.
        if blocks.with_words(sum(wanted := result.recipe.view(name).segments)).vocabularies() != wanted:
            raise InputError(f"The tokens have the sizes {blocks.vocabularies()}, but the model has {wanted}.")
    for name, block in features.items():
        if block.shape[1] != (width := result.preparation.features[name].mean.shape[-1]):
            raise InputError(f"The feature block '{name}' has {block.shape[1]} columns, but training had {width}.")
    data = Data(
        views.map(lambda blocks: blocks.for_inference()), features, covariates=covariates_for(result, corpus.covariates)
    )
    return with_places_for(result.model, data, corpus)
