"""The wait of a new process for its first fit and prediction, from strings and with its imports.

Each run has the compilation cache off. With --against, another checkout of mmjax takes turns with this one.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

from experiments import common, data_sets

# It uses only public names, which every release has. It ends with its prediction, without Python's own tidying up.
_PROGRAM = """
import json, os, sys, warnings
import mmjax
assert mmjax.__file__.startswith(sys.argv[2])
warnings.simplefilter("ignore")
mmjax.use_cpu_cores()
with open(sys.argv[1]) as file:
    texts, labels, new = json.load(file)
mmjax.fit(mmjax.MMLDA(), mmjax.Corpus.from_texts(texts, labels)).predict(new)
os._exit(0)
"""


def _seconds(checkout: Path, documents: Path) -> float:
    command = [sys.executable, "-c", _PROGRAM, str(documents), str(checkout)]
    environment = os.environ | {"MMJAX_CACHE": "off", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    return common.timed(lambda: subprocess.run(command, cwd=checkout, env=environment, check=True))[1]


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default="ag-news,banking77", show_default=True)
@click.option("--against", type=common.PATH, help="Another checkout. Its time is given over this one's.")
@click.option("--repeats", type=click.IntRange(1), default=5, show_default=True)
def main(data: Path, sets: str, against: Path | None, repeats: int) -> None:
    checkouts, rows = [Path(__file__).resolve().parents[2], *([against.resolve()] if against else [])], []
    with tempfile.TemporaryDirectory() as folder:
        documents = Path(folder, "documents.json")
        for name in sets.split(","):
            train, test = data_sets.parts(data, name, True)
            documents.write_text(json.dumps([each.tolist() for each in (train.documents, train.truth, test.documents)]))
            seconds = np.array([[_seconds(each, documents) for each in checkouts] for _ in range(repeats)])
            ratios = seconds[:, -1] / seconds[:, 0]
            lead = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
            rows.append([name, *(f"{each:.1f}" for each in np.median(seconds, 0)), *[lead] * bool(against)])
    common.print_table(["Median", "seconds", *["the other's", "its time over ours"] * bool(against)], rows)


if __name__ == "__main__":
    main()
