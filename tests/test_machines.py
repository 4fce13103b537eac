"""Cores, the compiler's options and cache, what an accelerator would run, and the cost of one prediction."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
import scipy.sparse as sp

import mmjax
from mmjax import _cores, _loops, _xla
from mmjax._cli import check
from mmjax._data import generated
from mmjax._data.packing import pack_counts
from mmjax._fitted import inferring
from mmjax._io.vision import batching
from mmjax._training import layout, prepare
from mmjax._training.resolve import resolve
from mmjax.inference import _compiling, _stages
from tests import made


def in_python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("environment", "count", "expected"),
    [
        ({"LOKY_MAX_CPU_COUNT": "1"}, None, 1),
        ({"JAX_NUM_CPU_DEVICES": "3"}, None, 3),
        ({"XLA_FLAGS": "--xla_force_host_platform_device_count=5"}, None, 5),
        ({"JAX_NUM_CPU_DEVICES": "3"}, 1, 1),
    ],
)
def test_cores_follow_the_quota_the_users_settings_and_the_flag(environment, count, expected):
    code = f"""
import click, jax
from mmjax._cli import options, process
click.command()(options.cores(process.start_jax))({["--cores", str(count)] if count else []}, standalone_mode=False)
print(jax.device_count())"""
    assert in_python(code, **environment) == [str(expected)]


def test_compiler_options_are_for_the_cpu_and_yield_to_the_users(monkeypatch):
    monkeypatch.setattr(_xla, "_known_options", lambda: {*_xla._ALWAYS, *_xla._ON_ONE_THREAD, *_xla._OTHERS})
    monkeypatch.setattr(jax, "jit", lambda _, compiler_options: compiler_options)
    monkeypatch.setenv("XLA_FLAGS", "")
    assert "xla_cpu_parallel_codegen_split_count" in _xla.jit(abs)
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=7")
    assert "xla_cpu_parallel_codegen_split_count" not in _xla.jit(abs)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert _xla.jit(abs) is None


@pytest.mark.usefixtures("optimised")
def test_only_brief_stages_go_unoptimised(monkeypatch):
    levels, jit = {}, jax.jit

    def noting(function, compiler_options=None, **keywords):
        levels[function.__name__] = (compiler_options or {}).get("xla_backend_optimization_level")
        return jit(function, **keywords)

    monkeypatch.setattr(_xla, "_known_options", lambda: {"xla_backend_optimization_level"})
    monkeypatch.setattr(jax, "jit", noting)
    for size, level in [(1_000, 0), (20_000_000, 1)]:
        _compiling.Stage(np.sum, skip_optimisation=_stages._few_numbers).executable(np.zeros(size))
        _compiling.Stage(np.mean).executable(np.zeros(size))
        assert levels == {"sum": level, "mean": 1}


def test_blas_gets_its_threads_back_whichever_fit_ends_first():
    def threads():
        return {library["num_threads"] for library in _cores._blas().info()}

    first, second = _cores.one_blas_thread(), _cores.one_blas_thread()
    with _cores._blas().limit(limits=2):
        before = threads()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_a_damaged_entry_of_the_compilation_cache_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "new.ldac").write_text(made.ldac(made.counts(5)[0]))
    arguments = ["predict", str(Path(__file__).parent / "fixtures/v1/mmlda.mmjax"), str(tmp_path / "new.ldac")]
    code = f"import mmjax._cli; mmjax._cli.main({arguments})"
    environment = {"MMJAX_CACHE": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    first = in_python(code, **environment)
    (entry,) = (tmp_path / "compiled").glob("*measured*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert in_python(code, **environment) == first
    assert entry.stat().st_size > 1000


def test_pictures_in_batches_get_their_own_results(monkeypatch):
    monkeypatch.setattr(batching, "batch_size", lambda: 4)
    product = batching.PerPicture(lambda picture, weights: picture @ weights)
    pictures, weights = np.arange(120.0).reshape(40, 3), [np.eye(3), 2 * np.eye(3)]
    with ThreadPoolExecutor(9) as pool:
        found = list(pool.map(lambda row: product(pictures[row], weights[row % 7 == 0]), range(40)))
    np.testing.assert_array_equal(found, pictures * (1 + (np.arange(40) % 7 == 0))[:, None])
    with pytest.raises(TypeError):
        product(pictures[0], np.eye(2))


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_each_accelerator_gets_a_share_of_a_small_corpus(monkeypatch, layout):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    blocks = pack_counts(sp.csr_array(made.counts()[0]), layout)
    assert (blocks.document >= 0).any(1).sum() == jax.local_device_count() == 4


@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
def test_a_few_documents_meet_only_their_own_words(monkeypatch):
    counts, labels = generated.word_counts(6_000, 0, 40_000)
    fitted = mmjax.fit(mmjax.MMLDA(4, features="words"), mmjax.Corpus.from_counts(counts, labels), iterations=2)
    new = generated.word_counts(200, 1, 40_000)[0]
    new = sp.hstack([new, np.ones((2, 1))], format="csr")
    seen, narrowed = [], inferring.narrowed
    monkeypatch.setattr(inferring, "narrowed", lambda *given: seen.append(found := narrowed(*given)) or found)
    np.testing.assert_allclose(
        fitted.decision_function(new), jax.jit(fitted.decision_function)(new.toarray()), atol=1e-4
    )
    assert [blocks.num_words < 5_000 for _, blocks in seen] == [True]


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setattr(_xla, "cores_are_devices", lambda: True)
    monkeypatch.setitem(_xla._ON_ONE_THREAD, "xla_cpu_no_such_option", True)
    assert _xla.jit(abs, is_many_small_steps=True)(-2) == 2


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/", "memory.max"),
        ("0::/slurm/job_7/step_0", "slurm/job_7/step_0/memory.max"),
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("5:cpu:/other\n4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("4:memory:/docker/1f3", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_memory_is_a_cgroups_if_that_is_less(monkeypatch, tmp_path, membership, file):
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(_cores, "_OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(_cores, "_CGROUP_ROOT", tmp_path)
    for written, expected in (("max\n", psutil.virtual_memory().total), ("1048576\n", 2**20)):
        (tmp_path / file).write_text(written)
        assert _cores.memory_limit.__wrapped__() == expected


def test_an_accelerators_blocks_are_sized_in_bytes(monkeypatch):
    corpus = generated.words(819_200)
    plain, with_moments = (resolve(model, corpus).program for model in (mmjax.MMLDA(40), mmjax.SLDA(40)))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(layout, "memory_limit", lambda: 2**34)
    views = corpus._data.views
    entries = [views.main.counts[0].size * prepare.blocks_at_once(own, views, 1) for own in (plain, with_moments)]
    assert 2**25 < 4 * 40 * entries[0] <= 2**27
    assert 4 * 40**2 * entries[1] <= 2**27


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_an_accelerators_blocks_and_loops_give_the_same_fit(monkeypatch, layout):
    corpus = made.corpus(600, layout=layout)
    wanted = mmjax.fit(mmjax.MMLDA(made.TOPICS, C=1.0, calibrate=False), corpus, iterations=2)
    monkeypatch.setattr(prepare, "blocks_at_once", lambda *_: 3)
    monkeypatch.setattr(_loops, "turns_at_once", lambda: 4)
    found = mmjax.fit(mmjax.MMLDA(made.TOPICS, C=1.0, calibrate=False), corpus, iterations=2)
    np.testing.assert_allclose(found.topic_word, wanted.topic_word, atol=1e-4)
    np.testing.assert_allclose(found.decision_function(corpus), wanted.decision_function(corpus), atol=0.1)


def test_the_check_covers_the_encoders_and_a_sweep(cli, monkeypatch):
    monkeypatch.setattr(batching, "batch_size", lambda: 4)
    lines = cli("check", "--only", "sift,dino,bert,sweep").stdout.splitlines()
    assert [line.split()[-1] for line in lines[1:]] == ["ok"] * 4


def test_the_check_passes_and_can_fail(cli, monkeypatch):
    lines = cli("check", "--only", "lda", "--tokens", 40_000).stdout.splitlines()
    assert lines[1].split()[::3] == ["lda", "ok"]
    assert lines[-1].split()[:2] == ["lda", "40,000"]
    case = check._case("lda")
    other_start = case._replace(fit=lambda corpus, **options: case.fit(corpus, key=len(options["devices"]), **options))
    monkeypatch.setattr(check, "_case", lambda _: other_start)
    assert "FAILED" in cli("check", "--only", "lda", "--no-timings", code=1).stdout
