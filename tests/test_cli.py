"""The commands, on counts, texts and photographs."""

import csv
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmjax
from tests import made

X, Y = made.counts()
NAMES = np.array(["=1+1", "<script>", "été indien"])


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def counts(cli):
    Path("data.dat").write_text(made.ldac(X))
    Path("labels.txt").write_text("\n".join(NAMES[Y]), "utf-8")
    Path("words.txt").write_text("\n".join(f"w{word}" for word in range(made.WORDS)))
    return "data.dat", "--labels", "labels.txt"


def test_counts_from_fit_to_explanations(cli, counts, fitted):
    fit = cli("fit", *counts, "--topics", made.TOPICS, "--vocabulary", "words.txt", "--out", "m")
    assert not fit.stdout
    assert "Training" in fit.stderr
    expected, predicted = NAMES[fitted.predict(X)], rows(cli("predict", "m", "data.dat", "--top", 2))
    assert [row["label"] for row in predicted] == [label.replace("=", "'=") for label in expected]
    assert all(
        row["label"] == row["label_1"] and float(row["label_1_score"]) >= float(row["label_2_score"])
        for row in predicted
    )
    assert json.loads(cli("evaluate", "m", *counts, "--json").stdout)["accuracy"] == (expected == NAMES[Y]).mean()
    cli("predict", "m", "data.dat", "--out", "p.npy")
    cli("transform", "m", "data.dat", "--out", "t.npy")
    assert np.load("p.npy").tolist() == expected.tolist()
    np.testing.assert_allclose(
        np.load("t.npy"),
        [list(map(float, row.values()))[1:] for row in rows(cli("transform", "m", "data.dat"))],
        atol=1e-6,
    )
    topics = json.loads(cli("topics", "m", "--json", "--data", "data.dat", "--plot", "words.png").stdout)
    assert [topic["words"] for topic in topics] == mmjax.load("m").top_words(ranking="distinctive")
    assert [row["prediction"] for row in rows(cli("explain", "m", "data.dat"))] == [row["label"] for row in predicted]


def test_sweep_and_tune(cli, counts):
    table = rows(cli("sweep", *counts, "--topics", made.TOPICS, "--C", "0.0001,1", "--out", "m", "--plot", "s.png"))
    assert [row["C"] for row in table] == ["0.0001", "1"]
    assert np.float32(max(table, key=lambda row: float(row["score"]))["C"]) == mmjax.load("m").model.heads[0].C
    tuned = cli(
        "fit", *counts, "--topics", made.TOPICS, "--tune", "--alpha", 0.25, "--method", "coordinate", "--out", "m"
    )
    model = mmjax.load("m").model
    assert f"--tau {float(model.heads[0].tau)}" in tuned.stderr
    assert model.prior.alpha == 0.25


def test_streamed_fit(cli, counts):
    cli("fit", *counts, "--topics", made.TOPICS, "--stream", "--vocabulary", "words.txt", "--out", "m")
    assert json.loads(cli("evaluate", "m", *counts, "--json").stdout)["accuracy"] > 0.8
    assert mmjax.load("m").vocabulary[3] == "w3"


def test_raw_text_with_a_holdout(cli):
    texts = [
        " ".join(f"w{word}" for word in np.repeat(range(made.WORDS), row.astype(int))) + f" only{i}"
        for i, row in enumerate(X)
    ]
    Path("posts.csv").write_text(
        "Text;Label\n" + "".join(f"{text};{label}\n" for text, label in zip(texts, Y, strict=True))
    )
    assert (
        "documents  18\naccuracy"
        in cli("fit", "posts.csv", "--topics", made.TOPICS, "--holdout", 0.2, "--out", "m").stdout
    )
    fitted = mmjax.load("m")
    assert sum(word.startswith("only") for word in fitted.vocabulary) == 72
    Path("new.txt").write_text(texts[1])
    assert rows(cli("predict", "m", "new.txt")) == [{"input": "new.txt", "label": str(fitted.predict(texts[1:2])[0])}]


def test_photographs_to_classes_and_tags(cli, photos):
    cli(
        "fit",
        photos / "index.csv",
        "--split",
        "train",
        "--model",
        "mmlda-joint",
        "--topics",
        6,
        "--codewords",
        20,
        "--out",
        "m",
    )
    scores = json.loads(cli("evaluate", "m", photos / "index.csv", "--split", "test", "--json").stdout)
    assert (scores["accuracy"], scores["micro_f1"]) == (1, 1)
    (row,) = rows(cli("predict", "m", photos / "test" / "script" / "0.png"))
    assert (row["label"], set(row["tags"].split(";"))) == ("<script>", {"sky", "grass"})
    # A corpus that was read with a codebook of its own is counted again with the model's.
    fitted = mmjax.load("m")
    np.testing.assert_array_equal(
        fitted.transform(mmjax.read(photos / "test", codewords=20)), fitted.transform(photos / "test")
    )
    assert "trained on images" in cli("predict", "m", photos / "objects.txt", code=2).stderr


def test_photographs_to_masks(cli, photos):
    cli(
        "fit",
        photos / "index.csv",
        "--split",
        "train",
        "--model",
        "scene",
        "--topics",
        6,
        "--codewords",
        20,
        "--out",
        "m",
    )
    scores = json.loads(cli("evaluate", "m", photos / "index.csv", "--split", "test", "--json").stdout)
    assert min(scores["accuracy"], scores["object_accuracy"], scores["pixel_accuracy"]) > 0.9
    cli("predict", "m", photos / "index.csv", "--split", "test", "--masks", "masks", "--overlays", "overlays")
    names, right = np.array(Path("masks/objects.txt").read_text().split()), []
    for row in csv.DictReader((photos / "index.csv").read_text("utf-8").splitlines()):
        if row["split"] == "test":
            truth = np.array(made.OBJECTS)[np.asarray(Image.open(photos / row["mask"]))]
            right += (names[np.asarray(Image.open(Path("masks", row["image"])))] == truth)[truth != "void"].tolist()
            assert Image.open(Path("overlays", row["image"])).size == (96, 72)
    assert np.mean(right) == pytest.approx(scores["pixel_accuracy"])
    assert "overwrite" in cli("predict", "m", photos / "test", "--masks", photos / "test", code=2).stderr


@pytest.mark.parametrize("command", ["fit", "sweep", "predict", "transform", "evaluate", "explain", "report"])
@pytest.mark.parametrize("content", ["", "1 1:1\n0 2:", "1 1:-1\n", "1 4000000000:1\n", "\0\1\2", None])
def test_bad_input_exits_with_2_and_keeps_earlier_output(cli, fitted, command, content):
    fitted.save("m")
    Path("out").write_text("earlier")
    if content is not None:
        Path("bad.svm").write_text(content)
    arguments = (
        ["m"] * (command not in ("fit", "sweep"))
        + ["bad.svm"]
        + ["--out", "out"] * (command not in ("evaluate", "explain"))
    )
    result = cli(command, *arguments, code=2)
    assert "bad.svm" in result.stderr.partition("Error: ")[2]
    assert (result.stdout, Path("out").read_text()) == ("", "earlier")


def test_bad_options(cli, counts):
    assert "one of the inputs" in cli("fit", *counts, "--out", "labels.txt", code=2).stderr
    assert "folder is missing" in cli("fit", *counts, "--out", "no/m", code=2).stderr
    assert "C is nan" in cli("fit", *counts, "--C", "nan", "--out", "m", code=2).stderr
    assert "not an mmjax model" in cli("predict", "data.dat", "data.dat", code=2).stderr


def test_help_and_import_leave_jax_alone():
    script = "import sys, mmjax._cli as c; c.main(['fit', '-h'], standalone_mode=False); exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=False).returncode == 0
    script = (
        "import jax; c = jax.config; old = dict(c.values); from mmjax import *; assert old.items() <= c.values.items()"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_killed_fit_resumes_to_the_same_file(counts):
    # Checkpoints come at once and iterations never converge, so that there is a fit to stop.
    script = (
        "import mmjax._training.driver as f, mmjax.inference._methods.named as m, mmjax._cli as c;"
        "f._SECONDS_BETWEEN_CHECKPOINTS = 0;"
        "m.METHODS['coordinate'] = lambda: m.CoordinateAscent(tolerance=0.0);"
        "c.main()"
    )
    command = [sys.executable, "-c", script, "fit", *counts, "--topics", "4", "--iterations", "2000"]
    command += ["--method", "coordinate", "--out"]
    process = subprocess.Popen([*command, "stopped"], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not list(Path().glob("stopped.checkpoints/*.checkpoint")):
        time.sleep(0.01)
    process.kill()
    process.communicate(timeout=60)
    assert not Path("stopped").exists()
    for out in ("stopped", "whole"):
        subprocess.run([*command, out], check=True, capture_output=True)
    assert Path("stopped").read_bytes() == Path("whole").read_bytes()
