"""`fit`: a `Trainer`, driven to the end."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mmjax._data.arrays import is_traced
from mmjax._data.corpus import Corpus
from mmjax._data.vectors import most_bytes
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._keys import key_data
from mmjax._training.assembling import topic_names
from mmjax._training.driver import drive
from mmjax._training.objects import annotator_of, with_painting
from mmjax._training.prepare import prepare
from mmjax._training.stream import can_stream
from mmjax._training.stream_sources import fit_in_batches
from mmjax._training.training_data import as_training_corpus
from mmjax._training.warm_start import earlier_from
from mmjax.inference._methods.interface import Method
from mmjax.models import TopicModel


def is_streamed(model: TopicModel, corpus: Corpus, key: Any = None) -> bool:
    """Whether a fit with no further arguments takes the corpus in mini-batches."""
    is_large = corpus._data.blocks.bytes_on_disk() > 0 and not corpus.views
    return is_large and can_stream(model) and not is_traced((model, key))


def learn_objects(fitted: Fitted, corpus: Corpus | Any) -> Fitted:
    """Completes a fit under `jax.jit` or `jax.vmap` from its training corpus, so that it labels patches or regions.

    An ordinary fit does this itself, on the host. A model of tags then also predicts those that it paints widely.
    """
    if is_traced(fitted) or np.ndim(fitted._result.status):
        raise InputError("learn_objects takes one model, outside jit and vmap. Pick one with jax.tree.map.")
    corpus, result, key = (
        fitted._data_set(corpus, "training"),
        jax.device_get(fitted._result),
        key_data(fitted._result.key_data),
    )
    plan = prepare(fitted.model, corpus)
    if plan.outputs.tag_names != fitted.tag_names:
        raise InputError("This corpus has other tags than the model. Give the one that it was trained on.")
    plan = plan.given(plan.guesses(key))
    if (annotator := annotator_of(plan, result, key)) is None:
        raise InputError("There are no objects to learn. They need a model of tags on patches, or regions with masks.")
    # A topic that is still named after its tag loses that name if the tag cannot be located.
    renamed = zip(fitted.topic_names, topic_names(plan, None), topic_names(plan, annotator), strict=False)
    names = tuple(new if own == old else own for own, old, new in renamed)
    names = names if names and not result.merged else fitted.topic_names
    return dataclasses.replace(
        fitted, _result=with_painting(plan, result, annotator), _annotator=annotator, topic_names=names
    )


def fit(
    model: TopicModel,
    corpus: Corpus | Any,
    key: Array | int | None = None,
    *,
    method: str | Method | None = None,
    iterations: int | None = None,
    devices: Sequence[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    start: Fitted | None = None,
) -> Fitted:
    """Fits a model. It is pure, so it works under `jax.jit` and `jax.vmap`.

    Args:
        corpus: A corpus, or a path to read one from.
        key: A JAX key or a seed. Default: 0.
        method: "coordinate", "collapsed", "end-to-end" or "svi", or one of `mmjax.inference` with settings of
            your own. Default: coordinate ascent where the mix is Dirichlet or logistic normal, else SVI.
        iterations: The most iterations, in place of the method's.
        devices: The devices to shard the documents over. With `jax.devices()` in a distributed run, each process
            passes its own part of the corpus. Default: one, or the cores after `use_cpu_cores`.
        checkpoint: A folder in which the state is kept while the fit runs. The same call resumes from it.
        start: A fitted model to continue from, on the same documents or on new ones. The fit answers for this
            corpus alone, so keep in it whatever should not be forgotten.
    """
    key = key_data(key)
    corpus = as_training_corpus(model, corpus, start if getattr(start, "_encoder", None) else None)
    if method is None and iterations is None and devices is None and start is None and is_streamed(model, corpus, key):
        if checkpoint is not None:
            raise InputError(
                "These vectors outgrow memory, so they are fitted in mini-batches, which keep no checkpoint. Leave it "
                "out, or give `iterations` to fit them all at once."
            )
        return fit_in_batches(
            model, corpus, key, max(len(corpus) * most_bytes() // (2 * corpus._data.blocks.bytes_on_disk()), 1)
        )
    plan = prepare(model, corpus, method, iterations, devices)
    earlier, inputs = (
        None if start is None else earlier_from(plan, start),
        (model, corpus._data, key, start and start.params),
    )
    fitted = drive(plan, key, earlier, inputs, None if checkpoint is None else Path(checkpoint))
    return fitted if start is None else fitted._also_trained_on(start._trained_on)
