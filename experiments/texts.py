"""Text classification beside TF-IDF with a linear SVM, what each departure gives, and how the topics read."""

import collections
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC

import mmjax
from experiments import common, text_sets
from mmjax._training.splits import held_out

_C_VALUES = (0.1, 0.3, 1.0, 3.0)
_TOKENS: dict[str, dict[str, Any]] = {
    "unigrams": {},
    "bigrams": {"ngram_range": (1, 2)},
    "characters": {"analyzer": "char_wb", "ngram_range": (2, 5)},
}
# Where a character is most of a word, shorter n-grams validate better.
_SHORT_CHARACTERS: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": (1, 3)}


class Parts(NamedTuple):
    train: mmjax.Corpus
    test: mmjax.Corpus
    seed: int


@functools.cache
def _corpora(data: Path, name: str, split: int) -> Any:
    if name == "newsgroups":
        train, test = (common.count_files(data, name, part)[0] for part in ("train", "test"))
        return tuple(mmjax.read(path, vocabulary=data / name / "vocabulary.txt") for path in (train, test))
    return tuple(mmjax.Corpus.from_texts(*part) for part in text_sets.read_texts(data, name, split))


def _svm(known: Any, labels: Any, new: Any, truth: Any, held: np.ndarray) -> tuple[float, float]:
    """The validation accuracy of the best C, and its test accuracy."""
    weighting = TfidfTransformer(sublinear_tf=True).fit(known)
    known, new = weighting.transform(known), weighting.transform(new)

    def accuracy(C: float, rows: Any, scored: Any, right: Any) -> float:
        return LinearSVC(C=C, dual=True, tol=0.05, random_state=0).fit(known[rows], labels[rows]).score(scored, right)

    score, C = max((accuracy(C, ~held, known[held], labels[held]), C) for C in _C_VALUES)
    return score, accuracy(C, slice(None), new, truth)


@functools.cache
def _svms(data: Path, name: str, split: int) -> dict[str, float]:
    """Each kind of token's test accuracy. C is chosen on a fifth of the training part."""
    train, test = _corpora(data, name, split)
    held = held_out(train.labels, 0.2, split)[0]
    if train.texts is None:
        known, new = common.matrices(train, test)
        return {"unigrams": _svm(known, train.labels, new, test.labels, held)[1]}
    is_unspaced = np.mean([len(text.split()) for text in train.texts]) < 2
    found = {}
    for kind, options in (_TOKENS | ({"characters": _SHORT_CHARACTERS} if is_unspaced else {})).items():
        vectoriser = CountVectorizer(dtype=np.float64, **options)
        known, new = vectoriser.fit_transform(train.texts), vectoriser.transform(test.texts)
        found[kind] = _svm(known, train.labels, new, test.labels, held)[1]
    return found


def _fit(parts: Parts, **given: Any) -> mmjax.Fitted:
    # Calibrating changes no prediction.
    return mmjax.fit(mmjax.MMLDA(calibrate=False, **given), parts.train, parts.seed)


def _plain_words(parts: Parts) -> mmjax.Fitted | None:
    if parts.train.texts is None:
        return None
    plain = mmjax.Corpus.from_texts(parts.train.texts, parts.train.labels, ngrams=1, stem_length=0)
    return _fit(parts._replace(train=plain))


def _as_chosen_but(parts: Parts, **changed: Any) -> mmjax.Fitted:
    """Every value is given, so that one change brings no others by rule."""
    trainer = mmjax.Trainer(mmjax.MMLDA(calibrate=False), parts.train)._plan
    return mmjax.fit(trainer.model.replace(**changed), parts.train, parts.seed, method=trainer.method)


def _tuned(parts: Parts) -> mmjax.Fitted | None:
    swept = mmjax.sweep(mmjax.MMLDA(), parts.train, key=parts.seed)
    click.echo(f"chose {swept.best_setting}", err=True)
    return swept.best


ROWS: dict[str, tuple[str, Callable[[Parts], mmjax.Fitted | None]]] = {
    "default": ("MMLDA, topics alone", _fit),
    "words": ("`--features words`", functools.partial(_fit, features="words")),
    "tune": ("`--tune`", _tuned),
    "tau": ("τ = 0", functools.partial(_fit, tau=0.0)),
    "weights": ("No √c · idf", functools.partial(_as_chosen_but, weighting="length")),
    "tokens": ("No pairs or stems", _plain_words),
    "topics": ("40 topics", lambda parts: _fit(parts, num_topics=40) if len(parts.train.classes) > 20 else None),
    "none": ("`--weighting none`, with its defaults", functools.partial(_fit, weighting="none")),
}


def _reading(fitted: mmjax.Fitted, parts: Parts) -> dict[str, float]:
    repeats = collections.Counter(word for words in fitted.top_words(10, "distinctive") for word in words)
    is_used = np.array(list(map(bool, fitted.top_words(10, "distinctive"))))
    return {
        "Topics that are used, as a share": float(is_used.mean()),
        "NPMI of the words shown": float(fitted.coherence(parts.train, ranking="distinctive")[is_used].mean()),
        "NPMI of the plain ranking": float(fitted.coherence(parts.train).mean()),
        "Share of a test document's three largest topics": float(
            np.sort(fitted.transform(parts.test))[:, -3:].sum(1).mean()
        ),
        "Most topics with one word in their top ten, as a share": max(repeats.values()) / fitted.model.num_topics,
    }


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default=",".join(("newsgroups", *text_sets.NAMES)), show_default=True)
@common.seeds_option(3)
@click.option("--rows", default=",".join(("svm", *ROWS)), show_default=True)
@common.out_option
def main(data: Path, sets: str, seeds: int, rows: str, out: Path) -> None:
    common.start()
    out.mkdir(parents=True, exist_ok=True)
    accuracy, reading = common.Results(), common.Results()
    for name in sets.split(","):
        for seed in range(seeds):
            split = 0 if name in ("newsgroups", "banking77") else seed
            parts = Parts._make([*_corpora(data, name, split), seed])
            for row in rows.split(","):
                if row == "svm":
                    for kind, score in _svms(data, name, split).items():
                        accuracy.add(f"TF-IDF SVM, {kind}", name, score)
                elif (fitted := ROWS[row][1](parts)) is not None:
                    accuracy.add(ROWS[row][0], name, fitted.score(parts.test))
                    if row == "default":
                        for measure, value in _reading(fitted, parts).items():
                            reading.add(measure, name, value)
                        lines = zip(fitted._speaks_for(), fitted.top_words(10, "distinctive"), strict=True)
                        (out / f"topics-{name}.txt").write_text(
                            "".join(f"{a}: {', '.join(b)}\n" for a, b in lines), "utf-8"
                        )
    accuracy.print("Test accuracy (%)")
    reading.print("Reading the topics (× 100)")


if __name__ == "__main__":
    main()
