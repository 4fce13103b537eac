"""The classes' shares of batches in which they were shifted: corrected, and by counting the predictions."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common, data_sets

SETS = "newsgroups ag-news r8 reviews german-news chinese-reviews sst5 poliblog pbmc labelme-bow banking77-rare"
_BATCHES, _LARGEST_BATCH, _LEAST_KEPT = 10, 1_000, 0.05


def batches(truth: np.ndarray, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Different rows. Each class keeps a random part of its own, from all to a twentieth."""
    names, codes = np.unique(truth, return_inverse=True)
    for _ in range(_BATCHES):
        kept = _LEAST_KEPT ** generator.random(len(names))
        yield generator.permutation(np.flatnonzero(generator.random(len(truth)) < (kept / kept.max())[codes]))[
            :_LARGEST_BATCH
        ]


def fits(train: data_sets.Part, seeds: int) -> Iterator[tuple[str, int, mmjax.Fitted, mmjax.Corpus | None]]:
    """The first seed's model is also given its training corpus, to measure its confusion by further fits."""
    corpus = train.corpus()
    for seed in range(seeds):
        yield "By default", seed, (fitted := mmjax.fit(mmjax.MMLDA(), corpus, seed)), None
        if not seed:
            yield "With `training`, one seed", seed, fitted, corpus


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default=",".join(SETS.split()), show_default=True)
@common.test_option
@common.seeds_option(3)
def main(data: Path, sets: str, test: bool, seeds: int) -> None:
    """A batch's error is half the sum of its shares' errors. A class that the model lacks counts as estimated at 0."""
    common.start()
    warnings.simplefilter("ignore", mmjax.MmjaxWarning)
    tables: dict[str, common.Results] = {}
    for name in sets.split(","):
        train, scored = data_sets.parts(data, name, test)
        for title, seed, fitted, training in fits(train, seeds):
            rows, corpus = list(batches(scored.truth, np.random.default_rng(seed))), fitted._corpus(scored.documents)
            found = fitted.shares(
                corpus[np.concatenate(rows)], by=np.arange(_BATCHES).repeat(list(map(len, rows))), training=training
            )
            truth = np.stack([(scored.truth[own, None] == np.array(fitted.classes, object)).mean(0) for own in rows])
            results, lacking = tables.setdefault(title, common.Results()), 1 - truth.sum(1)
            for column, estimate in (("error of counting", found.counted), ("error, corrected", found.estimate)):
                results.add(name, column, np.mean(np.abs(estimate - truth).sum(1) + lacking) / 2)
            results.add(
                name, "intervals that cover", np.mean((found.low <= truth + 1e-9) & (truth <= found.high + 1e-9))
            )
            results.add(name, "their width", np.mean(found.high - found.low))
    default, refitted = (results.with_mean() for results in tables.values())
    default.values["Mean with `training`, one seed"] = refitted.values["Mean"]
    default.print("(%)")


if __name__ == "__main__":
    main()
