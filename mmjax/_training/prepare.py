"""`prepare`: from a model and a corpus to the task of the loop. Every way to train starts here."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from mmjax._cores import resolve_devices
from mmjax._data.arrays import is_traced, module_for
from mmjax._data.blocks import Blocks, DenseBlocks
from mmjax._data.collection import Encoder
from mmjax._data.columns import Columns, as_frame, other_than_numbers
from mmjax._data.corpus import Corpus
from mmjax._data.digests import Digests, counted
from mmjax._data.labels import Label
from mmjax._data.packing import SPARSE_ENTRY_COST
from mmjax._errors import InputError
from mmjax._io.locating import encoder_of, is_path, is_texts, locate
from mmjax._io.read import encode, learn_encoder
from mmjax._io.readers.count_files import CountFiles
from mmjax._training import distributed
from mmjax._training.checks import check_classes, checked
from mmjax._training.padding import Padding
from mmjax.inference import _stages
from mmjax.inference._batch import arrange
from mmjax.inference._compiling import Devices
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.named import following_the_data, resolve_method
from mmjax.inference._state import Task
from mmjax.inference._updates.recipe import Recipe
from mmjax.models import Regions, TopicModel
from mmjax.models._emissions import emits_vectors
from mmjax.models._named_topics import names_topics
from mmjax.models._weighting import WordFacts

_PRODUCTS_FOR_A_SHARD = 2**22


class Prepared(eqx.Module):
    """The loop's task, and all that turns its arrays back into the user's terms.

    Attributes:
        model: As resolved, in raw tokens.
        chosen: The defaults that followed the data; NaN for what was given.
        with_objects: The corpus, if it has objects or tags to learn to annotate from.
        digests: Those of the documents that count.
        most_iterations: A bound on the method's that is known even under `jit`, if there is one.
    """

    task: Task
    method: Method
    model: TopicModel
    chosen: dict[str, Any]
    with_objects: Corpus | None
    digests: Digests | None
    most_iterations: int | None = eqx.field(static=True)
    size: int = eqx.field(static=True)
    recipe: Recipe = eqx.field(static=True)
    padding: Padding
    devices: Devices = eqx.field(static=True)
    classes: tuple[Label, ...] = eqx.field(static=True)
    tag_names: tuple[Label, ...] = eqx.field(static=True)
    vocabulary: tuple[str, ...] | None = eqx.field(static=True)
    encoder: Encoder | None = eqx.field(static=True)
    columns: Columns = eqx.field(static=True)


def as_training_corpus(model: TopicModel, data: Any, like: Any = None) -> Corpus:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")
    frame = as_frame(data)
    if is_path(data) or (frame is not None and other_than_numbers(frame)):
        source = locate(data, like=like, for_training=True, response=next(iter(model._responses()), None))
        if isinstance(source, CountFiles) or like is not None:
            return encode(source, encoder_of(like))
        check_classes(model, source.responses().get("labels", ()))
        options: dict[str, Any] = {
            "regions": isinstance(model.emission, Regions),
            "patches": "dino" if emits_vectors(model.emission) else None,
        }
        return encode(source, learn_encoder(source, features=model.features, **options))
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


def _most_shards(blocks: Blocks, num_topics: int) -> int:
    """A shard without a block would only make the others wait, and one with little work is not worth their wait."""
    products = blocks.counts.size * num_topics * (1 if isinstance(blocks, DenseBlocks) else SPARSE_ENTRY_COST)
    return int(np.clip(products // _PRODUCTS_FOR_A_SHARD, 1, len(blocks.document)))


def prepare(
    model: TopicModel,
    corpus: Corpus,
    method: str | Method | None = None,
    iterations: int | None = None,
    devices: Sequence[Any] | None = None,
    is_part: bool = False,
    earlier: WordFacts | None = None,
) -> Prepared:
    """A corpus that `is_part` of a larger one keeps the numbering of words and classes that the parts share.

    `earlier` has the facts of the parts before it.
    """
    is_distributed = any(device.process_index != jax.process_index() for device in devices or ())
    if is_distributed:
        corpus = distributed.in_common_terms(corpus)
    # Fits with and without calibration share their compiled code.
    program, data, classes, tag_names = checked(model.replace(calibrate=True), corpus)
    is_named, method = not isinstance(method, Method), resolve_method(method, program, data.blocks, iterations)
    padding = Padding.choose(program, data, renumber=not (is_part or is_distributed))
    padded, data = padding.apply(program, data)
    shards = resolve_devices(devices, _most_shards(data.blocks, padded.model.num_topics))
    digests = distributed.all_digests(data) if is_distributed else counted(data.digests, data.weights)
    batch = (
        distributed.joined(data, digests, shards) if is_distributed and shards else arrange(data, len(shards or [None]))
    )
    padded, method, batch = without_gradients((padded, method, batch))
    earlier = earlier and earlier._replace(frequencies=padding.inward(earlier.frequencies))
    task, stated, chosen = _stages.make_task(padded, batch, earlier, devices=shards)
    most_iterations = None if is_traced(method.iterations) else method.iterations
    if model._has_open_topics:
        chosen["num_topics"] = np.int32(stated.num_topics)
    if is_named and model._open is not None:
        method = following_the_data(method, task, iterations is not None)
        names = ("iterations",) * (iterations is None) + ("inner_steps", "dual_steps", "damping", "gap", "dropout")
        chosen |= {name: module_for(method).asarray(getattr(method, name)) for name in names if hasattr(method, name)}
        chosen["inference_steps"] = module_for(method).minimum(method.inference_steps, method._inference_limit)
    return Prepared(
        task=task,
        method=method,
        model=stated.replace(calibrate=model.calibrate),
        chosen=chosen,
        most_iterations=most_iterations,
        with_objects=corpus if data.blocks.has_objects() or names_topics(stated) else None,
        digests=digests,
        size=len(corpus),
        recipe=program.recipe,
        padding=padding,
        devices=shards,
        classes=classes,
        tag_names=tag_names,
        vocabulary=corpus.vocabulary,
        encoder=corpus._origin.encoder,
        columns=corpus._columns,
    )
