"""The other ways to train, and users' own parts."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import Trace_ELBO
from scipy import special
from sklearn.linear_model import LogisticRegression

import mmjax
from mmjax import InputError
from mmjax import models as m
from mmjax.inference import SVI, Collapsed, CoordinateAscent, EndToEnd
from mmjax.inference._batch import arrange
from mmjax.inference._heads import solving as heads
from mmjax.inference._methods.end_to_end import _thinned
from mmjax.inference._methods.named import METHODS
from mmjax.inference._methods.svi import programs
from tests import loop, made
from tests.fixtures.own_parts import Student


@pytest.mark.parametrize("method", ["collapsed", "end-to-end", "svi"])
def test_method_trains_a_classifier(corpus, method):
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus, method=method)
    assert fitted.status <= mmjax.Status.ITERATION_LIMIT
    assert fitted.score(made.corpus(seed=1)) > 0.8
    assert fitted.history.head_loss[-1] < 0.9 * fitted.history.head_loss[0]


@pytest.mark.parametrize("model", [mmjax.MedLDARegression(made.TOPICS), mmjax.SLDARegression(made.TOPICS)])
def test_regression_predicts_in_the_targets_units(corpus, model):
    fitted, test = mmjax.fit(model, corpus), made.corpus(seed=1)
    residual = fitted.predict(test) - test.targets
    assert fitted.score(test) == pytest.approx(1 - (residual**2).mean() / test.targets.var(), abs=1e-4)
    assert fitted.score(test) > 0.5


def test_dropout_keeps_its_share_of_each_document_and_word_in_any_layout():
    def kept(layout, share):
        batch = arrange(mmjax.Corpus.from_counts(np.ones((400, 300)), layout=layout)._data)
        return jax.jit(_thinned)(batch, batch.blocks, share, jax.random.key(0)).to_csr().toarray()

    dense = kept("dense", 0.75)
    np.testing.assert_array_equal(dense, kept("sparse", 0.75))
    assert set(np.unique(dense)) == {0, 4}
    np.testing.assert_allclose([*dense.mean(0), *dense.mean(1)], 1, atol=0.35)
    assert dense.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(kept("dense", 0.0), 1)


def test_collapsed_update_is_cvb0():
    corpus, alpha, smoothing = made.corpus(layout="sparse"), 0.5, 0.05
    model, method = mmjax.LDA(made.TOPICS, alpha=alpha, smoothing=smoothing), Collapsed(inner_steps=1)
    (task, start), (_, state) = loop.run(model, corpus, 0, method), loop.run(model, corpus, 1, method)
    counts, phi = corpus.counts.toarray()[..., None], loop.beta(start.shared.params, made.WORDS).T
    phi = np.broadcast_to(phi / phi.sum(1, keepdims=True), (90, *phi.shape))
    mass = counts * phi
    phi = (
        (mass.sum(1, keepdims=True) - phi + alpha)
        * (mass.sum(0) - phi + smoothing)
        / (mass.sum((0, 1)) - phi + 30 * smoothing)
    )
    expected = (counts * phi / phi.sum(-1, keepdims=True)).sum(1) / 40
    np.testing.assert_allclose(loop.in_order(task, state.local.topics), expected, atol=1e-5)


def test_svi_gradients_are_those_of_the_elbo(monkeypatch):
    """With two topics the ELBO is an integral over one number, which finite differences can differentiate."""
    monkeypatch.setattr("mmjax._training.padding._standard_blocks", lambda blocks: blocks)
    corpus = made.corpus(6)
    task, state = loop.run(mmjax.MMLDA(2, tau=20.0), corpus, 3, SVI())
    documents = loop.documents(task, state)
    fixed, counts = heads.scoped_sites(task.model, state, documents), corpus.counts.toarray()
    gamma, beta = np.random.default_rng(0).uniform(2, 6, (6, 2)), loop.beta(state.shared.params, made.WORDS)
    zeta = np.float64(fixed["head_0/weights"]["topics"]) * np.float64(state.shared.topic_scaling.scale)[:, None]
    slope = 20.0 * (np.eye(3)[corpus.labels] - np.float64(fixed["head_0/duals"][:6])) @ zeta.T
    grid = (np.arange(4000) + 0.5) / 4000
    theta, known = np.c_[grid, 1 - grid], counts.sum(0) > 0

    def elbo(gamma, beta):
        log_q = np.log(theta) @ (gamma - 1).T - special.betaln(*gamma.T)
        mixed = theta @ beta
        mean_assignment = np.einsum("tk,kw,tw,dw->tdk", theta, beta, 1 / mixed, counts / 40, optimize=True)
        log_p = (
            np.log(theta).sum(1, keepdims=True) * (0.5 - 1)
            + np.log(mixed) @ counts.T
            + (mean_assignment * slope).sum(-1)
        )
        return (np.exp(log_q) * (log_p - log_q)).mean(0).sum() + 0.05 * np.log(beta[:, known]).sum()

    def estimate(values):
        values["beta_0"] = state.shared.params["beta_0"].at[:, : made.WORDS].set(values["beta_0"])
        return -Trace_ELBO(num_particles=20_000).loss(jax.random.key(0), values | fixed, *programs(task, state))

    gradient = jax.jit(jax.grad(estimate))({"gamma": jnp.asarray(gamma), "beta_0": jnp.asarray(beta)})
    assert np.abs(slope).max() > 1
    for seed in range(3):
        generator = np.random.default_rng(seed)
        on_gamma, on_beta = generator.normal(size=gamma.shape), beta * generator.normal(size=beta.shape)
        along_gamma = (elbo(gamma + 1e-5 * on_gamma, beta) - elbo(gamma - 1e-5 * on_gamma, beta)) / 2e-5
        along_beta = (elbo(gamma, beta + 1e-5 * on_beta) - elbo(gamma, beta - 1e-5 * on_beta)) / 2e-5
        assert (gradient["gamma"] * on_gamma).sum() == pytest.approx(along_gamma, rel=0.03, abs=0.1)
        assert (gradient["beta_0"] * on_beta).sum() == pytest.approx(along_beta, rel=0.03, abs=0.1)


class Logistic(m.Head):
    predicts = "labels"

    def __call__(self, documents):
        weights = numpyro.param("w", jnp.zeros((documents.topics.shape[1], documents.num_classes)))
        numpyro.factor("ridge", -(weights**2).sum() / 20)
        numpyro.sample("label", dist.Categorical(logits=documents.topics @ weights), obs=documents.labels)
        return documents.topics @ weights


def test_own_head_reaches_scikit_learns_optimum_and_is_stored_without_code(corpus, tmp_path):
    model = mmjax.TopicModel(m.Dirichlet(made.TOPICS), heads=[Logistic()])
    fitted = mmjax.fit(model, corpus)
    trainer = mmjax.Trainer(model, corpus)
    plan = trainer._plan
    state = plan.run(trainer.init(), plan.method.iterations)
    left_out = plan.loop.label_free(plan.task, plan.method, state).topics[: len(corpus)]
    theirs = LogisticRegression(C=10, fit_intercept=False, tol=1e-8).fit(np.float64(left_out), corpus.labels)
    np.testing.assert_allclose(fitted.params["head_0/w"], theirs.coef_.T, atol=0.02)
    fitted.save(tmp_path / "own")
    with pytest.raises(InputError, match="Logistic"):
        mmjax.load(tmp_path / "own")
    np.testing.assert_array_equal(mmjax.load(tmp_path / "own", model=model).predict(corpus), fitted.predict(corpus))


def test_penalty_function_tilts_the_topics(corpus):
    def shun_topic_zero(documents):
        numpyro.factor("shun", -documents.topics[:, 0])

    model = mmjax.TopicModel(m.Dirichlet(made.TOPICS), heads=[shun_topic_zero])
    free, shunned = (
        loop.run(model.replace(tau=tau), corpus, 30)[1].local.topics[:90, 0].mean() for tau in (0.0, 200.0)
    )
    assert shunned < free / 10


def sums_documents(documents):
    numpyro.factor("all", documents.topics.sum())


def reads_bounds(documents):
    numpyro.factor("bounds", documents.bounds[:, 0])


def with_head(head):
    return lambda: mmjax.fit(mmjax.TopicModel(m.Dirichlet(3), heads=[head]), made.corpus())


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (with_head(lambda documents: None), "adds nothing"),
        (with_head(lambda documents: numpyro.sample("u", dist.Normal())), "no guide"),
        (with_head(lambda documents: numpyro.factor("each", documents.topics)), "one value per document"),
        (with_head(sums_documents), "would count padding"),
        (with_head(reads_bounds), "prior per category"),
        (with_head(m.SceneHinge()), "no categories"),
        (lambda: mmjax.TopicModel(m.LogisticNormal(per_category=True), heads=[m.MulticlassHinge()]), "would ignore"),
        (lambda: mmjax.TopicModel(heads=[m.MulticlassHinge(), m.SoftmaxResponse()]), "at most one"),
        (lambda: mmjax.fit(mmjax.MMCTM(), made.corpus(), method="collapsed"), "integrates out a Dirichlet"),
        (lambda: mmjax.fit(mmjax.LDA(learn_alpha=True), made.corpus(), method="collapsed"), "Fix alpha"),
        (lambda: mmjax.fit(mmjax.LDA(), made.corpus(), method="end-to-end"), "has none"),
        (lambda: mmjax.fit(mmjax.Scene(), made.regions(), method="end-to-end"), "keeps labels out"),
        (lambda: mmjax.fit(mmjax.MMLDA(), made.corpus(), method=EndToEnd(dropout=1)), "under 1"),
        (lambda: mmjax.fit(mmjax.MMLDA(), made.vectors(), method=EndToEnd(dropout=0.5)), "leaves words out"),
        (lambda: mmjax.fit(mmjax.Scene(), made.regions(), method="svi"), "under one prior"),
        (lambda: mmjax.fit(mmjax.TopicModel(Student()), made.corpus(), method="coordinate"), "method='svi'"),
        (lambda: mmjax.fit(mmjax.Scene(), made.corpus()), "needs regions"),
        (lambda: mmjax.fit(mmjax.Scene(3), made.regions(with_objects=True)), "at least one topic for each"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(work, reason):
    with pytest.raises(InputError, match=reason):
        work()


@pytest.mark.parametrize(
    ("name", "method"), [*(("MMLDAJoint", method) for method in METHODS), ("CTM", "coordinate"), ("SLDA", "coordinate")]
)
def test_an_iteration_keeps_the_states_types_so_the_loop_compiles_once(corpus, name, method):
    trainer = mmjax.Trainer(getattr(mmjax, name)(made.TOPICS), corpus, method)
    state = jax.eval_shape(trainer.init)
    following = jax.eval_shape(trainer.step, state)[0]
    before, after = ([(a.shape, a.dtype, a.weak_type) for a in jax.tree.leaves(s)] for s in (state, following))
    assert before == after


def test_ctm_starts_from_the_topics_of_lda(corpus):
    method = CoordinateAscent(iterations=5, tolerance=0.0)
    first = loop.beta(loop.run(mmjax.CTM(made.TOPICS), corpus, 0, method)[1].shared.params, made.WORDS)
    np.testing.assert_allclose(first, mmjax.fit(mmjax.LDA(made.TOPICS), corpus, method=method).topic_word, atol=2e-4)
