"""The expected calibration error of `predict_proba` for each way to train, and its answers to foreign texts."""

from pathlib import Path

import click

import mmjax
from experiments import common, data_sets
from mmjax._fitted.scoring import calibration_bins

_BINS = 15
_WAYS = {
    "default": lambda train, seed: mmjax.fit(mmjax.MMLDA(), train, seed),
    "streamed": lambda train, seed: mmjax.fit_stream(mmjax.MMLDA(), [train], seed),
    "end-to-end": lambda train, seed: mmjax.fit(mmjax.MMLDA(), train, seed, method="end-to-end"),
}


@click.command(help=__doc__)
@common.data_option
@common.test_option
@common.seeds_option(3)
def main(data: Path, test: bool, seeds: int) -> None:
    common.start()
    results = common.Results()
    for name in ("newsgroups", "clinc150"):
        train, scored = data_sets.parts(data, name, test)
        corpus = train.corpus()
        for way, fit in _WAYS.items():
            for seed in range(seeds):
                fitted = fit(corpus, seed)
                new = fitted._corpus(scored.documents)
                is_right, sureness = fitted.predict(new) == scored.truth, fitted.predict_proba(new).max(1)
                results.add(way, f"{name} accuracy", is_right.mean())
                results.add(way, f"{name} error", calibration_bins(sureness, is_right, _BINS)[0])
    results.print("Calibration (%)")
    results, banking = common.Results(), data_sets.parts(data, "banking77", test)[0].corpus()
    foreign = data_sets.read(data / "texts" / "clinc150" / "out-of-scope.csv", split="all").documents
    for seed in range(seeds):
        sureness = _WAYS["default"](banking, seed).predict_proba(foreign).max(1)
        results.add("A model of banking77", "over 0.9", (sureness > 0.9).mean())
    results.print("clinc150's out-of-scope texts (%)")


if __name__ == "__main__":
    main()
