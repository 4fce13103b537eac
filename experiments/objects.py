"""Table 3 and Figure 6 of Zhu et al.'s appendix: 40 % of each object's test regions label the others."""

import itertools
from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common
from experiments.protocol import make_split
from experiments.scenes import VARIANTS, curves
from mmjax._data.splits import held_out
from mmjax._figures import panels
from mmjax._fitted.annotation import Annotator, region_latents, region_objects, score_regions

_LEVELS = {"object_accuracy": "regions", "pixel_accuracy": "pixels"}


def appendix_protocol(fitted: mmjax.Fitted, test: mmjax.Corpus, seed: int) -> dict[str, Any]:
    latents, occupied = region_latents(fitted._result, test)
    objects = region_objects(test)
    given, predicted = np.zeros_like(occupied), np.full(objects.shape, -1)
    given[objects >= 0] = held_out(objects[objects >= 0], 0.4, seed)[0]
    groups, generator = np.arange(given.sum()), np.random.default_rng(seed)
    annotator = Annotator.learn(latents[given[occupied]], objects[given], groups, test.object_names, generator)
    predicted[occupied] = annotator.label(latents)
    return score_regions(test, predicted, (objects >= 0) & ~given)


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
@common.seeds_option(3)
@common.out_option
@click.option("--objects", default="30,60", show_default=True)
@click.option("--dino", is_flag=True, help="Use DINOv2 in place of SIFT and GIST.")
@click.option("--masks", is_flag=True, help="Train with the masks, and also label whole new photographs.")
@click.option("--by-object", is_flag=True, help="Add each object's scores.")
def main(folder: Path, seeds: int, out: Path, objects: str, dino: bool, masks: bool, by_object: bool) -> None:
    common.start()
    results, per_object, sizes = common.Results(), common.Results(), [int(size) for size in objects.split(",")]
    # Global features do not enter the regions' representation, so the variants without them would repeat these.
    rows = ["maximum likelihood", "max-margin"]
    for seed in range(seeds):
        split = make_split(folder, seed, masks, features="words,dino" if dino else "words,gist", regions=True)
        for size in sizes:
            for row in rows:
                fitted = mmjax.fit(VARIANTS[row].replace(num_topics=size), split.train, seed)
                scores = {row: appendix_protocol(fitted, split.test, seed)}
                if masks:
                    scores[f"{row}, from training regions alone"] = fitted.evaluate(split.test)
                for (name, found), (key, level) in itertools.product(scores.items(), _LEVELS.items()):
                    results.add(name, f"{level}, {size} topics", found[key])
        for key, level in (("per_object", "regions"), ("per_object_pixels", "pixels")):
            for name, measures in scores[rows[-1]][key].items():
                for measure, value in measures.items():
                    per_object.values[name][f"{measure}, {level}"].append(value)
    name = folder.name + ("-dino" if dino else "") + ("-masks" if masks else "")
    results.print(f"{name}, accuracy (%)")
    if by_object:
        per_object.print(f"max-margin, {sizes[-1]} topics (%)")
    figure, (axes,) = panels(1, 2, 4.2, 3.4)
    for axis, level in zip(axes, _LEVELS.values(), strict=True):
        curves(axis, results, rows, {size: f"{level}, {size} topics" for size in sizes}, f"{level} right (%)")
    common.save(figure, out, f"objects-{name}.png")


if __name__ == "__main__":
    main()
