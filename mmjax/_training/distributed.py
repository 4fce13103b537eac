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
from mmjax._data.corpus import Corpus, Data
from mmjax._data.digests import counted, first_equal
from mmjax._data.labels import ordered, positions
from mmjax._data.packing import pack_counts
from mmjax._data.recoding import recoded
from mmjax._data.vectors import VectorBlocks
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


def all_equal(value: int) -> bool:
    return len(set(_from_all(value))) == 1


def _common_layout(corpus: Corpus, object_names: tuple[Any, ...]) -> Blocks:
    blocks: Any = corpus._data.blocks
    width = blocks.counts.shape[2] if isinstance(blocks, RowBlocks) else 0
    widths, sizes = zip(*_from_all([width, blocks.num_words]), strict=True)
    if width != max(widths):
        is_vectors = isinstance(blocks, VectorBlocks)
        blocks = (
            blocks.selected(range(len(corpus)), max(widths))
            if is_vectors
            else pack_counts(corpus.counts, "sparse", max(widths))
        )
    if not blocks.are_words:
        if len(set(sizes)) > 1:
            raise InputError(
                f"The processes' tokens have the sizes {sizes}. Read them all with one codebook, by like=."
            )
        if object_names:
            codes = np.full(blocks.counts.shape[:3], -1) if blocks.objects is None else np.asarray(blocks.objects)
            objects = np.append(positions(corpus.object_names, object_names), -1).astype(np.int32)[codes]
            blocks = dataclasses.replace(blocks, objects=objects, num_objects=len(object_names))
    blocks = blocks.with_words(max(sizes))
    num_blocks, num_slots, inner = np.max(_from_all([*blocks.document.shape, blocks.inner_size()]), 0).tolist()
    return blocks.with_inner_size(inner).resized(num_blocks, num_slots)


def in_common_terms(corpus: Corpus) -> Corpus:
    """This process's corpus, with the names and shapes of all."""
    encoder = corpus._origin.encoder
    own = [corpus.classes, corpus.tag_names, corpus._tag_counts, corpus.object_names, encoder and encoder.fingerprint]
    classes, tag_names, tag_counts, objects, fingerprints = zip(*_from_all(own), strict=True)
    if len(set(fingerprints)) > 1:
        raise InputError("The processes read their data with different codebooks or vocabularies. Share one, by like=.")
    counts: collections.Counter[Any] = collections.Counter()
    for names, numbers in zip(tag_names, tag_counts, strict=True):
        counts.update(dict(zip(names, numbers, strict=True)))
    object_names = ordered(name for names in objects for name in names)
    data = dataclasses.replace(corpus._data, blocks=_common_layout(corpus, object_names))
    corpus = dataclasses.replace(corpus, _data=data, object_names=object_names)
    return recoded(
        corpus, ordered(name for names in classes for name in names), {tag: counts[tag] for tag in ordered(counts)}
    )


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
    group = first_equal(digests)[index.clip(0)].astype(np.int32)
    batch = dataclasses.replace(batch, index=np.where(batch.index >= 0, index, -1), rank=rank, group=group)
    sharding = NamedSharding(mesh_of(devices), SPLIT)
    return jax.tree.map(lambda part: jax.make_array_from_process_local_data(sharding, part), batch)
