"""Gives a batch its matches with the seed words, and its unlabelled documents their guide."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float

from mmjax._data.blocks import DenseBlocks
from mmjax._data.views import main_view
from mmjax.inference._batch import Batch, LatentLabels
from mmjax.inference._latent.labels import label_guide
from mmjax.inference._latent.summaries import Centred
from mmjax.inference._latent.themes import MOST_THEMES, themes
from mmjax.inference._preparation import Preparation, Totals
from mmjax.inference._reading.program import Program

SeedWords = Float[Array, "width groups"]


def guided(
    program: Program,
    preparation: Preparation,
    batch: Batch,
    totals: Totals,
    seeds: SeedWords | None,
    *,
    has_latent_labels: bool,
) -> tuple[Batch, Array | None]:
    """Also gives how far the guide trusts the unlabelled documents. `seeds` are of the main view."""
    views = {
        name: (kind, Centred.of(kind.summary(batch, totals[name]), batch))
        for name, kind in program.views.items()
        if kind.has_summary
    }
    if seeds is not None:
        kind, own = views[main_view(program.views)]
        matches = own.dot(kind.as_summaries(seeds, preparation.main))
        batch = dataclasses.replace(batch, seed_matches=matches * (batch.mean(matches**2) + 1e-12) ** -0.5)
    if not has_latent_labels:
        return batch, None
    dense = [block for block in batch.features.values() if isinstance(block, Array)]
    features = [
        Centred.of(DenseBlocks(batch.views.document, batch.by_block(block), block.shape[1]), batch) for block in dense
    ]
    probabilities, trust = label_guide(list(views.values()), features, batch.seed_matches, batch)
    is_latent, sureness = batch.labels < 0, probabilities.max(-1)
    spare = min(MOST_THEMES, (program.model.num_topics - batch.num_classes) // 2)
    lead = views.get(program.leading_view.recipe.name, next(iter(views.values())))[1]
    found = themes(lead, 1 - sureness, spare, batch) if spare > 0 else jnp.zeros((len(batch), 0), bool)
    belief = jnp.where(is_latent, sureness * ~found.any(-1) * (batch.lengths > 0), 1)
    responses = batch.responses | {"labels": probabilities.argmax(-1).astype(jnp.int32)}
    responses["labels"] = jnp.where(is_latent, responses["labels"], batch.labels)
    latent = LatentLabels(is_latent, probabilities, belief, found)
    return dataclasses.replace(batch, responses=responses, latent=latent), trust
