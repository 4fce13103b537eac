"""mmjax beside scikit-learn, gensim, tomotopy and plain NumPyro: time, memory, accuracy and perplexity."""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from matplotlib.figure import Figure

import mmjax
from experiments import common
from experiments.benchmarks import contenders, perplexity
from mmjax._figures import BLUE, GREY, panels


def _contend(name: str, data: Path, data_set: str, scratch: Path) -> dict[str, Any]:
    out = scratch / f"{name}.json"
    subprocess.run(
        [sys.executable, "-W", "ignore", "-m", contenders.__name__, name, data, data_set, out],
        check=True,
    )
    click.echo(f"{name}: {out.read_text()}", err=True)
    return json.loads(out.read_text())


def _print_speeds(data_set: str, results: dict[str, dict[str, Any]]) -> None:
    header = [data_set, "work", "fit (s)", "first call (s)", "documents/s", "peak MB", "accuracy (%)"]
    cells = "{work}", "{fit:.3g}", "{first:.3g}", "{throughput:,.0f}", "{memory:.0f}"
    rows = ([name, *(cell.format(**r) for cell in cells), f"{100 * r['accuracy']:.1f}"] for name, r in results.items())
    common.print_table(header, rows)
    ours, svm = results[contenders.OURS]["fit"], results[contenders.SVM]
    rivals = {name: results[name] for name in contenders.QUICKER} | {contenders.SVM: svm | {"fastest": ["", np.nan]}}
    common.print_table(
        ["Peer", "its time over ours", "its cheapest setting that is as accurate", "that time over ours"],
        (
            [name, f"{r['fit'] / ours:.2f}", r["fastest"][0], f"{r['fastest'][1] / ours:.1f}".replace("nan", "")]
            for name, r in rivals.items()
        ),
    )


def _print_perplexities(data_set: str, train: mmjax.Corpus, test: mmjax.Corpus, scratch: Path) -> None:
    scorer = perplexity.Scorer(train, test)
    theirs = {name: scorer(np.load(scratch / f"{name}.npy")) for name in contenders.PEERS}
    best = min(value for name, value in theirs.items() if "NumPyro" not in name)
    scores = theirs | {name: scorer(topics) for name, topics in perplexity.our_models(train)}
    common.print_table(
        [data_set, "perplexity", "against the best library"],
        ([name, f"{value:.1f}", f"{100 * (value / best - 1):+.1f} %"] for name, value in scores.items()),
    )


def _accuracy_against_time(runs: dict[str, dict[str, dict[str, Any]]]) -> Figure:
    figure, (axes,) = panels(1, len(runs), 7, 4, sharex=True)
    for axis, (data_set, results) in zip(axes, runs.items(), strict=True):
        for marker, (name, result) in zip(itertools.cycle("osD^vPX*h"), results.items()):
            colour = BLUE if name == contenders.OURS else GREY
            axis.plot(result["fit"], 100 * result["accuracy"], marker, color=colour, markersize=8, label=name)
        axis.set(xscale="log", xlabel="seconds to fit, once compiled", ylabel="test accuracy (%)", title=data_set)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default="newsgroups", show_default=True)
@common.out_option
def main(data: Path, sets: str, out: Path) -> None:
    common.start()
    runs = {}
    for data_set in sets.split(","):
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            names = contenders.OURS, contenders.SVM, *contenders.PEERS
            results = {name: _contend(name, data, data_set, scratch) for name in names}
            _print_speeds(data_set, results)
            train, test = common.read_counts(data, data_set)
            _print_perplexities(data_set, train, test, scratch)
        runs[data_set] = results
    common.save(_accuracy_against_time(runs), out, "accuracy-against-time.png")


if __name__ == "__main__":
    main()
