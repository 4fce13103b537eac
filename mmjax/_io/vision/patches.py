"""Patch vectors on a square grid: DINOv2's, or SIFT at both scales with the patch's colour."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from mmjax._io.vision import dino, sift
from mmjax._io.vision.decode import SIDE

GRID_SIDES = {"dino": dino.GRID, "sift": 24}
# Against a SIFT descriptor's norm of 1, for channels from 0 to 1.
_COLOUR_WEIGHT = 1.5
# A value of so many standard deviations fills 8 bits. Rounding then turns a vector by about a degree.
_DEVIATIONS = 8


def grid_centres(side: int) -> Float[np.ndarray, "patches 2"]:
    """Each patch's (row, column), as shares of the picture."""
    return (np.indices((side, side)).reshape(2, -1).T + 0.5) / side


def sift_patches(picture: UInt8[Array, "side side 3"]) -> Float[Array, "patches 259"]:
    side, grey = GRID_SIDES["sift"], sift.to_grey(picture)
    line, parts = (np.arange(side) + 0.5) * SIDE / side, []
    for cell in sift.CELL_SIZES:
        centres = np.unique(sift.patch_centres(cell))
        nearest = np.abs(line[:, None] - centres).argmin(1)
        parts.append(sift.descriptors(grey, cell)[(len(centres) * nearest[:, None] + nearest).ravel()])
    pooling = np.maximum(0, 1 - np.abs(line[:, None] - np.arange(SIDE)) * side / SIDE).astype(np.float32)
    pooling /= pooling.sum(1, keepdims=True)
    colour = jnp.einsum("iy,jx,yxc->ijc", pooling, pooling, picture / 255).reshape(side**2, 3)
    return jnp.concatenate([*parts, _COLOUR_WEIGHT * colour], -1)


def directions(vectors: Float[np.ndarray, "patches width"], centre: np.ndarray) -> Float[np.ndarray, "patches width"]:
    centred = vectors - centre
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)


def in_bytes(unit: Float[np.ndarray, "patches width"]) -> Int[np.ndarray, "patches width"]:
    return np.rint(unit * (127 * unit.shape[1] ** 0.5 / _DEVIATIONS)).clip(-127, 127).astype(np.int8)
