"""Topics on patch vectors, with default settings, beside tuned linear probes: classes, tags and pixels."""

from pathlib import Path
from typing import Any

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
_CLASS_ROWS: dict[str, dict[str, Any]] = {
    "Topics alone": {},
    "Topics alone, `--places none`": {"places": "none"},
    "Topics alone, τ = 0": {"tau": 0.0},
}


def _classes(results: common.Results, name: str, split: Split) -> None:
    for row, given in _CLASS_ROWS.items():
        results.add(
            row, f"{name} classes", mmjax.fit(_MODEL.replace(**given), split.train, split.seed).score(split.test)
        )
    if split.validation or not split.seed:
        with_features = probes.with_probe_features(split)
        for row, features in _PROBES.items():
            results.add(row, f"{name} classes", svm_accuracy(with_features, features))


def _tags(results: common.Results, pixels: common.Results, name: str, root: Path, seeds: int, patches: str) -> None:
    def record(row: str, scores: dict[str, Any]) -> None:
        pixels.add(row, f"{name} pixels", scores["pixel_accuracy"])
        pixels.add(row, f"{name} mean IoU", scores["mean_iou"])

    for with_masks in (False, True):
        split = make_split(root, 0, with_masks, patches=patches)
        for seed in range(seeds):
            scores = mmjax.fit(mmjax.MMLDATags(), split.train, seed).evaluate(split.test)
            record("Topics, from masks" if with_masks else "Topics, from tags alone", scores)
            if not with_masks:
                results.add("Topics alone", f"{name} tags, F1", scores["micro_f1"])
    record("A linear classifier's activation maps, from tags", probes.activation_maps(split.train, split.test))
    record("Ridge probe on the patches, from masks", probes.patch_probe(split.train, split.test))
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
    results, pixels = common.Results(), common.Results()
    for name in filter(None, classes.split(",")):
        for seed in range(seeds):
            _classes(results, name, make_split(data / name, seed, patches="dino"))
    for name in filter(None, tags.split(",")):
        _tags(results, pixels, name, data / name, seeds, "dino")
    results.print("DINOv2 patches (%)")
    pixels.print("New photographs (%)")


if __name__ == "__main__":
    main()
