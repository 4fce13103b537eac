"""What parts of a user's own cost and give, beside the built-in models; and the memory of many fits."""

from pathlib import Path
from typing import Any

import click
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import mmjax
from experiments import common
from mmjax.models import Dirichlet, MulticlassHinge, Words

_DIMENSIONS = 16


class Embedded(Words):
    """As in examples/embedded_topics.py."""

    def topics(self, num_topics: int, segments: tuple[int, ...]) -> Any:
        def points(name: str, count: int) -> Any:
            return numpyro.param(name, lambda key: 0.1 * jax.random.normal(key, (count, _DIMENSIONS)))

        return jax.nn.softmax(points("topic_vectors", num_topics) @ points("word_vectors", segments[0]).T)


class Regression(Dirichlet):
    """As in examples/covariates.py, without the ridge."""

    def model(self, category: Any, num_categories: int, covariates: Any = None) -> Any:
        effects = numpyro.param("effects", jnp.zeros((covariates.shape[1], self.num_topics)))
        return numpyro.sample("mix", dist.Dirichlet(self.alpha * jnp.exp(covariates @ effects)))


def _compare(title: str, runs: dict[str, tuple[Any, Any, Any]], measure: Any, seeds: int) -> None:
    """The first row is the one that times are relative to."""
    rows, times = [], []
    for name, (model, train, test) in runs.items():
        first = common.timed(lambda: mmjax.fit(model, train, iterations=1))[1]  # noqa: B023 - used at once
        fits = [common.timed(lambda: mmjax.fit(model, train, seed)) for seed in range(seeds)]  # noqa: B023 - likewise
        scores = [measure(fitted, test) for fitted, _ in fits]
        times.append(float(np.median([seconds for _, seconds in fits])))
        iterations = np.mean([len(fitted.history.bound) for fitted, _ in fits])
        spread = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}"
        rows.append(
            [name, spread, f"{iterations:.0f}", f"{times[-1]:.2f}", f"{times[-1] / times[0]:.2f}", f"{first:.0f}"]
        )
    common.print_table([title, "score", "iterations", "fit (s)", "times the first", "compiling (s)"], rows)


def embedded(data: Path, seeds: int) -> None:
    parts = common.read_counts(data, "labelme-bow")
    own = mmjax.TopicModel(Dirichlet(20), Embedded(), [MulticlassHinge()])  # type: ignore[call-arg]
    runs = {"MMLDA": (mmjax.MMLDA(20), *parts), "Embedded topics with the hinge": (own, *parts)}
    _compare("labelme-bow, accuracy (%)", runs, lambda fitted, test: 100 * fitted.score(test), seeds)


def regression(data: Path, seeds: int) -> None:
    parts, generator = common.read_counts(data, "newsgroups"), np.random.default_rng(0)
    classes = [np.asarray(part.labels)[:, None] == np.array(parts[0].classes) for part in parts]
    true = [part.with_covariates(own) for part, own in zip(parts, classes, strict=True)]
    shuffled = [part.with_covariates(generator.permutation(own)) for part, own in zip(parts, classes, strict=True)]
    own = mmjax.TopicModel(Regression(40), mmjax.models.Words(weighting="none"))  # type: ignore[call-arg]
    runs: dict[str, Any] = {
        "LDA": (mmjax.LDA(40, weighting="none"), *parts),
        "LDA, learned α": (mmjax.LDA(40, learn_alpha=True, weighting="none"), *parts),
        "Regression on the class": (own, *true),
        "Regression on shuffled classes": (own, *shuffled),
    }
    _compare("newsgroups, perplexity", runs, mmjax.Fitted.perplexity, seeds)


def memory(data: Path, seeds: int) -> None:
    """Each size is 2 % above the last, so the fits meet about two dozen shapes."""
    generator, rows = np.random.default_rng(0), []
    for fits, size in enumerate(np.geomspace(300, 2_200, 100).astype(int), 1):
        corpus = mmjax.Corpus.from_counts(generator.poisson(1.0, (size, 50)), generator.integers(0, 3, size))
        mmjax.fit(mmjax.MMLDA(5), corpus, iterations=2).predict(corpus)
        if fits in (1, 25, 50, 75, 100):
            rows.append([fits, f"{common.peak_megabytes():.0f}", len(Path("/proc/self/maps").read_text().splitlines())])
    common.print_table(["Fits of different sizes", "peak MB", "memory mappings"], rows)


_TABLES = {table.__name__: table for table in (embedded, regression, memory)}


@click.command(help=__doc__)
@common.data_option
@common.seeds_option(3)
@click.option("--tables", default=",".join(_TABLES), show_default=True)
def main(data: Path, seeds: int, tables: str) -> None:
    common.start(compilation_cache=False)
    for name in tables.split(","):
        _TABLES[name](data, seeds)


if __name__ == "__main__":
    main()
