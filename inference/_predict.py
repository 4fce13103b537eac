"""The result of a fit, and label-free inference with it."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mmjax._data.corpus import Data
from mmjax.inference import _em as em
from mmjax.inference import _heads as heads
from mmjax.inference._batch import Batch, arrange, by_slot
from mmjax.inference._coordinate import INNER_TOLERANCE
from mmjax.inference._gradient_guide import infer_by_gradient
from mmjax.inference._preparation import Preparation
from mmjax.inference._state import History, Sites
from mmjax.models import Documents, TopicModel
from mmjax.models._documents import Scaling


def _label_free(model: TopicModel, params: Sites, batch: Batch, steps: int) -> tuple[em.Posterior, Any]:
    return em.e_step(model, params, batch, steps, INNER_TOLERANCE)[0], em.prior_updates(model, params)


def infer(
    model: TopicModel, params: Sites, batch: Batch, steps: int
) -> tuple[Float[Array, "documents topics"], Float[Array, "documents categories"]]:
    """Each document's z̄ and bounds, from its words alone."""
    if not em.has_local_updates(model):
        return infer_by_gradient(model, params, batch)[:2]
    posterior, prior = _label_free(model, params, batch, steps)
    return heads.mean_assignment(posterior, prior.mean_mix(prior.start(jnp.zeros(1)))), posterior.bounds


def mean_mix(model: TopicModel, params: Sites, batch: Batch, steps: int) -> Float[Array, "documents topics"]:
    """The mean of θ under the guide, which unlike z̄ gives every topic some weight."""
    if not em.has_local_updates(model):
        return infer_by_gradient(model, params, batch)[2]
    posterior, prior = _label_free(model, params, batch, steps)
    return posterior.averaged(prior.mean_mix(posterior.guide))


def token_logits(
    model: TopicModel, params: Sites, batch: Batch, steps: int
) -> Float[Array, "documents regions topics"]:
    """log φ of each region, from its image's words alone."""
    if em.has_local_updates(model):
        posterior, prior = _label_free(model, params, batch, steps)
        log_mix = posterior.averaged(em.clipped_logits(prior.logits(posterior.guide)))
    else:
        log_mix = jnp.log(infer(model, params, batch, steps)[0] + 1e-10)
    likelihood = by_slot(batch.blocks.counts) @ em.word_table(model, params, batch.blocks)
    return jax.nn.log_softmax(log_mix[:, None] + likelihood)


class Result(eqx.Module):
    """All that prediction needs, in arrays."""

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

    def head_index(self, response: str) -> int:
        return [head.predicts for head in self.model.heads].index(response)

    def without_heads(self) -> "Result":
        preparation = dataclasses.replace(self.preparation, features={}, idf=None)
        return dataclasses.replace(self, model=self.model.replace(heads=()), preparation=preparation, heads=())

    def batch(self, data: Data) -> Batch:
        """New documents, without their responses."""
        batch = self.preparation.apply(arrange(Data(data.blocks, data.features, num_classes=self.num_classes)))
        return dataclasses.replace(batch, tags=jnp.zeros((len(batch), self.num_tags), jnp.int8))

    def documents(self, batch: Batch) -> Documents:
        topics, bounds = infer(self.model, self.params, batch, self.inference_steps)
        return heads.view(batch, topics, bounds, self.topic_scaling, self.model.refit)

    def scores(self, documents: Documents) -> dict[str, Array]:
        """Class scores, tag scores whose threshold is 0, and targets in their own units."""
        scores = heads.predictions(self.model, self.heads, documents)
        if self.tag_calibration is not None:
            scores["tags"] = self.tag_calibration(scores["tags"])
        if "targets" in scores:
            scores["targets"] = self.preparation.targets.undo(scores["targets"])
        return scores
