"""What is compiled, how large it is, and that it is let go again."""

import contextlib
import gc
import weakref

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax import _progress
from mmjax._data.packing import pack_counts
from mmjax._training import driver
from mmjax.inference import CoordinateAscent, _compiling
from tests import made

MODEL = mmjax.MMLDA(made.TOPICS)


@pytest.mark.parametrize("method", ["coordinate", "end-to-end"])
def test_other_iterations_compile_nothing(corpus, compiled, method):
    mmjax.fit(MODEL, corpus, method=method, iterations=5).predict(corpus)
    compiled.clear()
    for iterations in (1, 17, 1000 if method == "coordinate" else 40):
        mmjax.fit(MODEL, corpus, method=method, iterations=iterations).predict(corpus)
    if method == "coordinate":
        mmjax.fit(MODEL, corpus, method=CoordinateAscent(inner_steps=3, dual_steps=4, final_dual_steps=900))
    assert compiled == []


def test_twenty_sizes_within_a_twentieth_compile_at_most_twice(compiled):
    counts, labels = made.counts(525)
    for size in range(500, 520):
        mmjax.fit(MODEL, mmjax.Corpus.from_counts(counts[:size], labels[:size], layout="sparse"), iterations=1)
    assert compiled.count("run") in (1, 2)
    assert max(map(compiled.count, compiled)) <= 2


@given(st.integers(0, 2**32 - 1), st.integers(20, 3000), st.integers(1, 70))
def test_documents_of_one_length_meet_few_shapes_and_little_padding(seed, size, length):
    words = np.random.default_rng(seed).permuted(np.tile(np.arange(100), (size + size // 20, 1)), axis=1)[:, :length]
    counts = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(len(words) + 1) * length), (len(words), 100))
    for layout in ("dense", "sparse"):
        packed = [pack_counts(counts[:count], layout) for count in np.linspace(size, len(words), 8).astype(int)]
        assert len({(blocks.document.shape, blocks.counts.shape) for blocks in packed}) <= 2
        assert packed[0].document.size < 1.6 * size


# In StableHLO operations, about a quarter above what JAX 0.10 gives. XLA's time follows them closely.
MOST_OPERATIONS = {
    "MMLDA": {
        "prepared": 620,
        "init": 2100,
        "run": 1900,
        "label_free": 900,
        "solve_heads": 1550,
        "calibration": 900,
        "_measured": 490,
    },
    "Scene": {
        "prepared": 260,
        "init": 950,
        "run": 2850,
        "label_free": 910,
        "weights_without_fold": 250,
        "bounds_from_own_fold": 330,
        "solve_heads": 1650,
        "calibration": 920,
        "_measured": 940,
    },
}


@pytest.mark.parametrize("name", MOST_OPERATIONS)
def test_each_program_is_compiled_once_and_stays_small(name, monkeypatch, compiled):
    sizes, program = {}, _compiling.Stage.executable

    def measured(stage, *args, **static):
        found = program(stage, *args, **static)
        sizes[stage.function.__name__] = found.jitted.lower(*args).as_text().count("stablehlo.")
        return found

    monkeypatch.setattr(_compiling.Stage, "executable", measured)
    corpus = made.regions() if name == "Scene" else made.corpus(layout="sparse")
    mmjax.fit(getattr(mmjax, name)(7), corpus, iterations=2).predict(corpus)
    assert sizes.keys() == MOST_OPERATIONS[name].keys()
    assert {stage: size for stage, size in sizes.items() if size > MOST_OPERATIONS[name][stage]} == {}
    assert [stage for stage in sizes if compiled.count(stage) != 1] == []


def test_old_programs_are_let_go():
    stage, client = _compiling.Stage(lambda values: values.sum()), jax.devices()[0].client
    first = weakref.ref(stage.executable(np.zeros(0)).jitted.__wrapped__)
    _compiling._executable.cache_clear()
    gc.collect()
    before = len(client.live_executables())
    for size in range(2 * _compiling._PROGRAMS_KEPT):
        assert stage(np.ones(size)) == size
    gc.collect()
    assert first() is None
    assert 0 < len(client.live_executables()) - before < 1.1 * _compiling._PROGRAMS_KEPT


def test_traced_objects_skip_the_young_generations_only_while_programs_are_added():
    def is_aged_by_planning(size):
        gc.collect()
        # Nothing is aged while any object is frozen, and Python 3.12 freezes some of its own in each full collection.
        gc.unfreeze()
        with _compiling.planning():
            stage(np.ones(size))
            made_meanwhile = [size]
        # The collector may have moved it up by one generation since.
        return not any(each is made_meanwhile for young in (0, 1) for each in gc.get_objects(young))

    stage = _compiling.Stage(lambda values: values.sum())
    _compiling._executable.cache_clear()
    assert is_aged_by_planning(1)
    assert not is_aged_by_planning(1)
    for size in range(2, _compiling._PROGRAMS_KEPT + 1):
        stage.executable(np.ones(size))
    assert not is_aged_by_planning(0)


def test_a_fit_keeps_the_last_pace_only_with_the_same_settings(corpus, monkeypatch):
    def chunks(inner_steps):
        advances = []
        monkeypatch.setattr(_progress, "bar", lambda *_: contextlib.nullcontext(advances.append))
        mmjax.fit(MODEL, corpus, method=CoordinateAscent(9, 0.0, inner_steps=inner_steps))
        return [advance for advance in advances if advance]

    monkeypatch.setattr(driver, "_SECONDS_PER_CHUNK", 1e6)
    monkeypatch.setattr(driver, "_LAST_PACE", {})
    assert [chunks(3), chunks(3), chunks(50)] == [[1, 8], [9], [1, 8]]
