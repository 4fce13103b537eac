"""The start from clusters, the words that are shown, stability and merged topics."""

import csv
import io
import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from sklearn.metrics import adjusted_rand_score

import mmjax
from mmjax import Corpus, InputError, plots
from mmjax._fitted.filler import filler
from mmjax._fitted.stability import matched, shared_words
from mmjax.inference._groups import Groups
from mmjax.inference._start.subspace import coordinates
from mmjax.inference._summaries import summaries_of
from tests import loop, made

THEMES = {
    "football": "goal striker league referee keeper penalty stadium coach derby tackle midfield offside",
    "tennis": "serve volley racket deuce baseline backhand umpire lob rally tiebreak forehand slice",
    "oil": "barrel crude pipeline refinery drilling petrol tanker cartel rig diesel offshore wells",
    "banks": "loan deposit mortgage interest lender credit savings branch overdraft teller bond equity",
}
FILLER = ["the", "of", "and", "to", "in", "was", "it's", "12", "!"]


def articles(size=240, seed=0):
    generator, theme = np.random.default_rng(seed), np.arange(size) % 4
    words = [each.split() for each in THEMES.values()]
    drawn = ([*generator.choice(words[own], 5), *generator.choice(FILLER, 9)] for own in theme)
    return [" ".join(generator.permutation(each)) for each in drawn], theme


TEXTS, THEME = articles()
CORPUS = Corpus.from_texts(TEXTS, np.where(THEME < 2, "sport", "money"))


@pytest.fixture(scope="module")
def lda():
    return mmjax.fit(mmjax.LDA(4), CORPUS)


@pytest.fixture(scope="module")
def classifier():
    return mmjax.fit(mmjax.MMLDA(4), CORPUS)


def test_the_coordinates_have_the_cosines_of_an_svd():
    task = loop.run(mmjax.LDA(4), Corpus.from_texts(TEXTS, ngrams=1), 0)[0]

    @jax.jit
    def found(task, key):
        (own,) = summaries_of(task.batch, task.totals).values()
        return own.dot(np.eye(len(own.mean))), coordinates([own], 3, task.batch, key)

    rows = loop.in_order(task, found(task, jax.random.key(0))[0])
    theirs = rows @ scipy.linalg.svd(rows)[2][:3].T
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    # With no spare dimensions, how near five rounds come depends on the start. From most they come close.
    starts = (loop.in_order(task, found(task, jax.random.key(seed))[1]) for seed in range(20))
    errors = [np.abs(points @ points.T - theirs @ theirs.T).max() for points in starts]
    assert min(errors) < 0.05
    assert np.median(errors) < 0.15


def test_a_class_gets_topics_by_the_root_of_its_size():
    labels = np.repeat([0, 1, 2], [64, 16, 1])
    task = loop.run(mmjax.MMLDA(made.TOPICS), Corpus.from_counts(made.counts(81)[0], labels), 0)[0]
    assert np.bincount(jax.jit(lambda batch: Groups.of(batch, 13).of_topics)(task.batch)).tolist() == [8, 4, 1]


def test_every_key_finds_the_themes_with_and_without_labels(lda, classifier):
    for fitted in (lda, classifier):
        for other in (fitted, *(mmjax.fit(type(fitted.model)(4), CORPUS, key) for key in (1, 2))):
            assert adjusted_rand_score(THEME, other.transform(CORPUS).argmax(1)) > 0.9


def test_filler_stays_in_the_model_and_out_of_the_lists(lda):
    assert set(FILLER) <= set(lda.vocabulary)
    assert all(set(words) & set(FILLER) for words in lda.top_words(10))
    themes = [set(words.split()) for words in THEMES.values()]
    assert all(any(set(" ".join(words).split()) <= own for own in themes) for words in lda.top_words(8, "distinctive"))


@pytest.mark.parametrize(
    ("vocabulary", "expected"),
    [
        ("the|of|war|die|new york|thousands of|it's|7|x", "war|die|new york"),
        ("der|und|war|die|the|wien", "the|wien"),
        ("le|de|guerre|war|eau", "guerre|war|eau"),
        ("goal|hat|war|die|man|oil", "goal|hat|war|die|man|oil"),
    ],
)
def test_the_language_is_told_from_the_commonest_words(vocabulary, expected):
    words = tuple(vocabulary.split("|"))
    frequencies = np.where(np.arange(len(words)) < 2, 1, 0.01) * np.where(np.array(words) == "hat", 0.01, 1)
    assert [word for word, is_filler in zip(words, filler(words, frequencies)[0], strict=True) if not is_filler] == (
        expected.split("|")
    )


def test_not_is_shown_where_it_decides():
    is_denied = np.arange(len(TEXTS)) // 4 % 2 == 1
    texts = [f"{text} not" if denied else text for text, denied in zip(TEXTS, is_denied, strict=True)]
    fitted = mmjax.fit(mmjax.MMLDA(8), Corpus.from_texts(texts, np.where(is_denied, "no", "yes"), ngrams=1))
    lists = fitted.top_words(8, "distinctive")
    (topic,) = (topic for topic, words in enumerate(lists) if "not" in words)
    assert fitted.classes[fitted.topic_weights()[:, topic].argmax()] == "no"
    assert not set(FILLER) & {word for words in lists for word in words}


def test_stability_tells_themes_from_noise(lda):
    assert matched(shared_words([["a", "b"], ["c", "d"]], [["c", "e"], ["b", "a"]])).tolist() == [1, 0.5]
    generator, words = np.random.default_rng(0), [f"w{a}{b}" for a in "abcdefghijkl" for b in "mnopqrstuvwxyz"]
    noise = Corpus.from_texts([" ".join(generator.choice(words, 14)) for _ in TEXTS], ngrams=1)
    assert lda.stability(CORPUS, 2).min() > 0.7 > 0.6 > mmjax.fit(mmjax.LDA(4), noise).stability(noise, 2).mean()


def test_topics_without_words_are_compared_by_their_documents():
    corpus = made.vectors()
    # Patches start from random tokens, so only about half of the pairs of fits share a topic exactly.
    found = np.array([mmjax.fit(mmjax.LDA(3), corpus, seed).stability(corpus, 1, seed) for seed in range(8)])
    assert (found.shape, found.max() > 0.9) == ((8, 3), True)


def test_merged_topics_are_one_in_all_that_is_shown(classifier, tmp_path):
    merged = classifier.with_names({1: "one", 2: "two"}).merged([3, 1], name="both")
    merged.save(tmp_path / "m")
    merged, mixes = mmjax.load(tmp_path / "m"), classifier.transform(CORPUS)
    assert (merged.num_topics, merged.topic_names) == (3, (None, "both", "two"))
    np.testing.assert_allclose(merged.transform(CORPUS), mixes[:, :3] + np.outer(mixes[:, 3], [0, 1, 0]), atol=1e-6)
    np.testing.assert_array_equal(merged.decision_function(CORPUS), classifier.decision_function(CORPUS))
    assert merged.perplexity(CORPUS) == classifier.perplexity(CORPUS)
    np.testing.assert_allclose(merged.topic_word.sum(1), 1, rtol=1e-5)
    apart, together = classifier.top_words(12, "distinctive"), set(merged.top_words(24, "distinctive")[1])
    assert all(len(together & set(apart[topic])) >= 8 for topic in (1, 3))
    shown = merged.topic_weights().T, merged.coherence(CORPUS), merged.typical_documents(CORPUS), merged.topic_order()
    assert [*map(len, shown), len(merged.topic_correlations(CORPUS))] == [3] * 5
    for one, other in zip(merged.explain(TEXTS[:4]), classifier.explain(TEXTS[:4]), strict=True):
        assert one.topics[1] == pytest.approx(other.topics[[1, 3]].sum(), abs=1e-5)
        assert [word.topic for word in one.words] == [{3: 1}.get(word.topic, word.topic) for word in other.words]
    assert "1 both" in [label.get_text() for label in plots.topic_weights(merged).axes[0].get_xticklabels()]
    assert merged.merged([1, 2]).topic_names == (None, "both + two")


@pytest.mark.parametrize(("topics", "reason"), [([1], "at least two"), ([1, 1], "at least two"), ([0, 4], "0 to 3")])
def test_a_wrong_merge_is_refused(lda, topics, reason):
    with pytest.raises(InputError, match=reason):
        lda.merged(topics)


def test_a_sweep_over_topics_shows_their_quality_and_prefers_fewer_within_the_spread():
    swept = mmjax.sweep(mmjax.MMLDA(), CORPUS, {"num_topics": [8, 4]}, folds=2, refit=False)
    assert (swept.best_setting, len(swept.ties)) == ({"num_topics": 4}, 2)
    assert list(swept.table[1]) == ["num_topics", "score", "spread", "status", "coherence", "stability"]
    assert swept.table[1]["stability"] > 0.7


def test_from_unlabelled_texts_to_named_topics_on_the_command_line(cli):
    pd.DataFrame({"text": TEXTS}).to_csv("t.csv", index=False)
    refusal = cli("fit", "t.csv", "--out", "m", code=2).stderr
    assert ("--model lda" in refusal, "--seed-words" in refusal) == (True, True)
    cli("fit", "t.csv", "--model", "lda", "--topics", 4, "--out", "m")
    assert "from 0 to 3" in cli("name", "m", "--merge", "1,9", code=2).stderr
    cli("name", "m", "--merge", "0,1=first", "--merge", "2,3", "--topic", "3=last")
    assert cli("transform", "m", "t.csv").stdout.splitlines()[0] == "input,topic_0_first,topic_1_last"
    rows = list(csv.DictReader(io.StringIO(cli("predict", "m", "t.csv").stdout)))
    assert {(row["topic"], row["topic_name"]) for row in rows} == {("0", "first"), ("1", "last")}
    listed = json.loads(cli("topics", "m", "--data", "t.csv", "--stability", "--json").stdout)
    assert [(row["stability"] > 0.7, row["typical"][0] in TEXTS) for row in listed] == [(True, True)] * 2
    assert f"> {listed[0]['typical'][0]}" in cli("topics", "m", "--data", "t.csv").stdout
    cli("report", "m", "t.csv", "--out", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert ("How good the topics are" in page, page.count("· coherence")) == (True, 2)
