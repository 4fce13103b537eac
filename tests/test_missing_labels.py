"""What is no label is the same for lists, frames, files and the estimators."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax.estimators import MMLDAClassifier
from tests import made

X, Y = made.counts()
SMALL = {"num_topics": made.TOPICS, "random_state": 0}
NAMES = np.array(["a", "b", "c"])


def by_estimator(labels, write):
    estimator = MMLDAClassifier()
    codes = estimator._training_data(X[: len(labels)], labels, None, reset=True).responses
    return [None if code < 0 else estimator.classes_[code] for code in codes]


def lines(template, labels):
    return "".join(template.format(label) for label in labels)


WAYS_IN = {
    "list": lambda labels, write: Corpus.from_counts(X[: len(labels)], labels).labels,
    "texts": lambda labels, write: Corpus.from_texts(["a b"] * len(labels), pd.Series(labels)).labels,
    "frame": lambda labels, write: mmjax.read(pd.DataFrame({"text": "a b", "label": labels})).labels,
    "csv": lambda labels, write: mmjax.read(write("t.csv", "text,label\n" + lines("a b,{}\n", labels))).labels,
    "svmlight": lambda labels, write: mmjax.read(write("t.svm", lines("{} 1:1\n", labels))).labels,
    "label file": lambda labels, write: (
        mmjax.read(write("t.ldac", lines("1 0:1\n", labels)), write("l.txt", lines("{}\n", labels))).labels
    ),
    "stream": lambda labels, write: [
        part.labels[0] for part in mmjax.stream(write("t.svm", lines("{} 1:1\n", labels)), batch_size=1)
    ],
    "estimator": by_estimator,
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 1, 2, -1], [0, 1, 2, None]),
        ([1.0, 2.0, -1.0], [1, 2, None]),
        (["pets", "roads", "-1"], ["pets", "roads", None]),
        (["pets", "roads", -1], ["pets", "roads", None]),
        ([-1, 1], [-1, 1]),
        ([-2, -1, 0, 1, 2], [-2, -1, 0, 1, 2]),
    ],
)
def test_minus_one(write, way, labels, expected):
    with warnings.catch_warnings():
        warnings.simplefilter("error", MmjaxWarning)
        assert list(WAYS_IN[way](labels, write)) == expected


@pytest.mark.parametrize("way", WAYS_IN)
def test_minus_one_beside_zero_and_one_is_a_class_with_a_warning(write, way):
    with pytest.warns(MmjaxWarning, match="three classes") as caught:
        assert list(WAYS_IN[way]([-1, 0, 1], write)) == [-1, 0, 1]
    assert len(caught) == 1


def test_the_summary_says_that_minus_one_was_no_label(write):
    assert "1 has no label (-1)" in repr(mmjax.read(write("t.csv", "text,label\na,x\nb,y\nc,-1\n")))
    assert "1 has no label (-1)" in repr(Corpus.from_counts(X[:4], [0, 1, 2, -1]))


def test_a_part_or_a_test_file_does_not_decide_anew(write):
    signed = Corpus.from_counts(X[:4], [-2, -1, 0, 2])
    assert signed[1:].labels.tolist() == [-1, 0, 2]
    test = write("t.svm", "-1 1:1\n0 1:1\n2 1:1\n")
    assert mmjax.read(test, like=signed).labels.tolist() == [-1, 0, 2]
    assert mmjax.read(write("t.svm", "-1 1:1\n1 1:1\n"), like=made.corpus()).labels.tolist() == [None, 1]
    with pytest.raises(InputError, match="as targets"):
        mmjax.fit(mmjax.MedLDARegression(), Corpus.from_counts(X[:4], [0, 1, 2, -1]))


@pytest.mark.parametrize("mark", [None, np.nan, np.float32("nan"), "", " ", pd.NA, pd.NaT])
@pytest.mark.parametrize("way", ["list", "texts", "frame", "estimator"])
def test_the_marks_of_python(write, way, mark):
    assert list(WAYS_IN[way](["a", mark, "b"], write)) == ["a", None, "b"]


@pytest.mark.parametrize("kind", [np.array, pd.Series, pl.Series, lambda values: pd.Series(values, dtype="category")])
def test_nan_among_numbers(write, kind):
    assert by_estimator(kind([0.0, np.nan, 1.0]), write) == [0, None, 1]


def test_an_estimator_learns_and_scores_without_the_unlabelled():
    few, (test, truth) = [np.nan if row % 2 else name for row, name in enumerate(NAMES[Y])], made.counts(seed=1)
    estimator = MMLDAClassifier(**SMALL).fit(X, few)
    assert estimator.classes_.tolist() == ["a", "b", "c"]
    expected = np.mean(estimator.predict(test[:60]) == NAMES[truth[:60]])
    assert estimator.score(test, [*NAMES[truth[:60]], *[None, "", -1] * 10]) == pytest.approx(expected)
    assert expected > 0.7
    with pytest.raises(InputError, match="No document has a label"):
        estimator.score(test, [None] * 90)


def test_a_row_of_blanks_among_zeros_and_ones_is_not_annotated(write):
    path = write("t.csv", "text,pets,roads\na,1,0\nb,,1\nc,,\nd,?,?\ne,0,0\n")
    assert mmjax.read(path, tag_columns="pets,roads").tags == [["pets"], ["roads"], None, None, []]
    ticks = write("t.csv", "text,pets,roads\na,x,\nb,,x\nc,,\n")
    assert mmjax.read(ticks, tag_columns="pets,roads").tags == [["pets"], ["roads"], []]
