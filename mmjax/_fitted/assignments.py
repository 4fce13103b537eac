"""Each token's assignment φ to the topics, for a model and a corpus of one view."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from jaxtyping import Array, Float

from mmjax._data.arrays import pad_axis, standard_size
from mmjax._data.blocks import Blocks, RegionBlocks
from mmjax._data.corpus import Corpus
from mmjax._data.vectors import Bag, VectorBlocks
from mmjax._fitted.annotation import region_latents
from mmjax._fitted.inferring import measure_documents
from mmjax._fitted.inputs import inputs_for
from mmjax._fitted.topics import as_weighted
from mmjax.inference._batch import Batch
from mmjax.inference._compiling import Stage
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._reading.program import Program
from mmjax.inference._tracing import Sites

Phi = Float[np.ndarray, "tokens topics"]


def _mixes(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return {"log_mix": inferred.log_mix, "topics": inferred.topics}


@Stage
def _likelihoods(program: Program, params: Sites, block: VectorBlocks) -> Array:
    updates: Any = program.view().updates(params)
    return updates.log_likelihood(block)[0]


def token_likelihoods(result: Result, bag: Bag) -> Float[np.ndarray, "tokens topics"]:
    """Each token's log likelihood under each topic, up to a constant.

    A `result` without heads shares its compiled code with others.
    """
    size, dimensions = bag.vectors.shape
    vectors: Any = pad_axis(np.asarray(bag.vectors), standard_size(max(size, 64)))[None]
    one: Any = np.zeros(1, np.int32)
    counts: Any = np.ones(vectors.shape[:2], np.float32)
    covariates: Any = np.zeros((1, result.recipe.num_covariates), np.float32)
    block = VectorBlocks(
        one, counts, dimensions, one, vectors, None, None, 0, result.preparation.main.centre, covariates=covariates
    )
    return np.asarray(_likelihoods(result.program, result.params, block))[:size]


def of_vectors(
    result: Result, corpus: Corpus, rows: Any = None, settled: bool = False
) -> Iterator[tuple[Bag, Phi, Float[np.ndarray, "topics"]]]:
    """For these documents or all: the bag, its φ and its z̄."""
    plain, rows = result.without_heads(), range(len(corpus)) if rows is None else rows
    inferred = measure_documents(_mixes, plain, inputs_for(plain, corpus), len(corpus), settled)
    blocks: Any = corpus._data.blocks
    for row, bag in zip(rows, blocks.bags(rows), strict=True):
        logs = token_likelihoods(plain, bag)
        yield (
            bag,
            scipy.special.softmax(logs + inferred["log_mix"][row], 1) if len(logs) else logs,
            inferred["topics"][row],
        )


@functools.singledispatch
def _by_token(blocks: Blocks, result: Result, corpus: Corpus) -> list[Phi]:
    """Of words. One that training never saw has no topic."""
    plain, counts = result.without_heads(), corpus.counts
    log_mix = measure_documents(_mixes, plain, inputs_for(plain, corpus), len(corpus), True)["log_mix"]
    topics = as_weighted(result.unmerged()) * np.asarray(result.preparation.main.known_words)
    table = pad_axis(topics.T, max(counts.shape[1], topics.shape[1]))
    counts.sort_indices()
    joint = (
        table[words] * scipy.special.softmax(np.float64(own))
        for words, own in zip(np.split(counts.indices, counts.indptr[1:-1]), log_mix, strict=True)
    )
    return [(each / (each.sum(1, keepdims=True) + 1e-300)).astype(np.float32) for each in joint]


@_by_token.register
def _(blocks: VectorBlocks, result: Result, corpus: Corpus) -> list[Phi]:
    return [phi for _, phi, _ in of_vectors(result, corpus, settled=True)]


@_by_token.register
def _(blocks: RegionBlocks, result: Result, corpus: Corpus) -> list[Phi]:
    latents, occupied = region_latents(result, corpus)
    return np.split(np.exp(latents.log_phi), occupied.sum(1).cumsum()[:-1])


def assignments(result: Result, corpus: Corpus) -> list[Phi]:
    return list(map(result.summed, _by_token(corpus._data.blocks, result, corpus)))
