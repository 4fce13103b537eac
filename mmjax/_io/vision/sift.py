"""Dense SIFT (Lowe 2004) at several scales, as matrix products on orientation planes."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from mmjax._io.vision.decode import SIDE

_STEP = 4
# The side of each of a descriptor's 4 × 4 cells, in pixels. Multiples of _STEP, so that descriptors share cells.
CELL_SIZES = (4, 8)
_ORIENTATIONS = 8
# Below this mean gradient a patch is flat, and its descriptor shrinks to zero instead of showing noise.
_FLAT_CONTRAST = 1e-3


def to_grey(picture: UInt8[Array, "side side 3"]) -> Float[Array, "side side"]:
    return (0.299 * picture[..., 0] + 0.587 * picture[..., 1] + 0.114 * picture[..., 2]) / 255


def blur_matrix(deviation: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.arange(SIDE)[:, None] - np.arange(SIDE)) / deviation) ** 2)
    weights[weights < 1e-6] = 0
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _cell_centres() -> np.ndarray:
    return np.arange(SIDE // _STEP) * _STEP + (_STEP - 1) / 2


def _pooling_matrix(cell: int) -> np.ndarray:
    """Each pixel is shared linearly between the cells around it."""
    return (np.maximum(0, 1 - np.abs(_cell_centres()[:, None] - np.arange(SIDE)) / cell) / cell).astype(np.float32)


def _orientation_planes(grey: Float[Array, "side side"], cell: int) -> Float[Array, "orientations side side"]:
    blur = blur_matrix(cell / 6)
    slope = np.gradient(blur, axis=0)
    down, right = slope @ grey @ blur.T, blur @ grey @ slope.T
    # Splits the gradient between the two nearest of eight directions, which needs no arctangent.
    along = [right, (right + down) / 2**0.5, down, (down - right) / 2**0.5]
    along += [-projection for projection in along]
    across = along[2:] + along[:2]
    return jnp.stack([jnp.maximum(a - jnp.abs(b), 0) for a, b in zip(along, across, strict=True)])


def _grid_size(cell: int) -> int:
    return SIDE // _STEP - 3 * cell // _STEP


def patch_centres(cell: int) -> Float[np.ndarray, "patches 2"]:
    """The (row, column) of each descriptor of one scale."""
    line = _cell_centres()[: _grid_size(cell)] + 1.5 * cell
    return np.stack(np.meshgrid(line, line, indexing="ij"), -1).reshape(-1, 2)


def descriptors(grey: Float[Array, "side side"], cell: int) -> Float[Array, "patches 128"]:
    pooling, size, stride = _pooling_matrix(cell), _grid_size(cell), cell // _STEP
    columns = _orientation_planes(grey, cell).reshape(-1, SIDE) @ pooling.T
    cells = jnp.einsum("iy,oyj->ijo", pooling, columns.reshape(_ORIENTATIONS, SIDE, -1))
    offsets = range(0, 4 * stride, stride)
    rows = jnp.concatenate([cells[:, left : left + size] for left in offsets], -1)
    raw = jnp.concatenate([rows[top : top + size] for top in offsets], -1).reshape(size * size, -1)
    clipped = jnp.minimum(raw, 0.2 * jnp.sqrt((raw * raw).sum(-1, keepdims=True)))
    # The root of the L1-normalised histogram (Arandjelović and Zisserman 2012) suits Euclidean k-means.
    return jnp.sqrt(clipped / jnp.maximum(clipped.sum(-1, keepdims=True), 16 * _FLAT_CONTRAST))


def dense_sift(picture: UInt8[Array, "side side 3"]) -> Float[Array, "patches 128"]:
    grey = to_grey(picture)
    return jnp.concatenate([descriptors(grey, cell) for cell in CELL_SIZES])
