"""Topics on patch vectors, with default settings, beside tuned linear probes: classes and tags."""

from pathlib import Path

import click

import mmjax
from experiments import common, probes
from experiments.baselines import svm_accuracy, svm_tag_scores
from experiments.protocol import Split, make_split

_PROBES = {
    "Linear probe: class token and mean patch": "token,mean",
    "Linear probe: those and cells": "token,mean,cells",
}
# Calibrating changes no prediction.
_MODEL = mmjax.MMLDA(calibrate=False)


def _classes(results: common.Results, name: str, split: Split) -> None:
    results.add("mmjax", f"{name} classes", mmjax.fit(_MODEL, split.train, split.seed).score(split.test))
    if split.validation or not split.seed:
        with_features = probes.with_probe_features(split)
        for row, features in _PROBES.items():
            results.add(row, f"{name} classes", svm_accuracy(with_features, features))


def _tags(results: common.Results, name: str, root: Path, seeds: int) -> None:
    split = make_split(root, 0, patches="dino")
    for seed in range(seeds):
        results.add("mmjax", f"{name} tags, F1", mmjax.fit(mmjax.MMLDATags(), split.train, seed).score(split.test))
    with_features = probes.with_probe_features(split)
    for row, features in _PROBES.items():
        results.add(row, f"{name} tags, F1", svm_tag_scores(with_features, features)["calibrated"]["micro_f1"])


@click.command(help=__doc__)
@common.data_option
@common.seeds_option(3)
@click.option("--classes", default="labelme-scenes,msrc", show_default=True)
@click.option("--tags", default="msrc,siftflow", show_default=True)
def main(data: Path, seeds: int, classes: str, tags: str) -> None:
    common.start()
    results = common.Results()
    for name in filter(None, classes.split(",")):
        for seed in range(seeds):
            _classes(results, name, make_split(data / name, seed, patches="dino"))
    for name in filter(None, tags.split(",")):
        _tags(results, name, data / name, seeds)
    results.print("DINOv2 patches (%)")


if __name__ == "__main__":
    main()
