"""How time and memory grow with cores, documents, tags and patches, and what streaming costs."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.datasets import dump_svmlight_file

import mmjax
from experiments import common
from mmjax._data import generated

_TOPICS, _DOCUMENT = 40, 100
_SIZES = {"documents": 10_000, "tags": 30, "patches": 100}


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs in a new process, whose peak memory and cores are its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _measured(model: mmjax.TopicModel, train: mmjax.Corpus, test: Any) -> tuple[float, float, float]:
    fitted, _, seconds = common.warm_time(lambda: mmjax.fit(model, train))
    return seconds, common.peak_megabytes(), float(np.asarray(fitted.score(test)))


def _on_cores(train: Path, test: Path, cores: int) -> tuple[float, float, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    common.start()
    return _measured(mmjax.MMLDA(_TOPICS), mmjax.read(train), test)


def _grown(what: str, size: int) -> tuple[float, float, float]:
    common.start()
    if what == "documents":
        return _measured(mmjax.MMLDA(_TOPICS), generated.words(size * _DOCUMENT), generated.words(10**5, 1))
    if what == "tags":
        train, test = (generated.words(5_000 * _DOCUMENT, seed, num_tags=size) for seed in (0, 1))
        return _measured(mmjax.MMLDATags(_TOPICS), train, test)
    return _measured(mmjax.MMLDA(_TOPICS), *(generated.vectors(2_000 * size, seed, size) for seed in (0, 1)))


def _growth(pairs: np.ndarray) -> str:
    """Of rows of the small and the large fit's figure."""
    (small, large), ratios = np.median(pairs, 0), pairs[:, 1] / pairs[:, 0]
    return f"{small:.3g} to {large:.4g} (× {np.median(ratios):.1f}, from {ratios.min():.1f} to {ratios.max():.1f})"


def _streamed_fit(train: Path, test: Path) -> tuple[float, float, float]:
    common.start()
    fitted, seconds = common.timed(lambda: mmjax.fit_stream(mmjax.MMLDA(_TOPICS), mmjax.stream(train)))
    return seconds, common.peak_megabytes(), float(np.asarray(fitted.score(test)))


def _write_documents(path: Path, size: int, seed: int) -> None:
    with path.open("wb") as file:
        for part in range(size // 10_000):
            counts, labels = generated.word_counts(10_000 * _DOCUMENT, seed + part)
            counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
            dump_svmlight_file(counts.astype(int), labels, file)


@click.command(help=__doc__)
@common.data_option
@click.option("--streamed", default=1_000_000, show_default=True, help="Generated documents to stream.")
@click.option("--repeats", default=5, show_default=True, help="Pairs of a small and a large fit, in turns.")
def main(data: Path, streamed: int, repeats: int) -> None:
    news = [common.count_files(data, "newsgroups", part)[0] for part in ("train", "test")]
    runs = {f"newsgroups, {name}": _apart(_on_cores, *news, cores) for name, cores in (("one core", 1), ("two", 2))}
    runs["newsgroups, streamed (with reading and compiling)"] = _apart(_streamed_fit, *news)
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.svm"), Path(folder, "test.svm")
        _write_documents(test, 10_000, 0)
        _write_documents(train, streamed, 1)
        runs[f"{streamed:,} generated, streamed (with reading and compiling)"] = _apart(_streamed_fit, train, test)
    common.print_table(
        ["Fit", "seconds", "peak MB", "accuracy (%)"],
        ([name, f"{t:.1f}", f"{mb:.0f}", f"{100 * score:.1f}"] for name, (t, mb, score) in runs.items()),
    )
    rows = []
    for what, size in _SIZES.items():
        pairs = np.array([[_apart(_grown, what, times * size) for times in (1, 10)] for _ in range(repeats)])
        rows.append([f"{size:,} to {10 * size:,} {what}", _growth(pairs[..., 0]), _growth(pairs[..., 1])])
    common.print_table(["Ten times", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
