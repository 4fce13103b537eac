"""Held-out perplexity from a topic matrix alone, by the same code for every library."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp

import mmjax
from experiments.benchmarks.contenders import ALPHA, SMOOTHING, TOPICS, scored_rows
from experiments.common import matrices, timed
from mmjax._cores import resolve_devices
from mmjax._plan import make_plan
from mmjax._topics import perplexity_of, split_tokens
from mmjax.inference import CoordinateAscent, _devices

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
        entries, ratio, mixes = (
            self.seen.tocoo(),
            self.seen.astype(np.float32),
            np.ones((self.seen.shape[0], len(topics)), np.float32),
        )
        gathered = topics.T[entries.col]
        for _ in range(_FOLD_IN_STEPS):
            ratio.data = np.float32(entries.data / np.einsum("ek,ek->e", mixes[entries.row], gathered))
            mixes = ALPHA + mixes * (ratio @ topics.T)
        return perplexity_of(mixes / mixes.sum(1, keepdims=True), topics, self.hidden)


def our_models(train: mmjax.Corpus) -> Iterator[tuple[str, Any]]:
    lda = mmjax.LDA(TOPICS, alpha=ALPHA, smoothing=SMOOTHING)
    yield "mmjax LDA", mmjax.fit(lda, train, iterations=100).topic_word
    yield "mmjax LDA, collapsed", mmjax.fit(lda, train, method="collapsed", iterations=100).topic_word
    yield "mmjax CTM", mmjax.fit(mmjax.CTM(TOPICS, smoothing=SMOOTHING), train, iterations=100).topic_word


def ctm_seconds_to(target: float, train: mmjax.Corpus, scorer: Scorer) -> float:
    """The time, once compiled, of the shortest CTM fit that reaches a perplexity; infinite if none does."""
    method, plan = CoordinateAscent(iterations=100), make_plan(mmjax.CTM(TOPICS, smoothing=SMOOTHING), train)

    def fit(iterations: int) -> Any:
        devices = resolve_devices(None)
        task, state = _devices.init(plan.model, method, plan.data, jax.random.key(0), devices)
        return np.asarray(_devices.run(task, method, state, iterations, devices).shared.params["beta_0"])

    fit(1)
    for iterations in (1, 2, 3, 5, 8, 12, 20, 30, 50, 100):
        topics, seconds = timed(functools.partial(fit, iterations))
        if scorer(topics) <= target:
            return seconds
    return np.inf
