"""Files of seed words as people type and save them, and how their words meet a vocabulary."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax._io.seed_file import read_seed_words
from mmjax._training.seed_words import seed_matrix
from mmjax.estimators import MMLDAClassifier

CATS = {"big cats": ["lion", "snow leopard"], "7": ["seven"]}
TEXTS = ["the oil price rose", "a credit card fee", "the card was lost", "credit for the oil", "今天很好吃"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("big cats: lion, snow leopard\n7: seven\n", CATS),
        ("big cats:lion,snow leopard\r\n7:seven,,\r\n", CATS),
        ("big cats : lion; snow leopard # and no tiger\n\n# 8: eight\n7：seven", CATS),
        ('big cats: lion "snow leopard"\n7: seven', CATS),
        ('"big cats: lion, snow leopard"\n7: seven', CATS),
        ("big cats:\tlion\tsnow leopard\n7:\tseven\t\n", CATS),
        ('class: words\nbig cats: lion\n7: seven\nbig cats: "snow leopard",\n', CATS),
        ("# Ours\nClass,Words\nbig\xa0cats,lion,snow leopard\n7,seven", CATS),
        ('\ufefflabel\tkeywords\nbig cats\t"lion, snow leopard"\n7\tseven', CATS),
        ("word,class\nlion,big cats\nsnow leopard,big cats\nseven,7", CATS),
        ("big cats,lion\nbig cats,snow leopard\n7,seven", CATS),
        ("7,seven\nbig cats,lion,snow leopard", CATS),
        ("sport hockey puck\ncode c# c++", {"sport": ["hockey", "puck"], "code": ["c#", "c++"]}),
        ("Food, drink: pizza, beer\nTravel: hotel", {"Food, drink": ["pizza", "beer"], "Travel": ["hotel"]}),
        ("rec:autos: car, van\n1: one", {"rec:autos": ["car", "van"], "1": ["one"]}),
        ("体育：足球，篮球\n财经：股票、银行", {"体育": ["足球", "篮球"], "财经": ["股票", "银行"]}),
    ],
)
def test_a_file_gives_the_classes_as_written(write, text, expected):
    assert read_seed_words(write("seeds.txt", text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "billing,delivery,login\ninvoice,parcel,password\nrefund,courier,locked",
        "billing\tdelivery\ninvoice\tparcel\nrefund\t",
        "billing,delivery,login\ninvoice,parcel,password\nrefund,,locked\nfee,,\n",
        "invoice,billing\nrefund,billing\nparcel,delivery",
        "class,word,weight\nbilling,invoice,2\nbilling,refund,1",
        "billing: invoice\ndelivery, parcel",
        "billing:\n  - invoice\n  - refund",
        "billing: [invoice, refund]",
        "- billing: invoice",
        '{"billing": ["invoice"], "login": ["password"]}',
        "billing = invoice refund",
        "billing - invoice, refund\nlogin - password, locked, reset",
        "billing -> invoice",
        "billing: invoice #refund",
        "billing: invoice, login: password",
        ": invoice",
        "billing",
        "# nothing",
    ],
)
def test_any_other_form_is_refused_with_the_right_one(write, text):
    with pytest.raises(InputError, match="`sport: hockey, home run`"):
        read_seed_words(write("seeds.txt", text))


WORD = st.text("abcé好", min_size=1, max_size=5)
PHRASE = st.lists(WORD, min_size=1, max_size=2).map(" ".join)


@given(
    st.dictionaries(PHRASE, st.lists(PHRASE, min_size=2, max_size=4), min_size=1, max_size=4),
    st.sampled_from([":", ": ", " : ", ":\t"]),
    st.sampled_from([",", ", ", "; ", "\t"]),
    st.sampled_from(["\n", "\r\n", "\n\n", ",\n", " # why\n"]),
)
def test_the_documented_form_survives_any_spacing(write, seeds, colon, comma, end):
    text = "".join(f"{name}{colon}{comma.join(words)}{end}" for name, words in seeds.items())
    assert read_seed_words(write("seeds.txt", text)) == seeds


def seeded(words, **options):
    corpus = Corpus.from_texts(TEXTS, **options)
    matrix = seed_matrix(mmjax.LDA(2, seed_words={"a": words}), corpus)
    return {corpus.vocabulary[word] for word in np.flatnonzero(matrix)}


def test_a_phrase_matches_as_a_whole():
    assert seeded(["Credit card"], ngrams=2, stem_length=4) == {"credit card"}
    assert seeded(["credit card"], ngrams=1) == {"credit", "card"}
    assert seeded(["好吃"]) == {"好吃"}
    for ngrams in (1, 2):
        with pytest.warns(MmjaxWarning, match="lacks the seed words the oill, oil fee"):
            assert seeded(["the oill", "oil fee", "price"], ngrams=ngrams) == {"price"}
        with pytest.raises(InputError, match="none of the seed words of 'a': broadband fee, roaming fee"):
            seeded(["broadband fee", "roaming fee"], ngrams=ngrams)


def test_a_class_in_another_case_is_refused():
    labels, seeds = ["earn", "acq", None, None, None], {"Earn": ["oil"]}
    with pytest.raises(InputError, match="'Earn', and there is 'earn' too"):
        mmjax.fit(mmjax.MMLDA(seed_words=seeds), Corpus.from_texts(TEXTS, labels))
    with pytest.raises(InputError, match="'Earn', and there is 'earn' too"):
        MMLDAClassifier(seed_words=seeds).fit(pd.DataFrame({"oil": [1, 0, 2, 1, 1], "fee": 1}), labels)
