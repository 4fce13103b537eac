"""Words and vectors in one model. The views share each document's mix, so a picture alone gives likely words."""

import numpy as np
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, Vectors, Words

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
digits = load_digits()
captions = [f"{NAMES[digit]} {'odd' if digit % 2 else 'even'}" for digit in digits.target]
# A token is the picture with one of its rows blanked out.
vectors = (digits.images[:, None] * (1 - np.eye(8))[:, :, None]).reshape(-1, 8, 64)

train = mmjax.Corpus.join(
    words=mmjax.Corpus.from_texts(captions[::2], ngrams=1, stem_length=0),
    patches=mmjax.Corpus.from_vectors(vectors[::2]),
)
model = mmjax.TopicModel(Dirichlet(40, alpha=0.05), {"words": Words(), "patches": Vectors(concentration=20.0)})
fitted = mmjax.fit(model, train, iterations=15)
print(fitted.top_words(2, view="words")[:5])

found = fitted.likely_words(mmjax.Corpus.from_vectors(vectors[1::2]), 2, view="words")
right = [len(set(words) & set(caption.split())) / 2 for words, caption in zip(found, captions[1::2], strict=True)]
print(f"words that are right, from the picture alone {np.mean(right):.3f}")
