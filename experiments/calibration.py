"""The expected calibration error of `predict_proba`, and what calibrating adds to the time of a fit."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common
from mmjax._fitted.scoring import calibration_bins

_BINS = 15
_FEWEST_PAIRS, _SECONDS_OF_PAIRS = 5, 45
_SETS = {
    "newsgroups": ("newsgroups/train.svm.gz", "newsgroups/test.svm.gz"),
    "banking77": ("texts/banking77/train.csv", "texts/banking77/test.csv"),
    "labelme-scenes": ("labelme-scenes/train", "labelme-scenes/test"),
}


def _timed_in_pairs(plain: Callable[[], mmjax.Fitted], whole: Callable[[], mmjax.Fitted]) -> tuple[mmjax.Fitted, float]:
    """The median ratio of times, since a shared machine's speed drifts by more than calibrating takes."""
    ratios: list[float] = []
    until = time.monotonic() + _SECONDS_OF_PAIRS
    while len(ratios) < _FEWEST_PAIRS or time.monotonic() < until:
        (_, without), (fitted, seconds) = common.timed(plain), common.timed(whole)
        ratios.append(seconds / without)
    return fitted, float(np.median(ratios))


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
            fitted, ratio = _timed_in_pairs(*(functools.partial(mmjax.fit, each, train, seed) for each in models))
            is_right = fitted.predict(test) == test.labels
            results.add("Accuracy", name, is_right.mean())
            error = calibration_bins(fitted.predict_proba(test).max(1), is_right, _BINS)[0]
            results.add("Expected calibration error", name, error)
            results.add("Time that calibrating adds, once compiled", name, ratio - 1)
    results.print("Default settings (%)")


if __name__ == "__main__":
    main()
