"""Every example runs: the scripts in examples/, and the manual's python and sh blocks, in order, on small data.

Blocks marked `bash` install the project or run the long experiments, and are left out.
"""

import importlib
import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import mmjax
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
}


@pytest.mark.parametrize(
    "name", [path.stem for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "distributed"]
)
def test_example_script(name, capsys, request):
    if name in ("own_prior", "amortised_guide"):
        request.getfixturevalue("optimised")
    path = ROOT / "examples" / f"{name}.py"
    runpy.run_path(str(path))
    assert float(capsys.readouterr().out.split()[-1]) > EXAMPLES[name]
    assert not re.search(r"\._\w(?!_)|import _", path.read_text("utf-8").replace(".__init__", ""))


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
