"""What a model does not know: texts out of its scope, classes that have no label, and labels that are wrong."""

from pathlib import Path

import click
import numpy as np
from sklearn.metrics import roc_auc_score

import mmjax
from experiments import common, data_sets
from mmjax._data.recoding import with_truth

_ABSTAIN, _FLIPPED, _CLASSES_REMOVED = 0.05, 0.05, 5
_TYPICAL, _PURE = 20, 0.7


def _novelty(fitted: mmjax.Fitted, scored: data_sets.Part, others: np.ndarray) -> dict[str, float]:
    ordinary, novel = fitted.novelty(scored.documents), fitted.novelty(others)
    answers = fitted.predict(scored.documents, abstain=_ABSTAIN)
    return {
        "AUROC against out-of-scope texts": roc_auc_score(np.r_[0 * ordinary, 1 + 0 * novel], np.r_[ordinary, novel]),
        "ordinary texts declined": np.mean([answer is None for answer in answers]),
        "in-scope accuracy, with those as wrong": np.mean(answers == scored.truth),
        "out-of-scope recall": np.mean(novel > 1 - _ABSTAIN),
    }


def _classes_found(corpus: mmjax.Corpus, truth: np.ndarray, seed: int) -> float:
    """The share of the removed classes that have most typical texts of a topic which is listed as uncovered."""
    removed = np.random.default_rng(seed).permutation(np.unique(truth))[:_CLASSES_REMOVED]
    fitted = mmjax.fit(
        mmjax.MMLDA(), with_truth(corpus, "labels", [None if name in removed else name for name in truth]), seed
    )
    typical = truth[fitted.typical_documents(corpus, _TYPICAL)[fitted.uncovered_topics]]
    return float(np.mean([(typical == name).mean(1).max(initial=0) >= _PURE for name in removed]))


def _flips_found(corpus: mmjax.Corpus, truth: np.ndarray, seed: int) -> float:
    generator, (names, codes) = np.random.default_rng(seed), np.unique(truth, return_inverse=True)
    flipped = generator.permutation(len(codes))[: round(_FLIPPED * len(codes))]
    codes[flipped] = (codes[flipped] + generator.integers(1, len(names), len(flipped))) % len(names)
    found = mmjax.audit(mmjax.MMLDA(), with_truth(corpus, "labels", names[codes]), seed)
    return float(np.isin(found.rows[: len(flipped)], flipped).mean())


@click.command(help=__doc__)
@common.data_option
@common.test_option
@common.seeds_option(5)
def main(data: Path, test: bool, seeds: int) -> None:
    common.start()
    results = common.Results()
    others = data_sets.read(data / "texts/clinc150/out-of-scope.csv", split="test" if test else "val").documents
    for column, options in {"words": {}, "encoder": {"encoder": "minilm"}}.items():
        for name in ("banking77", "clinc150"):
            train, scored = data_sets.parts(data, name, test)
            corpus = train.corpus(**options)
            for seed in range(seeds):
                for row, value in _novelty(mmjax.fit(mmjax.MMLDA(), corpus, seed), scored, others).items():
                    results.add(f"{name}: {row}", column, value)
                if name == "banking77":
                    results.add(f"{name}: removed classes found", column, _classes_found(corpus, train.truth, seed))
                if name == "banking77" and not options:
                    results.add(
                        f"{name}: suspect rows that were flipped", column, _flips_found(corpus, train.truth, seed)
                    )
    results.print("(%)")


if __name__ == "__main__":
    main()
