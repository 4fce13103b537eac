"""The topics of a model with one view, as matrices: their words, their weights and how they go together."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float, Int

from mmjax._arguments import positive_integer
from mmjax._data.arrays import module_for
from mmjax._data.blocks import Blocks
from mmjax._data.places import BY_PLACE
from mmjax._data.views import ONLY
from mmjax._errors import InputError
from mmjax.inference._compiling import Stage
from mmjax.inference._display import display_of
from mmjax.inference._predict import Result
from mmjax.inference._reading.program import Program
from mmjax.inference._tokens import TokenKind
from mmjax.inference._tracing import Sites
from mmjax.models._parts import is_ours

_topics = Stage(TokenKind.topics)


@Stage
def _topic_matrix(view: TokenKind, params: Sites, known: Bool[Array, "words"]) -> Array:
    return display_of(view).topic_matrix(params, known)


def topic_word(result: Result) -> Float[Array, "topics words"]:
    if result.merged:
        return result.averaged(topic_word(result.unmerged()).T).T
    view = result.program.view()
    if ONLY in result.real_topics:
        return result.real_topics[ONLY]
    if view.recipe.closed_topics and is_ours(type(view)):
        # Our own parameters stand side by side, which needs no compiling.
        parts = [result.params[site] for site in view.recipe.params]
        return module_for(parts).concatenate(parts, -1)
    return _topic_matrix(view, result.params, result.preparation.main.known_words)


def are_identical(view: TokenKind, params: Sites) -> bool:
    size, topics = view.num_topics, jax.device_get(_topics(view, params))
    by_topic = [leaf for leaf in jax.tree.leaves(topics) if np.shape(leaf)[:1] == (size,)]
    return size > 1 and bool(by_topic) and all(np.allclose(leaf, leaf[0], 1e-3, 1e-12) for leaf in by_topic)


def shows_words(result: Result) -> bool:
    return known_words(result) is not None


def word_probabilities(result: Result) -> Float[np.ndarray, "topics words"]:
    """β; for regions, the distribution over codewords."""
    if not shows_words(result):
        raise InputError("This needs words, and these topics are directions of vectors. Use explain or the report.")
    return np.asarray(topic_word(result))[:, -len(known_words(result)) :]


def known_words(result: Result) -> Any:
    return display_of(result.program.view()).shown_words(
        result.preparation.main.known_words, result.real_topics.get(ONLY)
    )


def as_weighted(result: Result) -> Float[np.ndarray, "topics words"]:
    """Each topic's words as much as they count in the model."""
    is_weighted = result.preparation.main.weighting is not None
    return word_probabilities(dataclasses.replace(result, real_topics={}) if is_weighted else result)


def unused_topics(result: Result) -> Bool[np.ndarray, "topics"]:
    is_unused = display_of(result.program.view()).unused(result.params, result.preparation.main.known_words)
    return result.summed(~is_unused) == 0


def likely_word_ids(result: Result, mixes: np.ndarray, count: int) -> list[list[int]]:
    topics, count = word_probabilities(result), positive_integer("count", count)
    known = np.flatnonzero(known_words(result))
    topics = topics[:, known]
    return [known[np.argsort(-(mix @ topics), kind="stable")[:count]].tolist() for mix in mixes]


def typical_shares(mixes: np.ndarray, blocks: Blocks) -> Float[np.ndarray, "documents topics"]:
    """A document of a few words is pure by chance, and so its shares count for less."""
    sizes = blocks.distinct_tokens()
    return mixes * (sizes / (sizes + np.median(sizes) / 2 + 1e-9))[:, None]


def typical_rows(mixes: np.ndarray, blocks: Blocks, count: int) -> Int[np.ndarray, "topics count"]:
    return np.argsort(-typical_shares(mixes, blocks).T, axis=1, kind="stable")[:, : positive_integer("count", count)]


def word_counts(blocks: Blocks, num_words: int) -> sp.csr_array:
    """Documents × the model's words, or codewords."""
    return with_columns(blocks.histogram().to_csr(), num_words)


def with_columns(counts: sp.csr_array, num_words: int) -> sp.csr_array:
    counts = counts[:, :num_words]
    return sp.csr_array((counts.data, counts.indices, counts.indptr), shape=(counts.shape[0], num_words))


def correlations(result: Result, mixes: Any) -> Float[np.ndarray, "topics topics"]:
    if mixes is not None:
        covariance = np.atleast_2d(np.cov(np.asarray(mixes).T, ddof=0))
    elif {"mean", "covariance"} <= set(result.params):
        # Over all categories: the spread within them and that of their means.
        centred = result.params["mean"] - np.mean(result.params["mean"], 0)
        covariance = np.mean(result.params["covariance"], 0) + centred.T @ centred / len(centred)
        covariance = result.averaged(result.averaged(covariance).T)
    else:
        raise InputError("This prior has no correlations of its own. Give data, to correlate its topic mixes.")
    deviation = np.sqrt(covariance.diagonal()).clip(1e-12)
    return covariance / deviation / deviation[:, None]


@Stage
def _category_mixes(program: Program, params: Sites) -> Float[Array, "categories topics"]:
    """The centre of each category's prior, where any covariates are 0."""
    width = program.recipe.num_covariates
    centre = program.mix(params, jnp.zeros((1, width)) if width else None).centre[0]
    return jax.nn.softmax(centre) if program.recipe.mix == "normal" else centre / centre.sum(-1, keepdims=True)


def topic_weights(result: Result, response: str) -> Float[np.ndarray, "outputs topics"] | None:
    """How strongly each topic speaks for each class, tag or the target; None if the head does not say."""
    if response == "labels" and result.model.prior.has_categories:
        mixes = np.asarray(_category_mixes(result.program, result.params))
        return result.summed(mixes - mixes.mean(0))
    weights = result.heads[result.head_index(response)].get("weights")
    outputs = {"labels": result.num_classes, "tags": result.num_tags}.get(response, 1)
    if not isinstance(weights, dict) or np.shape(weights.get("topics", ()))[1:] != (outputs,):
        return None
    on_topics = np.asarray(weights["topics"]).T
    if result.place_scaling is not None:
        # A topic that grows everywhere grows in each place.
        by_place = np.reshape(weights[BY_PLACE], (-1, *on_topics.shape[::-1])).sum(0).T
        on_topics = on_topics + by_place * result.place_scaling.scale / result.topic_scaling.scale
    return result.averaged(on_topics - on_topics.mean(0) if response == "labels" else on_topics)
