"""The time and memory of a fit on cached DINOv2 patches, beside the time of extracting them."""

import os
from pathlib import Path

import click

import mmjax
from experiments import common, layouts
from mmjax._io.read import encode, learn_encoder
from mmjax._io.vision.decode import upright_size
from mmjax._io.vision.dino import DEFAULT_SOURCE
from mmjax._io.vision.encoder import each_photo
from mmjax._io.vision.photo import Photo

_TIMED_PHOTOGRAPHS = 100


@click.command(help=__doc__)
@click.argument("index", type=common.PATH)
def main(index: Path) -> None:
    """The cache must have the patches already, as it does after any fit on them."""
    common.start(compilation_cache=False)
    images = layouts.indexed(index, "train").without_masks()
    corpus, reading = common.timed(lambda: encode(images, learn_encoder(images, patches="dino")))
    rows = []
    for model in (mmjax.MMLDA(), mmjax.MMLDATags()):
        fitted, first, seconds = common.warm_time(lambda model=model: mmjax.fit(model, corpus), 1)  # type: ignore[misc]
        rows.append((type(model).__name__, seconds, first - seconds, common.peak_megabytes()))
    sample, some = images.subset(range(_TIMED_PHOTOGRAPHS)), corpus[:_TIMED_PHOTOGRAPHS]

    def make_masks() -> None:
        for item, at_size in zip(sample.items, fitted._object_maps(some), strict=True):
            at_size(upright_size(Path(item.content))[::-1])

    masks = common.warm_time(make_masks, 1)[2] * len(images) / len(sample)
    os.environ["MMJAX_CACHE"] = "off"
    Photo(sample.items[0], DEFAULT_SOURCE).dino()
    extraction = (
        common.timed(lambda: list(each_photo("", Photo.dino, sample, DEFAULT_SOURCE)))[1] * len(images) / len(sample)
    )
    common.print_table(
        [f"{len(images):,} photographs", "fit (s)", "compilation (s)", "share of extraction", "peak MB so far"],
        [
            [name, f"{fit:.1f}", f"{first:.0f}", f"{fit / extraction:.1%}", f"{peak:.0f}"]
            for name, fit, first, peak in rows
        ],
    )
    click.echo(f"Making masks adds {masks / extraction:.0%} to the extraction.")
    click.echo(f"Extraction, scaled up from {len(sample)}: {extraction:.0f} s. Reading the cache: {reading:.1f} s.")


if __name__ == "__main__":
    main()
