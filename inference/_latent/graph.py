"""The documents' neighbourhoods, as an anchor graph (Liu, He and Chang 2010).

Each document links to its nearest few of many small clusters, the anchors. A walk from document to document goes
through those, so its cost grows only linearly with the corpus, and shards exchange nothing but sums.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._cpu_forms import weighted_sums
from mmjax.inference._batch import Batch
from mmjax.inference._start.clusters import k_means, random_points
from mmjax.inference._start.subspace import Coordinates

_MOST_ANCHORS, _DOCUMENTS_PER_ANCHOR = 512, 8
_ROUNDS = 2
# A link's strength is this power of the cosine, which leaves nearly all of it to the nearest few anchors.
_SHARPNESS = 8
# A walk goes on with this probability, for up to 2 to the power of the doublings steps.
_CONTINUING, _DOUBLINGS = 0.8, 4


class Graph(NamedTuple):
    """`reach` says how often a walk from one anchor visits each. `sizes` are the anchors' shares of the documents."""

    links: Float[Array, "documents anchors"]
    reach: Float[Array, "anchors anchors"]
    sizes: Float[Array, "anchors"]

    @classmethod
    def of(cls, points: Coordinates, batch: Batch, key: Array) -> "Graph":
        is_usable = batch.present & (batch.lengths > 0)
        is_active = jnp.arange(_MOST_ANCHORS) * _DOCUMENTS_PER_ANCHOR < batch.total(is_usable.sum())
        centres = random_points(points, is_usable[:, None] & is_active, batch, key)
        cosines = (points @ k_means(points, centres, is_active, batch.weight, batch, _ROUNDS)[0].T).clip(0) * is_active
        links = (cosines / (cosines.max(-1, keepdims=True) + 1e-30)) ** _SHARPNESS
        links /= links.sum(-1, keepdims=True) + 1e-30
        shared = batch.total(weighted_sums(links * batch.weight[:, None], links))
        sizes = shared.sum(-1)

        def doubled(_: int, walks: tuple[Array, Array]) -> tuple[Array, Array]:
            reach, step = walks
            return reach + step @ reach, step @ step

        start = jnp.eye(_MOST_ANCHORS), _CONTINUING * shared / (sizes[:, None] + 1e-30)
        return cls(links, jax.lax.fori_loop(0, _DOUBLINGS, doubled, start)[0], sizes)

    def spread(self, values: Float[Array, "documents columns"], batch: Batch) -> Float[Array, "documents columns"]:
        """Label spreading: what each document meets of the others' values on its walks."""
        return self.links @ (
            self.reach @ (batch.total(weighted_sums(self.links, values)) / (self.sizes[:, None] + 1e-3))
        )
