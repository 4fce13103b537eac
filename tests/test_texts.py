"""Tokens in any script, corpora of strings, and reading a model of text."""

import csv
import io
import json
from pathlib import Path

import equinox as eqx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax import Corpus, InputError
from mmjax._data.tokeniser import Tokeniser
from tests import made

pytestmark = pytest.mark.filterwarnings("ignore:Ignored|.* no known words")
TEXTS, LABELS = made.texts()
NEW, NEW_LABELS = made.texts(seed=1)


@pytest.fixture(scope="module")
def reader():
    return mmjax.fit(mmjax.MMLDA(made.TOPICS), Corpus.from_texts(TEXTS, LABELS))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("यह किताब बहुत अच्छी है।", "यह किताब बहुत अच्छी है"),
        ("আমি ভাত খাই", "আমি ভাত খাই"),
        ("நான் புத்தகம் படிக்கிறேன்", "நான் புத்தகம் படிக்கிறேன்"),
        ("İstanbul İZMİR", "istanbul izmir"),
        ("می\u200cخواهم كِتَاب", "می\u200cخواهم كِتَاب"),
        ("米饭好吃，ok", "ok 米 饭 好 吃 , 米饭 饭好 好吃 吃,"),
        ("ラーメン", "ラ ー メ ン ラー ーメ メン"),
        ("กินดี", "กิ น ดี กิน นดี"),
        ("C++, c# and R; #tag a+b", "c++ c# and r tag a b"),
        ("Don’t 'quote' Cafe\u0301 Stra\xadße ＡＢ 👍!", "don't quote café straße ab 👍 !"),
    ],
)
def test_tokens_of_every_script(text, tokens):
    assert Tokeniser()(text) == tokens.split()


def test_characters_come_in_runs_one_longer_than_words_do():
    words, edges = ["very", "good", "very good"], ["‹好", "快›", "‹好吃", "。快›"]
    characters = ["好", "吃", "。", "快", "好吃", "吃。", "。快", "好吃。", "吃。快"]
    assert Tokeniser(2)("好吃。快 very good") == words + characters + edges


@given(st.text(), st.text())
def test_a_space_parts_tokens_and_no_token_has_one(first, second):
    apart = [Tokeniser()(text) for text in (first, second)]
    assert sorted(Tokeniser()(f"{first} \n{second}")) == sorted(apart[0] + apart[1])
    assert all(token.split() == [token] for token in apart[0])


def test_short_texts_get_pairs_and_shared_stems_and_long_ones_no_pairs():
    short = ["not good", "good arrival", "it arrived", "quite not good"] * 25
    assert set(Corpus.from_texts(short).vocabulary) >= {"not", "not good", "arri…"}
    assert {"good…", "quit…"} & set(Corpus.from_texts(short).vocabulary) == set()
    assert not any(" " in token for token in Corpus.from_texts([f"{text} " * 30 for text in short]).vocabulary)
    assert Corpus.from_texts(short[:2]).vocabulary == ("arrival", "good", "not")


def test_negation_changes_the_answer():
    texts = [f"{start}{word}" for start in ("", "not ") for word in ("good", "bad")] * 30
    fitted = mmjax.fit(mmjax.MMLDA(4), Corpus.from_texts(texts, ["yes", "no", "no", "yes"] * 30))
    assert fitted.predict(texts[:4]).tolist() == ["yes", "no", "no", "yes"]


def test_options_choose_the_tokens(tmp_path):
    texts = ["Der Hund und die Katze", "Der Hund bellt", "Der Hund und der Ball"]

    def tokens(**options):
        return set(Corpus.from_texts(texts, **options).vocabulary)

    assert tokens(stop_words="de") == {"hund", "katze", "bellt", "ball"}
    assert tokens(stop_words=["DER", "hund"], ngrams=2, min_df=1) >= {"und die", "und ball"}
    assert tokens(min_df=2) == tokens(min_df=0.5) == {"der", "hund", "und"}
    assert tokens(min_df=2, max_df=0.9) == {"und"}
    (tmp_path / "texts").write_text("\n".join(texts))
    (tmp_path / "stop").write_text("der\r\nund, \r\ndie\r\n", "utf-16")
    assert set(mmjax.read(tmp_path / "texts", format="lines", stop_words=tmp_path / "stop").vocabulary) == tokens(
        stop_words="de"
    )


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: Corpus.from_texts("one text"), "flat sequence"),
        (lambda: Corpus.from_texts(["a", 3]), "Text 1 is 3"),
        (lambda: Corpus.from_texts([]), "no texts"),
        (lambda: Corpus.from_texts(["..."]), "No word of the texts is left"),
        (lambda: Corpus.from_texts(["a"], ["x", "y"]), "2 labels for 1 documents"),
        (lambda: Corpus.from_texts(["a"], stop_words="klingon"), "no stop list for 'klingon'"),
        (lambda: Corpus.from_texts(["a"], ngrams=99), "from 1 to 5"),
        (lambda: Corpus.from_texts(["a"], min_df=1.5), "min_df is 1.5"),
        (lambda: mmjax.read("a.csv", like=made.corpus(), ngrams=2), "ngrams would change nothing"),
    ],
)
def test_bad_texts_and_options_are_refused(work, message):
    with pytest.raises(InputError, match=message):
        work()


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, lambda texts: np.array(texts, object)])
def test_any_sequence_of_strings(reader, kind):
    np.testing.assert_array_equal(reader.predict(kind(NEW)), reader.predict(Corpus.from_texts(kind(NEW), ngrams=3)))
    assert reader.score(kind(NEW), NEW_LABELS) == reader.score(Corpus.from_texts(NEW, NEW_LABELS)) > 0.9


def test_one_text_a_missing_text_and_a_mistyped_path(reader, fitted):
    assert reader.predict(NEW[1]).tolist() == reader.predict(NEW)[1:2].tolist()
    np.testing.assert_allclose(reader.transform([None, NEW[0], float("nan")])[[0, 2]], 1 / made.TOPICS, rtol=1e-5)
    with pytest.raises(InputError, match="may be a text or a path"):
        reader.predict("tets.csv")
    with pytest.raises(InputError, match="trained on counts"):
        fitted.predict(NEW)


def test_a_model_trains_on_bare_strings_and_on_a_stream_of_them():
    assert set(mmjax.fit(mmjax.LDA(made.TOPICS), TEXTS, iterations=1).vocabulary) >= {"the", "cat1"}
    order = np.argsort(LABELS)
    parts = [Corpus.from_texts(np.array(TEXTS)[rows], LABELS[rows]) for rows in np.split(order, 3)]
    assert mmjax.fit_stream(mmjax.MMLDA(made.TOPICS), parts, epochs=2).score(NEW, NEW_LABELS) > 0.9


def test_a_stored_model_keeps_its_tokeniser(tmp_path):
    first = mmjax.load(Path(__file__).parent / "fixtures" / "v1" / "texts.mmjax")
    first.save(tmp_path / "again")
    # The first tokeniser splits at an apostrophe, and today's does not.
    for model in (first, mmjax.load(tmp_path / "again")):
        np.testing.assert_array_equal(model.transform(["cats'purr"]), model.transform(["cats purr"]))


def test_distinctive_words_leave_out_what_every_topic_has(reader):
    assert all("the" in words for words in reader.top_words(3))
    shown = reader.top_words(5, "distinctive")
    assert not any(word.endswith("…") for words in shown for word in words)
    assert sum("the" in words for words in shown) <= 2
    typical = reader.typical_documents(NEW, 2)
    for label, topic in enumerate(reader.topic_weights().argmax(1)):
        assert sum(made.THEMES[label] in word for word in shown[topic]) >= 4
        assert NEW_LABELS[typical[topic]].tolist() == [label, label]


@pytest.mark.parametrize(
    ("model", "features"),
    [(mmjax.MMLDA, "none"), (mmjax.MMLDA, "words"), (mmjax.MMLDATags, "none"), (mmjax.MedLDARegression, "words")],
)
def test_words_and_the_remainder_sum_to_the_margin(model, features):
    corpus = Corpus.from_texts(TEXTS, **made.responses(LABELS))
    fitted = mmjax.fit(model(made.TOPICS, features=features), corpus)
    for why in fitted.explain([*NEW[:20], "", "unheard"]):
        assert sum(word.margin for word in why.words) + sum(why.remainder.values()) == pytest.approx(
            why.margin, abs=1e-4
        )
        assert set(why.remainder) == {"intercept", "absent topics", *["absent words"] * (features == "words")}
        assert all(why.topics[topic] > 0 for topic in why.main_topics(made.TOPICS))
    assert (why.words, why.main_topics()) == ((), [])


def test_a_topics_term_is_shared_by_weight_times_phi(reader):
    text = "cat1 cat1 cat1 cat2 cat3 the car2"
    (why,), corpus = reader.explain([text]), reader._corpus([text])
    ids, counts = corpus.counts.indices, corpus.counts.data
    frequencies = (Corpus.from_texts(TEXTS).counts > 0).sum(0)[ids]
    weights = np.sqrt(counts) * (1 + np.log((1 + len(TEXTS)) / (1 + frequencies)))
    # The head decides from the first step, in which the document's mix is still even.
    beta = reader.params["beta_0"].T[ids]
    phi = beta / beta.sum(1, keepdims=True)
    mass = (weights[:, None] * phi)[:, why._is_evidence]
    expected = dict.fromkeys(text.split(), 0.0)
    for token, part in zip(
        np.array(reader.vocabulary)[ids], (mass / mass.sum(0)) @ why.topics[why._is_evidence], strict=True
    ):
        for word in token.split():
            expected[word] += part / len(token.split())
    assert {word.word: word.margin for word in why.words} == pytest.approx(expected, abs=1e-4)
    assert why.prediction == 0
    assert {word.word for word in why.words_for(3)} == {"cat1", "cat2", "cat3"}
    assert why.words_for(1)[0].topic in why.main_topics()
    assert all(reader.topic_weights()[0, k] > reader.topic_weights()[why.rival, k] for k in why.main_topics())


def test_names_are_checked_and_saved(reader, tmp_path):
    reader.with_names({0: "<b>pets"}, ["cats", "cars", "oaks"]).with_names({"2": "=roads"}, {1: None}).save(
        tmp_path / "m"
    )
    named = mmjax.load(tmp_path / "m")
    assert named.topic_names == ("<b>pets", None, "=roads", None, None, None)
    assert named.class_names == ("cats", None, "oaks")
    assert named.score(NEW, NEW_LABELS) == reader.score(NEW, NEW_LABELS)
    for names, message in (({"topics": {6: "x"}}, "none of the model's topics"), ({"classes": ["a"]}, "has 3 classes")):
        with pytest.raises(InputError, match=message):
            reader.with_names(**names)


def test_the_commands_read_a_model_of_text(cli):
    for name, rows in (
        ("train.csv", zip(TEXTS, LABELS, strict=True)),
        ("new.csv", zip(["=cat1 cat2", *NEW[1:]], NEW_LABELS, strict=True)),
    ):
        Path(name).write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    fit = cli("fit", "train.csv", "--topics", made.TOPICS, "--stop-words", "en", "--max-df", "0.9", "--out", "m")
    assert "weighting tfidf" in fit.stderr
    assert "the" not in mmjax.load("m").vocabulary
    cli("name", "m", "--topic", "0=<i>first", "--class", "0=pets")
    topics = json.loads(cli("topics", "m", "--data", "new.csv", "--json").stdout)
    assert topics[0]["name"] == "<i>first"
    assert [row["words"] for row in topics] == mmjax.load("m").top_words(10, "distinctive")
    assert {text for row in topics for text in row["typical"]} <= {"=cat1 cat2", *NEW}
    assert [
        row["words"] for row in json.loads(cli("topics", "m", "--ranking", "plain", "--json").stdout)
    ] == mmjax.load("m").top_words()
    first = next(csv.DictReader(io.StringIO(cli("explain", "m", "new.csv").stdout)))
    assert (first["text"], first["truth"], first["prediction_name"]) == ("'=cat1 cat2", "0", "pets")
    assert "cat1 (+" in first["words_for"]
    for row in json.loads(cli("explain", "m", "new.csv", "--words", 2, "--json").stdout):
        parts = [word["margin"] for word in row["words_for"] + row["words_against"]]
        assert sum(parts) + sum(row["remainder"].values()) == pytest.approx(row["margin"], abs=1e-4)
    assert next(csv.DictReader(io.StringIO(cli("predict", "m", "new.csv").stdout)))["label_name"] == "pets"
    cli("report", "m", "new.csv", "--out", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert "Topic 0: &lt;i&gt;first" in page
    assert f"<q>{topics[1]['typical'][0][:100]}" in page
    Path("c.svm").write_text("1 1:1\n2 2:1\n")
    assert "ngrams would change nothing" in cli("fit", "c.svm", "--ngrams", 2, "--out", "m", code=2).stderr


def test_a_topic_that_is_all_smoothing_has_no_distinctive_words(reader):
    beta = np.array(reader.params["beta_0"])
    beta[2] = 1 / beta.shape[1]
    flat = eqx.tree_at(lambda fitted: fitted._result.params["beta_0"], reader, beta)
    assert flat.top_words(5, "distinctive")[2] == []
    assert len(flat.top_words(5)[2]) == 5


@pytest.mark.filterwarnings("ignore:Ignored")
def test_evidence_is_by_word_and_no_list_repeats_one():
    texts = [f"{a} {b} number{i}" for i in range(30) for a in ("my cheque is", "cheques are") for b in ("late", "lost")]
    fitted = mmjax.fit(mmjax.MMLDA(4), mmjax.Corpus.from_texts(texts, ["late" in text for text in texts]))
    assert {"cheq…", "cheque is"} <= set(fitted.vocabulary)
    (why,) = fitted.explain(["My cheque is late, chequebook"])
    assert sorted(word.word for word in why.words) == ["cheque", "chequebook", "is", "late", "my"]
    # The topics also tell "is" from "are", so "is" shares the credit.
    assert "late" in [word.word for word in why.words_for(2)]
    assert sum(word.margin for word in why.words) + sum(why.remainder.values()) == pytest.approx(why.margin, abs=1e-4)
    np.testing.assert_allclose(why.mix, fitted.transform(["My cheque is late, chequebook"])[0])
    for tokens in fitted.top_words(3) + fitted.top_words(3, "distinctive"):
        words = " ".join(tokens).split()
        assert len(set(words)) == len(words)
        assert "cheq…" not in words or not {"cheque", "cheques"} & set(words)


def test_an_elided_article_is_a_word_of_its_own():
    text = "L’eau d'Évian, jusqu'à aujourd'hui; dell'arte; it's o'clock, м'ясо"
    expected = ["l", "eau", "d", "évian", "jusqu", "à", "aujourd'hui", "dell", "arte", "it's", "o'clock", "м'ясо"]
    assert Tokeniser()(text) == [token for token, _ in Tokeniser().with_spans(text)] == expected
    assert mmjax.Corpus.from_texts(["l'eau et l'oiseau"], stop_words="fr").vocabulary == ("eau", "oiseau")


def test_stop_words_pass_through_the_tokeniser(write):
    table = write("t.csv", "text\nSend the e-mail in Oct. from New York\nnew mail\n")
    corpus = mmjax.read(table, stop_words=write("stop.txt", "Oct.\ne-mail\nNew York\nthe\n"))
    words = [[corpus.vocabulary[word] for word in row.nonzero()[0]] for row in corpus.counts.toarray()]
    assert words == [["from", "in", "send"], ["mail"]]
    english = mmjax.Corpus.from_texts(["It's Anna's, isn't it? We can't say"], stop_words="en")
    assert english.vocabulary == ("?", "anna's", "say")
