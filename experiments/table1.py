"""Table 1 of Wang and Mori, image classification, by the paper's protocol."""

from pathlib import Path

import click

import mmjax
from experiments import common
from experiments.baselines import C_VALUES, svm_accuracy
from experiments.protocol import make_split

SVM_ROWS = {"SVM + SIFT": "words", "SVM + GIST": "gist", "SVM + SIFT + GIST": "words,gist"}
MMLDA_ROWS = {"MMLDA": "none", "MMLDA + SIFT": "words", "MMLDA + GIST": "gist", "MMLDA + SIFT + GIST": "words,gist"}
PUBLISHED = {
    "labelme": (81.66, 79.54, 79.63, 79.46, 81.74, 84.53, 86.05, 86.73),
    "uiuc": (72.23, 72.74, 72.61, 72.73, 74.65, 76.05, 82.17, 83.06),
}


@click.command(help=__doc__)
@click.argument("images", type=common.PATH)
@common.seeds_option(5)
@click.option("--topics", default=40, show_default=True)
@click.option("--dino", is_flag=True, help="Add rows with DINOv2.")
@click.option("--paper", type=click.Choice(list(PUBLISHED)), help="Show this column of the paper beside ours.")
def main(images: Path, seeds: int, topics: int, dino: bool, paper: str | None) -> None:
    common.start()
    results, grid = common.Results(), {"C": C_VALUES}
    for seed in range(seeds):
        split = make_split(images, seed)
        results.add(
            "sLDA", "accuracy", split.tuned(mmjax.SLDA(topics, places="none"), {"C": [1, 3, 10]}).score(split.test)
        )
        for row, features in SVM_ROWS.items():
            results.add(row, "accuracy", svm_accuracy(split, features))
        for row, features in MMLDA_ROWS.items():
            results.add(
                row,
                "accuracy",
                split.tuned(mmjax.MMLDA(topics, features=features, places="none"), grid).score(split.test),
            )
        if dino:
            split = make_split(images, seed, features="words,dino")
            results.add("SVM + DINOv2", "accuracy", svm_accuracy(split, "words,dino"))
            results.add(
                "MMLDA + DINOv2", "accuracy", split.tuned(mmjax.MMLDA(topics, places="none"), grid).score(split.test)
            )
    results.print(
        images.name, dict(zip(["sLDA", *SVM_ROWS, *MMLDA_ROWS], PUBLISHED[paper], strict=True)) if paper else None
    )


if __name__ == "__main__":
    main()
