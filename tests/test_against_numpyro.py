"""Every prior with every emission and head trains, and its closed-form bound is NumPyro's ELBO."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import Trace_ELBO

import mmjax
from mmjax import models as m
from mmjax.inference import _em as em
from mmjax.inference._heads import solving as heads
from mmjax.inference._heads.factors import log_factor
from mmjax.inference._methods.coordinate import confining
from mmjax.inference._programs import bound_programs
from tests import loop, made

PRIORS = {
    "dirichlet": m.Dirichlet(4, learn_alpha=True),
    "normal": m.LogisticNormal(4),
    "categories": m.LogisticNormal(4, per_category=True),
}
HEADS = {
    "hinge": m.MulticlassHinge(tau=3.0, class_weight=[1, 2, 1], cost=[[0, 1, 2], [1, 0, 1], [1, 1, 0]]),
    "softmax": m.SoftmaxResponse(),
    "scene": m.SceneHinge(),
    "mle": m.SceneLikelihood(),
    "tags": m.TagHinge(tau=2.0),
    "epsilon": m.EpsilonInsensitive(tau=2.0),
    "gaussian": m.GaussianResponse(),
}


@pytest.fixture(autouse=True)
def little_padding(monkeypatch):
    """Each padded slot would cost thousands of samples."""
    monkeypatch.setattr("mmjax._training.padding._standard_blocks", lambda blocks: blocks)


# Every prior, emission and head stands in one at least.
COMBINATIONS = [
    ("dirichlet", "words", "hinge+tags+epsilon"),
    ("dirichlet", "words", "softmax+gaussian"),
    ("dirichlet", "words", ""),
    ("dirichlet", "vectors", "hinge+tags+epsilon"),
    ("normal", "words", "hinge+tags+epsilon"),
    ("normal", "regions", "softmax+gaussian"),
    ("categories", "regions", "scene+tags+epsilon"),
    ("categories", "regions", "mle+gaussian"),
]


@jax.jit
def closed_form_and_samples(task, state):
    program, model, batch, params, local = task.program, task.model, task.batch, state.shared.params, state.local
    confinements = program.confinements(batch)
    how = em.Pass(local.tilt, None, confining(confinements), second_moment=True)
    posterior = em.e_step(program, params, batch, 1, 0.0, how, guide=local.guide)[0]

    def own(array):
        return array[jnp.arange(len(batch)), batch.labels if model.prior.has_categories else 0]

    counts, lengths = own(posterior.topic_counts), batch.lengths[:, None].clip(1)
    covariance = (jax.vmap(jnp.diag)(counts) - own(posterior.second_moment)) / lengths[..., None] ** 2
    documents = dataclasses.replace(loop.documents(task, state), topics=counts / lengths, covariance=covariance)
    sites = list(zip(model.heads, heads.head_sites(model, state, documents), strict=True))
    closed = own(posterior.bounds) @ batch.weight + program.log_prior(params, task.preparation.known_words)
    closed += sum(h.tau * log_factor(h, s, documents, batch, batch.weight) for h, s in sites)
    # Böhning's bound gives away at most its variance term.
    exact_mean = dataclasses.replace(documents, covariance=None)
    softmax = [(h, s) for h, s in sites if isinstance(h, m.SoftmaxResponse)]
    slack = sum(
        log_factor(h, s, exact_mean, batch, batch.weight) - log_factor(h, s, documents, batch, batch.weight)
        for h, s in softmax
    )

    logits = own(program.mix(params, None).logits(local.guide)) + local.tilt
    guide = {name: own(value) for name, value in posterior.guide.items()}
    values = params | guide | heads.scoped_sites(model, state, documents)
    for name, view in program.views.items():
        tokens, confined = view.tokens(batch), confinements[name](view.blocks(batch)) if name in confinements else 0
        values[view.site("phi")] = jax.nn.softmax(
            logits[tokens.document, None] + view.log_likelihood(params, tokens) + confined
        )

    def see(topics, params):
        return dataclasses.replace(exact_mean, topics=topics)

    programs = bound_programs(program, batch, task.preparation.known_words, see, local.bounds, sum_out=False)
    keys = jax.random.split(jax.random.key(1), 3000)
    samples = jax.vmap(lambda key: -Trace_ELBO().loss(key, values, *programs))(keys)
    zeta_gap = 0.0
    if "nu" in guide:
        draws = guide["nu"] + jnp.sqrt(guide["tau2"]) * jax.random.normal(keys[0], (20_000, *guide["nu"].shape))
        zeta_gap = batch.lengths @ (
            jax.nn.logsumexp(guide["nu"] + guide["tau2"] / 2, -1) - jax.nn.logsumexp(draws, -1).mean(0)
        )
    return closed, zeta_gap, slack, samples


def check_bound(model, corpus):
    task, state = loop.run(model, corpus, 8)
    assert not state.shared.diverged
    # The heads' tilt may give some of the bound away, but never all that the seeds leave to gain.
    assert state.shared.history.bound[7] > state.shared.history.bound[0]
    closed, zeta_gap, slack, samples = map(np.float64, closed_form_and_samples(task, state))
    error = 4 * samples.std() / np.sqrt(len(samples)) + 0.02 * zeta_gap + 0.02
    assert error < 2e-3 * abs(closed)
    assert closed + zeta_gap - error <= samples.mean() <= closed + zeta_gap + slack + error
    if zeta_gap:
        assert closed < samples.mean() < closed + 0.05 * abs(closed)


@pytest.mark.parametrize(("prior", "emission", "names"), COMBINATIONS)
def test_combination_trains_and_has_numpyros_bound(prior, emission, names):
    chosen = [HEADS[name] for name in names.split("+") if name]
    if emission == "regions":
        corpus = made.regions()
    elif emission == "vectors":
        corpus = made.vectors(30)
    else:
        matrix, labels = made.counts(30)
        # A head that is not linear in z̄ needs one site for each token.
        is_linear = not any(head.needs_covariance for head in chosen)
        corpus = mmjax.Corpus.from_counts(matrix if is_linear else matrix > 0, **made.responses(labels))
    emissions = {"regions": m.Regions(), "words": m.Words(), "vectors": m.Vectors(30.0, named=False)}
    check_bound(mmjax.TopicModel(PRIORS[prior], emissions[emission], chosen), corpus)


def test_sparse_kernel_with_further_features_has_numpyros_bound():
    corpus = made.corpus(30, layout="sparse", features=np.random.default_rng(0).normal(size=(30, 3)))
    check_bound(mmjax.MMLDA(4, tau=5.0, features="words,features"), corpus)


@pytest.mark.parametrize("case", ["views", "tags", "masks"])
def test_views_and_confinement_are_in_the_program(case):
    if case == "views":
        corpus = mmjax.Corpus.join(words=made.corpus(30), vectors=mmjax.Corpus.from_vectors(made.patches(30)[0]))
        return check_bound(mmjax.MMLDA(4, tau=5.0, concentration=30.0), corpus)
    if case == "tags":
        return check_bound(mmjax.MMLDATags(7, tau=2.0, concentration=30.0, places="none"), made.vectors(30))
    return check_bound(mmjax.Scene(5), made.regions(with_objects=True))
