"""Our model and guide under NumPyro's own SVI and Predictive, with none of our training code."""

import jax
import numpyro
from numpyro.infer import SVI, Predictive, Trace_ELBO
from sklearn.datasets import load_digits

import mmjax

pixels, digits = load_digits(return_X_y=True)
train, test = mmjax.Corpus.from_counts(pixels[:400], digits[:400]), mmjax.Corpus.from_counts(pixels[400:600])

# NumPyro maximises the whole objective: the ELBO, the smoothing and the hinge with its ridge.
model, guide = mmjax.programs(mmjax.MMCTM(10), train)
result = SVI(model, guide, numpyro.optim.Adam(0.05), Trace_ELBO()).run(jax.random.key(0), 200, progress_bar=False)
print(f"the loss fell from {result.losses[0]:.3g} to {result.losses[-1]:.3g}")

# A fitted model's programs hold its parameters, and a guide that is inferred for these documents.
fitted = mmjax.fit(mmjax.MMCTM(10), train)
model, guide = mmjax.programs(fitted, test)
draws = Predictive(model, guide=guide, num_samples=50, return_sites=["labels/scores"])(jax.random.key(1))
votes = jax.nn.one_hot(draws["labels/scores"].argmax(-1), len(fitted.classes)).mean(0)
print(f"{(votes.max(1) < 0.9).sum()} of {len(test)} digits are in doubt under the guide")
print(f"agreement with predict {(votes.argmax(1) == fitted.predict(test)).mean():.3f}")
