"""Weighted words, and the rows of defaults."""

import re
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from numpyro import handlers

import mmjax
from mmjax import Corpus, MmjaxWarning
from mmjax import models as m
from mmjax._cli.options import MODELS
from mmjax._training.resolve import resolve
from mmjax._training.tuning import default_grid
from mmjax.estimators import MMLDAClassifier
from mmjax.inference import CoordinateAscent, _stages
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


def documented(row):
    """The entries of a row of the manual's table, as text by name."""
    page = (Path(__file__).parents[1] / "docs" / "models.md").read_text("utf-8")
    header, _, *rows = re.search(r"\n\| Tokens \|.*?\n\n", page, re.S)[0].strip().splitlines()
    names, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in (header, *rows))
    assert [each[0] for each in rows] == list(ROWS)
    entries = dict(zip(names, next(each for each in rows if each[0] == row), strict=True))
    others = dict(re.findall(r"`(\w+)` ([\d.]+(?: [LW])?)", f"`{entries.pop('Others')}"))
    return {name: text for name, text in entries.items() if name != "Tokens" and text} | others


ROWS = {
    "Sparse words": lambda: (MODEL, TRAIN),
    "Sparse words, plain LDA": lambda: (mmjax.LDA(made.TOPICS), TRAIN),
    "Dense words": lambda: (MODEL, made.corpus()),
    "Word vectors": lambda: (MODEL, Corpus.from_texts(*made.themed(), encoder=made.spelt)),
    "Other vectors": lambda: (MODEL, made.vectors()),
    "Regions": lambda: (mmjax.Scene(4), made.regions()),
}


@pytest.mark.parametrize("row", ROWS)
def test_every_entry_of_the_table_of_defaults(row, tmp_path):
    model, corpus = ROWS[row]()
    fitted = mmjax.fit(model, corpus)
    fitted.save(tmp_path / "m")
    assert mmjax.load(tmp_path / "m").chosen == fitted.chosen
    length = np.asarray(corpus._data.blocks.lengths()).sum() / len(corpus)
    units = {"L": length, "W": X.sum() / (made.TOPICS * X.any(0).sum())}
    parts = (fitted.model.prior, fitted.model.emission, *fitted.model.heads)
    entries = documented(row)
    assert len(entries) >= 6
    for name, text in entries.items():
        found = next((getattr(part, name) for part in parts if hasattr(part, name)), fitted.chosen.get(name))
        values = [float(each.split()[0]) * units.get(each[-1], 1) for each in text.split(" or ")]
        assert any(found == pytest.approx(value, rel=1e-3) for value in values), (name, found, text)


def test_neither_texts_nor_a_few_universal_words_are_dense():
    def weighting(corpus):
        return bool(mmjax.Trainer(MODEL, corpus)._plan.task.leading_preparation.is_tfidf)

    assert weighting(Corpus.from_counts(np.c_[X, np.ones((len(X), 12))], Y))
    assert weighting(texts := Corpus.from_texts(["a b c", "a b d"] * 5, [0, 1] * 5))
    assert not weighting(Corpus.from_counts(texts.counts, texts.labels))


def test_leaving_out_equals_an_m_step_without_the_document():
    weights = np.r_[2.0, np.ones(len(X) - 1)]
    counts = np.r_[X[:-1], X[1:2]]
    trainer = mmjax.Trainer(MODEL, Corpus.from_counts(counts, np.r_[Y[:-1], Y[1]], weights=weights, layout="sparse"))
    task, before = trainer._plan.task, trainer.step(trainer.init())[0]
    state, order = trainer.step(before)[0], np.argsort(task.batch.index)[-len(X) :]
    found = _stages.label_free(task, trainer._plan.method, state)[0][order]
    words, known = task.batch.blocks.to_csr().toarray(), np.asarray(task.preparation.main.known_words)
    phi = np.float64(state.local.kept[order]) * np.float64(before.shared.params["beta_0"]).T
    parts = (weights[:, None] * words)[..., None] * phi / phi.sum(-1, keepdims=True)
    for row, twins in ((0, [0]), (1, [1, len(X) - 1]), (2, [2])):
        own = parts[twins].sum(0)
        beta = (
            parts.sum(0) - own * (1 - own.sum(0) / parts.sum((0, 1))) + task.model.emission.smoothing * known[:, None]
        )
        beta = beta / beta.sum(0) + 1e-30
        expected = words[row] @ (beta / beta.sum(1, keepdims=True)) / words[row].sum()
        np.testing.assert_allclose(found[row], expected, atol=2e-4)


def test_the_fit_chooses_C_unless_it_is_given():
    generator = np.random.default_rng(0)
    noise = generator.normal(size=(len(X), 80))
    blank = np.tile(X[:1], (len(X), 1)) + np.eye(*X.shape)
    model = MODEL.replace(tau=0.0, calibrate=False)

    def chosen(features):
        return mmjax.fit(model, Corpus.from_counts(blank, Y, features=features)).model.heads[0].C

    assert chosen(noise[:, :43]) == 0.5
    assert jax.vmap(chosen)(np.stack([noise[:, :43], np.c_[noise[:, :40], Y[:, None] == range(3)]])).tolist() == [
        0.5,
        4,
    ]
    assert "C" not in mmjax.fit(model.replace(C=1.0), TRAIN).chosen


def test_the_mean_prediction_of_a_skewed_target_is_its_mean():
    targets = np.exp(Y + 1.5 * np.random.default_rng(0).normal(size=len(Y)))
    fitted = mmjax.fit(mmjax.MedLDARegression(made.TOPICS), Corpus.from_counts(made.counts()[0], targets=targets))
    assert np.median(targets) < 0.5 * targets.mean()
    assert fitted.predict(made.counts(900, 1)[0]).mean() == pytest.approx(targets.mean(), rel=0.1)


def test_tuning_leaves_C_to_the_fit_and_given_values_alone():
    grids = default_grid(MODEL, TRAIN)
    assert [sorted(grid) for grid in grids] == [["smoothing", "tau"], ["method", "tau"]]
    assert [sorted(grid) for grid in default_grid(MODEL.replace(smoothing=0.1), TRAIN, ["alpha", "method"])] == [
        ["tau"]
    ]


def test_a_sweep_ranks_models_without_heads_by_held_out_perplexity():
    held = Corpus.from_counts(NEW)
    for vectorise in (False, True):
        swept = mmjax.sweep(mmjax.LDA(made.TOPICS), X, {"alpha": [0.1, 30]}, validation=held, vectorise=vectorise)
        best = min(swept.table, key=lambda row: row["perplexity"])
        assert swept.best_setting == {"alpha": best["alpha"]}
        assert best["perplexity"] == pytest.approx(swept.best.perplexity(held), rel=0.01)
        assert -1 < best["coherence"] < 1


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
        eqx.tree_at(lambda model: model.prior.alpha, MODEL, np.float32(0.7), is_leaf=lambda x: x is None), TRAIN
    ).model.prior.alpha == np.float32(0.7)


COMPOSITIONS = {
    "LDA": lambda K: m.TopicModel(m.Dirichlet(K)),
    "STM": lambda size: m.TopicModel(m.CovariateNormal(size)),
    "CTM": lambda K: m.TopicModel(m.LogisticNormal(K)),
    "MMLDA": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.MulticlassHinge()]),
    "MedLDA": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.MulticlassHinge()], features=()),
    "MMLDATags": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.TagHinge()]),
    "MMLDAJoint": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.MulticlassHinge(), m.TagHinge()]),
    "MedLDARegression": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.EpsilonInsensitive()]),
    "MMCTM": lambda K: m.TopicModel(m.LogisticNormal(K), m.Words(), [m.MulticlassHinge()]),
    "SLDA": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.SoftmaxResponse()], features=()),
    "SLDARegression": lambda K: m.TopicModel(m.Dirichlet(K), m.Words(), [m.GaussianResponse()], features=()),
    "Scene": lambda K: m.TopicModel(m.LogisticNormal(K, per_category=True), m.Regions(), [m.SceneHinge()]),
    "SceneMLE": lambda K: m.TopicModel(m.LogisticNormal(K, per_category=True), m.Regions(), [m.SceneLikelihood()]),
}


@pytest.mark.parametrize("name", MODELS.values())
def test_a_named_model_and_its_composition_give_the_same_fit(name, corpus):
    corpus, size = (made.regions(), 4) if "Scene" in name else (corpus, made.TOPICS)
    corpus = corpus.with_covariates(corpus.targets) if name == "STM" else corpus
    named, composed = (mmjax.fit(make(size), corpus) for make in (getattr(mmjax, name), COMPOSITIONS[name]))
    assert named.chosen == composed.chosen
    assert eqx.tree_equal(named.params, composed.params)


def test_open_values_are_filled_alike_in_a_subclass_and_on_any_tokens(weighted):
    class Prior(m.Dirichlet): ...

    class Words(m.Words): ...

    class Hinge(m.MulticlassHinge): ...

    def chosen(model, corpus):
        return {name: float(value) for name, value in resolve(model, corpus).chosen.items()}

    own = m.TopicModel(Prior(made.TOPICS), Words(), [Hinge()])
    assert chosen(own, TRAIN) == chosen(MODEL, TRAIN)
    assert mmjax.fit(own, TRAIN).chosen == weighted.chosen
    on_vectors = m.TopicModel(m.Dirichlet(made.TOPICS), m.Vectors(), [m.MulticlassHinge()])
    assert chosen(on_vectors, made.vectors()) == chosen(MODEL, made.vectors())
    given = resolve(MODEL.replace(prior=m.Dirichlet(made.TOPICS, 0.5)), TRAIN, CoordinateAscent(30, 0.0))
    assert (given.program.model.prior.alpha, given.method.iterations, given.method.inner_steps) == (0.5, 30, 1)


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


def test_lda_scales_normalised_rows_up_unless_it_is_told_not_to():
    counts, model = made.counts()[0], mmjax.LDA(made.TOPICS)
    plain, scaled = mmjax.fit(model.replace(weighting="none"), counts), mmjax.fit(model, rescaled(counts, "rows of 1"))
    assert scaled.transform(rescaled(counts, "rows of 1")).max(1).mean() > 0.9 * plain.transform(counts).max(1).mean()
    for how, message in (("rows of 1", "rows sum to about 1,"), ("a giant", "100% of all tokens")):
        with pytest.warns(MmjaxWarning, match=f"{message}.*weighting='length'"):
            resolve(model.replace(weighting="none"), Corpus.from_counts(rescaled(counts, how)))
    with pytest.warns(MmjaxWarning, match="trained on counts of about 40"):
        plain.transform(rescaled(counts, "rows of 1"))


def test_topics_perplexity_and_samples_are_of_the_real_words(weighted):
    # Word 0 is in every document, so that its weight is far below its share.
    share = X[:, 0].sum() / X.sum()
    assert weighted.params["beta_0"][:, 0].mean() < share / 3
    assert weighted.topic_word[:, 0].mean() == pytest.approx(share, rel=0.2)
    assert weighted.sample(100, 50).counts[:, [0]].sum() / 5000 == pytest.approx(share, rel=0.2)
    np.testing.assert_allclose(weighted.topic_word.sum(1), 1, rtol=1e-5)
    plain = mmjax.fit(mmjax.LDA(made.TOPICS, weighting="none"), TRAIN)
    assert weighted.perplexity(NEW) == pytest.approx(plain.perplexity(NEW), rel=0.25)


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
    assert fitted.chosen["num_topics"] == 600
    assert fitted.score(counts[1500:], labels[1500:]) > 0.95
    with pytest.warns(MmjaxWarning, match="40 topics can hardly tell 300 classes apart"):
        assert mmjax.Trainer(mmjax.MMLDA(40), train)._plan.model.num_topics == 40
