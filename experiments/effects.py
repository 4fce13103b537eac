"""Whether the effects' intervals hold what they claim: on planted effects, and on shuffled covariates of real texts."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import optimize, special

import mmjax
from experiments import common

_TOPICS, _WORDS, _DOCUMENTS, _CLUSTERS = 10, 1_000, 2_000, 25
_LENGTHS = 40, 150
_POPULATION = 400_000
_SHUFFLES = 20
_REAL_TOPICS = 20
_PREVALENCE = {"sotu": ["party", "year"], "poliblog": ["rating", "day"]}


def _population(
    size: int, effects: np.ndarray, clusters: int, generator: np.random.Generator
) -> tuple[Any, np.ndarray]:
    """Covariates and mixes. Clusters differ in size. Their documents share a group and a third of the variance."""
    cluster = (
        generator.choice(clusters, size, p=generator.dirichlet(np.full(clusters, 3.0))) if clusters else np.arange(size)
    )
    count, shared = clusters or size, 1 / 3 if clusters else 0
    frame = pd.DataFrame({"group": cluster % 2, "x": generator.normal(size=size), "cluster": cluster})
    noise = generator.normal(0, shared**0.5, (count, _TOPICS))[cluster] + generator.normal(
        0, (1 - shared) ** 0.5, (size, _TOPICS)
    )
    return frame, special.softmax(frame[["group", "x"]].to_numpy() @ effects + 1.5 * noise, 1)


def _coverage(model: mmjax.TopicModel, length: int, clusters: int, seed: int) -> Iterator[tuple[str, float]]:
    """The true effect is that of the regression of the true mixes in the whole population."""
    generator = np.random.default_rng(seed)
    topics, effects = generator.dirichlet(np.full(_WORDS, 0.05), _TOPICS), generator.normal(0, 0.25, (2, _TOPICS))
    frame, mixes = _population(_POPULATION, effects, 0, generator)
    truth = np.linalg.lstsq(np.c_[np.ones(len(frame)), frame.group, frame.x], mixes)[0][1:].T
    frame, mixes = _population(_DOCUMENTS, effects, clusters, generator)
    covariates = frame[["group", "x"]] if isinstance(model, mmjax.STM) else None
    corpus = mmjax.Corpus.from_counts(generator.multinomial(length, mixes @ topics), covariates=covariates)
    fitted = mmjax.fit(model, corpus, seed)
    order = optimize.linear_sum_assignment(-np.sqrt(topics) @ np.sqrt(fitted.topic_word).T)[1]
    for title, cluster in (("", "cluster"), (", not clustered", None)) if clusters else (("", None),):
        found = fitted.effects(corpus, "group + x", columns=frame, cluster=cluster)
        yield title, np.mean((found.low[order, 1:] <= truth) & (truth <= found.high[order, 1:]))


def _planted(data: Path, seeds: int, out: Path) -> None:
    results = common.Results()
    for model, length, clusters in (
        (m, n, c) for m in (mmjax.LDA, mmjax.STM) for n in _LENGTHS for c in (0, _CLUSTERS)
    ):
        for seed in range(4 * seeds):
            for title, share in _coverage(model(_TOPICS, calibrate=False), length, clusters, seed):
                results.add(
                    f"{model.__name__}, {length} words", f"in clusters{title}" if clusters else "independent", share
                )
    results.print("Intervals that hold the planted effect (%)")


def _real(data: Path, name: str) -> tuple[mmjax.Corpus, pd.DataFrame]:
    if name == "sotu":
        frame = pd.read_csv(data / "texts/sotu.csv.gz")
        return mmjax.Corpus.from_texts(frame.text), frame
    root = data / name
    return mmjax.read(root / "posts.ldac.gz", vocabulary=root / "vocabulary.txt"), pd.read_csv(root / "metadata.csv")


def _shuffled(data: Path, seeds: int, out: Path) -> None:
    """An STM is fitted with each shuffled covariate, which is the harder test. So it gets one shuffle for each seed."""
    results = common.Results()
    for name, seed in ((name, seed) for name in _PREVALENCE for seed in range(seeds)):
        (corpus, frame), generator, columns = _real(data, name), np.random.default_rng(seed), _PREVALENCE[name]

        def add(row: str, fitted: mmjax.Fitted, corpus: mmjax.Corpus, frame: pd.DataFrame, **how: Any) -> None:
            found = fitted.effects(corpus, " + ".join(columns), columns=frame, **how)  # noqa: B023
            results.add(row, name, np.mean((found.low > 0)[:, 1:] | (found.high < 0)[:, 1:]))  # noqa: B023

        plain, source = mmjax.fit(mmjax.LDA(_REAL_TOPICS), corpus, seed), "president" if name == "sotu" else "blog"
        for _ in range(_SHUFFLES):
            add("LDA, shuffled", plain, corpus, mixed := frame.sample(frac=1, random_state=generator))
        own = corpus.with_covariates(mixed[columns])
        add("STM, shuffled", mmjax.fit(mmjax.STM(_REAL_TOPICS), own, seed), own, mixed)
        add("LDA, true", plain, corpus, frame)
        add("LDA, true and clustered", plain, corpus, frame, cluster=source)
    results.print("Intervals that exclude zero (%)")


def _perplexity(data: Path, seeds: int, out: Path) -> None:
    rows = []
    for name, columns in _PREVALENCE.items():
        corpus, frame = _real(data, name)
        is_held = np.random.default_rng(0).permutation(len(frame)) % 4 == 0
        train = mmjax.Corpus.from_texts(frame.text[~is_held]) if name == "sotu" else corpus[~is_held]
        parts = train, corpus[is_held]
        with_covariates = [
            part.with_covariates(frame[columns][rows]) for part, rows in zip(parts, (~is_held, is_held), strict=True)
        ]
        found = [
            [mmjax.fit(model(_REAL_TOPICS), known, seed).perplexity(new) for seed in range(seeds)]
            for model, (known, new) in ((mmjax.CTM, parts), (mmjax.STM, with_covariates))
        ]
        rows.append([name, *(f"{np.mean(each):.1f} ± {np.std(each, ddof=len(each) > 1):.1f}" for each in found)])
    common.print_table(["Held-out perplexity", "CTM", "STM"], rows)


def _pictures(data: Path, seeds: int, out: Path) -> None:
    corpus, frame = _real(data, "poliblog")
    corpus = corpus.with_covariates(frame[_PREVALENCE["poliblog"]])
    found = mmjax.fit(mmjax.STM(_REAL_TOPICS), corpus).effects(corpus, "rating + bs(day, df=5)", columns=frame)
    common.save(found.plot("rating"), out, "effects-poliblog.png")
    corpus, frame = _real(data, "sotu")
    found = mmjax.fit(mmjax.LDA(_REAL_TOPICS), corpus).effects(
        corpus, "bs(year, df=5)", columns=frame, cluster="president"
    )
    common.save(found.plot("year"), out, "trends-sotu.png")


TABLES = {"planted": _planted, "shuffled": _shuffled, "perplexity": _perplexity, "pictures": _pictures}


@click.command(help=__doc__)
@common.data_option
@click.option("--tables", default=",".join(TABLES), show_default=True)
@common.seeds_option(3)
@common.out_option
def main(data: Path, tables: str, seeds: int, out: Path) -> None:
    common.start()
    warnings.simplefilter("ignore", mmjax.MmjaxWarning)
    for name in tables.split(","):
        TABLES[name](data, seeds, out)


if __name__ == "__main__":
    main()
