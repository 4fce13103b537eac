"""How time and memory grow with cores and documents, and what streaming and sharding cost in accuracy."""

import multiprocessing
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np

from experiments import common

_WORDS, _TOPICS, _CLASSES, _LENGTH = 20_000, 40, 10, 50


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs in a new process, whose peak memory and cores are its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _write_documents(path: Path, size: int, seed: int) -> None:
    """Each token comes from one of its class's topics or from any; a topic is a shuffled Zipf law."""
    shuffles = np.random.default_rng(0).permuted(np.tile(np.arange(_WORDS), (_TOPICS, 1)), axis=1)
    generator, pairs = np.random.default_rng(seed), np.array([f"{word}:1" for word in range(_WORDS)], object)
    with path.open("w") as file:
        for _ in range(size // 10_000):
            labels, shape = generator.integers(0, _CLASSES, 10_000), (10_000, _LENGTH)
            own = labels[:, None] + _CLASSES * generator.integers(0, _TOPICS // _CLASSES, (10_000, 1))
            topics = np.where(
                generator.random(shape) < 0.25,
                own,
                generator.integers(0, _TOPICS, (10_000, 3))[:, np.arange(_LENGTH) % 3],
            )
            words = shuffles[topics, (_WORDS ** generator.random(shape)).astype(int) - 1]
            file.writelines(
                f"{label} {' '.join(row)}\n" for label, row in zip(labels, pairs[words].tolist(), strict=True)
            )


def _batch_fit(train: Path, test: Path, cores: int | None, iterations: int, repeats: int) -> tuple[float, float, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import mmjax

    common.start()
    corpus, method = mmjax.read(train), mmjax.inference.CoordinateAscent(iterations=iterations, tolerance=0.0)
    fitted, _, seconds = common.warm_time(lambda: mmjax.fit(mmjax.MMLDA(_TOPICS), corpus, method=method), repeats)
    return seconds, common.peak_megabytes(), float(np.asarray(fitted.score(test)))


def _streamed_fit(train: Path, test: Path) -> tuple[float, float, float]:
    import mmjax

    common.start()
    fitted, seconds = common.timed(lambda: mmjax.fit_stream(mmjax.MMLDA(_TOPICS), mmjax.stream(train)))
    return seconds, common.peak_megabytes(), float(np.asarray(fitted.score(test)))


@click.command(help=__doc__)
@common.data_option
def main(data: Path) -> None:
    news = [common.count_files(data, "newsgroups", part)[0] for part in ("train", "test")]
    runs = {
        f"newsgroups, {name}": _apart(_batch_fit, *news, cores, 30, 2)
        for name, cores in (("one core", 1), ("two cores", 2))
    }
    runs["newsgroups, streamed (with reading and compiling)"] = _apart(_streamed_fit, *news)
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.svm"), Path(folder, "test.svm")
        _write_documents(test, 10_000, 1)
        for size in (10_000, 100_000):
            _write_documents(train, size, 2)
            runs[f"{size:,} generated"] = _apart(_batch_fit, train, test, None, 15, 1)
        _write_documents(train, 1_000_000, 2)
        runs["1,000,000 generated, streamed (with reading and compiling)"] = _apart(_streamed_fit, train, test)
    common.print_table(
        ["Fit", "seconds", "peak MB", "accuracy (%)"],
        ([name, f"{t:.1f}", f"{mb:.0f}", f"{100 * score:.1f}"] for name, (t, mb, score) in runs.items()),
    )
    one, two, _, small, large, _ = runs.values()
    click.echo(f"Two cores are {one[0] / two[0]:.2f} times as fast as one.")
    click.echo(f"Ten times the documents: time × {large[0] / small[0]:.1f}, memory × {large[1] / small[1]:.1f}.")


if __name__ == "__main__":
    main()
