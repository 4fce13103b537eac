"""At home in scikit-learn."""

import pickle

import numpy as np
import pandas as pd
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
SEEDED_BY_ROW = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Repeated rows draw other random numbers for the start than one row with a weight does.",
)
NEGATIVE = "It passes negative values, whatever the positive_only tag says."
EXCEPTIONS = {
    MMLDAClassifier: dict.fromkeys(
        ["check_class_weight_classifiers", "check_decision_proba_consistency"],
        NEGATIVE,
    ),
    MMLDATagger: dict.fromkeys(
        [
            *(f"check_classifiers_{name}" for name in ("one_label", "classes", "train", "regression_target")),
            *(f"check_estimator_sparse_{name}" for name in ("array", "matrix")),
            "check_estimators_partial_fit_n_features",
            "check_n_features_in_after_fitting",
        ],
        "It expects classes and one column of predictions, and a tagger gives one for each tag.",
    )
    | {"check_decision_proba_consistency": NEGATIVE},
}


@parametrize_with_checks(
    [estimator(**SMALL) for estimator in (MMLDAClassifier, MMLDATagger, MedLDARegressor, LDATransformer)],
    expected_failed_checks=lambda estimator: EXCEPTIONS.get(type(estimator), {}) | SEEDED_BY_ROW,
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


def test_partial_fit_continues_fit_and_heeds_new_settings():
    (counts, labels), (test, truth) = made.counts(), made.counts(300, seed=99)
    classifier = MMLDAClassifier(**SMALL, class_weight="balanced").fit(counts, labels)
    before = classifier.components_
    classifier.set_params(C=2.5).partial_fit(counts[:2], labels[:2])
    assert np.abs(classifier.components_ - before).sum(1).max() < 0.3
    assert classifier.score(test, truth) > 0.75
    assert classifier.model_.model.heads[0].C == 2.5
    with pytest.warns(UserWarning, match="Shuffle"):
        MMLDAClassifier(**SMALL, class_weight="balanced").partial_fit(counts[::3], labels[::3], classes=[0, 1, 2])
    with pytest.raises(ValueError, match="Call fit"):
        classifier.set_params(num_topics=9).partial_fit(counts, labels)


def test_weights_and_the_names_of_columns():
    counts, labels = made.counts()
    frame, weights = pd.DataFrame(counts).add_prefix("w"), np.arange(90) < 60
    weighted = MMLDAClassifier(**SMALL).fit(frame, np.where(weights, labels, 0), sample_weight=weights)
    plain = MMLDAClassifier(**SMALL).fit(counts[:60], labels[:60])
    np.testing.assert_allclose(weighted.predict_proba(frame.iloc[:, ::-1]), plain.predict_proba(counts), atol=0.02)
    assert weighted.model_.vocabulary == tuple(frame.columns)
