"""What a table's columns and cells are taken for, and what is said of it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax._io.locating import locate

pytestmark = pytest.mark.filterwarnings("error::mmjax.MmjaxWarning")


def tags_of(corpus):
    return [sorted(row) for row in corpus.tags]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4.5", "NA", "3.8"], [4.5, np.nan, 3.8]),
        (["4.5", "n/a", "3.8"], [4.5, np.nan, 3.8]),
        (["4.5", "#DIV/0!", "3.8"], [4.5, np.nan, 3.8]),
        (["4,5", "2,1", "3"], [4.5, 2.1, 3]),
        (["1,200.5", "2.25", "3"], [1200.5, 2.25, 3]),
        (["1.200,5", "2,25", "3"], [1200.5, 2.25, 3]),
    ],
)
def test_numbers_as_people_write_them_are_a_regression(write, cells, expected):
    corpus = mmjax.read(write("t.csv", "text;target\n" + "".join(f"a b;{cell}\n" for cell in cells)))
    assert not corpus.classes
    np.testing.assert_allclose(corpus.targets, expected)


@pytest.mark.parametrize("cell", ["$4.50", "4.5 stars"])
def test_a_cell_that_is_no_number_is_named(write, cell):
    with pytest.raises(InputError, match=f"line 3.*{cell[1:]}"):
        mmjax.read(write("t.csv", f"text,target\na,4.5\nb,{cell}\nc,3.8\nd,1.5\n"))


def test_a_comma_before_three_digits_is_asked_about(write):
    path = write("t.csv", "text;target\na;1,200\nb;3,450\n")
    with pytest.raises(InputError, match="--decimal"):
        mmjax.read(path)
    np.testing.assert_allclose(mmjax.read(path, decimal=".").targets, [1200, 3450])
    np.testing.assert_allclose(mmjax.read(path, decimal=",").targets, [1.2, 3.45])
    with pytest.raises(InputError, match="--decimal"):
        mmjax.read(write("t.jsonl", '{"text": "a", "target": "1.200"}\n{"text": "b", "target": 900}\n'))


def test_many_whole_numbers_are_targets_and_few_are_classes(write):
    def read(values):
        return mmjax.read(write("t.csv", "text,target\n" + "".join(f"a b,{value}\n" for value in values)))

    np.testing.assert_array_equal(read(range(100, 400)).targets, range(100, 400))
    assert read([0, 1, 2] * 100).classes == (0, 1, 2)


@pytest.mark.parametrize("options", [{}, {"label_column": "label"}])
def test_words_that_are_named_like_roles_stay_words(write, options):
    rows = "100001,2,0,1,0,3,0,a\n100002,0,1,0,2,0,4,b\n100003,5,0,0,1,1,0,a\n100004,0,2,1,0,0,3,b\n"
    with pytest.warns(MmjaxWarning, match="Counting the column 'category'"):
        corpus = mmjax.read(write("t.csv", "id,apple,category,image,name,text,zebra,label\n" + rows), **options)
    assert corpus.vocabulary == ("apple", "category", "image", "name", "text", "zebra")
    assert (list(corpus.labels), corpus.counts.sum()) == (list("abab"), 26)


@pytest.mark.parametrize(
    ("both", "one", "expected"),
    [
        ("\"['rain', 'hill']\"", "['rain']", ["hill", "rain"]),
        ("['rain' 'hill']", "['rain']", ["hill", "rain"]),
        ('"{""choices"": [""rain"", ""hill""]}"', "rain", ["hill", "rain"]),
        ('"{rain,hill}"', "{rain}", ["hill", "rain"]),
        ('"c(""rain"", ""hill"")"', "rain", ["hill", "rain"]),
        ("[ 3 12]", "[12]", [3, 12]),
    ],
)
def test_printed_lists_of_tags(write, both, one, expected):
    corpus = mmjax.read(write("t.csv", f"text,topic\na,{both}\nb,{one}\nc,[]\n"), tag_columns="topic")
    assert tags_of(corpus) == [expected, expected[1:], []]


def test_lists_of_zeros_and_ones_are_the_rows_of_an_array(write):
    rows, texts = [[1, 1, 0], [0, 1, 1]], ["a", "b"]
    path = write("t.csv", "text,tags\n" + "".join(f'a,"{row}"\n' for row in rows))
    for corpus in (mmjax.read(path), *(Corpus.from_texts(texts, tags=tags) for tags in (rows, np.array(rows)))):
        assert tags_of(corpus) == [[0, 1], [1, 2]]


def test_an_unusual_separator_of_tags_is_pointed_out(write):
    path = write("t.csv", "text,label\na,rain#hill\nb,rain\nc,hill\n")
    with pytest.warns(MmjaxWarning, match="--tag-separator '#'"):
        mmjax.read(path)
    assert tags_of(mmjax.read(path, tag_separator="#")) == [["hill", "rain"], ["rain"], ["hill"]]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("column", ["tags", "label"])
def test_a_frames_cells_keep_their_types(frame, column):
    tags = [["Washington, D.C.", "news"], ["news"]]
    assert tags_of(mmjax.read(frame({"text": ["a", "b"], column: tags}))) == tags
    assert mmjax.read(frame({"text": ["a", "NA"], "label": ["01", "1"]})).classes == ("01", "1")


def test_spellings_of_a_number_merge_only_where_labels_are_numbers(write):
    codes = ["250", "250.0", "250.00", "345.1", "345.10"]
    assert list(mmjax.read(write("t.csv", "text,label\n" + "".join(f"a,{code}\n" for code in codes))).labels) == codes
    assert mmjax.read(write("t.svm", "1 1:1\n+1 2:1\n1.0 1:2\n2 1:1\n")).classes == (1, 2)


def test_what_r_writes_for_a_missing_value(write):
    content = '"","text","label"\n"1","cats","pets"\n"2","NA","NA"\n"3","dogs",NA\n"4",NA,"pets"\n'
    with pytest.warns(MmjaxWarning):
        corpus = mmjax.read(write("t.csv", content))
    assert (corpus.texts, list(corpus.labels)) == (["cats", "NA", "dogs", ""], ["pets", "NA", None, "pets"])


@pytest.mark.filterwarnings("ignore::mmjax.MmjaxWarning")
def test_an_empty_text_keeps_its_row(write):
    training = mmjax.read(write("t.csv", "text,label\nfirst,a\nthird,b\n"))
    assert mmjax.read(write("new.csv", 'text\nfirst\n""\nthird\n'), like=training).texts == ["first", "", "third"]


def test_many_lines_for_a_model_of_a_table(write):
    training, path = mmjax.read(write("t.csv", "text,label\ncats,a\ncars,b\n")), write("new.txt", "cats purr\n" * 50)
    with pytest.warns(MmjaxWarning, match="--format lines"):
        locate(path, like=training)
    assert len(locate(path, like=training, format="lines")) == 50


def test_numbered_files_take_their_labels_by_name(tmp_path, write):
    for number in range(1, 13):
        (tmp_path / f"{number}.txt").write_text(f"text {number}")
    with pytest.raises(InputError, match="name"):
        locate(tmp_path, write("by-line.txt", "".join(f"of{number}\n" for number in range(1, 13))))
    found = locate(tmp_path, write("by-name.csv", "".join(f"{number}.txt,of{number}\n" for number in range(1, 13))))
    assert [label.replace("of", "text ") for label in found.values["labels"]] == [item.content for item in found.items]


@pytest.mark.parametrize("classes", [("cat", "dog"), ("",)])
@pytest.mark.parametrize(
    "names", [("train", "test"), ("seg_train", "seg_test"), ("training_set", "test_set"), ("train", "eval")]
)
def test_folders_of_splits_are_no_classes(tmp_path, names, classes):
    for size, split in enumerate(names, 1):
        for label in classes:
            (tmp_path / split / label).mkdir(parents=True)
            for number in range(size):
                Image.new("RGB", (8, 8)).save(tmp_path / split / label / f"{number}.png")
    with pytest.warns(MmjaxWarning, match="only the training split"):
        assert [label or "" for label in locate(tmp_path).values["labels"]] == list(classes)
    assert len(locate(tmp_path, split=names[1])) == 2 * len(classes)
    assert {label or "" for label in locate(tmp_path, split="all").values["labels"]} == set(classes)


def test_classes_that_only_sound_like_splits(tmp_path):
    for label in ("train_station", "test_tube"):
        (tmp_path / label).mkdir()
        (tmp_path / label / "a.txt").write_text(label)
    assert set(locate(tmp_path).values["labels"]) == {"train_station", "test_tube"}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("otu.txt", "#OTU ID s1 s2 s3 s4\nk__A;p__B 2 0 1 5\nk__A;p__C 7 3 0 1\n", ("k__A;p__B", "k__A;p__C")),
        ("biom.tsv", "#_biom\n#OTU ID s1 s2 s3 s4 taxonomy\no1 2.0 0.0 1.0 5.0 k__A\no2 7 3 0 1 k__B\n", ("o1", "o2")),
        (
            "counts.tsv",
            "#_Program\nGeneid Chr Start End Strand Length s1 s2 s3 s4\ng1 c1 1 9 + 9 2 0 1 5\ng2 c2 5 8 - 4 7 3 0 1\n",
            ("g1", "g2"),
        ),
        ("ids.tsv", "GeneID s1 s2 s3 s4\n100287102 2 0 1 5\n653635 7 3 0 1\n", ("100287102", "653635")),
    ],
)
def test_tables_with_a_row_for_each_word(write, name, content, words):
    path = write(name, content.replace(" ", "\t").replace("OTU\t", "OTU ").replace("#_", "# "))
    corpus = mmjax.read(path, write("groups.tsv", "sample\tgroup\ns4\tb\ns3\tb\ns2\ta\ns1\ta\n"))
    assert (corpus.vocabulary, list(corpus.labels)) == (words, list("aabb"))
    for each in (corpus, mmjax.read(path)):
        assert each.counts.toarray().tolist() == [[2, 7], [0, 3], [1, 0], [5, 1]]


def test_english_stop_words_are_scikit_learns():
    corpus = Corpus.from_texts(["the best computer, great help"], stop_words="english")
    assert set(corpus.vocabulary) == {"best", "computer", "great", "help"}


def test_a_corpus_says_what_was_read(write):
    path = write("t.tsv", "Review\tLiked\ngood food\t1\nbad food\t0\nsome food\t\n")
    said = repr(mmjax.read(path, text_column="Review", label_column="Liked"))
    assert "3 texts from Review, and 2 classes from Liked; 1 has no label" in said
