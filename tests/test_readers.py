"""Files as people really save them."""

import bz2
import csv
import gzip
import io
import shutil

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import dump_svmlight_file

import mmjax
from mmjax import InputError
from mmjax._io.locating import locate
from tests import made

X, Y = made.counts(12)
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "windows": lambda text: text.encode("cp1252"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "trailing commas": lambda text: text.replace("\n", ",\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
}


def assert_counts(corpus, expected):
    found = corpus.counts.toarray()
    np.testing.assert_array_equal(found, np.float32(expected)[:, : found.shape[1]])
    assert not expected[:, found.shape[1] :].any()


@pytest.mark.parametrize("how", SAVED_AS)
def test_count_files_however_saved(write, how):
    labels, save = [["é", "b", "c"][label] for label in Y], SAVED_AS[how]
    ldac = mmjax.read(write("a.dat", save(made.ldac(X))), labels=write("l.txt", save("\n".join(labels) + "\n")))
    svmlight = mmjax.read(write("b.dat", save(made.svmlight(X, labels, first=0))))
    for corpus in (ldac, svmlight):
        assert_counts(corpus, X)
        assert corpus.labels.tolist() == labels


def test_svmlight_comments_queries_repeats_and_labels(write):
    corpus = mmjax.read(
        write("a.svm", "# made by hand\n+1 qid:3 4:1 2:0.5 4:2 1:0 # why\n-1.0 qid:3 1:1e1\n? 2:1\n1\n")
    )
    assert corpus.counts.toarray().tolist() == [[0, 0, 0.5, 0, 3], [0, 10, 0, 0, 0], [0, 0, 1, 0, 0], [0] * 5]
    assert corpus.labels.tolist() == [1, -1, None, 1]
    assert mmjax.read(write("t.svm", "0,7 1:1\n 2:1\n7, 3 1:2\n")).tags == [[0, 7], [], [3, 7]]
    assert mmjax.read(write("r.svm", "0.5 1:1\n2 2:1\n")).targets.tolist() == [0.5, 2]


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 6), st.integers(1, 9)),
        elements=st.just(0) | st.floats(2**-10, 2**20, width=32),
    )
)
def test_reads_what_scikit_learn_writes(write, counts):
    buffer = io.BytesIO()
    dump_svmlight_file(counts, np.arange(len(counts)), buffer)
    assert_counts(mmjax.read(write("p.svm", buffer.getvalue())), counts)


@given(
    st.text('0123456789:., -+e#?"\n\tqidna', max_size=40).map(str.encode) | st.binary(max_size=40),
    st.sampled_from(["f.dat", "f.svm", "f.npy", "f.npz", "f.csv"]),
)
def test_any_bytes_are_read_or_refused(write, content, name):
    path = write(name, b"text,label\n" + content if name == "f.csv" else content)
    try:
        corpus = mmjax.read(path)
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert (corpus.counts.data > 0).all()
        assert np.isfinite(corpus.counts.data).all()


def test_saved_matrices(write):
    for name, save in {"m.npy": np.save, "m.npz": sp.save_npz, "m.mtx": scipy.io.mmwrite}.items():
        save(path := write(name, ""), X if name == "m.npy" else sp.csr_array(X))
        assert_counts(mmjax.read(path), X)


@pytest.mark.parametrize("first", [0, 1])
def test_vocabulary_names_the_right_columns(write, first):
    words = write("words.txt", "cat\n,\ndog\n")
    corpus = mmjax.read(write("v.svm", made.svmlight([np.array([1, 0, 5])], [0], first)), vocabulary=words)
    assert dict(zip(corpus.vocabulary, corpus.counts.toarray()[0], strict=True)).items() >= {
        ("cat", 1),
        (",", 0),
        ("dog", 5),
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.dat", "", "no documents"),
        ("e.dat", "2 0:1 1:1\n3 0:1 1:1\n1 0:1\n", r"e.dat, line 2.*starts with '3' and has 2"),
        ("e.svm", "1 1:1\n0 1:1 2:", "line 2: '2:'.*cut short"),
        ("e.svm", "1 1:1\n0 1:1 2", "line 2: '2'"),
        ("e.svm", gzip.compress(made.ldac(X).encode(), mtime=0)[:-20], "cut short"),
        ("e.svm", "1 1:1\n\n0 1:-2\n", "line 3: word 1 has the count -2"),
        ("e.svm", "1 1:nan\n", "line 1: '1:nan'"),
        ("e.svm", "1 1:1e999\n", "count inf"),
        ("e.svm", "1 1:1,5\n", "'1:1,5'"),
        ("e.svm", "1 4000000000:1\n", "line 1.*limit of 5,000,000"),
        ("e.svm", "My data\n1 1:1\n", "line 1.*title"),
        ("e.txt", "sky, sea,\nsky: blue\n", "starts with 'sky, sea'.*--format lines"),
        ("e.csv", "text,label\nred,a\nTotal,1\n", "line 3.*row of totals"),
        ("e.csv", "name,text,label\nx,red,a\nGrand total:,,\n", "line 3.*row of totals"),
        ("e.csv", "a,b\n1,2\n", "no header"),
        ("e.csv", "text,label\n", "no rows"),
        ("e.csv", "text,label\nred, green,a\n", "line 2: 3 cells under 2 columns"),
        ("e.csv", 'text,label\n"red,a\nblue,b\n', "Close the quotes"),
        ("e.csv", 'text,tags\nred,"sky,sea"\nblue,sky sea\n', "one tag or several"),
        ("e.csv", "image,label\nnone.jpg,a\n", "line 2: there is no file 'none.jpg'"),
        ("e.csv", "text,label,class\nred,a,b\n", "two columns"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_files_are_refused_with_line_and_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        mmjax.read(write(name, content))


@pytest.mark.parametrize("count", [11, 13])
def test_label_file_of_another_length(write, count):
    data, labels = write("a.dat", made.ldac(X)), write("l.txt", "1\n" * count)
    for work in (lambda: mmjax.read(data, labels), lambda: list(mmjax.stream(data, labels, batch_size=5))):
        with pytest.raises(InputError, match=rf"{count} labels, but .* has 12 documents"):
            work()


@pytest.mark.parametrize(
    "index",
    [
        "image,category,tags,split\nin/a.png,x y,sky sea,train\nin/b.png,é,sea,test\n",
        '\ufeffsep=;\r\nMy photographs;;;\r\n\r\n Image ;"CATEGORY";Tags;Split;\r\n'
        'in\\a.png;"x y";sky, sea;Train;\r\n;;;\r\nin\\b.png;é;sea;test',
        'split\tlabel\timage\ttags\tnote\ntrain\tx y\tin/a.png\t"sky;sea"\t?\n\ntest\te\u0301\tin/b.png\tsea;\t\n',
        "Image:,Category:,Tags:,Split:\nin/a.png,x y,sky sea,train.\nin/b.png,é,sea,\uff54\uff45\uff53\uff54\n",
    ],
)
def test_index_as_a_spreadsheet_saves_it(tmp_path, index):
    (tmp_path / "in").mkdir()
    for name in ("a", "b"):
        made.scene(("sky", "grass"), np.random.default_rng(0))[0].save(tmp_path / "in" / f"{name}.png")
    (tmp_path / "index.csv").write_bytes(index.encode())
    found = [locate(tmp_path / "index.csv", split=split) for split in ("train", "test")]
    expected = [("in/a.png", "x y", ("sky", "sea")), ("in/b.png", "é", ("sea",))]
    assert [(one.items[0].name, *made.known(one, "labels"), *made.known(one, "tags")) for one in found] == expected


@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff"), max_size=12), min_size=1, max_size=4
    ),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_the_index(write, texts, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("label", "text"), *(("a", text) for text in texts)])
    assert [item.content for item in locate(write("t.csv", buffer.getvalue())).items] == [
        text.strip() for text in texts
    ]


def test_target_column_holds_classes_or_numbers(write):
    assert mmjax.read(write("t.csv", "```\ntext,target\ncat,spam\ndog,ham\n```\n")).labels.tolist() == ["spam", "ham"]
    numbers = mmjax.read(write("t.csv", "text,target\ncat,\uff11.5\ndog,NA\n"), response="targets")
    np.testing.assert_array_equal(numbers.targets, [1.5, np.nan])


@pytest.mark.parametrize("how", [how for how in SAVED_AS if how != "blank lines"])
def test_a_text_on_each_line(write, how):
    path = write("lines.txt", SAVED_AS[how]("sky, café, sky\n\nsea: 12:30 #tide\n"))
    corpus = mmjax.read(path, write("l.txt", "a\nb\na\n"), format="lines")
    assert corpus.vocabulary == ("12", "30", "café", "sea", "sky", "tide")
    assert corpus.counts.toarray().tolist() == [[0, 0, 1, 0, 2, 0], [0] * 6, [1, 1, 0, 1, 0, 1]]
    assert corpus.labels.tolist() == ["a", "b", "a"]
    assert mmjax.read(path, like=corpus).names == ("0", "1", "2")


def test_the_folder_of_a_data_set_is_not_taken_for_classes(tmp_path, photos):
    for name in ("images", "masks"):
        shutil.copytree(photos / "masks", tmp_path / "segmented" / name)
    with pytest.raises(InputError, match="images and their masks"):
        mmjax.read(tmp_path / "segmented")
    (tmp_path / "counts").mkdir()
    for name in ("train.svm.gz", "vocabulary.txt"):
        (tmp_path / "counts" / name).write_text("cat")
    with pytest.raises(InputError, match=r"data files, such as train\.svm\.gz"):
        mmjax.read(tmp_path / "counts")


def test_folder_of_texts(tmp_path):
    for name, text in {
        "pets/1.txt": "The cat, the Cat",
        "cars/2.TXT": "café wheels",
        "README.txt": "ignored",
        "pets/._1.txt": "junk",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-16" if "2" in name else "utf-8")
    corpus = mmjax.read(tmp_path)
    assert (corpus.vocabulary, corpus.labels.tolist()) == (("café", "cat", "the", "wheels"), ["cars", "pets"])
    assert corpus.counts.toarray().tolist() == [[1, 0, 0, 1], [0, 2, 2, 0]]


@pytest.mark.parametrize(
    ("pair", "named"),
    [(f"1:{10**30}", "count 1e[+]30"), (f"1:-{10**30}", "count -1e[+]30"), (f"{2**70}:1", str(2**70))],
)
def test_a_whole_number_past_64_bits_is_named_as_it_stands(tmp_path, pair, named):
    (tmp_path / "a.svm").write_text(f"0 0:+2 3:010\n1 {pair}\n")
    with pytest.raises(InputError, match=f"line 2.*{named}"):
        mmjax.read(tmp_path / "a.svm")
