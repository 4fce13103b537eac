"""Parts of a user's own, each of which changes one piece of the program."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from mmjax import models as m


class Lopsided(m.Dirichlet):
    def model(self, category, num_categories):
        return numpyro.sample("mix", dist.Dirichlet(self.alpha * 3.0 ** jnp.arange(self.num_topics) / 9))


class Regression(m.Dirichlet):
    ridge: jax.Array

    def __init__(self, num_topics, ridge=0.1):
        super().__init__(num_topics)
        self.ridge = np.float32(ridge)

    def model(self, category, num_categories, covariates):
        effects = numpyro.param("effects", jnp.zeros((covariates.shape[1], self.num_topics)))
        return numpyro.sample("mix", dist.Dirichlet(self.alpha * jnp.exp(covariates @ effects)))

    def factors(self, params):
        numpyro.factor("ridge", -self.ridge * (params["effects"] ** 2).sum())


class Structural(m.Prior):
    """Written from nothing, with names of its own and a guide that holds a deviation."""

    def model(self, category, num_categories, covariates):
        effects = numpyro.param("effects", jnp.zeros((covariates.shape[1], self.num_topics)))
        spread = numpyro.param("spread", jnp.ones(self.num_topics), constraint=constraints.positive)
        numpyro.sample("seen", dist.Normal(numpyro.param("usual", 0.0), 1.0), obs=covariates[:, 0])
        return jax.nn.softmax(numpyro.sample("eta", dist.Normal(covariates @ effects, spread).to_event(1)))

    def guide(self, num_documents):
        shape = (num_documents, self.num_topics)
        deviation = numpyro.param("deviation", jnp.full(shape, 0.3), constraint=constraints.positive)
        numpyro.sample("eta", dist.Normal(numpyro.param("place", jnp.zeros(shape)), deviation).to_event(1))


class Sharpened(m.LogisticNormal):
    """At its default the mix is the plain softmax, which must not earn it the closed form."""

    sharpness: jax.Array

    def __init__(self, num_topics, sharpness=1.0):
        super().__init__(num_topics)
        self.sharpness = np.float32(sharpness)

    def model(self, category, num_categories):
        return jax.nn.softmax(
            self.sharpness * numpyro.sample("logits", dist.Normal().expand([self.num_topics]).to_event(1))
        )


class Amortised(m.LogisticNormal):
    def guide(self, num_documents, counts):
        shape = (counts.shape[1], self.num_topics)
        encoder = numpyro.param("encoder", lambda key: [0.1 * jax.random.normal(key, shape), jnp.zeros(shape[1])])
        numpyro.sample("logits", dist.Normal(jnp.sqrt(counts) @ encoder[0] + encoder[1], 0.3).to_event(1))


class Embedded(m.Words):
    dimensions: int = eqx.field(static=True, default=6)
    start: float = eqx.field(static=True, default=0.1)

    def topics(self, num_topics, segments):
        def points(name, count):
            return numpyro.param(name, lambda key: self.start * jax.random.normal(key, (count, self.dimensions)))

        return jax.nn.softmax(points("places", num_topics) @ points("rho", segments[0]).T)


class Background(m.Words):
    """Half of all words come from no topic."""

    def model(self, topics, z, tokens):
        numpyro.sample("words", dist.Categorical((topics[z] + 1 / topics.shape[1]) / 2), obs=tokens.observed)


class BackgroundLikelihood(m.Words):
    """`Background`, written as the first release's SVI would have read it."""

    def log_likelihood(self, topics, tokens):
        return jnp.log((topics + 1 / topics.shape[1]) / 2).T[tokens.observed]


class Saturating(m.Words):
    """Repeats of a word say less, so the likelihood depends on more than the word's id."""

    def model(self, topics, z, tokens):
        numpyro.factor("words", jnp.log(topics)[z, tokens.observed] / jnp.sqrt(jnp.maximum(tokens.counts, 1)))


class Annealed(m.Words):
    def marginal(self, topics, mix, tokens):
        total, posterior = super().marginal(topics, mix, tokens)
        return total / 3, posterior


class PatchesAlone(m.Regions):
    def model(self, topics, z, tokens):
        size = tokens.segments[-1]
        numpyro.factor("patches", (tokens.observed[..., -size:] * jnp.log(topics[:, -size:])[z]).sum(-1))


class Biased(m.MulticlassHinge):
    def __call__(self, documents):
        scores = super().__call__(documents)
        numpyro.factor("first", 0.1 * scores[:, 0])
        return scores
