"""What places add without pretrained weights, on a train/ and a test/ folder."""

from pathlib import Path

import click

import mmjax
from experiments import common, probes
from experiments.baselines import svm_accuracy
from experiments.protocol import Split

_TOKENS = {"codewords": ("SIFT codewords", None), "sift": ("`--patches sift`", "sift")}
_PLACES = ("none", "bands", "cells")


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
@common.seeds_option(3)
@click.option("--tokens", default="codewords,sift", show_default=True)
def main(folder: Path, seeds: int, tokens: str) -> None:
    common.start()
    results = common.Results()
    for column, patches in (_TOKENS[name] for name in tokens.split(",")):
        train = mmjax.read(folder / "train", features="none", patches=patches)
        test = mmjax.read(folder / "test", like=train)
        for places in _PLACES:
            for seed in range(seeds):
                score = mmjax.fit(mmjax.MMLDA(places=places, calibrate=False), train, seed).score(test)
                results.add(f"Topics alone, `--places {places}`", column, score)
        split = probes.with_probe_features(Split(train, None, test, 0))
        results.add("Tuned SVM", column, svm_accuracy(split, "mean" if patches else "words"))
        results.add("Tuned SVM, with cells", column, svm_accuracy(split, "mean,cells" if patches else "words,cells"))
    results.print(f"{folder.name}, accuracy (%)")


if __name__ == "__main__":
    main()
