"""Every example runs: the scripts in examples/, and the manual's python and sh blocks, in order, on small data.

Blocks marked `bash` install the project or run the long experiments, and are left out.
"""

import importlib
import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mmjax
from experiments import tables
from tests import made

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


# Each ends with a figure, which must be above this.
EXAMPLES = {
    "own_head": 0.85,
    "own_prior": 0.85,
    "embedded_topics": 0.85,
    "covariates": 1.0,
    "amortised_guide": 0.85,
    "seeded_topics": 0.99,
    "early_stopping": 0.85,
    "bootstrap": 0.85,
    "under_numpyro": 0.9,
    "two_views": 0.85,
    "labeled_lda": 0.85,
    "sage": 2.0,
    "survival": 0.7,
    "scene_variant": 0.8,
    "dynamic_topics": 0.99,
}


# These take arguments, and have tests of their own.
WITH_ARGUMENTS = "distributed", "sentence_transformer"


@pytest.mark.parametrize(
    "name", [path.stem for path in sorted(ROOT.glob("examples/*.py")) if path.stem not in WITH_ARGUMENTS]
)
def test_example_script(name, capsys, request):
    if name in ("own_prior", "amortised_guide"):
        request.getfixturevalue("optimised")
    path = ROOT / "examples" / f"{name}.py"
    runpy.run_path(str(path))
    assert float(capsys.readouterr().out.split()[-1]) > EXAMPLES[name]
    assert not re.search(r"\._\w(?!_)|import _", path.read_text("utf-8").replace(".__init__", ""))


class Tensor:
    def __init__(self, array):
        self.float = self.cpu = lambda: self
        self.numpy = lambda: array


class Transformer:
    """What the example uses of sentence-transformers, which would bring PyTorch. Special tokens have no characters."""

    max_seq_length = 99

    def __init__(self, name):
        pass

    def encode(self, texts, output_value, prompt):
        return [Tensor(np.pad(vectors, ((1, 1), (0, 0)), constant_values=9)) for vectors, _ in made.spelt(texts)]

    def tokenizer(self, texts, **options):
        return {"offset_mapping": [[(0, 0), *spans, (0, 0)] for _, spans in made.spelt(texts)]}


def test_the_example_of_another_encoder(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train.csv", "test.csv")):
        pd.DataFrame(zip(*made.themed(120, seed), strict=True), columns=["text", "label"]).to_csv(name, index=False)
    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=Transformer))
    monkeypatch.setattr(sys, "argv", ["example", "train.csv", "test.csv"])
    runpy.run_path(str(ROOT / "examples" / "sentence_transformer.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_page(page, cli, photos, monkeypatch):
    monkeypatch.setattr(mmjax, "use_cpu_cores", lambda: 1, raising=False)
    for source, name in ((photos / "train", "photos"), (photos / "test", "new"), (photos, "scenes")):
        shutil.copytree(source, name)
    for seed, part in enumerate(("train", "test")):
        Path(f"{part}.svm").write_text(made.svmlight(*made.counts(seed=seed), first=0))
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
            continue
        for program, *arguments in filter(None, (shlex.split(line, comments=True) for line in code.splitlines())):
            assert program == "mmjax"
            cli(*arguments)


def test_links_and_paths_lead_somewhere():
    for page in PAGES:
        text = page.read_text("utf-8")
        assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
        assert [
            path
            for path in re.findall(r"`((?:mmjax|models|inference|tests)/[\w/]+\.py)", text)
            if not (ROOT / path).exists()
        ] == []
        for module in re.findall(r"python -m (experiments[\w.]+)", text):
            assert (ROOT / module.replace(".", "/")).with_suffix(".py").exists()


def test_links_to_sections_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text("utf-8"))
        assert [(page.name, *link) for link in links if link[1] not in anchors(page.parent / (link[0] or page))] == []


def test_the_manual_names_no_commit():
    assert [
        page.name for page in PAGES if re.search(r"\b(?=\w*\d)(?=\w*[a-f])[0-9a-f]{7}\b", page.read_text("utf-8"))
    ] == []


@pytest.mark.parametrize("name", tables.PAGES)
def test_every_table_of_figures_comes_from_a_command(name):
    page = (ROOT / "docs" / name).read_text("utf-8")
    for command in tables.commands_in(page):
        page = tables.with_output(page, command, f"output of {command}")
    assert re.findall(r"output of (experiments.*)", page) == tables.commands_in(page) != []
    # The pages' own tables are written by hand, without spaces in their second line.
    assert "| --- |" not in page
    assert "±" not in page.split("\n## ", 1)[1]


def test_the_reference_names_everything_public():
    reference = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    modules = [mmjax, *(importlib.import_module(f"mmjax.{name}") for name in mmjax._SUBMODULES)]
    names = {name for module in modules for name in module.__all__}
    names |= {
        name
        for kind in (mmjax.Corpus, mmjax.Fitted, mmjax.Sweep, mmjax.Trainer)
        for name, _ in inspect.getmembers(kind)
        if name[0] != "_"
    }
    assert names - reference == set()
