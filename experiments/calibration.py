"""The expected calibration error of `predict_proba`, and what calibrating adds to the time of a fit."""

import functools
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common
from mmjax._fitted.scoring import calibration_bins

_BINS = 15
_REPEATS = 9
_SETS = {
    "newsgroups": ("newsgroups/train.svm.gz", "newsgroups/test.svm.gz"),
    "banking77": ("texts/banking77/train.csv", "texts/banking77/test.csv"),
    "labelme-scenes": ("labelme-scenes/train", "labelme-scenes/test"),
}


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default=",".join(_SETS), show_default=True)
@common.seeds_option(3)
def main(data: Path, sets: str, seeds: int) -> None:
    common.start()
    results = common.Results()
    for name in sets.split(","):
        train = mmjax.read(data / _SETS[name][0])
        test, models = (
            mmjax.read(data / _SETS[name][1], like=train),
            [mmjax.MMLDA(calibrate=on) for on in (False, True)],
        )
        mmjax.fit(models[1], train), mmjax.fit(models[0], train)
        for seed in range(seeds):
            # In pairs, since a shared machine's speed drifts by more than calibrating takes.
            runs = [
                [common.timed(functools.partial(mmjax.fit, each, train, seed)) for each in models]
                for _ in range(_REPEATS)
            ]
            fitted, ratio = runs[0][1][0], np.median([whole / plain for (_, plain), (_, whole) in runs])
            is_right = fitted.predict(test) == test.labels
            results.add("Accuracy", name, is_right.mean())
            error = calibration_bins(fitted.predict_proba(test).max(1), is_right, _BINS)[0]
            results.add("Expected calibration error", name, error)
            results.add("Time that calibrating adds, once compiled", name, ratio - 1)
    results.print("Default settings (%)")


if __name__ == "__main__":
    main()
