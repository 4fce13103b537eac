"""Several views of a document share its mix."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import mmjax
from mmjax import Corpus, InputError
from mmjax import models as m
from mmjax.inference import CoordinateAscent
from tests import made

pytestmark = pytest.mark.filterwarnings("ignore:Ignored")
MODEL = mmjax.MMLDA(made.TOPICS)


def captioned(size=60, seed=0):
    vectors, _, labels, tags = made.patches(size, seed)
    return Corpus.join(words=Corpus.from_texts(list(map(" ".join, tags)), labels), patches=Corpus.from_vectors(vectors))


TRAIN, TEST = captioned(), captioned(seed=1)


@pytest.fixture(scope="module")
def both():
    return mmjax.fit(MODEL, TRAIN)


def test_two_vocabularies_follow_a_transcription_with_one_mix():
    counts = {"one": made.counts()[0], "two": made.sparse_counts()[0]}
    corpus = Corpus.join(one=Corpus.from_counts(counts["one"]), two=Corpus.from_counts(counts["two"], layout="sparse"))
    model = mmjax.TopicModel(m.Dirichlet(4), {"one": m.Words(0.1, "none"), "two": m.Words(0.3, "none")})
    start = mmjax.fit(model, corpus, method=CoordinateAscent(iterations=2, inner_steps=1))
    after = mmjax.fit(model, corpus, method=CoordinateAscent(iterations=1, inner_steps=1), start=start)
    logs = {name: np.log(np.float64(start.params[f"{name}/beta_0"]).T) for name in counts}
    gamma = np.ones((90, 4))
    for step in range(30):
        phi = {name: special.softmax(special.digamma(gamma)[:, None] + logs[name], -1) for name in counts}
        gamma = 0.5 + sum(np.einsum("dw,dwk->dk", counts[name], phi[name]) for name in counts)
        for name, smoothing in () if step else (("one", 0.1), ("two", 0.3)):
            beta = np.einsum("dw,dwk->kw", counts[name], phi[name]) + smoothing * counts[name].any(0)
            np.testing.assert_allclose(after.view(name).topic_word, beta / beta.sum(1)[:, None], atol=1e-5)
    assert np.abs(start.variational_params(corpus)["gamma"] - gamma).mean() < 0.05


def test_a_missing_view_is_told_by_the_other(both):
    patches, tags = TEST.view("patches"), made.patches(seed=1)[3]
    assert both.chosen.keys() >= {"words/smoothing", "patches/concentration"}
    assert min(both.score(TEST), both.score(patches), both.score(TEST.view("words"))) > 0.9
    assert np.mean([set(a) == set(b) for a, b in zip(both.likely_words(patches, 2), tags, strict=True)]) > 0.8
    np.testing.assert_allclose(both.transform(patches), both.view("patches").transform(patches), atol=1e-6)
    np.testing.assert_allclose(both.transform(["a d"]), both.view("words").transform(["a d"]), atol=1e-6)
    assert np.abs(both.transform(patches) - both.transform(TEST)).max() > 0.01


def test_words_and_the_rest_sum_to_the_margin(both):
    for why in both.explain(TEST)[:10]:
        assert why.views.keys() == {"words", "patches"}
        assert sum(word.margin for word in why.words) == pytest.approx(why.views["words"], abs=1e-4)
        assert why.views["words"] + sum(why.remainder.values()) == pytest.approx(why.margin, abs=1e-4)


def test_a_joined_model_and_each_view_of_it_are_stored(both, tmp_path):
    for fitted, data in ((both, TEST), (both.view("words"), ["a d"])):
        fitted.save(tmp_path / "m")
        loaded = mmjax.load(tmp_path / "m", MODEL)
        np.testing.assert_array_equal(loaded.predict_proba(data), fitted.predict_proba(data))
        assert loaded.top_words(2) == both.top_words(2, view="words")
    assert both.score(both.sample(60, 16), both.predict(both.sample(60, 16))) == 1


def test_jit_vmap_and_sweeps_give_the_plain_fit(both):
    def scores(C, train):
        return mmjax.fit(MODEL.replace(C=C, calibrate=False), train).decision_function(TEST)

    found = jax.jit(jax.vmap(scores, (0, None)))(np.float32([both.chosen["C"], 1e-3]), TRAIN)
    np.testing.assert_allclose(found[0], both.decision_function(TEST), atol=0.05)
    assert np.abs(found[1] - found[0]).max() > 0.3
    swept = mmjax.sweep(MODEL, TRAIN, {"C": [both.chosen["C"]]}, validation=TEST, refit=False)
    assert swept.scores[0, 0] == pytest.approx(both.score(TEST))


def test_four_devices_equal_one():
    counts, labels = made.counts(600)
    corpus = Corpus.join(
        a=Corpus.from_counts(counts, labels), b=Corpus.from_counts(made.sparse_counts(600)[0], layout="sparse")
    )
    model = mmjax.MMLDA(made.TOPICS, calibrate=False)
    one, four = (mmjax.fit(model, corpus, iterations=3, devices=devices) for devices in ((), jax.devices()))
    for name in corpus.views:
        np.testing.assert_allclose(four.view(name).topic_word, one.view(name).topic_word, atol=1e-3)


@given(st.integers(0, 999), st.integers(1, 300), st.sampled_from(["dense", "sparse"]))
def test_joining_and_selecting_lose_nothing(seed, size, layout):
    generator = np.random.default_rng(seed)
    one, two = (generator.poisson(generator.exponential(1, (size, 1)) ** 2, (size, n)) for n in (7, 90))
    vectors = [generator.normal(size=(length, 3)).astype(np.float32) for length in generator.integers(1, 9, size)]
    parts = {"one": Corpus.from_counts(one, layout=layout), "two": Corpus.from_counts(two, layout="sparse")}
    rows = generator.integers(0, size, 5)
    joined = Corpus.join(**parts, vectors=Corpus.from_vectors(vectors))
    for corpus, kept in ((joined, np.arange(size)), (joined[rows], rows)):
        np.testing.assert_array_equal(corpus.view("one").counts.toarray(), one[kept])
        np.testing.assert_array_equal(corpus.view("two").counts.toarray(), two[kept])
        for bag, row in zip(corpus.view("vectors")._data.blocks.bags(), kept, strict=True):
            np.testing.assert_array_equal(bag.vectors, vectors[row])


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        (lambda: Corpus.join(a=made.corpus(), b=made.corpus(60)), r"\[60, 90\] documents"),
        (lambda: Corpus.join(a=made.corpus(), b=made.corpus()[::-1]), "different labels"),
        (lambda: Corpus.join(a=TRAIN), "corpus of one view"),
        (lambda: mmjax.fit(mmjax.TopicModel(None, {"words": m.Words()}), TRAIN), "a mapping with an emission for each"),
        (lambda: mmjax.fit(mmjax.TopicModel(None, {"words": m.Words(), "patches": m.Words()}), TRAIN), "view patches"),
        (lambda: mmjax.fit(MODEL, TRAIN, method="collapsed"), "one view of words"),
        (lambda: mmjax.fit_stream(MODEL, [TRAIN]), "one view"),
    ],
)
def test_what_does_not_go_together_is_refused(work, reason):
    with pytest.raises(InputError, match=reason):
        work()
