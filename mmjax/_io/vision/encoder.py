"""Turns a collection of photographs into a corpus, with a codebook that was learned on training images."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from mmjax import _progress
from mmjax._arguments import feature_names, positive_integer
from mmjax._data.arrays import pad_axis
from mmjax._data.collection import Collection
from mmjax._data.corpus import Corpus, Origin
from mmjax._data.labels import positions
from mmjax._errors import InputError, check_limit
from mmjax._io.vision import dino as dinov2
from mmjax._io.vision.cache import cached
from mmjax._io.vision.codebook import k_means
from mmjax._io.vision.decode import SIDE, check_masks, in_parallel
from mmjax._io.vision.photo import Photo, patch_geometry
from mmjax._io.vision.region_features import LEVELS, MAP_SIDE, Quantiser, object_pixels, resample
from mmjax._storage.container import digest

FEATURES = ("words", "gist", "dino")
_IMAGES_FOR_CODEBOOK = 500
_PATCHES_FOR_CODEBOOK = 60_000
_MOST_CODEWORDS = 16_384
# An image's codeword counts are scaled to this total before they are shared among its regions, so that
# `patch_weight` means the same for any density of patches.
_PATCHES_IN_REGIONS = 1_024


def _each_photo(
    description: str, function: Callable[[Photo], Any], collection: Collection, dino_source: str | None
) -> list[Any]:
    """Only as many pictures as there are threads are in memory at a time."""

    def visit(item: Any) -> Any:
        value = function(Photo(item, dino_source))
        advance(1)
        return value

    with _progress.bar(description, len(collection)) as advance:
        # The first call compiles and loads weights, which should happen once.
        return [visit(collection.items[0]), *in_parallel(visit, collection.items[1:])]


def _learn_codebook(sample: Collection, size: int, dino_source: str | None) -> np.ndarray:
    share = _PATCHES_FOR_CODEBOOK // len(sample)

    def some_descriptors(photo: Photo) -> np.ndarray:
        descriptors = photo.descriptors()
        return descriptors[np.random.default_rng(int(photo.digest[:8], 16)).permutation(len(descriptors))[:share]]

    def compute() -> dict[str, np.ndarray]:
        points = np.concatenate(_each_photo("Codebook", some_descriptors, sample, dino_source))
        return {"codebook": np.asarray(k_means(points, size))}

    digests = [Photo(item, None).digest for item in sample.items]
    return cached(("codebook", size, dino_source and dinov2.weights_digest(dino_source), digests), compute)["codebook"]


@dataclasses.dataclass(frozen=True, eq=False)
class ImageEncoder:
    """`dino` names the weights whose patches give the codewords; without it they come from SIFT."""

    codebook: Float[np.ndarray, "codewords width"]
    default_features: tuple[str, ...]
    quantiser: Quantiser | None
    dino: str | None
    dino_digest: str | None

    kind = "images"

    @classmethod
    def learn(
        cls,
        collection: Collection,
        features: str | Sequence[str] | None = None,
        codewords: int = 250,
        regions: bool = False,
        dino: Any = None,
    ) -> "ImageEncoder":
        names = ("words", "gist") if features is None else feature_names(features)
        if unknown := set(names) - set(FEATURES):
            raise InputError(
                f"Images have no feature {', '.join(sorted(unknown))}. Choose from {', '.join(FEATURES)}, none."
            )
        check_limit("codewords", positive_integer("codewords", codewords), _MOST_CODEWORDS, "Use fewer.")
        if regions:
            check_masks(collection)
        source = str(dino or dinov2.DEFAULT_SOURCE) if dino or "dino" in names else None
        rows = np.unique(np.linspace(0, len(collection) - 1, _IMAGES_FOR_CODEBOOK).astype(int))
        sample = collection.subset(rows)
        codebook = _learn_codebook(sample, codewords, source)
        quantiser = Quantiser.learn(_each_photo("Segmenting", Photo.regions, sample, None)) if regions else None
        return cls(codebook, names, quantiser, source, source and dinov2.weights_digest(source))

    @functools.cached_property
    def _codebook_digest(self) -> str:
        return digest({f"codebook {self.dino_digest}": self.codebook})

    @property
    def fingerprint(self) -> str:
        centres = self.quantiser.centres if self.quantiser else {}
        return f"{self._codebook_digest} {digest(centres)} {sorted(set(self.default_features) - {'words'})}"

    def with_weights(self, source: Any) -> "ImageEncoder":
        """The same encoder with DINOv2's weights at another place."""
        return dataclasses.replace(self, dino=self.dino and str(source))

    def words(self, photo: Photo) -> np.ndarray:
        return photo.words(self.codebook, self._codebook_digest)

    def encode(self, collection: Collection) -> Corpus:
        if self.dino and dinov2.weights_digest(self.dino) != self.dino_digest:
            raise InputError(f"The weights at {self.dino} are not those that training used. Give those with --dino.")
        if self.quantiser:
            check_masks(collection)
        images = _each_photo(
            "Features", lambda photo: self._encode(photo, collection.object_names), collection, self.dino
        )
        columns = {name: [image.get(name) for image in images] for name in set().union(*images)}
        given: dict[str, Any] = collection.responses() | {
            "features": {name: np.stack(columns[name]) for name in FEATURES[1:] if name in columns}
        }
        pixels = None
        if self.quantiser is None:
            corpus = Corpus.from_counts(np.stack(columns["counts"]), **given)
        else:
            objects = [_majority(counts, collection.object_names) for counts in columns.get("pixels", [])] or None
            sizes = list(LEVELS.values())
            corpus = Corpus.from_regions(columns["levels"], columns["counts"], sizes=sizes, objects=objects, **given)
            if objects:
                pixels = _pixel_table(columns["pixels"], collection.object_names, corpus)
        names = tuple(item.name for item in collection.items)
        return dataclasses.replace(corpus, _origin=Origin(names, collection, self, pixels))

    def _encode(self, photo: Photo, object_names: tuple[str, ...]) -> dict[str, Any]:
        words, size = self.words(photo), len(self.codebook)
        image = {}
        if "gist" in self.default_features:
            image["gist"] = photo.gist()
        if "dino" in self.default_features:
            image["dino"] = photo.dino()[0].copy()
        if self.quantiser is None:
            return image | {"counts": np.bincount(words, minlength=size).astype(np.float32)}
        regions = photo.regions()
        if photo.item.mask is not None:
            image["pixels"] = object_pixels(regions["map"], photo.item.mask, object_names)
        return image | {"levels": self.quantiser(regions), "counts": self._region_counts(words, regions["map"])}

    def _region_counts(self, words: np.ndarray, region_map: np.ndarray) -> np.ndarray:
        if self.dino:
            # These patches are few and large, so each is shared among the regions that it covers.
            owners, words = region_map.ravel(), resample(words.reshape(dinov2.GRID, -1), region_map.shape).ravel()
        else:
            owners = region_map[*(patch_geometry(False)[0].T * MAP_SIDE / SIDE).astype(int)]
        shape = int(region_map.max()) + 1, len(self.codebook)
        counts = np.bincount(np.ravel_multi_index((owners, words), shape), minlength=shape[0] * shape[1])
        return (counts.reshape(shape) * (_PATCHES_IN_REGIONS / len(words))).astype(np.float32)


def _object_name(column: int, names: tuple[str, ...]) -> Any:
    return names[column + 1] if names else column + 1


def _majority(pixels: np.ndarray | None, names: tuple[str, ...]) -> list[Any] | None:
    """Each region's commonest object; None where it is all void."""
    return None if pixels is None else [_object_name(int(row.argmax()), names) if row.any() else None for row in pixels]


def _pixel_table(images: list[Any], names: tuple[str, ...], corpus: Corpus) -> np.ndarray:
    """Pixels by (image, region, object). A last column holds the objects that are no region's commonest."""
    width = max(pixels.shape[1] for pixels in images if pixels is not None)
    column = positions([_object_name(index, names) for index in range(width)], corpus.object_names)
    moving = np.eye(len(corpus.object_names) + 1, dtype=np.int32)[column]
    table = np.zeros((len(images), corpus._data.blocks.counts.shape[2], moving.shape[1]), np.int32)
    for row, pixels in enumerate(images):
        if pixels is not None:
            table[row, : len(pixels)] = pad_axis(pixels, width, 1) @ moving
    return table
