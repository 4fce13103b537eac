"""The loop in the user's hands: steps, warm starts, weights, gradients, precision and keys."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import special

import mmjax
from mmjax import Corpus, InputError
from mmjax.inference import CoordinateAscent
from tests import made, parts

X, Y = made.counts()
NEW, NEW_Y = made.counts(seed=1)
MODEL = mmjax.MMLDA(made.TOPICS)


@jax.enable_x64(True)
def test_fit_is_a_scan_of_steps(corpus):
    """In float64, since the two programs round differently, and training amplifies that."""
    fitted, trainer = mmjax.fit(MODEL, corpus), mmjax.Trainer(MODEL, corpus)
    state, info = jax.lax.scan(lambda state, _: trainer.step(state), trainer.init(0), length=30)
    stepped, count = trainer.finish(state), len(fitted.history.bound)
    np.testing.assert_allclose(stepped.decision_function(NEW), fitted.decision_function(NEW), atol=1e-6)
    np.testing.assert_allclose(info.bound[:count], fitted.history.bound, rtol=1e-9)
    assert info.iteration.tolist() == np.arange(1, 31).clip(max=count).tolist()
    first = jax.jit(trainer.step)(trainer.init(0))[1]
    assert first.bound == pytest.approx(info.bound[0])


def test_variational_params_are_in_corpus_order():
    lengths = np.arange(90) + 20.0
    corpus = Corpus.from_counts(X * lengths[:, None] / 40, Y, layout="sparse")
    trainer = mmjax.Trainer(MODEL.replace(weighting="none", alpha=0.5), corpus)
    state = trainer.step(trainer.init())[0]
    for found in (trainer.variational_params(state), trainer.finish(state).variational_params(corpus)):
        np.testing.assert_allclose(found["gamma"].sum(1), lengths + 0.5 * made.TOPICS, rtol=1e-4)


def test_two_fits_in_a_row_equal_one_long_one(corpus):
    model = mmjax.LDA(made.TOPICS, alpha=0.1)
    whole, half = (mmjax.fit(model, corpus, iterations=count) for count in (8, 4))
    continued = mmjax.fit(model, corpus, 7, iterations=4, start=half)
    np.testing.assert_allclose(
        continued.topic_word, whole.topic_word, atol=np.abs(half.topic_word - whole.topic_word).max() / 10
    )


def test_a_start_keeps_its_topics_on_new_documents_with_words_in_another_order():
    words, order = (
        np.array([f"w{word}" for word in range(made.WORDS)]),
        np.random.default_rng(0).permutation(made.WORDS),
    )
    start = mmjax.fit(MODEL, Corpus.from_counts(X, Y, vocabulary=words))
    new = Corpus.from_counts(np.c_[NEW[:, order], NEW_Y == 1], NEW_Y, vocabulary=[*words[order], "novel"])
    continued = mmjax.fit(MODEL, new, iterations=2, start=start)
    distances = np.abs(continued.topic_word[:, None, :-1] - start.topic_word[:, order]).sum(-1)
    assert distances.argmin(1).tolist() == list(range(made.TOPICS))
    assert continued.topic_word[:, -1].max() > 0.01
    assert continued.history.bound[1] > mmjax.fit(MODEL, new, iterations=2).history.bound[1] + 0.02


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (mmjax.MMLDA(4), r"'beta_0' has the shape \(6, 30\) in start"),
        (mmjax.TopicModel(MODEL.prior, parts.Embedded()), "no site 'places'"),
    ],
)
def test_a_start_of_another_model_is_refused(fitted, corpus, model, reason):
    with pytest.raises(InputError, match=reason):
        mmjax.fit(model, corpus, start=fitted)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (mmjax.MMLDAJoint(made.TOPICS, features="words", alpha=0.5, learn_alpha=True), None),
        (mmjax.SLDARegression(made.TOPICS), None),
        (mmjax.MMCTM(made.TOPICS), "end-to-end"),
    ],
    ids=["joint", "regression", "end-to-end"],
)
def test_whole_weights_are_copies(fitted, corpus, model, method):
    weights = np.random.default_rng(0).integers(0, 3, 90)
    weighted, copied = corpus.with_weights(weights), corpus[np.repeat(np.arange(90), weights)]
    one, other = (mmjax.fit(model, each, start=fitted, method=method, iterations=3) for each in (weighted, copied))
    np.testing.assert_allclose(one.topic_word, other.topic_word, atol=5e-3)
    np.testing.assert_allclose(one.decision_function(NEW), other.decision_function(NEW), atol=0.15)
    for name, score in one.evaluate(weighted).items():
        if isinstance(score, float):
            assert score == pytest.approx(one.evaluate(copied)[name], abs=1e-5), name
    assert (
        np.abs(mmjax.fit(model, corpus, start=fitted, method=method, iterations=3).topic_word - one.topic_word).max()
        > 0.01
    )


def test_a_weight_of_zero_leaves_no_trace_and_weights_can_be_traced():
    kept, model = np.arange(90) % 4 > 0, MODEL.replace(features="words")
    loud = np.where(kept[:, None], X, 50 * X[::-1])

    def train(weights):
        return mmjax.fit(model, Corpus.from_counts(loud, Y, weights=weights), iterations=4).decision_function(NEW)

    without = mmjax.fit(model, Corpus.from_counts(X[kept], Y[kept]), iterations=4).decision_function(NEW)
    masked, whole = jax.vmap(train)(jnp.array([kept, kept | True], float))
    np.testing.assert_allclose(masked, without, atol=0.02)
    assert np.abs(whole - without).max() > 0.2


@pytest.mark.parametrize(
    ("weights", "reason"), [(-np.ones(90), "weight -1"), (np.zeros(90), "All weights"), (np.ones(89), "89 weights")]
)
def test_bad_weights_are_refused(weights, reason):
    with pytest.raises(InputError, match=reason):
        Corpus.from_counts(X, Y, weights=weights)


def test_decision_function_is_compiled_and_differentiated_in_the_counts(corpus):
    method = CoordinateAscent(inference_steps=6)
    fitted = mmjax.fit(MODEL.replace(features="words"), corpus, method=method)
    np.testing.assert_allclose(jax.jit(fitted.decision_function)(NEW), fitted.decision_function(NEW), atol=1e-4)
    gradient = jax.jit(jax.grad(lambda counts: fitted.decision_function(counts)[:, 0].sum()))(
        np.r_[NEW[:5], 0 * NEW[:1]]
    )
    assert np.isfinite(gradient).all()
    direction = np.random.default_rng(0).normal(size=(5, made.WORDS)) * (NEW[:5] > 0)
    above, below = (fitted.decision_function(NEW[:5] + step * direction)[:, 0] for step in (0.01, -0.01))
    np.testing.assert_allclose((gradient[:5] * direction).sum(1), (above - below) / 0.02, atol=5e-3)
    assert np.abs(above - below).max() > 1e-3


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["plain", "jit"])
def test_a_gradient_through_fit_is_refused_with_the_reason(corpus, wrap):
    with pytest.raises(InputError, match="cannot be differentiated: its loops stop on convergence"):
        jax.grad(wrap(lambda C: mmjax.fit(MODEL.replace(C=C), corpus).topic_word[0, 0]))(1.0)


def test_any_kind_of_key_and_a_traced_seed(corpus):
    def topics(key):
        return mmjax.fit(MODEL, corpus, key, iterations=2).topic_word

    expected = topics(3)
    for key in (np.int64(3), jnp.array(3), jax.random.key(3), jax.random.PRNGKey(3), np.uint32([0, 3])):
        np.testing.assert_array_equal(topics(key), expected)
    np.testing.assert_allclose(jax.vmap(topics)(jnp.arange(2, 4))[1], expected, atol=1e-5)
    first, second = (topics(jax.random.key(seed, impl="rbg")) for seed in (0, 1))
    assert np.abs(first - second).max() > 1e-3
    with pytest.raises(InputError, match="Give one JAX key"):
        topics(0.5)


def test_cross_fitting_follows_the_key():
    corpus = made.regions()
    start = mmjax.fit(mmjax.Scene(4), corpus, iterations=3)
    one, same, *others = (mmjax.fit(mmjax.Scene(4), corpus, key, iterations=1, start=start) for key in (0, 0, 1, 2, 3))
    np.testing.assert_array_equal(one.topic_word, others[0].topic_word)
    np.testing.assert_array_equal(one.decision_function(corpus), same.decision_function(corpus))
    # Two keys may happen to give nearly the same folds.
    assert max(np.abs(one.decision_function(corpus) - each.decision_function(corpus)).max() for each in others) > 1e-3


@pytest.mark.parametrize(
    "model", [mmjax.MMLDAJoint(made.TOPICS, features="words", learn_alpha=True), mmjax.Scene(4)], ids=["joint", "scene"]
)
def test_with_x64_everything_is_float64(model, tmp_path):
    make = (
        (lambda seed: made.regions(30, seed, True))
        if model.prior.has_categories
        else lambda seed: made.corpus(90, seed, layout="sparse")
    )
    with jax.enable_x64(True):
        fitted = mmjax.fit(model, make(0), jax.random.PRNGKey(0), iterations=6)
        scores = fitted.decision_function(make(1))
        assert {leaf.dtype for leaf in jax.tree.leaves((fitted.params, scores))} == {np.dtype(np.float64)}
        assert fitted.score(make(1)) > 0.7
        fitted.save(tmp_path / "wide")
    np.testing.assert_allclose(mmjax.load(tmp_path / "wide").decision_function(make(1)), scores, atol=0.01)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_the_programs_log_density_is_the_papers_objective(layout):
    corpus = made.corpus(layout=layout)
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS, alpha=0.5, C=2.0, tau=7.0, softness=0.0), corpus)
    model, guide = mmjax.programs(fitted, corpus)
    drawn = handlers.trace(handlers.seed(guide, 0)).get_trace()
    np.testing.assert_allclose(drawn["gamma"]["value"], fitted.variational_params(corpus)["gamma"], atol=1e-3)
    mix, beta = np.float64(drawn["mix"]["value"]), np.float64(fitted.topic_word)
    found, trace = log_density(model, (), {}, {"mix": drawn["mix"]["value"]})
    np.testing.assert_allclose(trace["mean_assignment"]["value"], mix * (X / (mix @ beta) @ beta.T) / 40, atol=1e-4)
    scores = np.float64(trace["labels/scores"]["value"])
    hinge = (scores - scores[np.arange(90), Y, None] + 1 - np.eye(3)[Y]).max(1).sum()
    norm = sum((np.float64(block) ** 2).sum() for block in fitted.params["head_0/weights"].values())
    prior = 90 * (special.gammaln(3) - 6 * special.gammaln(0.5)) - 0.5 * np.log(mix).sum()
    expected = prior + (X * np.log(mix @ beta)).sum() + 0.05 * np.log(beta).sum() - 7 * (hinge + norm / 4)
    assert found == pytest.approx(expected, rel=2e-5)


def test_the_programs_of_a_scene_model_run():
    corpus = made.regions()
    for source in (mmjax.Scene(4), mmjax.fit(mmjax.Scene(4), corpus, iterations=3)):
        model, guide = mmjax.programs(source, corpus)
        logits = handlers.trace(handlers.seed(guide, 0)).get_trace()["logits"]["value"]
        density, trace = jax.jit(
            lambda logits, model=model: (lambda d, t: (d, t["labels/scores"]["value"]))(
                *log_density(model, (), {}, {"logits": logits})
            )
        )(logits)
        assert np.isfinite(density)
        assert trace.shape == (30, 3)
