"""Sharding, several processes, streaming, checkpoints and lowering for accelerators."""

import functools
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import mmjax
from mmjax._storage import container
from mmjax._storage.spool import Spool
from mmjax.inference import CoordinateAscent, _stages
from tests import made

EXAMPLE = Path(__file__).parents[1] / "examples" / "distributed.py"


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (
            mmjax.MMLDAJoint(made.TOPICS, features="words", learn_alpha=True),
            lambda seed: made.corpus(700, seed, layout="sparse"),
        ),
        (mmjax.Scene(5), lambda seed: made.regions(120, seed, with_objects=True)),
    ],
    ids=["lda", "scene"],
)
def test_four_devices_equal_one(model, make):
    train, test = make(0), make(1)
    assert len(train._data.blocks.document) >= 4
    one, four = (mmjax.fit(model, train, iterations=3, devices=devices) for devices in (None, jax.devices()))
    np.testing.assert_allclose(four.topic_word, one.topic_word, atol=2e-4)
    np.testing.assert_allclose(four.history.bound, one.history.bound, rtol=1e-4)
    assert four.score(test) == pytest.approx(one.score(test), abs=0.02)


def test_a_whole_sharded_fit_is_as_accurate_even_with_idle_devices(fitted, corpus):
    test = made.corpus(900, seed=1)
    assert mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus, devices=jax.devices()).score(test) == pytest.approx(
        fitted.score(test), abs=0.02
    )


def test_vmap_and_jit_go_round_a_sharded_fit():
    train, test = made.corpus(300), made.corpus(seed=1)

    def score(C):
        return mmjax.fit(mmjax.MMCTM(made.TOPICS, C=C), train, iterations=3, devices=jax.devices()[:2]).score(test)

    np.testing.assert_allclose(jax.jit(jax.vmap(score))(np.float32([1e-3, 1.0])), [score(1e-3), score(1.0)], atol=0.012)


def start_workers(folder, iterations):
    counts, labels = made.counts(181)
    # The second process never sees class 0 or the last word.
    labels[1::2], counts[1::2, -1] = labels[1::2].clip(1), 0
    (folder / "data.svm").write_text(made.svmlight(counts, labels))
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    arguments = [folder / "data.svm", folder / "model", str(iterations)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    return [subprocess.Popen([sys.executable, EXAMPLE, address, "2", index, *arguments], **pipes) for index in "01"]


@pytest.fixture
def workers(tmp_path):
    started = []
    yield lambda iterations: started.extend(start_workers(tmp_path, iterations)) or started
    for worker in started:
        worker.kill()
        worker.communicate()


def test_two_processes_equal_one(workers, tmp_path):
    assert [worker.wait(240) for worker in workers(3)] == [0, 0]
    whole, method = mmjax.read(tmp_path / "data.svm"), CoordinateAscent(iterations=3, tolerance=0.0)
    one, two = mmjax.fit(mmjax.MMLDA(6), whole, method=method), mmjax.load(tmp_path / "model")
    assert two.score(whole) == pytest.approx(one.score(whole), abs=0.03)
    np.testing.assert_allclose(two.topic_word, one.topic_word, atol=2e-4)


def test_a_worker_that_dies_ends_the_other_with_an_error(workers, tmp_path):
    first, second = workers(1_000_000)
    assert any("read 90 documents" in line for line in second.stdout)
    time.sleep(12)
    second.kill()
    assert first.wait(180) != 0
    assert not (tmp_path / "model").exists()


def test_streaming_a_file_sorted_by_class(tmp_path):
    (counts, labels), test = made.counts(600), made.corpus(600, seed=1)
    order = np.argsort(labels)
    (tmp_path / "sorted.svm").write_text(made.svmlight(counts[order], labels[order], first=0))
    streamed = mmjax.fit_stream(
        mmjax.MMLDA(made.TOPICS), mmjax.stream(tmp_path / "sorted.svm", batch_size=70), batch_size=100
    )
    assert len(streamed.history.bound) == 12
    assert (
        streamed.score(test)
        > mmjax.fit(mmjax.MMLDA(made.TOPICS), mmjax.Corpus.from_counts(counts, labels)).score(test) - 0.03
    )


def test_spool_returns_what_it_was_given(tmp_path):
    corpus = made.corpus(features=np.random.default_rng(0).normal(size=(90, 2)).round())
    with (tmp_path / "spool").open("w+b") as file:
        spool = Spool(file)
        spool.append(corpus[:50])
        spool.append(corpus[50:])
        fetched, expected = spool.fetch(np.array([89, 3, 50])), corpus[[3, 50, 89]]
    np.testing.assert_array_equal(fetched.counts.toarray(), expected.counts.toarray())
    np.testing.assert_array_equal(fetched.features["features"], expected.features["features"])
    assert (list(map(set, fetched.tags)), *fetched.labels, *fetched.targets) == (
        list(map(set, expected.tags)),
        *expected.labels,
        *expected.targets,
    )


def test_an_interrupted_fit_resumes_to_the_same_result_on_any_cores(tmp_path, monkeypatch):
    before, after = 3, 2
    starts, run, corpus = [], _stages.run, made.corpus(300)
    fit = functools.partial(mmjax.fit, mmjax.MMLDA(made.TOPICS), corpus, iterations=5)
    whole = fit(devices=jax.devices()[:after])

    def interrupted_once(task, method, state, steps, devices):
        if isinstance(state.shared.iteration, jax.Array):
            starts.append(int(state.shared.iteration))
        if starts == [0, 1, 2] and not stopped:
            stopped.append(True)
            raise KeyboardInterrupt
        return run(task, method, state, np.int32(1), devices=devices)

    stopped, interrupted_once.executable = [], run.executable
    monkeypatch.setattr(_stages, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path, devices=jax.devices()[:before])
    resumed = fit(checkpoint=tmp_path, devices=jax.devices()[:after])
    assert starts[:5] == [0, 1, 2, 2, 3]
    np.testing.assert_allclose(resumed.topic_word, whole.topic_word, 0, 0 if before == after else 1e-3)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_from_other_code_is_set_aside_with_a_notice(corpus, tmp_path, monkeypatch):
    def prior(factor):
        def model(self, category, num_categories):
            return numpyro.sample("mix", dist.Dirichlet(jnp.full(self.num_topics, factor * self.alpha)))

        return mmjax.TopicModel(type("Own", (mmjax.models.Dirichlet,), {"model": model})(made.TOPICS))

    def interrupt(loop, task, method, state, *_):
        if isinstance(state.shared.iteration, jax.Array):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_stages.CompiledLoop, "finish", interrupt)
        mmjax.fit(prior(1.0), corpus, checkpoint=tmp_path, iterations=3)
    container.write(tmp_path / "first-release.checkpoint", "checkpoint", 1, None, {})
    with pytest.warns(mmjax.MmjaxWarning, match="written by other code") as caught:
        edited = mmjax.fit(prior(9.0), corpus, checkpoint=tmp_path, iterations=3)
    assert len(caught) == 2
    assert [path.suffix for path in tmp_path.iterdir()] == [".old"] * 2
    np.testing.assert_array_equal(edited.topic_word, mmjax.fit(edited.model, corpus, iterations=3).topic_word)


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, None) for name in ("MMLDAJoint", "MMCTM", "SLDARegression", "Scene")]
    + [("MMLDA", how) for how in ("collapsed", "end-to-end", "svi")],
)
def test_fit_lowers_for_cuda_and_tpu_without_callbacks_or_float64(name, method):
    corpus = (
        made.regions(with_objects=True)
        if "Scene" in name
        else made.corpus(layout="sparse" if "LDA" in name else "dense")
    )

    def train(corpus, key):
        return jax.tree.leaves(mmjax.fit(getattr(mmjax, name)(made.TOPICS), corpus, key, method=method))

    leaves, structure = jax.tree.flatten(corpus)
    flat = jax.jit(lambda leaves, key: train(jax.tree.unflatten(structure, leaves), key))
    program = jax.export.export(flat, platforms=("cuda", "tpu"))(leaves, jax.random.key(0)).mlir_module()
    assert "stablehlo.while" in program
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|recv|infeed|outfeed)", program)
    assert "f64>" not in program
