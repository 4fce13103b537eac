"""The dual solver against LIBLINEAR and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from sklearn.datasets import load_digits
from sklearn.svm import LinearSVC, LinearSVR

from mmjax.inference._heads import primal
from mmjax.inference._heads.dual import solve_dual
from mmjax.inference._heads.problem import Problem
from mmjax.models._heads.duals import project_on_simplex

PIXELS, DIGITS = (array[:500] for array in load_digits(return_X_y=True))
FEATURES = np.c_[(PIXELS - PIXELS.mean(0)) / 35, np.ones(500)]
TRUTH = np.eye(10)[DIGITS]
LIBLINEAR = {"fit_intercept": False, "tol": 1e-6, "max_iter": 200_000, "random_state": 0}


def solve(violations, outputs, cost, resting, separable=False, warm=None, softness=0.0, descend=False):
    zero, on_simplex = jnp.zeros((FEATURES.shape[1], outputs)), bool(resting.any())
    problem = Problem(
        lambda w: violations(FEATURES @ w),
        zero,
        jnp.asarray(cost),
        softness,
        jnp.asarray(resting),
        on_simplex,
        separable,
        lambda x: x,
    )
    start = warm or (jnp.zeros(resting.shape), jnp.full(outputs if separable else (), 500.0))
    inverse = np.linalg.inv(np.eye(len(zero)) + 0.1 * (FEATURES.T * cost) @ FEATURES)

    def both():
        descent = primal.descend(problem, zero, lambda gradient: inverse @ gradient, 1000, 1e-3) if descend else None
        return solve_dual(problem, *start, 5000, 1e-3, descent)

    return jax.jit(both)()


def crammer_singer(scores):
    return scores - (scores * TRUTH).sum(1, keepdims=True) + 1 - TRUTH


@pytest.mark.parametrize(("C", "weights"), [(0.05, np.ones(10)), (10.0, np.ones(10)), (1.0, np.linspace(0.2, 3, 10))])
def test_reaches_liblinears_crammer_singer_objective(C, weights):
    cost = C * weights[DIGITS]
    theirs = LinearSVC(C=C, multi_class="crammer_singer", class_weight=dict(enumerate(weights)), **LIBLINEAR)
    solution = solve(crammer_singer, 10, cost, TRUTH, descend=True)
    ours, reference = (
        (w**2).sum() / 2 + cost @ crammer_singer(FEATURES @ w).max(1)
        for w in (np.float64(solution.weights), theirs.fit(FEATURES, DIGITS).coef_.T)
    )
    assert solution.gap <= 1e-3
    assert ours == pytest.approx(reference, rel=1e-3)
    assert (
        solve(crammer_singer, 10, cost, TRUTH, warm=(solution.offsets, solution.curvature)).steps < solution.steps / 4
    )


def test_all_tags_at_once_reach_liblinears_objectives():
    signs = 2 * TRUTH - 1
    solution = solve(lambda scores: 1 - signs * scores, 10, np.ones(500), 0 * TRUTH, separable=True)
    theirs = LinearSVC(loss="hinge", **LIBLINEAR).fit(FEATURES, DIGITS).coef_.T
    ours, reference = (
        (w**2).sum() / 2 + np.maximum(1 - signs * (FEATURES @ w), 0).sum()
        for w in (np.float64(solution.weights), theirs)
    )
    assert ours == pytest.approx(reference, rel=1e-3)


@pytest.mark.parametrize("descend", [False, True])
def test_softened_hinge_reaches_scipys_objective(descend):
    def objective(flat):
        weights = flat.reshape(-1, 10)
        violations = crammer_singer(FEATURES @ weights)
        # The nearest point of the simplex, by sorting.
        values = TRUTH + violations / 2
        shift = ((np.cumsum(-np.sort(-values), 1) - 1) / np.arange(1, 11)).max(1, keepdims=True)
        offsets = np.maximum(values - shift, 0) - TRUTH
        return flat @ flat / 2 + (offsets * (violations - offsets)).sum(), (weights + FEATURES.T @ offsets).ravel()

    solution = solve(crammer_singer, 10, np.ones(500), TRUTH, softness=2.0, descend=descend)
    assert (solution.steps == 0) == descend
    reference = optimize.minimize(objective, np.zeros(650), jac=True, method="L-BFGS-B").fun
    assert objective(np.float64(solution.weights).ravel())[0] == pytest.approx(reference, rel=1e-3)
    assert float(solution.objective) == pytest.approx(reference, rel=1e-3)


@pytest.mark.parametrize("C", [0.01, 1.0, 300.0])
def test_descent_and_dual_agree_on_rounded_tag_hinges(C):
    arguments = lambda scores: 1 - (2 * TRUTH - 1) * scores, 10, np.full(500, C), 0 * TRUTH, True
    dual, both = (solve(*arguments, softness=1.5, descend=descend) for descend in (False, True))
    assert both.gap <= 1e-3
    assert float(both.objective) == pytest.approx(float(dual.objective), rel=1e-3)


def test_epsilon_insensitive_loss_reaches_liblinears_objective():
    def violations(scores):
        return (DIGITS[:, None] / 3 - scores) * np.array([1, -1]) - 0.1

    solution = solve(violations, 1, np.ones(500), np.zeros((500, 2)))
    theirs = LinearSVR(epsilon=0.1, **LIBLINEAR).fit(FEATURES, DIGITS / 3).coef_[:, None]
    ours, reference = (
        (w**2).sum() / 2 + np.maximum(violations(FEATURES @ w), 0).sum() for w in (np.float64(solution.weights), theirs)
    )
    assert ours == pytest.approx(reference, rel=1e-3)


project = jax.jit(project_on_simplex)


@given(st.lists(st.floats(-50, 50, width=32), min_size=6, max_size=6), st.integers(0, 5), st.sampled_from([1e-3, 1.0]))
def test_projection_is_the_nearest_point_of_the_simplex(values, label, scale):
    resting, offsets = np.eye(6)[label], scale * np.array(values)
    shift = optimize.brentq(lambda t: np.maximum(resting + offsets - t, 0).sum() - 1, -100, 100)
    np.testing.assert_allclose(
        project(offsets[None], resting[None])[0] + resting, np.maximum(resting + offsets - shift, 0), atol=2e-5
    )
