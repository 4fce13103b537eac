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
_ALONE: dict[str, tuple[Any, ...]] = {"SVM": (), "logistic regression": (logistic,)}


def _rows(dino: bool) -> dict[str, mmjax.TopicModel]:
    """The variants, the margins that are not the default, and on vectors the paper's head."""
    rows: dict[str, mmjax.TopicModel] = dict(VARIANTS)
    if dino:
        rows["max-margin, no global features and no z̄"] = mmjax.Scene(features=(), sees_topics=False, calibrate=False)
    margins = (32.0, 256.0 if dino else 2048.0)
    return rows | {f"max-margin, Δℓ = {margin:g}": mmjax.Scene(margin=margin, calibrate=False) for margin in margins}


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
@click.option("--only", help="Run just the rows that start with this, and draw nothing.")
def main(folder: Path, seeds: int, out: Path, objects: str, dino: bool, tune: bool, only: str | None) -> None:
    common.start()
    results, features, fits = common.Results(), "dino" if dino else "words,gist", {}
    sizes = {f"{size} objects": {} if size == "default" else {"num_topics": int(size)} for size in objects.split(",")}
    options: dict[str, Any] = {"features": features, "patches": "dino" if dino else None}
    models = {row: model for row, model in _rows(dino).items() if row.startswith(only or "")}
    for seed in range(seeds):
        split = make_split(folder, seed, regions=True, **options)
        whole = None if only else make_split(folder, seed, **options)
        alone = {kind: svm_accuracy(split, features, *fit) for kind, fit in _ALONE.items() if not only}
        for column, size in sizes.items():
            for row, variant in models.items():
                model, is_tuned = variant.replace(**size), tune and row in VARIANTS
                fits[row] = split.tuned(model, None) if is_tuned else mmjax.fit(model, split.train, seed)
                results.add(row, column, fits[row].score(split.test))
            if whole is not None:
                slda = mmjax.SLDA(fits["max-margin"].model.num_topics, places="none", calibrate=False)
                results.add("multi-class sLDA", column, mmjax.fit(slda, whole.train, seed).score(whole.test))
            for kind, score in alone.items():
                results.add(f"global features alone, tuned {kind}", column, score)
    name = folder.name + ("-dino" if dino else "")
    results.print(f"{name}, accuracy (%)")
    if only:
        return
    if columns := {size["num_topics"]: column for column, size in sizes.items() if size}:
        figure, ((axis,),) = panels(1, 1, 5, 3.6)
        curves(axis, results, list(VARIANTS), columns, "scene accuracy (%)")
        common.save(figure, out, f"scenes-{name}.png")
    terms = _terms_figure({row: fits[row] for row in ("maximum likelihood", "max-margin")}, split.test)
    common.save(terms, out, f"terms-{name}.png")


if __name__ == "__main__":
    main()
