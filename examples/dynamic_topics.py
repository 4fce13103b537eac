"""A dynamic topic model (Blei and Lafferty 2006): each topic's words drift from one period to the next."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro

import mmjax
from mmjax.models import Dirichlet, Words

PERIODS, DRIFT = 5, 0.5


class Dynamic(Words):
    def topics(self, num_topics, segments):
        first = numpyro.param("first", jnp.zeros((num_topics, segments[0])))
        steps = numpyro.param("steps", jnp.zeros((PERIODS, num_topics, segments[0])))
        numpyro.factor("drift", -((steps / DRIFT) ** 2).sum() / 2)
        return jax.nn.log_softmax(first + steps.cumsum(0))

    def model(self, topics, z, tokens, covariates):
        period = covariates.astype(int)
        numpyro.factor("words", topics[period, z, tokens.observed])


# Each of two themes has four lasting words, and then a word of the day for each period.
THEMES = (
    "engine road wheel driver horse steam petrol diesel electric",
    "song band singer concert sheet vinyl tape disc stream",
)
words, random = np.array([theme.split() for theme in THEMES]), np.random.default_rng(0)
periods, texts = np.arange(400) % PERIODS, []
for period in periods:
    themes = random.choice(2, 30, p=random.dirichlet([0.1, 0.1]))
    texts.append(" ".join(words[themes, random.choice([0, 1, 2, 3, 4 + period, 4 + period], 30)]))

corpus = mmjax.Corpus.from_texts(texts, covariates=periods[:, None], ngrams=1, stem_length=0)
fitted = mmjax.fit(mmjax.TopicModel(Dirichlet(2), Dynamic(weighting="none")), corpus, iterations=30)
logits = fitted.params["first"] + fitted.params["steps"].cumsum(0)
top = np.array(corpus.vocabulary)[logits.argmax(-1)].T
print("each topic's top word in each period", top.tolist())
print(f"those that are right {max(np.mean(top == words[:, 4:]), np.mean(top[::-1] == words[:, 4:])):.3f}")
