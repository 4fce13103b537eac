"""At home in scikit-learn."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from mmjax.estimators import LDATransformer, MedLDARegressor, MMLDAClassifier, MMLDATagger
from tests import made

pytestmark = pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
SMALL = {"num_topics": 4, "iterations": 6, "random_state": 0}
EXCEPTIONS = {
    MMLDAClassifier: {
        "check_class_weight_classifiers": "It passes negative values, whatever the positive_only tag says."
    },
    MMLDATagger: dict.fromkeys(
        ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
        "It expects one column of predictions, and a tagger gives one for each tag.",
    ),
}


@parametrize_with_checks(
    [estimator(**SMALL) for estimator in (MMLDAClassifier, MMLDATagger, MedLDARegressor, LDATransformer)],
    expected_failed_checks=lambda estimator: EXCEPTIONS.get(type(estimator), {}),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def as_texts(seed):
    counts, labels = made.counts(seed=seed)
    return [" ".join(f"w{word}" for word in np.repeat(range(made.WORDS), row.astype(int))) for row in counts], np.array(
        list("abc")
    )[labels]


def test_in_a_pipeline_a_search_a_calibration_and_a_pickle():
    pipeline = make_pipeline(CountVectorizer(), MMLDAClassifier(**SMALL))
    search = GridSearchCV(pipeline, {"mmldaclassifier__C": [0.3, 3.0]}, cv=2).fit(*as_texts(0))
    texts, labels = as_texts(1)
    assert pickle.loads(pickle.dumps(search)).score(texts, labels) == search.score(texts, labels) > 0.75
    probabilities = CalibratedClassifierCV(clone(pipeline), cv=2).fit(*as_texts(0)).predict_proba(texts)
    assert probabilities[np.arange(90), np.searchsorted(list("abc"), labels)].mean() > 0.55


def test_partial_fit_learns_from_every_batch():
    classifier, (test, truth) = MMLDAClassifier(**SMALL), made.counts(300, seed=99)
    for seed in range(4):
        counts, labels = made.counts(seed=seed)
        seen = labels < (2 if seed == 0 else 3)
        classifier.partial_fit(sp.csr_array(counts[seen]), labels[seen], classes=[0, 1, 2])
    assert classifier.score(test, truth) > 0.75


def test_tagger_keeps_columns_that_are_never_or_always_set():
    counts, labels = made.counts()
    tags = np.c_[np.eye(3)[labels], np.zeros(90), np.ones(90)]
    tagger = MMLDATagger(**SMALL).fit(sp.csr_array(counts), tags)
    assert tagger.predict(counts)[:, 3:].mean(0).tolist() == [0, 1]
    assert tagger.score(counts, tags) > 0.85
