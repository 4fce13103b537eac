"""A digest of each document, by which equal ones are known: in the folds, and between training and scoring."""

import hashlib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jaxtyping import Array, Bool, Int, UInt32

from mmjax._data.arrays import is_traced
from mmjax._data.collection import Collection

# 64 bits as two halves, which JAX holds without float64. An empty document has 0, and equals no other.
Digests = UInt32[Array | np.ndarray, "documents 2"]


def _halves(values: Any) -> np.ndarray:
    return np.asarray(values, "<u8").view("<u4").reshape(-1, 2)


def _whole(digests: Digests) -> np.ndarray:
    return np.ascontiguousarray(digests, "<u4").view("<u8").ravel()


def _of_bytes(contents: Iterable[Any]) -> np.ndarray:
    found = (hashlib.sha256(content).digest()[:8] if len(content) else bytes(8) for content in contents)
    return _halves(np.frombuffer(b"".join(found), "<u8"))


def of_arrays(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return _of_bytes(array.tobytes() for array in arrays)


def of_collection(collection: Collection) -> np.ndarray:
    """An image is its file's bytes. Texts that differ only in case and spacing are equal."""

    def content(value: Path | str) -> bytes:
        if isinstance(value, Path):
            return value.read_bytes()
        return " ".join(unicodedata.normalize("NFKC", value).lower().split()).encode(errors="surrogatepass")

    return _of_bytes(content(item.content) for item in collection.items)


def of_counts(counts: sp.csr_array) -> np.ndarray:
    """The sum over a row of each (word, count), mixed as in SplitMix64."""
    mixed = (counts.indices.astype(np.uint64) << np.uint64(32)) | counts.data.astype(np.float32).view(np.uint32)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return _halves(np.diff(np.concatenate([np.zeros(1, np.uint64), mixed.cumsum()])[counts.indptr]))


def first_equal(digests: Digests) -> Int[Array | np.ndarray, "documents"]:
    """For each document, the row of the first that equals it."""
    if is_traced(digests):
        _, first, group = jnp.unique(digests, return_index=True, return_inverse=True, axis=0, size=len(digests))
        return jnp.where(digests.any(1), first[group.ravel()], jnp.arange(len(digests)))
    _, first, group = np.unique(_whole(digests), return_index=True, return_inverse=True)
    return np.where(np.any(digests, 1), first[group], np.arange(len(digests)))


def counted(digests: Any, weights: Any) -> Any:
    """With 0 for the documents that have no weight."""
    return digests if digests is None or weights is None else digests * (weights > 0)[:, None]


def are_among(digests: Digests, others: Digests) -> Bool[np.ndarray, "documents"]:
    return np.isin(_whole(digests), _whole(others)) & np.any(digests, 1)


def distinct(*digests: Digests) -> Digests:
    """Sorted, so that they tell nothing of the documents' order. Traced ones are only joined."""
    if is_traced(digests):
        return jnp.concatenate(digests)
    values = np.unique(np.concatenate(list(map(_whole, digests))))
    return _halves(values[values > 0])
