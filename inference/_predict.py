"""The result of a fit, and label-free inference with it."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax._data.corpus import Data
from mmjax._data.places import BY_PLACE
from mmjax.inference import _em as em
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._heads import solving as heads
from mmjax.inference._places import topics_by_place
from mmjax.inference._preparation import Preparation
from mmjax.inference._state import History
from mmjax.inference._updates.guide import infer_by_gradient
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.recipe import Recipe
from mmjax.inference._updates.tracing import Sites
from mmjax.models import Documents, TopicModel, Words
from mmjax.models._heads.documents import Scaling, topic_features


class Inferred(NamedTuple):
    """Compiled code drops what is not read of this.

    Attributes:
        topics: z̄.
        mix: The mean of θ under the guide, which unlike z̄ gives every topic some weight.
        log_mix: What φ takes from the document.
        guide: The variational parameters.
        places: z̄ in each place, if the heads see that.
    """

    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    mix: Float[Array, "documents topics"]
    log_mix: Float[Array, "documents topics"]
    guide: Sites
    places: Float[Array, "documents _"] | None = None


def infer(
    program: Program, params: Sites, batch: Batch, steps: int, limit: Any = None, differentiable: bool = False
) -> Inferred:
    """Each document from its words and covariates alone."""
    found = _whole(program, params, batch, steps, limit, differentiable)
    return found._replace(places=topics_by_place(program, params, batch, found.log_mix, found.topics))


def with_places(batch: Batch, places: Array | None, scaling: Scaling | None) -> Batch:
    if places is None or scaling is None:
        return batch
    return dataclasses.replace(batch, features=batch.features | {BY_PLACE: scaling(topic_features(places, True))})


def _whole(program: Program, params: Sites, batch: Batch, steps: int, limit: Any, differentiable: bool) -> Inferred:
    if program.recipe.mix == "other":
        (counts, bounds, mean), guide = infer_by_gradient(program, params, batch)
        lengths = counts.sum(-1, keepdims=True)
        topics = jnp.where(lengths > 0, counts / jnp.where(lengths > 0, lengths, 1), mean)
        return Inferred(topics, bounds, mean, jnp.log(topics + 1e-10), guide)
    posterior = em.e_step(program, params, batch, steps, differentiable=differentiable, limit=limit)[0]
    mix = program.mix(params, batch.covariates)
    return Inferred(
        topics=heads.mean_assignment(posterior, mix.mean_mix(mix.start(jnp.zeros(1)))),
        bounds=posterior.bounds,
        mix=posterior.averaged(mix.mean_mix(posterior.guide)),
        log_mix=posterior.averaged(em.clipped_logits(mix.logits(posterior.guide))),
        guide=program.as_declared(posterior.guide),
    )


class Result(eqx.Module):
    """All that prediction needs, in arrays.

    Attributes:
        real_topics: Where β is over weighted words, the topics' distributions over the real ones.
        chosen: The defaults that followed the data; NaN for what was given.
        sharpness: With `spread_power`, what turns the classes' scores into logits, if they were calibrated.
        tag_cut: The log-odds of a tag whose score is 0.
    """

    model: TopicModel
    preparation: Preparation
    params: Sites
    heads: tuple[Sites, ...]
    topic_scaling: Scaling
    tag_calibration: Scaling | None
    history: History
    iterations: Int[Array, ""]
    status: Int[Array, ""]
    num_classes: int = eqx.field(static=True)
    num_tags: int = eqx.field(static=True)
    segments: tuple[int, ...] = eqx.field(static=True)
    inference_steps: int = eqx.field(static=True)
    recipe: Recipe = eqx.field(static=True)
    real_topics: Float[Array, "topics words"] | None = None
    chosen: dict[str, Any] = eqx.field(default_factory=dict)
    place_scaling: Scaling | None = None
    sharpness: Float[Array, ""] | None = None
    spread_power: Float[Array, ""] | None = None
    tag_cut: Float[Array, ""] | None = None
    inference_limit: Any = 2**30

    @property
    def program(self) -> Program:
        return Program(
            self.model, self.recipe, self.segments, self.num_classes if self.model.prior.has_categories else 1
        )

    def head_index(self, response: str) -> int:
        return [head.predicts for head in self.model.heads].index(response)

    def without_heads(self) -> "Result":
        preparation = dataclasses.replace(self.preparation, features={}, idf=None)
        return dataclasses.replace(
            self, model=self.model.replace(heads=(), features=(), places="none"), preparation=preparation, heads=()
        )

    def on_real_words(self) -> "Result":
        """The same prior with the real words' topics, as a model of plain counts."""
        plain = self.without_heads()
        plain = dataclasses.replace(plain, preparation=dataclasses.replace(plain.preparation, weighting=None))
        if self.real_topics is None:
            return plain
        recipe = dataclasses.replace(self.recipe, tokens="words", closed_topics=True, own_marginal=False)
        params = self.params | {"beta_0": self.real_topics}
        return dataclasses.replace(
            plain, model=plain.model.replace(emission=Words()), params=params, recipe=recipe, real_topics=None
        )

    def batch(self, data: Data) -> Batch:
        """New documents, without their responses."""
        inputs = Data(
            data.blocks, data.features, covariates=data.covariates, placed=data.placed, num_classes=self.num_classes
        )
        batch = self.preparation.apply(arrange(inputs))
        return dataclasses.replace(batch, tags=jnp.zeros((len(batch), self.num_tags), jnp.int8))

    def infer(self, batch: Batch, differentiable: bool = False) -> Inferred:
        return infer(self.program, self.params, batch, self.inference_steps, self.inference_limit, differentiable)

    def documents(self, batch: Batch, inferred: Inferred) -> Documents:
        batch = with_places(batch, inferred.places, self.place_scaling)
        return heads.view(batch, inferred.topics, inferred.bounds, self.topic_scaling, self.model.refit)

    def scores(self, documents: Documents) -> dict[str, Array]:
        """Class scores, tag scores whose threshold is 0, and targets in their own units."""
        scores = heads.predictions(self.model, self.heads, documents)
        if self.tag_calibration is not None:
            scores["tags"] = self.tag_calibration(scores["tags"])
        if "targets" in scores:
            scores["targets"] = self.preparation.targets.undo(scores["targets"])
        return scores
