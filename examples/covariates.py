"""Dirichlet-multinomial regression (Mimno and McCallum 2008): a document's α follows from its covariates."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet


class Regression(Dirichlet):
    """The mix is still Dirichlet, so the inherited guide keeps its closed-form updates."""

    def model(self, category, num_categories, covariates):
        effects = numpyro.param("effects", jnp.zeros((covariates.shape[1], self.num_topics)))
        return numpyro.sample("mix", dist.Dirichlet(self.alpha * jnp.exp(covariates @ effects)))

    def factors(self, params):
        numpyro.factor("ridge", -(params["effects"] ** 2).sum() / 8)


pixels, digits = load_digits(return_X_y=True)
corpus = mmjax.Corpus.from_counts(pixels // 6, covariates=np.eye(10)[digits])
train, test = corpus[::2], corpus[1::2]
regression = mmjax.fit(mmjax.TopicModel(Regression(20)), train)
plain = mmjax.fit(mmjax.LDA(20, learn_alpha=True), train)
print("each digit's favourite topic", regression.params["effects"].argmax(1))
print(f"perplexity of LDA, over that with covariates {plain.perplexity(test) / regression.perplexity(test):.3f}")
