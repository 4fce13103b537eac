"""Calibrated probabilities."""

import pickle
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import optimize, special

import mmjax
from mmjax import Corpus, InputError
from mmjax.estimators import MMLDAClassifier
from mmjax.inference._batch import arrange
from mmjax.inference._heads.calibration import best_sharpness
from tests import made

FIRST = Path(__file__).parent / "fixtures" / "v1"


@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_the_factor_is_that_of_the_highest_likelihood(scale):
    generator = np.random.default_rng(0)
    logits = 3 * generator.normal(size=(2048, 5))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    batch = arrange(Corpus.from_counts(np.ones((2048, 1)), labels, layout="dense")._data)
    best = optimize.minimize_scalar(
        lambda factor: -special.log_softmax(factor * logits, 1)[np.arange(2048), labels].sum()
    )
    assert scale * jax.jit(best_sharpness)(scale * logits, labels, batch) == pytest.approx(best.x, rel=0.01)


def test_topics_that_memorise_noise_are_not_sure_of_it():
    generator = np.random.default_rng(0)
    counts, labels = generator.poisson(0.01, (1200, 2000)), generator.integers(0, 2, 1200)
    fitted = mmjax.fit(mmjax.MMLDA(4), Corpus.from_counts(counts[:600], labels[:600]))
    assert fitted.score(counts[:600], labels[:600]) > 0.9
    assert fitted.predict_proba(counts[600:]).max(1).mean() < 0.65


def test_probabilities_of_classes_and_tags(fitted, corpus, tmp_path):
    fitted.save(tmp_path / "m")
    test = made.corpus(900, 1)
    found = mmjax.load(tmp_path / "m").predict_proba(test)
    np.testing.assert_allclose(found.sum(1), 1)
    assert found.argmax(1).tolist() == fitted.predict(test).tolist()
    assert found.max(1).mean() == pytest.approx(fitted.score(test), abs=0.08)
    tagger = mmjax.fit(mmjax.MMLDATags(made.TOPICS), corpus)
    np.testing.assert_allclose(tagger.predict_proba(test).mean(0), 1 / 3, atol=0.06)
    traced = fitted._probabilities("labels")
    np.testing.assert_allclose(jax.jit(traced)(fitted.decision_function(test)), found, atol=1e-5)


def test_a_model_without_calibration_says_how_to_get_it(corpus):
    with pytest.raises(InputError, match="Fit it again"):
        mmjax.load(FIRST / "mmlda.mmjax").predict_proba(corpus)
    assert not hasattr(pickle.loads((FIRST / "classifier.pickle").read_bytes()), "predict_proba")
    assert hasattr(MMLDAClassifier(), "predict_proba")
    assert not hasattr(MMLDAClassifier(calibrate=False), "predict_proba")
