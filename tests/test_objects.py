"""Objects from any mix of tags, masks and names, and the round trip through COCO."""

import csv
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpyro import handlers
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO

import mmjax
from mmjax import Corpus, InputError, _pictures
from mmjax._cli.coco import CocoFile
from mmjax._io.locating import locate
from mmjax._io.readers.outlines import Outlines
from mmjax._io.vision.decode import load_mask
from mmjax._io.vision.mask_objects import patch_objects
from tests import made

NAMES, MODEL = np.array([*"abcde", "background"], object), mmjax.MMLDATags(10)
VALUES, OBJECTS, _, TAGS = made.patches(background=True)
NEW, NEW_OBJECTS = made.patches(seed=1, background=True)[:2]
# The same pictures, whose background is now a thing that every one is tagged with.
WALLED, WITH_WALL = np.array([*"abcde", "wall"], object), [[*row, "wall"] for row in TAGS]


def first_masks(names, count):
    return [names[row] if index < count else None for index, row in enumerate(OBJECTS)]


def found(fitted):
    return np.array(fitted.annotate(Corpus.from_vectors(NEW)), object)


@pytest.fixture(scope="module")
def mixed():
    corpus = Corpus.from_vectors(VALUES, tags=WITH_WALL, objects=first_masks(WALLED, 1))
    return corpus, mmjax.fit(MODEL, corpus)


def test_a_tag_that_every_picture_has_is_predicted_and_not_painted():
    fitted = mmjax.fit(MODEL, Corpus.from_vectors(VALUES, tags=WITH_WALL))
    assert fitted.unlocated_tags == ("wall",)
    assert "wall" not in fitted.topic_names
    assert all("wall" in row for row in fitted.predict(Corpus.from_vectors(NEW)))
    assert (found(fitted) == NAMES[NEW_OBJECTS]).mean() > 0.97


def test_one_mask_locates_it_and_tags_find_what_the_mask_lacks(mixed):
    fitted = mixed[1]
    assert (fitted.unlocated_tags, fitted.object_names) == ((), tuple(WALLED))
    assert (found(fitted) == WALLED[NEW_OBJECTS]).mean() > 0.97


def test_masks_decide_the_background_and_guesses_do_not_outvote_them():
    """Tags alone would take a's usual company for a part of it."""
    values, generator = VALUES.copy(), np.random.default_rng(0)
    company = np.linalg.svd(made.planted_directions())[2][-1]
    has_a = (OBJECTS == 0).any(1)
    values[has_a, ::2] = company + generator.normal(0, 0.12, (has_a.sum(), 8, 16))
    shares = []
    for objects in (None, first_masks(NAMES, 3)):
        fitted = mmjax.fit(MODEL, Corpus.from_vectors(values, tags=TAGS, objects=objects))
        shares.append(np.mean(np.array(fitted.annotate(Corpus.from_vectors(values)))[has_a, ::2] == "background"))
    assert shares[0] < 0.1 < 0.95 < shares[1]


@pytest.mark.parametrize("tags", [TAGS, None], ids=["beside tags", "masks alone"])
def test_an_outlined_object_is_kept_however_rare(tags):
    values, objects = VALUES.copy(), first_masks(NAMES, 6)
    values[0, :4], objects[0][:4] = 2 * np.linalg.svd(made.planted_directions())[2][-1], "kite"
    fitted = mmjax.fit(MODEL, Corpus.from_vectors(values, tags=tags, objects=objects))
    assert fitted.annotate(Corpus.from_vectors(values))[0][:4] == ["kite"] * 4
    assert "kite" not in found(fitted)


def test_an_object_too_small_for_any_patch_takes_its_best_one():
    pixels = np.array([[9, 1, 0], [7, 3, 0], [0, 0, 0], [0, 4, 6]])
    assert patch_objects(pixels).tolist() == [0, 1, -1, 2]


def test_what_is_painted_is_predicted_in_compiled_code_too(mixed, tmp_path):
    # Few patches of a third object, or a blend, leave the head in doubt.
    blends = Corpus.from_vectors(NEW + np.linspace(0, 1.2, 60)[:, None, None] * np.roll(NEW, 1, 0))
    mixed[1].save(tmp_path / "m")
    fitted = mmjax.load(tmp_path / "m")
    for painted, tags in zip(fitted.annotate(blends), fitted.predict(blends), strict=True):
        assert set(painted) - {None} <= set(tags)
    scores = fitted.decision_function(blends)
    assert ((scores > 0) & (scores < 1e-3)).any()
    assert np.mean((jax.jit(fitted.decision_function)(blends) > 0) == (scores > 0)) > 0.99


def test_the_object_is_a_latent_site_that_masks_observe_and_tags_restrict(mixed):
    model, guide = mmjax.programs(mixed[1], mixed[0])
    guessed = handlers.trace(handlers.seed(guide, 0)).get_trace()
    objects = np.asarray(guessed["object"]["value"])
    assert (objects[:60] == OBJECTS).mean() > 0.97

    def factors(objects):
        trace = handlers.trace(handlers.substitute(handlers.seed(model, 0), {"object": objects})).get_trace()
        return [
            np.asarray(trace[name]["fn"].log_prob(trace[name]["value"]))[:60].reshape(60, -1).sum(1)
            for name in ("tags", "confinement")
        ]

    tags, confinement = factors(objects)
    assert (tags == 0).all()
    lacking, further = objects.copy(), objects.copy()
    lacking[objects == 5], further[:, 0] = 3, (OBJECTS[np.arange(len(objects)) % 60, 1] + 1) % 3
    for changed in (lacking, further):
        new_tags, new_confinement = factors(changed)
        assert (new_tags[0], new_confinement[0]) == (0, confinement[0])
        assert (new_tags[1:] < 0).all()


def test_one_call_completes_a_jitted_fit(mixed):
    corpus, eager = mixed
    jitted = jax.jit(lambda corpus: mmjax.fit(MODEL, corpus))(corpus)
    with pytest.raises(InputError, match=r"mmjax\.learn_objects\(fitted, corpus\)"):
        jitted.annotate(corpus)
    completed = mmjax.learn_objects(jitted, corpus)
    assert (found(completed) == found(eager)).mean() > 0.99
    assert completed.topic_names == eager.topic_names
    with pytest.raises(InputError, match="other tags"):
        mmjax.learn_objects(jitted, Corpus.from_vectors(VALUES, tags=TAGS))


def test_a_few_masks_reach_every_batch_of_vectors_that_lie_in_a_file(monkeypatch):
    for module in ("_data.vectors", "_training.fit"):
        monkeypatch.setattr(f"mmjax.{module}.most_bytes", lambda: 200_000)
    masks = [*first_masks(WALLED, 1), *[None] * 180]
    fitted = mmjax.fit(MODEL, Corpus.from_vectors(np.tile(VALUES, (4, 1, 1)), tags=WITH_WALL * 4, objects=masks))
    assert len(fitted.history.bound) == 12
    assert (found(fitted) == WALLED[NEW_OBJECTS]).mean() > 0.9


def test_named_topics_paint_and_assignments_add_up_to_the_mix():
    grid = np.indices((4, 4)).reshape(2, -1).T
    corpus = Corpus.from_vectors(VALUES, positions=grid)
    assert np.allclose(corpus[[7]].vectors[0], VALUES[7])
    assert (corpus[[7]].positions[0] == grid).all()
    # Topics start from random patches, and among fewer a small object may get none.
    fitted = mmjax.fit(mmjax.LDA(24), corpus)
    phi = np.array(fitted.assignments(corpus))
    np.testing.assert_allclose(phi.mean(1), fitted.transform(corpus), atol=0.01)
    with pytest.raises(InputError, match="name the topics"):
        fitted.annotate(corpus)
    owners = np.einsum("dtk,dto->ko", phi, np.eye(6)[OBJECTS]).argmax(1)
    named = fitted.with_names([None if owner == 5 else NAMES[owner] for owner in owners])
    assert (found(named) == np.array([*"abcde", None])[NEW_OBJECTS]).mean() > 0.95


def test_the_assignments_of_words_and_of_regions(corpus):
    fitted = mmjax.fit(mmjax.LDA(made.TOPICS, weighting="none"), corpus)
    counts = corpus.counts.toarray()
    mixes = [row[row > 0] @ phi / row.sum() for row, phi in zip(counts, fitted.assignments(corpus), strict=True)]
    np.testing.assert_allclose(mixes, fitted.transform(corpus), atol=0.01)
    with pytest.raises(InputError, match="are words"):
        _ = corpus.vectors
    by_region = mmjax.fit(mmjax.SceneMLE(made.TOPICS), made.regions()).assignments(made.regions())
    assert [phi.sum().round(3) for phi in by_region[:3]] == [10, 9, 8]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@given(arrays(int, st.tuples(st.integers(1, 40), st.integers(1, 40)), elements=st.integers(-1, 2)))
def test_coco_masks_are_those_of_pycocotools_and_come_back_whole(indices):
    file = CocoFile(["cat", "background", "dog"])
    file.add("a.png", indices)
    tree, expected = json.loads(json.dumps(file.tree())), np.array([1, 0, 2, 3])[indices]
    for each in tree["annotations"]:
        theirs = rle.encode(rle.decode(each["segmentation"]))
        assert theirs["counts"].decode() == each["segmentation"]["counts"]
        assert (rle.toBbox(theirs).tolist(), rle.area(theirs)) == (each["bbox"], each["area"])
    shapes = [(each["category_id"], each["segmentation"]) for each in tree["annotations"]]
    assert (Outlines(Path("a"), shapes, None).indices(indices.shape[::-1]) == expected).all()


def painted_names(collection):
    return [np.array(collection.object_names)[load_mask(item)] for item in collection.items]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_round_from_tags_through_corrected_outlines(cli, photos, monkeypatch):
    shutil.copytree(photos, "p")
    table = pd.read_csv("p/index.csv").drop(columns=["mask", "category"])
    table.assign(tags=table.tags + " photo").to_csv("p/tags.csv", index=False)
    options = "--patches", "sift", "--topics", 8
    said = cli("fit", "p/tags.csv", *options, "--out", "m").stderr
    assert "not painted: photo." in said
    assert "One mask" in said
    cli("audit", "p/tags.csv", *options, "--top", 3, "--out", "work.csv")
    chosen = [
        row["input"] for row in csv.DictReader(Path("work.csv").read_text().splitlines()) if row["task"] == "outline"
    ]
    assert set(" ".join(table.set_index("image").tags[chosen]).split()) == set(made.OBJECTS[1:])

    listed = []
    monkeypatch.setattr("mmjax._cli.mask_files._with_key", lambda p, key: listed.append(key) or Image.fromarray(p))
    files = [Path("p", name) for name in (*chosen, table.image.iloc[-1])]
    cli("predict", "m", *files, "--coco", "c.json", "--masks", "masks", "--overlays", "o")
    key, coco = np.array(Path("masks/objects.txt").read_text().split()), COCO("c.json")
    masks = [key[np.asarray(Image.open(Path("masks", path)))] for path in files]
    for number, (mask, again, legend) in enumerate(zip(masks, painted_names(locate("c.json")), listed, strict=True), 1):
        assert (mask == again).all()
        assert {name for name, _ in legend} == set(mask.ravel()) - {"background", "void"}
        for each in coco.loadAnns(coco.getAnnIds(number)):
            name = coco.cats[each["category_id"]]["name"].replace("__ignore__", "void")
            assert (mask[coco.annToMask(each) > 0] == name).all()

    # A labelling tool renames an object, and forgets the folders of one image.
    tree = json.loads(Path("c.json").read_text())
    tree["categories"].append({"id": 99, "name": "Kite"})
    max((each for each in tree["annotations"] if each["image_id"] == 1), key=lambda each: each["area"])[
        "category_id"
    ] = 99
    Path("c.json").write_text(json.dumps(tree))
    both = locate(["p/tags.csv", "c.json"], split="train")
    assert both.names() == table.image[table.split == "train"].tolist()
    assert {item.name for item in both.items if item.mask} == set(chosen)
    assert {"Kite", "photo"} <= set(both.values["tags"][both.names().index(chosen[0])])
    cli("predict", "m", *files, "--coco", "c.json", code=2)
    cli("fit", "p/tags.csv", "c.json", *options, "--out", "m")
    assert "Kite" in mmjax.load("m").object_names

    scores = json.loads(cli("evaluate", "m", "p/index.csv", "--split", "test", "--json").stdout)
    assert scores["mean_iou"] == pytest.approx(np.mean([row["iou"] for row in scores["per_object_pixels"].values()]))
    assert "iou" in cli("evaluate", "m", "p/index.csv", "--split", "test").stdout


def test_outlines_beside_a_table_replace_its_masks_and_are_found_by_their_file_names(tmp_path):
    for name in "abc":
        (tmp_path / "deep").mkdir(exist_ok=True)
        Image.new("RGB", (4, 2)).save(tmp_path / f"deep/{name}.png")
    Image.new("L", (4, 2), 1).save(tmp_path / "mask.png")
    (tmp_path / "objects.txt").write_text("void\ncat\n")
    (tmp_path / "t.csv").write_text("image,mask,tags\ndeep/a.png,mask.png,cat\ndeep/b.png,mask.png,cat;Dog\n")
    file = CocoFile(["dog", "background"])
    for name in ("/tool/uploads/b.png", "deep/c.png"):
        file.add(name, np.array([[0, 0, 1, -1]] * 2))
    (tmp_path / "c.json").write_text(json.dumps(file.tree()))
    both = locate([tmp_path / "t.csv", tmp_path / "c.json"])
    assert [row[0].tolist() for row in painted_names(both)] == [
        ["cat"] * 4,
        *[["Dog", "Dog", "background", "void"]] * 2,
    ]
    assert [sorted(row) for row in both.values["tags"]] == [["cat"], ["Dog", "cat"], ["Dog"]]


def test_named_topics_write_masks(cli, photos):
    cli("fit", photos / "train", "--model", "lda", "--patches", "sift", "--topics", 8, "--out", "m")
    assert "name the topics" in cli("predict", "m", photos / "test", "--masks", "masks", code=2).stderr
    fitted = mmjax.load("m")
    corpus = mmjax.read(photos / "index.csv", split="test", like=fitted)
    truth = np.concatenate([bag.objects for bag in corpus._data.blocks.bags()])
    owners = (np.concatenate(fitted.assignments(corpus)).T @ np.eye(5)[truth][:, :4]).argmax(1)
    fitted.with_names([corpus.object_names[owner] for owner in owners]).save("m")
    cli("predict", "m", photos / "test", "--masks", "masks")
    assert set(Path("masks/objects.txt").read_text().split()) == set(made.OBJECTS)
    assert mmjax.load("m").evaluate(corpus)["mean_iou"] > 0.7
    assert np.allclose(np.linalg.norm(corpus.vectors[0], axis=1), 1)
    assert corpus.positions[0][[0, -1]].round(2).tolist() == [[pytest.approx(0.02)] * 2, [pytest.approx(0.98)] * 2]
    assert _pictures.painted(np.array([[-1, 3, 3, 0]])) == [3, 0]


@pytest.mark.usefixtures("dino_weights")
def test_the_grid_is_stored(cli, photos):
    cli(
        "fit",
        photos / "index.csv",
        "--model",
        "mmlda-tags",
        "--patches",
        "dino",
        "--grid",
        6,
        "--topics",
        8,
        "--out",
        "m",
    )
    fitted = mmjax.load("m")
    assert {len(row) for row in fitted.annotate(photos / "test")} == {36}
    assert fitted.evaluate(mmjax.read(photos / "index.csv", split="test", like=fitted))["mean_iou"] > 0.7
    for options, message in (
        ({"patches": "sift", "grid": 8}, "patches='dino'"),
        ({"patches": "dino", "grid": 65}, "64"),
    ):
        with pytest.raises(InputError, match=message):
            mmjax.read(photos / "train", **options)
