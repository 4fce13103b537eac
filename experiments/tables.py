"""Reruns every table of docs/results.md and docs/benchmarks.md, and writes it into its page.

In those pages, a block with one command of `experiments` is followed by that command's output, up to a marker.
"""

import hashlib
import os
import queue
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np

from experiments import common

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = ("results.md", "benchmarks.md")
_BLOCK = re.compile(r"```bash\npython -m (experiments\.(?!tables).*)\n```\n(?s:.*?)<!-- end of output -->")
# Where the experiments put their pictures and their baselines' scores.
_OUT = DOCS.parent / "results"


def commands_in(page: str) -> list[str]:
    return _BLOCK.findall(page)


def with_output(page: str, command: str, output: str) -> str:
    block = f"```bash\npython -m {command}\n```\n\n{output.strip()}\n\n<!-- end of output -->"
    return _BLOCK.sub(lambda found: block if found[1] == command else found[0], page)


def _output_of(command: str, data: Path, cores: list[int], resume: bool) -> str | None:
    """None if the command failed."""
    name = f"{command.split()[0]}-{hashlib.sha256(command.encode()).hexdigest()[:8]}"
    kept, log = _OUT / f"{name}.md", _OUT / f"{name}.log"
    if resume and kept.exists():
        return kept.read_text("utf-8")
    words = [word.replace("DATA", str(data.resolve())) for word in shlex.split(command)]
    pinned = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", *words]
    with log.open("w") as errors:
        done, seconds = common.timed(
            lambda: subprocess.run(pinned, cwd=DOCS.parent, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8")
        )
    click.echo(f"{seconds:5.0f} s  {command}{f'  FAILED, see {log}' if done.returncode else ''}", err=True)
    if done.returncode:
        return None
    kept.write_text(done.stdout, "utf-8")
    return done.stdout


@click.command(help=__doc__)
@common.data_option
@click.option("--only", default="", help="Run just the commands that match this regular expression.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Experiments at once. A benchmark always runs alone.")
@click.option("--resume", is_flag=True, help="Keep the outputs that an interrupted run left in results/.")
def main(data: Path, only: str, jobs: int, resume: bool) -> None:
    _OUT.mkdir(exist_ok=True)
    for scores in () if resume or only else _OUT.glob("*.json"):
        # A whole run measures the baselines again too.
        scores.unlink()
    cores, failed = sorted(os.sched_getaffinity(0)), []
    for page, at_once in zip((DOCS / name for name in PAGES), (min(jobs, len(cores)), 1), strict=True):
        free: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
        for part in np.array_split(cores, at_once):
            free.put(part.tolist())

        def run(command: str, free: queue.SimpleQueue[list[int]] = free) -> str | None:
            own = free.get()
            try:
                return _output_of(command, data, own, resume)
            finally:
                free.put(own)

        commands = [command for command in commands_in(page.read_text("utf-8")) if re.search(only, command)]
        with ThreadPoolExecutor(at_once) as pool:
            for command, output in zip(commands, pool.map(run, commands), strict=True):
                if output is None:
                    failed.append(command)
                else:
                    page.write_text(with_output(page.read_text("utf-8"), command, output), "utf-8")
    for picture in (DOCS / "pictures").iterdir():
        if (_OUT / picture.name).exists():
            shutil.copy(_OUT / picture.name, picture)
    if failed:
        raise click.ClickException(f"{len(failed)} commands failed, and their tables are as they were.")


if __name__ == "__main__":
    main()
