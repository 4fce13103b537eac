"""How well a topic's words go together in the documents."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.topics import with_columns


def shown_counts(corpus: Corpus, vocabulary: tuple[str, ...] | None, num_words: int) -> sp.csr_array:
    """Documents × the words that the model shows. The words of vectors are numbered by each corpus for itself."""
    counts = corpus._data.blocks.spellings().to_csr()
    if vocabulary is None or corpus.vocabulary in (None, vocabulary):
        return with_columns(counts, num_words)
    entries, column = counts.tocoo(), {word: index for index, word in enumerate(vocabulary[:num_words])}
    words = np.array([column.get(word, num_words) for word in corpus.vocabulary or ()], int)[entries.col]
    return with_columns(sp.csr_array((entries.data, (entries.row, words)), (len(corpus), num_words + 1)), num_words)


def npmi(top_words: Int[np.ndarray, "topics count"], counts: sp.csr_array) -> Float[np.ndarray, "topics"]:
    """-1 for words that never meet, 0 for independent ones, 1 for words that only occur together."""
    occurs = (counts > 0).astype(np.float64).tocsc()
    first, second = np.triu_indices(top_words.shape[1], 1)
    if not len(first):
        raise InputError("Coherence compares pairs of words. Ask for at least two.")
    values = []
    for words in top_words:
        together = (occurs[:, words].T @ occurs[:, words]).toarray() / occurs.shape[0]
        joint, alone = together[first, second], together.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(joint / (alone[first] * alone[second])) / -np.log(joint)
        values.append(np.select([joint == 0, joint == 1], [-1.0, 1.0], pairs).mean())
    return np.array(values)
