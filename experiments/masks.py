"""Objects from tags, from a few masks with and without the others' tags, and from all masks, beside linear probes."""

import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common, layouts, probes
from mmjax._data.collection import Collection
from mmjax._io.read import encode, learn_encoder
from mmjax._training.suggesting import worth_outlining

SETS = "msrc", "siftflow", "things", "clothing", "camvid"
ROWS = "tags", "5", "10", "suggested", "all"
_MEASURES = {"mean_iou": "Mean IoU", "pixel_accuracy": "Pixels right"}
_FOLDS, _RUN, _MOST_TO_VALIDATE = 3, 10, 600


def _parts(root: Path, test: bool) -> tuple[Collection, Collection]:
    """Validation holds out a third of the masks in runs of ten, as frames that follow each other are much alike."""
    train = layouts.indexed(root / "index.csv", "train")
    if test:
        return train, layouts.indexed(root / "index.csv", "test")
    train = train.subset(range(0, len(train), -(-len(train) // _MOST_TO_VALIDATE)))
    masked = np.flatnonzero([item.mask is not None for item in train.items])
    held = masked[np.arange(len(masked)) // _RUN % _FOLDS == 1] if len(masked) > _RUN * _FOLDS else masked[::2]
    return train.subset(np.setdiff1d(np.arange(len(train)), held)), train.subset(held)


def _with_masks(corpus: mmjax.Corpus, rows: Any) -> mmjax.Corpus:
    """The same photographs, of which only these keep their masks."""
    blocks: Any = corpus._data.blocks
    if not corpus.object_names:
        return corpus
    is_kept = np.isin(np.take_along_axis(blocks.document, blocks.slot, 1), rows)[..., None]
    blocks = dataclasses.replace(blocks, objects=np.where(is_kept, blocks.objects, -1) if len(rows) else None)
    return corpus._with_data(views=corpus._data.with_blocks(blocks).views)._with_object_names(
        corpus.object_names if len(rows) else ()
    )


def _scores(row: str, train: mmjax.Corpus, scored: mmjax.Corpus, seed: int) -> Iterator[tuple[str, dict[str, Any]]]:
    def ours(corpus: mmjax.Corpus) -> dict[str, Any]:
        return mmjax.fit(mmjax.MMLDATags(), corpus, seed).evaluate(scored)

    masked = np.flatnonzero(train._data.blocks.documents_with_objects())
    if row == "tags":
        yield "Tags alone", ours(_with_masks(train, []))
        if not seed:
            yield "Tags alone, activation maps", probes.activation_maps(train, scored)
    elif row == "all" and 2 * len(masked) > len(train):
        yield "All masks", ours(train)
        if not seed:
            yield "All masks, ridge probe", probes.patch_probe(train, scored)
    elif row == "suggested" and 2 * len(masked) > len(train):
        plain = _with_masks(train, [])
        rows = worth_outlining(mmjax.fit(mmjax.MMLDATags(), plain, seed), plain)[:10]
        yield "10 suggested masks and tags", ours(_with_masks(train, rows))
    elif row.isdecimal() and len(masked) >= int(row):
        rows = np.sort(np.random.default_rng(seed).permutation(masked)[: int(row)])
        yield f"{row} masks", ours(train[rows])
        yield f"{row} masks and tags", ours(_with_masks(train, rows))
        yield f"{row} masks, ridge probe", probes.patch_probe(train[rows], scored)


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default=",".join(SETS), show_default=True)
@click.option("--rows", default=",".join(ROWS), show_default=True)
@click.option("--grid", type=int, help="DINOv2's patches a side.")
@click.option("--object", "shown", help="Also give this object's IoU.")
@common.test_option
@common.seeds_option(3)
def main(data: Path, sets: str, rows: str, grid: int | None, shown: str | None, test: bool, seeds: int) -> None:
    common.start()
    warnings.simplefilter("ignore", mmjax.MmjaxWarning)
    tables = {measure: common.Results() for measure in (*_MEASURES, shown) if measure}
    for name in sets.split(","):
        parts = _parts(data / name, test)
        if not len(parts[1]):
            continue
        encoder = learn_encoder(parts[0], patches="dino", grid=grid)
        train, scored = (encode(part, encoder) for part in parts)
        for row, seed in ((row, seed) for row in rows.split(",") for seed in range(seeds)):
            for title, scores in _scores(row, train, scored, seed):
                scores |= {each: own["iou"] for each, own in scores["per_object_pixels"].items()}
                for measure in tables.keys() & scores.keys():
                    tables[measure].add(title, name, scores[measure])
    for measure, results in tables.items():
        results.print(f"{_MEASURES.get(measure, f'IoU of {measure}')} (%)")


if __name__ == "__main__":
    main()
