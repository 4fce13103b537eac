"""`Trainer`: the loop of a fit, one pure step at a time."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mmjax._arguments import as_key
from mmjax._data.arrays import is_traced
from mmjax._data.corpus import Corpus
from mmjax._errors import warn
from mmjax._fitted.annotation import learn_annotator
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.segmentation import Segmenter
from mmjax._fitted.topics import are_identical
from mmjax._training.prepare import Plan, as_training_corpus, prepare, without_gradients
from mmjax._training.warm_start import earlier_from
from mmjax.inference import Status, _stages
from mmjax.inference._batch import in_corpus_order
from mmjax.inference._methods.interface import Method
from mmjax.inference._predict import Result
from mmjax.inference._reading.reading import confirm_prior
from mmjax.inference._state import State
from mmjax.models import TopicModel
from mmjax.models._parts import updated

_STATUS_WARNINGS = {
    Status.GAP_OPEN: "A head stopped with its duality gap open. Lower C, or raise final_dual_steps.",
    Status.ONE_CLASS: "The model gives every training document the same class. Try a larger C or more topics.",
    Status.DIVERGED: "The fit diverged, and the model is the last finite one. Lower tau or C.",
}


class StepInfo(NamedTuple):
    """How an iteration went. The first three are its entries in `History`."""

    bound: Float[Array, ""]
    movement: Float[Array, ""]
    head_loss: Float[Array, ""]
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]


class Trainer(eqx.Module):
    """A model bound to its corpus. Its methods are pure, and work in `jax.jit`, `jax.vmap` and `jax.lax` loops.

    The arguments are those of `mmjax.fit`, which is `init`, then `step` up to `iterations` times, then `finish`.
    Here `iterations` only sets the length of a method's learning-rate schedule.
    """

    _plan: Plan

    def __init__(
        self,
        model: TopicModel,
        corpus: Corpus | Any,
        method: str | Method | None = None,
        *,
        iterations: int | None = None,
        devices: Sequence[Any] | None = None,
    ) -> None:
        self._plan = prepare(model, as_training_corpus(model, corpus), method, iterations, devices)

    # `jax.jit(trainer.step)` hashes the trainer, which its arrays would not allow.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Trainer({type(self._plan.task.model).__name__}, {self._plan.size} documents)"

    def init(self, key: Array | int | None = None, start: Fitted | None = None) -> State:
        """The state before the first iteration: from random seeds, or from the topics and prior of `start`."""
        own = self._plan
        earlier = None if start is None else without_gradients(earlier_from(own, start))
        return _stages.init(own.task, own.method, as_key(key), earlier, own.devices)

    def step(self, state: State) -> tuple[State, StepInfo]:
        """One iteration. A state that has converged or diverged stays as it is."""
        own = self._plan
        state = _stages.run(own.task, own.method, without_gradients(state), np.int32(1), devices=own.devices)
        shared = state.shared
        latest = (row[..., -1] for row in jax.tree.leaves(shared.history))
        return state, StepInfo._make([*latest, shared.iteration, shared.converged, shared.diverged])

    def finish(self, state: State) -> Fitted:
        """Solves the heads on the state's topics. The state can go on afterwards."""
        return as_fitted(self._plan, self._plan.finish(without_gradients(state)))

    def variational_params(self, state: State) -> dict[str, Array]:
        """The guide's parameters for each training document, with the heads' tilt in them."""
        own = self._plan
        guide = own.method.guide_params(own.task, state)
        return jax.tree.map(lambda values: in_corpus_order(values, own.task.batch.index, own.size), guide)


def _objects(blocks: Any) -> list[np.ndarray]:
    """Those of the tokens of each of this process's documents, as training had them."""

    def on_host(array: Any) -> np.ndarray:
        shards = sorted(getattr(array, "addressable_shards", ()), key=lambda shard: shard.index[0].start or 0)
        return np.concatenate([shard.data for shard in shards]) if shards else array

    light = jax.tree.map(on_host, dataclasses.replace(blocks, vectors=blocks.objects))
    return [bag.objects for bag in light.bags()]


def as_fitted(plan: Plan, result: Result) -> Fitted:
    """Adds to the arrays what turns them into the user's words."""
    # On the host, the model belongs to no mesh and can be used on any.
    result = result if is_traced(result) else jax.device_get(result)
    heads, chosen = list(plan.model.heads), dict(plan.chosen)
    for index in plan.candidates.heads:
        chosen["C"] = result.model.heads[index].C  # type: ignore[union-attr]
        heads[index] = updated(heads[index], {"C": chosen["C"]})
    result = plan.padding.undo(
        dataclasses.replace(result, model=updated(plan.model, {"heads": tuple(heads)}), chosen=chosen)
    )
    coverage = None if result.usual_coverage is None else result.usual_coverage * plan.coverage
    result, annotator = dataclasses.replace(result, recipe=plan.recipe, usual_coverage=coverage), None
    tags, lead = plan.tag_names, result.program.leading_view.recipe.name
    is_named, has_masks = lead in plan.model._tied_views(), plan.task.batch.views[lead].has_objects()
    if not is_traced(result):
        if message := _STATUS_WARNINGS.get(Status(int(result.status))):
            warn(message)
        confirm_prior(result.program, result.params)
        for view in result.program.views.values():
            if not view.recipe.closed_topics and are_identical(view, result.params):
                sites = ", ".join(map(repr, view.recipe.params)) or "the emission's parameters"
                warn(f"All topics stayed identical. Start {sites} at random values, so that their gradients differ.")
        if (corpus := plan.with_objects) is not None and not is_traced(corpus) and (is_named or has_masks):
            alone = result.view(lead), corpus.view(lead) if lead else corpus
            annotator = (
                Segmenter.learn(*alone, tags, _objects(plan.task.batch.views[lead]))
                if is_named
                else learn_annotator(*alone)
            )
    owner = result.program.view(lead).tag_owners(len(tags)) if is_named else ()
    names = tuple(str(tags[tag]) if tag < len(tags) else None for tag in owner)
    if plan.model.seed_words and not plan.classes:
        seeded = [str(name) for name, _ in plan.model.seed_words]
        names = (*seeded, *[None] * (plan.model.num_topics - len(seeded)))
    # Of the words behind vectors, the topics know only the commonest.
    codings = tuple(
        (name, own._replace(vocabulary=own.vocabulary[: result.real_topics[name].shape[-1]]))
        if own.vocabulary and name in result.real_topics
        else (name, own)
        for name, own in plan.codings
    )
    return Fitted(
        result,
        plan.classes,
        tags,
        codings,
        annotator,
        names,
        _columns=plan.columns,
        _trained_on=plan.digests,
    )
