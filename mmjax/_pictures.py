"""What a model sees in photographs: typical patches, topic maps, and labelled regions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image
from scipy import ndimage

from mmjax._data.collection import Item
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.topics import word_probabilities
from mmjax._io.vision.decode import SIDE, in_parallel, load_picture, load_upright
from mmjax._io.vision.encoder import ImageEncoder
from mmjax._io.vision.photo import Photo, patch_geometry
from mmjax._io.vision.region_features import resample

Rgb = UInt8[np.ndarray, "height width 3"]
PATCH_SIDE = 56
_MAP_CELLS = 16
_IMAGES_TO_SEARCH = 300


def colours(count: int) -> UInt8[np.ndarray, "count 3"]:
    """Distinct colours; an index always gets the same one."""
    from matplotlib import colormaps

    first = np.array(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))[:, :3]
    further = np.array(colormaps["turbo"](np.arange(count) * 0.618034 % 1))[:, :3] * 0.8
    return (255 * np.vstack([first, further])[:count]).astype(np.uint8)


def photographs(fitted: Fitted, corpus: Corpus) -> tuple[ImageEncoder, tuple[Item, ...]]:
    collection = corpus._origin.collection
    if not isinstance(fitted._encoder, ImageEncoder) or collection is None:
        raise InputError("This picture needs photographs, and a model that was trained on photographs.")
    return fitted._encoder, collection.items


def thumbnail(item: Item, side: int = 320) -> Image.Image:
    image = load_upright(Path(item.content), side)
    image.thumbnail((side, side))
    return image


def topic_map(
    encoder: ImageEncoder, item: Item, topics: np.ndarray, mix: np.ndarray
) -> Float[np.ndarray, "cells cells topics"]:
    """The mean φ of the patches around each cell of a grid."""
    phi = topics.T[encoder.words(Photo(item, encoder.dino))] * (mix + 1e-6)
    cells = (patch_geometry(encoder.dino is not None)[0] * _MAP_CELLS / SIDE).astype(int)
    sums = np.zeros((_MAP_CELLS, _MAP_CELLS, len(topics)), np.float32)
    np.add.at(sums, (cells[:, 0], cells[:, 1]), phi / phi.sum(1, keepdims=True))
    sums = ndimage.gaussian_filter(sums, (0.7, 0.7, 0))
    return sums / sums.sum(-1, keepdims=True)


def typical_patches(fitted: Fitted, corpus: Corpus, mixes: np.ndarray, count: int) -> list[Rgb]:
    """For each topic, a strip of the patches where it is strongest, each from another photograph."""
    encoder, items = photographs(fitted, corpus)
    topics = word_probabilities(fitted._result)
    rows = np.unique(np.argsort(-mixes, axis=0)[: max(count, _IMAGES_TO_SEARCH // len(topics))])
    maps = np.stack(in_parallel(lambda row: topic_map(encoder, items[row], topics, mixes[row]), rows))
    maps = maps.reshape(len(rows), -1, len(topics))
    chosen = np.argsort(-maps.max(1), axis=0)[:count]
    strips = np.zeros((len(topics), PATCH_SIDE, len(chosen), PATCH_SIDE + 2, 3), np.uint8) + 255
    for image in np.unique(chosen):
        picture = load_picture(Path(items[rows[image]].content))
        for rank, topic in np.argwhere(chosen == image):
            centre = (np.array(divmod(maps[image, :, topic].argmax(), _MAP_CELLS)) + 0.5) * SIDE / _MAP_CELLS
            top, left = (centre - PATCH_SIDE / 2).clip(0, SIDE - PATCH_SIDE).astype(int)
            strips[topic, :, rank, :PATCH_SIDE] = picture[top : top + PATCH_SIDE, left : left + PATCH_SIDE]
    return list(strips.reshape(len(topics), PATCH_SIDE, -1, 3)[:, :, :-2])


def overlay(image: Image.Image, indices: Int[np.ndarray, "_ _"], palette: np.ndarray) -> Rgb:
    """Tints the image by a map of indices, and draws the borders between them."""
    indices = resample(indices, (image.height, image.width))
    blended = np.array(Image.blend(image, Image.fromarray(palette[indices]), 0.55))
    blended[1:][indices[1:] != indices[:-1]] = 255
    blended[:, 1:][indices[:, 1:] != indices[:, :-1]] = 255
    return blended


def main_topic_map(fitted: Fitted, corpus: Corpus, row: int, mix: np.ndarray) -> Int[np.ndarray, "_ _"]:
    encoder, items = photographs(fitted, corpus)
    coarse = topic_map(encoder, items[row], word_probabilities(fitted._result), mix)
    return ndimage.zoom(coarse, (8, 8, 1), order=1, grid_mode=True, mode="nearest").argmax(-1)


def object_maps(fitted: Fitted, corpus: Corpus) -> Iterator[tuple[Item, np.ndarray]]:
    """Yields, for each photograph, its item and a map of indices into the model's objects."""
    items = photographs(fitted, corpus)[1]
    for item, objects in zip(items, fitted._trained_annotator().annotate(fitted._result, corpus), strict=True):
        yield item, objects[Photo(item, None).regions()["map"]]


def commonest(indices: np.ndarray, count: int = 5) -> list[int]:
    """The indices that cover most of a map, and at least a fiftieth."""
    sizes = np.bincount(indices.ravel())
    return [int(index) for index in np.argsort(-sizes)[:count] if sizes[index] > indices.size / 50]
