"""A model as pyLDAvis takes it."""

from typing import Any

import numpy as np

from mmjax._data.corpus import Corpus
from mmjax._errors import missing_extra
from mmjax._fitted.coherence import shown_counts
from mmjax._fitted.topics import known_words, word_probabilities
from mmjax.inference._predict import Result


def ldavis(
    result: Result, vocabulary: tuple[str, ...] | None, corpus: Corpus, mixes: Any, options: dict[str, Any]
) -> Any:
    try:
        import pyLDAvis
    except ImportError:
        raise missing_extra("pyLDAvis", "ldavis") from None
    topics = word_probabilities(result).astype(np.float64)
    known = np.flatnonzero(known_words(result))
    counts, topics = shown_counts(corpus, vocabulary, topics.shape[1])[:, known], topics[:, known]
    words = [vocabulary[word] if vocabulary else str(word) for word in known]
    topics /= topics.sum(1, keepdims=True)
    # Topics keep their order, so that its topic 1 is our topic 0. From NumPy 2.5, its own layout is complex.
    return pyLDAvis.prepare(
        topics,
        mixes,
        counts.sum(1),
        words,
        counts.sum(0),
        **{"sort_topics": False, "n_jobs": 1, "mds": lambda rows: np.real(pyLDAvis.js_PCoA(rows))} | options,
    )
