"""DINOv2's images a second beside PyTorch's, in float32 on the same cores, in turns."""

import subprocess
import sys

import click
import numpy as np

from experiments import common
from mmjax._cores import available_cores
from mmjax._io.vision import dino
from mmjax._io.vision.decode import SIDE, in_parallel
from mmjax._io.vision.photo import extract_dino

_IMAGES, _ROUNDS = 48, 3
# It gets the best of several batch sizes, and pixels that are resized already.
_PYTORCH = f"""
import time, torch, transformers
torch.set_num_threads({available_cores()})
model, rates = transformers.AutoModel.from_pretrained("{dino.DEFAULT_SOURCE}").eval(), []
with torch.inference_mode():
    for size in (1, 4, 16):
        batches = torch.randn({_IMAGES}, 3, 224, 224).split(size)
        model(batches[0])
        started = time.perf_counter()
        for batch in batches:
            model(batch)
        rates.append({_IMAGES} / (time.perf_counter() - started))
print(max(rates))
"""


@click.command(help=__doc__)
@click.option("--python", default=sys.executable, help="An interpreter that has torch and transformers.")
def main(python: str) -> None:
    common.start(compilation_cache=False)
    pictures = np.random.default_rng(0).integers(0, 256, (_IMAGES, SIDE, SIDE, 3), np.uint8)
    weights = dino.load_weights(dino.DEFAULT_SOURCE)
    first = common.timed(lambda: extract_dino(pictures[0], weights))[1]

    def rates() -> tuple[float, float]:
        seconds = common.timed(lambda: in_parallel(lambda picture: extract_dino(picture, weights), pictures))[1]
        return _IMAGES / seconds, float(subprocess.check_output([python, "-c", _PYTORCH]))

    ours, theirs = np.median([rates() for _ in range(_ROUNDS)], 0)
    row = [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{first:.1f}"]
    common.print_table(["mmjax (images/s)", "PyTorch (images/s)", "ratio", "compilation (s)"], [row])


if __name__ == "__main__":
    main()
