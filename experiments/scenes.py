"""Scene accuracy against the number of objects, and the two terms of the prediction rule."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common
from experiments.baselines import svm_accuracy
from experiments.protocol import make_split
from mmjax._figures import BLUE, ORANGE, panels

VARIANTS = {
    "max-margin": mmjax.Scene(),
    "maximum likelihood": mmjax.SceneMLE(),
    "no global features": mmjax.SceneMLE(features=()),
}


def curves(axis: Any, results: common.Results, rows: list[str], columns: dict[int, str], label: str) -> None:
    for row in rows:
        scores = 100 * np.array([results.values[row][column] for column in columns.values()])
        axis.errorbar(list(columns), scores.mean(1), scores.std(1), marker="o", capsize=3, label=row)
    axis.set(xlabel="objects (topics)", ylabel=label)
    axis.legend(frameon=False)


def _terms_figure(models: dict[str, mmjax.Fitted], test: mmjax.Corpus) -> Any:
    figure, (axes,) = panels(1, len(models), 4.2, 3.6)
    for axis, (name, fitted) in zip(axes, models.items(), strict=True):
        explanations = fitted.explain(test)
        terms = np.array([(why.margin - why.blocks["bounds"], why.blocks["bounds"]) for why in explanations])
        is_right = np.array([why.prediction for why in explanations]) == test.labels
        for chosen, colour, label in ((is_right, BLUE, "right"), (~is_right, ORANGE, "wrong")):
            axis.plot(*terms[chosen].T, ".", color=colour, markersize=3, label=label)
        ratio = np.abs(terms[:, 1]).mean() / np.abs(terms[:, 0]).mean()
        axis.set(
            xlabel="margin from θᵀf(g, s)",
            ylabel="margin from the bounds",
            title=f"{name}: bounds are {ratio:.1f} × as large",
        )
        axis.set_aspect("equal", "datalim")
    axes[0].legend(frameon=False)
    return figure


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
@common.seeds_option(3)
@common.out_option
@click.option("--objects", default="30,60", show_default=True)
@click.option("--dino", is_flag=True, help="Use DINOv2 in place of SIFT and GIST.")
@click.option("--tune", is_flag=True, help="Tune the scene models, as the SVM always is.")
def main(folder: Path, seeds: int, out: Path, objects: str, dino: bool, tune: bool) -> None:
    common.start()
    results, features = common.Results(), "words,dino" if dino else "words,gist"
    columns = {int(size): f"{size} objects" for size in objects.split(",")}
    for seed in range(seeds):
        split, fits = make_split(folder, seed, features=features, regions=True), {}
        alone = svm_accuracy(split, features)
        for size, column in columns.items():
            for row, variant in VARIANTS.items():
                model = variant.replace(num_topics=size)
                fits[row] = split.tuned(model, None) if tune else mmjax.fit(model, split.train, seed)
                results.add(row, column, fits[row].score(split.test))
            results.add("global features alone (tuned SVM)", column, alone)
    name = folder.name + ("-dino" if dino else "")
    results.print(f"{name}, accuracy (%)")
    figure, ((axis,),) = panels(1, 1, 5, 3.6)
    curves(axis, results, list(results.values), columns, "scene accuracy (%)")
    common.save(figure, out, f"scenes-{name}.png")
    common.save(
        _terms_figure({row: fits[row] for row in ("maximum likelihood", "max-margin")}, split.test),
        out,
        f"terms-{name}.png",
    )


if __name__ == "__main__":
    main()
