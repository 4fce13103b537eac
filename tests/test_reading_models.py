"""Metrics, perplexity, coherence, explanations and sweeps."""

import itertools
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics as theirs

import mmjax
from mmjax import metrics
from mmjax._data.splits import held_out
from mmjax._fitted.perplexity import split_tokens
from tests import made


@given(st.integers(0, 2**32 - 1))
def test_metrics_are_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    truth, predicted = np.r_[0:4, generator.integers(0, 4, 20)], generator.integers(0, 4, 24)
    assert metrics.accuracy(truth, predicted) == theirs.accuracy_score(truth, predicted)
    np.testing.assert_array_equal(
        metrics.confusion_matrix(truth, predicted, 4), theirs.confusion_matrix(truth, predicted)
    )
    np.testing.assert_allclose(
        metrics.per_class_accuracy(truth, predicted, 4), theirs.recall_score(truth, predicted, average=None)
    )
    assert metrics.r2(truth, predicted) == pytest.approx(theirs.r2_score(truth, predicted))
    tags, scores = np.vstack([np.ones(8, bool), generator.random((15, 8)) < 0.3]), generator.normal(size=(16, 8))
    assert metrics.micro_f1(tags, scores > 0) == pytest.approx(theirs.f1_score(tags, scores > 0, average="micro"))
    assert metrics.macro_f1(tags, scores > 0) == pytest.approx(theirs.f1_score(tags, scores > 0, average="macro"))
    best = scores >= np.sort(scores)[:, [-5]]
    assert metrics.top_k_f1(tags, scores) == pytest.approx(theirs.f1_score(tags, best, average="micro"))


def test_perplexity_completes_documents(fitted):
    test, beta = made.corpus(seed=1), np.float64(fitted.topic_word)
    seen, hidden = (part.toarray() for part in split_tokens(test.counts, 0))
    np.testing.assert_array_equal(seen + hidden, test.counts.toarray())
    gamma = np.ones((90, made.TOPICS))
    for _ in range(30):
        e = np.exp(special.digamma(gamma))
        gamma = fitted.model.prior.alpha + e * (seen / (e @ beta) @ beta.T)
    expected = np.exp(-(hidden * np.log(gamma / gamma.sum(1, keepdims=True) @ beta)).sum() / hidden.sum())
    assert fitted.perplexity(test) == pytest.approx(expected, rel=2e-3)


def test_coherence_is_mean_npmi(fitted, corpus):
    occurs = corpus.counts.toarray() > 0

    def npmi(a, b):
        joint = (occurs[:, a] & occurs[:, b]).mean()
        return np.log(joint / occurs[:, a].mean() / occurs[:, b].mean()) / -np.log(joint)

    expected = [np.mean([npmi(*pair) for pair in itertools.combinations(words, 2)]) for words in fitted.top_words(3)]
    np.testing.assert_allclose(fitted.coherence(corpus, 3), expected, atol=1e-9)
    np.testing.assert_allclose(fitted.topic_correlations(corpus), np.corrcoef(fitted.transform(corpus).T), atol=1e-5)


def test_explanation_credits_the_block_that_decided():
    labels = np.random.default_rng(0).integers(0, 3, 90)
    corpus = mmjax.Corpus.from_counts(made.counts()[0], labels, features={"gist": np.eye(3)[labels]})
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus)
    ranked = np.sort(fitted.decision_function(corpus))
    for why, label, margin in zip(fitted.explain(corpus), labels, ranked[:, -1] - ranked[:, -2], strict=True):
        assert why.prediction == label
        assert why.shares["gist"] > 0.85
        assert why.margin == pytest.approx(margin, abs=1e-4) == sum(why.blocks.values())
        assert why.topics.sum() == pytest.approx(why.blocks["topics"], abs=1e-4)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="pyLDAvis needs gensim, which does not build there")
def test_pyldavis_takes_the_model(fitted, corpus):
    plan = fitted.to_ldavis(corpus)
    np.testing.assert_allclose(plan.topic_coordinates["Freq"], 100 * fitted.transform(corpus).mean(0), rtol=1e-3)


@pytest.mark.parametrize("vectorise", [False, True])
def test_sweep_compiles_once_and_scores_as_separate_fits_do(corpus, compiled, vectorise):
    valid, model, key = made.corpus(seed=1), mmjax.MMLDA(made.TOPICS), jax.random.key(3)
    grid = {"C": [1e-3, 1.0, 10.0], "tau": [0.0, 50.0]}
    mmjax.fit(model.replace(tau=1.0), corpus, iterations=1)
    compiled.clear()
    swept = mmjax.sweep(model, corpus, grid, validation=valid, key=key, iterations=4, vectorise=vectorise, chunk_size=4)
    # Fits side by side run the code of a single fit.
    assert compiled.count("run") == vectorise
    for row in swept.table:
        single = mmjax.fit(model.replace(C=row["C"], tau=row["tau"]), corpus, key, iterations=4)
        assert row["score"] == pytest.approx(single.score(valid), abs=0.012)
    assert swept.best_setting == swept.settings[swept.scores.argmax()]
    assert np.float32(swept.best_setting["C"]) == swept.best.model.heads[0].C
    assert len(swept.plot().axes) == 2


def test_a_fold_is_the_fit_that_it_stands_for():
    counts, labels = made.counts()
    corpus = mmjax.Corpus.from_counts(counts * np.where(np.arange(90) % 7, 1, 40)[:, None], targets=labels)
    models = [
        mmjax.MedLDARegression(made.TOPICS, features="words"),
        mmjax.MedLDARegression(made.TOPICS, features="words", C=0.01),
    ]
    swept = mmjax.sweep(models, corpus, folds=3, key=5, refit=False)
    assert swept.settings == [{"model": 0}, {"model": 1}]
    for model, scores in zip(models, swept.scores, strict=True):
        alone = [mmjax.fit(model, corpus[~held], 5).score(corpus[held]) for held in held_out([None] * 90, 3, [0, 5])]
        np.testing.assert_allclose(scores, alone, rtol=1e-6)
    with pytest.raises(mmjax.InputError, match="predict the same"):
        mmjax.sweep([models[0], mmjax.LDA()], corpus)


def test_folds_do_not_see_the_labels_that_they_are_scored_on():
    generator = np.random.default_rng(0)
    noise = mmjax.Corpus.from_counts(generator.poisson(0.3, (90, 300)), generator.integers(0, 3, 90))
    swept = mmjax.sweep(mmjax.MMLDA(features="words"), noise, {"num_topics": [3, 6]}, folds=3, seeds=2)
    assert swept.scores.shape == (2, 6)
    assert swept.scores.mean() < 0.48 < 0.9 < swept.best.score(noise)


@given(st.lists(st.integers(0, 3), min_size=20, max_size=60), st.integers(2, 5))
def test_folds_are_a_stratified_partition(labels, folds):
    labels = np.array(labels)
    masks, sizes = held_out(labels, folds, 0), np.bincount(labels)
    np.testing.assert_array_equal(masks.sum(0), sizes[labels] > 1)
    assert all(np.ptp(masks[:, labels == label].sum(1)) <= 1 for label in set(labels))
