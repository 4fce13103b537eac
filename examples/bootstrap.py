"""A bootstrap as one vmapped program. A resample is a weight for each document, so all fits have one shape."""

import jax
import jax.numpy as jnp
from sklearn.datasets import load_digits

import mmjax

RESAMPLES = 6
pixels, digits = load_digits(return_X_y=True)
model, size = mmjax.MMLDA(20), len(digits[::2])
test = mmjax.Corpus.from_counts(pixels[1::2], digits[1::2])
# Each resample starts from this fit, so that topic k is the same topic in all of them.
whole = mmjax.fit(model, mmjax.Corpus.from_counts(pixels[::2], digits[::2]))


def resampled(key):
    weights = jnp.bincount(jax.random.randint(key, (size,), 0, size), length=size)
    corpus = mmjax.Corpus.from_counts(pixels[::2], digits[::2], weights=weights)
    fitted = mmjax.fit(model, corpus, start=whole, iterations=10)
    return fitted.score(test), fitted.topic_word


scores, topics = jax.jit(jax.vmap(resampled))(jax.random.split(jax.random.key(0), RESAMPLES))
print("how far each topic moves", (jnp.abs(topics - topics.mean(0)).sum(-1).mean(0) / 2).round(2))
print(f"spread {scores.std():.3f} around the accuracy {scores.mean():.3f}")
