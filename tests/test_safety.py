"""Nothing of the user's is overwritten, and no document is scored by a fit that has seen it without a word."""

import json
import pickle
import shutil
import stat
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax._training.splits import held_out
from mmjax.estimators import MMLDAClassifier
from tests import made

X, Y = made.counts()
TEXTS, LABELS = made.texts()


@pytest.fixture(scope="module")
def reader():
    return mmjax.fit(mmjax.MMLDA(made.TOPICS), Corpus.from_texts(TEXTS, LABELS))


@pytest.fixture
def texts(cli, reader):
    reader.save("m")
    for number, text in enumerate(TEXTS[:6]):
        (folder := Path("texts", str(LABELS[number]))).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(text)
    Path("stop.txt").write_text("the")
    Path("notes.csv").write_text("mine")
    Path("link.csv").symlink_to("texts/0/0.txt")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "fit texts/ --out texts/0/0.txt",
        "fit texts/ --stop-words stop.txt --out stop.txt",
        "fit texts/ --out notes.csv",
        "sweep texts/ --C 1,2 --out notes.csv",
        "predict m texts/ --out notes.csv",
        "predict m texts/ --out link.csv",
        "transform m texts/ --out notes.csv",
        "report m texts/ --out m",
        "report m texts/ --out texts/1/1.txt",
    ],
)
def test_no_command_replaces_an_input_or_a_file_of_the_users(cli, texts, command):
    before = files()
    assert "overwrite" in cli(*command.split(), code=2).stderr
    assert files() == before


def test_a_command_replaces_its_own_output_until_it_is_edited(cli, texts):
    for _ in range(2):
        cli("predict", "m", "texts/", "--out", "p.csv")
    Path("p.csv").write_text(Path("p.csv").read_text() + "checked")
    cli("predict", "m", "texts/", "--out", "p.csv", code=2)
    assert Path("p.csv").read_text().endswith("checked")


def test_predicted_masks_do_not_replace_the_training_masks(cli, photos):
    shutil.copytree(photos, "photos")
    cli("fit", "photos/index.csv", "--model", "mmlda-tags", "--patches", "sift", "--topics", 8, "--out", "m")
    shutil.copy("photos/test/script/1.png", "1.png")
    before = files()
    assert "overwrite" in cli("predict", "m", "1.png", "--masks", "photos/masks", code=2).stderr
    assert files() == before
    for _ in range(2):
        cli("predict", "m", "1.png", "--masks", "found")


def test_a_rewritten_model_keeps_its_mode(cli, texts):
    Path("m").chmod(0o600)
    cli("name", "m", "--topic", "1=cats")
    assert stat.S_IMODE(Path("m").stat().st_mode) == 0o600


def test_training_takes_the_training_split_and_scores_own_up_to_it(cli):
    tests, labels = made.texts(30, seed=1)
    rows = [*zip(TEXTS, LABELS, ["train"] * 120, strict=True), *zip(tests, labels, ["test"] * 30, strict=True)]
    Path("t.csv").write_text("text,label,split\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    said = cli("fit", "t.csv", "--topics", made.TOPICS, "--out", "m").stderr
    assert "Read 120 texts from text, and 3 classes from label" in " ".join(said.split())
    assert json.loads(cli("evaluate", "m", "t.csv", "--split", "test", "--json").stdout)["trained_on"] == 0
    assert json.loads(cli("evaluate", "m", "t.csv", "--split", "all", "--json").stdout)["trained_on"] == 120
    cli("report", "m", "t.csv", "--out", "r.html")
    assert "120 of" in Path("r.html").read_text("utf-8")
    assert len(mmjax.read("t.csv", split="all")) == 150


def test_a_model_knows_its_documents_in_any_order_and_spelling(reader, fitted):
    with pytest.warns(MmjaxWarning, match="trained on"):
        assert reader.evaluate([TEXTS[5].upper(), "cat1 car2", f" {TEXTS[0]}"], [0, 1, 2])["trained_on"] == 2
    with pytest.warns(MmjaxWarning, match="trained on"):
        assert fitted.evaluate(np.r_[X[:4][::-1], X[:3] + 1], Y[:7])["trained_on"] == 4


@given(st.lists(st.integers(0, 29), max_size=60), st.sampled_from([0.25, 2, 5]), st.integers(0, 99))
def test_equal_documents_share_a_fold(repeats, folds, seed):
    rows = np.random.default_rng(seed).permutation([*range(30), *repeats])
    corpus = Corpus.from_counts(X[rows], Y[rows])
    for mask in held_out(Y[rows], folds, seed, corpus._data.digests):
        assert mask.any()
        assert set(rows[mask]).isdisjoint(rows[~mask])


def test_twins_flatter_neither_a_sweep_nor_the_probabilities():
    """The labels are random, so that only a document's twin could tell them."""
    generator = np.random.default_rng(0)
    counts, labels = 1.0 * (generator.random((90, 600)) < 0.02), generator.integers(0, 3, 90)
    rows = generator.permutation(np.tile(np.arange(90), 2))
    swept = mmjax.sweep(mmjax.MMLDA(made.TOPICS), Corpus.from_counts(counts[rows], labels[rows]), {"C": [1.0]}, folds=3)
    assert swept.scores.mean() < 0.5
    assert swept.best.predict_proba(1.0 * (generator.random((90, 600)) < 0.02)).max(1).mean() < 0.5


def test_a_pickle_changes_nothing_for_partial_fit():
    estimator = MMLDAClassifier(num_topics=made.TOPICS, random_state=0).fit(X, Y)
    copy, more = pickle.loads(pickle.dumps(estimator)), made.counts(30, seed=1)
    np.testing.assert_array_equal(*(each.partial_fit(*more).decision_function(X) for each in (estimator, copy)))


def test_a_checkpoint_is_refused_where_vectors_are_streamed(monkeypatch, tmp_path):
    monkeypatch.setattr("mmjax._data.vectors.most_bytes", lambda: 1000)
    with pytest.raises(InputError, match="checkpoint"):
        mmjax.fit(mmjax.MMLDA(made.TOPICS), made.vectors(), jax.random.key(0), checkpoint=tmp_path)


@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
def test_the_form_of_a_string_says_whether_it_is_a_path(cli, texts, reader):
    def scores(data):
        return np.asarray(reader.decision_function(data)).tolist()

    with pytest.raises(InputError, match="a text or a folder"):
        reader.predict("texts")
    assert len(reader.predict("texts/")) == 6
    assert scores("N/A") == scores(["N/A"])
    assert scores("texts/0/0.txt") == scores([Path("texts/0/0.txt")]) == scores(TEXTS[:1]) != scores(["texts/0/0.txt"])
