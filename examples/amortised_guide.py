"""An amortised guide with the hinge: a small network maps counts to the guide, so prediction is one forward pass."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import LogisticNormal, MulticlassHinge


def layer(name, inputs, width):
    weights = numpyro.param(name, lambda key: 0.1 * jax.random.normal(key, (inputs.shape[1], width)))
    return inputs @ weights + numpyro.param(f"{name}_bias", jnp.zeros(width))


class Amortised(LogisticNormal):
    """These parameters have no document axis, so all documents share them, and they are stored with the model."""

    def guide(self, num_documents, counts):
        hidden = jnp.tanh(layer("hidden", jnp.log1p(counts) - 1, 32))
        location, spread = layer("location", hidden, self.num_topics), layer("spread", hidden, self.num_topics)
        numpyro.sample("logits", dist.Normal(location, jax.nn.softplus(spread - 1)).to_event(1))


pixels, digits = load_digits(return_X_y=True)
corpus = mmjax.Corpus.from_counts(pixels, digits)
model = mmjax.TopicModel(Amortised(16), heads=[MulticlassHinge()])
fitted = mmjax.fit(model, corpus[::2], method=mmjax.inference.SVI(iterations=12, learning_rate=0.03))
print(f"accuracy {fitted.score(corpus[1::2]):.3f}")
