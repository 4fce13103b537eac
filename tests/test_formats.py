"""The formats that people export: one table in each of them, and the files of single cells."""

import gzip
import json
import re
import sys
import zipfile

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import mmjax
from mmjax import InputError
from mmjax._io.locating import locate
from tests import made

pytestmark = pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
CELLS = np.array([[2, 1, 0, 0, 9], [0, 0, 4, 1, 8], [3, 0, 0, 5, 7]])
GENES = [(f"E{n}", symbol, "Gene Expression") for n, symbol in enumerate("ABBC")] + [("P", "CD3", "Antibody Capture")]
BARCODES, SYMBOLS = ["AAAC-1", "AAAG-1", "AAAT-1"], ("A", "B E1", "B E2", "C")


def in_every_format(folder, records):
    frame = pd.DataFrame(records)
    plain = frame.map(lambda cell: repr(cell) if isinstance(cell, list) else cell)
    plain.to_csv(folder / "t.csv", index=False)
    plain.to_csv(folder / "t.zip", index=False, compression={"method": "zip", "archive_name": "t.csv"})
    plain.to_excel(folder / "t.xlsx", index=False, engine="openpyxl")
    frame.to_parquet(folder / "t.parquet")
    (folder / "t.json").write_text(json.dumps(records, indent=1))
    (folder / "t.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return [frame, pl.DataFrame(records), *sorted(folder.glob("t.*"))]


NAMES = st.sampled_from(["rain", "Zürich", "hill top", "Washington, D.C.", "猫", 'a "b"'])
TEXTS = st.lists(NAMES | st.sampled_from(["x;y", "12", "it's", "a\nb", "\t"]), max_size=4).map(
    lambda words: " ".join(["w", *words, "z"])
)
RESPONSES = {
    "label": st.sampled_from([NAMES | st.none(), st.integers(0, 9), st.booleans()]),
    "tags": st.just(st.lists(NAMES, min_size=1, max_size=3, unique=True)),
    "target": st.just(st.integers(-4000, 4000).map(lambda quarters: quarters + 0.25)),
}


@settings(max_examples=30)
@given(st.data(), st.sampled_from(sorted(RESPONSES)))
def test_a_table_of_texts_is_the_same_in_every_format(tmp_path_factory, data, role):
    rows = st.fixed_dictionaries({"text": TEXTS, role: data.draw(RESPONSES[role])})
    records = data.draw(st.lists(rows, min_size=2, max_size=6))
    expected = [(row["text"], tuple(row[role]) if role == "tags" else row[role]) for row in records]
    for source in in_every_format(tmp_path_factory.mktemp("formats"), records):
        found = locate(source)
        values = made.known(found, role.removesuffix("s") + "s")
        assert list(zip((item.content for item in found.items), values, strict=True)) == expected, source


@settings(max_examples=10)
@given(st.lists(st.tuples(*[st.integers(0, 2000)] * 3, NAMES), min_size=2, max_size=4))
def test_a_table_of_counts_is_the_same_in_every_format(tmp_path_factory, rows):
    records = [dict(zip(("text", "oak", "élan", "label"), row, strict=True)) for row in rows]
    for source in in_every_format(tmp_path_factory.mktemp("formats"), records):
        corpus = mmjax.read(source)
        assert corpus.vocabulary == ("text", "oak", "élan")
        assert [(*row, label) for row, label in zip(corpus.counts.toarray(), corpus.labels, strict=True)] == rows


def test_fasttexts_lines(write):
    corpus = mmjax.read(write("a.txt", "__label__pets cats purr\ncars brake __label__roads\n"))
    assert (corpus.texts, list(corpus.labels)) == (["cats purr", "cars brake"], ["pets", "roads"])
    corpus = mmjax.read(write("b.txt", "__label__pets cats purr\n__label__roads __label__noise cars brake\n"))
    assert [sorted(tags) for tags in corpus.tags] == [["pets"], ["noise", "roads"]]


def test_a_workbook_of_several_sheets_needs_a_choice(tmp_path):
    book = openpyxl.Workbook()
    for name in ("first", "second"):
        sheet = book.create_sheet(name)
        for row in (["Export of May"], [], ["Text", "Label"], [name, 1], ["other", 2]):
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        mmjax.read(tmp_path / "t.xlsx")
    corpus = mmjax.read(tmp_path / "t.xlsx", sheet="second")
    assert (corpus.texts, corpus.classes) == (["second", "other"], (1, 2))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.arff", "@relation toy\n@data\n{0 2}\n", "ARFF"),
        ("a.txt", "% toy\n@RELATION toy\n@data\n{0 2}\n", "ARFF"),
        ("xc.txt", "3 5 4\n0,2 0:1 3:2\n 1:1 4:1\n3 2:5\n", "[Ee]xtreme"),
        ("a.rds", gzip.compress(b"X\n\0\0", mtime=0), "a file of R"),
        ("a.db", b"SQLite format 3\0" + bytes(range(256)) * 4, "binary file"),
        ("a.parquet", b"PAR1 cut short", "cut short or damaged"),
        ("a.xlsx", b"PK\3\4 cut short", "cut short or damaged"),
    ],
)
def test_what_is_not_read_is_named(write, name, content, message):
    with pytest.raises(InputError, match=message):
        mmjax.read(write(name, content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_usual_encodings_need_no_flag(write, encoding):
    def read(name, content):
        return mmjax.read(write(name, content.encode(encoding)))

    assert read("t.csv", "text,label\n“très bon” – 5 €,é\nnaïve,ü\n").texts == ["“très bon” – 5 €", "naïve"]
    assert read("t.svm", "été 1:2 3:1\n" + "hiver 2:1 4:3\n" * 50).classes == ("hiver", "été")
    assert read("c.csv", "café,thé,crème,label\n1,0,2,a\n0,3,1,b\n").vocabulary == ("café", "thé", "crème")


def test_the_limit_holds_once_a_file_is_unpacked(tmp_path, monkeypatch):
    for module in ("text", "tables.typed"):
        monkeypatch.setattr(f"mmjax._io.{module}.MAX_TABLE_BYTES", 50_000)
    paths = in_every_format(tmp_path, [{"text": "word " * 100, "label": "a"}] * 2_000)[2:]
    (tmp_path / "u.csv.gz").write_bytes(gzip.compress((tmp_path / "t.csv").read_bytes()))
    for path in (*paths, tmp_path / "u.csv.gz"):
        with pytest.raises(InputError, match="limit of 50,000"):
            locate(path)


def test_an_archive_of_several_tables_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("train.csv", "test.csv"):
            archive.writestr(name, "text,label\na,b\n")
    with pytest.raises(InputError, match=r"2 files \(train.csv, test.csv\)"):
        locate(tmp_path / "t.zip")


def assert_cells(corpus):
    assert (corpus.vocabulary, list(corpus.names)) == (SYMBOLS, BARCODES)
    np.testing.assert_array_equal(corpus.counts.toarray(), CELLS[:, :4])


@pytest.mark.parametrize(("own", "shared", "genes"), [("", "", "genes"), ("GSM1_a-", "GSE1_", "features")])
def test_a_10x_folder_gives_cells_of_gene_expression(tmp_path, own, shared, genes):
    scipy.io.mmwrite(tmp_path / f"{own}matrix.mtx", sp.coo_array(CELLS.T))
    (tmp_path / f"{own}barcodes.tsv").write_text("\n".join(BARCODES))
    (tmp_path / f"{shared}{genes}.tsv.gz").write_bytes(gzip.compress("\n".join(map("\t".join, GENES)).encode()))
    assert_cells(mmjax.read(tmp_path))
    assert_cells(mmjax.read(tmp_path / f"{own}matrix.mtx"))


def test_10x_hdf5(tmp_path, monkeypatch):
    matrix = sp.csr_array(CELLS)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(matrix, name)
        file["matrix/shape"], file["matrix/barcodes"] = CELLS.T.shape, np.bytes_(BARCODES)
        for name, column in zip(("id", "name", "feature_type"), zip(*GENES, strict=True), strict=True):
            file[f"matrix/features/{name}"] = np.bytes_(column)
    assert_cells(mmjax.read(tmp_path / "a.h5"))
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match="single-cell"):
        mmjax.read(tmp_path / "a.h5")


@pytest.mark.filterwarnings("ignore:Variable names")
@pytest.mark.parametrize("layout", [np.array, sp.csc_matrix])
def test_anndata_takes_its_labels_from_obs(tmp_path, layout):
    obs = pd.DataFrame({"cell_type": pd.Categorical(["B", None, "T"])}, index=BARCODES)
    var = pd.DataFrame(GENES, columns=["gene_ids", "symbol", "feature_types"]).set_index("symbol")
    anndata.AnnData(np.log1p(CELLS), obs, var, layers={"counts": layout(CELLS)}).write_h5ad(tmp_path / "a.h5ad")
    corpus = mmjax.read(tmp_path / "a.h5ad", label_column="cell_type")
    assert_cells(corpus)
    assert list(corpus.labels) == ["B", None, "T"]


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("texts/reviews.tsv", {"text_column": "Review", "label_column": "Liked"}, "2 classes from Liked"),
        ("texts/german-news.csv", {"text_column": 2, "label_column": 1}, "1,028 texts.* 9 classes"),
        (
            "texts/chinese-reviews.csv",
            {"text_column": 2, "label_column": 1, "encoding": "gb18030"},
            "11,987 texts.* 2 classes",
        ),
        ("texts/banking77/train.csv", {}, "10,003 texts.* 77 classes"),
        ("texts/banking77/10-shot.csv", {}, "770 texts.* 77 classes"),
        ("texts/clinc150/intents.csv.gz", {}, "15,000 texts.* 150 classes"),
        ("texts/clinc150/out-of-scope.csv", {"split": "all"}, "1,200 texts.* no labels"),
        ("texts/r8.csv.gz", {}, "5,485 texts.* 8 classes"),
        ("texts/reuters.csv.gz", {"split": "test"}, "3,005 texts.* tags"),
        ("texts/sst5.csv.gz", {}, "8,544 texts.* 5 classes"),
        ("texts/emobank.csv.gz", {}, "8,062 texts.* numbers"),
        ("labelme-bow/train-data.dat", {"labels": "train-label.dat"}, "800 documents.* 8 classes"),
        ("corel5k/test.svm", {}, "500 documents.* tags"),
        ("newsgroups/test.svm.gz", {}, "7,532 documents.* 20 classes"),
        ("poliblog/posts.ldac.gz", {"labels": "metadata.csv", "label_column": "rating"}, "5,000 doc.* 2 classes"),
        ("pbmc/matrix.mtx.gz", {"labels": "cell-types.tsv"}, "3,774 documents of 16,791 words.* 10 classes"),
        ("things/index.csv", {}, "1,421 images.* 20 tags"),
        ("msrc/index.csv", {"split": "all"}, "591 images.* 20 classes"),
        ("siftflow/index.csv", {"split": "test"}, "200 images"),
        (
            "uiuc-sport-tags/uiuc-sports-annotations.txt",
            {"labels": "uiuc-sports-info.txt", "format": "lines", "label_column": 1},
            "texts.* 8 classes",
        ),
    ],
)
def test_the_published_sets_read_with_flags_alone(shared, name, options, said):
    beside = {"labels": (shared / name).with_name(options["labels"])} if "labels" in options else {}
    found = locate(shared / name, **options | beside)
    assert re.search(said, found.summary() if hasattr(found, "items") else repr(found.read()))
