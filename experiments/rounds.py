"""Rounds of labels that an audit suggests, beside as many that are drawn at random, with and without seed words."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common, data_sets
from experiments.few_labels import SEED_WORDS, seed_words
from mmjax._data.recoding import with_truth
from mmjax._training.suggesting import worth_labelling

_ROUNDS, _LABELS_PER_ROUND = 3, 20


def _accuracies(
    model: mmjax.TopicModel, corpus: mmjax.Corpus, scored: data_sets.Part, is_suggested: bool, seed: int
) -> Iterator[tuple[int, float]]:
    """By the number of labels. Each fit is the one from which `mmjax.audit` takes its suggestions."""
    truth, is_labelled = np.asarray(corpus.labels), np.zeros(len(corpus), bool)
    order = np.random.default_rng(seed).permutation(len(corpus))
    for turn in range(_ROUNDS + 1):
        known = with_truth(corpus, "labels", np.where(is_labelled, truth, np.array(None)))
        can_classify = len(known.classes) > 1 or bool(model.seed_words)
        if is_suggested or turn:
            fitted = mmjax.fit(model if can_classify else mmjax.LDA(calibrate=False), known, seed)
            if can_classify:
                yield int(is_labelled.sum()), float(np.mean(fitted.predict(scored.documents) == scored.truth))
        rows = worth_labelling(fitted, known, is_labelled) if is_suggested else order[~is_labelled[order]]
        is_labelled[rows[:_LABELS_PER_ROUND]] = True


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default=",".join(SEED_WORDS), show_default=True)
@common.test_option
@common.seeds_option(5)
def main(data: Path, sets: str, test: bool, seeds: int) -> None:
    common.start()
    warnings.simplefilter("ignore", mmjax.MmjaxWarning)
    results = common.Results()
    for name in sets.split(","):
        train, scored = data_sets.parts(data, name, test)
        corpus = train.corpus()
        for words in (seed_words(name, corpus), None):
            model = mmjax.MMLDA(seed_words=words, calibrate=False)
            for is_suggested, seed in ((how, seed) for how in (True, False) for seed in range(seeds)):
                row = f"{name}, {'suggested' if is_suggested else 'random'}{', seed words' if words else ''}"
                for count, accuracy in _accuracies(model, corpus, scored, is_suggested, seed):
                    results.add(row, f"{count} labels", accuracy)
    results.print("Accuracy (%)", worst=True)


if __name__ == "__main__":
    main()
