"""Topics seeded by words: a factor on β gives each of the first topics pseudo-counts of its seeds."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, Words


class Seeded(Words):
    pseudo_counts: jax.Array

    def __init__(self, pseudo_counts):
        super().__init__()
        self.pseudo_counts = pseudo_counts

    def topics(self, num_topics, segments):
        beta = super().topics(num_topics, segments)
        numpyro.factor("seeds", (self.pseudo_counts * jnp.log(beta[: len(self.pseudo_counts)])).sum())
        return beta


words = [f"row{row}_column{column}" for row in range(8) for column in range(8)]
seeds = [{"row0_column3", "row0_column4"}, {"row7_column3", "row7_column4"}, {"row4_column2", "row5_column2"}]
pseudo_counts = 3000.0 * np.array([[word in own for word in words] for own in seeds])
corpus = mmjax.Corpus.from_counts(load_digits().data, vocabulary=words)
top = mmjax.fit(mmjax.TopicModel(Dirichlet(10), Seeded(pseudo_counts)), corpus).top_words(4)[: len(seeds)]
print(*top, sep="\n")
shown = [own <= set(found) for own, found in zip(seeds, top, strict=True)]
print(f"topics that show their seeds {np.mean(shown):.3f}")
