"""Data that a default should not mind: boilerplate on every text, and targets that are skewed or mostly zero."""

from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common, data_sets, linear

_BOILERPLATE = " Sent from my phone, please excuse the brevity and any typing errors"


@click.command(help=__doc__)
@common.data_option
@common.test_option
@common.seeds_option(3)
def main(data: Path, test: bool, seeds: int) -> None:
    common.start()
    results = common.Results()
    for row, added in (("reviews", ""), ("The same, with 12 words appended", _BOILERPLATE)):
        train, scored = (
            part._replace(documents=part.documents + added) for part in data_sets.parts(data, "reviews", test)
        )
        for seed in range(seeds):
            results.add(
                row, "score", mmjax.fit(mmjax.MMLDA(), train.corpus(), seed).score(scored.documents, scored.truth)
            )
    parts = data_sets.parts(data, "emobank", test)
    mean, deviation = (function(np.float64(parts[0].truth)) for function in (np.mean, np.std))
    for row, change in (("emobank, log-normal", np.exp), ("emobank, mostly zero", lambda z: (z - 0.5).clip(0))):
        train, scored = (part._replace(truth=change((np.float64(part.truth) - mean) / deviation)) for part in parts)
        for seed in range(seeds):
            predicted = mmjax.fit(mmjax.MedLDARegression(), train.corpus(), seed).predict(scored.documents)
            results.add(row, "score", linear.score(scored, predicted))
            results.add(row, "mean prediction / true mean", predicted.mean() / scored.truth.mean())
        results.add(row, "training mean / true mean", train.truth.mean() / scored.truth.mean())
        results.add(row, "ridge", linear.best_linear(train, scored))
    results.print("Accuracy or R² (%)")


if __name__ == "__main__":
    main()
