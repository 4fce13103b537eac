"""`prepare`: from a model and a corpus to the task of the loop. Every way to train starts here."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmjax._cores import memory_limit, resolve_devices
from mmjax._data.arrays import is_traced
from mmjax._data.blocks import DenseBlocks
from mmjax._data.columns import Columns, as_frame, other_than_numbers
from mmjax._data.corpus import Corpus
from mmjax._data.digests import Digests, counted
from mmjax._data.labels import Label
from mmjax._data.origin import Coding
from mmjax._data.packing import SPARSE_ENTRY_COST
from mmjax._data.views import Views
from mmjax._errors import InputError
from mmjax._io.locating import encoder_of, is_path, is_texts, locate
from mmjax._io.read import encode, learn_encoder
from mmjax._io.readers.count_files import CountFiles
from mmjax._training import distributed
from mmjax._training.checks import Guidance, check_classes, checked, refuse_renumbering
from mmjax._training.padding import Padding
from mmjax.inference import _stages
from mmjax.inference._batch import Batch, arrange
from mmjax.inference._compiling import Devices
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.named import resolve_method
from mmjax.inference._predict import Result
from mmjax.inference._preparation import Totals
from mmjax.inference._reading.program import Program
from mmjax.inference._reading.recipe import Recipe
from mmjax.inference._settings import Candidates, Chosen, in_weighted_tokens, settled, upper_bound, with_placeholders
from mmjax.inference._state import State, Task
from mmjax.models import TopicModel
from mmjax.models._parts import updated

_PRODUCTS_FOR_A_SHARD = 2**22
# What the arrays of one block may take on an accelerator, and the copies of a token's φ among them.
_MOST_BLOCK_BYTES, _SHARE_OF_MEMORY_FOR_A_BLOCK, _COPIES = 2**30, 1 / 16, 8


class Plan(eqx.Module):
    """The loop's task, and all that turns its arrays back into the user's terms.

    Attributes:
        model: As resolved, in raw tokens.
        chosen: The values that were not given.
        with_objects: The corpus, if it has objects or tags to learn to annotate from.
        digests: Those of the documents that count.
        coverage: The mean share of a text's tokens that the encoder kept.
        most_iterations: A bound on the method's that is known even under `jit`, if there is one.
    """

    task: Task
    method: Method
    model: TopicModel
    chosen: dict[str, Any]
    candidates: Candidates = eqx.field(static=True)
    with_objects: Corpus | None
    digests: Digests | None
    coverage: np.float32
    most_iterations: int | None = eqx.field(static=True)
    size: int = eqx.field(static=True)
    has_labels: bool = eqx.field(static=True)
    recipe: Recipe = eqx.field(static=True)
    padding: Padding
    devices: Devices = eqx.field(static=True)
    classes: tuple[Label, ...] = eqx.field(static=True)
    tag_names: tuple[Label, ...] = eqx.field(static=True)
    codings: tuple[tuple[str, Coding], ...] = eqx.field(static=True)
    columns: Columns = eqx.field(static=True)

    def finish(self, state: State, forgets: bool = True) -> Result:
        return _stages.finish(
            self.task, self.method, state, self.devices, self.model.calibrate, self.has_labels, self.candidates, forgets
        )


def as_training_corpus(model: TopicModel, data: Any, like: Any = None) -> Corpus:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")
    frame = as_frame(data)
    if is_path(data) or (frame is not None and other_than_numbers(frame)):
        source = locate(data, like=like, purpose="training", response=next(iter(model._responses()), None))
        if isinstance(source, CountFiles) or like is not None:
            return encode(source, encoder_of(like))
        check_classes(model, source.responses().get("labels", ()))
        options = getattr(model.emission, "_reading", {}) if source.kind == "images" else {}
        return encode(source, learn_encoder(source, model.features, **options))
    if is_texts(data):
        return Corpus.from_texts(data)
    return data if isinstance(data, Corpus) else Corpus.from_counts(data)


@jax.custom_jvp
def _constant(leaves: list[Any]) -> list[Any]:
    return leaves


@_constant.defjvp
def _refuse_gradient(*_: Any) -> Any:
    raise InputError(
        "A fit cannot be differentiated: its loops stop on convergence and on the duality gap, so they have no fixed "
        "length to go back through. Use jax.vmap or sweep over hyperparameters, or differentiate "
        "`fitted.decision_function`, or the ELBO of `mmjax.programs`."
    )


def without_gradients(tree: Any) -> Any:
    """The same tree, which raises InputError if it is differentiated."""
    leaves, structure = jax.tree.flatten(tree)
    traced = iter(_constant([leaf for leaf in leaves if is_traced(leaf)]) if is_traced(leaves) else ())
    return jax.tree.unflatten(structure, [next(traced) if is_traced(leaf) else leaf for leaf in leaves])


def _most_shards(views: Views, num_topics: int) -> int:
    """A shard without a block would only make the others wait, and one with little work is not worth their wait."""
    entries = sum(
        own.counts.size * (1 if isinstance(own, DenseBlocks) else SPARSE_ENTRY_COST) for _, own in views.items()
    )
    return int(np.clip(entries * num_topics // _PRODUCTS_FOR_A_SHARD, 1, len(views.document)))


def blocks_at_once(program: Program, views: Views, num_shards: int) -> int:
    """A CPU wants blocks that stay in its cache, and an accelerator the largest that its memory allows."""
    if jax.default_backend() == "cpu":
        return 1
    topics, has_moments = program.model.num_topics, any(head.needs_covariance for head in program.model.heads)
    for_an_entry = 4 * _COPIES * program.num_categories * topics ** (1 + has_moments)
    entries = sum(own.counts.size // len(own.document) for _, own in views.items())
    budget = min(_MOST_BLOCK_BYTES, _SHARE_OF_MEMORY_FOR_A_BLOCK * memory_limit())
    each = -(-len(views.document) // num_shards)
    return -(-each // -(-each // max(int(budget // (entries * for_an_entry)), 1)))


def _with_inferred_objects(batch: Batch, views: tuple[str, ...], num_topics: int, devices: Devices) -> Batch:
    found = _stages.inferred_objects(batch, devices=devices, views=views, num_topics=num_topics)
    filled: dict[str, Any] = {name: batch.views[name] for name in found}
    filled = {
        name: dataclasses.replace(own, objects=found[name], num_objects=batch.tags.shape[1] + 1)
        for name, own in filled.items()
    }
    return dataclasses.replace(batch, views=Views(batch.views.blocks | filled))


def make_task(
    program: Program,
    given: Method,
    batch: Batch,
    guidance: Guidance,
    earlier: Totals | None = None,
    devices: Devices = None,
) -> tuple[Task, Method, TopicModel, Chosen, Candidates]:
    """Also gives the method with all its settings, and the rest of what `settled` does."""
    plain = dataclasses.replace(program, model=with_placeholders(program.model))
    preparation, batch, totals, trust = _stages.prepared(plain, batch, earlier, devices=devices)
    stated, method, chosen, candidates = settled(program, given, preparation, totals, batch)
    if guidance.has_latent_labels or guidance.seed_words is not None:
        inputs = plain, preparation, batch, totals, guidance.seed_words
        batch, trusted = _stages.guided(*inputs, devices=devices, has_latent_labels=guidance.has_latent_labels)
        chosen |= {} if trusted is None else {"trust": trusted if is_traced(trusted) else np.asarray(trusted)}
    if guidance.tied_views:
        batch = _with_inferred_objects(batch, guidance.tied_views, stated.num_topics, devices)
    steps: Any = [upper_bound(name, given, method, stated) for name in ("inference_steps", "transform_steps")]
    if None in steps:
        raise InputError(
            "inference_steps or transform_steps is traced. Give a whole number, fixed outside jit and vmap."
        )
    program = dataclasses.replace(program, model=in_weighted_tokens(stated, preparation), unrolled_steps=max(steps))
    task = Task(program, preparation, batch, totals, trust, None, np.ones((), trust.dtype))  # type: ignore[arg-type]
    return task, method, stated, chosen, candidates


def _with_texts_sparse(model: TopicModel, corpus: Corpus) -> TopicModel:
    emissions = model._emissions
    for name, coding in corpus._codings():
        if getattr(coding.encoder, "kind", None) == "texts" and emissions[name]._weighting == "auto":
            emissions[name] = updated(emissions[name], {"weighting": "tfidf"})
    return model._with_emissions(emissions)


def moved_totals(totals: Totals, padding: Padding, inward: bool) -> Totals:
    frequencies = padding.moved({name: own.frequencies for name, own in totals.items()}, inward)
    return {name: own._replace(frequencies=frequencies[name]) for name, own in totals.items()}


def prepare(
    model: TopicModel,
    corpus: Corpus,
    method: str | Method | None = None,
    iterations: int | None = None,
    devices: Sequence[Any] | None = None,
    is_part: bool = False,
    earlier: Totals | None = None,
) -> Plan:
    """A corpus that `is_part` of a larger one keeps the numbering of words and classes that the parts share.

    `earlier` has the totals of the parts before it.
    """
    is_distributed = any(device.process_index != jax.process_index() for device in devices or ())
    if is_distributed:
        corpus = distributed.in_common_terms(corpus)
    # A part may have too few of the labels to infer the others from.
    program, data, classes, tag_names, guidance = checked(
        model.replace(latent_labels=False) if is_part else model, corpus
    )
    given = resolve_method(method, program, data.views, iterations)
    if is_part or is_distributed:
        refuse_renumbering(program, "streams and processes")
    asked = program.model._emissions
    program = dataclasses.replace(program, model=_with_texts_sparse(program.model, corpus))
    padding = Padding.choose(program, data, renumber=not (is_part or is_distributed))
    padded, data = padding.apply(program, data)
    shards = resolve_devices(devices, _most_shards(data.views, padded.model.num_topics))
    own_shards = len(shards or [None]) // (jax.process_count() if is_distributed else 1)
    if (factor := blocks_at_once(padded, data.views, own_shards)) > 1:
        data = data.replace(views=data.views.map(lambda blocks: blocks.merged(factor)))
    digests = distributed.all_digests(data) if is_distributed else counted(data.digests, data.weights)
    batch = (
        distributed.joined(data, digests, shards) if is_distributed and shards else arrange(data, len(shards or [None]))
    )
    padded, given, batch = without_gradients((padded, given, batch))
    guidance = guidance._replace(seed_words=padding.seed_words(program, guidance.seed_words))
    task, method, stated, chosen, candidates = make_task(
        padded, given, batch, guidance, earlier and moved_totals(earlier, padding, True), shards
    )
    as_asked = {name: updated(own, {"weighting": asked[name]._weighting}) for name, own in stated._emissions.items()}
    stated = stated._with_emissions(as_asked)
    if model.num_topics is None:
        chosen["num_topics"] = np.int32(stated.num_topics)
    return Plan(
        task=task,
        method=method,
        model=updated(stated, {name: getattr(model, name) for name in ("calibrate", "seed_words", "latent_labels")}),
        chosen=chosen,
        candidates=candidates,
        most_iterations=upper_bound("iterations", given, method, stated),
        with_objects=corpus if data.views.has_objects() or stated._tied_views() else None,
        digests=digests,
        coverage=np.float32(1 if corpus._origin.coverage is None else corpus._origin.coverage.mean()),
        size=len(corpus),
        has_labels=guidance.has_labels,
        recipe=program.recipe,
        padding=padding,
        devices=shards,
        classes=classes,
        tag_names=tag_names,
        codings=corpus._codings(),
        columns=corpus._columns,
    )
