"""Joins the corpora of several processes into one sharded batch. Only names and shapes are exchanged."""

import collections
import dataclasses
import json
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding

from mmjax._data.blocks import Blocks, RegionBlocks, SparseBlocks, pack_counts, pad_axis
from mmjax._data.corpus import Corpus
from mmjax._data.labels import ordered, positions
from mmjax._data.shapes import inner_size, with_inner_size, with_vocabulary
from mmjax._errors import InputError
from mmjax._plan import Plan, make_plan, recoded
from mmjax.inference._batch import arrange
from mmjax.inference._devices import SPLIT, mesh_of
from mmjax.models import TopicModel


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
    blocks = corpus._data.blocks
    width = blocks.counts.shape[2] if isinstance(blocks, SparseBlocks) else 0
    widths, sizes = zip(*_from_all([width, blocks.num_words]), strict=True)
    if isinstance(blocks, RegionBlocks):
        if len(set(sizes)) > 1:
            raise InputError(f"The processes' regions have {sizes} words. Read them all with one codebook, by like=.")
        if object_names:
            codes = np.full(blocks.counts.shape[:3], -1) if blocks.objects is None else np.asarray(blocks.objects)
            objects = np.append(positions(corpus.object_names, object_names), -1).astype(np.int32)[codes]
            blocks = dataclasses.replace(blocks, objects=objects, num_objects=len(object_names))
    elif width != max(widths):
        blocks = pack_counts(corpus.counts, "sparse", max(widths))
    blocks = with_vocabulary(blocks, max(sizes))
    num_blocks, num_slots, inner = np.max(_from_all([*blocks.document.shape, inner_size(blocks)]), 0).tolist()
    return with_inner_size(blocks, inner).resized(num_blocks, num_slots)


def distributed_plan(model: TopicModel, corpus: Corpus, devices: tuple[Any, ...]) -> tuple[Plan, Corpus]:
    """A plan whose data is one batch over all processes, and this process's corpus in the common terms."""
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
    corpus = recoded(
        corpus, ordered(name for names in classes for name in names), {tag: counts[tag] for tag in ordered(counts)}
    )
    plan = make_plan(model, corpus)

    batch = jax.device_get(jax.jit(arrange, static_argnums=2)(plan.data, None, len(devices) // jax.process_count()))
    # The numbering of `read(shard=...)`, which gives each document the random numbers that it has in the whole.
    index = np.where(batch.index >= 0, batch.index * jax.process_count() + jax.process_index(), -1)
    sharding = NamedSharding(mesh_of(devices), SPLIT)
    batch = jax.tree.map(
        lambda part: jax.make_array_from_process_local_data(sharding, part), dataclasses.replace(batch, index=index)
    )
    return plan._replace(data=batch), corpus
