"""Training, validation and test parts, and tuning on them."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

import mmjax
from experiments import layouts
from experiments.common import read_counts
from mmjax._data.splits import held_out
from mmjax._io.read import encode, learn_encoder

VALIDATION_PER_CLASS = 50
_FOLDS = 4
_CHOSEN: dict[Any, dict[str, Any]] = {}


@dataclasses.dataclass
class Split:
    """Without a validation part, hyperparameters are chosen on `folds` of the training part."""

    train: mmjax.Corpus
    validation: mmjax.Corpus | None
    test: mmjax.Corpus
    seed: int

    @property
    def folds(self) -> int | float:
        return _FOLDS if len(self.train) < 2_000 else 0.2

    def held_out(self) -> np.ndarray:
        """The folds that `tuned` uses."""
        labels = [None] * len(self.train) if self.train.labels is None else self.train.labels
        return held_out(labels, self.folds, np.array([0, self.seed], np.uint32))

    def tuned(self, model: mmjax.TopicModel, grid: Any) -> mmjax.Fitted:
        """Where the data set fixes the split, seeds differ only in the start, and the first one's choice is kept."""
        key = (repr(model), self.train.names, self.seed if self.validation else None)
        if key not in _CHOSEN:
            swept = mmjax.sweep(
                model, self.train, grid, validation=self.validation, folds=self.folds, key=self.seed, refit=False
            )
            _CHOSEN[key] = swept.best_setting
        return mmjax.fit(model.replace(**_CHOSEN[key]), self.train, self.seed)


def paper_rows(labels: list[Any], seed: int, per_class: int = VALIDATION_PER_CLASS) -> list[np.ndarray]:
    """Wang and Mori's protocol: a random half is the test set, and 50 a class of the rest validate."""
    test, rest = np.array_split(np.random.default_rng(seed).permutation(len(labels)), 2)
    classes = np.array(labels)[rest]
    # A class too small for the protocol keeps half of its images for training.
    members = [rest[classes == label] for label in np.unique(classes)]
    validation = np.concatenate([rows[: min(per_class, len(rows) // 2)] for rows in members])
    return [np.setdiff1d(rest, validation), np.sort(validation), np.sort(test)]


def make_split(root: Path, seed: int, training_masks: bool = False, **image_options: Any) -> Split:
    """The codebook is learned on the training part alone."""
    if any(root.glob("train.svm*")) or (root / "train-data.dat").exists():
        train, test = read_counts(root.parent, root.name)
        return Split(train, None, test, seed)
    images, test_images = layouts.load(root)
    if not training_masks:
        images = images.without_masks()
    if test_images is not None:
        encoder = learn_encoder(images, **image_options)
        return Split(encode(images, encoder), None, encode(test_images, encoder), seed)
    rows = paper_rows(images.values["labels"], seed)
    corpus = encode(images, learn_encoder(images.subset(rows[0]), **image_options))
    return Split(corpus[rows[0]], corpus[rows[1]], corpus[rows[2]], seed)
