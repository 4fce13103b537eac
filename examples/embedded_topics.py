"""An embedded topic model (Dieng, Ruiz and Blei 2020) with the hinge. Optax fits the embeddings, on the fast path."""

import equinox as eqx
import jax
import numpyro
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, MulticlassHinge, Words


class Embedded(Words):
    """Words and topics are points in one space, and a topic favours the words that lie its way."""

    dimensions: int = eqx.field(static=True, default=16)

    def topics(self, num_topics, segments):
        def points(name, count):
            return numpyro.param(name, lambda key: 0.1 * jax.random.normal(key, (count, self.dimensions)))

        return jax.nn.softmax(points("topic_vectors", num_topics) @ points("word_vectors", segments[0]).T)


pixels, digits = load_digits(return_X_y=True)
corpus = mmjax.Corpus.from_counts(pixels, digits)
model = mmjax.TopicModel(Dirichlet(20), Embedded(), [MulticlassHinge()])
fitted = mmjax.fit(model, corpus[::2])
print("word vectors", fitted.params["word_vectors"].shape)
print(f"accuracy {fitted.score(corpus[1::2]):.3f}")
