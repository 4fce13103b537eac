"""Ways to read and to judge the topics themselves, of a model with one view."""

import dataclasses
import unicodedata
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Float, Int

from mmjax._arguments import positive_integer
from mmjax._data.arrays import module_for
from mmjax._data.blocks import Blocks
from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.origin import Coding
from mmjax._data.packing import pack_counts
from mmjax._data.places import BY_PLACE
from mmjax._data.tokeniser import STEM_MARK, stop_lists
from mmjax._data.views import ONLY, Views
from mmjax._errors import InputError, missing_extra
from mmjax._fitted.inferring import measure_documents
from mmjax._fitted.inputs import covariates_for
from mmjax.inference._batch import Batch
from mmjax.inference._compiling import Stage
from mmjax.inference._display import display_of
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._reading.program import Program
from mmjax.inference._tokens import TokenKind
from mmjax.inference._tokens.words import WordKind
from mmjax.inference._tracing import Sites
from mmjax.models._parts import is_ours

_ENTRIES_AT_ONCE = 200_000
# A word is distinctive only of the topics where it scores highest: one in so many.
_TOPICS_FOR_EACH_USE = 5
# Bhattacharyya's coefficient.
_OVERLAP_OF_REPEATS, _WORDS_TO_COMPARE = 0.99, 10_000
_CANDIDATES_PER_WORD, _LONGEST_LIST_TO_READ = 20, 100

_topics = Stage(TokenKind.topics)


@Stage
def _topic_matrix(view: TokenKind, params: Sites, known: Bool[Array, "words"]) -> Array:
    return display_of(view).topic_matrix(params, known)


def topic_word(result: Result) -> Float[Array, "topics words"]:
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
    return _known(result) is not None


def word_probabilities(result: Result) -> Float[np.ndarray, "topics words"]:
    """β; for regions, the distribution over codewords."""
    if not shows_words(result):
        raise InputError("This needs words, and these topics are directions of vectors. Use explain or the report.")
    return np.asarray(topic_word(result))[:, -len(_known(result)) :]


def _known(result: Result) -> Any:
    return display_of(result.program.view()).shown_words(
        result.preparation.main.known_words, result.real_topics.get(ONLY)
    )


def _as_weighted(result: Result) -> Float[np.ndarray, "topics words"]:
    """Each topic's words as much as they count in the model."""
    is_weighted = result.preparation.main.weighting is not None
    return word_probabilities(dataclasses.replace(result, real_topics={}) if is_weighted else result)


def _distinctiveness(result: Result, vocabulary: tuple[str, ...] | None) -> Float[np.ndarray, "topics words"]:
    """Each word's term in the divergence of its topic from the mean topic. Stems come last, as they are no words."""
    topics = _as_weighted(result).astype(np.float64) + 1e-30
    # An unused topic is nearly flat, and would make every common word look distinctive of the others.
    sizes = np.maximum(result.topic_scaling.mean, 1e-6) ** (1 + result.model.refit)
    scores = topics * np.log(topics / np.average(topics, 0, sizes)) if len(topics) > 1 else topics
    most = max(len(topics) // _TOPICS_FOR_EACH_USE, 2)
    is_shared = scores < np.sort(scores, 0)[-min(most, len(topics))]
    is_stem = np.array([word.endswith(STEM_MARK) for word in vocabulary]) if vocabulary else False
    return np.where(_known(result), scores - 1e2 * is_shared - 1e3 * is_stem, -np.inf)


def unused_topics(result: Result) -> Bool[np.ndarray, "topics"]:
    return display_of(result.program.view()).unused(result.params, result.preparation.main.known_words)


def top_word_ids(result: Result, count: int, ranking: str, coding: Coding) -> Int[np.ndarray, "topics count"]:
    if ranking not in ("plain", "distinctive"):
        raise InputError(f"ranking is {ranking!r}. Use 'plain' or 'distinctive'.")
    scores = word_probabilities(result) if ranking == "plain" else _distinctiveness(result, coding.vocabulary)
    num_known = int(np.sum(_known(result)))
    count = min(positive_integer("count", count), num_known)
    ranked = np.argsort(-scores, axis=1, kind="stable")[:, : min(_CANDIDATES_PER_WORD * count, num_known)]
    return np.array([_without_repeats(row, count, coding) for row in ranked.tolist()])


def _without_repeats(ranked: list[int], count: int, coding: Coding) -> list[int]:
    """Those that repeat a word only fill the list up."""
    (words, encoder), shown = coding, ranked[:1]
    if words is None or encoder is None or count > _LONGEST_LIST_TO_READ:
        return ranked[:count]
    for word in ranked[1:]:
        if len(shown) < count and not any(encoder.repeats(words[word], words[other]) for other in shown):
            shown.append(word)
    return (shown + [word for word in ranked if word not in shown])[:count]


def likely_word_ids(result: Result, mixes: np.ndarray, count: int) -> list[list[int]]:
    topics, count = word_probabilities(result), positive_integer("count", count)
    known = np.flatnonzero(_known(result))
    topics = topics[:, known]
    return [known[np.argsort(-(mix @ topics), kind="stable")[:count]].tolist() for mix in mixes]


def typical_rows(mixes: np.ndarray, blocks: Blocks, count: int) -> Int[np.ndarray, "topics count"]:
    """The documents with the most of each topic. One of a few words is pure by chance, and so counts for less."""
    sizes = blocks.distinct_tokens()
    credit = sizes / (sizes + np.median(sizes) / 2 + 1e-9)
    return np.argsort(-(mixes * credit[:, None]).T, axis=1, kind="stable")[:, : positive_integer("count", count)]


def word_counts(blocks: Blocks, num_words: int) -> sp.csr_array:
    """Documents × the model's words, or codewords."""
    return with_columns(blocks.histogram().to_csr(), num_words)


def shown_counts(corpus: Corpus, vocabulary: tuple[str, ...] | None, num_words: int) -> sp.csr_array:
    """Documents × the words that the model shows. The words of vectors are numbered by each corpus for itself."""
    counts = corpus._data.blocks.spellings().to_csr()
    if vocabulary is None or corpus.vocabulary in (None, vocabulary):
        return with_columns(counts, num_words)
    entries, column = counts.tocoo(), {word: index for index, word in enumerate(vocabulary[:num_words])}
    words = np.array([column.get(word, num_words) for word in corpus.vocabulary or ()], int)[entries.col]
    return with_columns(sp.csr_array((entries.data, (entries.row, words)), (len(corpus), num_words + 1)), num_words)


def are_repeats(result: Result) -> Bool[np.ndarray, "topics"]:
    """Whether an earlier topic has nearly the same words. A common word's vectors can draw several topics together."""
    if not shows_words(result):
        return np.zeros(result.model.num_topics, bool)
    topics = _as_weighted(result)
    roots = np.sqrt(topics[:, np.argsort(-topics.max(0))[:_WORDS_TO_COMPARE]])
    return np.tril(roots @ roots.T > _OVERLAP_OF_REPEATS, -1).any(1)


def are_function_words(result: Result, vocabulary: tuple[str, ...] | None) -> Bool[np.ndarray, "topics"]:
    """Whether a topic is mostly punctuation and stop words, and not among a head's main topics.

    The stop list is that of the language which covers most.
    """
    if not (vocabulary and shows_words(result)):
        return np.zeros(result.model.num_topics, bool)
    topics = _as_weighted(result)[:, : len(vocabulary)]
    is_mark = np.array([all(unicodedata.category(each)[0] == "P" for each in word) for word in vocabulary])
    column, sums = {word: index for index, word in enumerate(vocabulary)}, topics.sum(0)
    lists = ([column[word] for word in own if word in column] for own in stop_lists())
    is_mark[max(lists, key=lambda columns: sums[columns].sum())] = True
    found = topics @ is_mark > 0.5
    for response in result.model._responses():
        if (weights := topic_weights(result, response)) is not None:
            sizes = np.abs(weights).max(0)
            found &= sizes <= np.quantile(sizes, 0.9)
    return found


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
    else:
        raise InputError("This prior has no correlations of its own. Give data, to correlate its topic mixes.")
    deviation = np.sqrt(covariance.diagonal()).clip(1e-12)
    return covariance / deviation / deviation[:, None]


def split_tokens(counts: sp.csr_array, seed: int) -> tuple[sp.csr_array, sp.csr_array]:
    """Sends each token to one half at random. What a fractional count has beyond whole tokens goes as one."""
    generator, whole = np.random.default_rng(seed), np.floor(counts.data)
    first, tokens = counts.copy(), generator.binomial(whole.astype(np.int64), 0.5)
    first.data = tokens + (counts.data - whole) * generator.integers(0, 2, counts.nnz)
    first.eliminate_zeros()
    return first, sp.csr_array(counts - first)


def perplexity_of(mixes: np.ndarray, topics: np.ndarray, counts: sp.csr_array) -> float:
    entries, total = counts.tocoo(), 0.0
    for start in range(0, entries.nnz, _ENTRIES_AT_ONCE):
        part = slice(start, start + _ENTRIES_AT_ONCE)
        probability = np.einsum("ek,ek->e", mixes[entries.row[part]], topics.T[entries.col[part]])
        total += entries.data[part] @ np.log(probability, dtype=np.float64)
    if not counts.sum():
        raise InputError("The documents have too few known words to hold any out. Give more or longer ones.")
    return float(np.exp(-total / counts.sum()))


def _mean_mix(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return {"mix": inferred.mix}


def has_perplexity(view: TokenKind) -> bool:
    return isinstance(view, WordKind) and not view.recipe.reads - {"counts"}


def completion_perplexity(result: Result, corpus: Corpus, seed: int) -> float:
    if not has_perplexity(result.program.view()):
        raise InputError(
            "Perplexity is defined for words whose topics are the same in every document, not for regions or vectors. "
            "Use score or evaluate."
        )
    known = np.asarray(result.preparation.main.known_words)
    seen, held_out = split_tokens(sp.csr_array(word_counts(corpus._data.blocks, len(known)) * known), seed)
    # The heads play no part, so their features need not be there.
    data = Data(Views({ONLY: pack_counts(seen)}), covariates=covariates_for(result, corpus.covariates))
    mixes = measure_documents(_mean_mix, result.on_real_words(), data, len(corpus), settled=True)["mix"]
    if corpus.weights is not None:
        held_out = sp.csr_array(held_out * np.asarray(corpus.weights)[:, None])
    return perplexity_of(mixes, word_probabilities(result), held_out)


def npmi(top_words: Int[np.ndarray, "topics count"], counts: sp.csr_array) -> Float[np.ndarray, "topics"]:
    """-1 for words that never meet, 0 for independent ones, 1 for words that only occur together."""
    occurs = (counts > 0).astype(np.float64).tocsc()
    first, second = np.triu_indices(top_words.shape[1], 1)
    if not len(first):
        raise InputError("Coherence compares pairs of words. Ask for at least two.")
    values = []
    for words in top_words:
        together = (occurs[:, words].T @ occurs[:, words]).toarray() / occurs.shape[0]
        joint, alone = together[first, second], together.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(joint / (alone[first] * alone[second])) / -np.log(joint)
        values.append(np.select([joint == 0, joint == 1], [-1.0, 1.0], pairs).mean())
    return np.array(values)


def ldavis(
    result: Result, vocabulary: tuple[str, ...] | None, corpus: Corpus, mixes: Any, options: dict[str, Any]
) -> Any:
    try:
        import pyLDAvis
    except ImportError:
        raise missing_extra("pyLDAvis", "ldavis") from None
    topics = word_probabilities(result).astype(np.float64)
    known = np.flatnonzero(_known(result))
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
        return mixes - mixes.mean(0)
    weights = result.heads[result.head_index(response)].get("weights")
    outputs = {"labels": result.num_classes, "tags": result.num_tags}.get(response, 1)
    if not isinstance(weights, dict) or np.shape(weights.get("topics", ()))[1:] != (outputs,):
        return None
    on_topics = np.asarray(weights["topics"]).T
    if result.place_scaling is not None:
        # A topic that grows everywhere grows in each place.
        by_place = np.reshape(weights[BY_PLACE], (-1, *on_topics.shape[::-1])).sum(0).T
        on_topics = on_topics + by_place * result.place_scaling.scale / result.topic_scaling.scale
    return on_topics - on_topics.mean(0) if response == "labels" else on_topics
