"""The HTML report, in headless Chromium, and the figures."""

import html.parser
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import mmjax
from mmjax import plots
from mmjax._report import write_report
from tests import made
from tests.fixtures import make as fixtures

STORED = Path(fixtures.__file__).parent / "v1"


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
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
    assert "script" not in page.tags
    assert {"<script>", "=1+1", "forêt noire", "Topics", "Scores", "Training", *sections} <= set(page.texts)
    assert all(link.startswith(("data:", "#")) for link in page.links)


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
    write_report(mmjax.load(STORED / f"{kind}.mmjax"), corpus, tmp_path / "report.html", "<b>")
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
