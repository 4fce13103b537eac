"""The words that are shown for each topic, and the order in which topics are listed."""

import numpy as np
from jaxtyping import Bool, Float, Int

from mmjax._arguments import positive_integer
from mmjax._data.origin import Coding
from mmjax._data.views import ONLY
from mmjax._errors import InputError
from mmjax._fitted.filler import Filler, filler
from mmjax._fitted.topics import as_weighted, known_words, shows_words, topic_weights, word_probabilities
from mmjax.inference._predict import Result

Scores = Float[np.ndarray, "topics words"]

# A word is distinctive only of the topics where it scores highest: one in so many.
_TOPICS_FOR_EACH_USE = 5
# Two topics repeat each other if Bhattacharyya's coefficient of their commonest words is above this.
_OVERLAP_OF_REPEATS, _WORDS_TO_COMPARE = 0.99, 10_000
_CANDIDATES_PER_WORD, _LONGEST_LIST_TO_READ = 20, 100
# Filler decides if it is among so many words that say most for a class in all, and each use of it says at least this
# share of what the strongest of them does.
_WORDS_THAT_DECIDE, _LEAST_STRENGTH = 10, 0.5
# Far above any score, so that each step puts a kind of token behind all the better ones.
_STEP = 100.0
# In short texts most pairs of words have some filler, so even a good topic has over half.
_MOSTLY = 0.8


def _filler(result: Result, vocabulary: tuple[str, ...] | None) -> Filler:
    topics = word_probabilities(result)
    if not vocabulary:
        return Filler(*np.zeros((3, topics.shape[1]), bool))
    return filler(vocabulary[: topics.shape[1]], result.topic_sizes() @ topics)


def _deciding(
    result: Result, topics: Scores, scores: Scores, words: Int[np.ndarray, "filler"]
) -> Bool[np.ndarray, "topics words"]:
    """Where one of these words, such as "not", is among the main evidence for a topic's class, tag or target.

    A word gets one topic at most.
    """
    found = (topic_weights(result, response) for response in result.model._responses())
    decides, of_heads = np.zeros(scores.shape, bool), [weights for weights in found if weights is not None]
    if not of_heads or not len(words):
        return decides
    weights, sizes, best = np.concatenate(of_heads), result.topic_sizes(), scores[:, words].argmax(0)
    # A target's topic speaks for its high or its low values.
    weights = np.concatenate([weights, -weights]) if len(weights) == 1 else weights
    joint = topics * sizes[:, None]
    evidence = (weights - (weights @ sizes)[:, None]) @ joint * np.isfinite(scores).any(0)
    for output, row in enumerate(evidence):
        main = np.argsort(-row)[:_WORDS_THAT_DECIDE]
        strength = row / joint.sum(0)
        is_deciding = np.isin(words, main) & (strength[words] >= _LEAST_STRENGTH * strength[main].max())
        is_deciding &= weights.argmax(0)[best] == output
        decides[best[is_deciding], words[is_deciding]] = True
    return decides


def _document_shares(result: Result, topics: Scores) -> Scores:
    """Where every document has most words, or the model has not counted them, the topics themselves stand in."""
    weighting = result.preparation.main.weighting
    if ONLY not in result.document_shares or (weighting is not None and not weighting.is_tfidf):
        return topics
    return result.averaged(np.float64(result.document_shares[ONLY]).T).T + 1e-30


def _distinctiveness(result: Result, vocabulary: tuple[str, ...] | None) -> Scores:
    """Each word's term in the divergence of its topic from the mean topic. Filler and stems come last."""
    topics, (is_filler, is_fragment, is_word) = (
        as_weighted(result).astype(np.float64) + 1e-30,
        _filler(result, vocabulary),
    )
    # An unused topic is nearly flat, and would make every common word look distinctive of the others.
    shares = _document_shares(result, topics)
    scores = shares * np.log(shares / (result.topic_sizes() @ shares)) if len(shares) > 1 else shares
    most = max(len(topics) // _TOPICS_FOR_EACH_USE, 2)
    is_shared = scores < np.sort(scores, 0)[-min(most, len(topics))]
    scores = np.where(known_words(result), scores - 4 * _STEP * is_fragment, -np.inf)
    is_hidden = is_filler & ~_deciding(result, topics, scores, np.flatnonzero(is_filler & is_word))
    return scores - _STEP * is_shared - 2 * _STEP * is_hidden


def _without_repeats(ranked: list[int], count: int, coding: Coding) -> list[int]:
    """Those that repeat a word only fill the list up."""
    (words, encoder), shown = coding, ranked[:1]
    if words is None or encoder is None or count > _LONGEST_LIST_TO_READ:
        return ranked[:count]
    for word in ranked[1:]:
        if len(shown) < count and not any(encoder.repeats(words[word], words[other]) for other in shown):
            shown.append(word)
    return (shown + [word for word in ranked if word not in shown])[:count]


def top_word_ids(result: Result, count: int, ranking: str, coding: Coding) -> Int[np.ndarray, "topics count"]:
    if ranking not in ("plain", "distinctive"):
        raise InputError(f"ranking is {ranking!r}. Use 'plain' or 'distinctive'.")
    scores = word_probabilities(result) if ranking == "plain" else _distinctiveness(result, coding.vocabulary)
    num_known = int(np.sum(known_words(result)))
    count = min(positive_integer("count", count), num_known)
    ranked = np.argsort(-scores, axis=1, kind="stable")[:, : min(_CANDIDATES_PER_WORD * count, num_known)]
    return np.array([_without_repeats(row, count, coding) for row in ranked.tolist()])


def _are_repeats(topics: Scores) -> Bool[np.ndarray, "topics"]:
    """Whether an earlier topic has nearly the same words. A common word's vectors can draw several topics together."""
    roots = np.sqrt(topics[:, np.argsort(-topics.max(0))[:_WORDS_TO_COMPARE]])
    return np.tril(roots @ roots.T > _OVERLAP_OF_REPEATS, -1).any(1)


def are_listed_last(result: Result, vocabulary: tuple[str, ...] | None) -> Bool[np.ndarray, "topics"]:
    """Whether a topic repeats an earlier one, or is mostly filler and not among a head's main topics."""
    if not shows_words(result):
        return np.zeros(result.num_shown_topics, bool)
    topics, (is_filler, is_fragment, _) = as_weighted(result), _filler(result, vocabulary)
    is_mostly_filler = topics @ (is_filler & ~is_fragment) > _MOSTLY * (topics @ ~is_fragment)
    for response in result.model._responses():
        if (weights := topic_weights(result, response)) is not None:
            sizes = np.abs(weights).max(0)
            is_mostly_filler &= sizes <= np.quantile(sizes, 0.9)
    return is_mostly_filler | _are_repeats(topics)
