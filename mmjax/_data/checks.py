"""Validation of the arrays that users hand to a corpus."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from mmjax._data.arrays import is_traced
from mmjax._data.columns import as_array
from mmjax._data.labels import check_length
from mmjax._data.places import BY_PLACE
from mmjax._errors import MAX_COUNT, MAX_DIMENSIONS, MAX_DOCUMENTS, MAX_VOCABULARY, InputError, check_limit

_RESERVED_BLOCKS = ("topics", "words", "intercept", "bounds", "none", BY_PLACE)
_FLOAT32_SAFE = 1e15


def _as_numbers(values: Any, what: str) -> Any:
    if is_traced(values):
        return jnp.asarray(values, float)
    values = as_array(values, what)
    try:
        return np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None


def checked_counts(counts: Any) -> Any:
    """A sparse copy in canonical form: ids sorted, repeats summed, no explicit zeros. Traced counts stay dense."""
    if not sp.issparse(counts):
        counts = _as_numbers(counts, "counts")
    if counts.ndim != 2 or 0 in counts.shape:
        raise InputError(f"counts has the shape {counts.shape}. Give a non-empty documents × words matrix.")
    check_limit("The vocabulary size", counts.shape[1], MAX_VOCABULARY, "Number the words consecutively.")
    check_limit("The number of documents", counts.shape[0], MAX_DOCUMENTS, "Stream them from a file.")
    if is_traced(counts):
        return counts
    entries = sp.coo_array(counts, dtype=np.float64)
    bad = np.flatnonzero(~((entries.data >= 0) & (entries.data <= MAX_COUNT)))
    if len(bad):
        raise InputError(
            f"Document {entries.row[bad[0]]} has the count {entries.data[bad[0]]} for word {entries.col[bad[0]]}. "
            f"Counts must be finite, not negative and at most {MAX_COUNT:g}; other values belong in features."
        )
    matrix = entries.tocsr().astype(np.float32)
    matrix.eliminate_zeros()
    return matrix


def by_block(features: Any) -> Mapping[Any, Any]:
    return {} if features is None else features if isinstance(features, Mapping) else {"features": features}


def checked_features(features: Any, num_documents: int) -> dict[str, Any]:
    checked = {}
    for name, block in by_block(features).items():
        if not isinstance(name, str) or name in _RESERVED_BLOCKS:
            raise InputError(f"A feature block cannot be named {name!r}. Choose another name.")
        checked[name] = checked_rows(block, f"the feature block '{name}'", num_documents)
    return checked


def checked_rows(block: Any, what: str, num_documents: int) -> Any:
    """An array of documents × values."""
    block = _as_numbers(block, what)
    block = block[:, None] if block.ndim == 1 else block
    if block.ndim != 2 or not block.shape[1]:
        raise InputError(f"The shape of {what} is {block.shape}. Give documents × values.")
    check_length(f"rows of {what}", len(block), num_documents)
    if is_traced(block):
        return block
    bad = np.argwhere(~(np.abs(block) < _FLOAT32_SAFE))
    if len(bad):
        raise InputError(
            f"Document {bad[0, 0]} has the value {block[tuple(bad[0])]} in column {bad[0, 1]} of {what}. "
            f"Values must be finite and below {_FLOAT32_SAFE:g}; fill in or drop the others."
        )
    return block.astype(np.float32)


def checked_weights(weights: Any, num_documents: int) -> Any:
    values = _as_numbers(weights, "weights")
    if values.ndim != 1:
        raise InputError(f"weights has the shape {values.shape}. Give one number for each document.")
    check_length("weights", len(values), num_documents)
    if is_traced(values):
        return values
    if len(bad := np.flatnonzero(~((values >= 0) & (values <= MAX_COUNT)))):
        raise InputError(f"Document {bad[0]} has the weight {values[bad[0]]}. Give one from 0 to {MAX_COUNT:g}.")
    if not values.any():
        raise InputError("All weights are zero. Give at least one document a weight above 0.")
    return values.astype(np.float32)


def checked_targets(targets: Any, num_documents: int) -> Any:
    values = _as_numbers(targets, "targets")
    has_columns = values.ndim == 2 and values.shape[1] > 1 and len(values) == num_documents
    values = values if has_columns else values.ravel()
    check_length("targets", len(values), num_documents)
    if (np.abs(values) >= _FLOAT32_SAFE).any():
        raise InputError(f"targets must be finite and below {_FLOAT32_SAFE:g}. Mark a missing one with NaN.")
    return values.astype(np.float32)


def checked_vectors(vectors: Any) -> list[np.ndarray]:
    """Each document's tokens × dimensions. Small types stay small, and the others become float32."""
    if is_traced(vectors):
        raise InputError("Vectors cannot be traced here. Make the corpus outside, and pass it in.")
    try:
        bags = [np.asarray(bag) for bag in vectors]
        filled = [bag for bag in bags if bag.size]
        kind = np.result_type(*{bag.dtype for bag in filled})
    except (TypeError, ValueError) as error:
        raise InputError(f"vectors must hold an array of tokens × dimensions for each document: {error}") from None
    width = filled[0].shape[-1] if filled[0].ndim else 0
    for row, bag in enumerate(bags):
        if bag.size and (bag.dtype.kind not in "fiu" or bag.shape[1:] != (width,) or width < 2):
            raise InputError(
                f"Document {row} has vectors of the shape {bag.shape} and type {bag.dtype}. Give each document "
                "numbers as tokens × dimensions, with the same two or more dimensions for all."
            )
        if bag.size and not float(np.abs(bag).max()) < _FLOAT32_SAFE:
            raise InputError(f"Document {row} has a vector that is not finite, or past {_FLOAT32_SAFE:g}. Drop it.")
    check_limit("The number of dimensions", width, MAX_DIMENSIONS, "Project the vectors on fewer.")
    return [bag.reshape(-1, width).astype(kind if kind.itemsize <= 2 else np.float32, copy=False) for bag in bags]


def checked_positions(positions: Any, sizes: Sequence[int]) -> list[np.ndarray]:
    """From each document's positions, or from one array of them for all."""
    positions = [positions] * len(sizes) if getattr(positions, "ndim", 3) == 2 else positions
    check_length("arrays of positions", len(positions), len(sizes))
    found = []
    for row, (places, size) in enumerate(zip(positions, sizes, strict=True)):
        places = _as_numbers(places, "positions") if size else np.zeros((0, 2))
        if places.shape != (size, 2) or not (np.isfinite(places) & (places >= 0)).all():
            raise InputError(
                f"Document {row} has {size} tokens, and positions of the shape {places.shape}. Give a finite "
                "row and column from 0 for each token."
            )
        found.append(places)
    return found


def checked_regions(
    categorical: Sequence[Any], codewords: Sequence[Any], sizes: Sequence[int]
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Joins each region's one-hot features and codeword counts, padded to (images, regions, words)."""
    check_length("codeword arrays", len(codewords), len(categorical))
    if not len(codewords):
        raise InputError("There are no images. Give one array of regions for each.")
    bags = [_as_numbers(bag, "codewords") for bag in codewords]
    segments = (*map(int, sizes), bags[0].shape[-1])
    check_limit("The vocabulary size", sum(segments), MAX_VOCABULARY, "Use fewer levels and codewords.")
    offsets = np.cumsum((0, *segments[:-1]))
    counts = np.zeros((len(bags), max(1, *map(len, bags)), sum(segments)), np.float32)
    for image, (levels, bag) in enumerate(zip(categorical, bags, strict=True)):
        levels = _as_numbers(levels, "categorical")
        if levels.shape != (len(bag), len(sizes)) or bag.shape != (len(bag), segments[-1]):
            raise InputError(
                f"Image {image} has features of shape {levels.shape} and codewords of shape {bag.shape}. "
                f"Give (regions, {len(sizes)}) and (regions, {segments[-1]})."
            )
        if not ((levels >= 0) & (levels < segments[:-1]) & (levels == np.floor(levels))).all():
            raise InputError(f"Image {image} has a feature that is no whole number from 0 to below {sizes}.")
        if not ((bag >= 0) & (bag <= MAX_COUNT)).all():
            raise InputError(f"Image {image} has a codeword count that is negative or not finite.")
        counts[image, np.arange(len(bag))[:, None], levels.astype(int) + offsets[:-1]] = 1
        counts[image, : len(bag), offsets[-1] :] = bag
    return counts, segments
