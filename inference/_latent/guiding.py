"""Matches the documents with the seed words, and gives the unlabelled ones their guide."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt

from mmjax._data.views import main_view
from mmjax._keys import from_key_data
from mmjax.inference._batch import LatentLabels
from mmjax.inference._latent.graph import Graph
from mmjax.inference._latent.labels import Evidence, label_guide
from mmjax.inference._latent.themes import MOST_THEMES, themes
from mmjax.inference._start.subspace import corpus_coordinates
from mmjax.inference._state import Guesses, Task
from mmjax.inference._summaries import Centred, summaries_of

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
    points = corpus_coordinates(task, from_key_data(key_data, "subspace"))
    features = [Centred.of_dense(block, batch) for block in batch.features.values() if isinstance(block, Array)]
    evidence = Evidence(
        list(views.values()),
        features,
        Centred.of_dense(points, batch),
        Graph.of(points, batch, from_key_data(key_data, "graph")),
        matches,
    )
    count = np.clip((program.model.num_topics - batch.num_classes) // 2, 1, MOST_THEMES)
    found = themes(evidence.graph, evidence.views, evidence.first_guess(batch), count, batch)
    is_latent, is_covered = batch.labels < 0, ~found.any(-1)
    probabilities, cross_validated, mixture_weight = label_guide(evidence, batch.keeping(is_covered))
    belief = jnp.where(is_latent, probabilities.max(-1) * is_covered * (batch.lengths > 0), 1)
    labels = jnp.where(is_latent, probabilities.argmax(-1).astype(jnp.int32), batch.labels)
    return Guesses(
        labels, LatentLabels(is_latent, probabilities, belief, found, points, cross_validated), matches, mixture_weight
    )
