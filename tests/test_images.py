"""Image files, their features and the cache."""

import os
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mmjax
from mmjax import InputError, MmjaxWarning
from mmjax._data.collection import Item
from mmjax._io.locating import locate
from mmjax._io.vision import dino, photo, sift
from mmjax._io.vision.codebook import k_means, nearest
from mmjax._io.vision.decode import load_picture, upright_size
from mmjax._io.vision.region_features import object_pixels
from tests import made

PICTURE = made.scene(("sky", "wall"), np.random.default_rng(0))[0]


def saved(image, path, **options):
    image.save(path, **options)
    return load_picture(path).astype(int)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", "png"), ("CMYK", "tif"), ("RGB", "bmp"), ("RGB", "webp"), ("P", "png"), ("L", "PNG"), ("LA", "png")],
)
def test_mode_and_format_do_not_matter(tmp_path, mode, suffix):
    image = PICTURE.convert(mode)
    np.testing.assert_array_equal(
        saved(image, tmp_path / f"a.{suffix}", lossless=True), saved(image.convert("RGB"), tmp_path / "b.png")
    )


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits(tmp_path, suffix):
    deep = Image.fromarray(np.asarray(PICTURE.convert("L")).astype(np.uint16) * 257)
    np.testing.assert_array_equal(
        saved(deep, tmp_path / f"a.{suffix}"), saved(PICTURE.convert("L"), tmp_path / "b.png")
    )


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "JPG"), ("CMYK", "jpeg"), ("RGB", "png"), ("RGB", "tif")])
def test_exif_rotation(tmp_path, mode, suffix):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = 6
    turned = PICTURE.transpose(Image.Transpose.ROTATE_90).convert(mode)
    found = saved(turned, path, exif=exif, **({"quality": 98} if suffix.lower().startswith("j") else {}))
    assert np.abs(found - saved(PICTURE, tmp_path / "b.png")).mean() < 2
    assert upright_size(path) == PICTURE.size


def test_any_size_and_junk_files(tmp_path, photos, caplog, monkeypatch):
    monkeypatch.setenv("MMJAX_CACHE", "off")
    train = mmjax.read(photos / "test", codewords=20)
    for name, size in {"huge": (6000, 4000), "dot": (1, 1), "panorama": (5000, 40)}.items():
        PICTURE.resize(size).save(tmp_path / f"{name}.jpg")
    Image.new("RGB", (50, 50)).save(tmp_path / "blank.png")
    (tmp_path / "__MACOSX").mkdir()
    for junk in (".DS_Store", "Thumbs.db", "__MACOSX/a.jpg", "._dot.jpg", "README", "README.txt"):
        (tmp_path / junk).write_bytes(b"junk")
    with jax.log_compiles():
        corpus = mmjax.read(tmp_path, like=train)
    assert "Compiling" not in caplog.text
    assert corpus.names == ("blank.png", "dot.jpg", "huge.jpg", "panorama.jpg")
    assert set(corpus.counts.sum(1)) == {len(photo.patch_geometry(False)[0])}
    assert np.isfinite(corpus.features["gist"]).all()


def test_damaged_and_oversized_images(tmp_path):
    PICTURE.save(tmp_path / "good.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "good.jpg").read_bytes()[:1000])
    with pytest.raises(InputError, match=r"cut\.jpg .*damaged"):
        locate(tmp_path)
    with pytest.warns(MmjaxWarning, match=r"Skipped 1 damaged images: cut\.jpg"):
        assert [item.name for item in locate(tmp_path, skip_damaged=True).items] == ["good.jpg"]
    for side in (12_500, 60_000):
        (tmp_path / "bomb.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
        with pytest.raises(InputError, match="limit of 150,000,000"):
            locate(tmp_path / "bomb.pgm")


def test_masks(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    Image.fromarray(np.uint8([[0, 1, 2, 2], [1, 1, 1, 2]])).save(tmp_path / "mask.png")
    assert object_pixels(np.array([[0, 1]]), Item("", Path(), mask=tmp_path / "mask.png"), ()).tolist() == [
        [3, 0],
        [1, 3],
    ]
    (tmp_path / "index.csv").write_text("image,mask\na.png,mask.png\n")
    with pytest.raises(InputError, match=r"4 × 2, but its image .* is 96 × 72"):
        mmjax.read(tmp_path / "index.csv", regions=True)


def test_own_segmentation(photos, tmp_path):
    shutil.copytree(photos, tmp_path, dirs_exist_ok=True)
    index = tmp_path / "index.csv"
    index.write_text(index.read_text("utf-8").replace("mask,", "segmentation,", 1), "utf-8")
    corpus = mmjax.read(index, split="test", regions=True, codewords=20)
    assert set(np.asarray(corpus._data.blocks.lengths())) == {3}


def test_second_run_extracts_nothing_and_a_damaged_cache_is_rebuilt(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("MMJAX_CACHE", str(tmp_path))
    first = mmjax.read(photos / "test", codewords=20)
    with monkeypatch.context() as patch:
        patch.setattr(photo, "load_picture", lambda path: pytest.fail(f"decoded {path}"))
        second = mmjax.read(photos / "test", codewords=20)
    for number, entry in enumerate(path for path in tmp_path.rglob("*") if path.is_file()):
        content = entry.read_bytes()
        entry.write_bytes(content[:50] if number % 2 else content[:-400] + os.urandom(400))
    for again in (second, mmjax.read(photos / "test", codewords=20)):
        np.testing.assert_array_equal(again.counts.toarray(), first.counts.toarray())
        np.testing.assert_array_equal(again.features["gist"], first.features["gist"])
    assert mmjax.read(photos / "test", codewords=21).counts[:, [20]].sum() > 0


def test_sift_is_a_histogram_of_gradient_directions():
    picture = np.uint8(ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 255, (256, 256, 3)), (1, 1, 0)))
    descriptors, (centres, sides) = photo.extract_sift(picture), photo.patch_geometry(False)
    y, x = np.indices((256, 256))
    for patch in (1000, len(centres) - 500):
        cell = sides[patch] / 4
        down, right = np.gradient(ndimage.gaussian_filter(picture @ [0.299, 0.587, 0.114] / 255, cell / 6, truncate=6))
        # The gradient as a sum of the two directions that enclose it.
        away = np.abs((np.arctan2(down, right)[..., None] - np.arange(8) * np.pi / 4 + np.pi) % (2 * np.pi) - np.pi)
        planes = np.hypot(down, right)[..., None] * np.maximum(np.sin(np.pi / 4 - away), 0) * (away < np.pi / 4)
        offsets = (np.arange(4) - 1.5) * cell
        near_y, near_x = (
            np.maximum(1 - np.abs(axis[..., None] - at - offsets) / cell, 0)
            for axis, at in zip((y, x), centres[patch], strict=True)
        )
        raw = np.einsum("yxi,yxj,yxo->ijo", near_y, near_x, planes, optimize=True).ravel()
        clipped = np.minimum(raw / np.linalg.norm(raw), 0.2)
        np.testing.assert_allclose(descriptors[patch] ** 2, clipped / clipped.sum(), atol=1e-4)
    assert len(descriptors) == sum(len(sift.patch_centres(cell)) for cell in sift.CELL_SIZES)


def test_gist_finds_a_gratings_scale_direction_and_place():
    y, x = np.indices((256, 256))
    grating = 128 + 60 * np.sin(2 * np.pi * 0.3 / 1.85 * y) * (x < 64)
    energy = photo._gist(np.uint8(np.dstack([grating] * 3)))[:512].reshape(4, 8, 4, 4)
    scale, direction, _, column = np.unravel_index(energy.argmax(), energy.shape)
    assert (scale, direction, column) == (1, 4, 0)


def test_k_means_finds_separated_clusters():
    generator = np.random.default_rng(0)
    centres, owner = 10 * generator.normal(size=(5, 8)), np.arange(500) % 5
    points = np.float32(centres[owner] + 0.1 * generator.normal(size=(500, 8)))
    found = k_means(points, 5)
    np.testing.assert_allclose(found[nearest(points, found)], centres[owner], atol=0.05)


def test_dino_gives_the_values_of_the_reference_implementation(dino_weights):
    pixels = np.float32(np.random.default_rng(0).standard_normal((224, 224, 3)))
    # From Dinov2Model of Hugging Face Transformers 5.27 on PyTorch 2.13: last_hidden_state for these pixels.
    reference = [
        [1.971248, -0.519972, 4.480408],
        [1.536184, -0.964296, 2.948922],
        [2.543825, -2.713174, 4.113303],
        [1.942205, -1.510815, -2.592339],
    ]
    tokens = np.asarray(jax.jit(dino.forward)(dino_weights, pixels))
    np.testing.assert_allclose(tokens[[0, 1, 100, 256]][:, [0, 7, 383]], reference, atol=5e-4)


def test_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r'pip install "\.\[dino\]"'):
        dino.weights_file("facebook/dinov2-base")
