"""Fits and predictions beside TF-IDF with LinearSVC, and beside the program fasttext if it is installed."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import mmjax
from experiments import common, data_sets
from experiments.data_sets import Part
from mmjax._cores import available_cores

_ROUNDS, _CALLS = 5, 200
_FASTTEXT = "-epoch 25 -lr 1.0 -wordNgrams 2 -verbose 0"


def _pipelines(train: Part) -> dict[str, Any]:
    if not train.are_texts:
        return {"TF-IDF + LinearSVC": make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC())}
    return {
        "TF-IDF + LinearSVC": make_pipeline(TfidfVectorizer(), LinearSVC()),
        "The same with pairs of words, as ours has": make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC()),
    }


def _narrow(part: Part, width: int) -> Part:
    """As LIBLINEAR wants counts."""
    matrix = sp.csr_matrix(part.documents, dtype=np.float64)
    matrix.resize(matrix.shape[0], width)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return part._replace(documents=matrix)


def _fasttext(train: Part, test: Part) -> tuple[float, float]:
    """Its time includes writing its model, since it is a program."""
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("train", train), ("test", test)):
            words = (" ".join(re.findall(r"\w+|\S", text.lower())) for text in part.documents)
            Path(folder, name).write_text(
                "".join(f"__label__{y} {x}\n" for x, y in zip(words, part.truth, strict=True))
            )
        command = f"fasttext supervised -input train -output m -bucket 200000 -thread {available_cores()} {_FASTTEXT}"
        seconds = common.timed(lambda: subprocess.run(command.split(), cwd=folder, check=True))[1]
        return seconds, float(subprocess.check_output(["fasttext", "test", "m.bin", "test"], cwd=folder).split()[3])


def _many_classes(count: int, each: int, seed: int) -> Part:
    """Texts of ten words, of which about four come from twelve that belong to the class."""
    generator, labels = np.random.default_rng(seed), np.arange(count * each) % count
    own = np.random.default_rng(0).integers(100, 8_000, (count, 12))[
        labels[:, None], generator.integers(0, 12, (len(labels), 10))
    ]
    words = np.where(generator.random(own.shape) < 0.4, own, (8_000 ** generator.random(own.shape)).astype(int))
    return Part(np.array([" ".join(f"w{word}" for word in row) for row in words], object), "labels", labels)


def _parts(data: Path, name: str) -> tuple[Part, Part]:
    if name.isdigit():
        return _many_classes(int(name), 10, 1), _many_classes(int(name), 2, 2)
    train, test = data_sets.parts(data, name, True)
    return (
        (train, test)
        if train.are_texts
        else (_narrow(train, train.documents.shape[1]), _narrow(test, train.documents.shape[1]))
    )


@click.command(help=__doc__)
@common.data_option
@click.option(
    "--sets", default="banking77,clinc150,newsgroups", help="A number stands for so many made-up classes, fitted once."
)
def main(data: Path, sets: str) -> None:
    common.start(compilation_cache=False)
    for name in sets.split(","):
        train, test = _parts(data, name)
        fits = {"mmjax": lambda train=train: mmjax.fit(mmjax.MMLDA(), train._replace(vocabulary=None).corpus())}
        for title, pipeline in _pipelines(train).items():
            fits[title] = lambda train=train, own=pipeline: own.fit(train.documents, train.truth.tolist())  # type: ignore[misc]
        first = {title: common.timed(fit) for title, fit in fits.items()}
        # In turns, so that a busy machine slows all alike.
        rounds = [[common.timed(fit)[1] for fit in fits.values()] for _ in range(0 if name.isdigit() else _ROUNDS)]
        rounds = rounds or [[seconds for _, seconds in first.values()]]
        seconds, rows = np.median(rounds, 0), []
        for (title, (model, at_first)), own in zip(first.items(), seconds, strict=True):
            one = common.warm_time(lambda model=model, test=test: model.predict(test.documents[:1]), _CALLS)[2]  # type: ignore[misc]
            accuracy = 100 * np.mean(model.predict(test.documents) == test.truth)
            rows.append(
                [
                    title,
                    f"{own:.2f}",
                    f"{seconds[0] / own:.2f}",
                    f"{at_first:.1f}",
                    f"{1e3 * one:.2f}",
                    f"{accuracy:.1f}",
                ]
            )
        if train.are_texts and shutil.which("fasttext") and not name.isdigit():
            own, accuracy = _fasttext(train, test)
            rows.append(["fastText", f"{own:.2f}", f"{seconds[0] / own:.2f}", "", "", f"{100 * accuracy:.1f}"])
        common.print_table(
            [
                f"{name} made-up classes" if name.isdigit() else name,
                "fit (s)",
                "our time over its",
                "first call (s)",
                "one prediction (ms)",
                "accuracy (%)",
            ],
            rows,
        )
        click.echo(f"Peak memory so far: {common.peak_megabytes():.0f} MB", err=True)


if __name__ == "__main__":
    main()
