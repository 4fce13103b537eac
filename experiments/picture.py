"""The README's picture: what a model that has seen only image tags finds in a photograph that may be published."""

import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

import mmjax
from experiments import common
from experiments.protocol import make_split
from mmjax import _pictures
from mmjax._figures import panels
from mmjax._fitted.painters import painted_maps


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
@common.out_option
def main(folder: Path, out: Path) -> None:
    common.start()
    fitted = mmjax.fit(mmjax.MMLDATags(), make_split(folder, 0, patches="dino").train)
    image = Image.fromarray(load_sample_image("china.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        image.save(Path(scratch, "china.png"))
        (at_size,) = painted_maps(fitted, fitted._corpus(scratch))
        indices = _pictures.without_background(fitted, at_size(image.size[::-1]))
    figure, ((before, after),) = panels(1, 2, 4.2, 2.85)
    before.imshow(image)
    after.imshow(_pictures.overlay(image, indices, _pictures.colours(len(fitted.object_names))))
    for index in _pictures.painted(indices):
        depth = ndimage.distance_transform_edt(np.pad(indices == index, 1))
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        box = {"boxstyle": "round", "facecolor": "white", "linewidth": 0}
        after.text(x, y, fitted.object_names[index], ha="center", va="center", size=12, bbox=box)
    before.set_axis_off()
    after.set_axis_off()
    common.save(figure, out, "objects-from-tags.jpg")


if __name__ == "__main__":
    main()
