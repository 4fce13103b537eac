"""A survival head: the logarithm of a time is normal, and some times are censored. Targets have two columns."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits

import mmjax
from mmjax.models import Dirichlet, Head


class LogNormalSurvival(Head):
    predicts, raw_targets = "targets", True

    def __call__(self, documents):
        time, is_observed = documents.targets.T
        scores = documents.linear(1)
        spread = numpyro.param("spread", 1.0, constraint=dist.constraints.greater_than(0.05))
        log_time = dist.Normal(scores[:, 0], spread)
        survived = dist.Normal(-scores[:, 0], spread).log_cdf(-jnp.log(time))
        numpyro.factor("times", jnp.where(is_observed > 0, log_time.log_prob(jnp.log(time)), survived))
        return scores


(pixels, digits), generator = load_digits(return_X_y=True), np.random.default_rng(0)
times = np.exp(digits / 3 + generator.normal(0, 0.2, len(digits)))
study_ends = generator.uniform(2, 30, len(digits))
corpus = mmjax.Corpus.from_counts(pixels, targets=np.c_[np.minimum(times, study_ends), times < study_ends])
fitted = mmjax.fit(mmjax.TopicModel(Dirichlet(20), heads=[LogNormalSurvival(tau=30.0)]), corpus[::2])
print(f"rank correlation with the true times {spearmanr(fitted.predict(corpus[1::2]), times[1::2]).statistic:.3f}")
