"""The model file."""

import errno
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax import InputError
from mmjax._storage import container, migrations
from tests import made
from tests.fixtures import make as fixtures

FIXTURES = Path(fixtures.__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(scope="module")
def stored(fitted, tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model.mmjax"
    fitted.save(path)
    return path


def test_round_trip(fitted, stored, corpus):
    loaded = mmjax.load(stored)
    assert jax.tree.structure(loaded) == jax.tree.structure(fitted)
    np.testing.assert_array_equal(loaded.decision_function(corpus), fitted.decision_function(corpus))
    np.testing.assert_array_equal(loaded.history.bound, fitted.history.bound)


def stored_files(pattern):
    paths = sorted(FIXTURES.glob(f"v*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}-{path.stem}")


def check_answers(found, path):
    expected = json.loads((path.parent / "answers.json").read_text("utf-8"))[path.stem]
    assert found.keys() == expected.keys()
    # A patch near the border of two codewords may go either way on another processor.
    np.testing.assert_allclose(
        found.pop("topics"), expected.pop("topics"), atol=0.05 if path.stem in fixtures.ON_IMAGES else 2e-3
    )
    # A stream's head is solved when it is next needed, and only to within its duality gap.
    is_rough = path.stem in fixtures.ON_IMAGES or path.stem.startswith("partial")
    for name in found.keys() & {"targets", "probabilities", "novelty"}:
        np.testing.assert_allclose(found.pop(name), expected.pop(name), atol=0.1 if is_rough else 0.02)
    assert found == expected


@stored_files("*.mmjax")
def test_stored_models_of_every_version_give_their_answers(path, photos, request):
    if path.stem.startswith("dino"):
        request.getfixturevalue("dino_weights")
    if path.stem == "minilm":
        request.getfixturevalue("minilm")
    model = fixtures.KINDS[path.stem] if path.stem.startswith("own") else None
    fitted = mmjax.load(path, model, encoder=getattr(fixtures.VARIANTS.get(path.stem), "encoder", None))
    check_answers(fixtures.answers(path.stem, fitted, fixtures.data(path.stem, photos, "test")), path)


@stored_files("*.pickle")
def test_pickled_estimators_of_every_version_give_their_answers(path):
    estimator = pickle.loads(path.read_bytes())
    if path.stem == "unfitted":
        assert len(estimator.fit(*made.counts()).model_.history.bound) == 7
        return
    check_answers(fixtures.estimator_answers(pickle.loads(pickle.dumps(estimator))), path)
    if path.stem == "partial":
        counts, labels = made.counts(seed=2)
        assert len(estimator.partial_fit(counts, estimator.classes_[labels]).model_.history.bound) == 2


def test_there_is_a_fixture_of_each_kind_for_this_version():
    found = {path.stem for path in (FIXTURES / f"v{migrations.VERSION}").iterdir()}
    assert found == {*fixtures.KINDS, *fixtures.ESTIMATORS, "answers"}


def test_the_format_names_nothing_private(stored):
    description = json.dumps(container.read(stored, "model", migrations.VERSION)[0])
    assert set(re.findall(r'"kind": "(\w+)"', description)) == {"MMLDA", "Dirichlet", "Words", "MulticlassHinge"}
    assert not re.search(r'Result|Preparation|Scaling|"_', description)
    for kind in ("collapsed", "partial"):
        estimator = pickle.loads((FIXTURES / "v1" / f"{kind}.pickle").read_bytes())
        assert set(re.findall(rb"mmjax[\w.]*", pickle.dumps(estimator))) == {b"mmjax.estimators"}


@given(st.data())
def test_damage_is_refused_or_harmless(stored, data):
    content = stored.read_bytes()
    place, damaged = data.draw(st.integers(0, len(content) - 1)), stored.with_name("damaged")
    if data.draw(st.booleans()):
        damaged.write_bytes(content[:place])
    else:
        damaged.write_bytes(
            content[:place] + bytes([content[place] ^ data.draw(st.integers(1, 255))]) + content[place + 1 :]
        )
    try:
        loaded = mmjax.load(damaged)
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert jax.tree.all(jax.tree.map(np.array_equal, loaded, mmjax.load(stored)))


@given(st.lists(st.text() | st.integers() | st.floats(allow_nan=False) | st.booleans(), min_size=3, max_size=3))
def test_any_labels_survive(fitted, stored, classes):
    path = stored.with_name("renamed")
    mmjax.Fitted(fitted._result, tuple(classes), ()).save(path)
    assert [(type(label), label) for label in mmjax.load(path).classes] == [(type(label), label) for label in classes]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_and_newer_files_are_refused_and_run_nothing(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(InputError, match="not an mmjax model"):
        mmjax.load(path)
    assert not (tmp_path / "ran").exists()
    container.write(path, "model", migrations.VERSION + 1, None, {})
    with pytest.raises(InputError, match="Upgrade mmjax"):
        mmjax.load(path)
    container.write(path, "model", migrations.VERSION, {"record": "Popen", "fields": {}}, {})
    with pytest.raises(InputError, match="whole model"):
        mmjax.load(path)


def test_full_disk_leaves_the_earlier_file(fitted, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_being_killed_while_saving_leaves_the_earlier_file(tmp_path):
    (tmp_path / "model").write_text("earlier")
    script = "import os\nfrom mmjax._storage.atomic import replacing\n"
    script += "with replacing('model') as f:\n f.write(b'new'); f.flush(); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    assert (tmp_path / "model").read_text() == "earlier"
