"""fit and Fitted, on the counts and labels that users bring."""

import logging
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning, Status
from mmjax._training.resolve import resolve
from tests import made

X, Y = made.counts()
NEW, NEW_Y = made.counts(seed=1)
MODEL = mmjax.MMLDA(made.TOPICS)


def test_classifies_and_records_what_it_resolved(fitted):
    assert fitted.score(Corpus.from_counts(NEW, NEW_Y)) == (fitted.predict(NEW) == NEW_Y).mean() > 0.8
    assert fitted.tau == pytest.approx(2 * 40)
    np.testing.assert_allclose(fitted.transform(NEW).sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(fitted.topic_word.sum(1), 1, rtol=1e-5)


def test_prediction_inside_jit(fitted, corpus):
    np.testing.assert_array_equal(jax.jit(lambda: fitted.predict(corpus))(), fitted.predict(corpus))
    assert jax.jit(mmjax.Fitted.score)(fitted, corpus) == pytest.approx(fitted.score(corpus))


def test_same_seed_same_model(fitted, corpus):
    one, other = (mmjax.fit(MODEL, corpus, key).topic_word for key in (jax.random.key(0), None))
    np.testing.assert_array_equal(one, other)
    # The shared fit may stem from programs that another test had compiled with optimisations, which round otherwise.
    np.testing.assert_allclose(one, fitted.topic_word, 1e-3)
    assert np.abs(mmjax.fit(MODEL, corpus, 1).topic_word - fitted.topic_word).max() > 1e-3


def test_jit_and_vmap_equal_separate_fits_and_isolate_a_member_that_diverges(corpus):
    valid = made.corpus(seed=1)

    def train(C, tau, key, corpus):
        fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS, C=C, tau=tau), corpus, key=key, iterations=4)
        return fitted.topic_word, fitted.score(valid), fitted.status

    Cs, taus = jnp.array([0.1, 1.0, 3.0, 1.0]), jnp.array([0.0, 30.0, 100.0, jnp.inf])
    keys = jax.random.split(jax.random.key(0), 4)
    topics, scores, statuses = jax.vmap(train, (0, 0, 0, None))(Cs, taus, keys, corpus)
    assert statuses[3] == Status.DIVERGED
    assert np.isfinite(topics).all()
    jitted = jax.jit(train)
    for i in range(3):
        for separate in (train(float(Cs[i]), float(taus[i]), keys[i], corpus), jitted(Cs[i], taus[i], keys[i], corpus)):
            np.testing.assert_allclose(topics[i], separate[0], atol=2e-4)
            np.testing.assert_allclose((scores[i], statuses[i]), separate[1:], atol=0.012)


def compilations(caplog, work):
    caplog.clear()
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        work()
    return sum("Compiling" in record.getMessage() for record in caplog.records)


def test_new_values_and_batch_sizes_do_not_recompile(fitted, corpus, caplog):
    def fit_twice():
        mmjax.fit(mmjax.MMLDA(made.TOPICS, C=7, alpha=0.2, smoothing=1.0), corpus, 5)
        fitted.predict(NEW[:83])

    fitted.predict(NEW)
    assert compilations(caplog, fit_twice) == 0
    mmjax.fit(MODEL.replace(tau=1.0), corpus)
    assert compilations(caplog, lambda: mmjax.fit(MODEL.replace(tau=200), corpus)) == 0
    assert compilations(caplog, lambda: fitted.predict(np.tile(NEW, (9, 1)))) > 0


@pytest.mark.parametrize("names", [[1, 2, 3], [-1, 5, 70], [3.0, 1.0, 2.0], ["été indien", "=a b", "Zoo"]])
def test_any_spelling_of_the_labels_gives_the_same_predictions(fitted, names):
    renamed = mmjax.fit(MODEL, Corpus.from_counts(X, [names[label] for label in Y]))
    assert renamed.predict(NEW).tolist() == [names[label] for label in fitted.predict(NEW)]


def test_answer_does_not_depend_on_batch_order_or_layout(fitted):
    scores, order = fitted.decision_function(NEW), np.random.default_rng(0).permutation(len(NEW))
    np.testing.assert_allclose(fitted.decision_function(NEW[7:8]), scores[7:8], atol=1e-3)
    np.testing.assert_allclose(fitted.decision_function(NEW[order]), scores[order], atol=1e-3)
    many = Corpus.from_counts(np.tile(NEW, (40, 1)), layout="sparse")
    assert len(many._data.blocks.document) > 16
    # Other rounding may stop a document one step sooner.
    np.testing.assert_allclose(fitted.decision_function(many), np.tile(scores, (40, 1)), atol=3e-3)


def test_empty_documents_keep_their_rows():
    counts = X.copy()
    counts[[3, 50]] = 0
    with pytest.warns(MmjaxWarning, match="2 of the documents") as caught:
        fitted = mmjax.fit(MODEL, Corpus.from_counts(counts, Y))
    assert len(caught) == 1
    with pytest.warns(MmjaxWarning, match="2 of the documents"):
        mixes = fitted.transform(counts)
    np.testing.assert_allclose(mixes[[3, 50]], 1 / made.TOPICS, rtol=1e-5)
    np.testing.assert_allclose(mixes[4:50], fitted.transform(counts[4:50]), atol=1e-4)


def test_one_word_beside_a_million():
    counts = X.copy()
    counts[0], counts[1] = np.eye(made.WORDS)[2], 25_000 * X[1]
    fitted = mmjax.fit(MODEL, Corpus.from_counts(counts, Y))
    assert fitted.status <= Status.ITERATION_LIMIT
    np.testing.assert_allclose(fitted.transform(counts).sum(1), 1, rtol=1e-5)


def test_memory_follows_the_non_zeros():
    long = sp.vstack([sp.csr_array(np.ones((1, 200_000))), sp.eye_array(5_000, 200_000)])
    assert Corpus.from_counts(long)._data.blocks.counts.size < 4 * long.nnz


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_unknown_words_are_ignored_never_shifted(fitted, layout):
    with pytest.warns(MmjaxWarning, match="Ignored 4 distinct words") as caught:
        wider = fitted.transform(Corpus.from_counts(np.c_[NEW, np.ones((len(NEW), 4))], layout=layout))
    assert len(caught) == 1
    np.testing.assert_allclose(wider, fitted.transform(Corpus.from_counts(NEW, layout=layout)), atol=1e-4)
    narrower = fitted.transform(Corpus.from_counts(NEW[:, :-3], layout=layout))
    zeroed = Corpus.from_counts(NEW * (np.arange(made.WORDS) < made.WORDS - 3), layout=layout)
    np.testing.assert_allclose(narrower, fitted.transform(zeroed), atol=1e-4)


def test_ids_from_one_give_the_same_model_and_id_zero_is_unknown(fitted):
    shifted = mmjax.fit(MODEL, Corpus.from_counts(np.c_[0 * Y, X], Y))
    with pytest.warns(MmjaxWarning, match="Ignored 1 distinct"):
        assert shifted.predict(np.c_[5 + Y, NEW]).tolist() == fitted.predict(NEW).tolist()


def test_repeats_are_summed_and_explicit_zeros_dropped():
    messy = sp.coo_array(([1.5, 0, 2, 0.25], ([0, 0, 0, 0], [3, 1, 0, 3])), shape=(1, 4))
    assert Corpus.from_counts(messy).counts.toarray().tolist() == [[2, 0, 0, 1.75]]


def test_scale_and_constant_features_change_nothing():
    def decisions(change):
        noise = np.random.default_rng(0).normal(size=(2, 90, 3))
        train, test = (
            Corpus.from_counts(x, y, features=change(y[:, None] + n))
            for x, y, n in ((X, Y, noise[0]), (NEW, NEW_Y, noise[1]))
        )
        return mmjax.fit(MODEL, train).predict(test)

    plain = decisions(lambda g: np.c_[g, 0 * Y])
    assert (decisions(lambda g: np.c_[g * [1e6, 1, 1e-6] + [5e6, 0, 0], 0 * Y + 1234567.8]) == plain).mean() > 0.98
    assert (plain == NEW_Y).mean() > 0.85


@pytest.mark.parametrize(
    "options", [{"alpha": 1e-8}, {"C": 1e9}, {"C": 1e-9}, {"tau": 1e12}, {"C": 1e20, "tau": 1e30}, {"smoothing": 1e-20}]
)
def test_extreme_settings_give_finite_results_or_a_status(corpus, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS, **{"tau": 80.0} | options), corpus, iterations=300)
    assert np.isfinite(fitted.decision_function(NEW)).all()
    assert bool(caught) == (fitted.status >= Status.GAP_OPEN)
    assert caught or fitted.score(corpus) > 0.7


def test_class_of_one_and_more_topics_than_documents():
    fitted = mmjax.fit(mmjax.MMLDA(12), Corpus.from_counts(X[:5], ["a", "b", "a", "a", "a"]))
    assert fitted.predict(X[:5]).tolist() == ["a", "b", "a", "a", "a"]


def test_labels_that_are_all_different_get_a_warning():
    with pytest.warns(MmjaxWarning, match="90 of 90 labelled documents are alone in their class"):
        resolve(MODEL, Corpus.from_counts(X, [f"{label} image_{row}.jpg" for row, label in enumerate(Y)]))


def test_unseen_test_label_counts_as_wrong(fitted):
    labels = [*fitted.predict(NEW)[:-9].tolist(), *["new"] * 9]
    with pytest.warns(MmjaxWarning, match="never saw the labels 'new'"):
        scores = fitted.evaluate(Corpus.from_counts(NEW, labels))
    assert scores["accuracy"] == pytest.approx(0.9)
    assert scores["per_class_accuracy"] == {"0": 1, "1": 1, "2": 1, "new": 0}


def test_class_weights_and_costs_move_the_decisions():
    noisy = Corpus.from_counts(*made.counts(length=5))

    def zeros(**options):
        neutral = {"class_weight": np.ones(3), "cost": 1 - np.eye(3)}
        return (mmjax.fit(mmjax.MMLDA(made.TOPICS, **neutral | options), noisy).predict(noisy) == 0).sum()

    assert zeros(class_weight=[0.1, 1, 1]) < zeros() < zeros(class_weight=[10, 1, 1])
    assert zeros(cost=[[0, 6, 6], [1, 0, 1], [1, 1, 0]]) > zeros()


def test_tags_rare_constant_and_missing():
    tags = [[f"is {label}", "always", *["rare"] * (row < 2)] for row, label in enumerate(Y)]
    tags[5], tags[6] = None, ["always"]
    fitted = mmjax.fit(mmjax.MMLDATags(made.TOPICS), Corpus.from_counts(X, tags=tags))
    assert fitted.tag_names == ("always", "is 0", "is 1", "is 2")
    assert all("always" in row for row in fitted.predict(NEW))
    assert {len(row) for row in fitted.predict_tags(NEW, top=2)} == {2}
    truth = [{f"is {label}", "always", "rare"} for label in NEW_Y]
    hits, chosen = np.sum(
        [(len(true & set(row)), len(row)) for true, row in zip(truth, fitted.predict(NEW), strict=True)], 0
    )
    assert fitted.score(Corpus.from_counts(NEW, tags=truth)) == pytest.approx(2 * hits / (chosen + 270))
    assert hits > 150


def test_unlabelled_documents_shape_the_topics_only(fitted):
    partly = mmjax.fit(MODEL, Corpus.from_counts(X, [label if row < 18 else None for row, label in enumerate(Y)]))
    assert partly.classes == (0, 1, 2)
    assert partly.score(Corpus.from_counts(NEW, NEW_Y)) > 0.75


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: Corpus.from_counts(-X), "not negative"),
        (lambda: Corpus.from_counts(X * np.nan), "Document 0 has the count nan"),
        (lambda: Corpus.from_counts(X, features=np.full(90, np.inf)), "must be finite"),
        (lambda: Corpus.from_counts(X, Y[1:]), "89 labels for 90 documents"),
        (lambda: mmjax.fit_stream(MODEL, [made.corpus()], vocabulary=["a"]), "1 words for 30 ids"),
        (lambda: mmjax.fit(MODEL, Corpus.from_counts(X, 0 * Y)), "at least two classes"),
        (lambda: mmjax.fit(MODEL, X), "needs labels"),
        (lambda: mmjax.fit(MODEL, Corpus.from_counts(0 * X, Y)), "No document has any words"),
        (lambda: mmjax.fit(MODEL.replace(features="gist"), made.corpus()), "has only: words"),
        (lambda: mmjax.fit(MODEL.replace(cost=1 - np.eye(2)), made.corpus()), "has 3 classes"),
        (lambda: mmjax.MMLDA(C=-1), "C is -1"),
        (lambda: mmjax.MMLDA(cost=np.ones((2, 2))), "diagonal"),
        (lambda: mmjax.LDA(C=1), "no hyperparameter C"),
    ],
)
def test_bad_input_is_refused_with_its_cause(work, message):
    with pytest.raises(InputError, match=message):
        work()
