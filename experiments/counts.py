"""Accuracy on count data: default settings, with the histogram, tuned, and with few labels."""

from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common
from experiments.baselines import svm_accuracy
from experiments.protocol import Split, make_split
from mmjax._training.splits import held_out


def _lda_then_svm(split: Split) -> float:
    lda = mmjax.fit(mmjax.LDA(40), split.train, split.seed)
    roots = [np.sqrt(lda.transform(part)) for part in (split.train, split.test)]
    return svm_accuracy(split, [(root - roots[0].mean(0)) / roots[0].var(0).sum() ** 0.5 for root in roots])


def _few_labels(split: Split, with_rest: bool) -> float:
    labels = np.asarray(split.train.labels)
    labelled = held_out(labels, 0.1, split.seed)[0]
    train = mmjax.Corpus.from_counts(split.train.counts, np.where(labelled, labels, None))  # type: ignore[call-overload]
    return float(
        np.asarray(mmjax.fit(mmjax.MMLDA(40), train if with_rest else train[labelled], split.seed).score(split.test))
    )


def _fit(model: mmjax.TopicModel, split: Split, method: str | None = None) -> float:
    return float(np.asarray(mmjax.fit(model, split.train, split.seed, method=method).score(split.test)))


def _tuned(num_topics: int, split: Split) -> float:
    swept = mmjax.sweep(mmjax.MMLDA(num_topics), split.train, key=split.seed)
    click.echo(f"chose {swept.best_setting}", err=True)
    assert swept.best is not None
    return float(np.asarray(swept.best.score(split.test)))


def _as_in_the_paper(split: Split) -> float:
    model = mmjax.MMLDA(40, refit=False, softness=0, weighting="none", calibrate=False)
    return float(np.asarray(split.tuned(model, {"C": [0.1, 1, 10], "tau": [1, 10, 100, 1000]}).score(split.test)))


ROWS = {
    "default": ("MMLDA", lambda split: _fit(mmjax.MMLDA(40), split)),
    "words": ("MMLDA, `--features words`", lambda split: _fit(mmjax.MMLDA(40, features="words"), split)),
    "tune": ("MMLDA, `--tune`", lambda split: _tuned(40, split)),
    "tune20": ("MMLDA, `--tune`, 20 topics", lambda split: _tuned(20, split)),
    "paper": (
        "MMLDA as in the paper, `--no-refit --softness 0 --weighting none`, C and τ tuned",
        _as_in_the_paper,
    ),
    "collapsed": ("MMLDA, `--method collapsed`", lambda split: _fit(mmjax.MMLDA(40), split, "collapsed")),
    "end-to-end": ("MMLDA, `--method end-to-end`", lambda split: _fit(mmjax.MMLDA(40), split, "end-to-end")),
    "few": ("MMLDA, a tenth of the documents", lambda split: _few_labels(split, False)),
    "semi": ("MMLDA, a tenth labelled and the rest unlabelled", lambda split: _few_labels(split, True)),
    "lda": ("Our LDA, then a tuned SVM", _lda_then_svm),
    "svm": ("Tuned SVM on the words", lambda split: svm_accuracy(split, "words")),
}


@click.command(help=__doc__)
@common.data_option
@common.sets_option
@common.seeds_option(3)
@click.option("--rows", default=",".join(ROWS), show_default=True)
def main(data: Path, sets: str, seeds: int, rows: str) -> None:
    common.start()
    results = common.Results()
    for name in sets.split(","):
        for seed in range(seeds):
            split = make_split(data / name, seed)
            for title, run in (ROWS[row] for row in rows.split(",")):
                results.add(title, name, run(split))
    results.print("Test accuracy (%), 40 topics")


if __name__ == "__main__":
    main()
