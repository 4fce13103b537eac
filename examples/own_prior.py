"""A prior with no closed-form updates. `fit` trains it with NumPyro's ELBO and Optax, beside our hinge."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import LogisticNormal, MulticlassHinge


class LogisticStudent(LogisticNormal):
    """Heavy tails for the topics' logits. The Gaussian guide over the site "logits" is inherited."""

    def model(self, category, num_categories):
        centre = numpyro.param("centre", jnp.zeros(self.num_topics))
        logits = numpyro.sample("logits", dist.StudentT(4.0, centre, 1.0).to_event(1))
        return jax.nn.softmax(logits)


pixels, digits = load_digits(return_X_y=True)
corpus = mmjax.Corpus.from_counts(pixels, digits)
model = mmjax.TopicModel(LogisticStudent(20), heads=[MulticlassHinge()])
fitted = mmjax.fit(model, corpus[::2], iterations=8)
print(f"accuracy {fitted.score(corpus[1::2]):.3f}")
