"""Held-out perplexity from a topic matrix alone, by the same code for every library."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

import mmjax
from experiments.benchmarks.contenders import ALPHA, TOPICS, scored_rows
from experiments.common import matrices
from mmjax._fitted.perplexity import perplexity_of, split_tokens

_FOLD_IN_STEPS = 40


class Scorer:
    """Half of each test document's words estimate its mix by EM with a pseudo-count; the other half are scored."""

    def __init__(self, train: mmjax.Corpus, test: mmjax.Corpus) -> None:
        known, counts = matrices(train, test)
        self.words = np.flatnonzero(known.sum(0))
        self.seen, self.hidden = split_tokens(sp.csr_array(counts[scored_rows(len(test))][:, self.words]), 0)

    def __call__(self, topics: Any) -> float:
        topics = np.asarray(topics, np.float32)[:, self.words] + 1e-12
        topics /= topics.sum(1, keepdims=True)
        entries, ratio = self.seen.tocoo(), self.seen.astype(np.float32)
        mixes, gathered = np.ones((self.seen.shape[0], len(topics)), np.float32), topics.T[entries.col]
        for _ in range(_FOLD_IN_STEPS):
            ratio.data = np.float32(entries.data / np.einsum("ek,ek->e", mixes[entries.row], gathered))
            mixes = ALPHA + mixes * (ratio @ topics.T)
        return perplexity_of(mixes / mixes.sum(1, keepdims=True), topics, self.hidden)


def our_models(train: mmjax.Corpus) -> Iterator[tuple[str, Any]]:
    """At their defaults, but for collapsed inference, which takes the α of the samplers that it resembles."""
    yield "mmjax LDA", mmjax.fit(mmjax.LDA(TOPICS, weighting="none"), train).topic_word
    yield (
        "mmjax LDA, collapsed",
        mmjax.fit(mmjax.LDA(TOPICS, alpha=ALPHA, weighting="none"), train, method="collapsed").topic_word,
    )
    yield "mmjax CTM", mmjax.fit(mmjax.CTM(TOPICS, weighting="none"), train).topic_word
