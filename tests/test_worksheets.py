"""From an audit to a worksheet, and back into a fit."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmjax
from mmjax import InputError
from tests import made
from tests.test_topics import TEXTS, THEME, THEMES

NAMES = np.array(list(THEMES))[THEME]
HEADER = "task,input,label,suggested,text,given\n"


def sheet(path="work.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(column, answer, **how):
    rows = pd.read_csv("work.csv", dtype=str, keep_default_na=False)
    is_open = rows.task == "label"
    rows.loc[is_open, column] = rows.input[is_open].map(answer)
    rows.assign(note=rows.get("note", "mine")).to_csv("work.csv", index=False, **how)
    return set(rows.input[is_open])


@pytest.fixture
def data(write):
    return write("data.csv", "text,label\nred one,a\nblue two,b\ngreen three,\ngrey four,=c\n")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("label,2,a,b,green three,\n", ["a", "b", "a", "=c"]),
        ("label,2,,b,green three,\ncheck,0,b,b,red one,a\n", ["b", "b", None, "=c"]),
        ("check,1,?,a,,b\nlabel,2,'=c,a,,\n", ["a", None, "=c", "=c"]),
        # The data was corrected since this row was written, and nobody touched the row.
        ("check,0,b,a,red one,b\n", ["a", "b", None, "=c"]),
    ],
)
def test_typed_labels_join_those_of_the_data(write, data, rows, expected):
    assert mmjax.read(data, write("work.csv", HEADER + rows)).labels.tolist() == expected
    saved = write("excel.csv", (HEADER + rows).replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"))
    assert mmjax.read(data, saved, label_column="label").labels.tolist() == expected


def test_a_typed_number_is_the_class_of_a_count_file(write):
    counts, typed = write("c.svm", "1 1:1\n2 2:1\n? 1:2\n"), write("work.csv", HEADER + "label,2,2.0,1,,\n")
    assert mmjax.read(counts, typed).labels.tolist() == [1, 2, 2]
    assert [part.labels[0] for part in mmjax.stream(counts, typed, batch_size=1)] == [1, 2, 2]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("label,9,a,b,,\n", "not in this data"),
        ("label,2,a,b,blue two,\n", "another text"),
        ("label,2,A,b,,\n", "Spell them alike"),
        ("label,2,a,b,,\nlabel,2,b,b,,\n", "twice"),
    ],
)
def test_a_worksheet_that_does_not_fit_is_refused(write, data, rows, reason):
    with pytest.raises(InputError, match=reason):
        mmjax.read(data, write("work.csv", HEADER + rows))


def test_two_rounds_from_no_label_at_all(cli):
    pd.DataFrame({"text": TEXTS}).to_csv("t.csv", index=False)
    audit = "audit", "t.csv", "--topics", 4, "--top", 8, "--out", "work.csv"
    cli(*audit)
    assert set(NAMES[[int(row["input"]) for row in sheet()[:4]]]) == set(THEMES)
    first = fill_in("label", lambda row: NAMES[int(row)], encoding="utf-8-sig")
    cli(*audit)
    assert {row["input"] for row in sheet() if row["label"] and row["note"] == "mine"} == first
    assert not first & (second := fill_in("label", lambda row: NAMES[int(row)]))
    cli(*audit, "--labels", "work.csv")
    assert {row["input"] for row in sheet() if row["label"]} == first | second
    assert "Read 16 typed rows" in cli("fit", "t.csv", "--labels", "work.csv", "--topics", 4, "--out", "m").stderr
    assert mmjax.load("m").score(TEXTS, NAMES) > 0.95
    assert "one of the inputs" in cli("audit", "work.csv", "--out", "work.csv", code=2).stderr


def test_tags_go_round(cli):
    tags = [f"{name};{'sport' if theme < 2 else 'money'}" for name, theme in zip(NAMES, THEME, strict=True)]
    given = ["tennis;money", *tags[1:120], *["?"] * 120]
    pd.DataFrame({"text": TEXTS, "tags": given}).to_csv("t.csv", index=False)
    cli("audit", "t.csv", "--topics", 8, "--top", 6, "--out", "work.csv")
    assert [sheet()[0][name] for name in ("task", "input")] == ["check", "0"]
    assert set(sheet()[0]["suggested"].split(";")) == {"football", "sport"}
    rows = list(map(int, fill_in("tags", lambda row: tags[int(row)].replace(";", "; "))))
    found = mmjax.read("t.csv", "work.csv").tags
    assert [set(found[row]) for row in rows] == [set(tags[row].split(";")) for row in rows]
    assert sum(each is not None for each in found) == 126


def test_photographs_go_round_by_their_names(cli):
    generator, kinds = np.random.default_rng(0), list(made.SCENES.values())
    Path("in").mkdir()
    for number in range(12):
        made.scene(kinds[number % 3], generator)[0].save(f"in/{number}.jpg")
    options = "in", "--topics", made.TOPICS, "--codewords", 20, "--features", "none"
    cli("audit", *options, "--top", 6, "--out", "work.csv")
    typed = fill_in("label", lambda name: "abc"[int(Path(name).stem) % 3])
    corpus = mmjax.read("in", "work.csv", codewords=20, features="none")
    assert {name: label for name, label in zip(corpus.names, corpus.labels, strict=True) if label} == {
        name: "abc"[int(Path(name).stem) % 3] for name in typed
    }
