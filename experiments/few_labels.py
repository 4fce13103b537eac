"""A few labels beside many unlabelled documents: default fits, a tuned linear model, and self-training."""

import functools
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC

import mmjax
from experiments import common, data_sets, linear, sentences
from mmjax._data.recoding import with_truth

# For each class in order, with + between its words. They were written down before any run.
SEED_WORDS = {
    "newsgroups": "atheism graphics windows ide mac motif sale car bike baseball hockey encryption electronics "
    "medicine space christian gun israel government religion",
    "ag-news": "company+market+profit software+internet+computer game+team+season government+war+minister",
    "r8": "acquisition+merger oil+crude dividend+profit wheat+grain interest+rates currency+dollar "
    "ship+port trade+tariffs",
}
SETS = "newsgroups ag-news r8 banking77 clinc150 reviews german-news chinese-reviews sst5 poliblog pbmc labelme-bow"
GROUPS = {
    "equal": [f"{name}:10" for name in SETS.split()],
    "random": [f"{name}:10:random" for name in SETS.split()],
    "other": ["newsgroups:3", "newsgroups:seeds", "labelme-scenes:2", "reviews:10:encoder"],
}


class Task(NamedTuple):
    """`inputs` are what the linear models see of both parts. `texts` is the training part, if its words are counted."""

    train: mmjax.Corpus
    scored: Any
    truth: np.ndarray
    inputs: list[Any]
    texts: data_sets.Part | None = None


@functools.lru_cache(1)
def _task(data: Path, name: str, encoder: bool, test: bool) -> Task:
    if name == "labelme-scenes":
        train = mmjax.read(data / name, split="train", patches="dino")
        held = np.arange(len(train)) % 5 == 0
        train, scored = (
            (train, mmjax.read(data / name, split="test", like=train)) if test else (train[~held], train[held])
        )
        inputs = [normalize(part._data.blocks.linear_inputs()) for part in (train, scored)]
        return Task(train, scored, np.array(scored.labels, object), inputs)
    known, new = data_sets.parts(data, name, test)
    if not encoder:
        tokens = (
            linear.UNSPACED_TOKENS[0]
            if linear.is_unspaced(known)
            else {}
            if known.are_texts
            else {"sublinear_tf": True}
        )
        return Task(known.corpus(), new.documents, new.truth, linear.tfidf(known, new, tokens), known)
    source = sentences.ENCODERS.get(name, "minilm")
    train, scored = known.corpus(encoder=source), new.corpus(encoder=source)
    return Task(train, scored, new.truth, [normalize(part._data.blocks.linear_inputs()) for part in (train, scored)])


def seed_words(name: str, corpus: mmjax.Corpus) -> dict[Any, list[str]]:
    return {label: words.split("+") for label, words in zip(corpus.classes, SEED_WORDS[name].split(), strict=True)}


def drawn(labels: np.ndarray, count: int, at_random: bool, seed: int) -> np.ndarray:
    """So many for each class, or as many in all from any."""
    order, classes = np.random.default_rng(seed).permutation(len(labels)), np.unique(labels)
    rows = [order[: count * len(classes)]] if at_random else [order[labels[order] == name][:count] for name in classes]
    return np.isin(np.arange(len(labels)), np.concatenate(rows))


def _baselines(task: Task, is_labelled: np.ndarray) -> dict[str, Any]:
    """Each tunes its regularisation by cross-validation on the labelled documents."""
    (known, new), (names, codes) = task.inputs, np.unique(task.train.labels, return_inverse=True)  # type: ignore[call-overload]

    def tuned(model: Any, **grid: Any) -> Any:
        search = GridSearchCV(model, grid, cv=KFold(3, shuffle=True, random_state=0))
        return search.fit(known[is_labelled], codes[is_labelled]).best_estimator_

    svm = tuned(LinearSVC(dual=True, tol=0.05, random_state=0), C=[1.0, 0.1, 10.0])
    inner = tuned(SGDClassifier("modified_huber", max_iter=10, tol=None, random_state=0), alpha=[1e-3, 1e-2, 1e-4])
    taught = SelfTrainingClassifier(inner, max_iter=4).fit(known, np.where(is_labelled, codes, -1))
    return {"Linear SVM": names[svm.predict(new)], "Self-training": names[taught.predict(new)]}


def _predictions(name: str, task: Task, count: str, at_random: bool, seed: int) -> dict[str, Any]:
    labels: Any = task.train.labels
    if count == "seeds":
        words = seed_words(name, task.train)
        corpus = mmjax.Corpus.from_counts(task.train.counts, vocabulary=task.train.vocabulary)
        return {"mmjax": mmjax.fit(mmjax.MMLDA(seed_words=words), corpus, seed).predict(task.scored)}
    is_labelled, model = drawn(labels, int(count), at_random, seed), mmjax.MMLDA(calibrate=False)
    some = with_truth(task.train, "labels", np.where(is_labelled, labels, None))
    alone = task.texts.at(is_labelled).corpus() if task.texts else task.train[is_labelled]
    return {
        "mmjax": mmjax.fit(model, some, seed).predict(task.scored),
        "mmjax without the unlabelled": mmjax.fit(model, alone, seed).predict(task.scored),
        **_baselines(task, is_labelled),
    }


@click.command(help=__doc__)
@common.data_option
@click.option(
    "--rows",
    default="equal",
    help=f"One of {', '.join(GROUPS)}; or rows such as r8:10, r8:10:random and r8:10:encoder.",
)
@common.test_option
@common.seeds_option(5)
def main(data: Path, rows: str, test: bool, seeds: int) -> None:
    common.start()
    warnings.filterwarnings("ignore", module="sklearn")
    results = common.Results()
    for row in GROUPS.get(rows, rows.split(",")):
        name, count, *flags = row.split(":")
        task = _task(data, name, "encoder" in flags, test)
        labels = "one seed word a class" if count == "seeds" else f"{count} a class"
        title = name if rows in ("equal", "random") else ", ".join([name, labels, *flags])
        for seed in range(seeds):
            for column, found in _predictions(name, task, count, "random" in flags, seed).items():
                results.add(title, column, np.mean(found == task.truth))
    results = results.with_mean() if rows in ("equal", "random") else results
    results.print("Accuracy (%)", worst=True)


if __name__ == "__main__":
    main()
