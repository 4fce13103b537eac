"""Seed words in a corpus's own tokens, and the classes that they add to it."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from mmjax._data.arrays import is_traced
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, ordered, positions
from mmjax._data.recoding import recoded
from mmjax._data.tokeniser import normalised
from mmjax._errors import InputError, warn
from mmjax.models import TopicModel


def check_spelling(seeded: Iterable[Label], classes: Iterable[Label]) -> None:
    """Seed words for "Earn" beside labels "earn" are hardly meant as a further class."""
    known = set(classes)
    spellings = {str(name).casefold(): name for name in known}
    for name in (name for name in seeded if isinstance(name, str) and name not in known):
        if str(other := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(f"The seed words name the class {name!r}, and there is {other!r} too. Spell them alike.")


def with_seeded_classes(model: TopicModel, corpus: Corpus) -> Corpus:
    if not model.seed_words or "labels" not in model._responses():
        return corpus
    names = [name for name, _ in model.seed_words]
    check_spelling(names, corpus.classes)
    new = [
        name
        for name, place in zip(names, positions(names, corpus.classes), strict=True)
        if place == len(corpus.classes)
    ]
    if not new:
        return corpus
    if is_traced(corpus._data.responses.get("labels")):
        raise InputError(f"The seed words name classes that no label has: {new}. Close over the corpus under jit.")
    if corpus.classes:
        warn(f"No label is {', '.join(map(repr, new))}, so the seed words add that as a class.")
    corpus = recoded(corpus, ordered([*corpus.classes, *new]), {})
    if not (corpus._lacks_labels and model.latent_labels):
        raise InputError(f"No document can have the class {new[0]!r} of the seed words. Add some without a label.")
    return corpus


def _rows(corpus: Corpus, words: list[str]) -> Float[np.ndarray, "words width"]:
    """Each word as a document would hold it; 0 for one that the vocabulary lacks."""
    encoder, vocabulary = corpus._origin.encoder, corpus.vocabulary
    if vocabulary is None:
        raise InputError("Seed words need words. Give texts, or counts with their vocabulary (--vocabulary).")
    if encoder is None:
        columns = {normalised(word): index for index, word in reversed(list(enumerate(vocabulary)))}
        columns |= {word: index for index, word in enumerate(vocabulary)}
        found = np.array([columns.get(word, columns.get(normalised(word), -1)) for word in words])
        return (found[:, None] == np.arange(corpus.num_words)).astype(np.float32)
    return encoder.word_rows(words, corpus.texts or [])


def seed_matrix(model: TopicModel, corpus: Corpus) -> Float[np.ndarray, "width groups"] | None:
    """The mean of the words of each class of the corpus, or in a model without classes of each entry."""
    if not model.seed_words:
        return None
    has_classes, (names, groups) = "labels" in model._responses(), zip(*model.seed_words, strict=True)
    if not has_classes and len(names) > model.num_topics:
        raise InputError(f"There are seed words for {len(names)} topics, and {model.num_topics} topics. Give more.")
    words = [word for group in groups for word in group]
    rows = _rows(corpus, words)
    column = np.repeat(positions(names, corpus.classes) if has_classes else range(len(names)), list(map(len, groups)))
    is_known, remedy = (
        np.asarray(rows.any(1)),
        "Choose others, or use an encoder (--encoder minilm), which knows any word.",
    )
    for name, group in model.seed_words:
        if not any(is_known[words.index(word)] for word in group):
            raise InputError(f"The vocabulary has none of the seed words of {name!r}: {', '.join(group)}. {remedy}")
    if not is_known.all():
        warn(f"The vocabulary lacks the seed words {', '.join(np.array(words)[~is_known])}. {remedy}")
    members = (column[:, None] == np.arange(len(corpus.classes if has_classes else names))) & is_known[:, None]
    return (rows.T @ (members / members.sum(0).clip(1))).astype(np.float32)
