"""Topics on vectors, the places that heads see, and topics that tags name."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import optimize, stats

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax import models as m
from mmjax._data.recoding import with_truth
from mmjax._io.vision.upsampling import best_along_edges, best_at_size
from mmjax.inference._heads import solving
from mmjax.models._tokens import Tokens
from mmjax.models._von_mises_fisher import VonMisesFisher
from tests import loop, made

TRAIN, TEST = made.vectors(), made.vectors(seed=1)
GRID = np.indices((4, 4)).reshape(2, -1).T


@pytest.fixture(scope="module")
def classifier():
    return mmjax.fit(mmjax.MMLDA(made.TOPICS), TRAIN)


@pytest.mark.parametrize(("dimensions", "concentration"), [(2, 0.5), (3, 10.0), (384, 10.0), (16, 2000.0)])
def test_the_distribution_is_scipys(dimensions, concentration):
    direction = np.eye(dimensions)[0]
    ours, theirs = (
        VonMisesFisher(jnp.array(direction), concentration),
        stats.vonmises_fisher(direction, concentration, 0),
    )
    expected, drawn = theirs.rvs(2000), np.asarray(ours.sample(jax.random.key(0), (2000,)))
    np.testing.assert_allclose(ours.log_prob(expected), theirs.logpdf(expected), atol=2e-3)
    np.testing.assert_allclose(np.linalg.norm(drawn, axis=1), 1, rtol=1e-4)
    assert min(stats.ks_2samp(drawn[:, axis], expected[:, axis]).pvalue for axis in (0, 1)) > 0.01


@given(st.lists(st.integers(0, 600), min_size=1, max_size=12).filter(any), st.sampled_from(["i1", "f2", "f4"]))
def test_packing_loses_nothing_and_keeps_small_types(sizes, kind):
    generator = np.random.default_rng(0)
    bags = [generator.integers(-9, 9, (size, 3)).astype(kind) for size in sizes]
    corpus, rows = Corpus.from_vectors(bags), generator.permutation(len(sizes))
    for row, bag in zip(rows, corpus[rows]._data.blocks.bags(), strict=True):
        np.testing.assert_array_equal(bag.vectors, bags[row], strict=True)


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        ([np.ones((2, 3)), np.ones((2, 4))], {}, "Document 1 has vectors of the shape"),
        (np.ones((2, 3)), {}, "tokens × dimensions"),
        ([], {}, "tokens × dimensions"),
        ([np.full((2, 3), np.nan)], {}, "not finite"),
        ([np.ones((2, 3))], {"positions": [np.ones((3, 2))]}, "2 tokens, and positions"),
        ([np.ones((2, 3))], {"objects": [["a"]]}, "1 objects for 2 tokens"),
        ([np.ones((1, 9000))], {}, "above the limit"),
    ],
)
def test_bad_vectors_are_refused(vectors, options, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_vectors(vectors, **options)


def test_what_does_not_suit_vectors_is_refused(classifier, fitted):
    for call, message in (
        (lambda: mmjax.fit(mmjax.MMLDA(smoothing=0.2), TRAIN), "are for words"),
        (lambda: mmjax.fit(mmjax.MMLDA(concentration=5), made.corpus()), "are for vectors"),
        (lambda: mmjax.fit(mmjax.MMLDA(places="bands"), made.corpus()), "no positions"),
        (lambda: classifier.predict(made.vectors(positions=None)), "no positions"),
        (lambda: classifier.predict(Corpus.from_vectors([np.ones((2, 3))])), "sizes"),
        (lambda: fitted.predict(TRAIN), "holds vectors"),
        (classifier.top_words, "needs words"),
    ):
        with pytest.raises(InputError, match=message):
            call()


class Embedded(m.Vectors):
    def model(self, topics, z, tokens):
        numpyro.sample("vectors", dist.Normal(topics[z], 0.2).to_event(1), obs=tokens.observed)


@pytest.mark.parametrize("emission", [m.Vectors(30.0, centre=False), Embedded(centre=False)], ids=["ours", "own"])
def test_planted_directions_are_recovered(emission):
    fits = [mmjax.fit(mmjax.TopicModel(m.Dirichlet(5), emission), TRAIN, seed, iterations=20) for seed in range(8)]
    cosines = made.planted_directions()[:5] @ max(fits, key=lambda fit: fit.history.bound[-1]).topic_word.T
    assert cosines[optimize.linear_sum_assignment(-cosines)].min() > 0.99


def test_a_documents_answer_is_its_own_and_survives_a_file(classifier, tmp_path):
    assert classifier.score(TEST) == 1
    assert classifier.model.places == "cells+peaks"
    classifier.save(tmp_path / "m")
    values = made.patches(seed=1)[0]
    with pytest.warns(MmjaxWarning, match="1 of the documents have no"):
        found = mmjax.load(tmp_path / "m").decision_function(
            Corpus.from_vectors([values[0][:3], [], values[7]], positions=[GRID[:3], [], 16 * GRID + 8])
        )
    assert np.isfinite(found).all()
    np.testing.assert_allclose(found[2], classifier.decision_function(TEST)[7], atol=1e-4)
    drawn = classifier.sample(50, 40)._data.blocks
    directions = np.asarray(drawn.centred(classifier._result.preparation.main.centre).directions())[drawn.counts > 0]
    assert (directions @ classifier.topic_word.T).max(1).mean() > 0.4


def test_the_tilt_vmap_and_shards(classifier):
    taus = jnp.array([0.0, classifier.tau])
    topics = jax.vmap(lambda tau: mmjax.fit(mmjax.MMLDA(made.TOPICS, tau=tau), TRAIN).topic_word)(taus)
    np.testing.assert_allclose(topics[1], classifier.topic_word, atol=1e-3)
    assert np.abs(topics[0] - topics[1]).max() > 3e-3
    sharded = mmjax.fit(mmjax.MMLDA(made.TOPICS), TRAIN, devices=jax.devices()[:2])
    np.testing.assert_allclose(sharded.topic_word, classifier.topic_word, atol=1e-3)


def test_vectors_past_the_memory_lie_in_a_file_and_come_in_batches(monkeypatch):
    for module in ("_data.vectors", "_training.fit"):
        monkeypatch.setattr(f"mmjax.{module}.most_bytes", lambda: 100_000)
    corpus = made.vectors(180)
    assert isinstance(corpus._data.blocks.vectors, np.memmap)
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus)
    assert len(fitted.history.bound) == 12
    assert fitted.score(TEST) > 0.95


def test_places_tell_what_the_whole_mix_cannot_and_explanations_say_where():
    def upside_down(seed):
        values, labels = made.patches(seed=seed)[0], np.arange(60) % 2
        return Corpus.from_vectors(np.where(labels[:, None, None], values[:, ::-1], values), labels, positions=GRID)

    train, test = upside_down(0), upside_down(1)
    fitted = mmjax.fit(mmjax.MMLDA(made.TOPICS, places="bands"), train)
    assert fitted.score(test) > 0.95
    assert mmjax.fit(mmjax.MMLDA(made.TOPICS, places="none"), train).score(test) < 0.7
    for why in fitted.explain(test[:6]):
        assert sum(why.blocks.values()) == pytest.approx(why.margin, abs=1e-4)
        assert why.topics.sum() == pytest.approx(why.blocks["topics"], abs=1e-4)
        assert why.where(why.main_topics()[0]) in ("top", "bottom")


@pytest.mark.parametrize("background", [False, True])
def test_planted_regions_are_found_from_tags_alone(background, tmp_path):
    values, _, _, tags = made.patches(background=background)
    fitted = mmjax.fit(mmjax.MMLDATags(10), Corpus.from_vectors(values, tags=tags))
    assert fitted.topic_names == (*"abcde", *[None] * 5)
    fitted.save(tmp_path / "m")
    new, objects = made.patches(seed=1, background=background)[:2]
    expected = np.array([*"abcde", "background"])[objects]
    assert (np.array(mmjax.load(tmp_path / "m").annotate(Corpus.from_vectors(new))) == expected).mean() > 0.97


def test_masks_on_some_pictures_tell_apart_tags_that_always_stand_together():
    values, objects, _, _ = made.patches(180)
    together = (objects == 0).any(1) & (objects == 3).any(1) | ~np.isin(objects, (0, 3)).any(1)
    values, names = values[together][:60], np.array(list("abcde"))[objects[together][:60]]
    tags, test = [sorted(set(row)) for row in names], Corpus.from_vectors(values, objects=names)
    some = [row if index % 4 == 0 else None for index, row in enumerate(names)]
    alone, masked = (
        mmjax.fit(mmjax.MMLDATags(10), Corpus.from_vectors(values, tags=tags, objects=given)).evaluate(test)
        for given in (None, some)
    )
    assert alone["object_accuracy"] < 0.9 < 0.98 < masked["object_accuracy"]


def test_sky_that_always_comes_with_a_thing_is_background_by_its_place():
    generator, side = np.random.default_rng(0), 16
    centres, grid = generator.normal(size=(12, 32)), np.indices((side, side)).reshape(2, -1).T
    is_thing, tag = (np.abs(grid - 7.5) < 4).all(1), np.arange(90) % 3
    # Tag 0 always has the sky behind it. The other things stand before it or any of eight walls.
    kinds = np.where(is_thing, tag[:, None], np.where(tag == 0, 3, 3 + np.arange(90) // 3 % 9)[:, None])
    values = centres[kinds] + 0.3 * generator.normal(size=(*kinds.shape, 32))
    corpus = Corpus.from_vectors(values, positions=grid, tags=[[name] for name in np.array(list("abc"))[tag]])
    fitted = mmjax.fit(mmjax.MMLDATags(24), corpus)
    assert fitted.topic_names == (*"abc" * 4, *[None] * 12)
    assert (np.array(fitted.annotate(corpus)) == np.array([*"abc", "background"])[kinds.clip(max=3)]).mean() > 0.98


def test_peaks_let_a_few_tokens_decide():
    def corpus(seed):
        generator, labels = np.random.default_rng(seed), np.arange(120) % 2
        values = np.eye(8)[generator.integers(0, 4, (120, 64))] + 0.1 * generator.normal(size=(120, 64, 8))
        values[:, :3] = np.eye(8)[4 + labels, None]
        return Corpus.from_vectors(values, labels)

    fitted = mmjax.fit(mmjax.MMLDA(100, places="peaks"), corpus(0))
    assert fitted.score(corpus(1)) > 0.95
    why = fitted.explain(corpus(1)[:1])[0]
    assert (list(why.places), sum(why.blocks.values())) == (["peak"], pytest.approx(why.margin, abs=1e-4))
    with pytest.raises(mmjax.InputError, match="only vectors have peaks"):
        mmjax.fit(mmjax.MMLDA(places="peaks"), made.corpus())


def test_masks_follow_the_edges_of_the_picture():
    rows, columns = np.indices((128, 128))
    truth = rows + 0.4 * columns > 75
    shares = truth.reshape(8, 16, 8, 16).mean((1, 3)) > 0.5
    scores = np.stack([~shares, shares], -1).astype(np.float32)
    picture = Image.fromarray(np.uint8(np.where(truth[..., None], (200, 40, 40), (40, 90, 200))))
    wrong = [
        np.mean(found != truth)
        for found in (best_along_edges(scores, picture, truth.shape), best_at_size(scores, truth.shape))
    ]
    assert wrong[0] < 0.4 * wrong[1]


def test_scores_are_resized_as_pillow_does():
    scores = np.random.default_rng(0).random((4, 4, 3), np.float32)
    planes = [
        Image.fromarray(plane).resize((700, 500), Image.Resampling.BILINEAR) for plane in np.moveaxis(scores, 2, 0)
    ]
    assert (best_at_size(scores, (500, 700)) == np.argmax(planes, 0)).mean() > 0.9999


def test_a_negative_weight_on_the_bounds_does_not_turn_the_pull_round():
    task, state = loop.run(mmjax.Scene(4, tau=0.3), made.regions(), 2)
    head, documents = task.model.heads[0], loop.documents(task, state)

    def pull_on_own_category(weight):
        sites = solving.head_sites(task.model, state, documents)[0]
        weights = head._for_tilt(sites["weights"] | {"bounds": jnp.full((1, 1), weight)})
        pull = solving.factor_gradients(task.model, (sites | {"weights": weights},), documents, task.batch)[1]
        return np.take_along_axis(pull, documents.labels[:, None], 1)

    assert pull_on_own_category(0.0).max() > 0.01
    assert pull_on_own_category(-40.0).min() >= 0


def test_from_photographs_and_tags_to_masks_and_evidence(cli, photos):
    index, options = photos / "index.csv", ["--patches", "sift", "--topics", 8, "--out", "m"]
    cli("fit", index, "--split", "train", "--model", "mmlda-tags", "--no-masks", *options)
    scores = json.loads(cli("evaluate", "m", index, "--split", "test", "--json").stdout)
    assert scores["micro_f1"] > 0.9
    assert 0.7 < scores["mean_iou"] < scores["pixel_accuracy"]
    cli("predict", "m", index, "--split", "test", "--masks", "masks", "--overlays", "overlays")
    names, test = Path("masks/objects.txt").read_text().split(), mmjax.read(index, split="test", like=mmjax.load("m"))
    found, truth = (
        np.array([np.array(key)[np.asarray(Image.open(path))] for path in paths])
        for key, paths in (
            (names, [Path("masks", name) for name in test.names]),
            (made.OBJECTS, [item.mask.source for item in test._origin.collection.items]),
        )
    )
    assert (found == truth)[truth != "void"].mean() == pytest.approx(scores["pixel_accuracy"])

    rows = json.loads(cli("explain", "m", index, "--split", "test", "--overlays", "why", "--json").stdout)
    for row, name, objects in zip(rows, test.names, truth, strict=True):
        assert Image.open(Path("overlays", name)).size == (96, 72)
        light = np.asarray(Image.open(Path("why", name))).sum(-1) / np.asarray(Image.open(photos / name)).sum(-1)
        assert light[objects == row["prediction"]].mean() > light[objects != row["prediction"]].mean()
    cli("report", "m", index, "--split", "test", "--out", "r.html")
    assert "grass" in cli("topics", "m", "--data", photos / "test").stdout


def test_the_scene_model_on_vectors(photos):
    train = mmjax.read(photos / "train", regions=True, patches="sift")
    fitted = mmjax.fit(mmjax.SceneMLE(4), train, iterations=5)
    assert fitted.score(photos / "test") > 0.85
    np.testing.assert_allclose(np.linalg.norm(fitted.params["directions"], axis=1), 1, rtol=1e-5)
    # The kernel's table gives what the NumPyro program does.
    program, block = fitted._result.program, jax.tree.map(lambda array: array[0, :2], train._data.blocks)
    declared = program.view().log_likelihood(fitted.params, Tokens.of(block, 4))
    found = program.view().updates(fitted.params).log_likelihood(block)
    np.testing.assert_allclose(found[block.occupied], declared[block.occupied], atol=1e-3)
    assert len(fitted.sample(2, 5)) == 2


def test_on_vectors_the_scene_hinge_sees_the_objects_unless_told_otherwise(photos):
    train = mmjax.read(photos / "train", regions=True, patches="sift")

    def resolved(model, corpus=train):
        model = mmjax.Trainer(model, corpus)._plan.model
        return model.num_topics, model.heads[0]._sees_topics()

    many = with_truth(train, "labels", np.arange(len(train)) % 10)
    assert resolved(mmjax.Scene()) == (60, True)
    assert resolved(mmjax.Scene(), many) == (80, True)
    assert resolved(mmjax.Scene(60, sees_topics=False), many) == (60, False)
    assert resolved(mmjax.Scene(heads=[mmjax.models.SceneHinge(sees_topics=False)])) == (60, False)
    assert resolved(mmjax.Scene(), made.regions()) == (60, False)
    margins = [
        mmjax.Trainer(mmjax.Scene(4, **given), train)._plan.model.heads[0].margin for given in ({}, {"margin": 256})
    ]
    assert margins == [2048, 256]
    stored = mmjax.load(Path(__file__).parent / "fixtures/v2/hinge-on-patches.mmjax")
    for why in stored.explain(photos / "test"):
        assert why.topics.sum() == pytest.approx(why.blocks["topics"], abs=1e-5)
        assert why.blocks["topics"] != 0 != why.blocks["bounds"]
