"""What other tools write: frames with an index, Parquet with metadata, workbooks, surveys and annotations."""

import json

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from PIL import Image

import mmjax
from mmjax import Corpus, InputError
from mmjax._data.module import replaced
from mmjax._io.locating import locate
from mmjax._io.vision.decode import load_mask
from tests import made

pytestmark = pytest.mark.filterwarnings("error::mmjax.MmjaxWarning", "ignore:Reading only the training split")
TEXTS = ["cats purr", "vans park", "dogs bark", "cars brake"]
BOX = "0 0.5 0.5 0.4 0.4\n"


def tree(root, files):
    """None stands for a picture of 20 × 20."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), "red").save(root / name) if content is None else (root / name).write_text(content)
    return root


def names(collection):
    return [item.name for item in collection.items]


def test_utf8_after_megabytes_of_ascii(write):
    found = locate(write("t.csv", "text,label\n" + f"{'tree ' * 999},a\n" * 900 + "café,b\n"))
    assert (found.items[-1].content, "decoded" in found.summary()) == ("café", False)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Jedzenie było zimne, a obsługa słaba. Więcej tu nie wrócę", "cp1250"),
        ("Yemek soğuktu ve çok kötüydü. Satıcı ilgili değil", "cp1254"),
        ("Очень вкусно и быстро", "koi8-r"),
        ("Πολύ καλό προϊόν και γρήγορη αποστολή", "cp1253"),
    ],
)
def test_no_other_code_page_passes_for_windows_1252(write, text, encoding):
    path = write("t.csv", f'text,label\n"{text}",a\n'.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        locate(path)
    found = locate(path, encoding=encoding)
    assert (found.items[0].content, f"decoded as {encoding}" in found.summary()) == (text, True)


def test_the_summary_names_a_detected_encoding(write):
    assert "decoded as windows-1252" in locate(write("t.csv", "text\nthé à la forêt\n".encode("cp1252"))).summary()
    assert "decoded as utf-16" in repr(mmjax.read(write("t.svm", "1 1:2\n".encode("utf-16"))))


@pytest.mark.parametrize("name", ["sample", None])
def test_labels_are_joined_by_a_frames_index(write, tmp_path, name):
    frame = pd.DataFrame(np.arange(12).reshape(4, 3), pd.Index(list("wxyz"), name=name), list("abc"))
    frame.to_parquet(tmp_path / "t.parquet")
    labels = write("l.csv", "sample,label\nz,Z\ny,Y\nx,X\nw,W\n")
    for data in (frame, tmp_path / "t.parquet", frame.assign(text=TEXTS)[["text"]]):
        corpus = mmjax.read(data, labels)
        assert (corpus.names, corpus.labels.tolist()) == (tuple("wxyz"), list("WXYZ"))
    assert mmjax.read(frame).vocabulary == tuple("abc")


def test_an_index_is_never_a_word(tmp_path):
    half = pd.DataFrame(made.counts(12)[0][:, :4], columns=list("abcd")).assign(label=list("xy") * 6)
    for frame in (pd.concat([half, half]), pd.concat([half, half]).sample(frac=1, random_state=0)):
        frame.to_csv(tmp_path / "t.csv")
        frame.to_parquet(tmp_path / "t.parquet")
        for data in (frame, tmp_path / "t.csv", tmp_path / "t.parquet", pd.read_csv(tmp_path / "t.csv")):
            assert mmjax.read(data).counts.toarray().tolist() == frame[list("abcd")].to_numpy().tolist()
    assert mmjax.read(pd.concat([half, half]).reset_index()).vocabulary == tuple("abcd")


def hub_file(path, labels, feature=None):
    feature = feature or {"names": ["neg", "pos"], "_type": "ClassLabel"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"text": {"_type": "Value"}, "label": feature}}})}
    pq.write_table(pa.table({"text": TEXTS, "label": labels}, metadata=metadata), path)
    return path


def test_parquets_metadata_names_the_classes(tmp_path):
    path = hub_file(tmp_path / "t.parquet", [0, 1, -1, 0])
    assert mmjax.read(path).labels.tolist() == ["neg", "pos", None, "neg"]
    assert mmjax.read(path, like=Corpus.from_texts(TEXTS, [0, 1, 0, 1])).labels.tolist() == [0, 1, None, 0]
    assert mmjax.read(hub_file(path, [-1] * 4)).classes == ()
    several = {"feature": {"names": ["joy", "fear"], "_type": "ClassLabel"}, "_type": "Sequence"}
    assert mmjax.read(hub_file(path, [[0], [0, 1], [], [1]], several)).tags == [["joy"], ["fear", "joy"], [], ["fear"]]
    with pytest.raises(InputError, match="row 2"):
        mmjax.read(hub_file(path, [0, 2, 1, 0]))


def test_several_tables_are_one_corpus(tmp_path, write):
    shards = [hub_file(tmp_path / f"train-0000{part}-of-00002.parquet", [part] * 4) for part in range(2)]
    hub_file(tmp_path / "test-00000-of-00001.parquet", [0, 1, 0, 1])
    for data in (shards, tmp_path):
        assert mmjax.read(data).labels.tolist() == ["neg"] * 4 + ["pos"] * 4
    assert len(mmjax.read(tmp_path, split="test")) == 4
    parts = write("a.csv", "text,label\none,1\n"), write("b.jsonl", '{"label": "x", "text": "two"}\n')
    assert (mmjax.read(parts).texts, mmjax.read(parts).labels.tolist()) == (["one", "two"], ["1", "x"])
    with pytest.raises(InputError, match=r"c\.csv has other columns"):
        mmjax.read([parts[0], write("c.csv", "text,kind\none,1\n")])
    with pytest.raises(InputError, match=r"d\.csv, line 2"):
        mmjax.read([parts[0], write("d.csv", "text,label\none,x\n")], target_column="label")
    with pytest.raises(InputError, match="holds many documents"):
        mmjax.read([write("a.ldac", "1 0:1"), write("b.ldac", "1 0:1")])


def test_pictures_inside_parquet_get_a_true_error(tmp_path):
    pq.write_table(pa.table({"image": [{"bytes": b"\x89PNG", "path": "a.png"}], "label": [0]}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"holds the pictures themselves.*Save each as a file"):
        mmjax.read(tmp_path / "t.parquet")


def workbook(path, labels, merged=(), notes=(None,) * 4):
    book = openpyxl.Workbook()
    for row in [("text", "label", "note"), *zip(TEXTS, labels, notes, strict=True)]:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def test_a_workbooks_formulas_errors_and_merged_cells(tmp_path, write):
    assert mmjax.read(workbook(tmp_path, ["a", None, "b", None], ["B2:B3", "B4:B5"])).labels.tolist() == list("aabb")
    assert len(mmjax.read(workbook(tmp_path, "abab", notes=["=1+1", "#REF!", None, None]))) == 4
    with pytest.raises(InputError, match=r"cell B3.*formula without a value"):
        mmjax.read(workbook(tmp_path, ["a", '=IF(1,"b")', "b", "a"]))
    with pytest.raises(InputError, match=r"cell B4.*'#REF!'"):
        mmjax.read(workbook(tmp_path, ["a", "b", "#REF!", "a"]))
    with pytest.raises(InputError, match=r"line 3.*'#VALUE!'"):
        mmjax.read(write("t.csv", "text,label\none,a\ntwo,#VALUE!\n"))


def test_qualtrics_further_headers_are_no_documents(write):
    ids = ",".join(f'"{{""ImportId"":""{name}""}}"' for name in ("_recordId", "QID1", "QID2"))
    path = write("t.csv", f"ResponseId,Q1,Q2\nResponse ID,Again?,Why\n{ids}\nR_1,Yes,warm food\nR_2,No,long wait\n")
    for columns in ({"text_column": "Q2", "label_column": "Q1"}, {"text_column": 3, "label_column": 2}):
        corpus = mmjax.read(path, **columns)
        assert (corpus.texts, corpus.classes) == (["warm food", "long wait"], ("No", "Yes"))


def test_prodigys_rejected_labels_are_not_trained_on(write):
    def records(*answers):
        return write("t.jsonl", "\n".join(json.dumps({"text": "ab", "label": "A", "answer": one}) for one in answers))

    with pytest.raises(InputError, match=r"line 2.*`answer`"):
        mmjax.read(records("accept", "reject", "ignore"))
    assert len(mmjax.read(records("accept", "accept"))) == 2
    assert mmjax.read(records("accept", "reject"), label_column="answer").classes == ("accept", "reject")


def test_a_column_of_tags_has_one_separator(write):
    path = write("t.tsv", "text\ttags\nab\tComputing, Learning; Statistics\ncd\tEngineering, Civil\n")
    assert mmjax.read(path).tags == [["Computing, Learning", "Statistics"], ["Engineering, Civil"]]
    with pytest.raises(InputError, match="--tag-separator"):
        mmjax.read(write("t.tsv", "text\ttags\nab\thill; rain\ncd\thill, rain\n"))


def test_lists_of_columns_as_the_flags_take_them(write):
    path = write("t.csv", 'text,a,b,"c,d"\nab,1,0,5\ncd,0,1,6\n')
    corpus = mmjax.read(path, tag_columns="a,b", covariate_columns="a, b", feature_columns="c,d")
    assert (corpus.tags, corpus.covariates.tolist()) == ([["a"], ["b"]], [[1, 0], [0, 1]])
    assert corpus.features["columns"].tolist() == [[5], [6]]
    with pytest.raises(InputError, match="Give --covariate-columns"):
        mmjax.read(path, covariate_columns="a,z")


def test_advice_on_a_file_of_references_says_what_it_would_read(write):
    with pytest.raises(InputError, match=r"would read each of its 8 lines as a text.*RIS"):
        mmjax.read(write("t.ris", "TY  - JOUR\nTI  - Cats\nAB  - They purr.\nER  - \n" * 2))


def test_cellxgenes_raw_counts_and_symbols(tmp_path):
    counts, genes = sp.csr_matrix([[1.0, 0], [3, 2]]), pd.DataFrame({"feature_name": ["CD4", "CD8"]}, ["E1", "E2"])
    cells = anndata.AnnData(counts, pd.DataFrame(index=["AA", "AC"]), genes)
    cells.raw, cells.X = cells.copy(), counts.log1p()
    cells.write_h5ad(tmp_path / "t.h5ad")
    corpus = mmjax.read(tmp_path / "t.h5ad")
    assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (("CD4", "CD8"), [[1, 0], [3, 2]])
    earlier = Corpus.from_counts(cells.X, vocabulary=["E1", "E2"])
    again = mmjax.read(tmp_path / "t.h5ad", like=replaced(earlier, _columns=earlier._columns.replace(reads_raw=False)))
    assert (again.vocabulary, (again.counts != earlier.counts).nnz) == (("E1", "E2"), 0)


@pytest.mark.parametrize(
    ("table", "content", "options", "expected"),
    [
        ("metadata.csv", "file_name,label\na.png,cat\nb.png,dog", {}, {"labels": ["cat", "dog"]}),
        (
            "train/_classes.csv",
            "file_name, cat, dog\na.png, 1, 0\nb.png, 1, 1",
            {"tag_columns": "2-3"},
            {"tags": [("cat",), ("cat", "dog")]},
        ),
    ],
)
def test_a_table_of_labels_among_the_images_is_named(tmp_path, table, content, options, expected):
    beside = table.rpartition("/")[0] or "."
    tree(tmp_path, {table: content, f"{beside}/a.png": None, f"{beside}/b.png": None})
    tree(tmp_path, {"valid/c.png": None} if "/" in table else {})
    with pytest.raises(InputError, match=f"{table} describes the images.*--image-column"):
        locate(tmp_path)
    found = locate(tmp_path / table, image_column="file_name", **options)
    assert found.responses() == expected
    assert len(locate(tmp_path, like=found)) == 2 + ("/" in table)


@pytest.mark.parametrize(
    ("folders", "lists"),
    [
        (
            ("obj_train_data", "obj_valid_data"),
            {"obj.names": "dog", "train.txt": "data/obj_train_data/a.jpg", "valid.txt": "obj_valid_data/b.jpg"},
        ),
        (
            ("images", "images"),
            {
                "data.yaml": "train: one.txt\nval: two.txt\nnames: [dog]",
                "one.txt": "./images/a.jpg",
                "two.txt": "./images/b.jpg",
            },
        ),
        (("images/2019", "images/2020"), {"data.yaml": "train: [../set/images/2019]\nval: images/2020\nnames: [dog]"}),
    ],
)
def test_yolos_own_lists_are_its_splits(tmp_path, folders, lists):
    images = [f"{folder}/{name}.jpg" for folder, name in zip(folders, "ab", strict=True)]
    labels = {image.replace("images", "labels").replace("jpg", "txt"): BOX for image in images}
    train = locate(tree(tmp_path, lists | labels | dict.fromkeys(images)))
    assert (names(train), train.values["tags"]) == (images[:1], [("dog",)])
    assert names(locate(tmp_path, split="val")) == names(locate(tmp_path, like=train, purpose="scoring")) == images[1:]


def test_yolos_keypoints_are_no_polygon_and_a_class_may_have_a_point(tmp_path):
    files = {"data.yaml": "kpt_shape: [2, 3]\nnames: [cat, dog]", "images/a.png": None}
    found = locate(tree(tmp_path, files | {"labels/a.txt": "1.0 0.5 0.5 0.4 0.4 0.4 0.4 2 0.6 0.6 2"}))
    assert (found.values["tags"], found.items[0].mask) == ([("dog",)], None)


def test_labelmes_oriented_rectangle_is_void(tmp_path):
    shapes = [
        {"label": "cat", "shape_type": "polygon", "points": [[0, 0], [5, 0], [5, 5], [0, 5]]},
        {"label": "dog", "shape_type": "oriented_rectangle", "points": [[10, 10], [20, 10], [20, 20], [10, 20]]},
    ]
    found = locate(tree(tmp_path, {"a.png": None, "a.json": json.dumps({"shapes": shapes})}))
    assert (found.values["tags"], found.object_names) == ([("cat", "dog")], ("void", "background", "cat"))
    assert np.bincount(load_mask(found.items[0]).ravel()).tolist() == [100, 275, 25]


def test_voc_matches_by_relative_path(tmp_path):
    objects = {"day1/a": "cat", "day2/a": "dog", "c": "cow"}
    files = {
        f"Annotations/{name}.xml": f"<annotation><object><name>{tag}</name></object></annotation>"
        for name, tag in objects.items()
    }
    files |= {f"JPEGImages/{name}.jpg": None for name in objects} | {"ImageSets/Main/some.txt": "day2/a\nc"}
    found = locate(tree(tmp_path, files))
    assert dict(zip(names(found), found.values["tags"], strict=True)) == {
        f"{name}.jpg": (tag,) for name, tag in objects.items()
    }
    assert names(locate(tmp_path, split="some")) == ["c.jpg", "day2/a.jpg"]


def test_several_coco_files_are_one_corpus(tmp_path):
    def coco(name, *images):
        entries = [{"id": number, "file_name": image} for number, image in enumerate(images)]
        notes = [{"image_id": entry["id"], "category_id": 1, "bbox": [1, 1, 4, 4]} for entry in entries]
        return json.dumps({"images": entries, "annotations": notes, "categories": [{"id": 1, "name": name}]})

    tree(
        tmp_path,
        {"a.png": None, "b.png": None, "1.json": coco("cat", "a.png"), "2.json": coco("dog", "b.png", "a.png")},
    )
    found = locate([tmp_path / "1.json", tmp_path / "2.json"])
    assert (names(found), found.values["tags"]) == (["a.png", "b.png"], [("cat", "dog"), ("dog",)])
