"""`prepare`: resolves a model, and lays its data out on the devices as the loop's task. Every fit starts here."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mmjax._cores import resolve_devices
from mmjax._data.arrays import is_traced
from mmjax._data.columns import Columns
from mmjax._data.corpus import Corpus
from mmjax._data.digests import Digests, counted
from mmjax._data.origin import Coding
from mmjax._data.views import ONLY
from mmjax._errors import InputError
from mmjax._training import distributed
from mmjax._training.checks import refuse_renumbering
from mmjax._training.gradients import without_gradients
from mmjax._training.layout import blocks_at_once, most_shards
from mmjax._training.padding import Padding
from mmjax._training.resolve import MiniBatch, Resolved, resolve
from mmjax._training.seed_words import seed_matrix
from mmjax._training.training_data import Outputs
from mmjax.inference import _stages
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._compiling import Devices
from mmjax.inference._loop_model import loop_model
from mmjax.inference._methods.interface import Method
from mmjax.inference._predict import Result
from mmjax.inference._reading.recipe import Recipe
from mmjax.inference._stages import CompiledLoop, Ending
from mmjax.inference._state import Earlier, Guesses, State, Task
from mmjax.inference._summaries import SUMMARIES
from mmjax.models import TopicModel


class Unknowns(eqx.Module):
    """What a fit guesses before its loop. `views` are those whose tokens lack objects."""

    seed_words: Float[Array, "width groups"] | None
    has_latent_labels: bool = eqx.field(static=True)
    views: tuple[str, ...] = eqx.field(static=True)

    def guessed(self, task: Task, key_data: ArrayLike, devices: Devices) -> Guesses | None:
        guesses = None
        if self.has_latent_labels or self.seed_words is not None:
            guesses = _stages.guessed_labels(
                task, self.seed_words, key_data, devices=devices, has_latent_labels=self.has_latent_labels
            )
        if self.views:
            objects = _stages.guessed_objects(task, key_data, devices=devices, views=self.views)
            guesses = (guesses or Guesses())._replace(objects=objects)
        return guesses


class Plan(eqx.Module):
    """The loop's task, and all that turns its arrays back into the user's terms. `Resolved` explains most fields.

    Attributes:
        with_objects: The corpus, if it has objects or tags to learn to annotate from.
        digests: Those of the documents that count.
        usual_coverage: The share of a new document's tokens that will be known, if any can be unknown.
    """

    task: Task
    method: Method
    model: TopicModel
    unknowns: Unknowns
    chosen: dict[str, ArrayLike]
    with_objects: Corpus | None
    digests: Digests | None
    usual_coverage: Float[Array, ""] | None
    padding: Padding
    loop: CompiledLoop = eqx.field(static=True)
    ending: Ending = eqx.field(static=True)
    open_heads: tuple[int, ...] = eqx.field(static=True)
    most_iterations: int | None = eqx.field(static=True)
    size: int = eqx.field(static=True)
    recipe: Recipe = eqx.field(static=True)
    outputs: Outputs = eqx.field(static=True)
    codings: tuple[tuple[str, Coding], ...] = eqx.field(static=True)
    columns: Columns = eqx.field(static=True)

    def guesses(self, key_data: ArrayLike) -> Guesses | None:
        return self.unknowns.guessed(self.task, key_data, self.loop.devices)

    def given(self, guesses: Guesses | None) -> "Plan":
        if guesses is None:
            return self
        chosen = self.chosen | ({} if guesses.mixture_weight is None else {"trust": guesses.mixture_weight})
        return dataclasses.replace(self, task=self.task.given(guesses), chosen=chosen)

    def start(self, key_data: ArrayLike, earlier: Earlier | None = None) -> State:
        return self.loop.init(self.task, self.method, key_data, earlier)

    def run(self, state: State, steps: int) -> State:
        return self.loop.run(self.task, self.method, state, steps)

    def finish(self, state: State) -> Result:
        return self.loop.finish(self.task, self.method, state, self.ending)


def unknowns_of(resolved: Resolved, padding: Padding, has_all_documents: bool = True) -> Unknowns:
    program, corpus, model = resolved.program, resolved.corpus, resolved.program.model
    # A prior per category has its own posterior over the labels.
    can_infer = (
        any(view.blocks.kind in SUMMARIES for view in resolved.views.values()) and not model.prior.has_categories
    )
    if model.seed_words and not (can_infer and resolved.data.blocks.kind in SUMMARIES):
        raise InputError(f"{type(model).__name__} cannot use seed words on these tokens. Leave them out.")

    def has_all_masks(name: str) -> bool:
        blocks = resolved.data.views[name]
        return has_all_documents and not is_traced(blocks) and bool(blocks.documents_with_objects().all())

    return Unknowns(
        padding.seed_words(program, seed_matrix(model, corpus)),
        bool(resolved.outputs.classes) and corpus._lacks_labels and model.latent_labels and can_infer,
        tuple(name for name in model._tied_views() if not has_all_masks(name)),
    )


def task_of(resolved: Resolved, padding: Padding, batch: Batch, devices: Devices = None) -> Task:
    row, number = resolved.row, jax.dtypes.canonicalize_dtype(float)
    views = padding.preparations({name: view.preparation for name, view in resolved.views.items()})
    totals = padding.totals({name: view.totals for name, view in resolved.views.items()}, inward=True)
    program = dataclasses.replace(padding.program(resolved.program), model=loop_model(resolved.program.model, views))
    program, views, totals, batch = without_gradients((program, views, totals, batch))
    scale = None if row.topic_scale is None else np.asarray(row.topic_scale, number)
    preparation, totals, scale, batch = _stages.prepared(program, views, totals, scale, batch, devices=devices)
    continues = row.continues_guides if is_traced(row.continues_guides) else np.asarray(row.continues_guides)
    novelty_weights = np.asarray(row.novelty_weights, number)
    return Task(program, preparation, batch, totals, scale, continues, novelty_weights, None, np.ones((), number))


def _ending(resolved: Resolved) -> Ending:
    model, open_heads = resolved.program.model, resolved.open_heads
    factors = tuple(
        tuple(factor if index in open_heads else 1.0 for index in range(len(model.heads)))
        for factor in (resolved.row.C_factors if open_heads else (1.0,))
    )
    return Ending(factors, model.calibrate, resolved.outputs.has_labels)


def _usual_coverage(resolved: Resolved) -> Float[Array, ""] | None:
    view, kept = resolved.views.get(ONLY), resolved.corpus._origin.coverage
    if view is None or view.blocks.kind != "words":
        return None
    return view.totals.coverage() * np.float32(1 if kept is None else kept.mean())


def prepare(
    model: TopicModel,
    corpus: Corpus,
    method: str | Method | None = None,
    iterations: int | None = None,
    devices: Sequence[Any] | None = None,
    mini_batch: MiniBatch | None = None,
) -> Plan:
    """A mini-batch, or one process's part of a corpus, keeps the numbering of words and classes that all share."""
    is_distributed = any(device.process_index != jax.process_index() for device in devices or ())
    if is_distributed:
        resolved = resolve(model, distributed.in_common_terms(corpus), method, iterations, add_up=distributed.add_up)
    else:
        resolved = resolve(model, corpus, method, iterations, mini_batch)
    program, corpus, is_whole = resolved.program, resolved.corpus, not (mini_batch or is_distributed)
    if not is_whole:
        refuse_renumbering(program, "streams and processes")
    padding = Padding.choose(program, resolved.data, renumber=is_whole)
    data = padding.data(resolved.data)
    shards = resolve_devices(devices, most_shards(data.views, program.model.num_topics))
    own_shards = len(shards or [None]) // (jax.process_count() if is_distributed else 1)
    if (factor := blocks_at_once(program, data.views, own_shards)) > 1:
        data = data.replace(views=data.views.map(lambda blocks: blocks.merged(factor)))
    digests = distributed.all_digests(data) if is_distributed else counted(data.digests, data.weights)
    batch = distributed.joined(data, digests, shards) if is_distributed and shards else arrange(data, own_shards)
    unknowns = unknowns_of(resolved, padding, has_all_documents=not is_distributed)
    return Plan(
        task=task_of(resolved, padding, batch, shards),
        method=without_gradients(resolved.method),
        model=program.model,
        # A mini-batch may have too few of the labels to infer the others from.
        unknowns=dataclasses.replace(unknowns, has_latent_labels=False) if mini_batch else unknowns,
        chosen=resolved.chosen,
        with_objects=corpus if data.views.has_objects() or program.model._tied_views() else None,
        digests=digests,
        usual_coverage=_usual_coverage(resolved),
        padding=padding,
        loop=CompiledLoop(shards),
        ending=_ending(resolved),
        open_heads=resolved.open_heads,
        most_iterations=resolved.most_iterations,
        size=len(corpus),
        recipe=program.recipe,
        outputs=resolved.outputs,
        codings=corpus._codings(),
        columns=corpus._columns,
    )
