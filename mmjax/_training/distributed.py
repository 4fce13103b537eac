"""Joins the corpora of several processes into one sharded batch. Only names, shapes and digests are exchanged."""

import collections
import dataclasses
import json
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding

from mmjax._data.arrays import pad_axis
from mmjax._data.blocks import Blocks, RowBlocks
from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.digests import counted, first_equal
from mmjax._data.labels import ordered
from mmjax._data.packing import repacked
from mmjax._data.recoding import recoded, with_objects
from mmjax._data.views import Views
from mmjax._errors import InputError
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._compiling import SPLIT, mesh_of


def _from_all(value: Any) -> list[Any]:
    """Every process's JSON value, in order of process."""
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    return [
        json.loads(row.tobytes()) for row in multihost_utils.process_allgather(pad_axis(text, longest, fill=ord(" ")))
    ]


def add_up(sums: Any) -> Any:
    """Completes sums over this process's documents."""
    return jax.tree.map(lambda parts: parts.sum(0), multihost_utils.process_allgather(jax.tree.map(np.asarray, sums)))


def all_equal(value: int) -> bool:
    return len(set(_from_all(value))) == 1


def _with_common_rows(blocks: Blocks, size: int) -> Blocks:
    width = blocks.counts.shape[2] if isinstance(blocks, RowBlocks) else 0
    widths, sizes = zip(*_from_all([width, blocks.num_words]), strict=True)
    blocks = (blocks if width == max(widths) else repacked(blocks, np.arange(size), max(widths))).with_words(max(sizes))
    if not all_equal(blocks.num_words):
        raise InputError(f"The processes' tokens have the sizes {sizes}. Read them all with one codebook, by like=.")
    return blocks


def _in_common_shape(blocks: Blocks) -> Blocks:
    num_blocks, num_slots, inner = np.max(_from_all([*blocks.document.shape, blocks.inner_size()]), 0).tolist()
    return blocks.with_inner_size(inner).resized(num_blocks, num_slots)


def in_common_terms(corpus: Corpus) -> Corpus:
    """This process's corpus, with the names and shapes of all."""
    encoders = repr([coding.encoder and coding.encoder.fingerprint for _, coding in corpus._codings()])
    own = [corpus.classes, corpus.tag_names, corpus._tag_counts, corpus.object_names, corpus._outlined, encoders]
    classes, tag_names, tag_counts, objects, outlined, fingerprints = zip(*_from_all(own), strict=True)
    if len(set(fingerprints)) > 1:
        raise InputError("The processes read their data with different codebooks or vocabularies. Share one, by like=.")
    counts: collections.Counter[Any] = collections.Counter()
    for names, numbers in zip(tag_names, tag_counts, strict=True):
        counts.update(dict(zip(names, numbers, strict=True)))
    views = Views.aligned({name: _with_common_rows(blocks, len(corpus)) for name, blocks in corpus._data.views.items()})
    corpus = with_objects(
        corpus._with_data(views=views.map(_in_common_shape)), ordered(name for names in objects for name in names)
    )
    corpus = recoded(
        corpus, ordered(name for names in classes for name in names), {tag: counts[tag] for tag in ordered(counts)}
    )
    in_masks = ordered(name for names in outlined for name in names)
    return dataclasses.replace(corpus, _lacks_labels=any(_from_all(corpus._lacks_labels)), _outlined=in_masks)


def all_digests(data: Data) -> np.ndarray:
    """Those of all processes, in the numbering of `read(shard=...)`. Padding has 0."""
    own = np.zeros((0, 2), np.uint32) if data.digests is None else np.asarray(counted(data.digests, data.weights))
    longest = max(_from_all(int(np.max(data.blocks.document)) + 1))
    return np.swapaxes(multihost_utils.process_allgather(pad_axis(own, longest)), 0, 1).reshape(-1, 2)


def joined(data: Data, digests: np.ndarray, devices: tuple[Any, ...]) -> Batch:
    """One batch over all processes."""
    batch = jax.device_get(arrange(data, len(devices) // jax.process_count()))
    # The numbering of `read(shard=...)`, which gives each document the random numbers that it has in the whole.
    index, rank = (own * jax.process_count() + jax.process_index() for own in (batch.index, batch.rank))
    group = np.unique(first_equal(digests), return_inverse=True)[1][index.clip(0)].astype(np.int32)
    batch = dataclasses.replace(batch, index=np.where(batch.index >= 0, index, -1), rank=rank, group=group)
    sharding = NamedSharding(mesh_of(devices), SPLIT)
    return jax.tree.map(lambda part: jax.make_array_from_process_local_data(sharding, part), batch)
