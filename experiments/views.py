"""Tags as a second view in training, and the five likeliest words for a photograph alone."""

import collections
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common

_WORDS = 5


def _f1(predicted: list[list[str]], truth: list[list[str]]) -> float:
    hits = sum(len(set(ours) & set(theirs)) for ours, theirs in zip(predicted, truth, strict=True))
    return 2 * hits / sum(map(len, predicted + truth))


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
def main(folder: Path) -> None:
    common.start()
    train = mmjax.read(folder / "index.csv", split="train", features="none")
    test = mmjax.read(folder / "index.csv", split="test", like=train)
    tags, truth = ([list(map(str, row or ())) for row in part.tags or ()] for part in (train, test))
    names = list(map(str, train.tag_names))
    words = mmjax.Corpus.from_counts([[name in row for name in names] for row in tags], vocabulary=names)
    joined = mmjax.Corpus.join(words=words, photographs=train)
    scores = [_f1(mmjax.fit(mmjax.LDA(), joined, seed).likely_words(test, _WORDS), truth) for seed in range(3)]
    commonest = [name for name, _ in collections.Counter(name for row in tags for name in row).most_common(_WORDS)]
    rows = [
        ["LDA on both views", f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"],
        ["The commonest tags", f"{100 * _f1([commonest] * len(truth), truth):.1f}"],
    ]
    common.print_table([f"{_WORDS} words for each photograph", "F1 (%)"], rows)


if __name__ == "__main__":
    main()
