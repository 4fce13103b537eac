"""Tables, data frames and encodings as people have them."""

import csv
import gzip
import io
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax._io.locating import locate
from tests import made

X, Y = made.counts()
WORDS = [f"w{word}" for word in range(made.WORDS)]
CHINESE = ["今天的米饭很好吃，送餐也很快，下次还会再来。", "等了两个小时才送到，菜都凉了，非常失望。"]


def pairs(collection):
    return list(zip((item.content for item in collection.items), made.known(collection, "labels"), strict=True))


@pytest.mark.parametrize(
    ("texts", "encoding"),
    [
        (CHINESE, "gbk"),
        (["今日はとても良い天気ですね", "料理が冷たかった"], "shift_jis"),
        (["Очень вкусно и быстро", "Еда была холодной"], "cp1251"),
    ],
)
def test_another_encoding_is_refused_or_named_and_then_remembered(write, texts, encoding):
    content = "text,label\n" + "".join(f"{text},{label}\n" for label, text in enumerate(texts))
    path = write("t.csv", content.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        mmjax.read(path)
    corpus = mmjax.read(path, encoding=encoding)
    assert (
        corpus.texts
        == mmjax.read(path, like=corpus).texts
        == mmjax.read(write("u.csv", content), like=corpus).texts
        == texts
    )


def test_a_late_accent_in_a_long_windows_file(write):
    assert (
        locate(write("t.csv", ("text,label\n" + "tree,a\n" * 99_999 + "forêt,b\n").encode("cp1252"))).items[-1].content
        == "forêt"
    )


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", "Review,Liked\na; b,1\nc,0\n", {"text_column": "review", "label_column": "Liked"}),
        ("t.csv", "My reviews\n\nid,Review,Liked\n7,a; b,1\n8,c,0\n", {"text_column": 2, "label_column": 3}),
        ("t.tsv", "Review\tLiked\na; b\t1\nc\t0\n", {"text_column": "1", "label_column": "2"}),
        ("t.csv", "1;'a; b'\n0;c\n", {"text_column": 2, "label_column": 1}),
        ("t.txt", '1,"a; b"\n0,c\n', {"text_column": 2, "label_column": 1, "header": False}),
        ("t.csv", "text,label,Liked\na; b,x,1\nc,y,0\n", {"label_column": "Liked"}),
    ],
)
def test_columns_by_name_or_position(write, name, content, options):
    assert pairs(locate(write(name, content), **options)) == [("a; b", 1), ("c", 0)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Note,urgent\nhello,1\n", {}, "Its columns are 1 'Note', 2 'urgent'.*--text-column"),
        ("Note,urgent\nhello,1\n", {"text_column": "Notes"}, "no column 'Notes'.*1 'Note'"),
        ("Note,urgent\nhello,1\n", {"text_column": 0}, "position from 1"),
        ("text,a,b\nhello,1,2\n", {"tag_columns": ["a", "b"]}, "line 2: '2' in column 'b'"),
        ("text,age\nhello,\n", {"feature_columns": "age"}, "line 2: column 'age' has no value"),
        ("Note,a,b\nthe invoice is wrong,1,0\n", {"label_column": "a"}, "1 'Note', 2 'a', 3 'b'.*--text-column"),
        ("label,a,b\nx,1,-2\n", {}, "line 2: '-2' is no count"),
        ("text\nhello\n", {"encoding": "klingon"}, "no encoding"),
    ],
)
def test_an_error_says_what_was_found_and_what_to_give(write, content, options, message):
    with pytest.raises(InputError, match=message):
        mmjax.read(write("t.csv", content), **options)


def test_a_stray_quote_between_tabs_swallows_nothing(write):
    texts = ['"Best soup', "cold", 'a 15"', "never"]
    assert mmjax.read(write("t.tsv", "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts))).texts == texts


def test_a_column_for_each_tag_and_numeric_columns(write):
    path = write("t.csv", "Note,urgent,bill ing,age,size\nab,1,TRUE,3,0.5\ncd,0,,4,1e3\nef,?,1,5,-1\n")
    corpus = mmjax.read(path, text_column="Note", tag_columns="2-3", feature_columns=["size", 4], covariate_columns=4)
    assert corpus.tags == [["bill ing", "urgent"], [], None]
    assert corpus.features["columns"].tolist() == [[0.5, 3], [1000, 4], [-1, 5]]
    moved = mmjax.read(write("u.csv", "age;size;note\n1;2;ab\n"), like=corpus)
    assert (moved.features["columns"].tolist(), moved.covariates.tolist()) == ([[2, 1]], [[1]])
    with pytest.raises(InputError, match="lacks one of the model's features"):
        mmjax.read(write("u.csv", "age,note\n1,ab\n"), like=corpus)


def test_the_model_keeps_the_choices(cli):
    texts, labels = made.texts()
    Path("a.csv").write_text(
        "".join(f"{made.THEMES[label]};'{text};'\n" for text, label in zip(texts, labels, strict=True))
    )
    cli("fit", "a.csv", "--text-column", 2, "--label-column", 1, "--topics", made.TOPICS, "--out", "m")
    scores = json.loads(cli("evaluate", "m", "a.csv", "--json").stdout)
    assert (scores["documents"], scores["accuracy"] > 0.95) == (len(texts), True)
    Path("b.csv").write_text("\n".join(texts[:3]))
    rows = list(csv.DictReader(io.StringIO(cli("predict", "m", "b.csv", "--proba").stdout)))
    assert [row["label"] for row in rows] == list(made.THEMES)
    assert [max(made.THEMES, key=lambda name: float(row[f"p_{name}"])) for row in rows] == list(made.THEMES)
    for frame in (pd.DataFrame, pl.DataFrame):
        assert mmjax.load("m").predict(frame({"any name": texts[:3]})).tolist() == list(made.THEMES)


@pytest.mark.parametrize("corner", ["#Species\t", ""])
@pytest.mark.parametrize("turned", [False, True])
def test_the_side_that_the_labels_name_is_the_documents(write, turned, corner):
    table = pd.DataFrame([[0, 12, 9], [14, 0, 1]], ["oak", "reed"], ["s3", "s1", "s2"])
    path = write("c.tsv", corner + (table.T if turned else table).to_csv(sep="\t").lstrip("\t"))
    corpus = mmjax.read(path, write("l.tsv", "#Site\tHabitat\ns1\twood\ns2\twood\ns3\tmarsh\ns9\tsea\n"))
    assert (corpus.names, corpus.vocabulary) == (("s3", "s1", "s2"), ("oak", "reed"))
    assert (corpus.labels.tolist(), corpus.counts.toarray().tolist()) == (
        ["marsh", "wood", "wood"],
        [[0, 14], [12, 0], [9, 1]],
    )
    assert mmjax.read(write("n.csv", (table if turned else table.T).to_csv()), like=corpus).names == corpus.names
    with pytest.raises(InputError, match="--documents columns"):
        mmjax.read(path)


def test_a_table_of_names_whose_labels_are_all_empty_labels_nothing(write):
    counts = write("c.csv", ",oak,reed\ns1,0,12\ns2,14,1\n")
    assert mmjax.read(counts, write("l.csv", "site,habitat\ns1,\ns2,\n")).classes == ()


def test_yes_and_no_are_numbers_only_in_a_column_of_their_own(write):
    found = mmjax.read(write("t.csv", "text,paid\nab,Yes\ncd,no\n"), feature_columns="paid")
    assert found.features["columns"].tolist() == [[1], [0]]
    with pytest.raises(InputError, match="line 3"):
        mmjax.read(write("t.csv", "text,age\nab,31\ncd,x\n"), feature_columns="age")


def test_other_matrix_formats(write):
    expected, buffer = [[2, 0, 1], [0, 4, 1]], io.BytesIO()
    scipy.io.mmwrite(buffer, sp.coo_array(expected))
    files = {
        "docword.txt": "2\n3\n4\n1 1 2\n1 3 1\n2 2 4\n2 3 1\n",
        "c.mm": buffer.getvalue(),
        "c.mtx.xz": lzma.compress(buffer.getvalue()),
    }
    for name, content in files.items():
        assert mmjax.read(write(name, content)).counts.toarray().tolist() == expected
    with pytest.raises(InputError, match="announces 4 entries"):
        mmjax.read(write("docword.txt", files["docword.txt"][:-6]))
    write("a_features.tsv.gz", gzip.compress(b"E1\tCD4\tGene Expression\nE2\tCD8\tGene Expression\n"))
    write("a_barcodes.tsv", '"AA"\n"AC"\n"AG"\n')
    cells = mmjax.read(write("a_matrix.mtx", buffer.getvalue()), write("l.csv", "AG,t\nAA,b\nAC,t\n"))
    assert (cells.vocabulary, cells.labels.tolist(), cells.counts.T.toarray().tolist()) == (
        ("CD4", "CD8"),
        ["b", "t", "t"],
        expected,
    )
    for labels in ("type,cell\nt,AG\nb,AA\nt,AC\n", ",cell,type\n,AG,t\n,AA,b\n,AC,t\n"):
        assert mmjax.read(write("a_matrix.mtx", buffer.getvalue()), write("l.csv", labels)).labels.tolist() == [
            "b",
            "t",
            "t",
        ]


@pytest.mark.parametrize(
    ("leads", "kind"), [("1.5 2.5 3 4", "targets"), ("0,1 1,2 0 2", "tags"), ("a b 1 2", "labels")]
)
def test_a_stream_decides_once_what_a_file_holds(write, leads, kind):
    path = write("s.svm", "".join(f"{lead} 1:1\n" for lead in leads.split()))
    assert [row for part in mmjax.stream(path, batch_size=2) for row in getattr(part, kind)] == list(
        getattr(mmjax.read(path), kind)
    )


def test_svmlights_doubtful_forms(write):
    words = write("w.txt", "unused\napple\npear\n")
    assert (
        mmjax.read(write("z.svm", "# Column indices are zero-based\n1 1:2 2:1\n"), vocabulary=words).vocabulary[1]
        == "apple"
    )
    with pytest.warns(MmjaxWarning, match="would also fit ids from 0"):
        mmjax.read(write("z.svm", "1 1:2 2:1\n"), vocabulary=words)
    with pytest.warns(MmjaxWarning, match="unlabelled"):
        mmjax.read(write("z.svm", "+1 1:1\n-1 1:1\n0 1:1\n"))
    sharp = mmjax.read(write("z.svm", "C# 1:2#why\nC 1:1 # C#\n"))
    assert (sharp.labels.tolist(), sharp.counts.sum()) == (["C#", "C"], 3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame, tmp_path):
    counts, extra = dict(zip(WORDS, X.T, strict=True)), {"a": Y * 1.0, "b": -(Y**2.0)}
    train = Corpus.from_counts(frame(counts), frame({"y": Y})["y"], features=frame(extra), tags=frame({"t": Y > 0}))
    assert (train.vocabulary, train.tag_names) == (tuple(WORDS), ("t",))
    mmjax.fit(mmjax.MMLDA(made.TOPICS), train).save(tmp_path / "m")
    fitted, turned = mmjax.load(tmp_path / "m"), [frame(dict(reversed(each.items()))) for each in (counts, extra)]
    np.testing.assert_allclose(
        fitted.decision_function(Corpus.from_counts(turned[0], features=turned[1])),
        fitted.decision_function(train),
        atol=1e-4,
    )
    with pytest.raises(InputError, match=r"lack the columns \['b'\]"):
        fitted.predict(Corpus.from_counts(X, features=frame({"a": Y})))
    index = mmjax.read(
        frame({"Note": ["ab", None], "n": [1, 2], "tags": [["x y", "z"], ["z"]]}), text_column="Note", label_column="n"
    )
    assert (index.texts, index.labels.tolist(), index.tags) == (["ab", ""], [1, 2], [["x y", "z"], ["z"]])
    assert mmjax.read(frame(counts | {"kind": Y}), label_column="kind").counts.toarray().tolist() == X.tolist()


@given(
    st.text("ab01.,;\t\"'#\n -", max_size=60),
    st.sampled_from([{}, {"text_column": 1}, {"label_column": 2}, {"header": False}]),
)
@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
def test_any_table_is_read_or_refused(write, content, options):
    try:
        assert len(mmjax.read(write("f.csv", content), **options)) <= content.count("\n") + 1
    except InputError as error:
        assert str(error).endswith(".")
