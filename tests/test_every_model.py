"""Every model through every command, on data that has all the awkward cases at once."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmjax
from mmjax._cli.options import MODELS
from tests import made

SCORES = dict.fromkeys(MODELS, ("accuracy",)) | {
    "mmlda-tags": ("micro_f1",),
    "mmlda-joint": ("accuracy", "micro_f1"),
    "medlda-regression": ("r2",),
    "slda-regression": ("r2",),
    "lda": ("perplexity",),
    "ctm": ("perplexity",),
}


def table(result):
    assert not re.search(r"\b(nan|inf)\b", result.stdout, re.IGNORECASE)
    return list(csv.DictReader(io.StringIO(result.stdout)))


def save(name, text):
    Path(name).write_bytes(text.replace("\n", " \r\n").rstrip().encode("utf-16"))


def write_counts(name, seed, width):
    """An empty document, a single word, a million words and fractions; a class of one; a tag that all have."""
    counts, labels = made.counts(seed=seed)
    counts[0], counts[1], counts[2], counts[3] = 0, np.eye(made.WORDS)[2], 25_000 * counts[2], counts[3] / 7
    labels = [16 + seed if row == 4 else 7 * label - 2 for row, label in enumerate(labels)]
    save(
        f"{name}.svm", made.svmlight(np.c_[counts, np.ones((90, 5)) * (np.arange(90) == 9)[:, None]][:, :width], labels)
    )
    save(f"{name}.tags", "".join("always\n" if row == 5 else f"always,=t{label}\n" for row, label in enumerate(labels)))


def unigram_perplexity(train, test):
    """Of the training documents' mean word shares, in which the long one counts no more than the others."""
    counts, new = (mmjax.read(path).counts.toarray()[:, : made.WORDS + 1] for path in (train, test))
    shares = (counts / counts.sum(1, keepdims=True).clip(1e-9)).sum(0) / counts.any(1).sum()
    return np.exp(-(new @ np.log(shares + 1e-30)).sum() / new.sum())


def use_every_command(cli, name, test, size, responses=()):
    assert len(table(cli("predict", "m", *test, "--top", 2))) == size
    mixes = np.array([list(row.values())[1:] for row in table(cli("transform", "m", *test))], float)
    np.testing.assert_allclose(mixes.sum(1), np.ones(size), atol=1e-4)
    scores = json.loads(cli("evaluate", "m", *test, *responses, "--json").stdout, parse_constant=pytest.fail)
    assert len(json.loads(cli("topics", "m", "--json").stdout)) == made.TOPICS
    if name in ("lda", "ctm"):
        assert "predicts no" in cli("explain", "m", *test, code=2).stderr
    else:
        assert len(table(cli("explain", "m", *test))) == size
    cli("report", "m", *test, *responses, "--out", "r.html")
    assert not re.search(r"\bnan\b", re.sub(r'"data:[^"]*"', "", Path("r.html").read_text("utf-8")))
    return mixes, scores


# Between them, these have every prior and every head that takes counts.
@pytest.mark.parametrize("name", ["mmlda", "mmlda-joint", "medlda-regression", "slda-regression", "slda", "lda", "ctm"])
def test_awkward_counts(cli, name):
    write_counts("train", 0, made.WORDS)
    write_counts("test", 1, made.WORDS + 5)
    fit = cli("fit", "train.svm", "--tags", "train.tags", "--model", name, "--topics", made.TOPICS, "--out", "m")
    assert fit.stderr.count("1 of the documents have no known words") == 1
    assert fit.stderr.count("Warning") == 1
    assert "Ignored 5 distinct words" in cli("predict", "m", "test.svm").stderr
    mixes, scores = use_every_command(cli, name, ["test.svm"], 90, ["--tags", "test.tags"])
    if "ctm" not in name:
        np.testing.assert_allclose(mixes[0], 1 / made.TOPICS, rtol=1e-5)
    floors = {"accuracy": 0.7, "micro_f1": 0.7, "r2": 0.5}
    passes = {key: scores[key] > floors[key] for key in scores.keys() & floors}
    if "perplexity" in scores:
        # The long document decides this score, which is 0.86 to 0.90 of the unigram's, depending on the seed.
        passes["perplexity"] = scores["perplexity"] < 0.95 * unigram_perplexity("train.svm", "test.svm")
    assert passes == dict.fromkeys(SCORES[name], True)


def test_awkward_photographs(cli):
    name, generator = "scene", np.random.default_rng(0)
    for label, objects in made.SCENES.items():
        Path("in", label.strip("<>")).mkdir(parents=True)
        for number, shape in enumerate([(72, 96), (9, 7), (40, 900), (64, 64), (72, 96)]):
            picture = made.scene(objects, generator, shape)[0].convert("L" if number == 3 else "RGB")
            picture.save(Path("in", label.strip("<>"), f"{number}.JPG"))
    Path("in/blank").mkdir()
    Image.new("RGB", (50, 50), "white").save("in/blank/0.png")
    Path("in/blank/Thumbs.db").write_text("junk")
    cli("fit", "in", "--model", name, "--topics", made.TOPICS, "--codewords", 20, "--iterations", 5, "--out", "m")
    assert use_every_command(cli, name, ["in"], 16)[1]["accuracy"] > 0.7
