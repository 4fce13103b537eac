"""What the experiments share: data locations, timing and Markdown tables."""

import json
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

PATH = click.Path(exists=True, path_type=Path)
data_option = click.option("--data", type=PATH, required=True, help="The folder that holds the data sets.")
test_option = click.option(
    "--test", is_flag=True, help="Score on the test parts, not on a fifth of each training part."
)
out_option = click.option(
    "--out", type=click.Path(path_type=Path), default=Path("results"), help="The folder for pictures."
)


def seeds_option(default: int) -> Any:
    return click.option("--seeds", type=click.IntRange(1), default=default, show_default=True)


def start(compilation_cache: bool = True) -> None:
    """Benchmarks go without the cache, so that their first calls show the whole compilation."""
    import mmjax
    from mmjax._cli.process import start_jax

    start_jax() if compilation_cache else mmjax.use_cpu_cores()
    warnings.filterwarnings("ignore", "Ignored|.* no known words")


def count_files(data: Path, name: str, part: str) -> tuple[Path, Path | None]:
    """The counts and the label file of the training or test part of a data set, in either layout."""
    if (data / name / f"{part}-data.dat").exists():
        return data / name / f"{part}-data.dat", data / name / f"{part}-label.dat"
    return next((data / name).glob(f"{part}.svm*")), None


def read_counts(data: Path, name: str) -> tuple[Any, Any]:
    import mmjax

    return mmjax.read(*count_files(data, name, "train")), mmjax.read(*count_files(data, name, "test"))


def matrices(*corpora: Any) -> list[Any]:
    """The counts at the first corpus's width, as scikit-learn wants them."""
    from mmjax._fitted.topics import word_counts

    found = [word_counts(corpus._data.blocks, corpora[0].num_words).astype(np.float64) for corpus in corpora]
    for matrix in found:
        matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return found


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def warm_time(work: Callable[[], Any], repeats: int = 3) -> tuple[Any, float, float]:
    """The result, the time of the first call, and the median time of later ones."""
    result, first = timed(work)
    return result, first, float(np.median([timed(work)[1] for _ in range(repeats)]))


def peak_megabytes() -> float:
    """This process's peak resident memory. Unlike getrusage, it does not start from the parent's."""
    return (
        next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
        / 1024
    )


def print_table(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    header = list(header)
    for row in (header, ["---"] * len(header), *rows):
        click.echo(f"| {' | '.join(map(str, row))} |")
    click.echo()


class Results:
    """Scores by row and column, over seeds."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, row: str, column: str, score: Any) -> None:
        self.values[row][column].append(float(score))
        click.echo(f"{row}, {column}: {float(score):.4f}", err=True)

    def with_mean(self) -> "Results":
        """Adds the mean over the rows of each column's means."""
        rows = list(self.values.values())
        for column in dict.fromkeys(column for row in rows for column in row):
            self.values["Mean"][column] = [float(np.mean([np.mean(row[column]) for row in rows if row.get(column)]))]
        return self

    def print(self, title: str, published: dict[str, float] | None = None, worst: bool = False) -> None:
        """In percent, as mean ± standard deviation, and the `worst` in brackets."""
        columns = list(dict.fromkeys(column for row in self.values.values() for column in row))
        rows = [
            [
                name,
                *(_spread(row.get(column), worst) for column in columns),
                *([published.get(name, "")] if published else []),
            ]
            for name, row in self.values.items()
        ]
        print_table([title, *columns, *(["paper"] if published else [])], rows)


def _spread(values: list[float] | None, worst: bool = False) -> str:
    if not values:
        return ""
    rest = f" ± {100 * np.std(values, ddof=1):.1f}" + f" ({100 * min(values):.1f})" * worst if len(values) > 1 else ""
    return f"{100 * np.mean(values):.1f}{rest}"


def cached(path: Path, measure: Callable[[], Any]) -> Any:
    """For the scores of peers, which are slow, and which no change to mmjax moves."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def save(figure: Any, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, dpi=110)
    click.echo(f"Wrote {folder / name}", err=True)
