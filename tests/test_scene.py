"""The scene model against the appendix of Zhu, Li, Fei-Fei and Xing."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer import Trace_ELBO
from scipy import optimize

import mmjax
from mmjax.inference import _em as em
from mmjax.inference import _tracing as tracing
from mmjax.inference._heads import solving as heads
from mmjax.inference._heads.factors import factor_gradients
from mmjax.inference._methods.coordinate import confining, weighted_e_step
from mmjax.inference._programs import bound_programs, category_bounds
from mmjax.models._confinement import allowed_topics, owners
from tests import loop, made


@pytest.fixture(scope="module")
def trained():
    return loop.run(mmjax.Scene(4, tau=0.3), made.regions(), 6)


def test_the_appendixs_gradients_are_autodiff_of_the_bound(trained):
    task, state = trained
    prior, params, guide = task.program.mix(state.shared.params, None), state.shared.params, state.local.guide
    counts = np.random.default_rng(0).gamma(2, size=guide["nu"].shape)
    found = jax.grad(lambda guide: prior.bound(guide, counts).sum())(guide)
    nu, tau2, precision = (
        np.float64(guide["nu"]),
        np.float64(guide["tau2"]),
        np.linalg.inv(np.float64(params["covariance"])),
    )
    zeta, regions = np.exp(nu + tau2 / 2).sum(-1, keepdims=True), counts.sum(-1, keepdims=True)
    on_nu = -np.einsum("skl,dsl->dsk", precision, nu - params["mean"]) + counts - regions / zeta * np.exp(nu + tau2 / 2)
    on_tau2 = 1 / (2 * tau2) - np.einsum("skk->sk", precision) / 2 - regions / (2 * zeta) * np.exp(nu + tau2 / 2)
    np.testing.assert_allclose(found["nu"], on_nu, atol=1e-4)
    np.testing.assert_allclose(found["tau2"], on_tau2, atol=1e-4)


def test_both_inner_solvers_reach_the_same_bound(trained):
    task, state = trained
    infer = jax.jit(
        lambda model: (
            em.e_step(dataclasses.replace(task.program, model=model), state.shared.params, task.batch, 150, 0.0)[
                0
            ].bounds
        )
    )
    np.testing.assert_allclose(infer(task.model), infer(task.model.replace(solver="lbfgs")), atol=2e-3)


def test_a_fitted_priors_program_runs_under_jit_with_stored_parameters(trained):
    task, state = trained
    stored = jax.device_get(state.shared.params)
    prior = numpyro.handlers.substitute(numpyro.handlers.seed(task.model.prior.model, 0), stored)

    def means(categories):
        return numpyro.handlers.trace(prior).get_trace(categories, 3)["logits"]["fn"].mean

    np.testing.assert_array_equal(jax.jit(means)(np.array([2, 0])), stored["mean"][[2, 0]])


@pytest.mark.parametrize("limit", [1, 6])
def test_differentiable_inference_takes_the_same_steps(trained, limit):
    task, state = trained

    def guide(unrolled):
        return em.e_step(task.program, state.shared.params, task.batch, np.int32(limit), unrolled=unrolled)

    plain, fixed = (jax.jit(guide, static_argnums=0)(each)[0].guide for each in (None, 6))
    np.testing.assert_allclose(fixed["nu"], plain["nu"], atol=1e-4)


def m_step(task, state):
    params, local = state.shared.params, state.local
    posterior, (statistics, _), _ = weighted_e_step(task, params, local, local.guide, 1)
    return posterior, em.m_step(task.program, params, statistics, task.preparation.known_words)


def test_m_step_is_a_stationary_point_of_the_weighted_objective(trained):
    task, state = trained
    program, batch, old = task.program, task.batch, state.shared.params
    weights = batch.weight[:, None] * (jax.nn.one_hot(batch.labels, 3) + state.local.dual_weights)
    assert weights.min() < -1e-3
    posterior, new = jax.jit(m_step)(task, state)
    words = batch.blocks.counts[0]
    phi = jax.nn.softmax(state.local.guide["nu"][:, :, None] + (words @ program.view().updates(old).table)[:, None])

    def objective(free):
        params = {name: jax.nn.softmax(value) if "beta" in name else value for name, value in free.items()}
        emitted = jnp.einsum("dsnk,dnk->ds", phi, words @ program.view().updates(params).table)
        bounds = emitted + program.mix(params, None).bound(posterior.guide, posterior.topic_counts)
        return (weights * bounds).sum() + program.log_prior(params, task.preparation.known_words)

    def steepest(params):
        gradient = jax.jit(jax.grad(objective))(
            {name: jnp.log(v) if "beta" in name else v for name, v in params.items()}
        )
        return {name: float(jnp.abs(value).max()) for name, value in gradient.items()}

    for (name, at_new), at_old in zip(steepest(new).items(), steepest(old).values(), strict=True):
        assert at_new < 2e-3 < at_old, name


def test_the_programs_gradient_follows_tau_and_vanishes_at_the_closed_form_update(trained):
    """The hinge's weights and duals are held, as A.2 holds them, and EM runs until the guides have settled too."""
    task, state = trained
    model, batch, known = task.model, task.batch, task.preparation.known_words
    documents = loop.documents(task, state)
    of_heads = heads.scoped_sites(model, state, documents)
    dual = factor_gradients(model, heads.head_sites(model, state, documents), documents, batch)[1]
    weights = batch.weight[:, None] * (jax.nn.one_hot(batch.labels, 3) + dual)
    assert weights.min() < -1e-3
    assert (weights.clip(0).sum(0) > -2 * weights.clip(max=0).sum(0)).all()

    def update(_, params):
        statistics = em.e_step(task.program, params, batch, 40, 0.0, em.Pass(weights=weights))[1][0]
        return em.m_step(task.program, params, statistics, known)

    def objective(free, params, tau):
        program = dataclasses.replace(task.program, model=model.replace(tau=tau))
        values = params | of_heads | {"mean": free["mean"], "beta_2": jax.nn.softmax(free["beta_2"])}

        def see(topics, params):
            return dataclasses.replace(documents, bounds=category_bounds(program, params, batch, 40))

        trace = tracing.run(bound_programs(program, batch, known, see, documents.bounds)[0], values)[1]
        terms = tracing.factors_of(trace)
        # The sampled part of the ELBO has each image's bound under its own category as its exact form.
        own = trace["bounds"]["value"][jnp.arange(len(batch)), batch.labels] @ batch.weight
        return own + sum(terms[name].sum() for name in ("head_0/hinge", "smoothing", "shrinkage"))

    params = jax.jit(lambda params: jax.lax.fori_loop(0, 400, update, params))(state.shared.params)
    assert np.linalg.eigvalsh(params["covariance"]).min() > 0.02
    gradient, free = jax.jit(jax.grad(objective)), {"mean": params["mean"], "beta_2": jnp.log(params["beta_2"])}
    at_tau, without = (gradient(free, params, tau) for tau in (0.3, 0.0))
    for name in free:
        assert 20 * np.abs(at_tau[name]).max() < np.abs(without[name]).max() > 0.02, name


def test_the_public_programs_hinge_has_a_gradient_in_the_topics():
    corpus = made.regions()

    def gradient(tau):
        programs = mmjax.programs(mmjax.Scene(4, tau=tau), corpus)
        # Under equal priors the categories have equal bounds whatever β is.
        start = {"mean": 2 * jnp.eye(3, 4), "beta_2": jax.nn.softmax(jnp.sin(jnp.arange(48.0)).reshape(4, 12))}
        return jax.jit(jax.grad(lambda values: Trace_ELBO().loss(jax.random.key(0), values, *programs)))(start)

    for name, change in jax.tree.map(jnp.subtract, gradient(1.0), gradient(0.0)).items():
        assert np.abs(change).max() > 0.1, name


def test_without_the_hinge_the_updates_are_maximum_likelihood():
    corpus = made.regions()
    task, state = loop.run(mmjax.Scene(4, tau=0.0, shrinkage=0.0), corpus, 4)
    likelihood = loop.run(mmjax.SceneMLE(4, shrinkage=0.0), corpus, 4)[1]
    for name, value in state.shared.params.items():
        np.testing.assert_allclose(value, likelihood.shared.params[name], rtol=1e-4, atol=1e-5)
    posterior, new = jax.jit(m_step)(task, state)
    for category in range(3):
        nu, tau2 = (
            np.float64(posterior.guide[name])[:30][corpus.labels == category, category] for name in ("nu", "tau2")
        )
        np.testing.assert_allclose(new["mean"][category], nu.mean(0), atol=1e-4)
        np.testing.assert_allclose(new["covariance"][category], np.cov(nu.T, ddof=0) + np.diag(tau2.mean(0)), atol=1e-4)


@pytest.mark.parametrize(("C", "tau"), [(1e-4, 1e4), (1e6, 1e6), (1.0, 30.0)])
def test_covariances_stay_positive_definite(C, tau):
    state = loop.run(mmjax.Scene(4, C=C, tau=tau, shrinkage=0.0), made.regions(), 30)[1]
    assert not state.shared.diverged
    assert np.linalg.eigvalsh(np.float64(state.shared.params["covariance"])).min() > 5e-3


def test_fits_under_jit_and_vmap_and_recovers_planted_parameters():
    corpus, fresh = made.regions(), made.regions(seed=1)
    taus, key = jnp.array([0.0, 0.5]), jax.random.key(0)
    batched = jax.jit(jax.vmap(lambda tau: mmjax.fit(mmjax.Scene(4, tau=tau), corpus, key, iterations=3)))(taus)
    single = mmjax.fit(mmjax.Scene(4, tau=0.5), corpus, key, iterations=3)
    np.testing.assert_allclose(batched.params["mean"][1], single.params["mean"], atol=1e-3)
    assert np.abs(batched.params["mean"][0] - single.params["mean"]).max() > 1e-3
    assert single.score(fresh) > 0.7

    generator = np.random.default_rng(0)
    planted = {f"beta_{i}": np.float32(generator.dirichlet(np.full(n, 0.3), 4)) for i, n in enumerate((5, 7, 12))}
    planted |= {"mean": np.float32(1.5 * np.eye(3, 4)), "covariance": np.float32([0.3 * np.eye(4)] * 3)}
    sample = dataclasses.replace(single, _result=dataclasses.replace(single._result, params=planted)).sample(300, 30)
    starts = [
        loop.run(mmjax.Scene(4, patch_weight=1.0, shrinkage=0.0), sample, 30, seed=seed)[1].shared for seed in range(5)
    ]
    params = max(starts, key=lambda shared: shared.history.bound[-1]).params
    distances = np.abs(planted["beta_2"][:, None] - np.asarray(params["beta_2"])).sum(-1) / 2
    match = optimize.linear_sum_assignment(distances)[1]
    for name in ("beta_0", "beta_1", "beta_2"):
        np.testing.assert_allclose(params[name][match], planted[name], atol=0.04)
    # Softmax ignores a shift of ψ, so only the centred parameters are identified.
    centre = np.eye(4) - 1 / 4
    np.testing.assert_allclose(params["mean"][:, match] @ centre, planted["mean"] @ centre, atol=0.25)
    covariance = np.asarray(params["covariance"])[:, match][:, :, match]
    np.testing.assert_allclose(centre @ covariance @ centre, centre @ planted["covariance"] @ centre, atol=0.2)


def test_object_labels_shape_topics_but_not_the_bounds():
    corpus = made.regions(with_objects=True)
    task, state = loop.run(mmjax.Scene(10), corpus, 5)
    program, params, local = task.program, state.shared.params, state.local
    seen_by_heads = jax.jit(lambda: weighted_e_step(task, params, local, local.guide, 3)[0].bounds)()
    free, confined = (
        jax.jit(
            lambda use=use: em.e_step(
                program, params, task.batch, 3, 1e-3, em.Pass(adjustments=use), guide=local.guide
            )[0]
        )()
        for use in (None, confining(program.confinements(task.batch)))
    )
    np.testing.assert_allclose(seen_by_heads, free.bounds, rtol=1e-5)
    owned = np.asarray(allowed_topics(jnp.arange(4), owners(4, 10)))
    assert owned.sum(1).tolist() == [2] * 4
    objects = np.asarray(task.batch.blocks.objects[0])
    np.testing.assert_allclose(
        confined.topic_counts[:, 0] @ owned.T, (objects[..., None] == np.arange(4)).sum(1), atol=1e-3
    )


def test_the_margin_is_narrow_where_the_bounds_decide_alone():
    corpus = made.regions().with_features(size=np.ones((len(made.regions()), 1)))
    models = mmjax.Scene(4), mmjax.Scene(4, features=()), mmjax.Scene(4, features=(), margin=256)
    assert [mmjax.Trainer(model, corpus)._plan.model.heads[0].margin for model in models] == [256, 16, 256]
