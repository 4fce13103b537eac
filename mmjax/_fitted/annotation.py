"""Labels regions by their nearest labelled neighbours in topic space (Zhu et al., appendix A.3)."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.arrays import pad_axis
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, positions
from mmjax._errors import InputError
from mmjax._fitted.inferring import measure_documents
from mmjax._fitted.inputs import inputs_for
from mmjax._fitted.score_tables import object_scores
from mmjax._io.vision.batching import in_parallel
from mmjax._io.vision.photo import Photo
from mmjax._io.vision.region_features import resample
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._predict import Inferred, Result

_NEIGHBOURS = (1, 3, 5, 9, 15, 25)
_TEMPERATURES = (1.0, 3.0, 9.0)
_CONTEXT_WEIGHTS = (0.0, 0.7, 1.5)
_MOST_REFERENCES = 50_000
_MOST_QUERIES_TO_TUNE = 2_000
_QUERIES_AT_ONCE = 512


def _region_logits(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    """log φ of each region, from its image's words alone."""
    updates: Any = result.program.view().updates(result.params)
    logits = jax.nn.log_softmax(
        inferred.log_mix[:, None] + by_slot(jax.lax.map(lambda block: updates.log_likelihood(block), batch.blocks))
    )
    return {"log_phi": logits, "occupied": result.program.view().tokens(batch).counts > 0}


class Latents(eqx.Module):
    """For each region, log φ and its image's topic mix, both inferred without labels."""

    log_phi: Float[np.ndarray, "regions topics"]
    context: Float[np.ndarray, "regions topics"]

    def __getitem__(self, rows: Any) -> "Latents":
        return Latents(self.log_phi[rows], self.context[rows])

    def vectors(self, temperature: float, context_weight: float) -> Float[np.ndarray, "regions _"]:
        """Vectors of one length. φ is nearly one-hot, so it is tempered to show a region's other likely topics."""
        tempered = np.exp((self.log_phi - self.log_phi.max(1, keepdims=True)) / (2 * temperature))
        tempered /= np.linalg.norm(tempered, axis=1, keepdims=True)
        joined = np.hstack([tempered, context_weight * np.sqrt(self.context)]) / np.hypot(1, context_weight)
        return joined.astype(np.float32)


def region_latents(result: Result, corpus: Corpus) -> tuple[Latents, Bool[np.ndarray, "images regions"]]:
    """The latents of all regions in corpus order, and which places in the padded layout they are."""
    result = result.without_heads()
    measured = measure_documents(_region_logits, result, inputs_for(result, corpus), len(corpus))
    occupied, log_phi = (measured[name][:, : corpus._data.blocks.counts.shape[2]] for name in ("occupied", "log_phi"))
    context = (np.exp(log_phi) * occupied[..., None]).sum(1) / occupied.sum(1, keepdims=True).clip(1)
    return Latents(log_phi[occupied], context[np.nonzero(occupied)[0]]), occupied


def region_objects(corpus: Corpus) -> Int[np.ndarray, "images regions"]:
    blocks: Any = corpus._data.blocks
    return blocks.in_corpus_order(blocks.objects)


@jax.jit
def _nearest(queries: Array, groups: Array, references: Array, reference_groups: Array) -> Array:
    similarity = jnp.matmul(queries, references.T, precision="highest")
    similarity = jnp.where(groups[:, None] == reference_groups, -jnp.inf, similarity)
    return jax.lax.top_k(similarity, min(max(_NEIGHBOURS), len(references)))[1]


def _neighbours(
    queries: np.ndarray, groups: np.ndarray, references: np.ndarray, reference_groups: np.ndarray
) -> np.ndarray:
    """Each query's nearest references by cosine, nearest first, leaving out those of its own group."""
    known = jax.device_put((references, reference_groups))
    found = [
        _nearest(
            *(pad_axis(array[start : start + _QUERIES_AT_ONCE], _QUERIES_AT_ONCE) for array in (queries, groups)),
            *known,
        )
        for start in range(0, len(queries), _QUERIES_AT_ONCE)
    ]
    return np.concatenate(found)[: len(queries)]


def _vote(objects: Int[np.ndarray, "queries neighbours"]) -> Int[np.ndarray, "queries"]:
    votes = np.zeros((len(objects), objects.max() + 1))
    # Nearer neighbours weigh a little more, which breaks ties.
    np.add.at(votes, (np.arange(len(objects))[:, None], objects), 1 - 1e-3 * np.arange(objects.shape[1]))
    return votes.argmax(1)


class Annotator(eqx.Module):
    references: Latents
    objects: Int[np.ndarray, "references"]
    names: tuple[Label, ...] = eqx.field(static=True)
    neighbours: int = eqx.field(static=True)
    temperature: float = eqx.field(static=True)
    context_weight: float = eqx.field(static=True)

    stored_as, has_masks = "regions", True

    @classmethod
    def learn(
        cls,
        references: Latents,
        objects: np.ndarray,
        groups: np.ndarray,
        names: tuple[Label, ...],
        generator: np.random.Generator,
    ) -> "Annotator":
        """Chooses k, the temperature and the weight of the context on the labelled regions alone.

        Each is predicted from the others outside its group: its image, if whole new images are to be labelled.
        """
        kept = np.sort(generator.permutation(len(objects))[:_MOST_REFERENCES])
        references, objects, groups = references[kept], objects[kept], groups[kept]
        queries = generator.permutation(len(objects))[:_MOST_QUERIES_TO_TUNE]

        def accuracies(setting: tuple[float, float]) -> dict[tuple[int, float, float], float]:
            vectors = references.vectors(*setting)
            nearest = objects[_neighbours(vectors[queries], groups[queries], vectors, groups)]
            return {(k, *setting): (_vote(nearest[:, :k]) == objects[queries]).mean() for k in _NEIGHBOURS}

        tried = in_parallel(accuracies, itertools.product(_TEMPERATURES, _CONTEXT_WEIGHTS))
        accuracy = {choice: share for shares in tried for choice, share in shares.items()}
        return cls(references, objects.astype(np.int32), names, *max(accuracy, key=lambda choice: accuracy[choice]))

    def arguments(self) -> dict[str, Any]:
        """What a model file keeps."""
        settings = {
            "neighbours": self.neighbours,
            "temperature": self.temperature,
            "context_weight": self.context_weight,
        }
        references = {"log_phi": self.references.log_phi, "context": self.references.context}
        return references | {"objects": self.objects, "names": self.names} | settings

    @classmethod
    def restore(cls, log_phi: np.ndarray, context: np.ndarray, **others: Any) -> "Annotator":
        return cls(Latents(log_phi, context), **others)

    def label(self, latents: Latents) -> Int[np.ndarray, "regions"]:
        queries, references = (
            side.vectors(self.temperature, self.context_weight) for side in (latents, self.references)
        )
        nearest = _neighbours(queries, np.zeros(len(queries), int), references, np.ones(len(references), int))
        return _vote(np.asarray(self.objects)[nearest[:, : self.neighbours]])

    def annotate(self, result: Result, corpus: Corpus) -> Int[np.ndarray, "images regions"]:
        """An index into `names` for each region; -1 for padding."""
        latents, occupied = region_latents(result, corpus)
        codes = np.full(occupied.shape, -1)
        codes[occupied] = self.label(latents)
        return codes

    def named(self, result: Result, corpus: Corpus) -> list[list[Label | None]]:
        return [[self.names[code] for code in row if code >= 0] for row in self.annotate(result, corpus)]

    def maps(self, result: Result, corpus: Corpus) -> Iterator[Callable[[tuple[int, ...]], np.ndarray]]:
        """For each photograph, a function from a size to its map of indices into `names`."""
        collection: Any = corpus._origin.collection
        for item, objects in zip(collection.items, self.annotate(result, corpus), strict=True):
            yield functools.partial(resample, objects.astype(np.int16)[Photo(item, None).regions()["map"]])

    def evaluate(self, result: Result, corpus: Corpus) -> dict[str, Any]:
        predicted = positions(self.names, corpus.object_names)[self.annotate(result, corpus)]
        return score_regions(corpus, predicted, region_objects(corpus) >= 0)


def learn_annotator(result: Result, corpus: Corpus, generator: np.random.Generator) -> Annotator | None:
    objects = region_objects(corpus)
    if not (objects >= 0).any():
        return None
    latents, occupied = region_latents(result, corpus)
    labelled = objects[occupied] >= 0
    groups = corpus._first_duplicates()[np.nonzero(objects >= 0)[0]]
    return Annotator.learn(latents[labelled], objects[objects >= 0], groups, corpus.object_names, generator)


def score_regions(corpus: Corpus, predicted: Int[np.ndarray, "images regions"], scored: np.ndarray) -> dict[str, Any]:
    """Scores the chosen regions, and their pixels one by one against the mask. Void is never scored."""
    if not scored.any():
        raise InputError("No region has an object to score against. Give masks that are not all void.")
    truth, predicted, names = region_objects(corpus)[scored], predicted[scored], corpus.object_names
    chosen = np.eye(len(names) + 1, dtype=np.int64)[predicted]
    pixels = None if corpus._origin.object_pixels is None else corpus._origin.object_pixels[scored].T @ chosen
    return object_scores(names, (truth == np.arange(len(names))[:, None]) @ chosen, pixels)
