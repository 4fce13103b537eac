"""Brings new data into the words or codewords of the training data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from mmjax._data.arrays import is_traced, pad_axis
from mmjax._data.blocks import Blocks
from mmjax._data.columns import Columns
from mmjax._data.corpus import Corpus
from mmjax._data.covariates import in_order_of
from mmjax._data.digests import of_counts
from mmjax._data.encoder import Encoder
from mmjax._data.origin import Coding
from mmjax._data.packing import pack_counts
from mmjax._data.views import ONLY, Views
from mmjax._errors import InputError, warn
from mmjax._io.read import encode
from mmjax.inference._batch import in_corpus_order


def in_terms_of(corpus: Corpus, codings: Mapping[str, Coding], columns: Columns) -> Corpus:
    """Words, and the columns of features and covariates, are matched by name where both sides have names."""
    own = dict(corpus._columns.blocks)
    for block, names in columns.blocks:
        if own.get(block, names) == names:
            continue
        if block is None:
            corpus = corpus.with_covariates(in_order_of(names, own[block], corpus.covariates))
        elif missing := [name for name in names if name not in own[block]]:
            raise InputError(f"The {block} lack the columns {missing[:10]}, which training had. Add them.")
        else:
            places = np.array([own[block].index(name) for name in names])
            corpus = corpus.with_features(**{block: corpus.features[block][:, places]})
    if not corpus.views:
        return _in_words_of(corpus, *codings.get(ONLY, Coding()))
    given = {name: corpus.view(name) for name in corpus.views}
    found = {name: _in_words_of(part, *codings.get(name, Coding())) for name, part in given.items()}
    return corpus if all(found[name] is given[name] for name in given) else Corpus.join(**found)


def _in_words_of(corpus: Corpus, vocabulary: tuple[str, ...] | None, encoder: Encoder | None) -> Corpus:
    """Redoes the counts of a corpus that was read with a codebook or a vocabulary of its own."""
    origin = corpus._origin
    if origin.collection is not None and origin.encoder is not None and (encoder or not vocabulary):
        if encoder is None or origin.encoder.fingerprint == encoder.fingerprint:
            return corpus
        again = encode(origin.collection, encoder)
        corpus = corpus._with_data(
            views=again._data.views, placed=again._data.placed, features=corpus.features | again.features
        )
        return dataclasses.replace(corpus, object_names=again.object_names, _sources=again._sources)
    if vocabulary is None or corpus.vocabulary is None or corpus.vocabulary == vocabulary:
        return corpus
    column = {word: index for index, word in enumerate(vocabulary)}
    entries = corpus.counts.tocoo()
    words = np.array([column.get(word, len(vocabulary)) for word in corpus.vocabulary])[entries.col]
    counts = sp.csr_array((entries.data, (entries.row, words)), shape=(len(corpus), len(vocabulary) + 1))
    digests = corpus._data.digests if encoder and corpus.texts else of_counts(counts)
    return corpus._with_data(views=Views({ONLY: pack_counts(counts)}), digests=digests)._with_source(vocabulary=None)


def known_shares(corpus: Corpus, known: Any) -> Any:
    """Of each document's tokens. `known` has a flag for each word, or how far it counts as known."""
    blocks, kept = corpus._data.blocks, corpus._origin.coverage
    known = pad_axis(known, max(blocks.num_words, len(known)), 0)[: blocks.num_words]
    sums: Any
    if is_traced((blocks, known)):
        blocks = jax.tree.map(jnp.asarray, blocks)
        known = jnp.asarray(known)
        kept_tokens = blocks.restricted(known).lengths() if known.dtype == bool else blocks.dot(known[:, None])[:, 0]
        sums = jnp.stack([kept_tokens, blocks.lengths()], 1)
        sums = in_corpus_order(sums, blocks.document.ravel(), len(corpus))
    elif np.all(known == 1):
        sums = blocks.distinct_tokens()[:, None].repeat(2, 1)
    else:
        sums = corpus.counts @ np.stack([known, np.ones(len(known))], 1)
    return sums[:, 0] / (sums[:, 1] + (sums[:, 1] == 0)) * (1 if kept is None else kept)


def warn_of_unknown(blocks: Blocks, known: np.ndarray) -> None:
    words = blocks.used_words()
    if unknown := len(words) - int(known[words[words < len(known)]].sum()):
        warn(f"Ignored {unknown} distinct words that training never saw.")
