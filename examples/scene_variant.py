"""A variant of the scene model: a Dirichlet for each category in place of its logistic normal, on plain words."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, SceneHinge, Words


class PerCategory(Dirichlet):
    """Its α has no closed form, so Optax follows the bounds, which the hinge weights by its duals."""

    @property
    def has_categories(self):
        return True

    def model(self, category, num_categories):
        start = jnp.full((num_categories, self.num_topics), self.alpha)
        alpha = numpyro.param("alpha", start, constraint=dist.constraints.positive)
        return numpyro.sample("mix", dist.Dirichlet(alpha[category]))


corpus = mmjax.Corpus.from_counts(*load_digits(return_X_y=True))
model = mmjax.TopicModel(PerCategory(20), Words(), [SceneHinge(margin=16.0)])
method = mmjax.inference.CoordinateAscent(iterations=10, inner_steps=4, gradient_steps=10, learning_rate=0.2)
fitted = mmjax.fit(model, corpus[::3], method=method)
print("each digit's favourite topic", fitted.params["alpha"].argmax(1))
print(f"accuracy {fitted.score(corpus[1::3]):.3f}")
