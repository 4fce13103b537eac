"""A 32-point sweep against 32 single fits, and against scikit-learn's LDA followed by an SVM (one is timed)."""

import itertools
from pathlib import Path

import click
import jax
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.svm import LinearSVC

import mmjax
from experiments import common
from mmjax._cores import available_cores
from mmjax._training.splits import held_out

_GRID = {"C": [0.1, 0.3, 1.0, 3.0], "tau": [0.0, 1e3, 5e3, 2e4], "alpha": [0.3, 1.0]}


@click.command(help=__doc__)
@common.data_option
def main(data: Path) -> None:
    common.start(compilation_cache=False)
    corpus, model, compiled = common.read_counts(data, "labelme-bow")[0], mmjax.MMLDA(40), []
    held = held_out(corpus.labels, 0.2, 0)[0]
    train, valid = corpus[~held], corpus[held]

    def count(event: str, duration_secs: float, **about: str | int) -> None:
        if event.endswith("backend_compile_duration") and about.get("fun_name") == "jit(run)":
            compiled.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(count)
    _, first, swept = common.warm_time(lambda: mmjax.sweep(model, train, _GRID, validation=valid, refit=False))
    click.echo(f"Compilations of the loop: {len(compiled)}, in {first - swept:.1f} s.\n")
    settings = [dict(zip(_GRID, values, strict=True)) for values in itertools.product(*_GRID.values())]
    singles = common.warm_time(
        lambda: [mmjax.fit(model.replace(**setting), train).score(valid) for setting in settings], 2
    )[2]
    _, _, vmapped = common.warm_time(
        lambda: mmjax.sweep(model, train, _GRID, validation=valid, refit=False, vectorise=True), 1
    )

    def scikit_learn() -> float:
        known, new = common.matrices(train, valid)
        lda = LatentDirichletAllocation(
            40, max_iter=mmjax.inference.CoordinateAscent().iterations, n_jobs=available_cores()
        )
        return LinearSVC().fit(lda.fit_transform(known), train.labels).score(lda.transform(new), valid.labels)

    theirs = len(settings) * common.timed(scikit_learn)[1]
    times = {
        "sweep": swept,
        "sweep, `vectorise=True`": vmapped,
        "single fits": singles,
        "scikit-learn, scaled up": theirs,
    }
    common.print_table(
        [f"{len(settings)} settings", "seconds", "times the sweep"],
        ([name, f"{t:.1f}", f"{t / swept:.2f}"] for name, t in times.items()),
    )


if __name__ == "__main__":
    main()
