"""`mmjax fit` with default settings on a train/ folder, scored on its test/ folder, with time and memory."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from experiments import common


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
@common.seeds_option(3)
def main(folder: Path, seeds: int) -> None:
    results, runs, command = common.Results(), [], [sys.executable, "-m", "mmjax"]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMJAX_CACHE"], model = scratch, f"{scratch}/model"
        for seed in range(seeds):
            process = subprocess.Popen([*command, "fit", str(folder / "train"), "--out", model, "--seed", str(seed)])
            (_, status, usage), seconds = common.timed(lambda pid=process.pid: os.wait4(pid, 0))  # type: ignore[misc]
            if status:
                raise click.ClickException("The fit failed.")
            runs.append(["cached" if seed else "first", f"{seconds:.0f}", f"{usage.ru_maxrss / 1024:.0f}"])
            scores = json.loads(subprocess.check_output([*command, "evaluate", model, str(folder / "test"), "--json"]))
            results.add("mmjax fit", "accuracy", scores["accuracy"])
    results.print(folder.name)
    common.print_table(["Run", "seconds", "peak MB"], runs)


if __name__ == "__main__":
    main()
