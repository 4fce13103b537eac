"""The forms that a CPU runs faster, against NumPy."""

import gc

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import mmjax
from mmjax import _cpu_forms
from mmjax._collector import imported
from mmjax._data import scatter
from mmjax._data.scatter import add_rows, sum_by_slot
from mmjax._data.tokeniser import Tokeniser
from mmjax._keys import from_key_data, key_data, uniform_rows
from mmjax.inference import _compiling
from tests import made


def entries(columns):
    generator = np.random.default_rng(columns)
    table, factors, rows = (np.float32(generator.normal(size=size)) for size in [(9, columns), (6, 5), (6, columns)])
    return table, generator.integers(9, size=(6, 5), dtype=np.int32), factors, rows


@pytest.mark.parametrize("columns", [1, 40, 64, 65, 95, 96, 154, 159])
def test_rows_are_added_whole_and_in_pieces(columns):
    table, targets, factors, rows = entries(columns)
    expected = table.astype(float)
    np.add.at(expected, targets, factors[..., None] * rows[:, None])
    np.testing.assert_allclose(jax.jit(add_rows)(table, targets, factors, rows), expected, atol=1e-5)


def test_added_rows_have_gradients_and_batches():
    table, targets, factors, rows = entries(70)
    weights = np.float32(np.random.default_rng(0).normal(size=table.shape))

    def total(table, factors, rows):
        return (add_rows(table, targets, factors, rows) * weights).sum()

    expected = weights, (weights[targets] * rows[:, None]).sum(-1), (weights[targets] * factors[..., None]).sum(1)
    for found, wanted in zip(jax.jit(jax.grad(total, (0, 1, 2)))(table, factors, rows), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    batch = np.stack([rows, 2 * rows]).reshape(2, 6, 2, 35)
    summed = jax.jit(jax.vmap(lambda each: sum_by_slot(each, targets[:, 0], 9)))(batch)
    np.testing.assert_allclose(summed, np.einsum("rs,brij->bsij", np.eye(9)[targets[:, 0]], batch), atol=1e-5)


def test_an_accelerator_gets_a_scatter_and_no_loop():
    code = jax.jit(add_rows).trace(*entries(70)).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.scatter" in code
    assert "stablehlo.while" not in code


@given(arrays(np.float32, (3, 7), elements=st.floats(width=32, allow_nan=False, allow_subnormal=False)))
def test_the_largest_value_is_the_maximum(values):
    np.testing.assert_array_equal(jax.jit(_cpu_forms.largest)(values), values.max(-1, keepdims=True))


@given(arrays(np.float32, (3, 7), elements=st.sampled_from([-np.inf, -2.5, -0.0, 0.0, 1.0, 3.0])))
def test_the_place_of_the_largest_value_is_the_first_of_equals(values):
    np.testing.assert_array_equal(jax.jit(_cpu_forms.place_of_largest)(values), values.argmax(-1))


def test_every_width_has_pieces_that_stay_native_code():
    assert max(size + width % size for width in range(65, 4097) for size in [scatter._piece_size(width)]) <= 60


@given(st.text("ab1_'+#!?-. \n^`", max_size=30) | st.text(st.characters(max_codepoint=127), max_size=30))
def test_ascii_is_cut_as_other_text_is(text):
    cut = Tokeniser(2, 2)
    assert cut(text) == [token for token in cut(f"{text} é") if "é" not in token]


@pytest.mark.parametrize("seed", range(3))
def test_hashed_numbers_are_uniform_and_independent(seed):
    def drawn(seed, purpose):
        return np.float64(uniform_rows(from_key_data(key_data(seed), purpose), np.arange(4000), (50,)))

    numbers = drawn(seed, "start")
    assert stats.kstest(numbers.ravel(), "uniform").pvalue > 1e-3
    for other in (np.roll(numbers, 1, 0), np.roll(numbers, 1, 1), drawn(seed + 1, "start"), drawn(seed, "graph")):
        assert stats.pearsonr(numbers.ravel(), other.ravel()).pvalue > 1e-3
    # The start needs independent columns. Those of random numbers have singular values within √(50 / 4000) of 1.
    values = np.linalg.svd((numbers - 0.5) * (12 / 4000) ** 0.5, compute_uv=False)
    assert np.abs(values - 1).max() < 0.14


@pytest.mark.parametrize("is_enabled", [True, False])
def test_importing_leaves_the_collector_as_it_was(is_enabled, tmp_path, monkeypatch):
    (tmp_path / f"new_{is_enabled}.py").write_text("import gc\nwas_running = gc.isenabled()")
    monkeypatch.syspath_prepend(tmp_path)
    before = gc.get_freeze_count()
    (gc.enable if is_enabled else gc.disable)()
    try:
        assert not imported(f"new_{is_enabled}").was_running
        assert (gc.isenabled(), gc.get_freeze_count()) == (is_enabled, before)
    finally:
        gc.enable()


def test_a_solve_that_reaches_the_gap_it_was_given_is_sound(corpus):
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus, method=mmjax.inference.CoordinateAscent(gap=0.9))
    assert fitted.status in (mmjax.Status.CONVERGED, mmjax.Status.ITERATION_LIMIT)


@pytest.mark.parametrize("size", [3, 256, 60_001])
def test_many_equal_pseudo_counts_sum_precisely(size):
    values = np.full((size, 3), [0.87, 0.05, 0.3], np.float32)
    np.testing.assert_allclose(_compiling.Stage(_cpu_forms.column_sums)(values), values.sum(0, dtype=float), 5e-6)


def test_a_long_axis_keeps_the_tree_of_sums():
    values = np.full(2**22, 0.87, np.float32)
    np.testing.assert_allclose(_compiling.Stage(lambda terms: terms.sum())(values), values.sum(dtype=float), 1e-5)


def test_sparse_words_come_back_in_the_users_order():
    counts, labels = made.counts()
    counts = sp.csr_array(counts)
    order = np.random.default_rng(0).permutation(counts.shape[1])
    model = mmjax.MMLDA(made.TOPICS, features="words", weighting="tfidf")
    dense = mmjax.fit(model, mmjax.Corpus.from_counts(counts, labels, layout="dense"), iterations=2)
    sparse = mmjax.fit(model, mmjax.Corpus.from_counts(counts[:, order], labels, layout="sparse"), iterations=2)
    np.testing.assert_allclose(sparse.topic_word, np.asarray(dense.topic_word)[:, order], atol=1e-4)
    np.testing.assert_allclose(sparse.decision_function(counts[:, order]), dense.decision_function(counts), atol=1e-2)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_heads_product_and_its_gradient(outputs):
    generator = np.random.default_rng(0)
    values, weights, slopes = (np.float32(generator.normal(size=size)) for size in [(7, 5), (5, outputs), (7, outputs)])
    scores, backward = jax.vjp(lambda weights: _cpu_forms.product(values, weights), weights)
    np.testing.assert_allclose(scores, values @ weights, atol=1e-5)
    np.testing.assert_allclose(backward(slopes)[0], values.T @ slopes, atol=1e-5)
    np.testing.assert_allclose(_cpu_forms.weighted_sums(values, slopes), values.T @ slopes, atol=1e-5)
