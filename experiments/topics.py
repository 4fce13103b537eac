"""How readable and how steady the topics are, beside scikit-learn's NMF and tomotopy's LDA with as many topics.

Every list has ten words. Coherence is their pairs' mean NPMI, by documents of the training part. "Kept" is the share of
words that two seeds have in common once their topics are matched. Filler is the share of stop words, numbers and
punctuation. "Different" is the share of the listed words that are different. NMI compares each document's main topic
with labels that the model never saw.
"""

import functools
import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import scipy.sparse as sp
from scipy import optimize
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.preprocessing import normalize

import mmjax
from experiments import common, data_sets, sentences
from experiments.suite import MODELS
from mmjax._data.tokeniser import bare, is_fragment, stop_list
from mmjax._fitted.coherence import npmi

LONGER = ("newsgroups", "german-news", "r8", "reuters", "ag-news", "poliblog", "sotu")
SHORT = ("banking77", "clinc150", "reviews", "chinese-reviews", "sst5", "emobank", "banking77-10", "banking77-rare")
WITH_ENCODER = ("ag-news", "banking77", "reviews")
LANGUAGES = {"german-news": "de", "chinese-reviews": "zh"}
MEASURES = ("coherence", "kept", "filler", "different", "NMI")
_WORDS, _TOPICS_WITHOUT_LABELS, _GIBBS_SWEEPS = 10, 20, 300


class Found(NamedTuple):
    """One fit's lists of words, and each document's main topic if it saw no labels."""

    lists: list[list[str]]
    main_topics: Any = None


class Texts:
    """A set's tokens. The peers get its single words without filler, as their users would give them."""

    def __init__(self, name: str, part: data_sets.Part) -> None:
        self.part, self.corpus = part, part.corpus()
        self.stop_words = set(stop_list(LANGUAGES.get(name, "en")))
        # Every word that any model may list, however rare.
        every = part.corpus(min_df=1) if part.are_texts else self.corpus
        self.counts, self.column = every.counts, {word: index for index, word in enumerate(every.vocabulary or ())}
        words = np.array(self.corpus.vocabulary)
        is_plain = [" " not in word and not is_fragment(word) for word in words]
        is_kept = np.array(is_plain) & [not self.is_filler(word) for word in words]
        self.words, self.plain_counts = words[is_kept], sp.csr_matrix(self.corpus.counts[:, np.flatnonzero(is_kept)])

    def is_filler(self, token: str) -> bool:
        return all(word in self.stop_words or not any(map(str.isalpha, word)) for word in bare(token).split())

    def top(self, scores: np.ndarray) -> list[list[str]]:
        return self.words[np.argsort(-scores)[:, :_WORDS]].tolist()

    def coherence(self, lists: list[list[str]]) -> float:
        """A word that no text has meets no other."""
        counts = sp.hstack([self.counts, sp.csr_array((self.counts.shape[0], 1))], "csr")
        ids = [[self.column.get(word, len(self.column)) for word in words] for words in lists]
        return float(npmi(np.array(ids), counts).mean())


def kept(one: list[list[str]], other: list[list[str]]) -> float:
    shared = np.array([[len(set(first) & set(second)) for second in other] for first in one])
    return shared[optimize.linear_sum_assignment(-shared)].sum() / (_WORDS * max(shared.shape))


def measured(texts: Texts, fits: Sequence[Found]) -> dict[str, list[float]]:
    """Each measure for each seed, or for each pair of seeds."""
    words = [list(itertools.chain(*fit.lists)) for fit in fits]
    has_nmi = texts.part.response == "labels" and fits[0].main_topics is not None
    return {
        "coherence": [texts.coherence(fit.lists) for fit in fits],
        "kept": [kept(one.lists, other.lists) for one, other in itertools.combinations(fits, 2)],
        "filler": [float(np.mean(list(map(texts.is_filler, each)))) for each in words],
        "different": [len(set(each)) / len(each) for each in words],
        "NMI": [normalized_mutual_info_score(texts.part.truth.tolist(), fit.main_topics) for fit in fits if has_nmi],
    }


def ours(model: mmjax.TopicModel, corpus: mmjax.Corpus, seed: int, **options: Any) -> Found:
    fitted = mmjax.fit(model.replace(calibrate=False), corpus, seed, **options)
    lists = [words for words in fitted.top_words(_WORDS, "distinctive") if words]
    return Found(lists, None if model.heads else fitted.predict(corpus))


def nmf(texts: Texts, size: int, seed: int) -> Found:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = NMF(size, random_state=seed)
        mixes = model.fit_transform(TfidfTransformer(sublinear_tf=True).fit_transform(texts.plain_counts))
    return Found(texts.top(model.components_), (mixes * np.linalg.norm(model.components_, axis=1)).argmax(1))


def gibbs(texts: Texts, size: int, seed: int) -> Found:
    import tomotopy

    model, is_filled = tomotopy.LDAModel(k=size, seed=seed), texts.plain_counts.getnnz(1) > 0
    for row in texts.plain_counts[is_filled]:
        model.add_doc(np.repeat(texts.words[row.indices], row.data.astype(int)).tolist())
    model.train(_GIBBS_SWEEPS, workers=1)
    main = np.zeros(len(is_filled), int)
    main[is_filled] = [document.get_topic_dist().argmax() for document in model.docs]
    return Found([[word for word, _ in model.get_topic_words(topic, _WORDS)] for topic in range(size)], main)


def k_means(pooling: sentences.Pooling, texts: Texts, size: int, seed: int) -> Found:
    """On sentence vectors, with each cluster's words by class-based TF-IDF, as BERTopic lists them."""
    vectors = normalize([pooling.seen[text][2] for text in texts.part.documents])
    clusters = KMeans(size, random_state=seed).fit_predict(vectors)
    counts = (texts.plain_counts.T @ np.eye(size)[clusters]).T
    return Found(texts.top(normalize(counts, "l1") * np.log(1 + counts.sum(1).mean() / counts.sum(0))), clusters)


def rows_for(name: str, texts: Texts, encoder: bool, seeds: int, out: Path) -> dict[str, dict[str, list[float]]]:
    pooling = sentences.Pooling(sentences.ENCODERS[name]) if encoder else None
    corpus = texts.part.corpus(encoder=pooling) if pooling else texts.corpus
    supervised = MODELS[texts.part.response]()
    size = mmjax.Trainer(supervised, corpus)._plan.model.num_topics
    peers: dict[str, Any] = {"k-means": functools.partial(k_means, pooling)} if pooling else {"NMF": nmf}
    rows = {}
    for title, model, count in (("MMLDA", supervised, size), ("LDA", mmjax.LDA(), _TOPICS_WITHOUT_LABELS)):
        fits = [ours(model.replace(num_topics=count), corpus, seed) for seed in range(seeds)]
        listed = "".join(", ".join(words) + "\n" for words in fits[0].lists)
        (out / f"lists-{name}{'-encoder' * encoder}-{title}.txt").write_text(listed, "utf-8")
        rows[title] = measured(texts, fits)
        # NMF takes minutes with hundreds of topics, and on texts of a few words its coherence would say nothing.
        beside = peers if encoder or title == "LDA" or name in LONGER else {}
        for peer, fit in (beside | ({"tomotopy": gibbs} if title == "LDA" and not encoder else {})).items():
            found = common.cached(
                out / f"topics-{name}-{peer}-{count}-{seeds}.json",
                lambda fit=fit, count=count: measured(texts, [fit(texts, count, seed) for seed in range(seeds)]),  # type: ignore[misc]
            )
            rows[f"{peer}, as {title}"] = found | ({"NMI": []} if title == "MMLDA" else {})
    return rows


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", help="Names with commas between. Default: all.")
@click.option("--encoder", is_flag=True, help="On a pretrained encoder, beside k-means on its sentence vectors.")
@common.seeds_option(3)
@common.out_option
def main(data: Path, sets: str | None, encoder: bool, seeds: int, out: Path) -> None:
    common.start()
    out.mkdir(parents=True, exist_ok=True)
    names = sets.split(",") if sets else WITH_ENCODER if encoder else LONGER + SHORT
    by_set = {
        name: rows_for(name, Texts(name, data_sets.parts(data, name, True)[0]), encoder, seeds, out) for name in names
    }
    means, coherences = common.Results(), common.Results()
    for group, kind in (("Longer texts", LONGER), ("Short texts", SHORT)):
        members = [by_set[name] for name in names if name in kind]
        for title, measure in itertools.product(members[0] if members else (), MEASURES):
            found = [rows[title][measure] for rows in members if rows[title][measure]]
            means.values[f"{group}: {title}"][measure] += np.mean(found, 0).tolist() if found else []
    for name, rows in by_set.items():
        for title, row in rows.items():
            coherences.values[name][title] = row["coherence"]
    means.print("Means over the sets, × 100")
    coherences.print("Coherence × 100")


if __name__ == "__main__":
    main()
