"""Scene accuracy against the number of objects, and the two terms of the prediction rule."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common
from experiments.baselines import logistic, svm_accuracy
from experiments.protocol import make_split
from mmjax._figures import BLUE, ORANGE, panels

VARIANTS = {
    "max-margin": mmjax.Scene(calibrate=False),
    "max-margin, no global features": mmjax.Scene(features=(), calibrate=False),
    "maximum likelihood": mmjax.SceneMLE(calibrate=False),
    "maximum likelihood, no global features": mmjax.SceneMLE(features=(), calibrate=False),
}
_MARGINS = {32.0, 256.0, 2048.0}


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
@click.option("--objects", default="30,60", show_default=True, help='Numbers of objects, or "default".')
@click.option("--dino", is_flag=True, help="Use DINOv2's patch vectors and class token in place of SIFT and GIST.")
@click.option("--tune", is_flag=True, help="Tune the scene models, as the SVM always is.")
def main(folder: Path, seeds: int, out: Path, objects: str, dino: bool, tune: bool) -> None:
    common.start()
    results, features = common.Results(), "dino" if dino else "words,gist"
    sizes = {f"{size} objects": {} if size == "default" else {"num_topics": int(size)} for size in objects.split(",")}
    for seed in range(seeds):
        options: dict[str, Any] = {"features": features, "patches": "dino" if dino else None}
        split, whole, fits = make_split(folder, seed, regions=True, **options), make_split(folder, seed, **options), {}
        alone = {"SVM": svm_accuracy(split, features), "logistic regression": svm_accuracy(split, features, logistic)}
        for column, size in sizes.items():
            for row, variant in VARIANTS.items():
                model = variant.replace(**size)
                fits[row] = split.tuned(model, None) if tune else mmjax.fit(model, split.train, seed)
                results.add(row, column, fits[row].score(split.test))
            if dino:
                papers = VARIANTS["max-margin, no global features"].replace(**size, sees_topics=False)
                results.add("max-margin, bounds alone", column, mmjax.fit(papers, split.train, seed).score(split.test))
            for margin in sorted(_MARGINS - {fits["max-margin"].chosen.get("margin")}):
                model = VARIANTS["max-margin"].replace(**size, margin=margin)
                score = mmjax.fit(model, split.train, seed).score(split.test)
                results.add(f"max-margin, Δℓ = {margin:g}", column, score)
            slda = mmjax.fit(mmjax.SLDA(fits[row].model.num_topics, places="none", calibrate=False), whole.train, seed)
            results.add("multi-class sLDA", column, slda.score(whole.test))
            for kind, score in alone.items():
                results.add(f"global features alone, tuned {kind}", column, score)
    name = folder.name + ("-dino" if dino else "")
    results.print(f"{name}, accuracy (%)")
    if columns := {size["num_topics"]: column for column, size in sizes.items() if size}:
        figure, ((axis,),) = panels(1, 1, 5, 3.6)
        curves(axis, results, list(VARIANTS), columns, "scene accuracy (%)")
        common.save(figure, out, f"scenes-{name}.png")
    common.save(
        _terms_figure({row: fits[row] for row in ("maximum likelihood", "max-margin")}, split.test),
        out,
        f"terms-{name}.png",
    )


if __name__ == "__main__":
    main()
