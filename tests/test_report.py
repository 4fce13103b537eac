"""The HTML report, in headless Chromium, and the figures."""

import html.parser
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_fscore_support

import mmjax
from mmjax import plots
from mmjax._cli.job import with_baseline
from mmjax._data.tokeniser import Tokeniser
from mmjax._fitted.titles import spoken_for
from mmjax._report import mistakes, report_page, verdict
from tests import made
from tests.fixtures import make as fixtures

STORED = Path(fixtures.__file__).parent / "v1"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def in_browser(path):
    """The page as Chromium built it, and what its console said."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --enable-logging=stderr --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *flags.split(), f"--user-data-dir={path.parent / 'profile'}", path.as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return Page(result.stdout), [line for line in result.stderr.splitlines() if ":CONSOLE" in line]


def test_the_browser_check_sees_console_errors(tmp_path):
    (tmp_path / "bad.html").write_text("<script>missing()</script>")
    page, console = in_browser(tmp_path / "bad.html")
    assert "script" in page.tags
    assert "missing is not defined" in console[0]


@pytest.mark.parametrize(
    ("kind", "sections"), [("images", {"Topic maps"}), ("scene", {"Labelled regions", "Topic correlations"})]
)
def test_report_on_photographs(cli, photos, kind, sections):
    cli("report", STORED / f"{kind}.mmjax", photos / "index.csv", "--split", "test", "--out", "report.html")
    page, console = in_browser(Path("report.html").resolve())
    assert not console
    assert page.tags.count("script") == 1
    assert {"<script>", "=1+1", "forêt noire", "Topics", "Scores", "Training", *sections} <= set(page.texts)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert f"{made.TOPICS} shown" in page.texts


def test_topics_are_searched_and_filtered(tmp_path):
    fitted = mmjax.load(STORED / "mmlda.mmjax").with_names(topics={2: "Forêt <b>"})
    (tmp_path / "report.html").write_bytes(report_page(fitted, made.corpus(seed=1), "title"))
    # The page's policy would keep this test's own script from running.
    page = (tmp_path / "report.html").read_text("utf-8").replace("Content-Security-Policy", "Nothing")
    typing = """<script>
    function use(field, value, event) {
      field.value = value;
      field.dispatchEvent(new Event(event));
      document.body.append(document.createElement("hr"), cards.filter((c) => !c.hidden).map((c) => c.id).sort().join());
    }
    use(search, "FORÊT <b", "input"); search.value = ""; use(choice, "1", "change");
    </script>"""
    (tmp_path / "report.html").write_text(page.replace("</body>", typing + "</body>"), "utf-8")
    shown, console = in_browser(tmp_path / "report.html")
    first = ",".join(f"topic-{k}" for k, names in enumerate(spoken_for(fitted)) if fitted.classes[0] in names)
    assert not console
    assert [text for text in shown.texts if text.startswith("topic-")] == ["topic-2", first]


def test_the_verdict_agrees_with_scikit_learn():
    fitted, (counts, labels) = mmjax.load(STORED / "mmlda.mmjax"), made.counts(seed=1)
    labels = np.where(np.arange(len(labels)) % 4, labels, 0)
    corpus = mmjax.Corpus.from_counts(counts, np.array(fitted.classes)[labels])
    compared = fitted._scoring("labels").compare(fitted.decision_function(corpus), corpus)
    predicted = fitted.predict(corpus)
    rows = sorted(verdict.by_name(fitted, "labels", compared), key=lambda row: row["name"])
    found = [[row[key] for row in rows] for key in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(found, precision_recall_fscore_support(corpus.labels, predicted), rtol=1e-5)
    scores = verdict.beside_baselines(fitted, corpus, "labels", compared)["rows"]
    np.testing.assert_allclose(list(scores.values()), [np.mean(predicted == corpus.labels), np.mean(labels == 0)])


def test_a_class_that_training_never_saw_is_a_miss_in_the_calibration():
    fitted = mmjax.load(STORED.with_name("v2") / "mmlda.mmjax")
    corpus = mmjax.Corpus.from_counts(made.counts(seed=1)[0][:20], [99] * 20)
    compared = fitted._scoring("labels").compare(fitted.decision_function(corpus), corpus)
    error = verdict.calibration(fitted, corpus, "labels", compared)["error"]
    assert error == pytest.approx(fitted.predict_proba(corpus).max(1).mean())


@pytest.mark.parametrize(("kind", "least"), [("mmlda", 0.9), ("mmlda-tags", 0.8), ("slda-regression", 0.5)])
def test_the_baseline_learns_and_is_stored(kind, least, tmp_path):
    fitted, new = mmjax.load(STORED / f"{kind}.mmjax"), made.corpus(seed=1)
    with_baseline(fitted, made.corpus(), 0).save(tmp_path / "model")
    fitted, response = mmjax.load(tmp_path / "model"), fitted._response(None)
    compared = fitted._scoring(response).compare(fitted.decision_function(new), new)
    _, linear, constant = verdict.beside_baselines(fitted, new, response, compared)["rows"].values()
    assert linear > max(least, constant)


@given(st.text("abÉß'’ \n.!+#猫犬कि", max_size=30), st.integers(1, 3), st.integers(0, 2))
def test_spans_are_found_for_every_token(text, ngrams, stem_length):
    options = (ngrams, stem_length, frozenset({"a", "猫"}))
    assert sorted(token for token, _ in Tokeniser(*options).with_spans(text)) == sorted(Tokeniser(*options)(text))


def test_the_deciding_words_are_marked_in_the_text_as_written():
    fitted, text = mmjax.load(STORED.with_name("v2") / "texts.mmjax"), "zzz " * 300 + "<i>CATS purr</i>"
    pieces = mistakes.marked(text, fitted._encoder, fitted.explain([text])[0])
    assert {piece for piece, share in pieces if share > 0} == {"CATS", "purr"}
    assert text.endswith("".join(piece for piece, _ in pieces).removeprefix("…"))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("mmlda-joint", "micro-F1"),
        ("mmlda-tags", "The worst mistakes"),
        ("slda-regression", "R²"),
        ("ctm", "perplexity"),
        ("scene-mle", "accuracy"),
    ],
)
def test_report_on_counts(tmp_path, kind, expected):
    corpus = made.regions(seed=1) if "scene" in kind else made.corpus(seed=1)
    (tmp_path / "report.html").write_bytes(report_page(mmjax.load(STORED / f"{kind}.mmjax"), corpus, "<b>"))
    assert {expected, "<b>", "Topic 5"} <= set(Page((tmp_path / "report.html").read_text("utf-8")).texts)


def test_figures_show_what_they_are_given(photos, tmp_path):
    scene, test = mmjax.load(STORED / "scene.mmjax"), photos / "test"
    for figure, pictures in (
        (plots.patches(scene, test), 6),
        (plots.topic_maps(scene, test, 2), 2),
        (plots.regions(scene, test, 4), 4),
    ):
        assert isinstance(figure, Figure)
        assert sum(len(axis.images) for axis in figure.axes) == pictures
        figure.savefig(tmp_path / "figure.png")
    counts, labels = made.counts()
    with pytest.warns(mmjax.MmjaxWarning):
        figure = plots.confusion(
            mmjax.load(STORED / "mmlda.mmjax"), mmjax.Corpus.from_counts(counts, [r"$\nope$", *labels[1:]])
        )
    assert figure.axes[0].images[0].get_array().sum() == 90
    figure.savefig(tmp_path / "figure.png")


def test_a_tag_that_every_document_has_is_not_the_one_explained():
    texts, labels = made.themed()
    fitted = mmjax.fit(
        mmjax.MMLDATags(made.TOPICS), mmjax.Corpus.from_texts(texts, tags=[["all", own] for own in labels])
    )
    scores, found = fitted.decision_function(texts[:6]), fitted.explain(texts[:6])
    assert [why.prediction for why in found] == labels[:6]
    assert all(why.words_for(1)[0].word in made.WORDS_OF[why.prediction] for why in found)
    wanted = [row[fitted.tag_names.index(label)] for row, label in zip(scores, labels, strict=False)]
    np.testing.assert_allclose([why.margin for why in found], wanted, atol=1e-4)
    swapped = mmjax.Corpus.from_texts(texts[:6], tags=[["all", own] for own in labels[1:7]])
    corpus = fitted._corpus(swapped)
    compared = fitted._scoring("tags").compare(scores, corpus)
    assert len(mistakes.worst_mistakes(fitted, corpus, "tags", compared)) == 6
