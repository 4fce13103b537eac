"""Themes that no class covers: clusters of unlabelled documents in which too few labelled ones lie."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax.inference._batch import Batch
from mmjax.inference._latent.summaries import Centred, Scores

MOST_THEMES = 12
_ROUNDS = 8
# A document is in a cluster if its cosine with the centre is above this share of the members' mean cosine.
_REACH = 0.75
# A margin for chance: it is added to a cluster's count of labelled documents, and taken from that of the others.
_CHANCE_MARGIN = 3.0
# A theme has less than this share of the labelled documents that its size would lead one to expect.
MOST_LABELLED = 0.25


def themes(
    own: Centred, doubt: Float[Array, "documents"], count: int, batch: Batch, key: Array
) -> Bool[Array, "documents themes"]:
    """The unlabelled documents of each theme, by spherical k-means on those whose class is most in `doubt`.

    Half of them make the clusters and the others are counted, as a cluster's own members fit it by construction.
    """
    labelled = batch.weights("labels")
    unlabelled, is_first_half = batch.weight - labelled, batch.folds(2, 2**30) == 0
    making = unlabelled * is_first_half * doubt**2

    def cosines(members: Scores) -> Scores:
        sums = own.sums(members, batch)
        return own.dot(sums * ((sums**2).sum(0) + 1e-30) ** -0.5)

    def nearest(scores: Scores) -> Scores:
        return jax.nn.one_hot(scores.argmax(-1), count)

    draws = -jnp.log(batch.uniform(key, (count,))) / (making[:, None] + 1e-30)
    first = cosines((draws == batch.minimum(draws.min(0))).astype(float))
    scores = jax.lax.fori_loop(0, _ROUNDS, lambda _, scores: cosines(making[:, None] * nearest(scores)), first)
    counted, is_nearest = unlabelled * ~is_first_half, nearest(scores)
    members = (counted * doubt**2)[:, None] * is_nearest
    reach = _REACH * batch.total((members * scores).sum(0)) / (batch.total(members.sum(0)) + 1e-30)
    inside = is_nearest * (scores > reach)
    found, others, sizes = batch.total(
        (labelled @ inside, counted @ inside, jnp.stack([labelled.sum(), counted.sum()]))
    )
    expected = (others - _CHANCE_MARGIN) * sizes[0] / (sizes[1] + 1e-30)
    return (inside > 0) & (unlabelled > 0)[:, None] & (found + _CHANCE_MARGIN < MOST_LABELLED * expected)


def uncovered_topics(topics: Float[Array, "documents topics"], batch: Batch) -> Bool[Array, "topics"]:
    """Those that a theme seeded, and that the labelled documents still have little of."""
    assert batch.latent is not None
    is_latent, seeding = batch.latent.is_latent, batch.latent.themes
    is_seeded = jnp.pad(batch.total(seeding.sum(0)) > 0, (topics.shape[1] - seeding.shape[1], 0))
    return is_seeded & (
        batch.keeping(~is_latent).mean(topics) < 2 * MOST_LABELLED * batch.keeping(is_latent).mean(topics)
    )
