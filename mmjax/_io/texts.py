"""Raw text as counts, through scikit-learn's vectoriser."""

import dataclasses
import functools
import hashlib
import unicodedata
from typing import Any

from mmjax._data.collection import Collection
from mmjax._data.corpus import Corpus, Origin
from mmjax._errors import InputError

_MOST_WORDS = 100_000
_DOCUMENTS_TO_DROP_RARE_WORDS = 100


def _vectoriser(**options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(preprocessor=lambda text: unicodedata.normalize("NFKC", text).lower(), **options)


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder:
    vocabulary: tuple[str, ...]

    kind = "texts"
    default_features = ()

    @classmethod
    def learn(cls, collection: Collection) -> "TextEncoder":
        """Keeps words of two or more characters, except English stop words and those of a single text."""
        least = 2 if len(collection) >= _DOCUMENTS_TO_DROP_RARE_WORDS else 1
        vectoriser = _vectoriser(stop_words="english", min_df=least, max_features=_MOST_WORDS)
        try:
            vectoriser.fit(item.content for item in collection.items)
        except ValueError:
            raise InputError("The texts hold no words but stop words and one-off words. Give more text.") from None
        return cls(tuple(vectoriser.get_feature_names_out().tolist()))

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256("\n".join(self.vocabulary).encode()).hexdigest()

    def encode(self, collection: Collection) -> Corpus:
        counts = _vectoriser(vocabulary=self.vocabulary).transform(item.content for item in collection.items)
        corpus = Corpus.from_counts(counts, vocabulary=self.vocabulary, **collection.responses())
        names = tuple(item.name for item in collection.items)
        return dataclasses.replace(corpus, _origin=Origin(names, collection, self))


class LineEncoder(TextEncoder):
    """Its training texts were the lines of a file, so a new file is read by line too."""
