"""The published layouts, the papers' protocol, and the real data sets."""

import shutil

import numpy as np
import pytest

import mmjax
from experiments import layouts
from experiments.common import read_counts
from experiments.protocol import paper_rows

XML = """<annotation><object><name>
Sea  water</name><deleted>0</deleted></object><object><name>boat</name><deleted>1</deleted></object>
<object><name>sky</name></object><object><name>sky </name></object></annotation>"""


@pytest.fixture
def lay_out(tmp_path, photos):
    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text) if text else shutil.copy(photos / "masks" / "1.png", tmp_path / name)
        return [
            part and list(zip(part.values["labels"], part.values["tags"], strict=True))
            for part in layouts.load(tmp_path)
        ]

    return make


def test_uiuc_sport(lay_out):
    files = {"event_img/RockClimbing/a.jpg": "", "event_img/polo/a.jpg": "", "event_img/polo/Thumbs.db": "x"}
    lists = {
        "uiuc-sports-info.txt": "polo a.jpg\nrockclimbing a.jpg\n",
        "uiuc-sports-annotations.txt": "horse, grass, \nrope, \n",
    }
    assert lay_out(files | lists) == [[("RockClimbing", ("rope",)), ("polo", ("horse", "grass"))], None]


def test_mit_indoor(lay_out):
    files = dict.fromkeys(["Images/bar/1.jpg", "Images/bar/unused.jpg", "Images/gym/1.jpg", "Images/gym/2.jpg"], "")
    lists = {"TrainImages.txt": "bar/1.jpg\r\ngym/2.jpg", "TestImages.txt": "gym/1.jpg\n"}
    assert lay_out(files | lists) == [[("bar", None), ("gym", None)], [("gym", None)]]


def test_labelme(lay_out):
    files = {
        "Images/scenes/coast_n1.jpg": "",
        "Images/scenes/forest_n2.jpg": "",
        "Annotations/scenes/coast_n1.xml": XML,
    }
    assert lay_out(files) == [[("coast", ("Sea water", "sky")), ("forest", None)], None]


def test_the_papers_protocol():
    labels = np.arange(2688) % 8
    train, validation, test = paper_rows(list(labels), 0)
    assert (len(train), len(test), set(np.bincount(labels[validation]))) == (944, 1344, {50})
    assert sorted([*train, *validation, *test]) == list(range(2688))


@pytest.mark.parametrize(("name", "least"), [("labelme-bow", 0.74), ("newsgroups", 0.835)])
@pytest.mark.filterwarnings("ignore:Ignored")
def test_default_accuracy_on_real_counts(shared, optimised, name, least):
    train, test = read_counts(shared, name)
    assert mmjax.fit(mmjax.MMLDA(), train).score(test) > least
