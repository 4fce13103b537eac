"""The result of a fit, and label-free inference with it."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt

from mmjax._data.data import Data
from mmjax._data.module import Module, replaced
from mmjax._data.places import BY_PLACE
from mmjax._data.views import ONLY, site_name
from mmjax.inference import _em as em
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._guide import infer_by_gradient
from mmjax.inference._heads import solving as heads
from mmjax.inference._novelty import NoveltyScale
from mmjax.inference._painted_tags import Painting
from mmjax.inference._places import topics_by_place
from mmjax.inference._preparation import Preparation
from mmjax.inference._reading.program import Program
from mmjax.inference._reading.recipe import Recipe
from mmjax.inference._state import History, Seen
from mmjax.inference._tracing import Sites
from mmjax.models import Documents, TopicModel, Words
from mmjax.models._heads.documents import Scaling, topic_features
from mmjax.models._tokens import proportions


class Inferred(NamedTuple):
    """What inference finds for each document. Compiled code drops the fields that are not read.

    Attributes:
        topics: z̄.
        mix: The mean of θ under the guide, which unlike z̄ gives every topic some weight.
        log_mix: E log θ under the guide, up to a constant.
        guide: The variational parameters.
        places: z̄ in each place, if the heads see that.
        last_log_mix: E log θ of the previous step, which gave z̄.
    """

    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    mix: Float[Array, "documents topics"]
    log_mix: Float[Array, "documents topics"]
    guide: Sites
    places: Float[Array, "documents _"] | None = None
    last_log_mix: Float[Array, "documents topics"] | None = None

    def seen(self) -> Seen:
        return Seen(self.topics, self.bounds, self.places)


def infer(
    program: Program, params: Sites, batch: Batch, steps: Any, unrolled: int | None = None, how: em.Pass = em.PLAIN_PASS
) -> Inferred:
    """Each document from its tokens and covariates alone."""
    found = _whole(program, params, batch, steps, unrolled, how)
    if program.model.places == "none":
        return found
    places = topics_by_place(program.view(), program.model.places, params, batch, found.log_mix, found.topics)
    return found._replace(places=places)


def with_places(batch: Batch, places: Array | None, scaling: Scaling | None) -> Batch:
    if places is None or scaling is None:
        return batch
    return dataclasses.replace(batch, features=batch.features | {BY_PLACE: scaling(topic_features(places, True))})


def _whole(program: Program, params: Sites, batch: Batch, steps: Any, unrolled: int | None, how: em.Pass) -> Inferred:
    if program.recipe.mix == "other":
        (counts, bounds, mean), guide = infer_by_gradient(program, params, batch)
        topics = proportions(counts, mean)
        return Inferred(topics, bounds, mean, jnp.log(topics + 1e-10), guide, None, jnp.log(topics + 1e-10))
    posterior = em.e_step(program, params, batch, steps, how=how, unrolled=unrolled)[0]
    mix = program.mix(params, batch.covariates)
    return Inferred(
        topics=heads.mean_assignment(posterior, mix.mean_mix(mix.start(jnp.zeros(1)))),
        bounds=posterior.bounds,
        mix=posterior.averaged(mix.mean_mix(posterior.guide)),
        log_mix=posterior.averaged(em.clipped_logits(mix.logits(posterior.guide))),
        guide=program.as_declared(posterior.guide),
        last_log_mix=posterior.averaged(posterior.logits),
    )


class Result(Module):
    """All that prediction needs, in arrays.

    Attributes:
        real_topics: For each view whose β is over weighted words, the topics' distributions over the real ones.
        document_shares: For those views, the share of each topic's documents that have each word.
        chosen: The values that were not given.
        transform_steps: Those behind the mixes that users read, as `inference_steps` are behind what heads see.
        inverse_temperature: With `spread_power`, what turns the classes' scores into logits, if they were calibrated.
        confusion: The held-out documents by their true and their predicted class.
        tag_cut: The log-odds of a tag whose score is 0.
        usual_coverage: The share of a new document's tokens that are known, if it is like the training documents.
        uncovered: With latent labels, the topics of themes that no class covers.
        painting: Where it paints objects, how compiled code finds the tags that it paints widely.
        key_data: The fit's key, from which its guesses of missing labels follow.
        merged: If the user has merged topics, the number under which each topic is shown. Inference never reads it.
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
    inference_steps: Any
    transform_steps: Any
    unrolled_steps: int = eqx.field(static=True)
    recipe: Recipe = eqx.field(static=True)
    real_topics: dict[str, Float[Array, "topics words"]] = eqx.field(default_factory=dict)
    document_shares: dict[str, Float[Array, "topics words"]] = eqx.field(default_factory=dict)
    chosen: dict[str, Any] = eqx.field(default_factory=dict)
    place_scaling: Scaling | None = None
    inverse_temperature: Float[Array, ""] | None = None
    spread_power: Float[Array, ""] | None = None
    tag_cut: Float[Array, ""] | None = None
    confusion: Float[Array, "true predicted"] | None = None
    class_shares: Float[Array, "classes"] | None = None
    usual_coverage: Float[Array, ""] | None = None
    novelty: NoveltyScale | None = None
    painting: Painting | None = None
    uncovered: Bool[Array, "topics"] | None = None
    key_data: UInt[Array, "2"] | None = None
    merged: tuple[int, ...] = eqx.field(static=True, default=())

    @property
    def shown_as(self) -> tuple[int, ...]:
        return self.merged or tuple(range(self.model.num_topics))

    @property
    def num_shown_topics(self) -> int:
        return max(self.shown_as) + 1

    def unmerged(self) -> "Result":
        return replaced(self, merged=()) if self.merged else self

    def summed(self, by_topic: Any) -> Any:
        """Along the last axis, over the topics that are shown as one."""
        return (
            by_topic @ np.eye(self.num_shown_topics, dtype=np.float32)[list(self.merged)] if self.merged else by_topic
        )

    def averaged(self, by_topic: Any) -> Any:
        """Likewise, weighted by the topics' sizes."""
        return self.summed(by_topic * self.unmerged().topic_sizes()) / self.topic_sizes() if self.merged else by_topic

    def topic_sizes(self) -> Any:
        """About each shown topic's share of the training documents."""
        sizes = self.topic_scaling.mean.clip(1e-6) ** (1 + self.model.refit)
        return self.summed(sizes / sizes.sum())

    @property
    def program(self) -> Program:
        return Program(self.model, self.recipe, self.num_classes if self.model.prior.has_categories else 1)

    def head_index(self, response: str) -> int:
        return [head.predicts for head in self.model.heads].index(response)

    def without_heads(self) -> "Result":
        preparation = dataclasses.replace(self.preparation, features={}, idf=None)
        return dataclasses.replace(
            self,
            model=self.model.replace(heads=(), features=(), places="none"),
            preparation=preparation,
            heads=(),
            painting=None,
        )

    def view(self, name: str) -> "Result":
        """The model of one view alone, as if it had been the only one."""
        if name == ONLY:
            return self
        own, old = self.recipe.view(name), self.recipe
        others = tuple(site_name(view.name, "") for view in old.views if view is not own)

        def renamed(entries: Any) -> Any:
            return tuple(
                (site.removeprefix(f"{name}/"), *rest) for site, *rest in entries if not site.startswith(others)
            )

        alone = dataclasses.replace(own, name=ONLY, params=tuple(site for (site,) in renamed(zip(own.params))))
        result = self.without_heads() if self.preparation.idf is not None and own is not old.view() else self
        return dataclasses.replace(
            result,
            model=result.model._with_emissions({ONLY: self.model._emissions[name]}),
            preparation=dataclasses.replace(result.preparation, views={ONLY: self.preparation.views[name]}),
            params=dict(renamed(self.params.items())),
            recipe=dataclasses.replace(old, views=(alone,), shapes=renamed(old.shapes), sites=renamed(old.sites)),
            real_topics={ONLY: self.real_topics[name]} if name in self.real_topics else {},
            document_shares={ONLY: self.document_shares[name]} if name in self.document_shares else {},
            novelty=self.novelty if len(old.views) == 1 else None,
            painting=result.painting if name == self.program.leading_view.recipe.name else None,
        )

    def on_real_words(self) -> "Result":
        """The same prior with the real words' topics, as a model of plain counts."""
        plain = self.without_heads()
        preparation, recipe, params, emissions = (
            plain.preparation,
            self.recipe,
            dict(self.params),
            self.model._emissions,
        )
        for name in preparation.views:
            preparation = preparation.with_view(name, weighting=None)
        for name, topics in self.real_topics.items():
            recipe = recipe.with_view(name, likelihood="closed", closed_topics=True, own_marginal=False)
            params[site_name(name, "beta_0")], emissions[name] = topics, Words(1.0, "none")
        model = plain.model._with_emissions(emissions)
        return dataclasses.replace(
            plain, model=model, preparation=preparation, params=params, recipe=recipe, real_topics={}
        )

    def batch(self, data: Data) -> Batch:
        """Documents as the loop had them. Heads get placeholders for the responses that `data` lacks."""
        batch = arrange(data.replace(num_classes=self.num_classes))
        tags = jnp.full((len(batch), self.num_tags), -1, jnp.int8)
        targets = jnp.full((len(batch), *jnp.shape(self.preparation.targets.mean)), jnp.nan)
        lacking = {
            name: values for name, values in (("tags", tags), ("targets", targets)) if name not in data.responses
        }
        return self.preparation.apply(dataclasses.replace(batch, responses=batch.responses | lacking))

    def infer(self, batch: Batch, differentiable: bool = False) -> Inferred:
        return infer(
            self.program, self.params, batch, self.inference_steps, self.unrolled_steps * differentiable or None
        )

    def documents(self, batch: Batch, inferred: Inferred | Seen) -> Documents:
        batch = with_places(batch, inferred.places, self.place_scaling)
        return heads.view(batch, inferred.topics, inferred.bounds, self.topic_scaling, self.model.refit)

    def scores(self, documents: Documents) -> dict[str, Array]:
        """Class scores, tag scores whose threshold is 0, and targets in their own units."""
        scores = heads.predictions(self.model, self.heads, documents)
        if self.tag_calibration is not None:
            scores["tags"] = self.tag_calibration(scores["tags"])
        if "targets" in scores and not self.model.heads[self.head_index("targets")].raw_targets:
            scores["targets"] = self.preparation.targets.undo(scores["targets"])
        return scores
