"""A new kind of token is one file, and little code outside the kinds asks which one it has."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import optimize

import mmjax
from mmjax import models as m
from mmjax.inference._tokens import TokenKind, kind_of


class Poisson(m.Emission):
    """A token's id is a number of events, and a topic is their rate."""

    def topics(self, num_topics, segments):
        return numpyro.param("rates", jnp.ones(num_topics), constraint=dist.constraints.positive)

    def model(self, topics, z, tokens):
        numpyro.sample("events", dist.Poisson(topics[z]), obs=tokens.observed)


class PoissonKind(TokenKind):
    emission_type = Poisson

    @staticmethod
    def example(ids, segments):
        return ids

    def statistics(self, tokens, assignments):
        return assignments.sum((0, 1)), jnp.einsum("rw,rwk->k", tokens.observed, assignments)

    def m_step(self, statistics, known):
        return {"rates": statistics[1] / statistics[0]}


kind_of.register(Poisson, lambda _: PoissonKind)


def test_a_new_kind_trains_by_its_closed_form(tmp_path):
    generator, rates, labels = np.random.default_rng(0), np.array([1.0, 9, 25]), np.arange(90) % 3
    z = np.where(generator.random((90, 30)) < 0.7, labels[:, None], generator.integers(0, 3, (90, 30)))
    corpus = mmjax.Corpus.from_counts([np.bincount(row, minlength=50) for row in generator.poisson(rates[z])], labels)
    model = mmjax.TopicModel(m.Dirichlet(3), Poisson(), [m.MulticlassHinge(tau=0.0)])
    fitted = mmjax.fit(model, corpus, jax.random.key(0))
    assert not fitted._result.recipe.learned
    assert np.diff(fitted.history.bound).min() > -1e-5
    found = fitted.params["rates"]
    np.testing.assert_allclose(
        found[optimize.linear_sum_assignment(np.abs(rates[:, None] - found))[1]], rates, rtol=0.1
    )
    fitted.save(tmp_path / "m")
    assert mmjax.load(tmp_path / "m", model).score(corpus) > 0.95


def test_few_lines_outside_the_kinds_ask_which_they_have():
    root = Path(__file__).parents[1]
    own = ("inference/_tokens/", "models/_emissions.py", "_data/blocks.py", "_data/vectors.py", "_data/packing.py")
    asks = re.compile(
        r"isinstance\(.*\b(Words|Vectors|Regions|\w+Kind|VectorBlocks|RegionBlocks)\b"
        r"| is (Words|Vectors|Regions|\w+Kind)\b"
        r"|\.(has_spellings)\b|blocks\.kind [!=]=|_kind [!=]="
    )
    paths = [path for folder in ("mmjax", "models", "inference") for path in (root / folder).rglob("*.py")]
    paths = {path.resolve() for path in paths if not any(part in path.as_posix() for part in own)}
    found = [line for path in paths for line in path.read_text("utf-8").splitlines() if asks.search(line)]
    assert 0 < len(found) < 30, found
