"""Calibrated probabilities."""

import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import mmjax
from mmjax import Corpus, InputError
from mmjax.estimators import MMLDAClassifier
from mmjax.inference._batch import arrange
from mmjax.inference._heads.calibration import fit_temperature, growth, tempered, towards_shares
from tests import made

FIRST = Path(__file__).parent / "fixtures" / "v1"


@pytest.mark.parametrize(("scale", "classes", "power"), [(0.01, 5, 0.8), (1, 5, 0), (300, 5, 0.3), (1, 2, 0.3)])
def test_the_factor_and_power_are_those_of_the_highest_likelihood(scale, classes, power):
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(4096, classes)) * generator.lognormal(0, 0.5, (4096, 1))

    def logits(factor, power):
        return factor * scores / scores.std(1, keepdims=True) ** power

    labels = (logits(3, power) + generator.gumbel(size=scores.shape)).argmax(1)

    def loss(x):
        sureness = special.softmax(logits(*x), 1).max(1).clip(0, 1 - 1e-12)
        return -np.log(np.where(scores.argmax(1) == labels, sureness, 1 - sureness)).sum()

    best = optimize.minimize(loss, [1, 0], bounds=[(0, 9), (0, 0.5)])
    batch = arrange(Corpus.from_counts(np.ones((4096, 1)), labels, layout="dense")._data)
    found = tempered(scale * scores, *map(float, jax.jit(fit_temperature)(scale * scores, batch, np.ones(4096, bool))))
    np.testing.assert_allclose(special.softmax(found, 1), special.softmax(logits(*best.x), 1), atol=0.01)


@pytest.mark.parametrize(("before", "after", "times"), [(1, 1.25, 1.25), (3, 2.4, 0.8), (0, 0, 1), (0, 1, 2)])
def test_growth_is_the_ratio_of_the_labelled_documents_spreads(before, after, times):
    scores, labels = np.random.default_rng(0).normal(size=(64, 3)), [0, 1, 2, None] * 16
    batch = arrange(Corpus.from_counts(np.ones((64, 1)), labels, layout="dense")._data)
    grown = np.where(np.asarray(batch.labels)[:, None] < 0, 9 * scores, after * scores)
    assert growth(before * scores, grown, batch) == pytest.approx(times)


@pytest.mark.parametrize("seed", range(3))
def test_four_texts_give_no_certainty(seed):
    texts = ["cats purr", "dogs bark", "cars brake", "vans park"]
    fitted = mmjax.fit(mmjax.MMLDA(4), Corpus.from_texts(texts, [0, 0, 1, 1]), seed)
    assert fitted.predict_proba(texts).max() < 0.99


def test_equal_scores_are_equally_probable():
    np.testing.assert_array_equal(tempered(np.full((1, 4), 0.25, np.float32), 5, 0.9), 0)


@pytest.mark.filterwarnings("ignore:Ignored")
@pytest.mark.parametrize("way", ["coordinate", "collapsed", "end-to-end", "stream"])
def test_topics_that_memorise_noise_are_not_sure_of_it(way):
    generator = np.random.default_rng(0)
    counts, labels = generator.poisson(0.01, (1200, 2000)), generator.integers(0, 2, 1200)
    train, model = Corpus.from_counts(counts[:600], labels[:600]), mmjax.MMLDA(4)
    fitted = mmjax.fit_stream(model, [train], epochs=2) if way == "stream" else mmjax.fit(model, train, method=way)
    # Over keys this runs from 0.55 to 0.66.
    assert fitted.predict_proba(counts[600:]).max(1).mean() < 0.7


@pytest.mark.filterwarnings("ignore:Ignored|.*no known words")
def test_little_known_evidence_gives_the_classes_shares():
    texts = ["cats purr and nap", "dogs bark and nap", "cats and dogs nap", "vans park on roads"] * 30
    fitted = mmjax.fit(
        mmjax.MMLDA(4), Corpus.from_texts([f"{text} {i}" for i, text in enumerate(texts)], [0, 0, 0, 1] * 30)
    )
    strange = " ".join(f"x{i}" for i in range(12))
    new = ["cats purr and nap", f"cats {strange}", f"vans park {strange}", ""]
    found = fitted.predict_proba(new)
    assert found[0, 0] > 0.95
    # The rare class, where it is predicted, stays just ahead.
    np.testing.assert_allclose(found[1:3, 0], [0.75, 0.5], atol=0.03)
    assert found.argmax(1).tolist() == fitted.predict(new).tolist()
    counts = fitted._corpus(new[:1]).counts.toarray()
    diluted = np.c_[counts, [60 * counts.sum()]]
    np.testing.assert_allclose(fitted.predict_proba(diluted), [[0.75, 0.25]], atol=0.01)
    np.testing.assert_allclose(jax.jit(fitted.predict_proba)(diluted), [[0.75, 0.25]], atol=0.01)


@given(st.integers(0, 2**32 - 1), st.integers(2, 6), st.floats(0, 2))
def test_moving_towards_the_shares_keeps_the_best_class_first(seed, classes, coverage):
    shares, *rows = np.random.default_rng(seed).dirichlet(np.full(classes, 0.5), 9)
    found = towards_shares(np.array(rows), shares, np.full(8, coverage))
    assert found.argmax(1).tolist() == np.argmax(rows, 1).tolist()
    np.testing.assert_allclose(found.sum(1), 1)
    assert coverage < 0.8 or np.allclose(found, rows)


def test_probabilities_of_classes_and_tags(fitted, corpus, tmp_path):
    fitted.save(tmp_path / "m")
    test = made.corpus(900, 1)
    found = mmjax.load(tmp_path / "m").predict_proba(test)
    np.testing.assert_allclose(found.sum(1), 1)
    assert found.argmax(1).tolist() == fitted.predict(test).tolist()
    assert found.max(1).mean() == pytest.approx(fitted.score(test), abs=0.08)
    tagger = mmjax.fit(mmjax.MMLDATags(made.TOPICS), corpus)
    np.testing.assert_allclose(tagger.predict_proba(test).mean(0), 1 / 3, atol=0.06)
    traced = fitted._probabilities("labels", test)
    np.testing.assert_allclose(jax.jit(traced)(fitted.decision_function(test)), found, atol=1e-5)


def test_a_model_without_calibration_says_how_to_get_it(corpus):
    with pytest.raises(InputError, match="Fit it again"):
        mmjax.load(FIRST / "mmlda.mmjax").predict_proba(corpus)
    assert not hasattr(pickle.loads((FIRST / "classifier.pickle").read_bytes()), "predict_proba")
    assert hasattr(MMLDAClassifier(), "predict_proba")
    assert not hasattr(MMLDAClassifier(calibrate=False), "predict_proba")
