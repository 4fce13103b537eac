"""Labeled LDA (Ramage et al. 2009): a topic for each tag, and a document may use only its own tags' topics."""

import numpy as np
import numpyro
import numpyro.distributions as dist
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet


class Labeled(Dirichlet):
    """The covariates flag the topics that a document may use."""

    def model(self, category, num_categories, covariates):
        return numpyro.sample("mix", dist.Dirichlet(self.alpha * covariates + 1e-12))


# Each document is two digits on top of each other, and its tags say which.
pixels, digits = load_digits(return_X_y=True)
pairs = np.random.default_rng(0).integers(0, len(digits), (1200, 2))
counts, tags = pixels[pairs].sum(1), np.eye(10)[digits[pairs]].max(1)

train = mmjax.Corpus.from_counts(counts[:900], covariates=tags[:900])
fitted = mmjax.fit(mmjax.TopicModel(Labeled(10)), train, iterations=20)
print(f"mass on forbidden topics {(fitted.transform(train) * (1 - tags[:900])).sum(1).max():.0e}")

# A new document may use any topic.
mixes = fitted.transform(mmjax.Corpus.from_counts(counts[900:], covariates=np.ones((300, 10))))
print(f"largest topics that are a true tag {tags[900:][np.arange(300), mixes.argmax(1)].mean():.3f}")
