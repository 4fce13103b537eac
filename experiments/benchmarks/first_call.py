"""The whole `mmjax fit` process with nothing compiled, beside that of another checkout, in turns."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

from experiments import common


def _seconds(checkout: Path, arguments: list[Any], cache: Path, keep_compiled: bool = False) -> float:
    if not keep_compiled:
        shutil.rmtree(cache / "compiled", ignore_errors=True)
    command = [sys.executable, "-m", "mmjax", "fit", *arguments, "--out", cache.with_suffix(".mmjax")]
    environment = os.environ | {"MMJAX_CACHE": str(cache), "PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    return common.timed(
        lambda: subprocess.run(command, check=True, capture_output=True, env=environment, cwd=checkout)
    )[1]


@click.command(help=__doc__)
@common.data_option
@click.option("--against", type=common.PATH, required=True, help="A checkout of the commit to compare with.")
@click.option("--repeats", default=3, show_default=True)
def main(data: Path, against: Path, repeats: int) -> None:
    data, ours, rows = data.resolve(), Path(__file__).parents[2], []
    counts, labels = common.count_files(data, "labelme-bow", "train")
    jobs: dict[str, list[Any]] = {
        "newsgroups": [common.count_files(data, "newsgroups", "train")[0]],
        "labelme-bow": [counts, "--labels", labels],
        "the scene model on msrc, features cached": [data / "msrc/index.csv", "--split", "train", "--model", "scene"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        sides = [(against.resolve(), Path(scratch, "theirs")), (ours, Path(scratch, "ours"))]
        for name, arguments in jobs.items():
            # The first round fills the caches of features, files and bytecode.
            rounds = [[_seconds(code, arguments, cache) for code, cache in sides] for _ in range(1 + repeats)]
            before, now = np.median(rounds[1:], 0)
            pairs = [theirs / mine for theirs, mine in rounds[1:]]
            faster = f"{before / now:.2f} (pairs from {min(pairs):.2f} to {max(pairs):.2f})"
            again = _seconds(ours, arguments, sides[1][1], keep_compiled=True)
            rows.append([name, f"{before:.1f}", f"{now:.1f}", faster, f"{again:.1f}"])
    common.print_table(["Fit", "the other (s)", "this (s)", "times faster", "this, compiled before (s)"], rows)


if __name__ == "__main__":
    main()
