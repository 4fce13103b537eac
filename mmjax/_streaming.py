"""Mini-batch training. Each batch runs the ordinary loop, with the earlier batches' statistics added in."""

import collections
import contextlib
import dataclasses
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from mmjax import _progress
from mmjax._arguments import positive_integer
from mmjax._cores import resolve_devices
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, ordered
from mmjax._data.shapes import standard_data
from mmjax._errors import InputError, MmjaxWarning
from mmjax._fit import wrap
from mmjax._fitted import Fitted
from mmjax._plan import Plan, as_key, make_plan, recoded, warn_of_empty
from mmjax._storage.spool import Spool
from mmjax.inference import CoordinateAscent, History, Status, _devices
from mmjax.inference._coordinate import require_closed_form
from mmjax.inference._loop import Earlier
from mmjax.models import Regions, TopicModel

# A batch's duals start from nothing, so its few iterations take longer dual steps and less damping.
_METHOD = CoordinateAscent(iterations=15, dual_steps=50, damping=0.3, tolerance=0.0)
_LATER_ITERATIONS = 3
_BATCH_SIZE = 4_096
_BATCHES_BY_DEFAULT = 12
HEAD_SAMPLE = 32_768


@dataclasses.dataclass
class StreamedFit:
    """A fit in progress. `tag_counts` and `classes` are those of the whole stream."""

    model: TopicModel
    num_words: int
    classes: tuple[Label, ...]
    tag_counts: dict[Label, int]
    key_data: Any
    earlier: Earlier | None = None
    records: list[Any] = dataclasses.field(default_factory=list)
    diverged: bool = False

    def __post_init__(self) -> None:
        require_closed_form(_METHOD, self.model)
        if self.model.prior.has_categories or isinstance(self.model.emission, Regions) or not self.model.refit:
            raise InputError(
                "Streaming keeps no state per document, which categories, regions and refit=False need. Use fit."
            )

    def _start(self, corpus: Corpus, earlier: Earlier | None) -> tuple[Plan, Any, Any, Any]:
        plan = make_plan(self.model, recoded(corpus, self.classes, self.tag_counts))
        data = standard_data(plan.data, len(corpus), self.num_words)
        devices, key = resolve_devices(None, len(data.blocks.document)), jax.random.wrap_key_data(self.key_data)
        task, state = _devices.init(plan.model, _METHOD, data, key, devices, None, earlier)
        return plan, task, state, devices

    def update(self, corpus: Corpus) -> None:
        earlier, seen = self.earlier, len(self.records)
        if earlier is not None:
            # Batch t keeps a weight in proportion to t, so the poor first topics are forgotten.
            earlier = earlier._replace(
                statistics=jax.tree.map(lambda sums: sums * (seen / (seen + 1)), earlier.statistics)
            )
        _, task, state, devices = self._start(corpus, earlier)
        state = _devices.run(task, _METHOD, state, _LATER_ITERATIONS if seen else _METHOD.iterations, devices)
        self.diverged |= bool(state.shared.diverged)
        self.earlier = jax.device_get(_devices.remember(task, state, devices))
        self.records.append([np.asarray(row)[-1] for row in jax.tree.leaves(state.shared.history)])

    def finish(self, sample: Corpus) -> Fitted:
        """Fits the heads on a sample of the documents. The history has an entry for each batch."""
        plan, task, state, devices = self._start(sample, self.earlier)
        result = jax.device_get(_devices.finish(task, _METHOD, state, devices)[0])
        history: Any = np.array(self.records).T
        status = np.int32(Status.DIVERGED if self.diverged else result.status)
        batches = np.int32(len(self.records))
        result = dataclasses.replace(result, history=History(*history), iterations=batches, status=status)
        return wrap(result, plan, sample)


def fit_stream(
    model: TopicModel,
    batches: Iterable[Corpus],
    key: Array | int | None = None,
    *,
    batch_size: int = _BATCH_SIZE,
    epochs: int | None = None,
    vocabulary: Sequence[str] | None = None,
) -> Fitted:
    """Fits a model to more documents than fit in memory.

    `batches`, such as `mmjax.stream(path)`, is read once into a temporary file, so its order does not matter:
    training draws shuffled mini-batches from there. The heads are then fitted on up to 32,768 documents.

    Args:
        epochs: Passes over the documents. Default: one, or as many as make twelve mini-batches.
        vocabulary: A word for each id.
    """
    batch_size = positive_integer("batch_size", batch_size)
    vocabulary = None if vocabulary is None else tuple(map(str, vocabulary))
    with spooled(batches) as spool:
        return fit_spool(model, spool, key, vocabulary or spool.vocabulary, batch_size, epochs)


@contextlib.contextmanager
def spooled(batches: Iterable[Corpus]) -> Iterator[Spool]:
    with tempfile.TemporaryFile() as file:
        spool, empty = Spool(file), 0
        with _progress.bar("Reading", None) as advance:
            for corpus in batches:
                spool.append(corpus)
                empty += corpus._data.blocks.num_empty()
                advance(len(corpus))
        if not len(spool):
            raise InputError("The stream holds no documents. Give at least one batch.")
        warn_of_empty(empty)
        yield spool


def fit_spool(
    model: TopicModel,
    spool: Spool,
    key: Array | int | None,
    vocabulary: Sequence[str] | None,
    batch_size: int = _BATCH_SIZE,
    epochs: int | None = None,
) -> Fitted:
    if vocabulary is not None and len(vocabulary) < spool.num_words:
        raise InputError(f"The vocabulary has {len(vocabulary)} words for {spool.num_words} ids. Give one for each.")
    key_data = np.asarray(jax.random.key_data(as_key(key)))
    spool.num_words = max(spool.num_words, len(vocabulary or ()))
    tags = collections.Counter(tag for row in spool.responses.get("tags", ()) for tag in row or ())
    classes = ordered(spool.responses.get("labels", ()))
    fit = StreamedFit(model, spool.num_words, classes, {tag: tags[tag] for tag in ordered(tags)}, key_data)
    generator, per_epoch = np.random.default_rng(key_data), -(-len(spool) // batch_size)
    epochs = positive_integer("epochs", -(-_BATCHES_BY_DEFAULT // per_epoch) if epochs is None else epochs)
    with _progress.bar("Training", epochs * per_epoch) as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ of the documents have no", MmjaxWarning)
        for _ in range(epochs):
            for rows in np.array_split(generator.permutation(len(spool)), per_epoch):
                fit.update(spool.fetch(rows))
                advance(1)
        fitted = fit.finish(spool.fetch(generator.permutation(len(spool))[:HEAD_SAMPLE]))
    return dataclasses.replace(fitted, vocabulary=None if vocabulary is None else tuple(vocabulary))
