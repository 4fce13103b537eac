"""Themes that no class covers: regions of the documents' graph that hold far too few labelled ones.

This is Kulldorff's scan statistic. A region grows from each anchor, in the order in which a walk reaches the others.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float, Int

from mmjax.inference._batch import Batch
from mmjax.inference._latent.graph import Graph
from mmjax.inference._summaries import Centred

MOST_THEMES = 12
# A theme has less than this share of the labelled documents that one would expect in it.
_MOST_LABELLED = 0.25
# The log likelihood ratio that it needs, as many regions are tried. So about this many labels must be missing from it.
_LEAST_EVIDENCE = 7.0


def _expected_labels(probabilities: Float[Array, "documents classes"], batch: Batch) -> Float[Array, "documents"]:
    """Each document's chance of having got a label. Users often label as many of each class, whatever its size.

    In an arithmetic mean of the classes' rates, a small doubt in favour of a small class would multiply the chance.
    """
    labelled, sizes = batch.total((batch.weights("labels") @ probabilities, batch.weight @ probabilities))
    # A class that has only seed words gets a small part of the labels that there are, and none where there are none.
    shares = labelled.clip(0.5) / labelled.clip(0.5).sum()
    return batch.weight * labelled.sum() / (probabilities @ (sizes / shares) + 1e-30)


def themes(
    graph: Graph, views: Sequence[Centred], probabilities: Float[Array, "documents classes"], count: int, batch: Batch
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
    found = _reassigned(
        regions.T[nearest] & (is_linked & (batch.labels < 0))[:, None], views, probabilities.argmax(-1), batch
    )
    return found & (batch.total(by_document[:, 1] @ found) > _LEAST_EVIDENCE)


def _reassigned(
    found: Bool[Array, "documents themes"], views: Sequence[Centred], guess: Int[Array, "documents"], batch: Batch
) -> Bool[Array, "documents themes"]:
    """One step of k-means: an unlabelled document goes to the nearest centroid, of a theme or of labelled documents.

    A region ends where labels begin, and so leaves out the theme's documents that share an anchor with a labelled one.
    And a large class with few labels has wide regions without any, whose documents go back to it.
    """
    is_labelled = batch.weights("labels")[:, None] > 0
    classes = jax.nn.one_hot(batch.labels, batch.num_classes, dtype=bool) & is_labelled
    members = jnp.concatenate([found, classes, is_labelled], -1) * batch.weight[:, None]
    sizes = batch.total(members.sum(0))
    shares = members / (sizes + 1e-30)
    products = jnp.stack([own.dot(own.sums(shares, batch)) for own in views]).mean(0)
    # A centroid of few documents is long by chance, so each one's product with itself, about 1, is taken out.
    squares = (batch.total((products * members).sum(0)) - 1) / (sizes - 1).clip(1)
    nearest = jnp.where(sizes > 0, products - squares / 2, -jnp.inf).argmax(-1)
    # A class that has only seed words has no centroid to hold its documents by.
    is_free = (batch.labels < 0) & (batch.lengths > 0) & (found.any(-1) | (sizes[found.shape[1] + guess] > 0))
    return jax.nn.one_hot(nearest, found.shape[1], dtype=bool) & is_free[:, None]


def uncovered_topics(topics: Float[Array, "documents topics"], batch: Batch) -> Bool[Array, "topics"]:
    """Those that lead mostly in the documents of such themes, and in a larger share of them than of the others."""
    assert batch.latent is not None
    # In dense counts, a topic of what all documents share would lead in every one.
    leads = (
        jax.nn.one_hot((topics / (batch.mean(topics) + 1e-30) ** 0.5).argmax(-1), topics.shape[1])
        * batch.weight[:, None]
    )
    in_themes, in_all = batch.total((batch.latent.themes.any(-1).astype(float) @ leads, leads.sum(0)))
    return in_themes > in_all * jnp.maximum(0.5, in_themes.sum() / (in_all.sum() + 1e-30))
