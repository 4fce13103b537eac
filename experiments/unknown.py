"""What a model does not know: classes that have no label, texts of another kind, and labels that are wrong."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from sklearn.metrics import roc_auc_score

import mmjax
from experiments import common, data_sets
from experiments.few_labels import SETS, drawn
from mmjax._data.recoding import with_truth

_ABSTAIN, _FLIPPED = 0.05, 0.05
_MOST_CLASSES_IN_TURN, _CLASSES_REMOVED_OF_MANY = 10, 5
_TYPICAL, _PURE = 20, 0.7
# So many labels for each class are drawn at random before a class loses its own.
_LABELS_PER_CLASS = 75
_STRANGERS = 4_000
# A set, and the texts that its model should decline: another set's, or those of classes that it never saw.
_PAIRS = ("banking77", "out-of-scope"), ("clinc150", "out-of-scope"), ("r8", "sst5"), ("ag-news", "sotu")
_WITHOUT_A_CLASS = "ag-news", "r8", "banking77"


def _removals(truth: np.ndarray, seeds: int) -> Iterator[np.ndarray]:
    """Each class in turn, or five of many."""
    classes = np.unique(truth)
    if len(classes) <= _MOST_CLASSES_IN_TURN:
        return iter(classes[:, None])
    return (np.random.default_rng(seed).permutation(classes)[:_CLASSES_REMOVED_OF_MANY] for seed in range(seeds))


def _missing_classes(data: Path, test: bool, seeds: int) -> common.Results:
    """A class is found if it has most typical documents of a topic that is listed as uncovered."""
    results, model = common.Results(), mmjax.MMLDA(calibrate=False)
    for name in SETS.split():
        train = data_sets.parts(data, name, test)[0]
        corpus, truth = train.corpus(), train.truth
        count = min(_LABELS_PER_CLASS, 3 * len(truth) // (4 * len(corpus.classes)))

        def fit(removed: np.ndarray, seed: int) -> mmjax.Fitted:
            is_labelled = drawn(truth, count, True, seed) & ~np.isin(truth, removed)  # noqa: B023
            return mmjax.fit(model, with_truth(corpus, "labels", np.where(is_labelled, truth, np.array(None))), seed)  # noqa: B023

        for seed, removed in enumerate(_removals(truth, seeds) if len(corpus.classes) > 2 else ()):
            fitted = fit(removed, seed)
            typical = truth[fitted.typical_documents(corpus, _TYPICAL)[fitted.uncovered_topics]]
            for label in removed:
                results.add(name, "removed classes found", (typical == label).mean(1).max(initial=0) >= _PURE)
        for seed in range(seeds):
            fitted = fit(np.array([]), seed)
            results.add(name, "topics listed with none removed", len(fitted.uncovered_topics) / fitted.num_topics)
    return results.with_mean()


def _add_declined(results: common.Results, row: str, fitted: mmjax.Fitted, own: np.ndarray, others: np.ndarray) -> None:
    ordinary, novel = fitted.novelty(own), fitted.novelty(others)
    results.add(row, "ordinary declined", np.mean(ordinary > 1 - _ABSTAIN))
    results.add(row, "others declined", np.mean(novel > 1 - _ABSTAIN))
    results.add(row, "AUROC", roc_auc_score(np.r_[0 * ordinary, 1 + 0 * novel], np.r_[ordinary, novel]))


def _abstaining(data: Path, test: bool, seeds: int) -> common.Results:
    results = common.Results()
    for name, other in _PAIRS:
        train, scored = data_sets.parts(data, name, test)
        if other == "out-of-scope":
            others = data_sets.read(data / "texts/clinc150/out-of-scope.csv", split="test" if test else "val")
        else:
            others = data_sets.parts(data, other, test)[1]
        corpus = train.corpus()
        for seed in range(seeds):
            fitted = mmjax.fit(mmjax.MMLDA(), corpus, seed)
            _add_declined(results, f"{name} and {other}", fitted, scored.documents, others.documents)
    for name in _WITHOUT_A_CLASS:
        train, scored = data_sets.parts(data, name, test)
        for seed, removed in enumerate(_removals(train.truth, seeds)):
            fitted = mmjax.fit(mmjax.MMLDA(), train.at(~np.isin(train.truth, removed)).corpus(), seed)
            is_new = np.isin(scored.truth, removed)
            _add_declined(
                results, f"{name} and a removed class", fitted, *(scored.documents[each] for each in (~is_new, is_new))
            )
    return results.with_mean()


def _strangers(data: Path, test: bool, seeds: int) -> common.Results:
    """Ten labels a class of r8, beside unlabelled film reviews."""
    results, (train, scored), (films, new_films) = (
        common.Results(),
        *(data_sets.parts(data, name, test) for name in ("r8", "sst5")),
    )
    for seed in range(seeds):
        is_labelled, others = drawn(train.truth, 10, False, seed), films.documents[:_STRANGERS]
        for row, texts in {
            "the labels alone": [],
            "with sst5": others,
            "with sst5 and the rest of r8": [*others, *train.documents[~is_labelled]],
        }.items():
            labels = [*train.truth[is_labelled], *[None] * len(texts)]
            fitted = mmjax.fit(
                mmjax.MMLDA(), mmjax.Corpus.from_texts([*train.documents[is_labelled], *texts], labels), seed
            )
            results.add(row, "accuracy", fitted.score(scored.documents, scored.truth))
            _add_declined(results, row, fitted, scored.documents, new_films.documents)
    return results


def _flips_found(corpus: mmjax.Corpus, truth: np.ndarray, seed: int) -> float:
    generator, (names, codes) = np.random.default_rng(seed), np.unique(truth, return_inverse=True)
    flipped = generator.permutation(len(codes))[: round(_FLIPPED * len(codes))]
    codes[flipped] = (codes[flipped] + generator.integers(1, len(names), len(flipped))) % len(names)
    found = mmjax.audit(mmjax.MMLDA(), with_truth(corpus, "labels", names[codes]), seed)
    return float(np.isin(found.rows[: len(flipped)], flipped).mean())


def _wrong_labels(data: Path, test: bool, seeds: int) -> common.Results:
    results = common.Results()
    for name in ("banking77", "r8", "ag-news", "reviews"):
        train = data_sets.parts(data, name, test)[0]
        corpus = train.corpus()
        for seed in range(seeds):
            results.add(name, "suspect rows that were flipped", _flips_found(corpus, train.truth, seed))
    return results


TABLES = {
    "missing": _missing_classes,
    "abstaining": _abstaining,
    "strangers": _strangers,
    "wrong": _wrong_labels,
}


@click.command(help=__doc__)
@common.data_option
@click.option("--tables", default=",".join(TABLES), show_default=True)
@common.test_option
@common.seeds_option(3)
def main(data: Path, tables: str, test: bool, seeds: int) -> None:
    common.start()
    warnings.simplefilter("ignore", mmjax.MmjaxWarning)
    for name in tables.split(","):
        TABLES[name](data, test, seeds).print("(%)")


if __name__ == "__main__":
    main()
