"""What a pickle between calls costs `partial_fit`, which then has drawn documents in place of its sample."""

import pickle
from pathlib import Path
from typing import Any

import click
import numpy as np

from experiments import common, data_sets
from mmjax._data.collection import Collection
from mmjax._io.read import encode
from mmjax.estimators import MMLDAClassifier

_MOST_DOCUMENTS, _FEW_DOCUMENTS, _BATCHES = 6_000, 30, 5


def _accuracy(batches: list[np.ndarray], counts: Any, labels: np.ndarray, scored: Any, pickles: bool) -> float:
    """The first of two batches is given to `fit`."""
    estimator = MMLDAClassifier(random_state=0)
    for number, rows in enumerate(batches):
        if number == 0 and len(batches) == 2:
            estimator.fit(counts[rows], labels[rows])
        else:
            estimator.partial_fit(counts[rows], labels[rows], classes=np.unique(labels))
        estimator = pickle.loads(pickle.dumps(estimator)) if pickles else estimator
    return 100 * estimator.score(*scored)


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default="r8,reviews,newsgroups,banking77,labelme-bow", show_default=True)
@common.test_option
def main(data: Path, sets: str, test: bool) -> None:
    common.start()
    table = []
    for name in sets.split(","):
        train, other = data_sets.parts(data, name, test)
        corpus, new = train.corpus(), other.documents
        new = encode(Collection.of_texts(new), corpus._origin.encoder).counts if train.are_texts else new
        given = corpus.counts, np.array(train.truth.tolist()), (new, other.truth.tolist())
        rows = np.random.default_rng(0).permutation(len(corpus))[:_MOST_DOCUMENTS]
        plans = np.split(rows, [len(rows) - _FEW_DOCUMENTS]), np.array_split(rows, 2), np.array_split(rows, _BATCHES)
        cells = [" / ".join(f"{_accuracy(plan, *given, each):.1f}" for each in (False, True)) for plan in plans]
        table.append([name, *cells])
        click.echo(table[-1], err=True)
    common.print_table(["Set", f"`fit`, then {_FEW_DOCUMENTS} more", "Half and half", f"{_BATCHES} batches"], table)


if __name__ == "__main__":
    main()
