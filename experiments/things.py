"""Things on a background, from tags alone: the tags, and the classes of the photographs that have one tag."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common, probes
from experiments.baselines import svm_accuracy, svm_tag_scores
from experiments.protocol import Split
from mmjax._data.recoding import with_truth
from mmjax._training.splits import held_out

_PROBE, _FOLDS = "Linear probe: class token and mean patch", 3


@click.command(help=__doc__)
@click.argument("index", type=common.PATH)
@common.seeds_option(3)
def main(index: Path, seeds: int) -> None:
    common.start()
    results, train = common.Results(), mmjax.read(index, split="train", patches="dino")
    test = mmjax.read(index, split="test", like=train)
    for seed in range(seeds):
        results.add("Topics", "tags, F1", mmjax.fit(mmjax.MMLDATags(), train, seed).score(test))
    split = probes.with_probe_features(Split(train, None, test, 0))
    results.add(_PROBE, "tags, F1", svm_tag_scores(split, "token,mean")["calibrated"]["micro_f1"])

    tags: Any = train.tags
    rows = np.flatnonzero([len(own) == 1 for own in tags])
    labels = [tags[row][0] for row in rows]
    single = with_truth(split.train[rows], "labels", labels)
    for seed, held in enumerate(held_out(labels, _FOLDS, 0)):
        for row, places in (("Topics", "auto"), ("Topics, `--places cells`", "cells")):
            fitted = mmjax.fit(mmjax.MMLDA(features=(), places=places, calibrate=False), single[~held], seed)
            results.add(row, "one tag, accuracy", fitted.score(single[held]))
        results.add(
            _PROBE, "one tag, accuracy", svm_accuracy(Split(single[~held], None, single[held], seed), "token,mean")
        )
    results.print("things (%)")


if __name__ == "__main__":
    main()
