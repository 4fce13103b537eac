"""Nothing of the user's is overwritten, and no document is scored by a fit that has seen it without a word."""

import itertools
import json
import pickle
import re
import shutil
import stat
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax._data.splits import held_out
from mmjax._errors import silenced, warn
from mmjax._io.locating import locate
from mmjax._io.tables.numbers import readings
from mmjax._storage.atomic import replacing
from mmjax._storage.outputs import Outputs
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
    scores = json.loads(cli("evaluate", "m", "t.csv", "--json").stdout)
    assert (scores["documents"], scores["trained_on"], mmjax.load("m").evaluate("t.csv")["documents"]) == (30, 0, 30)
    assert "only the split test" in cli("report", "m", "t.csv", "--out", "r.html").stderr
    assert "shown on 30 documents" in Path("r.html").read_text("utf-8")
    assert len(cli("predict", "m", "t.csv").stdout.splitlines()) == 1 + 150
    cli("report", "m", "t.csv", "--split", "all", "--out", "r.html")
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


def arrays_in(node):
    if sp.issparse(node) or isinstance(node, np.ndarray):
        yield node
    elif isinstance(node, dict | tuple | list) or hasattr(node, "__dict__"):
        children = node.values() if isinstance(node, dict) else node if np.iterable(node) else vars(node).values()
        for child in children:
            yield from () if isinstance(child, type) else arrays_in(child)


@pytest.mark.parametrize("train", ["fit", "partial_fit"])
def test_nothing_that_is_stored_has_a_training_document_or_its_digest(train, tmp_path):
    counts = CountVectorizer().fit_transform([*TEXTS[:-1], "zebra " * 53 + "quagga " * 71 + "okapi " * 97])
    options = {"classes": [0, 1, 2]} if train == "partial_fit" else {}
    estimator = getattr(MMLDAClassifier(num_topics=made.TOPICS, random_state=0), train)(counts, LABELS, **options)
    estimator.model_.save(tmp_path / "m")
    digest, row = Corpus.from_counts(counts)._data.digests[-1].tobytes(), counts[-1].toarray().ravel()
    spellings = [each.astype(kind).tobytes() for each in (row, row[row > 0]) for kind in ("f4", "f8", "i4", "i8")]
    # The search does find them where they are.
    assert any(each in pickle.dumps(estimator._sample.rows.counts.sorted_indices()) for each in spellings)
    assert digest in estimator.model_._trained_on.tobytes()
    for stored in (pickle.dumps(estimator), pickle.dumps(estimator.model_), (tmp_path / "m").read_bytes()):
        assert not any(each in stored for each in [digest, *spellings])
    assert not [each.shape for each in arrays_in(pickle.loads(pickle.dumps(estimator))) if each.shape[:1] == (120,)]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_older_pickle_sheds_its_documents_when_it_is_pickled_again():
    estimator = pickle.loads((Path(__file__).parent / "fixtures/v3/continued.pickle").read_bytes())
    assert estimator._sample.rows.counts.shape == (180, made.WORDS)
    assert not hasattr(pickle.loads(pickle.dumps(estimator)), "_sample")


def test_only_the_trainers_cache_knows_what_a_saved_model_was_trained_on(reader, tmp_path, monkeypatch):
    reader.save(tmp_path / "m")
    with pytest.warns(MmjaxWarning, match="trained on 5"):
        assert mmjax.load(tmp_path / "m").evaluate(TEXTS[:5], LABELS[:5])["trained_on"] == 5
    monkeypatch.setenv("MMJAX_CACHE", str(tmp_path / "elsewhere"))
    assert "trained_on" not in mmjax.load(tmp_path / "m").evaluate(TEXTS[:5], LABELS[:5])
    older = mmjax.load(Path(__file__).parent / "fixtures/v3/mmlda.mmjax")
    with pytest.warns(MmjaxWarning, match="trained on 90"):
        older.evaluate(X, Y)


def test_partial_fit_goes_on_after_a_pickle():
    estimator = MMLDAClassifier(num_topics=made.TOPICS, random_state=0).fit(X, Y)
    copy, more, (test, truth) = pickle.loads(pickle.dumps(estimator)), made.counts(30, seed=1), made.counts(900, seed=2)
    plain, pickled = (each.partial_fit(*more) for each in (estimator, copy))
    assert pickled.score(test, truth) > plain.score(test, truth) - 0.02
    assert pickled.predict_proba(test).max(1).mean() == pytest.approx(plain.predict_proba(test).max(1).mean(), abs=0.1)
    assert (pickled.novelty(test) > 0.9).mean() < 0.25


def test_a_checkpoint_is_refused_where_vectors_are_streamed(monkeypatch, tmp_path):
    monkeypatch.setattr("mmjax._data.vectors.most_bytes", lambda: 1000)
    with pytest.raises(InputError, match="checkpoint"):
        mmjax.fit(mmjax.MMLDA(made.TOPICS), made.vectors(), jax.random.key(0), checkpoint=tmp_path)


@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
def test_a_bare_string_opens_no_file(cli, texts, reader):
    def scores(data):
        return np.asarray(reader.decision_function(data)).tolist()

    methods = ("predict", "predict_proba", "transform", "novelty", "explain", "likely_words", "perplexity", "warm_up")
    for method, string in itertools.product(methods, ("texts", "texts/", "texts/0/0.txt", "absent.csv")):
        with pytest.raises(InputError, match=re.escape(f"[{string!r}] for a text, or Path({string!r})")):
            getattr(reader, method)(string)
    with pytest.raises(InputError, match="a text or a path"):
        reader.score("texts/0/0.txt", [0])
    assert len(reader.predict(Path("texts"))) == reader.evaluate("texts/")["documents"] == 6
    assert scores("N/A") == scores(["N/A"])
    assert scores(Path("texts/0/0.txt")) == scores([Path("texts/0/0.txt")]) == scores(TEXTS[:1])
    assert scores(["texts/0/0.txt"]) != scores(TEXTS[:1])


@pytest.mark.parametrize(
    ("command", "exists"), [("predict m texts/", True), ("predict m texts/", False), ("name m --topic 1=a", False)]
)
def test_an_output_that_changes_while_the_command_runs_is_kept(cli, texts, monkeypatch, command, exists):
    arguments, check = [*command.split(), "--out", "p.out"], Outputs.check
    if exists:
        cli(*arguments)
    monkeypatch.setattr(Outputs, "check", lambda self: (check(self), Path("p.out").write_text("my notes")))
    assert "changed while the command ran" in cli(*arguments, code=2).stderr
    assert Path("p.out").read_text() == "my notes"
    (result,) = Path().glob("p.new-*.out")
    assert (
        len(result.read_text().splitlines()) == 7 if "predict" in command else mmjax.load(result).topic_names[1] == "a"
    )


def test_documents_counts_those_that_were_scored(cli, reader):
    tests, labels = made.texts(30, seed=1)
    assert reader.evaluate(tests, [*labels[:6], *[None] * 24])["documents"] == 6
    rows = (
        f"{text},{label if row < 30 else ''}\n" for row, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    )
    Path("t.csv").write_text("text,label\n" + "".join(rows))
    said = cli("fit", "t.csv", "--topics", made.TOPICS, "--holdout", 0.2, "--out", "m").stdout
    assert said.split()[:2] == ["documents", "6"]


def test_a_baseline_without_labels_is_refused_before_the_work(cli, monkeypatch):
    Path("t.csv").write_text("text\n" + "\n".join(TEXTS))
    Path("s.txt").write_text("pets: cat1\ncars: car1")
    monkeypatch.delattr("mmjax._cli.job.learn_encoder")
    assert "only seed words" in cli("fit", "t.csv", "--seed-words", "s.txt", "--baseline", "--out", "m", code=2).stderr


def test_a_picture_has_the_format_of_its_suffix(cli, texts):
    for suffix, start in (("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")):
        cli("topics", "m", "--top", 2, "--plot", f"w.{suffix}")
        assert Path(f"w.{suffix}").read_bytes().startswith(start)
    assert ".pdf" in cli("topics", "m", "--plot", "w.doc", code=2).stderr


def test_threads_leave_the_filters_of_warnings_alone(photos, monkeypatch):
    locate(photos / "test")
    before = list(warnings.filters)
    monkeypatch.delattr(warnings, "catch_warnings")
    with ThreadPoolExecutor(4) as pool:
        assert {len(found) for found in pool.map(locate, [photos / "test"] * 8)} == {9}
    monkeypatch.undo()
    assert warnings.filters == before
    with pytest.warns(MmjaxWarning) as caught, silenced():
        warn("here")
        (thread := threading.Thread(target=warn, args=["in another thread"])).start()
        thread.join()
    assert [str(each.message) for each in caught] == ["in another thread"]


@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
def test_huge_words_do_not_stay_in_memory(reader):
    reader._corpus(["cat1"])
    tracemalloc.start()
    for number in range(20):
        reader._corpus([f"word{number}" + "a" * 500_000])
        readings(f"{number}" + "1" * 500_000)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 1_000_000


def test_the_next_save_removes_what_a_killed_one_left(fitted, tmp_path):
    script = "import os\nfrom mmjax._storage.atomic import replacing\n"
    script += "with replacing('m[1]') as f:\n f.write(b'new'); f.flush(); os._exit(9)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with replacing(tmp_path / "m[1]") as still_writing:
        fitted.save(tmp_path / "m[1]")
        assert {path.name for path in tmp_path.iterdir()} == {"m[1]", Path(still_writing.name).name}
