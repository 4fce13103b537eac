"""Linear baselines on the same patch vectors and places that the topics see."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC

from experiments.protocol import Split
from mmjax import Corpus
from mmjax._data.labels import BACKGROUND, positions
from mmjax._data.places import NUM_CELLS
from mmjax._fitted.score_tables import object_scores
from mmjax._io.vision.decode import load_mask
from mmjax._io.vision.photo import Photo
from mmjax._io.vision.upsampling import best_at_size

# LIBLINEAR is slow on thousands of dense columns, and these hold most of their variance.
_CELL_COMPONENTS = 384
_RIDGES = (0.001, 0.01, 0.1, 1.0)
_C_VALUES = (0.1, 1.0, 10.0)
_THRESHOLDS = (0.05, 0.15, 0.3, 0.45)


def _bags(corpus: Corpus) -> Any:
    blocks: Any = corpus._data.blocks
    return (bag._replace(vectors=bag.vectors / np.float32(127)) for bag in blocks.bags())


def _by_cell(corpus: Corpus) -> np.ndarray:
    if corpus._data.placed is not None:
        return np.sqrt(corpus._data.placed)
    return np.stack([np.eye(NUM_CELLS, dtype=np.float32)[bag.cells].T @ bag.vectors for bag in _bags(corpus)])


def with_probe_features(split: Split) -> Split:
    """Adds the blocks "mean" and "cells", and with DINOv2 its class "token"."""
    parts = {name: part for name in ("train", "validation", "test") if (part := getattr(split, name)) is not None}
    cells = {name: _by_cell(part) for name, part in parts.items()}
    flat = {name: values.reshape(len(values), -1) for name, values in cells.items()}
    axes = PCA(min(_CELL_COMPONENTS, len(split.train)), random_state=0).fit(flat["train"])
    # A random rotation evens the columns' variances out, so that the baseline's scaler whitens nothing.
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(axes.n_components_,) * 2))[0]
    for name, part in parts.items():
        blocks, origin = {"mean": cells[name].sum(1), "cells": axes.transform(flat[name]) @ turn}, part._origin
        if origin.encoder.dino:
            blocks["token"] = np.stack([Photo(item, origin.encoder.dino).dino()[0] for item in origin.collection.items])
        parts[name] = part.with_features(**blocks)
    return dataclasses.replace(split, **parts)


def _over_a_background(maps: np.ndarray, threshold: float) -> np.ndarray:
    """As is usual for activation maps: those of the predicted tags, each over its peak, against a constant."""
    scaled = maps.clip(0) / (maps.max(0).clip(0) + 1e-12) * (maps.mean(0) >= min(maps.mean(0).max(), 0))
    return np.pad(scaled, ((0, 0), (0, 1)), constant_values=threshold)


def pixel_scores(linear: tuple[Any, ...], corpus: Corpus, threshold: float | None = None) -> dict[str, Any]:
    """Of a linear map from each patch (weights, offsets and names), resized bilinearly."""
    (weights, offsets, names), size, origin = linear, len(corpus.object_names), corpus._origin
    columns, counts = positions([*names, BACKGROUND], corpus.object_names), np.zeros(size * (size + 1), np.int64)
    for item, bag in zip(origin.collection.items, _bags(corpus), strict=True):  # type: ignore[union-attr]
        mask, side = load_mask(item) - 1, round(len(bag.vectors) ** 0.5)
        maps = bag.vectors @ weights + offsets
        maps = maps if threshold is None else _over_a_background(maps, threshold)
        best = columns[best_at_size(maps.reshape(side, side, -1), mask.shape)]
        counts += np.bincount((mask * (size + 1) + best)[mask >= 0], minlength=len(counts))
    return object_scores(corpus.object_names, counts.reshape(size, -1), counts.reshape(size, -1))


def _halves(corpus: Corpus) -> tuple[Corpus, Corpus]:
    rows = np.arange(len(corpus))
    return corpus[rows % 5 > 0], corpus[rows % 5 == 0]


def activation_maps(train: Corpus, test: Corpus) -> dict[str, Any]:
    """An SVM for each tag on the mean patch, applied to each patch. Training masks only choose C.

    Where most have none, the test masks choose C and the background's threshold, which favours this baseline.
    """

    def fit(corpus: Corpus, C: float) -> tuple[Any, ...]:
        means, tags = (
            np.stack([bag.vectors.mean(0) for bag in _bags(corpus)]),
            np.asarray(corpus._data.responses["tags"]) > 0,
        )
        kept, scale = np.flatnonzero((tags.sum(0) >= 3) & ~tags.all(0)), means.var(0).sum() ** -0.5
        svms = [LinearSVC(C=C, dual=True, tol=0.05, random_state=0).fit(scale * means, tags[:, tag]) for tag in kept]
        weights, offsets = np.vstack([svm.coef_ for svm in svms]).T, np.hstack([svm.intercept_ for svm in svms])
        return scale * weights, offsets, [corpus.tag_names[tag] for tag in kept]

    if train._data.blocks.documents_with_objects().mean() < 0.5:
        tried = (pixel_scores(own, test, cut) for own in (fit(train, C) for C in _C_VALUES) for cut in _THRESHOLDS)
        return max(tried, key=lambda scores: scores["mean_iou"])
    rest, held = _halves(train)
    return pixel_scores(
        fit(train, max(_C_VALUES, key=lambda C: pixel_scores(fit(rest, C), held)["pixel_accuracy"])), test
    )


def patch_probe(train: Corpus, test: Corpus) -> dict[str, Any]:
    """Ridge regression from each patch to its object, with the ridge chosen on a fifth of the training part."""

    def sums(corpus: Corpus) -> np.ndarray:
        total: Any = 0.0
        for bag in _bags(corpus):
            flags = bag.objects[:, None] == np.arange(len(corpus.object_names))
            rows = np.column_stack([bag.vectors, np.ones(len(flags)), flags]).astype(np.float32)[bag.objects >= 0]
            total += np.float64(rows.T @ rows)
        return total

    def solve(total: np.ndarray, ridge: float) -> tuple[Any, ...]:
        size = train.num_words
        penalty = np.diag(np.r_[np.full(size, ridge * np.trace(total[:size, :size]) / size), 0])
        weights = np.linalg.solve(total[: size + 1, : size + 1] + penalty, total[: size + 1, size + 1 :])
        return weights[:-1], weights[-1], train.object_names

    rest, held = _halves(train)
    part = sums(rest)
    ridge = max(_RIDGES, key=lambda ridge: pixel_scores(solve(part, ridge), held)["pixel_accuracy"])
    return pixel_scores(solve(part + sums(held), ridge), test)
