"""Matches the documents with the seed words, and gives the unlabelled ones their guide."""

import jax.numpy as jnp
from jaxtyping import Array, Float, UInt

from mmjax._arguments import from_key_data
from mmjax._data.blocks import DenseBlocks
from mmjax._data.views import main_view
from mmjax.inference._batch import LatentLabels
from mmjax.inference._latent.labels import label_guide
from mmjax.inference._latent.summaries import Centred, summaries_of
from mmjax.inference._latent.themes import MOST_THEMES, themes
from mmjax.inference._state import Guesses, Task

SeedWords = Float[Array, "width groups"]


def guessed_labels(
    task: Task, seeds: SeedWords | None, key_data: UInt[Array, "2"], *, has_latent_labels: bool
) -> Guesses:
    """`seeds` are in the tokens of the main view."""
    program, batch, matches = task.program, task.batch, None
    views = summaries_of(batch, task.totals)
    if seeds is not None:
        matches = views[main_view(program.views)].matches(seeds, task.preparation.main)
        matches *= (batch.mean(matches**2) + 1e-12) ** -0.5
    if not has_latent_labels:
        return Guesses(seed_matches=matches)
    dense = [block for block in batch.features.values() if isinstance(block, Array)]
    features = [
        Centred.of(DenseBlocks(batch.views.document, batch.by_block(block), block.shape[1]), batch) for block in dense
    ]
    probabilities, mixture_weight = label_guide(list(views.values()), features, matches, batch)
    is_latent, confidence = batch.labels < 0, probabilities.max(-1)
    spare = min(MOST_THEMES, (program.model.num_topics - batch.num_classes) // 2)
    lead = views.get(program.leading_view.recipe.name, next(iter(views.values())))
    found = jnp.zeros((len(batch), 0), bool)
    found = themes(lead, 1 - confidence, spare, batch, from_key_data(key_data, "themes")) if spare > 0 else found
    belief = jnp.where(is_latent, confidence * ~found.any(-1) * (batch.lengths > 0), 1)
    labels = jnp.where(is_latent, probabilities.argmax(-1).astype(jnp.int32), batch.labels)
    return Guesses(labels, LatentLabels(is_latent, probabilities, belief, found), matches, mixture_weight)
