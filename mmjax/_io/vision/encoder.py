"""Turns a collection of photographs into tokens, with a codebook or a mean that was learned on training images."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from mmjax import _progress
from mmjax._arguments import feature_names, positive_integer
from mmjax._data.arrays import pad_axis
from mmjax._data.collection import Collection, Item
from mmjax._data.columns import TABLE_BLOCK
from mmjax._data.encoder import Encoded, Encoder
from mmjax._data.labels import encode_objects
from mmjax._data.packing import pack_counts, pack_regions
from mmjax._data.places import NUM_CELLS, cells_at
from mmjax._data.vectors import Bag, pack_vectors
from mmjax._errors import InputError, check_limit
from mmjax._io.vision import dino as dinov2
from mmjax._io.vision.batching import in_parallel
from mmjax._io.vision.cache import cached
from mmjax._io.vision.codebook import k_means
from mmjax._io.vision.decode import SIDE, check_masks
from mmjax._io.vision.mask_objects import majority, object_name, patch_objects, pixel_table
from mmjax._io.vision.patches import GRID_SIDES, directions, grid_centres, in_bytes
from mmjax._io.vision.photo import Photo, patch_geometry
from mmjax._io.vision.region_features import LEVELS, MAP_SIDE, Quantiser, object_pixels, resample
from mmjax._storage.container import digest

FEATURES = ("words", "gist", "dino")
_IMAGES_FOR_CODEBOOK = 500
_PATCHES_FOR_CODEBOOK = 60_000
_CODEWORDS, _MOST_CODEWORDS = 250, 16_384
_RESULTS_AT_ONCE = 256
_EXTRACTING = "Extracting patches"
# An image's codeword counts are scaled to this total before they are shared among its regions, so that
# `patch_weight` means the same for any density of patches.
_PATCHES_IN_REGIONS, _VECTORS_IN_REGIONS = 1_024, 256


def each_photo(
    description: str,
    function: Callable[[Photo], Any],
    collection: Collection,
    dino_source: str | None,
    grid: int | None = None,
) -> Iterator[Any]:
    """Only as many pictures as there are threads are in memory at a time, and a few hundred results."""

    def visit(item: Any) -> Any:
        value = function(Photo(item, dino_source, grid))
        advance(1)
        return value

    with _progress.bar(description, len(collection)) as advance:
        # The first call compiles and loads weights, which should happen once.
        yield visit(collection.items[0])
        for start in range(1, len(collection), _RESULTS_AT_ONCE):
            yield from in_parallel(visit, collection.items[start : start + _RESULTS_AT_ONCE])


def _learn_codebook(sample: Collection, size: int, dino_source: str | None) -> np.ndarray:
    share = _PATCHES_FOR_CODEBOOK // len(sample)

    def some_descriptors(photo: Photo) -> np.ndarray:
        descriptors = photo.descriptors()
        return descriptors[np.random.default_rng(int(photo.digest[:8], 16)).permutation(len(descriptors))[:share]]

    def compute() -> dict[str, np.ndarray]:
        points = np.concatenate(list(each_photo("Codebook", some_descriptors, sample, dino_source)))
        return {"codebook": np.asarray(k_means(points, size))}

    digests = [Photo(item, None).digest for item in sample.items]
    return cached(("codebook", size, dino_source and dinov2.weights_digest(dino_source), digests), compute)["codebook"]


@dataclasses.dataclass(frozen=True, eq=False)
class ImageEncoder(Encoder, stored_as="images"):
    """`dino` names the weights whose patches give the codewords; without it they come from SIFT.

    With `patches`, the tokens are vectors of that kind, and the codebook's one entry is their mean. `grid` is the
    number of DINOv2's patches a side, if it is not the usual one.
    """

    codebook: Float[np.ndarray, "codewords width"]
    default_features: tuple[str, ...]
    quantiser: Quantiser | None
    dino: str | None
    dino_digest: str | None
    patches: str | None = None
    grid: int | None = None

    kind = "images"

    @classmethod
    def learn(
        cls,
        collection: Collection,
        features: str | Sequence[str] | None = None,
        codewords: int | None = None,
        regions: bool = False,
        dino: Any = None,
        patches: str | None = None,
        grid: int | None = None,
    ) -> "ImageEncoder":
        names = (() if patches else ("words", "gist")) if features is None else feature_names(features)
        names = tuple(name for name in names if name != TABLE_BLOCK)
        _check_options(names, codewords, patches, dino)
        grid = None if grid is None else _checked_grid(grid, patches)
        if regions or patches:
            check_masks(collection)
        source = str(dino or dinov2.DEFAULT_SOURCE) if dino or "dino" in (*names, patches) else None
        rows = np.unique(np.linspace(0, len(collection) - 1, _IMAGES_FOR_CODEBOOK).astype(int))
        sample = collection.subset(rows)
        if patches:
            means = each_photo(_EXTRACTING, lambda photo: photo.patches(patches).mean(0), sample, source, grid)
            codebook = np.mean(list(means), 0)[None]
        else:
            codebook = _learn_codebook(sample, codewords or _CODEWORDS, source)
        quantiser = Quantiser.learn(list(each_photo("Segmenting", Photo.regions, sample, None))) if regions else None
        return cls(codebook, names, quantiser, source, source and dinov2.weights_digest(source), patches, grid)

    def features(self) -> tuple[str, ...]:
        return self.default_features

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"quantiser": self.quantiser and self.quantiser.centres}

    @classmethod
    def from_arguments(cls, **arguments: Any) -> "ImageEncoder":
        arguments["quantiser"] = arguments.get("quantiser") and Quantiser(arguments["quantiser"])
        return cls(**arguments)

    @functools.cached_property
    def _codebook_digest(self) -> str:
        return digest({f"codebook {self.dino_digest}": self.codebook})

    @property
    def fingerprint(self) -> str:
        centres = self.quantiser.centres if self.quantiser else {}
        return f"{self._codebook_digest} {digest(centres)} {sorted(set(self.default_features) - {'words'})}"

    @property
    def side(self) -> int | None:
        """Of the grid of patch vectors."""
        return self.grid or GRID_SIDES.get(self.patches or "")

    def photo(self, item: Item) -> Photo:
        return Photo(item, self.dino, self.grid)

    def as_given(self, vectors: np.ndarray) -> np.ndarray:
        return directions(vectors.astype(np.float32), np.zeros(1, np.float32))

    def with_weights(self, source: Any) -> "ImageEncoder":
        """The same encoder with DINOv2's weights at another place."""
        return dataclasses.replace(self, dino=self.dino and str(source))

    def words(self, photo: Photo) -> np.ndarray:
        return photo.words(self.codebook, self._codebook_digest)

    def directions(self, photo: Photo) -> Float[np.ndarray, "patches width"]:
        return directions(photo.patches(self.patches or ""), self.codebook)

    def centres(self) -> Float[np.ndarray, "patches 2"]:
        """As shares of the picture."""
        return grid_centres(self.side) if self.side else patch_geometry(self.dino is not None)[0] / SIDE

    def encode(self, collection: Collection) -> Encoded:
        if self.dino and dinov2.weights_digest(self.dino) != self.dino_digest:
            raise InputError(f"The weights at {self.dino} are not those that training used. Give those with --dino.")
        if self.quantiser or self.patches:
            check_masks(collection)
        tokens_of, assemble = (
            (self._regions, self._of_regions)
            if self.quantiser
            else (self._bag, self._of_vectors)
            if self.patches
            else (self._placed_words, self._of_words)
        )
        blocks: dict[str, list[np.ndarray]] = {name: [] for name in FEATURES[1:] if name in self.default_features}

        def visit(photo: Photo) -> tuple[Any, list[np.ndarray]]:
            whole = [photo.gist() if name == "gist" else photo.dino()[0].copy() for name in blocks]
            return tokens_of(photo, collection.object_names), whole

        def tokens() -> Iterator[Any]:
            description = _EXTRACTING if self.patches else "Features"
            for own, whole in each_photo(description, visit, collection, self.dino, self.grid):
                for rows, row in zip(blocks.values(), whole, strict=True):
                    rows.append(row)
                yield own

        return assemble(tokens(), collection)._replace(features={name: np.stack(rows) for name, rows in blocks.items()})

    def _placed_words(self, photo: Photo, object_names: tuple[str, ...]) -> Any:
        entries, size = cells_at(self.centres()) * len(self.codebook) + self.words(photo), len(self.codebook)
        return np.bincount(entries, minlength=NUM_CELLS * size).reshape(NUM_CELLS, size).astype(np.float32)

    def _of_words(self, images: Iterator[Any], collection: Collection) -> Encoded:
        placed = np.stack(list(images))
        return Encoded(pack_counts(sp.csr_array(placed.sum(1))), placed=placed)

    def _bag(self, photo: Photo, object_names: tuple[str, ...]) -> Any:
        objects, size, centres = None, 0, self.centres()
        if photo.item.mask is not None:
            pixels = object_pixels(np.arange(len(centres)).reshape(self.side or 1, -1), photo.item, object_names)
            objects, size = patch_objects(pixels), pixels.shape[1]
        return Bag.placed(in_bytes(self.directions(photo)), centres, objects), size

    def _of_vectors(self, images: Iterator[Any], collection: Collection) -> Encoded:
        sizes = [0]

        def bags() -> Iterator[Bag]:
            for bag, size in images:
                sizes.append(size)
                yield bag

        has_masks = any(item.mask for item in collection.items)
        blocks = pack_vectors(bags(), [len(self.centres())] * len(collection), has_masks)
        blocks = dataclasses.replace(blocks, num_objects=max(sizes), objects=blocks.objects if max(sizes) else None)
        names = tuple(object_name(column, collection.object_names) for column in range(max(sizes)))
        return Encoded(blocks, object_names=names)

    def _regions(self, photo: Photo, object_names: tuple[str, ...]) -> Any:
        regions, mask = photo.regions(), photo.item.mask
        quantiser: Any = self.quantiser
        flags = [
            np.eye(size, dtype=np.float32)[levels]
            for size, levels in zip(LEVELS.values(), quantiser(regions).T, strict=True)
        ]
        counts = np.hstack([*flags, self._region_patches(photo, regions["map"])])
        return counts, None if mask is None else object_pixels(regions["map"], photo.item, object_names)

    def _of_regions(self, images: Iterator[Any], collection: Collection) -> Encoded:
        rows, pixels = zip(*images, strict=True)
        sizes, names = list(map(len, rows)), collection.object_names
        objects = [majority(counts, names) for counts in pixels] if any(each is not None for each in pixels) else None
        counts = np.stack([pad_axis(row, max(sizes)) for row in rows])
        segments = (*LEVELS.values(), counts.shape[-1] - sum(LEVELS.values()))
        codes, found = encode_objects(objects, sizes, "regions") if objects else (None, ())
        table = pixel_table(pixels, names, found, max(sizes)) if objects else None
        blocks = pack_regions(counts, segments, codes, len(found), bool(self.patches))
        return Encoded(blocks, object_names=found, object_pixels=table)

    def _region_patches(self, photo: Photo, region_map: np.ndarray) -> np.ndarray:
        """Each region's codeword counts, or the sum of its unit vectors."""
        size, side = len(self.centres()), self.side or (dinov2.GRID if self.dino else None)
        if side:
            # These patches are few and large, so each is shared among the regions that it covers.
            owners, patches = region_map.ravel(), resample(np.arange(size).reshape(side, -1), region_map.shape).ravel()
        else:
            owners, patches = region_map[*(self.centres().T * MAP_SIDE).astype(int)], np.arange(size)
        columns, width = (patches, size) if self.patches else (self.words(photo)[patches], len(self.codebook))
        shape = int(region_map.max()) + 1, width
        counts = np.bincount(np.ravel_multi_index((owners, columns), shape), minlength=shape[0] * width).reshape(shape)
        if self.patches:
            return (counts * (_VECTORS_IN_REGIONS / len(patches))).astype(np.float32) @ self.directions(photo)
        return (counts * (_PATCHES_IN_REGIONS / len(patches))).astype(np.float32)


def _check_options(features: tuple[str, ...], codewords: int | None, patches: str | None, dino: Any) -> None:
    if unknown := set(features) - set(FEATURES):
        raise InputError(
            f"Images have no feature {', '.join(sorted(unknown))}. Choose from {', '.join(FEATURES)}, none."
        )
    if patches not in (None, *GRID_SIDES):
        raise InputError(f"patches is {patches!r}. Use {' or '.join(map(repr, GRID_SIDES))}.")
    if patches and (codewords or "words" in features):
        raise InputError("With patches there is no codebook. Leave out codewords and the feature 'words'.")
    if patches == "sift" and dino and "dino" not in features:
        raise InputError("Nothing would read DINOv2's weights. Use the patches or the feature 'dino'.")
    if codewords is not None:
        check_limit("codewords", positive_integer("codewords", codewords), _MOST_CODEWORDS, "Use fewer.")


def _checked_grid(grid: int, patches: str | None) -> int | None:
    if patches != "dino":
        raise InputError("grid is the number of DINOv2's patches a side. Give it with patches='dino' (--patches dino).")
    check_limit("grid", positive_integer("grid", grid), dinov2.FINEST_GRID, "Use fewer patches.")
    return None if grid == dinov2.GRID else int(grid)
