"""Spherical k-means, within each class if there are classes.

Random centres would give every key other clusters. So many candidates first climb to dense places by mean shift, and
the centres are those among them that together lie closest to the documents (greedy facility location).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mmjax._cpu_forms import weighted_sums
from mmjax._data.vectors import unit
from mmjax.inference._batch import Batch
from mmjax.inference._start.subspace import Coordinates
from mmjax.inference._tokens.seeds import class_order

_CANDIDATES_PER_CLUSTER, _MOST_SPARE_CANDIDATES = 4, 160
_SHIFTS, _ROUNDS = 4, 8
# In a mean shift, a document counts by this power of its cosine with the candidate.
_KERNEL_POWER = 3
# A candidate keeps this much of its own document, so that two which climb to the same place still differ.
_SHARE_OF_ORIGIN = 0.1
# Among candidates that add next to nothing, chance decides and not rounding.
_CHANCE = 1e-3
# In standard deviations of the target from its mean.
_EDGES_OF_RANGES = -1.0, 0.0, 1.0

Centres = Float[Array, "centres rank"]


class Groups(NamedTuple):
    """A cluster takes only the documents of its group. `weights` are 0 for documents that belong to none."""

    of_documents: Int[Array, "documents"]
    of_clusters: Int[Array, "clusters"]
    weights: Float[Array, "documents"]

    @classmethod
    def single(cls, batch: Batch, count: int) -> "Groups":
        return cls(jnp.zeros(len(batch), int), jnp.zeros(count, int), batch.weight)

    @classmethod
    def by_class(cls, batch: Batch, count: int) -> "Groups":
        return cls._shared_out(class_order(batch)[batch.labels], batch.num_classes, "labels", batch, count)

    @classmethod
    def by_target(cls, batch: Batch, count: int) -> "Groups":
        """Ranges of the target stand in for classes."""
        targets = jnp.nan_to_num(batch.responses["targets"].reshape(len(batch), -1)[:, 0])
        targets -= batch.mean(targets, "targets")
        ranges = (targets[:, None] > jnp.array(_EDGES_OF_RANGES) * jnp.sqrt(batch.mean(targets**2, "targets"))).sum(-1)
        return cls._shared_out(ranges, len(_EDGES_OF_RANGES) + 1, "targets", batch, count)

    @classmethod
    def _shared_out(cls, groups: Array, num_groups: int, response: str, batch: Batch, count: int) -> "Groups":
        """Each group gets a cluster, and further ones in proportion to the root of its size (Sainte-Laguë's method)."""
        of_documents, weights = groups % count, batch.weights(response)
        sizes = batch.total(jnp.zeros(min(num_groups, count)).at[of_documents].add(weights))

        def give(held: Array, _: None) -> tuple[Array, Array]:
            group = jnp.where((held == 0) & (sizes > 0), jnp.inf, jnp.sqrt(sizes) / (held + 0.5)).argmax()
            return held.at[group].add(1), group

        return cls(of_documents, jax.lax.scan(give, 0 * sizes, length=count)[1], weights)


def _cosines(points: Coordinates, centres: Centres, is_allowed: Bool[Array, "documents centres"]) -> Array:
    return jnp.where(is_allowed, points @ centres.T, -1)


def _first_centres(points: Coordinates, groups: Groups, batch: Batch, key: Array) -> Centres:
    count = len(groups.of_clusters)
    size = min(_CANDIDATES_PER_CLUSTER * count, count + _MOST_SPARE_CANDIDATES)
    own = jnp.resize(groups.of_clusters, (size,))
    is_allowed = (groups.of_documents[:, None] == own) & (groups.weights * batch.lengths > 0)[:, None]
    draws = jnp.where(is_allowed, batch.uniform(key, (size,)), jnp.inf)
    origins = batch.total(weighted_sums(is_allowed * (draws == batch.minimum(draws.min(0))).astype(float), points))

    def shift(_: int, old: tuple[Centres, Array]) -> tuple[Centres, Array]:
        cosines = _cosines(points, old[0], is_allowed).clip(0)
        pull = groups.weights[:, None] * cosines**_KERNEL_POWER
        masses = jnp.zeros(size).at[cosines.argmax(-1)].add(groups.weights * cosines.max(-1) ** 2)
        sums, masses = batch.total((weighted_sums(pull, points), masses))
        return unit(unit(sums) + _SHARE_OF_ORIGIN * origins), masses

    candidates, masses = jax.lax.fori_loop(0, _SHIFTS, shift, (origins, jnp.zeros(size)))
    closeness = jnp.where(own[:, None] == own, candidates @ candidates.T, 0).clip(0) ** 2
    chance = _CHANCE * masses.mean() * jnp.linspace(2, 1, size)

    def pick(taken: tuple[Array, Array], group: Array) -> tuple[tuple[Array, Array], Array]:
        served, is_free = taken
        best = jnp.where(is_free & (own == group), (closeness - served).clip(0) @ masses + chance, -1).argmax()
        return (jnp.maximum(served, closeness[best]), is_free.at[best].set(False)), candidates[best]

    return jax.lax.scan(pick, (jnp.zeros(size), jnp.ones(size, bool)), groups.of_clusters)[1]


def memberships(points: Coordinates, groups: Groups, batch: Batch, key: Array) -> Float[Array, "documents clusters"]:
    """Each document's weight in its cluster. It grows with the document's cosine, so that outliers say little."""
    is_allowed = groups.of_documents[:, None] == groups.of_clusters

    def improved(_: int, old: tuple[Centres, Array]) -> tuple[Centres, Array]:
        cosines = _cosines(points, old[0], is_allowed)
        weights = groups.weights * cosines.max(-1).clip(1e-3) ** 2
        members = jax.nn.one_hot(cosines.argmax(-1), len(old[0])) * weights[:, None]
        return unit(batch.total(weighted_sums(members, points)) + 1e-3 * old[0]), members

    start = _first_centres(points, groups, batch, key), jnp.zeros(is_allowed.shape)
    return jax.lax.fori_loop(0, _ROUNDS, improved, start)[1]
