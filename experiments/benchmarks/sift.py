"""Dense SIFT against OpenCV's SIFT on the same grid and patch sizes. Both get all cores."""

from pathlib import Path

import click
import cv2

from experiments import common, layouts
from mmjax._io.vision.decode import in_parallel, load_picture
from mmjax._io.vision.photo import extract_sift, patch_geometry

_IMAGES = 24


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
def main(folder: Path) -> None:
    common.start(compilation_cache=False)
    items = layouts.load(folder)[0].items
    pictures = [load_picture(Path(item.content)) for item in items[:: max(1, len(items) // _IMAGES)]]
    # An OpenCV descriptor spans six times its keypoint's size.
    keypoints = [cv2.KeyPoint(x, y, side / 6, 0) for (y, x), side in zip(*patch_geometry(False), strict=True)]
    opencv = cv2.SIFT.create()
    _, first, ours = common.warm_time(lambda: in_parallel(extract_sift, pictures))
    theirs = common.warm_time(
        lambda: in_parallel(lambda p: opencv.compute(cv2.cvtColor(p, cv2.COLOR_RGB2GRAY), keypoints), pictures), 1
    )[2]
    row = [
        len(keypoints),
        *(f"{1e3 * seconds / len(pictures):.1f}" for seconds in (ours, theirs)),
        f"{theirs / ours:.1f}",
        f"{first - ours:.1f}",
    ]
    common.print_table(["descriptors an image", "mmjax (ms)", "OpenCV (ms)", "times faster", "compilation (s)"], [row])


if __name__ == "__main__":
    main()
