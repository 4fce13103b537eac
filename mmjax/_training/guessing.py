"""The guesses of missing labels in the corpus's own order, for what does not lay a corpus out as a fit does."""

import jax
import numpy as np
from jaxtyping import ArrayLike

from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.vectors import Bag, VectorBlocks, pack_vectors
from mmjax._training.padding import Padding
from mmjax._training.prepare import task_of, unknowns_of
from mmjax._training.resolve import resolve
from mmjax.inference._batch import arrange
from mmjax.inference._state import Guesses, Task
from mmjax.models import TopicModel, Vectors


def in_one_block(data: Data, size: int) -> Data:
    return data.replace(views=data.views.map(lambda blocks: blocks.joined(size)))


def task_in_corpus_order(model: TopicModel, corpus: Corpus, key_data: ArrayLike) -> tuple[Task, Guesses]:
    """Without padding, and so with the user's numbering of words and classes."""
    resolved, unpadded = resolve(model.replace(places="none"), corpus), Padding({}, None)
    task = task_of(resolved, unpadded, arrange(in_one_block(resolved.data, len(corpus))))
    return task, unknowns_of(resolved, unpadded).guessed(task, key_data, None) or Guesses()


def infers_labels(model: TopicModel, corpus: Corpus) -> bool:
    lacks_any = corpus._lacks_labels or not corpus.classes
    return lacks_any and model.latent_labels and "labels" in model._responses() and not model.prior.has_categories


def guesses_for_vectors(model: TopicModel, corpus: Corpus, key_data: ArrayLike) -> Guesses:
    """For vectors that lie in a file. The guide reads only each document's mean direction, and those fit in memory."""
    blocks, weights = corpus._data.blocks, corpus._weights_on_host()
    assert isinstance(blocks, VectorBlocks)
    sizes, centre = np.minimum(blocks.distinct_tokens(), 1), np.zeros(blocks.num_words, np.float32)
    if all(getattr(each, "centre", True) for each in (model.emission, *model._spare_emissions)):
        means = [bag.vectors.mean(0, np.float32) for bag in blocks.bags(np.flatnonzero(sizes))]
        centre = np.average(means, 0, weights[sizes > 0]).astype(np.float32)

    def summary(bag: Bag, size: int) -> Bag:
        centred = bag.vectors - centre
        return Bag((centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-15)).sum(0, keepdims=True)[:size])

    bags = map(summary, blocks.bags(), sizes)
    summaries = corpus._with_data(views=corpus._data.with_blocks(pack_vectors(bags, sizes, 0)).views)
    plain = model.replace(emission=Vectors(centre=False, named=False))
    return jax.device_get(task_in_corpus_order(plain, summaries, key_data)[1])
