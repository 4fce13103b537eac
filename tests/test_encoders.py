"""Topics on the word vectors of a text encoder."""

import csv
import dataclasses
import json
import pickle
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import mmjax
from experiments.benchmarks.encoder import onnx_encoder
from mmjax import Corpus, InputError
from mmjax._data import vectors
from mmjax._io.language import bert
from mmjax._io.language.words import piece_spans
from mmjax._paths import cache_folder
from mmjax.estimators import LDATransformer, MMLDAClassifier
from tests import made

(TEXTS, LABELS), (NEW, TRUTH) = made.themed(), made.themed(20, 1)
MODEL = mmjax.MMLDA(made.TOPICS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return made.bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def spelt():
    return mmjax.fit(MODEL, Corpus.from_texts(TEXTS, LABELS, encoder=made.spelt))


def tokens(corpus):
    return [(bag.vectors, [corpus.vocabulary[word] for word in bag.words]) for bag in corpus._data.blocks.bags()]


def test_minilm_equals_its_onnx_export(minilm):
    texts = ["Unbelievably, my cheque hasn't arrived!", "ok", "naïve 好吃 " * 20]
    expected = [each[1:-1] for each in onnx_encoder()(texts)]
    for (found, _), theirs in zip(minilm(texts), expected, strict=True):
        np.testing.assert_allclose(found, theirs, atol=1e-4)
    found, words = tokens(Corpus.from_texts(texts, encoder="minilm"))[0]
    assert words == ["unbelievably", ",", "my", "cheque", "hasn't", "arrived", "!"]
    np.testing.assert_allclose(found[4], expected[0][-5:-2].mean(0), atol=2e-3)
    assert len(minilm.revision) == 40


@given(st.lists(st.text("abc dog,'é好\n\u0301\ud800", max_size=90), min_size=1, max_size=12))
def test_no_text_is_cut_or_sees_another(folder, texts):
    model = bert.load(str(folder), None)
    for text, (found, spans) in zip(texts, model(texts), strict=True):
        assert len(found) == len(spans) == len(model._ids(text.encode(errors="replace").decode()))
        assert {place for start, end in spans for place in range(start, end)} >= {
            i for i, c in enumerate(text) if c.isalpha()
        }
        np.testing.assert_allclose(found, model([text])[0][0], atol=1e-4)


def test_a_long_text_is_taken_in_windows(folder):
    (long, words), (first, _) = tokens(Corpus.from_texts(["dog van " * 20, "dog van " * 10], encoder=folder))
    assert words == ["dog", "van"] * 20
    np.testing.assert_allclose(long, np.r_[first, first], atol=2e-3)


def test_topics_are_read_by_their_words(spelt):
    assert spelt.score(NEW, TRUTH) == 1
    lda = mmjax.fit(mmjax.LDA(12), Corpus.from_texts(TEXTS, encoder=made.spelt))
    are_themes = [lda.top_words(1)[topic][0] in " ".join(made.WORDS_OF.values()).split() for topic in lda.topic_order()]
    assert (are_themes[0], are_themes[-1]) == (True, False)
    np.testing.assert_allclose(spelt.topic_word.sum(1), 1, rtol=1e-5)
    other = ["zebra " * 9 + text for text in NEW]
    has = np.array([[word in re.findall(r"\w+|\S", text.lower()) for word in spelt.top_words(2)[0]] for text in other])
    together = has.all(1).mean()
    expected = {0: -1, 1: 1}.get(together) or np.log(together / has.mean(0).prod()) / -np.log(together)
    assert spelt.coherence(other, 2)[0] == pytest.approx(expected)
    assert spelt.typical_documents(NEW).shape == (made.TOPICS, 3)
    (why,) = spelt.explain(["The cats, the cats zebra"])
    assert (why.prediction, why.words[0].word) == ("pets", "cats")
    assert sorted(word.word for word in why.words) == [",", "cats", "the", "zebra"]
    assert sum(word.margin for word in why.words) + sum(why.remainder.values()) == pytest.approx(why.margin, abs=1e-4)
    with pytest.warns(mmjax.MmjaxWarning, match="no known words"):
        np.testing.assert_allclose(spelt.transform(["", None]), 1 / made.TOPICS, rtol=1e-5)


def test_a_topic_that_repeats_another_comes_last(spelt):
    rows = [spelt.vocabulary.index(word) for word in ("cats", "cats", "the", "vans", "dogs", "cars")]
    topics = {"": np.eye(len(spelt.vocabulary))[rows]}
    result = dataclasses.replace(spelt._result.without_heads(), real_topics=topics)
    assert dataclasses.replace(spelt, _result=result).topic_order() == [0, 3, 4, 5, 1, 2]


@pytest.mark.parametrize("model", [mmjax.MMLDATags, mmjax.MedLDARegression, mmjax.LDA])
def test_tags_numbers_and_no_labels(model):
    def corpus(texts, labels):
        return Corpus.from_texts(
            texts, tags=[[each] for each in labels], targets=[len(each) for each in labels], encoder=made.spelt
        )

    fitted = mmjax.fit(model(made.TOPICS), corpus(TEXTS, LABELS))
    assert model is mmjax.LDA or fitted.score(corpus(NEW, TRUTH)) > 0.9
    assert {"the", ","} & {word for words in fitted.top_words(3) for word in words}
    assert not fitted.object_names


def test_a_function_is_given_again_after_loading(spelt, tmp_path):
    spelt.save(tmp_path / "m")
    assert mmjax.load(tmp_path / "m").top_words() == spelt.top_words()
    with pytest.raises(InputError, match="Give the function spelt"):
        mmjax.load(tmp_path / "m").predict(NEW)
    np.testing.assert_array_equal(mmjax.load(tmp_path / "m", encoder=made.spelt).transform(NEW), spelt.transform(NEW))
    test = Corpus.from_texts(NEW, encoder=made.spelt)
    np.testing.assert_allclose(jax.jit(spelt.decision_function)(test), spelt.decision_function(NEW), atol=1e-4)
    assert spelt.score(Corpus.from_texts(NEW, TRUTH)) == 1


def test_vectors_past_memory_are_streamed(monkeypatch):
    for module in ("_data.vectors", "_training.fit", "_io.language.encoder"):
        monkeypatch.setattr(f"mmjax.{module}.most_bytes", lambda: 30_000)
    corpus = Corpus.from_texts(TEXTS, LABELS, encoder=made.spelt)
    assert isinstance(corpus._data.blocks, vectors.VectorBlocks)
    assert corpus._data.blocks.bytes_on_disk()
    fitted = mmjax.fit(MODEL, corpus)
    assert fitted.score(NEW, TRUTH) == 1
    assert "the" in fitted.vocabulary


def test_many_texts_are_cached_and_a_few_leave_no_trace(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MMJAX_CACHE", str(tmp_path))
    Corpus.from_texts(NEW, encoder=folder)
    assert not cache_folder("features").exists()
    first = Corpus.from_texts(TEXTS, encoder=folder)._data.blocks.vectors
    with monkeypatch.context() as patch:
        patch.setattr(bert.Bert, "__call__", None)
        np.testing.assert_array_equal(Corpus.from_texts(TEXTS, encoder=folder)._data.blocks.vectors, first)
    (path,) = cache_folder("features").iterdir()
    assert path.parent.stat().st_mode & 0o777 == 0o700
    path.write_bytes(b"damaged" * 999)
    np.testing.assert_allclose(Corpus.from_texts(TEXTS, encoder=folder)._data.blocks.vectors, first, atol=2e-3)


def test_what_is_refused(folder, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    for options, message in (
        ({"encoder": made.bert(tmp_path / "other", model_type="mpnet")}, "model_type 'mpnet'"),
        ({"encoder": made.bert(tmp_path / "deep", num_hidden_layers=3)}, "does not hold a BERT's weights"),
        ({"encoder": tmp_path}, "holds no config.json"),
        ({"encoder": "nobody/nothing"}, "did not give a text encoder.*no network.*--encoder"),
        ({"encoder": 3}, "encoder is 3"),
        ({"encoder": folder, "ngrams": 2}, "ngrams would change nothing"),
        ({"encoder": lambda texts: []}, "0 results"),
        ({"encoder": lambda texts: np.ones((len(texts), 8))}, "a pair of its vectors and their spans"),
        ({"encoder": lambda texts: [([[1.0]], [(0, 999)])] * len(texts)}, "the start and the end"),
        ({"encoder": lambda texts: [([[np.nan]], [(0, 1)])] * len(texts)}, "not finite"),
    ):
        with pytest.raises(InputError, match=message):
            Corpus.from_texts(NEW, **options)


def test_the_estimators_take_texts():
    classifier = clone(MMLDAClassifier(made.TOPICS, encoder=made.spelt, random_state=0)).fit(TEXTS, LABELS)
    again = pickle.loads(pickle.dumps(classifier))
    assert again.predict(np.array(NEW)[:, None]).tolist() == TRUTH
    np.testing.assert_allclose(again.predict_proba(NEW), classifier.predict_proba(NEW))
    assert LDATransformer(made.TOPICS, encoder=made.spelt).fit_transform(TEXTS).shape == (len(TEXTS), made.TOPICS)
    with pytest.raises(InputError, match="partial_fit takes counts"):
        classifier.partial_fit(TEXTS, LABELS)


def test_the_commands(cli, folder):
    for name, rows in (
        ("train.csv", zip(TEXTS, LABELS, strict=True)),
        ("test.csv", zip(NEW, TRUTH[::-1], strict=True)),
    ):
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *rows])
    shutil.copytree(folder, "bert")
    assert (
        "--encoder"
        not in cli("fit", "train.csv", "--encoder", "bert", "--topics", made.TOPICS, "--baseline", "--out", "m").stderr
    )
    assert json.loads(cli("evaluate", "m", "test.csv", "--json").stdout)["accuracy"] < 0.3
    assert "npmi" in cli("topics", "m", "--data", "test.csv", "--plot", "words.png").stdout
    assert "topic" in next(csv.DictReader(cli("explain", "m", "test.csv").stdout.splitlines()))["words_for"]
    cli("report", "m", "test.csv", "--out", "report.html")
    assert "<mark" in Path("report.html").read_text("utf-8")
    expected = cli("predict", "m", "test.csv", "--proba").stdout
    Path("bert").rename("moved")
    assert cli("predict", "m", "test.csv", "--proba", "--encoder", "moved").stdout == expected
    assert (
        "not those that training used"
        in cli("predict", "m", "test.csv", "--encoder", made.bert(Path("new"), 1), code=2).stderr
    )
    assert "--encoder minilm" in cli("fit", "train.csv", "--topics", made.TOPICS, "--out", "plain").stderr
    assert "Training had no encoder" in cli("predict", "plain", "test.csv", "--encoder", "moved", code=2).stderr


@pytest.mark.parametrize(
    ("chunk", "pieces", "expected"),
    [
        ("今日はとても良い天気ですね", "▁今日は とても 良い 天気 ですね", "今日は とても 良い 天気 ですね"),
        ("ส่งเร็วมาก", "▁ ส่ง เร็ว มาก", "ส ส่ง เร็ว มาก"),
        ("今日は天気です", "[UNK] 日 は 天 [UNK] て ##す", "今 日 は 天 気 で す"),
        ("Naïve𒀀x", "▁Na ï ve <unk> x", "Na ï ve 𒀀 x"),
        ("Straße,ﬁn好吃", "straße , fin [UNK] [UNK]", "Straße , ﬁn 好 吃"),
    ],
)
def test_each_piece_gets_its_own_characters(chunk, pieces, expected):
    assert [chunk[slice(*span)] for span in piece_spans(chunk, pieces.split())] == expected.split()


def test_the_window_is_the_stored_one_or_the_tokenisers(tmp_path):
    full, bare = made.bert(tmp_path / "full"), made.bert(tmp_path / "bare")
    (full / "tokenizer_config.json").write_text(json.dumps({"model_max_length": 12}))
    trained = Corpus.from_texts(["dog van " * 10], encoder=full)
    ((long, _),), ((short, _),) = tokens(trained), tokens(Corpus.from_texts(["dog van " * 5], encoder=bare))
    np.testing.assert_allclose(long, np.r_[short, short], atol=2e-3)
    moved = trained._origin.encoder.with_weights(bare)
    np.testing.assert_array_equal(moved._run(["dog van " * 10])[0].vectors, long)


def test_do_lower_case_is_honoured(tmp_path):
    for name, lowers in (("cased", False), ("lowered", True)):
        folder = made.bert(tmp_path / name)
        cased = json.loads((folder / "tokenizer.json").read_text()) | {"normalizer": None}
        (folder / "tokenizer.json").write_text(json.dumps(cased))
        (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 24, "do_lower_case": lowers}))
        (upper, _), (lower, _) = tokens(Corpus.from_texts(["DOG", "dog"], encoder=folder))
        assert np.allclose(upper, lower, atol=2e-3) == lowers


@pytest.mark.parametrize("is_needed", [True, False])
def test_offline_a_file_that_is_not_cached_is_an_error_that_says_so(monkeypatch, tmp_path, is_needed):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"not in the Hugging Face cache.*offline"):
        bert._ENCODERS.file(bert.MINILM, "sentence_bert_config.json", is_needed=is_needed)
