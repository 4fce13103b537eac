"""Themes that no class covers: regions of the documents' graph that hold far too few labelled ones.

This is Kulldorff's scan statistic. A region grows from each anchor, in the order in which a walk reaches the others.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float

from mmjax.inference._batch import Batch
from mmjax.inference._latent.graph import Graph

MOST_THEMES = 12
# A theme has less than this share of the labelled documents that one would expect in it.
_MOST_LABELLED = 0.25
# The log likelihood ratio that it needs, as many regions are tried. So about this many labels must be missing from it.
_LEAST_EVIDENCE = 7.0


def _expected_labels(probabilities: Float[Array, "documents classes"], batch: Batch) -> Float[Array, "documents"]:
    """Each document's chance of having got a label. Users often label as many of each class, whatever its size."""
    labelled, sizes = batch.total((batch.weights("labels") @ probabilities, batch.weight @ probabilities))
    return batch.weight * (probabilities @ (labelled / (sizes + 1e-30)))


def themes(
    graph: Graph, probabilities: Float[Array, "documents classes"], count: int, batch: Batch
) -> Bool[Array, "documents themes"]:
    """The unlabelled documents of up to `count` themes, the clearest first. `probabilities` are a first guess."""
    nearest, size = graph.links.argmax(-1), len(graph.sizes)
    is_linked = graph.links.max(-1) > 0
    by_document = jnp.stack([batch.weights("labels"), _expected_labels(probabilities, batch)], -1) * is_linked[:, None]
    by_anchor = batch.total(jnp.zeros((size, 2)).at[nearest].add(by_document))
    order = jnp.argsort(-graph.reach / (graph.sizes + 1e-3), axis=1)

    def take(is_free: Bool[Array, "anchors"], _: None) -> tuple[Array, Array]:
        found, expected = (jnp.cumsum((column * is_free)[order], 1) for column in by_anchor.T)
        evidence = expected - found + xlogy(found, found / (expected + 1e-30))
        evidence *= (found < _MOST_LABELLED * expected) & is_free[:, None]
        first, last = jnp.divmod(evidence.argmax(), size)
        inside = jnp.zeros(size, bool).at[order[first]].set(jnp.arange(size) <= last)
        inside &= is_free & (evidence.max() > _LEAST_EVIDENCE)
        return is_free & ~inside, inside

    regions = jax.lax.scan(take, graph.sizes > 0, length=count)[1]
    return regions.T[nearest] & (is_linked & (batch.labels < 0))[:, None]


def uncovered_topics(topics: Float[Array, "documents topics"], batch: Batch) -> Bool[Array, "topics"]:
    """Those that lead mostly in the documents of such themes."""
    assert batch.latent is not None
    leads = jax.nn.one_hot(topics.argmax(-1), topics.shape[1]) * batch.weight[:, None]
    in_themes, in_all = batch.total((batch.latent.themes.any(-1).astype(float) @ leads, leads.sum(0)))
    return 2 * in_themes > in_all
