"""COCO, Pascal VOC and LabelMe annotations, and images from odd sources."""

import json
import struct
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mmjax
from mmjax import InputError
from mmjax._io.locating import locate
from mmjax._io.readers.outlines import Outlines
from mmjax._io.vision import decode, dino
from tests import made

PICTURE = made.scene(("sky", "wall"), np.random.default_rng(0), (24, 32))[0]
TOP = [[0.5, 0.5], [31.5, 0.5], [31.5, 11.5], [0.5, 11.5]]
COCO = {
    "images": [{"id": 7, "file_name": "a.png", "width": 32, "height": 24}],
    "categories": [{"id": 3, "name": "sky"}, {"id": 9, "name": "traffic light"}],
    "annotations": [
        {"image_id": 7, "category_id": 3, "segmentation": [np.ravel(TOP).tolist()]},
        {"image_id": 7, "category_id": 9, "bbox": [1, 1, 5, 5], "segmentation": []},
    ],
}
POINTS = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in TOP)
LAYOUTS = {
    "coco": {"annotations/instances_val2017.json": json.dumps(COCO), "val2017/a.png": None},
    "labelme xml": {
        "Images/a.png": None,
        "Annotations/a.xml": f"<annotation><object><name> Sky</name><polygon>{POINTS}</polygon></object><object><name>"
        "traffic light</name></object><object><name>car</name><deleted>1</deleted></object></annotation>",
    },
    "labelme json": {
        "a.png": None,
        "a.json": json.dumps(
            {
                "shapes": [
                    {"label": "sky", "points": TOP},
                    {"label": "traffic light", "points": TOP[::2], "shape_type": "rectangle"},
                ]
            }
        ),
    },
}


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text) if text else PICTURE.save(root / name)
    return next((root / name for name in files if "instances" in name), root)


@pytest.mark.parametrize("name", LAYOUTS)
def test_objects_are_tags_and_outlines_are_masks(tmp_path, name):
    path = lay_out(tmp_path, LAYOUTS[name])
    (item,), names = locate(path).items, locate(path).object_names
    assert (*made.known(locate(path), "tags"), *made.known(locate(path), "labels"), names) == (
        ("sky", "traffic light"),
        None,
        ("void", "sky"),
    )
    np.testing.assert_array_equal(decode.load_mask(item), np.indices((24, 32))[0] < 12)
    bag = next(mmjax.read(path, patches="sift")._data.blocks.bags())
    assert bag.objects.tolist() == [0] * 288 + [-1] * 288


def test_pascal_voc(tmp_path):
    xml = "<annotation><object><name>cat</name><part><name>head</name></part><bndbox/></object></annotation>"
    files = {"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None, "Annotations/a.xml": xml, "Annotations/b.xml": xml}
    lay_out(tmp_path, files | {"ImageSets/Main/val.txt": "a\n", "SegmentationClass/a.png": None})
    Image.fromarray(np.uint8([[8] * 16 + [255] * 8 + [0] * 8] * 24)).save(tmp_path / "SegmentationClass/a.png")
    found = locate(tmp_path, split="val")
    assert found.values["tags"] == [("cat",)]
    assert [found.object_names[value] for value in decode.load_mask(found.items[0])[0, ::8]] == [
        "cat",
        "cat",
        "void",
        "void",
    ]
    with pytest.raises(InputError, match="no split 'test'"):
        locate(tmp_path, split="test")


def packed(runs):
    """COCO's compression, written from its description."""
    text = ""
    for value in (run - (runs[index - 2] if index > 2 else 0) for index, run in enumerate(runs)):
        more = True
        while more:
            group, value = value & 31, value >> 5
            more = value != -1 if group & 16 else value != 0
            text += chr(48 + group + 32 * more)
    return text


@given(st.lists(st.integers(0, 6000), min_size=1, max_size=9))
def test_run_lengths_go_down_the_columns(cuts):
    runs = np.diff([0, *sorted(cuts), 6000]).tolist()
    expected = np.array([index % 2 for index, run in enumerate(runs) for _ in range(run)]).reshape((60, 100), order="F")
    for counts in (runs, packed(runs)):
        np.testing.assert_array_equal(Outlines("c.json", [(1, {"counts": counts})], None).indices((100, 60)), expected)


JUNK = st.recursive(st.none() | st.integers(-9, 99) | st.floats() | st.text("a1", max_size=2), st.lists, max_leaves=7)


@given(st.sampled_from([(part, key) for part, entries in COCO.items() for key in entries[0]]), JUNK)
def test_any_coco_file_is_read_or_refused(tmp_path_factory, place, value):
    tree = json.loads(json.dumps(COCO))
    tree[place[0]][0][place[1]] = value
    path = lay_out(tmp_path_factory.mktemp("coco"), {"instances.json": json.dumps(tree), "a.png": None})
    try:
        (item,) = locate(path).items
        assert item.mask is None or decode.load_mask(item).shape == (24, 32)
    except InputError as error:
        assert "instances.json" in str(error)


@pytest.mark.parametrize(
    "deepen",
    [
        lambda x: np.uint16(x * 4),
        lambda x: np.uint16(x * 16),
        lambda x: np.float32(x / 200),
        lambda x: np.float32(x / 128 - 1),
    ],
    ids=["10 bits", "12 bits", "over 1", "signed"],
)
def test_any_range_of_values_gives_the_picture(tmp_path, deepen):
    grey = np.asarray(PICTURE.convert("L"), float)
    Image.fromarray(deepen(grey)).save(tmp_path / "a.tif")
    found = np.asarray(decode.load_upright(tmp_path / "a.tif"))[..., 0]
    assert np.corrcoef(found.ravel(), grey.ravel())[0, 1] > 0.999
    assert found.std() > 0.9 * grey.std()


def test_a_mistyped_exif_tag_does_not_stop_the_turn(tmp_path):
    # The orientation, and a resolution that claims to be text.
    entries = struct.pack("<HHIHH", 0x112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=98)
    assert np.abs(np.int16(decode.load_upright(tmp_path / "a.jpg")) - PICTURE).mean() < 3


def test_avif_and_heic(tmp_path, monkeypatch):
    assert decode.opens_heif()
    for name in ("a.avif", "b.HEIC"):
        PICTURE.save(tmp_path / name, quality=95)
    for item in locate(tmp_path).items[:2]:
        assert np.abs(np.int16(decode.load_upright(item.content)) - PICTURE).mean() < 5
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(decode, "opens_heif", decode.opens_heif.__wrapped__)
    with pytest.raises(InputError, match="extra 'heic'"):
        locate(tmp_path / "b.HEIC")


def test_dinos_weights_are_found_or_refused_by_name(tmp_path):
    from safetensors.numpy import save_file

    with pytest.raises(InputError, match="There is no folder"):
        dino.weights_file(str(tmp_path / "dion"))
    save_file({"embeddings.register_tokens": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="register tokens"):
        dino.load_weights(str(tmp_path))


def test_one_class_is_refused_before_any_feature_is_made(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("mmjax._io.vision.encoder.ImageEncoder.learn", None)
    lay_out(tmp_path, {"in/cat/a.png": None, "in/cat/b.png": None})
    assert "at least two classes" in cli("fit", "in", "--out", "m", code=2).stderr
    with pytest.raises(InputError, match="at least two classes"):
        mmjax.fit(mmjax.MMLDA(), "in")


def test_an_outline_with_no_number_for_a_point_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be drawn"):
        Outlines(tmp_path, [(1, [[[0, 0], [9, 0], [np.inf, 9]]])], None).indices((32, 24))
