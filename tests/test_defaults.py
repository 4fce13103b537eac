"""Weighted words, and the defaults that follow the data."""

import equinox as eqx
import jax
import numpy as np
import pytest
from numpyro import handlers

import mmjax
from mmjax import Corpus, MmjaxWarning
from mmjax import models as m
from mmjax._training.tuning import default_grid
from mmjax.estimators import MMLDAClassifier
from mmjax.inference import CoordinateAscent
from tests import made

pytestmark = pytest.mark.filterwarnings("ignore:Ignored")
X, Y = made.sparse_counts()
NEW, NEW_Y = made.sparse_counts(seed=1)
MODEL, TRAIN = mmjax.MMLDA(made.TOPICS), Corpus.from_counts(X, Y, layout="dense")


@pytest.fixture(scope="module")
def weighted():
    return mmjax.fit(MODEL, TRAIN)


def test_the_program_scales_each_words_site_by_its_weight(weighted):
    weights = np.sqrt(X) * (1 + np.log((1 + len(X)) / (1 + (X > 0).sum(0))))
    trace = handlers.trace(handlers.seed(mmjax.programs(weighted, TRAIN)[0], 0)).get_trace()
    np.testing.assert_allclose(trace["likelihood"]["scale"], 150 * weights / weights.sum(1, keepdims=True), rtol=1e-4)


def test_the_rules_are_recorded_and_depend_on_the_data(weighted, fitted, tmp_path):
    weighted.save(tmp_path / "m")
    chosen, length = mmjax.load(tmp_path / "m").chosen, X.sum(1).mean()
    assert chosen == weighted.chosen
    assert (chosen["weighting"], chosen["iterations"]) == ("tfidf", 8)
    shortness = min(130 / (X > 0).sum(1).mean(), 8)
    few = (5 / made.CLASSES) ** 2
    alpha, share = 0.3 * min(few * shortness**3.25, 8**3.25), 0.6 * shortness**0.3 * few
    smoothing = share * X.sum() / (made.TOPICS * X.any(0).sum())
    documented = {"alpha": alpha, "C": 0.1, "tau": 300 * length, "smoothing": smoothing}
    assert {name: chosen[name] for name in documented} == pytest.approx(documented, rel=1e-4)
    assert fitted.chosen.items() >= {"weighting": "length", "alpha": 0.5, "C": 1, "tau": 80, "iterations": 30}.items()
    assert "num_topics" not in chosen


def test_long_texts_take_fewer_steps_eagerly_and_under_jit():
    counts = long_texts()

    def steps(counts):
        method = mmjax.Trainer(MODEL, Corpus.from_counts(counts, Y))._plan.method
        return method.iterations, method.inner_steps, method.dual_steps

    assert steps(counts) == tuple(map(int, jax.jit(steps)(counts))) == (5, 2, 5)


def long_texts():
    words = np.random.default_rng(0).random((len(Y), 400)).argsort(1)[:, :80]
    return np.array([np.bincount(row, minlength=400) for row in words], float)


def test_tuning_on_text_tries_the_rules_and_flat_mixes_with_more_smoothing():
    corpus = Corpus.from_counts(long_texts(), Y)
    chosen = mmjax.Trainer(MODEL, corpus)._plan.chosen
    grids = default_grid(MODEL, corpus)
    found = np.array([[*grid["alpha"], *grid["smoothing"]] for grid in grids])
    np.testing.assert_allclose(found[:, 0], [chosen["alpha"], 16, 16], rtol=0.05)
    np.testing.assert_allclose(found[:, 1] / chosen["smoothing"], (found[:, 0] / chosen["alpha"]) ** 0.3, rtol=0.05)
    assert [grid.get("method") for grid in grids] == [None, None, ["end-to-end"]]
    assert not any("smoothing" in grid for grid in default_grid(MODEL.replace(smoothing=0.1), corpus))
    assert [sorted(grid) for grid in default_grid(MODEL, corpus, ["alpha", "method"])] == [["C", "tau"]]


def test_end_to_end_training_on_text_is_the_same_eagerly_and_under_jit():
    def topics(counts):
        return mmjax.fit(
            MODEL.replace(calibrate=False),
            Corpus.from_counts(counts, Y, layout="dense"),
            method="end-to-end",
            iterations=3,
        ).params["beta_0"]

    method = mmjax.Trainer(MODEL, TRAIN, "end-to-end")._plan.method
    assert (method.iterations, method.inference_steps) == (25, 2)
    np.testing.assert_allclose(topics(X), jax.jit(topics)(X.astype(float)), rtol=2e-3)


def test_repeated_words_take_fewer_steps_whatever_the_scale():
    counts = np.random.default_rng(0).poisson(100, (len(Y), 40))
    for scaled, alpha in ((counts, 2), (counts / counts.sum(1, keepdims=True), 0.5)):
        chosen = mmjax.Trainer(MODEL, Corpus.from_counts(scaled, Y))._plan.chosen
        assert (chosen["inner_steps"], chosen["C"], chosen["alpha"]) == (4, 2, pytest.approx(alpha, rel=0.01))


def test_given_values_stay_and_are_in_raw_tokens(weighted):
    given = {"alpha": 0.5, "C": 1.0, "tau": 77.0, "smoothing": 0.05}
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS, **given), TRAIN, iterations=3)
    found = fitted.model.prior.alpha, fitted.model.heads[0].C, fitted.tau, fitted.model.emission.smoothing
    np.testing.assert_array_equal(found, np.float32(list(given.values())))
    assert not fitted.chosen.keys() & {*given, "iterations"}
    assert len(fitted.history.bound) == 3
    # Ten times the tokens need ten times the pseudo-counts and τ for the same model.
    tenfold = mmjax.fit(
        fitted.model.replace(tau=770.0, smoothing=0.5), Corpus.from_counts(10 * X, Y, layout="dense"), iterations=3
    )
    np.testing.assert_allclose(
        tenfold.transform(NEW), mmjax.fit(fitted.model, TRAIN, iterations=3).transform(NEW), atol=1e-3
    )
    assert mmjax.fit(
        eqx.tree_at(lambda model: model.prior.alpha, MODEL, np.float32(0.7)), TRAIN
    ).model.prior.alpha == np.float32(0.7)


def test_the_rules_touch_no_part_or_method_that_the_user_made():
    own = mmjax.fit(mmjax.TopicModel(m.Dirichlet(made.TOPICS), m.Words(), [m.MulticlassHinge()]), TRAIN)
    papers = mmjax.fit(MODEL.replace(weighting="none"), TRAIN)
    np.testing.assert_allclose(own.topic_word, papers.topic_word, atol=1e-5)
    np.testing.assert_array_equal(own.topic_word, own.params["beta_0"])
    assert own.chosen == {"tau": pytest.approx(2 * X.sum(1).mean())}
    swapped = mmjax.fit(MODEL.replace(prior=m.Dirichlet(made.TOPICS)), TRAIN, method=CoordinateAscent(tolerance=0.0))
    assert (swapped.model.prior.alpha, len(swapped.history.bound)) == (0.5, 30)


def test_eager_jitted_dense_and_sparse_fits_agree(weighted):
    traced = jax.jit(lambda counts: mmjax.fit(MODEL, Corpus.from_counts(counts, Y)))(X)
    for other in (traced, mmjax.fit(MODEL, Corpus.from_counts(X, Y, layout="sparse"))):
        assert other.chosen == pytest.approx(weighted.chosen, abs=0.01)
        np.testing.assert_allclose(other.transform(NEW), weighted.transform(NEW), atol=5e-3)
        np.testing.assert_allclose(other.topic_word, weighted.topic_word, atol=1e-3)


def rescaled(counts, how):
    giant = np.r_[1e9 / counts[0].sum(), np.ones(len(counts) - 1)][:, None]
    return counts / counts.sum(1, keepdims=True) if how == "rows of 1" else counts * giant


@pytest.mark.parametrize("how", ["rows of 1", "a giant"])
@pytest.mark.parametrize("make", [made.counts, made.sparse_counts])
def test_scale_does_not_matter(make, how):
    (counts, labels), (new, new_labels) = make(), make(300, seed=1)
    test = Corpus.from_counts(new, layout="dense", **made.responses(new_labels))
    for model in (MODEL, mmjax.MMLDATags(made.TOPICS), mmjax.MedLDARegression(made.TOPICS)):
        plain, scaled = (
            mmjax.fit(model, Corpus.from_counts(each, layout="dense", **made.responses(labels)))
            for each in (counts, rescaled(counts, how))
        )
        assert scaled.score(test) > plain.score(test) - 0.05 > 0.4
        np.testing.assert_allclose(plain.transform(rescaled(new, how)), plain.transform(new), atol=2e-3)


def test_nor_does_it_in_a_stream_or_an_estimator():
    scaled = rescaled(X, "rows of 1")
    assert mmjax.fit_stream(MODEL, [Corpus.from_counts(scaled, Y)], epochs=3).score(NEW, NEW_Y) > 0.9
    classifier = MMLDAClassifier(made.TOPICS, random_state=0).fit(scaled, Y)
    assert classifier.model_.chosen["weighting"] == "tfidf"
    assert classifier.score(NEW, NEW_Y) > 0.9


def test_without_a_weighting_a_wrong_scale_gets_a_warning():
    counts, model = made.counts()[0], mmjax.LDA(made.TOPICS)
    for how, message in (("rows of 1", "rows sum to about 1,"), ("a giant", "100% of all tokens")):
        with pytest.warns(MmjaxWarning, match=f"{message}.*weighting='length'"):
            mmjax.fit(model, rescaled(counts, how), iterations=1)
    with pytest.warns(MmjaxWarning, match="trained on counts of about 40"):
        mmjax.fit(model, counts, iterations=1).transform(rescaled(counts, "rows of 1"))


def test_topics_perplexity_and_samples_are_of_the_real_words(weighted):
    # Word 0 is in every document, so that its weight is far below its share.
    share = X[:, 0].sum() / X.sum()
    assert weighted.params["beta_0"][:, 0].mean() < share / 3
    assert weighted.topic_word[:, 0].mean() == pytest.approx(share, rel=0.2)
    assert weighted.sample(100, 50).counts[:, [0]].sum() / 5000 == pytest.approx(share, rel=0.2)
    np.testing.assert_allclose(weighted.topic_word.sum(1), 1, rtol=1e-5)
    assert weighted.perplexity(NEW) == pytest.approx(mmjax.fit(mmjax.LDA(made.TOPICS), TRAIN).perplexity(NEW), rel=0.25)


def test_the_gradient_is_finite_at_a_count_of_zero(weighted):
    gradient = jax.grad(lambda counts: weighted.decision_function(counts)[:, 0].sum())(np.r_[NEW[:3], 0 * NEW[:1]])
    assert np.isfinite(gradient).all()
    assert np.abs(gradient).max() > 0.01


def test_many_classes_get_topics_enough(optimised):
    generator, labels = np.random.default_rng(0), np.arange(1800) % 300
    own = np.array([generator.choice(1000, 8, replace=False) for _ in range(300)])
    counts = np.array(
        [
            np.bincount(np.r_[generator.choice(own[y], 15), generator.integers(0, 1000, 10)], minlength=1000)
            for y in labels
        ]
    )
    train = Corpus.from_counts(counts[:1500], labels[:1500])
    fitted = mmjax.fit(mmjax.MMLDA(), train)
    assert (mmjax.MMLDA().num_topics, fitted.chosen["num_topics"]) == (40, 600)
    assert fitted.score(counts[1500:], labels[1500:]) > 0.95
    with pytest.warns(MmjaxWarning, match="40 topics can hardly tell 300 classes apart"):
        assert mmjax.Trainer(mmjax.MMLDA(40), train)._plan.model.num_topics == 40
