"""The updates of MMLDA against the papers' equations, written out plainly in float64."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special

import mmjax
from mmjax._data.packing import pack_counts
from mmjax._data.views import Views
from mmjax.inference import CoordinateAscent
from mmjax.inference import _em as em
from mmjax.inference._heads import solving as heads
from mmjax.inference._heads.factors import factor_gradients
from mmjax.inference._updates.dirichlet import best_alpha, digamma, log_gamma
from tests import loop, made


def plain_em_iteration(counts, beta, alpha, smoothing, tilt, steps):
    gamma = alpha + counts.sum(1, keepdims=True) / len(beta) + np.zeros(len(beta))
    for _ in range(steps):
        phi = special.softmax((special.digamma(gamma) + tilt)[:, None, :] + np.log(beta.T), axis=-1)
        gamma = alpha + np.einsum("dw,dwk->dk", counts, phi)
    log_theta = special.digamma(gamma) - special.digamma(gamma.sum(1, keepdims=True))
    bounds = (
        special.gammaln(alpha * len(beta))
        - len(beta) * special.gammaln(alpha)
        + ((alpha - gamma) * log_theta).sum(1)
        - special.gammaln(gamma.sum(1))
        + special.gammaln(gamma).sum(1)
        + np.einsum("dw,dwk->d", counts, phi * (log_theta[:, None] + np.log(beta.T)) - special.xlogy(phi, phi))
    )
    beta = np.einsum("dw,dwk->kw", counts, phi) + smoothing
    return gamma, bounds, beta / beta.sum(1, keepdims=True)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_kernel_agrees_with_a_transcription_that_stores_phi(layout):
    counts = made.counts(700)[0] * np.random.default_rng(0).uniform(0.3, 3, (700, 1))
    counts[5] = 0
    with pytest.warns(mmjax.MmjaxWarning):
        task, state = loop.run(
            mmjax.LDA(made.TOPICS, alpha=0.3, smoothing=0.1, weighting="none"),
            mmjax.Corpus.from_counts(counts, layout=layout),
            0,
        )
    batch, params = task.batch, state.shared.params
    assert len(batch.blocks.document) > 1
    tilt, beta = np.random.default_rng(1).normal(size=(700, made.TOPICS)), loop.beta(params, made.WORDS)

    @jax.jit
    def iterate(params):
        how = em.Pass(jnp.asarray(tilt)[batch.index], batch.weight[:, None])
        posterior, (statistics, _) = em.e_step(task.program, params, batch, 5, 0.0, how)
        return posterior, em.m_step(task.program, params, statistics, task.preparation.known_words)

    for _ in range(3):
        posterior, params = iterate(params)
        gamma, bounds, beta = plain_em_iteration(counts, beta, 0.3, 0.1, tilt, 5)
        np.testing.assert_allclose(loop.in_order(task, posterior.guide["gamma"][:, 0]), gamma, rtol=2e-3, atol=1e-4)
        np.testing.assert_allclose(loop.in_order(task, posterior.bounds[:, 0]), bounds, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(loop.beta(params, made.WORDS), beta, rtol=1e-3)


def test_autodiff_tilt_is_equation_4_plus_equation_10(corpus):
    task, state = loop.run(mmjax.MMLDAJoint(made.TOPICS, tau=7.0), corpus, 5)
    documents = loop.documents(task, state)
    on_class, on_tags = sites = heads.head_sites(task.model, state, documents)
    tilt, pull = factor_gradients(task.model, sites, documents, task.batch)
    lengths, scale = np.asarray(task.batch.lengths), np.float64(state.shared.topic_scaling.scale)
    zeta, tag_zeta = (scale * np.float64(head["weights"]["topics"]).T for head in sites)
    labels, tags, mu, tag_mu = map(np.asarray, (documents.labels, documents.tags, on_class["duals"], on_tags["duals"]))
    for d in range(len(corpus)):
        equation_4 = sum(mu[d, y] * (zeta[labels[d]] - zeta[y]) for y in range(made.CLASSES) if y != labels[d])
        # For a binary tag, the difference of the two labels' weights is ± one vector.
        equation_10 = sum(tag_mu[d, t] * (1 if tags[d, t] else -1) * tag_zeta[t] for t in range(len(tag_zeta)))
        np.testing.assert_allclose(tilt[d], 7.0 / lengths[d] * (equation_4 + equation_10), rtol=1e-4, atol=1e-5)
    assert np.abs(tilt).max() > 0.1
    assert not np.any(pull)


@pytest.mark.parametrize(
    ("model", "length"),
    # Under much smoothing a learned α grows into the thousands, where float32 cannot resolve the bound's steps.
    [(mmjax.MMLDA(made.TOPICS, tau=0.0, learn_alpha=True, smoothing=0.05), n) for n in (12, 400)]
    + [(mmjax.CTM(made.TOPICS), 40)],
)
def test_bound_never_falls_without_a_tilt(model, length):
    corpus = mmjax.Corpus.from_counts(*made.counts(length=length))
    for seed in range(3):
        bound = mmjax.fit(model, corpus, seed, method=CoordinateAscent(iterations=120, tolerance=0)).history.bound
        assert len(bound) == 120
        assert np.diff(bound).min() > -5e-6
        assert bound[-1] > bound[0] + 0.01


def test_damped_tilt_converges(corpus):
    method = CoordinateAscent(iterations=120, tolerance=1e-3)
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS, tau=40.0, learn_alpha=True), corpus, method=method)
    assert fitted.status == mmjax.Status.CONVERGED
    assert fitted.history.movement[-1] < 1e-3 <= fitted.history.movement[:-1].min()


def test_newton_finds_scipys_alpha():
    log_mix = np.log(np.random.default_rng(0).dirichlet([0.2, 1, 3, 0.5], 500)).mean(0)

    def loss(log_alpha):
        alpha = np.exp(log_alpha)
        return special.gammaln(alpha).sum() - special.gammaln(alpha.sum()) - (alpha - 1) @ log_mix

    for start in (0.01, 10.0):
        alpha = best_alpha(
            jnp.full(4, start), {"documents": jnp.ones((1, 1)), "log_mix": jnp.asarray(log_mix)[None, None]}
        )
        np.testing.assert_allclose(alpha, np.exp(optimize.minimize(loss, np.zeros(4)).x), rtol=2e-3)


def test_digamma_and_log_gamma_are_scipys():
    x = np.logspace(-7, 7, 300)
    np.testing.assert_allclose(digamma(jnp.asarray(x)), special.digamma(x), rtol=2e-6, atol=2e-6)
    np.testing.assert_allclose(log_gamma(jnp.asarray(x)), special.gammaln(x), rtol=2e-6, atol=2e-6)


def test_planted_topics_are_recovered_from_the_numpyro_model(corpus):
    planted = np.float32(np.random.default_rng(0).dirichlet(np.full(made.WORDS, 0.15), 4))
    template = mmjax.fit(mmjax.LDA(4, alpha=0.1), corpus)
    source = dataclasses.replace(template, _result=dataclasses.replace(template._result, params={"beta_0": planted}))
    fitted = mmjax.fit(
        mmjax.LDA(4, learn_alpha=True),
        source.sample(600, length=150),
        method=CoordinateAscent(iterations=120, tolerance=0),
    )
    distances = np.abs(planted[:, None] - np.asarray(fitted.topic_word)).sum(-1) / 2
    assert distances[optimize.linear_sum_assignment(distances)].max() < 0.04
    # Mean-field inference underestimates α.
    np.testing.assert_allclose(fitted.params["alpha"], 0.1, rtol=0.5)


@given(st.integers(0, 2**32 - 1), st.integers(1, 400), st.integers(1, 300), st.sampled_from(["dense", "sparse"]))
def test_packing_loses_nothing(seed, size, words, layout):
    generator = np.random.default_rng(seed)
    counts = generator.poisson(generator.exponential(0.3, (size, 1)) ** 2, (size, words)).astype(np.float32)
    blocks = pack_counts(sp.csr_array(counts), layout)
    np.testing.assert_array_equal(blocks.to_csr().toarray(), counts)
    assert Views({"": blocks}).num_empty() == (counts.sum(1) == 0).sum()
    np.testing.assert_array_equal(blocks.used_words(), np.flatnonzero(counts.sum(0)))
