"""Many fits as one compiled program."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jaxtyping import Array, Bool

from mmjax._data.corpus import Data
from mmjax.inference import _devices
from mmjax.inference._method import Method, Task
from mmjax.inference._predict import Result
from mmjax.models import TopicModel

# Scores a fit, given its task, its result, its documents' scores and any validation data.
Judge = Callable[[Task, Result, dict[str, Array], Any], Array]


@partial(jax.jit, static_argnames=("judge", "vectorise"))
def fit_members(
    models: TopicModel,
    keys: Array,
    includes: Bool[Array, "members documents"] | None,
    method: Method,
    data: Data,
    validation: Any,
    judge: Judge,
    vectorise: bool,
) -> tuple[Array, Array]:
    """The score and the status of each member. The first three arguments lead with the axis of members."""

    def one(member: tuple[TopicModel, Array, Any]) -> tuple[Array, Array]:
        model, key, include = member
        task, state = _devices.init(model, method, data, key, None, include)
        result, scores = _devices.finish(task, method, _devices.run(task, method, state, method.iterations))
        with jax.default_matmul_precision("highest"):
            return judge(task, result, scores, validation), result.status

    return (jax.vmap(one) if vectorise else partial(jax.lax.map, one))((models, keys, includes))


def bytes_per_member(model: TopicModel, data: Data) -> int:
    """A generous estimate: its own copy of the counts, and some dozens of arrays of the loop's sizes."""
    categories = data.num_classes if model.prior.has_categories else 1
    outputs = data.num_classes + (0 if data.tags is None else data.tags.shape[1])
    per_document = model.num_topics * categories + outputs
    per_word = model.num_topics + outputs
    return 4 * (
        4 * data.blocks.counts.size + 24 * (data.blocks.document.size * per_document + data.blocks.num_words * per_word)
    )
