"""`prepare`: from a model and a corpus to the task of the loop. Every way to train starts here."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax

from mmjax._cores import resolve_devices
from mmjax._data.arrays import is_traced
from mmjax._data.collection import Encoder
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label
from mmjax._errors import InputError
from mmjax._io.read import is_path, read
from mmjax._training import distributed
from mmjax._training.checks import checked
from mmjax._training.padding import Padding
from mmjax.inference import _stages
from mmjax.inference._batch import arrange
from mmjax.inference._compiling import Devices
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.named import resolve_method
from mmjax.inference._state import Task
from mmjax.inference._updates.recipe import Recipe
from mmjax.models import Regions, TopicModel


class Prepared(eqx.Module):
    """The loop's task, and all that turns its arrays back into the user's terms.

    `with_objects` is the corpus, if it has objects to learn to annotate from.
    """

    task: Task
    method: Method
    with_objects: Corpus | None
    size: int = eqx.field(static=True)
    recipe: Recipe = eqx.field(static=True)
    padding: Padding = eqx.field(static=True)
    devices: Devices = eqx.field(static=True)
    classes: tuple[Label, ...] = eqx.field(static=True)
    tag_names: tuple[Label, ...] = eqx.field(static=True)
    vocabulary: tuple[str, ...] | None = eqx.field(static=True)
    encoder: Encoder | None = eqx.field(static=True)


def as_training_corpus(model: TopicModel, data: Any, like: Any = None) -> Corpus:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")
    if is_path(data):
        return read(data, like=like, features=model.features, regions=isinstance(model.emission, Regions))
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


def prepare(
    model: TopicModel,
    corpus: Corpus,
    method: str | Method | None = None,
    iterations: int | None = None,
    devices: Sequence[Any] | None = None,
    is_part: bool = False,
) -> Prepared:
    """A corpus that `is_part` of a larger one keeps the numbering of words and classes that the parts share."""
    is_distributed = any(device.process_index != jax.process_index() for device in devices or ())
    if is_distributed:
        corpus = distributed.in_common_terms(corpus)
    program, data, classes, tag_names = checked(model, corpus)
    method = resolve_method(method, program, data.blocks, iterations)
    padding = Padding.choose(program, data, renumber=not (is_part or is_distributed))
    padded, data = padding.apply(program, data)
    shards = resolve_devices(devices, len(data.blocks.document))
    batch = distributed.joined(data, shards) if is_distributed and shards else arrange(data, len(shards or [None]))
    padded, method, batch = without_gradients((padded, method, batch))
    return Prepared(
        task=_stages.make_task(padded, batch, devices=shards),
        method=method,
        with_objects=corpus if corpus.object_names else None,
        size=len(corpus),
        recipe=program.recipe,
        padding=padding,
        devices=shards,
        classes=classes,
        tag_names=tag_names,
        vocabulary=corpus.vocabulary,
        encoder=corpus._origin.encoder,
    )
