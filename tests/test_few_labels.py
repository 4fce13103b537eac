import csv
import io
import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro import handlers
from sklearn.linear_model import Ridge

import mmjax
from mmjax._data.recoding import with_truth
from mmjax._keys import key_data
from mmjax._training.guessing import guesses_for_vectors, task_in_corpus_order
from mmjax.estimators import LDATransformer, MMLDAClassifier
from mmjax.inference._batch import arrange
from mmjax.inference._summaries import Centred, ridge_scores
from tests import loop, made

NAMES = np.array(["art", "bus", "cod", "dew"], object)
WORDS = [f"{name}{index}" for name in NAMES for index in range(60)]
SEEDS = {name: [f"{name}0", f"{name}1"] for name in NAMES[:3]}


def counts(size=600, seed=0, themes=3):
    """Short documents, so that two of one theme seldom share a word."""
    generator, theme = np.random.default_rng(seed), np.arange(size) % themes
    shares = np.where(np.arange(len(WORDS)) // 60 == theme[:, None], 1.0, 0.08) * (np.arange(len(WORDS)) < 60 * themes)
    return generator.multinomial(10, shares / shares.sum(1, keepdims=True)), NAMES[theme]


def corpus_of(matrix, labels=None, **options):
    return mmjax.Corpus.from_counts(matrix, labels, vocabulary=WORDS, **options)


def with_few(labels, count=6):
    return np.where(np.arange(len(labels)) < count, labels, None)


def as_texts(matrix):
    return [" ".join(np.repeat(WORDS, row)) for row in matrix]


X, Y = counts()
NEW = corpus_of(*counts(300, 1))
MODEL = mmjax.MMLDA(12, weighting="tfidf")


@pytest.fixture(scope="module")
def taught():
    return mmjax.fit(MODEL, corpus_of(X, with_few(Y)))


def test_unlabelled_documents_teach_the_head(taught):
    plain = mmjax.fit(MODEL.replace(latent_labels=False), corpus_of(X, with_few(Y)))
    with pytest.warns(mmjax.MmjaxWarning):
        assert taught.score(NEW) > max(0.95, mmjax.fit(MODEL, corpus_of(X[:6], Y[:6])).score(NEW) + 0.1)
    # On these clear themes the control is right too, but only the guesses give the head a wide margin.
    leads = [np.diff(np.sort(each.decision_function(NEW))[:, -2:]).mean() for each in (taught, plain)]
    assert (taught.score(NEW) >= plain.score(NEW), leads[0] > 1.2 * leads[1]) == (True, True)
    assert taught.chosen["trust"] > 0
    assert "trust" not in plain.chosen
    assert taught.uncovered_topics == []


def test_the_mixture_is_not_trusted_where_classes_cut_across_themes():
    flags = np.arange(len(X)) // 3 % 2
    matrix = X + 2 * np.eye(len(WORDS), dtype=int)[-1 - flags]
    fitted = mmjax.fit(MODEL, corpus_of(matrix, with_few(np.where(flags, "yes", "no"), 40)))
    assert np.mean(fitted.predict(corpus_of(matrix)) == np.where(flags, "yes", "no")) > 0.95
    assert fitted.chosen["trust"] < 0.5


def test_guessed_labels_do_not_make_a_model_sure():
    noise = np.random.default_rng(0).choice(NAMES[:3], len(X))
    fitted = mmjax.fit(MODEL, corpus_of(X, with_few(noise, 60)))
    assert fitted.predict_proba(NEW).max(1).mean() < 0.55


def test_latent_labels_are_the_same_on_shards_and_under_jit(taught):
    corpus = corpus_of(X, with_few(Y))
    for other in (mmjax.fit(MODEL, corpus, devices=jax.devices()[:2]), jax.jit(lambda c: mmjax.fit(MODEL, c))(corpus)):
        assert np.mean(other.predict(NEW) == taught.predict(NEW)) > 0.98
        assert other.chosen["trust"] == pytest.approx(taught.chosen["trust"], abs=0.02)


def test_a_missing_label_is_a_site_whose_guide_gives_the_objective_that_was_trained():
    seeded, corpus = MODEL.replace(seed_words=SEEDS), corpus_of(X, with_few(Y))
    trainer = mmjax.Trainer(seeded, corpus)
    state = trainer.step(trainer.init(3))[0]
    model, guide = mmjax.programs(trainer.finish(state), corpus)

    def traces(key):
        drawn = handlers.trace(handlers.seed(guide, key)).get_trace()
        return drawn, handlers.trace(handlers.replay(handlers.seed(model, key), drawn)).get_trace()

    @jax.jit
    @jax.vmap
    def draws(key):
        trace = traces(key)[1]
        return trace["head_0/hinge"]["scale"], trace["label"]["value"], trace["seed_words"]["fn"].log_factor

    (scales, labels, matches), trace = draws(jax.random.split(jax.random.key(0), 200)), traces(jax.random.key(0))[1]
    belief = loop.in_order(trainer._plan.task, state.guesses.latent.belief)
    assert not trace["label"]["is_observed"]
    assert np.mean(NAMES[trace["labels/guide"]["value"].argmax(1)] == Y) > 0.95
    np.testing.assert_allclose(trace["labels/guide"]["value"].max(1), belief, atol=0.01)
    assert np.abs(scales.mean(0) / scales[0, 0] - belief).mean() < 0.02
    np.testing.assert_array_equal(scales > 0, labels < 3)
    has_seed = X[:, [WORDS.index(word) for words in SEEDS.values() for word in words]].any(1)
    assert matches.mean(0)[has_seed].mean() > 1 + matches.mean(0)[~has_seed].mean()


def test_vectors_that_outgrow_memory_get_the_same_guide(monkeypatch):
    def corpus():
        whole = made.vectors(120)
        return with_truth(whole, "labels", with_few(np.array(whole.labels)))

    model = mmjax.MMLDA(made.TOPICS)
    expected = task_in_corpus_order(model, corpus(), key_data(0))[1].latent.probabilities
    for module in ("_data.vectors", "_training.fit"):
        monkeypatch.setattr(f"mmjax.{module}.most_bytes", lambda: 40_000)
    assert corpus()._data.blocks.bytes_on_disk()
    np.testing.assert_allclose(
        guesses_for_vectors(model, corpus(), key_data(0)).latent.probabilities, expected, atol=0.02
    )
    fitted = mmjax.fit(model, corpus())
    assert ("trust" in fitted.chosen, fitted.score(made.vectors(30, 1)) > 0.9) == (True, True)


def test_few_held_out_documents_make_a_model_decline_fewer():
    with pytest.warns(mmjax.MmjaxWarning):
        found = mmjax.fit(MODEL, corpus_of(X[:24], Y[:24])).novelty(NEW)
    assert 0.7 < np.quantile(found, 0.95) < 0.9


def test_the_linear_model_is_scikit_learns_ridge():
    corpus = corpus_of(X[:90] / 3, Y[:90], layout="dense")
    batch = jax.tree.map(jnp.asarray, arrange(corpus._data))
    weights, truth = batch.weight * (batch.index < 30), jax.nn.one_hot(batch.labels, 3)
    own = Centred.of(batch.blocks, batch)
    found = ridge_scores([own], truth, weights, batch)[np.asarray(batch.index) >= 0]
    inputs = X[:90] / 3 * float(own.scale)
    wanted = Ridge(0.5).fit(inputs[:30], np.eye(3)[np.arange(30) % 3]).predict(inputs) - 0.5 / 3
    np.testing.assert_allclose(found, wanted, atol=0.04)


def test_seed_words_stand_in_for_labels(tmp_path):
    fitted = mmjax.fit(MODEL.replace(seed_words=SEEDS), corpus_of(X))
    fitted.save(tmp_path / "m")
    again = mmjax.load(tmp_path / "m")
    assert again.score(NEW) > 0.95
    assert dict(again.model.seed_words) == {name: tuple(words) for name, words in SEEDS.items()}
    with pytest.raises(mmjax.InputError, match="without any label"):
        fitted.predict_proba(NEW)


def test_seed_words_seed_and_name_topics():
    fitted = mmjax.fit(mmjax.LDA(3, seed_words={"fish": "cod0", "oil": ["art0", "ART1"]}), corpus_of(X))
    assert fitted.topic_names == ("fish", "oil", None)
    assert [{word[:3] for word in words} for words in fitted.top_words(5)] == [{"cod"}, {"art"}, {"bus"}]


def test_a_missing_seed_word_is_named():
    with pytest.warns(mmjax.MmjaxWarning, match="lacks the seed words zebra"):
        mmjax.Trainer(MODEL.replace(seed_words=SEEDS | {"art": ["art0", "zebra"]}), corpus_of(X))
    with pytest.raises(mmjax.InputError, match="none of the seed words of 'art': zebra"):
        mmjax.Trainer(MODEL.replace(seed_words=SEEDS | {"art": "zebra"}), corpus_of(X))


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: mmjax.MMLDA(seed_words=["art0"]), "Give a dict"),
        (lambda: mmjax.MMLDA(seed_words={"art": []}), "at least one word"),
        (lambda: mmjax.fit(mmjax.MMLDA(seed_words=SEEDS), X), "need words"),
        (lambda: mmjax.fit(mmjax.LDA(2, seed_words=SEEDS), corpus_of(X)), "3 topics, and 2"),
        (lambda: mmjax.fit_stream(mmjax.LDA(3, seed_words=SEEDS), [corpus_of(X)]), "seed words"),
        (lambda: mmjax.audit(mmjax.LDA(3), corpus_of(X)), "of classes"),
    ],
)
def test_bad_input_is_refused(work, message):
    with pytest.raises(mmjax.InputError, match=message):
        work()


def test_with_an_encoder_a_seed_word_need_not_occur(minilm):
    texts = ["my cat purrs", "the dog barks", "a kitten sleeps", "the bus is late", "a train leaves", "my car stalls"]
    corpus = mmjax.Corpus.from_texts(texts, encoder="minilm")
    fitted = mmjax.fit(mmjax.MMLDA(6, seed_words={"pets": "animal", "travel": "transport"}), corpus)
    assert fitted.predict(texts).tolist() == ["pets"] * 3 + ["travel"] * 3


def test_a_theme_without_labels_gets_a_topic_and_is_not_forced_into_a_class():
    matrix, labels = counts(themes=4)
    corpus = corpus_of(matrix, np.where(labels == "dew", None, labels))
    fitted = mmjax.fit(MODEL.replace(num_topics=7), corpus)
    assert fitted.uncovered_topics
    assert fitted.topic_order()[0] in fitted.uncovered_topics
    assert (labels[fitted.typical_documents(corpus, 10)[fitted.uncovered_topics]] == "dew").all()
    assert np.median(fitted.novelty(corpus)[labels == "dew"]) > 0.9


@pytest.mark.filterwarnings("ignore:No label is")
@pytest.mark.parametrize("labelled", [0, 2])
def test_many_seeded_classes_miss_no_labels_where_next_to_none_were_given(labelled):
    theme = np.arange(600) % 24
    shares = np.where(np.arange(len(WORDS)) // 10 == theme[:, None], 1.0, 0.004)
    matrix = np.random.default_rng(0).multinomial(10, shares / shares.sum(1, keepdims=True))
    model = mmjax.MMLDA(48, weighting="tfidf", seed_words={each: [WORDS[10 * each]] for each in range(24)})
    guesses = task_in_corpus_order(
        model, corpus_of(matrix, with_few(theme, labelled) if labelled else None), key_data(0)
    )[1]
    assert not guesses.latent.themes.any()
    assert np.mean(guesses.labels == theme) > 0.9


def test_unlabelled_documents_of_another_kind_alone_do_not_become_ordinary():
    matrix, labels = counts(4_000, themes=4)
    rows = np.r_[np.flatnonzero(labels != "dew")[:84], np.flatnonzero(labels == "dew")[:516]]
    fitted = mmjax.fit(MODEL, corpus_of(matrix[rows], with_few(labels[rows], 84)))
    is_declined = fitted.novelty(corpus_of(matrix[-600:])) > 0.95
    assert is_declined[labels[-600:] == "dew"].mean() > 0.8
    assert is_declined[labels[-600:] != "dew"].mean() < 0.2
    np.testing.assert_allclose(jax.jit(fitted.novelty)(NEW), fitted.novelty(NEW), atol=0.05)
    assert 0 < len(fitted.uncovered_topics) <= fitted.num_topics - 3


def test_novelty_is_a_share_of_ordinary_documents(taught):
    found, strange = taught.novelty(NEW), np.roll(counts(60, 2, 1)[0], 180, 1)
    assert np.abs(np.quantile(found, [0.25, 0.5, 0.9]) - [0.25, 0.5, 0.9]).max() < 0.12
    answers = taught.predict(NEW, abstain=0.2)
    assert [answer is None for answer in answers] == (found > 0.8).tolist()
    assert (answers == taught.predict(NEW))[found <= 0.8].all()
    with pytest.warns(mmjax.MmjaxWarning):
        assert taught.predict(corpus_of(strange), abstain=0.05).tolist() == [None] * 60
    np.testing.assert_allclose(jax.jit(taught.novelty)(NEW), found, atol=0.02)
    steps = taught.evaluate(NEW)["abstention"]
    assert steps[0] == {"abstain": 0.0, "answered": 1.0, "accuracy": pytest.approx(taught.score(NEW))}
    assert steps[-2]["answered"] == pytest.approx(np.mean(found <= 0.8))
    with pytest.raises(mmjax.InputError, match="abstain is 5"):
        taught.predict(NEW, abstain=5)


def test_novelty_of_vectors():
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS), made.vectors(120))
    width = fitted.topic_word.shape[1]
    strange = mmjax.Corpus.from_vectors(
        np.random.default_rng(0).normal(size=(9, 16, width)), positions=np.ones((16, 2))
    )
    assert fitted.novelty(strange).min() > 0.95 > np.median(fitted.novelty(made.vectors(30, 1)))


def test_a_model_without_a_scale_says_how_to_get_one(corpus):
    with pytest.raises(mmjax.InputError, match="start=fitted"):
        mmjax.fit(mmjax.MMLDA(made.TOPICS, calibrate=False), corpus).novelty(corpus)


def test_an_audit_finds_flipped_labels_and_takes_the_classes_in_turns():
    labels = with_few(Y, 500)
    labels[:15] = np.roll(Y[:15], 1)
    found = mmjax.audit(MODEL, corpus_of(X, labels))
    assert sorted(found.rows) == list(range(500))
    assert np.sum(found.rows[:15] < 15) >= 13
    assert np.mean(found.suggested == Y[found.rows]) > 0.95
    assert sorted(found.to_label) == list(range(500, 600))
    assert set(found.guesses[:6]) == set(NAMES[:3])
    assert [why.prediction for why in found.explain(found.rows[:3])] == found.suggested[:3].tolist()


def test_the_estimators_take_none_and_seed_words():
    frame, new = pd.DataFrame(X, columns=WORDS), pd.DataFrame(NEW.counts.toarray(), columns=WORDS)
    options = {"num_topics": 12, "weighting": "tfidf", "random_state": 0}
    for estimator in (
        MMLDAClassifier(**options).fit(frame, with_few(Y)),
        MMLDAClassifier(**options, seed_words=SEEDS).fit(frame),
    ):
        again = pickle.loads(pickle.dumps(estimator))
        assert again.classes_.tolist() == NAMES[:3].tolist()
        assert again.score(new, NEW.labels) > 0.95
        assert [each is None for each in again.predict(new, abstain=0.2)] == (again.novelty(new) > 0.8).tolist()
    assert LDATransformer(3, seed_words=SEEDS).fit(frame).model_.topic_names == tuple(SEEDS)


def test_the_round_on_the_command_line(cli, tmp_path):
    matrix, labels = counts(themes=4)
    texts, is_known = np.array(as_texts(matrix)), labels != "dew"
    labels[0] = "bus"
    pd.DataFrame({"text": texts, "label": labels})[is_known].to_csv("known.csv", index=False)
    pd.DataFrame({"text": texts[~is_known]}).to_csv("more.csv", index=False)
    (tmp_path / "seeds.txt").write_text("art: art0\n")
    options = "known.csv", "--unlabelled", "more.csv", "--topics", 7, "--ngrams", 1, "--stem-length", 0
    assert "Added 150 unlabelled" in cli("fit", *options, "--seed-words", "seeds.txt", "--out", "m").stderr
    for taken in ("more.csv", "seeds.txt"):
        cli("audit", *options, "--seed-words", "seeds.txt", "--out", taken, code=2)
    listed = [row for row in json.loads(cli("topics", "m", "--json").stdout) if row["no_class"]]
    assert listed[0]["words"][0].startswith("dew")
    rows = list(csv.DictReader(io.StringIO(cli("predict", "m", "more.csv", "--abstain", 0.2).stdout)))
    assert [not row["label"] for row in rows] == [float(row["novelty"]) > 0.8 for row in rows]
    assert "answered" in cli("evaluate", "m", "known.csv").stdout
    cli("report", "m", "known.csv", "--out", "r.html")
    assert all(part in (tmp_path / "r.html").read_text() for part in ("Abstaining", "No class covers"))
    rows = list(csv.DictReader(io.StringIO(cli("audit", *options, "--top", 5).stdout)))
    assert [rows[0][name] for name in ("task", "input", "label", "suggested")] == ["check", "0", "bus", "art"]
    assert rows[0]["evidence"].startswith("art")
    assert [int(row["input"]) >= 450 for row in rows if row["task"] == "label"] == [True] * 5


def test_unlabelled_counts_join_the_labelled_ones(cli, tmp_path):
    def lines(matrix, labels):
        rows = (" ".join(f"{word + 1}:{row[word]}" for word in np.flatnonzero(row)) for row in matrix)
        return "".join(f"{label} {row}\n" for label, row in zip(labels, rows, strict=True))

    (tmp_path / "few.svm").write_text(lines(X[:6], [0, 1, 2] * 2))
    (tmp_path / "more.svm").write_text(lines(X[6:], [0] * 594))
    cli("fit", "few.svm", "--unlabelled", "more.svm", "--topics", 12, "--weighting", "tfidf", "--out", "m")
    assert np.mean(mmjax.load("m").predict(np.c_[0 * X[:, 0], X]) == np.arange(600) % 3) > 0.95
