"""The documents' coordinates in the leading principal subspace of their summaries, as in latent semantic analysis."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import weighted_sums
from mmjax._data.vectors import unit
from mmjax.inference._batch import Batch
from mmjax.inference._state import Task
from mmjax.inference._summaries import Centred, summaries_of, tag_summaries
from mmjax.models._linalg import cholesky, invert_lower

Coordinates = Float[Array, "documents rank"]

_RANK_PER_TOPIC = 3
_ROUNDS, _MOST_RANK = 5, 96
# Where the classes are known, the clusters only split each class, and a rougher subspace does that as well.
_ROUNDS_WITH_CLASSES, _MOST_RANK_WITH_CLASSES = 3, 64
# Tags have far fewer dimensions than words, and at an equal variance would decide the clusters alone.
_WEIGHT_OF_TAGS = 0.3
# Keeps the Cholesky factor finite where the data has fewer dimensions than were asked for.
_RIDGE = 1e-5


def coordinates(inputs: Sequence[Centred], rank: int, batch: Batch, key: Array, rounds: int = _ROUNDS) -> Coordinates:
    """Of unit length, by subspace iteration from a random start. Cosines need an orthonormal basis, but no SVD."""

    def improved(_: int, old: Coordinates) -> Coordinates:
        weighted = batch.weight[:, None] * old
        new = jnp.stack([each.dot(each.sums(weighted, batch)) for each in inputs]).sum(0)
        # This is the Gram matrix of the basis Xᵀ · weighted, which has far more rows than there are documents.
        gram = batch.total(weighted_sums(weighted, new))
        gram += (_RIDGE * jnp.trace(gram) + 1e-30) * jnp.eye(rank)
        return new @ invert_lower(cholesky(gram[None]))[0].T

    start = (batch.uniform(key, (rank,)) - 0.5).astype(float)
    return unit(jax.lax.fori_loop(0, rounds, improved, start)) * (batch.lengths[:, None] > 0)


def corpus_coordinates(task: Task, key: Array, knows_classes: bool = False) -> Coordinates:
    """Of all views together, and of the tags."""
    inputs: list[Centred] = list(summaries_of(task.batch, task.totals, for_clusters=True).values())
    if "tags" in task.model._responses():
        tags = tag_summaries(task.batch)
        inputs.append(dataclasses.replace(tags, scale=_WEIGHT_OF_TAGS * tags.scale))
    rounds, most_rank = (_ROUNDS_WITH_CLASSES, _MOST_RANK_WITH_CLASSES) if knows_classes else (_ROUNDS, _MOST_RANK)
    return coordinates(inputs, min(_RANK_PER_TOPIC * task.model.num_topics, most_rank), task.batch, key, rounds)
