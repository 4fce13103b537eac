"""Says which object each patch shows, from its topics, those around it and those of its picture."""

from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import numpy as np
import scipy
from jaxtyping import Array, Float, Int
from scipy import special

from mmjax._data.arrays import pad_axis, standard_size
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label, positions
from mmjax._data.recoding import recoded, with_response
from mmjax._data.vectors import Bag, VectorBlocks
from mmjax._errors import InputError
from mmjax._fitted.inferring import measure_documents
from mmjax._fitted.inputs import inputs_for
from mmjax._fitted.scoring import object_scores
from mmjax._io.vision.decode import load_mask
from mmjax.inference._batch import Batch
from mmjax.inference._compiling import Stage
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._reading.program import Program
from mmjax.inference._tracing import Sites
from mmjax.models._confinement import LEAST_COSINE, log_weights_by_tags, owners

# Where fewer patches than this are unlike their tags, the tags cover the pictures, and those are odd parts of objects.
_SHARE_OF_A_BACKGROUND = 0.25
_RIDGE = 0.01
_MOST_PICTURES = 1_500
_MOST_PATCHES_EACH = 256
_PIXELS_AT_ONCE = 2**18

Scores = Float[np.ndarray, "tokens names"]


def _mixes(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    return {"log_mix": inferred.log_mix, "topics": inferred.topics}


@Stage
def _likelihoods(program: Program, params: Sites, block: VectorBlocks) -> tuple[Array, Any]:
    updates: Any = program.view().updates(params)
    directions = params.get("directions")
    return updates.log_likelihood(block)[0], None if directions is None else block.directions()[0] @ directions.T


def token_likelihoods(result: Result, bag: Bag) -> tuple[Float[np.ndarray, "tokens topics"], Any]:
    """Each token's log likelihood under each topic up to a constant, and its cosine with the topic's direction.

    A `result` without heads shares its compiled code with others.
    """
    size, dimensions = bag.vectors.shape
    vectors: Any = pad_axis(np.asarray(bag.vectors), standard_size(max(size, 64)))[None]
    one: Any = np.zeros(1, np.int32)
    counts: Any = np.ones(vectors.shape[:2], np.float32)
    covariates: Any = np.zeros((1, result.recipe.num_covariates), np.float32)
    block = VectorBlocks(
        one, counts, dimensions, one, vectors, None, None, 0, result.preparation.main.centre, covariates=covariates
    )
    logs, cosines = _likelihoods(result.program, result.params, block)
    return np.asarray(logs)[:size], None if cosines is None else np.asarray(cosines)[:size]


def _patches(result: Result, corpus: Corpus, side: int | None, rows: Any = None) -> Iterator[tuple[Any, ...]]:
    """For each document: its bag, each token's features, and what `token_likelihoods` gives."""
    plain, rows = result.without_heads(), range(len(corpus)) if rows is None else rows
    inferred = measure_documents(_mixes, plain, inputs_for(plain, corpus), len(corpus))
    blocks: Any = corpus._data.blocks
    for row, bag in zip(rows, blocks.bags(rows), strict=True):
        logs, cosines = token_likelihoods(plain, bag)
        own = near = np.sqrt(special.softmax(logs + inferred["log_mix"][row], 1)) if len(logs) else logs
        if side and len(own) == side**2:
            near = scipy.ndimage.uniform_filter(own.reshape(side, side, -1), (3, 3, 1)).reshape(own.shape)
        whole = np.broadcast_to(np.sqrt(inferred["topics"][row]), own.shape)
        yield bag, np.hstack([own, near, whole, np.ones((len(own), 1), own.dtype)]), logs, cosines


def _from_tags(logs: Any, cosines: Any, allowed: Any, owner: np.ndarray, is_own: np.ndarray) -> tuple[Scores, Any]:
    """φ among the topics of a picture's own tags, by tag with a last column for nothing; and the unlike patches."""
    shares = special.softmax(np.where(is_own, logs + allowed, -1e30), 1) * is_own
    by_tag = shares @ (owner[:, None] == np.arange(owner.max() + 2))
    by_tag[:, -1] = not is_own.any()
    return by_tag, by_tag[:, -1] > 0 if cosines is None else np.where(is_own, cosines, -1).max(1) < LEAST_COSINE


def _interpolation(new: int, old: int) -> np.ndarray:
    centres = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    return np.maximum(0, 1 - np.abs(centres[:, None] - np.arange(old))).astype(np.float32)


def best_at_size(scores: Float[np.ndarray, "rows columns names"], shape: tuple[int, ...]) -> Int[np.ndarray, "_ _"]:
    """The best column at each pixel, of scores that are resized bilinearly. A strip at a time bounds the memory."""
    wide = (_interpolation(shape[1], scores.shape[1]) @ scores.astype(np.float32)).reshape(len(scores), -1)
    down, step = _interpolation(shape[0], len(scores)), max(_PIXELS_AT_ONCE // shape[1], 1)
    strips = (down[top : top + step] @ wide for top in range(0, shape[0], step))
    return np.vstack([strip.reshape(len(strip), shape[1], -1).argmax(-1).astype(np.int16) for strip in strips])


class Segmenter(eqx.Module):
    """A ridge regression to `names` and to nothing. `side` is that of the patches' grid, if they have one."""

    weights: Float[np.ndarray, "features names"]
    names: tuple[Label, ...] = eqx.field(static=True)
    side: int | None = eqx.field(static=True)
    has_masks: bool = eqx.field(static=True)

    stored_as = "patches"

    @classmethod
    def learn(cls, result: Result, corpus: Corpus, names: tuple[Label, ...]) -> "Segmenter":
        """Its targets are a picture's mask, or without one the assignments that its tags allow."""
        tags: Any = np.asarray(
            recoded(with_response(corpus, "tags"), (), dict.fromkeys(names, 1))._data.responses["tags"]
        )
        weights = np.ones(len(corpus)) if corpus.weights is None else np.asarray(corpus.weights)
        codes = np.append(positions(corpus.object_names, names), len(names) + 1)
        has_masks, is_tagged = bool((codes < len(names)).any()), (tags >= 0).all(1)
        owner, side = (
            owners(len(names), result.model.num_topics, has_masks),
            getattr(corpus._origin.encoder, "side", None),
        )
        emission: Any = result.model.emission
        allowed = log_weights_by_tags(tags, weights @ (tags > 0), owner, emission.concentration)

        rows = np.flatnonzero(weights > 0)
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, _MOST_PICTURES).astype(int))]
        size = 3 * result.model.num_topics + 1
        scatter, along = np.zeros((size, size)), np.zeros((2, size, len(names) + 1))
        nothing, unlike = np.eye(len(names) + 1)[-1], []
        for row, (bag, features, logs, cosines) in zip(rows, _patches(result, corpus, side, rows), strict=True):
            if has_masks and (bag.objects >= 0).any():
                targets = with_background = codes[bag.objects][:, None] == np.arange(len(names) + 1)
            elif is_tagged[row] and len(logs):
                targets, is_unlike = _from_tags(
                    logs, cosines, allowed[row], owner, (owner >= 0) & (tags[row, owner] > 0)
                )
                with_background = np.where(is_unlike[:, None], nothing, targets)
                unlike.append(is_unlike.mean())
            else:
                continue
            kept = np.flatnonzero(targets.any(1))[:: -(-len(logs) // _MOST_PATCHES_EACH)]
            features = features[kept]
            scatter += weights[row] * (features.T @ features)
            along += weights[row] * (features.T @ np.array([targets[kept], with_background[kept]], features.dtype))
        along = along[int(np.mean(unlike or 0) > _SHARE_OF_A_BACKGROUND)]
        spread = (np.trace(scatter) - scatter[-1] @ scatter[-1] / max(scatter[-1, -1], 1e-30)) / size
        ridge = np.diag(np.r_[np.full(size - 1, _RIDGE * spread), 0] + 1e-9)
        return cls(np.linalg.solve(scatter + ridge, along).astype(np.float32), names, side, has_masks)

    def arguments(self) -> dict[str, Any]:
        """What a model file keeps."""
        return {"weights": self.weights, "names": self.names, "side": self.side, "has_masks": self.has_masks}

    def _scores(self, result: Result, corpus: Corpus) -> Iterator[tuple[Bag, Scores]]:
        """Nothing comes first, so that a column less 1 is an index into `names`."""
        weights = np.roll(self.weights, 1, 1)
        return ((bag, features @ weights) for bag, features, _, _ in _patches(result, corpus, self.side))

    def named(self, result: Result, corpus: Corpus) -> list[list[Label | None]]:
        names = (None, *self.names)
        return [[names[column] for column in scores.argmax(1)] for _, scores in self._scores(result, corpus)]

    def maps(self, result: Result, corpus: Corpus) -> Iterator[Callable[[tuple[int, ...]], np.ndarray]]:
        """For each photograph, a function from a size to its map of indices into `names`, with -1 for nothing."""
        for _, scores in self._scores(result, corpus):
            grid = scores.reshape(self.side or 1, self.side or 1, -1)
            yield lambda shape, grid=grid: best_at_size(grid, shape) - 1  # type: ignore[misc]

    def evaluate(self, result: Result, corpus: Corpus) -> dict[str, Any]:
        """Scores the tokens that have an object, and the masks' pixels at their own size. Void is never scored."""
        size, collection = len(corpus.object_names), corpus._origin.collection
        theirs = np.r_[size, positions(self.names, corpus.object_names)]
        tokens, pixels = np.zeros((2, size * (size + 1)), np.int64)

        def pairs(truth: np.ndarray, columns: np.ndarray) -> np.ndarray:
            known = truth >= 0
            return np.bincount(truth[known].astype(int) * (size + 1) + theirs[columns[known]], minlength=len(tokens))

        for row, (bag, scores) in enumerate(self._scores(result, corpus)):
            tokens += pairs(np.asarray(bag.objects), scores.argmax(1))
            if collection and self.side and collection.items[row].mask:
                mask = load_mask(collection.items[row]) - 1
                pixels += pairs(mask, best_at_size(scores.reshape(self.side, self.side, -1), mask.shape))
        if not tokens.any():
            raise InputError("No token has an object to score against. Give masks that are not all void.")
        return object_scores(corpus.object_names, tokens.reshape(size, -1), pixels.reshape(size, -1))
