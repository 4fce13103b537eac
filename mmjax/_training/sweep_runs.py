"""Runs and scores the members of a sweep: side by side on the cores, or as one vmapped fit."""

import dataclasses
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from mmjax._cores import in_this_context, memory_limit, resolve_devices
from mmjax._data.corpus import Corpus
from mmjax._fitted import stability
from mmjax._fitted.evaluation import headline_scores
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.perplexity import has_perplexity
from mmjax._fitted.topics import unused_topics
from mmjax._training.driver import drive
from mmjax._training.prepare import prepare
from mmjax.models import TopicModel

_MEMORY_FOR_MEMBERS = 2 * 2**30


class Member(NamedTuple):
    """One fit of a sweep."""

    model: TopicModel
    key_data: Any


def fit_member(train: Corpus, method: Any, iterations: int | None, member: Member) -> Fitted:
    """The ordinary fit, on one device."""
    plan = dataclasses.replace(
        prepare(member.model.replace(calibrate=False), train, method, iterations, devices=()), with_objects=None
    )
    return drive(plan, member.key_data)


class Outcome(NamedTuple):
    score: float
    status: int
    is_perplexity: bool
    coherence: float = np.nan
    top_words: list[list[Any]] | None = None


def outcome_of(held: Corpus, judges_topics: bool, fitted: Fitted) -> Outcome:
    """Bounds do not compare between priors or numbers of topics, so a model without heads has its perplexity."""
    is_perplexity = not fitted.model._responses() and has_perplexity(fitted._result.program.view())
    score = -np.log(fitted.perplexity(held)) if is_perplexity else np.mean(headline_scores(fitted, held))
    found = Outcome(float(score), int(fitted.status), is_perplexity)
    if not ((is_perplexity or judges_topics) and fitted._has_words):
        return found
    coherence = fitted.coherence(held, ranking="distinctive")[~unused_topics(fitted.view()._result)]
    lists = [words for words in fitted._words_shown(stability.WORDS) if words] or [[]]
    return found._replace(coherence=float(coherence.mean()) if len(coherence) else -1.0, top_words=lists)


def most_at_once(model: TopicModel, corpus: Corpus) -> int:
    """By a generous estimate: each fit's own copy of the counts, and some dozens of arrays of the loop's sizes."""
    views, outputs, topics = corpus._data.views, len(corpus.classes) + len(corpus.tag_names), model.num_topics
    per_document = topics * (len(corpus.classes) if model.prior.has_categories else 1) + outputs
    floats = 24 * (
        views.document.size * per_document + sum(own.num_words for _, own in views.items()) * (topics + outputs)
    )
    return max(
        1,
        min(_MEMORY_FOR_MEMBERS, memory_limit() // 4)
        // (4 * floats + 2 * sum(array.nbytes for array in jax.tree.leaves(views))),
    )


def fit_vectorised(
    run: Callable[[Member], Fitted], judge: Any, members: list[Member], size: int, advance: Any
) -> list[Any]:
    """Chunks of one size, so that they compile once."""
    outcomes: list[Any] = []
    for start in range(0, len(members), size):
        chunk = members[start : start + size]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *chunk, *chunk[-1:] * (size - len(chunk)))
        fits = jax.device_get(jax.vmap(run)(stacked))
        outcomes += [judge(jax.tree.map(operator.itemgetter(index), fits)) for index in range(len(chunk))]
        advance(len(chunk))
    return outcomes


def fit_side_by_side(
    run: Callable[[Member], Fitted], judge: Any, members: list[Member], size: int, advance: Any
) -> list[Any]:
    """Whole fits side by side use the cores better than each fit spread over them."""

    def counted(member: Member) -> Any:
        outcome = judge(run(member))
        advance(1)
        return outcome

    pool = ThreadPoolExecutor(min(size, len(resolve_devices(None) or [None])))
    try:
        return list(pool.map(in_this_context(counted), members))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
