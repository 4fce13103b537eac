"""Scores by class, tag or object, and by confidence."""

from typing import Any

import numpy as np

from mmjax import metrics
from mmjax._data.labels import BACKGROUND, Label


def per_name(names: tuple[Label, ...], truth: Any, predicted: Any, weights: Any = 1) -> dict[str, dict[str, float]]:
    """Precision, recall and F1 of each name that is true at least once."""
    table = np.array(metrics.precision_recall_f1(truth, predicted, weights)).T.tolist()
    return {
        str(name): dict(zip(("precision", "recall", "f1"), row, strict=True))
        for name, row, occurs in zip(names, table, truth.any(0), strict=True)
        if occurs
    }


def calibration_bins(confidence: Any, is_right: Any, count: int) -> tuple[Any, ...]:
    """The expected calibration error over bins of equal width, and each bin's size, total confidence and hits."""
    bins = np.minimum((confidence * count).astype(int), count - 1)
    sizes, said, right = (np.bincount(bins, values, count) for values in (None, confidence, is_right))
    return float(np.abs(said - right).sum() / max(len(bins), 1)), sizes, said, right


def object_scores(names: tuple[Label, ...], parts: np.ndarray, pixels: np.ndarray | None) -> dict[str, Any]:
    """From counts of regions or patches, and of pixels, by true and predicted object. Any further one is no object."""

    def table(counts: np.ndarray) -> tuple[float, dict[str, dict[str, float]]]:
        (truth, predicted), flags = np.nonzero(counts), np.eye(len(names) + 1, dtype=bool)[:, :-1]
        right = counts.diagonal()[: len(names)].sum() / counts.sum()
        return float(right), per_name(names, flags[truth], flags[predicted], counts[truth, predicted])

    scores: dict[str, Any] = dict(zip(("object_accuracy", "per_object"), table(parts), strict=True))
    if pixels is not None and pixels.any():
        scores["pixel_accuracy"], scores["per_object_pixels"] = table(pixels)
        size = len(names)
        hits, true, predicted = pixels.diagonal()[:size], pixels.sum(1)[:size], pixels.sum(0)[:size]
        for name, overlap, union in zip(names, hits, true + predicted - hits, strict=True):
            if str(name) in scores["per_object_pixels"]:
                scores["per_object_pixels"][str(name)]["iou"] = float(overlap / union)
        # By Pascal VOC's rule, an object that is only predicted counts too.
        is_counted = true + predicted * (BACKGROUND in names) > 0
        scores["mean_iou"] = float(np.mean(hits[is_counted] / (true + predicted - hits)[is_counted]))
    return scores
