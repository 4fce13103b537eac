"""Held-out perplexity by document completion."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Array

from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.packing import pack_counts
from mmjax._data.views import ONLY, Views
from mmjax._errors import InputError
from mmjax._fitted.inferring import measure_documents
from mmjax._fitted.inputs import covariates_for
from mmjax._fitted.topics import word_counts, word_probabilities
from mmjax.inference._batch import Batch
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._tokens import TokenKind
from mmjax.inference._tokens.words import WordKind

_ENTRIES_AT_ONCE = 200_000


def split_tokens(counts: sp.csr_array, seed: int) -> tuple[sp.csr_array, sp.csr_array]:
    """Sends each token to one half at random. What a fractional count has beyond whole tokens goes as one."""
    generator, whole = np.random.default_rng(seed), np.floor(counts.data)
    first, tokens = counts.copy(), generator.binomial(whole.astype(np.int64), 0.5)
    first.data = tokens + (counts.data - whole) * generator.integers(0, 2, counts.nnz)
    first.eliminate_zeros()
    return first, sp.csr_array(counts - first)


def perplexity_of(mixes: np.ndarray, topics: np.ndarray, counts: sp.csr_array) -> float:
    entries, total = counts.tocoo(), 0.0
    for start in range(0, entries.nnz, _ENTRIES_AT_ONCE):
        part = slice(start, start + _ENTRIES_AT_ONCE)
        probability = np.einsum("ek,ek->e", mixes[entries.row[part]], topics.T[entries.col[part]])
        total += entries.data[part] @ np.log(probability, dtype=np.float64)
    if not counts.sum():
        raise InputError("The documents have too few known words to hold any out. Give more or longer ones.")
    return float(np.exp(-total / counts.sum()))


def _mean_mix(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return {"mix": inferred.mix}


def has_perplexity(view: TokenKind) -> bool:
    return isinstance(view, WordKind) and not view.recipe.reads - {"counts"}


def completion_perplexity(result: Result, corpus: Corpus, seed: int) -> float:
    if not has_perplexity(result.program.view()):
        raise InputError(
            "Perplexity is defined for words whose topics are the same in every document, not for regions or vectors. "
            "Use score or evaluate."
        )
    result, known = result.unmerged(), np.asarray(result.preparation.main.known_words)
    seen, held_out = split_tokens(sp.csr_array(word_counts(corpus._data.blocks, len(known)) * known), seed)
    # The heads play no part, so their features need not be there.
    data = Data(Views({ONLY: pack_counts(seen)}), covariates=covariates_for(result, corpus.covariates))
    mixes = measure_documents(_mean_mix, result.on_real_words(), data, len(corpus), settled=True)["mix"]
    if corpus.weights is not None:
        held_out = sp.csr_array(held_out * np.asarray(corpus.weights)[:, None])
    return perplexity_of(mixes, word_probabilities(result), held_out)
