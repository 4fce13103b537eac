"""Table 2 of Wang and Mori, annotation, and the joint model where the data has classes too."""

from pathlib import Path

import click

import mmjax
from experiments import common
from experiments.baselines import C_VALUES, svm_tag_scores
from experiments.protocol import Split, make_split
from experiments.table1 import MMLDA_ROWS, SVM_ROWS

PUBLISHED = {
    "labelme": (46.25, 45.98, 46.24, 46.64, 47.71, 47.19, 47.94),
    "uiuc": (45.75, 45.35, 45.78, 44.51, 47.51, 50.61, 52.49),
}
_COLUMNS = {"micro_f1": "micro-F1", "top5_f1": "top-5 F1", "accuracy": "accuracy"}


def _run(results: common.Results, split: Split, topics: int, svm_rows: dict[str, str], rows: dict[str, str]) -> None:
    def record(row: str, scores: dict[str, float]) -> None:
        for key in (key for key in _COLUMNS if key in scores):
            results.add(row, _COLUMNS[key], scores[key])

    # The SVMs draw no random numbers, so on a fixed split one run is all.
    for row, features in svm_rows.items() if split.validation or not split.seed else ():
        scores = svm_tag_scores(split, features)
        record(row, scores["plain"])
        record(f"{row}, with our calibration", scores["calibrated"])
    models: dict[str, mmjax.TopicModel] = {
        row: mmjax.MMLDATags(topics, features=features, places="none") for row, features in rows.items()
    }
    if split.train.classes:
        row, features = list(rows.items())[-1]
        models[f"{row}, classes alone"] = mmjax.MMLDA(topics, features=features, places="none")
        models[f"{row}, joint"] = mmjax.MMLDAJoint(topics, features=features, places="none")
    for row, model in models.items():
        record(row, split.tuned(model, {"C": C_VALUES}).evaluate(split.test))


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
@common.seeds_option(5)
@click.option("--topics", default=40, show_default=True)
@click.option("--dino", is_flag=True, help="Add rows with DINOv2.")
@click.option("--paper", type=click.Choice(list(PUBLISHED)), help="Show this column of the paper beside ours.")
def main(folder: Path, seeds: int, topics: int, dino: bool, paper: str | None) -> None:
    common.start()
    results = common.Results()
    for seed in range(seeds):
        split = make_split(folder, seed)
        if "gist" in split.train.features:
            _run(results, split, topics, SVM_ROWS, MMLDA_ROWS)
        else:
            _run(results, split, topics, {"SVM + words": "words"}, {"MMLDA": "none", "MMLDA + words": "words"})
        if dino:
            split = make_split(folder, seed, features="words,dino")
            _run(results, split, topics, {"SVM + DINOv2": "words,dino"}, {"MMLDA + DINOv2": "words,dino"})
    results.print(folder.name, dict(zip([*SVM_ROWS, *MMLDA_ROWS], PUBLISHED[paper], strict=True)) if paper else None)


if __name__ == "__main__":
    main()
