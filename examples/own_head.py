"""A head and a penalty of your own. Both train on the fast path, with nothing to derive."""

import jax
import jax.numpy as jnp
import numpyro
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, Head, Penalty


class SquaredHinge(Head):
    """One class against the rest. Optax fits the weights that `documents.linear` declares."""

    predicts = "labels"

    def __call__(self, documents):
        scores = documents.linear(documents.num_classes)
        signs = 2 * jax.nn.one_hot(documents.labels, documents.num_classes) - 1
        numpyro.factor("loss", -(jnp.maximum(1 - signs * scores, 0) ** 2).sum(-1))
        return scores


def few_topics(documents):
    """Rewards documents that keep to few topics."""
    numpyro.factor("focus", (documents.topics**2).sum(-1))


pixels, digits = load_digits(return_X_y=True)
corpus = mmjax.Corpus.from_counts(pixels, digits)
model = mmjax.TopicModel(Dirichlet(20), heads=[SquaredHinge(tau=50.0), Penalty(few_topics, tau=30.0)])
fitted = mmjax.fit(model, corpus[::2])
print(f"accuracy {fitted.score(corpus[1::2]):.3f}")
