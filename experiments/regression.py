"""Regression on text beside ridge regression on TF-IDF: the 0 or 1 of two sets of reviews, taken as a number."""

from pathlib import Path

import click
import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import mmjax
from experiments import common, text_sets

_MODELS = {
    "MedLDARegression": mmjax.MedLDARegression(),
    "MedLDARegression, `--features words`": mmjax.MedLDARegression(features="words"),
    "SLDARegression": mmjax.SLDARegression(),
}


@click.command(help=__doc__)
@common.data_option
@common.seeds_option(3)
def main(data: Path, seeds: int) -> None:
    common.start()
    results = common.Results()
    for name in ("reviews", "chinese-reviews"):
        for seed in range(seeds):
            known, new = text_sets.read_texts(data, name, seed)
            targets, truth = (np.float64(part.labels == max(known.labels)) for part in (known, new))
            train = mmjax.Corpus.from_texts(known.texts, targets=targets)
            for row, model in _MODELS.items():
                fitted = mmjax.fit(model, train, seed)
                results.add(row, name, fitted.score(new.texts, truth))
            ridge, folds = (
                make_pipeline(TfidfTransformer(sublinear_tf=True), Ridge()),
                KFold(3, shuffle=True, random_state=seed),
            )
            counts, new_counts = common.matrices(train, fitted._corpus(new.texts))
            search = GridSearchCV(ridge, {"ridge__alpha": [0.3, 1, 3, 10]}, cv=folds).fit(counts, targets)
            results.add("Tuned ridge on the same tokens", name, search.score(new_counts, truth))
    results.print("R² (%)")


if __name__ == "__main__":
    main()
