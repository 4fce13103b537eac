"""SAGE (Eisenstein, Ahmed and Xing 2011): a covariate shifts the log probabilities of every topic's words."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, Words


class Additive(Words):
    def model(self, topics, z, tokens, covariates):
        effects = numpyro.param("effects", jnp.zeros((covariates.shape[1], topics.shape[1])))
        logits = jnp.log(topics[z]) + (covariates @ effects)[:, None]
        numpyro.sample("words", dist.Categorical(logits=logits), obs=tokens.observed)


# Every other digit is written with three times the ink on its left half.
pixels, is_left = load_digits().data[:400], np.arange(64) % 8 < 4
presses_left = np.arange(400)[:, None] % 2
corpus = mmjax.Corpus.from_counts(pixels * (1 + 2 * presses_left * is_left), covariates=presses_left)

fitted = mmjax.fit(mmjax.TopicModel(Dirichlet(6), Additive()), corpus, iterations=15)
effects, is_inked = fitted.params["effects"][0], pixels.mean(0) > 2
ratio = np.exp(effects[is_inked & is_left].mean() - effects[is_inked & ~is_left].mean())
print(f"ink on the left, for each unit on the right {ratio:.3f}")
