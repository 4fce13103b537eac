"""COCO, Pascal VOC and LabelMe annotations, and images from odd sources."""

import base64
import collections
import dataclasses
import io
import json
import struct
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_masks

import mmjax
from mmjax import InputError
from mmjax._data.labels import Unsure
from mmjax._fitted.score_tables import object_scores
from mmjax._fitted.scoring import Tags
from mmjax._io.locating import locate
from mmjax._io.readers.outlines import Outlines
from mmjax._io.vision import decode, dino
from tests import made

PICTURE = made.scene(("sky", "wall"), np.random.default_rng(0), (24, 32))[0]
TOP = [[0, 0], [32, 0], [32, 12], [0, 12]]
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
        "Annotations/a.xml": f"<annotation><object><name> sky</name><polygon>{POINTS}</polygon></object><object><name>"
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
        (root / name).write_text(text) if isinstance(text, str) else (text or PICTURE).save(root / name)
    return next((root / name for name in files if "instances" in name), root)


@pytest.mark.parametrize("name", LAYOUTS)
def test_objects_are_tags_and_outlines_are_masks(tmp_path, name):
    path = lay_out(tmp_path, LAYOUTS[name])
    (item,), names = locate(path).items, locate(path).object_names
    rest = "void" if name == "labelme xml" else "background"
    assert (*made.known(locate(path), "tags"), *made.known(locate(path), "labels")) == (("sky", "traffic light"), None)
    assert names == tuple(dict.fromkeys(("void", rest, "sky")))
    np.testing.assert_array_equal(
        np.array(names)[decode.load_mask(item)], np.where(np.indices((24, 32))[0] < 12, "sky", rest)
    )
    corpus = mmjax.read(path, patches="sift")
    objects = np.array([*corpus.object_names, "void"])[next(corpus._data.blocks.bags()).objects]
    assert objects.tolist() == ["sky"] * 288 + [rest] * 288


def areas(collection, row=0):
    values, counts = np.unique(decode.load_mask(collection.items[row]), return_counts=True)
    return {collection.object_names[value]: count for value, count in zip(values, counts, strict=True)}


def painted(colour=1, rest=0):
    return Image.fromarray(np.uint8([[colour] * 10 + [rest] * 22] * 10 + [[rest] * 32] * 14))


def labelme(*shapes):
    return {"a.png": None, "a.json": json.dumps({"shapes": shapes})}


def in_base_64(image):
    image.save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def coco(segmentation, name="a.png"):
    tree = {
        "images": [{"id": 0, "file_name": name}],
        "categories": [{"id": 1, "name": "Cat"}],
        "annotations": [{"image_id": 0, "category_id": 1, "segmentation": [segmentation]}],
    }
    return {"instances.json": json.dumps(tree), "images/a.png": None}


SQUARE = [[2, 2], [12, 2], [12, 12], [2, 12]]
VOC = {"JPEGImages/a.jpg": None, "SegmentationClass/a.png": painted()}
EXPORTS = {
    "voc without xml": VOC | {"class_names.txt": "_background_\nCat"},
    "cvat": VOC
    | {
        "SegmentationClass/a.png": painted((48, 112, 32), (0, 0, 0)),
        "labelmap.txt": "# label:color_rgb:parts:actions\nCat:48,112,32::\nbackground:0,0,0::",
        "Annotations/a.xml": "<annotation><object><name>cat</name></object></annotation>",
    },
    "roboflow": {"a.jpg": None, "a_mask.png": painted(), "_classes.csv": "Pixel Value, Class\n0, background\n1, Cat"},
    "black and white": {"a.jpg": None, "a_mask.png": painted(255), "objects.txt": "Background\nCat"},
    "yolo polygons": {
        "images/train/a.png": None,
        "labels/train/a.txt": "1 0 0 0.3125 0 0.3125 0.4167 0 0.4167",
        "data.yaml": "names: [no, Cat]",
    },
    "labelme mask": labelme(
        {
            "label": "Cat",
            "shape_type": "mask",
            "points": [[20, 2], [29, 11]],
            "mask": in_base_64(Image.new("L", (10, 10), 1)),
        }
    ),
    "coco": coco(np.ravel(SQUARE).tolist()),
    "coco with fractions": coco((np.ravel(SQUARE) + 0.6).tolist()),
    "coco with stale paths": coco(np.ravel(SQUARE).tolist(), "..\\tool\\upload\\4\\a.png"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_tools_export_has_a_cat_on_a_background(tmp_path, name):
    found = locate(lay_out(tmp_path, EXPORTS[name]))
    assert (len(found), found.values["tags"], "labels" in found.responses()) == (1, [("Cat",)], False)
    assert areas(found) == {"Cat": 100, "background": 668}


def test_what_is_ignored_or_only_boxed_is_void(tmp_path):
    box = {"label": "dog", "shape_type": "rectangle", "points": [[14, 14], [19, 19]]}
    shapes = (
        {"label": "cat", "points": SQUARE},
        {"label": "__ignore__", "points": np.add(SQUARE, [18, 0]).tolist()},
        box,
    )
    found = locate(lay_out(tmp_path, labelme(*shapes)))
    assert (found.values["tags"], areas(found)) == ([("cat", "dog")], {"cat": 100, "void": 125, "background": 543})


def test_a_box_in_labelmes_xml_is_only_a_tag(tmp_path):
    xml = "<annotation><object><name>sky</name><type>bounding_box</type>"
    xml += f"<polygon>{POINTS}</polygon></object></annotation>"
    found = locate(lay_out(tmp_path, {"a.png": None, "a.xml": xml}))
    assert (found.values["tags"], found.items[0].mask) == ([("sky",)], None)


def test_yolos_boxes_are_tags_by_split(tmp_path):
    files = {f"{split}/images/{name}.png": None for split, name in (("train", "a"), ("train", "b"), ("valid", "c"))}
    files |= {"train/labels/a.txt": "0 .5 .5 .2 .2\n1 .5 .5 .2 .2", "valid/labels/c.txt": "2 .5 .5 .2 .2"}
    lay_out(tmp_path, files | {"data.yaml": "names:\n  0: cat\n  1: dog"})
    assert locate(tmp_path, split="train").responses() == {"tags": [("cat", "dog"), ()]}
    with pytest.raises(InputError, match="has the class 2"):
        locate(tmp_path, split="val")


@pytest.mark.parametrize(("first", "rest"), [("void", "void"), ("unlabeled", "void"), ("background", "background")])
def test_the_first_object_of_an_index_says_what_0_is(tmp_path, first, rest):
    mask = np.array(painted())
    mask[-1] = 255
    files = {
        "a.png": None,
        "m.png": Image.fromarray(mask),
        "i.csv": "image,mask\na.png,m.png",
        "objects.txt": f"{first}\ncat",
    }
    expected = collections.Counter({"cat": 100, "void": 32}) + collections.Counter({rest: 636})
    assert areas(locate(lay_out(tmp_path, files) / "i.csv")) == expected


def test_a_difficult_object_is_neither_present_nor_absent(tmp_path):
    def xml(*objects):
        nodes = (f"<object><name>{name}</name><difficult>{flag}</difficult></object>" for name, flag in objects)
        return f"<annotation>{''.join(nodes)}</annotation>"

    files = {"Annotations/a.xml": xml(("WBC", 1), ("RBC", 0)), "Annotations/b.xml": xml(("WBC", 1), ("WBC", 0))}
    lay_out(tmp_path, files | {"JPEGImages/a.jpg": None, "JPEGImages/b.jpg": None})
    corpus = mmjax.read(tmp_path, patches="sift")
    assert corpus.tags == corpus[:].tags == [["RBC"], ["WBC"]]
    for guess in (1.0, -1.0):
        assert Tags(("RBC", "WBC")).summarise(np.array([[1, guess], [-1, 1]]), corpus)["micro_f1"] == 1
    older = dataclasses.replace(corpus, tag_names=("rbc", "wbc"))
    assert locate(tmp_path, like=older).values["tags"][1] == ("wbc",)


def test_an_unsure_tag_teaches_nothing():
    counts, labels = made.counts()

    def accuracy(hidden):
        tags = [hidden if row % 4 and label else ("a",) if label else ("b",) for row, label in enumerate(labels)]
        fitted = mmjax.fit(mmjax.MMLDATags(made.TOPICS), mmjax.Corpus.from_counts(counts, tags=tags))
        return np.mean((fitted.decision_function(counts)[:, 0] > 0) == (labels > 0))

    assert accuracy(("b", Unsure("a"))) > 0.75 > 0.65 > accuracy(("b",))


def test_with_a_background_scores_follow_vocs_rule():
    pixels = np.array([[60, 0, 20, 0], [10, 10, 0, 0], [0, 0, 0, 0]])
    assert object_scores(("background", "cat", "dog"), pixels, pixels)["mean_iou"] == pytest.approx((60 / 90 + 0.5) / 3)
    assert object_scores(("grass", "cat", "dog"), pixels, pixels)["mean_iou"] == pytest.approx((60 / 90 + 0.5) / 2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@given(st.lists(st.tuples(st.floats(-5, 105), st.floats(-5, 65)), min_size=3, max_size=8))
def test_polygons_and_run_lengths_are_pycocotools(points):
    polygon = np.ravel(points).tolist()
    (packed,) = coco_masks.frPyObjects([polygon], 60, 100)
    theirs, ours = coco_masks.decode(packed), Outlines("c.json", [(1, [polygon])], None).indices((100, 60))
    # They round each edge's every step to a fifth of a pixel too, which moves a few pixels that it nearly halves.
    assert (theirs != ours).sum() <= 0.15 * np.abs(np.subtract(points, np.roll(points, 1, 0))).max(1).sum()
    runs = {"counts": packed["counts"].decode()}
    np.testing.assert_array_equal(Outlines("c.json", [(1, runs)], None).indices((100, 60)), theirs)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"byteorder": ">"}])
def test_twelve_bits_of_colour_in_sixteen(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", np.uint16(PICTURE) * 16 + 7, photometric="rgb", **options)
    assert np.abs(np.int16(decode.load_upright(tmp_path / "a.tif")) - PICTURE).max() <= 1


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
        "background",
    ]
    with pytest.raises(InputError, match="no split 'test'"):
        locate(tmp_path, split="test")


@given(st.lists(st.integers(0, 6000), min_size=1, max_size=9))
def test_run_lengths_go_down_the_columns(cuts):
    runs = np.diff([0, *sorted(cuts), 6000]).tolist()
    expected = np.array([index % 2 for index, run in enumerate(runs) for _ in range(run)]).reshape((60, 100), order="F")
    np.testing.assert_array_equal(Outlines("c.json", [(1, {"counts": runs})], None).indices((100, 60)), expected)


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
