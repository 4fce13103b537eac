"""Seeded corpora of any size, with classes, tags and targets, for checks and timings that need no files."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mmjax._data.corpus import Corpus

TOPICS, CLASSES = 20, 5
_LENGTH, _REGIONS, _PATCHES_IN_A_REGION, _CODEWORDS, _LEVELS, _DIMENSIONS = 100, 10, 20, 50, 8, 64
_DOCUMENTS_AT_ONCE = 20_000


def _topics(labels: np.ndarray, length: int, generator: np.random.Generator) -> np.ndarray:
    """Each token's topic: one of its class's, or one of three others that its document has."""
    own = labels[:, None] + CLASSES * generator.integers(0, TOPICS // CLASSES, (len(labels), 1))
    others = generator.integers(0, TOPICS, (len(labels), 3))[:, np.arange(length) % 3]
    return np.where(generator.random(others.shape) < 0.4, own, others)


def _zipf(topics: np.ndarray, size: int, generator: np.random.Generator) -> np.ndarray:
    """A topic is Zipf's law over its own order of the words."""
    orders = np.random.default_rng(size).permuted(np.tile(np.arange(size, dtype=np.int32), (TOPICS, 1)), axis=1)
    return orders[topics, ((size + 1) ** generator.random(topics.shape)).astype(int) - 1]


def _counted(words: np.ndarray, size: int) -> sp.csr_array:
    ends = np.arange(len(words) + 1) * words.shape[1]
    counts = sp.csr_array((np.ones(words.size, np.float32), words.ravel(), ends), shape=(len(words), size))
    counts.sum_duplicates()
    return counts


def _responses(labels: np.ndarray, num_tags: int) -> dict[str, Any]:
    tags = (labels[:, None] + np.arange(num_tags)) % CLASSES < 2
    return {"labels": labels, "tags": tags, "targets": labels.astype(float)}


def _labels(tokens: int, length: int) -> np.ndarray:
    return np.arange(tokens // length) % CLASSES


def _parts(labels: np.ndarray) -> list[np.ndarray]:
    return np.array_split(labels, -(-len(labels) // _DOCUMENTS_AT_ONCE))


def word_counts(tokens: int, seed: int = 0, num_words: int = 10_000) -> tuple[sp.csr_array, np.ndarray]:
    generator, labels = np.random.default_rng(seed), _labels(tokens, _LENGTH)
    words = (_zipf(_topics(part, _LENGTH, generator), num_words, generator) for part in _parts(labels))
    return sp.vstack([_counted(part, num_words) for part in words], format="csr"), labels


def words(tokens: int, seed: int = 0, num_words: int = 10_000, num_tags: int = CLASSES) -> Corpus:
    counts, labels = word_counts(tokens, seed, num_words)
    return Corpus.from_counts(counts, **_responses(labels, num_tags))


def few_labels(tokens: int, seed: int = 0) -> Corpus:
    counts, labels = word_counts(tokens, seed)
    return Corpus.from_counts(counts, [None if row // CLASSES % 2 else label for row, label in enumerate(labels)])


def regions(tokens: int, seed: int = 0) -> Corpus:
    """A token is a patch."""
    generator, labels = np.random.default_rng(seed), _labels(tokens, _REGIONS * _PATCHES_IN_A_REGION)
    levels: list[Any] = []
    bags: list[Any] = []
    for part in _parts(labels):
        topics = _topics(part, _REGIONS, generator)
        patches = _zipf(topics.reshape(-1, 1).repeat(_PATCHES_IN_A_REGION, 1), _CODEWORDS, generator)
        levels += list(_zipf(topics, _LEVELS, generator)[..., None])
        bags += list(_counted(patches, _CODEWORDS).toarray().reshape(len(part), _REGIONS, -1))
    return Corpus.from_regions(levels, bags, sizes=(_LEVELS,), **_responses(labels, CLASSES))


def vectors(tokens: int, seed: int = 0, length: int = _LENGTH) -> Corpus:
    generator, labels = np.random.default_rng(seed), _labels(tokens, length)
    directions = np.random.default_rng(0).integers(-40, 41, (TOPICS, _DIMENSIONS), np.int8)
    bags: list[Any] = []
    for part in _parts(labels):
        noise = generator.integers(-60, 61, (len(part), length, _DIMENSIONS), np.int8)
        bags += list(directions[_topics(part, length, generator)] + noise)
    return Corpus.from_vectors(bags, **_responses(labels, CLASSES))


def with_covariates(tokens: int, seed: int = 0) -> Corpus:
    """Words, whose documents' classes are the covariates."""
    corpus = words(tokens, seed)
    return corpus.with_covariates(np.asarray(corpus.labels)[:, None] == np.array(corpus.classes))
