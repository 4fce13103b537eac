"""What a model sees in photographs: typical patches, topic maps, evidence and labelled regions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image
from scipy import ndimage, special

from mmjax._data.collection import Item
from mmjax._data.corpus import Corpus
from mmjax._data.labels import BACKGROUND, positions
from mmjax._data.places import NUM_CELLS, cells_at, num_areas
from mmjax._data.vectors import Bag
from mmjax._errors import InputError
from mmjax._fitted.assignments import token_likelihoods
from mmjax._fitted.explain import Explanation
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.painters import painted_maps
from mmjax._fitted.topics import word_probabilities
from mmjax._io.vision.batching import in_parallel
from mmjax._io.vision.decode import SIDE, load_picture, load_upright
from mmjax._io.vision.encoder import ImageEncoder
from mmjax._io.vision.patches import in_bytes
from mmjax._io.vision.region_features import resample
from mmjax._io.vision.upsampling import best_at_size

Rgb = UInt8[np.ndarray, "height width 3"]
_PATCH_SIDE = 56
_MAP_CELLS, _TOPICS_IN_A_MAP = 16, 6
_IMAGES_TO_SEARCH = 300
# The scene model has no φ for one patch, so its maps take this times the patch's cosines as logits.
_SHARPNESS = 10.0


def colours(count: int) -> UInt8[np.ndarray, "count 3"]:
    """Distinct colours; an index always gets the same one."""
    from matplotlib import colormaps

    first = np.array(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))[:, :3]
    further = np.array(colormaps["turbo"](np.arange(count) * 0.618034 % 1))[:, :3] * 0.8
    return (255 * np.vstack([first, further])[:count]).astype(np.uint8)


def photographs(fitted: Fitted, corpus: Corpus) -> tuple[ImageEncoder, tuple[Item, ...]]:
    collection = corpus._origin.collection
    if not isinstance(fitted._encoder, ImageEncoder) or collection is None or corpus.views:
        raise InputError("This picture needs photographs, and a model of photographs alone, such as fitted.view(NAME).")
    return fitted._encoder, collection.items


def thumbnail(item: Item, side: int = 320) -> Image.Image:
    image = load_upright(Path(item.content), side)
    image.thumbnail((side, side))
    return image


def patch_topics(fitted: Fitted, item: Item, mix: np.ndarray) -> Float[np.ndarray, "patches topics"]:
    """φ of each patch, from its own codeword or vector and its picture's topic mix."""
    encoder: Any = fitted._encoder
    photo, result = encoder.photo(item), fitted._result
    if not encoder.patches:
        logs = np.log(word_probabilities(result).T[encoder.words(photo)] + 1e-30)
    elif encoder.quantiser:
        logs = _SHARPNESS * encoder.directions(photo) @ np.asarray(fitted.topic_word)[:, -encoder.codebook.shape[1] :].T
    else:
        logs = token_likelihoods(result.without_heads(), Bag(in_bytes(encoder.directions(photo))))
        logs = np.log(result.averaged(special.softmax(logs, 1)) + 1e-30)
    return special.softmax(logs + np.log(mix + 1e-6), 1)


def _on_grid(encoder: ImageEncoder, values: Float[np.ndarray, "patches _"]) -> Float[np.ndarray, "cells cells _"]:
    """The mean of the patches around each cell. Codewords are noisy, and are blurred more."""
    cells = (encoder.centres() * _MAP_CELLS).astype(int)
    sums = np.zeros((_MAP_CELLS, _MAP_CELLS, values.shape[1] + 1), np.float32)
    np.add.at(sums, (cells[:, 0], cells[:, 1]), np.column_stack([values, np.ones(len(values))]))
    sums = ndimage.gaussian_filter(sums, (0.3, 0.3, 0) if encoder.patches == "dino" else (0.7, 0.7, 0))
    return sums[..., :-1] / sums[..., -1:]


def _topic_map(fitted: Fitted, item: Item, mix: np.ndarray) -> Float[np.ndarray, "cells cells topics"]:
    encoder: Any = fitted._encoder
    return _on_grid(encoder, patch_topics(fitted, item, mix))


def evidence_map(fitted: Fitted, item: Item, why: Explanation) -> Float[np.ndarray, "cells cells"]:
    """Each topic's part of the margin, shared among the patches that have the topic. GIST has no place in it."""
    encoder: Any = fitted._encoder
    phi = patch_topics(fitted, item, why.mix)
    if "bounds" in why.blocks:
        prediction, rival = fitted.topic_weights()[positions([why.prediction, why.rival], fitted.classes)]  # type: ignore[list-item]
        return _on_grid(encoder, phi @ (prediction - rival)[:, None])[..., 0]
    areas = num_areas(fitted.model.places)
    by_place = np.reshape(list(why.places.values()), (-1, phi.shape[1]))[:areas]
    values = phi / (phi.sum(0) + 1e-9) @ ((why.topics - by_place.sum(0)) * why._is_evidence)
    place = cells_at(encoder.centres()) * len(by_place) // NUM_CELLS
    for index, parts in enumerate(by_place * (why._is_there[:areas] if areas else 0)):
        values[place == index] += phi[place == index] / (phi[place == index].sum(0) + 1e-9) @ parts
    if "words" in why.blocks:
        words, margins = encoder.words(encoder.photo(item)), np.zeros(len(encoder.codebook))
        margins[[word.word for word in why.words]] = [word.margin for word in why.words]
        # A word's part has what it said through the topics already.
        values = (margins / np.bincount(words, minlength=len(margins)).clip(1))[words]
    return _on_grid(encoder, values[:, None])[..., 0]


def lit(image: Image.Image, strength: Float[np.ndarray, "cells cells"]) -> Rgb:
    """The picture in colour where `strength` is near its largest, and dark and grey where it is 0 or less."""
    share = (strength / max(0.7 * strength.max(), 1e-30)).clip(0, 1)
    mask = Image.fromarray((255 * share).astype(np.uint8)).resize(image.size, Image.Resampling.BICUBIC)
    return np.asarray(Image.composite(image, image.convert("L").point(lambda grey: grey // 3).convert("RGB"), mask))


def typical_patches(fitted: Fitted, corpus: Corpus, mixes: np.ndarray, count: int) -> list[Rgb]:
    """For each topic, a strip of the patches where it is strongest, each from another photograph."""
    items, topics = photographs(fitted, corpus)[1], range(mixes.shape[1])
    rows = np.unique(np.argsort(-mixes, axis=0)[: max(count, _IMAGES_TO_SEARCH // len(topics))])
    maps = np.stack(in_parallel(lambda row: _topic_map(fitted, items[row], mixes[row]), rows))
    maps = maps.reshape(len(rows), -1, len(topics))
    chosen = np.argsort(-maps.max(1), axis=0)[:count]
    strips = np.zeros((len(topics), _PATCH_SIDE, len(chosen), _PATCH_SIDE + 2, 3), np.uint8) + 255
    for image in np.unique(chosen):
        picture = load_picture(Path(items[rows[image]].content))
        for rank, topic in np.argwhere(chosen == image):
            centre = (np.array(divmod(maps[image, :, topic].argmax(), _MAP_CELLS)) + 0.5) * SIDE / _MAP_CELLS
            top, left = (centre - _PATCH_SIDE / 2).clip(0, SIDE - _PATCH_SIDE).astype(int)
            strips[topic, :, rank, :_PATCH_SIDE] = picture[top : top + _PATCH_SIDE, left : left + _PATCH_SIDE]
    return list(strips.reshape(len(topics), _PATCH_SIDE, -1, 3)[:, :, :-2])


def typical_photographs(
    fitted: Fitted, corpus: Corpus, mixes: np.ndarray, topics: list[int], count: int, side: int
) -> dict[int, list[tuple[str, Rgb]]]:
    """For each of the topics, the names of the photographs that have most of it, and those with its region lit."""
    items, best = photographs(fitted, corpus)[1], np.argsort(-mixes[:, topics], axis=0, kind="stable")[:count]

    def lit_for_each(row: int) -> dict[int, Rgb]:
        image, strengths = thumbnail(items[row], side), _topic_map(fitted, items[row], mixes[row])
        return {topics[column]: lit(image, strengths[..., topics[column]]) for column in np.nonzero(best == row)[1]}

    shown = dict(zip(np.unique(best), in_parallel(lit_for_each, np.unique(best)), strict=True))
    return {k: [(items[row].name, shown[row][k]) for row in rows] for k, rows in zip(topics, best.T, strict=True)}


def overlay(image: Image.Image, indices: Int[np.ndarray, "_ _"], palette: np.ndarray) -> Rgb:
    """Tints the image by a map of indices, but not where it is -1, and draws the borders between them."""
    indices = resample(indices, (image.height, image.width))
    blended = np.array(Image.blend(image, Image.fromarray(palette[indices]), 0.55))
    blended[indices < 0] = np.asarray(image)[indices < 0]
    blended[1:][indices[1:] != indices[:-1]] = 255
    blended[:, 1:][indices[:, 1:] != indices[:, :-1]] = 255
    return blended


def main_topic_map(fitted: Fitted, corpus: Corpus, row: int, mix: np.ndarray) -> Int[np.ndarray, "_ _"]:
    """Of the few topics that lead in most places, so that a legend can list them."""
    strengths = _topic_map(fitted, photographs(fitted, corpus)[1][row], mix)
    leading = np.array(painted(strengths.argmax(-1))[:_TOPICS_IN_A_MAP])
    return leading[best_at_size(strengths[..., leading], (SIDE, SIDE))]


def without_background(fitted: Fitted, indices: np.ndarray) -> np.ndarray:
    return np.where(indices == positions([BACKGROUND], fitted.object_names), -1, indices)


def object_maps(fitted: Fitted, corpus: Corpus) -> Iterator[tuple[Item, np.ndarray]]:
    """Each photograph's item, and a map of indices into the model's objects, with -1 for the background."""
    items = photographs(fitted, corpus)[1]
    for item, at_size in zip(items, painted_maps(fitted, corpus), strict=True):
        yield item, without_background(fitted, at_size((SIDE, SIDE)))


def painted(indices: np.ndarray) -> list[int]:
    """Every index of a map but -1, the one that covers most first."""
    sizes = np.bincount(indices[indices >= 0])
    return [int(index) for index in np.argsort(-sizes, kind="stable") if sizes[index]]
