"""Spherical k-means, within each class if there are classes.

Random centres would give every key other clusters. So many candidates first climb to dense places by mean shift, and
the centres are those among them that together lie closest to the documents (greedy facility location).
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._cpu_forms import largest, place_of_largest, weighted_sums
from mmjax._data.vectors import unit
from mmjax.inference._batch import Batch
from mmjax.inference._groups import Groups
from mmjax.inference._start.subspace import Coordinates

_CANDIDATES_PER_CLUSTER, _MOST_SPARE_CANDIDATES = 4, 160
_SHIFTS, _ROUNDS = 4, 8
# In a mean shift, a document counts by this power of its cosine with the candidate.
_KERNEL_POWER = 3
# A candidate keeps this much of its own document, so that two which climb to the same place still differ.
_SHARE_OF_ORIGIN = 0.1
# Among candidates that add next to nothing, chance decides and not rounding.
_CHANCE = 1e-3

Centres = Float[Array, "centres rank"]


def _cosines(points: Coordinates, centres: Centres, is_allowed: Bool[Array, "documents centres"]) -> Array:
    return jnp.where(is_allowed, points @ centres.T, -1)


def random_points(
    points: Coordinates, is_allowed: Bool[Array, "documents centres"], batch: Batch, key: Array
) -> Centres:
    """One document for each column. The draws do not depend on the layout."""
    draws = jnp.where(is_allowed, batch.uniform(key, is_allowed.shape[1:]), jnp.inf)
    return batch.total(weighted_sums((is_allowed & (draws == batch.minimum(draws.min(0)))).astype(float), points))


def _first_centres(points: Coordinates, groups: Groups, batch: Batch, key: Array) -> Centres:
    count = len(groups.of_topics)
    size = min(_CANDIDATES_PER_CLUSTER * count, count + _MOST_SPARE_CANDIDATES)
    own = jnp.resize(groups.of_topics, (size,))
    is_allowed = (groups.of_documents[:, None] == own) & (groups.weights * batch.lengths > 0)[:, None]
    origins = random_points(points, is_allowed, batch, key)

    def shift(_: int, old: tuple[Centres, Array]) -> tuple[Centres, Array]:
        cosines = _cosines(points, old[0], is_allowed).clip(0)
        pull = groups.weights[:, None] * cosines**_KERNEL_POWER
        masses = jnp.zeros(size).at[place_of_largest(cosines)].add(groups.weights * largest(cosines)[:, 0] ** 2)
        sums, masses = batch.total((weighted_sums(pull, points), masses))
        return unit(unit(sums) + _SHARE_OF_ORIGIN * origins), masses

    candidates, masses = jax.lax.fori_loop(0, _SHIFTS, shift, (origins, jnp.zeros(size)))
    closeness = jnp.where(own[:, None] == own, candidates @ candidates.T, 0).clip(0) ** 2
    chance = _CHANCE * masses.mean() * jnp.linspace(2, 1, size)

    def pick(taken: tuple[Array, Array], group: Array) -> tuple[tuple[Array, Array], Array]:
        served, is_free = taken
        best = jnp.where(is_free & (own == group), (closeness - served).clip(0) @ masses + chance, -1).argmax()
        return (jnp.maximum(served, closeness[best]), is_free.at[best].set(False)), candidates[best]

    return jax.lax.scan(pick, (jnp.zeros(size), jnp.ones(size, bool)), groups.of_topics)[1]


def k_means(
    points: Coordinates, centres: Centres, is_allowed: Array, weights: Array, batch: Batch, rounds: int
) -> tuple[Centres, Float[Array, "documents centres"]]:
    """Also gives each document's weight in its cluster. That grows with its cosine, so that outliers say little."""

    def improved(_: int, old: tuple[Centres, Array]) -> tuple[Centres, Array]:
        cosines = _cosines(points, old[0], is_allowed)
        members = (
            jax.nn.one_hot(place_of_largest(cosines), len(centres))
            * (weights * largest(cosines)[:, 0].clip(1e-3) ** 2)[:, None]
        )
        return unit(batch.total(weighted_sums(members, points)) + 1e-3 * old[0]), members

    return jax.lax.fori_loop(0, rounds, improved, (centres, jnp.zeros((len(points), len(centres)))))


def memberships(points: Coordinates, groups: Groups, batch: Batch, key: Array) -> Float[Array, "documents topics"]:
    centres = _first_centres(points, groups, batch, key)
    return k_means(points, centres, groups.members(), groups.weights, batch, _ROUNDS)[1]
