"""From scores on a grid of patches to the best one at each pixel."""

import numpy as np
import scipy
from jaxtyping import Float, Int
from PIL import Image

Grid = Float[np.ndarray, "rows columns names"]

_PIXELS_AT_ONCE = 2**18
# Edges are followed at this many pixels for each patch, and at most so many names that lead somewhere compete.
_PIXELS_PER_PATCH, _MOST_NAMES = 8, 12
_REACH = 2
# In patches, and in colour channels from 0 to 1.
DEVIATION, _COLOUR_DEVIATION = 0.7, 0.15
_LEVELS, _WEIGHT_OF_COLOUR = 16, 0.4


def _interpolation(new: int, old: int) -> np.ndarray:
    centres = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    return np.maximum(0, 1 - np.abs(centres[:, None] - np.arange(old))).astype(np.float32)


def best_at_size(scores: Grid, shape: tuple[int, ...]) -> Int[np.ndarray, "_ _"]:
    """The best column at each pixel, of scores that are resized bilinearly. A strip at a time bounds the memory."""
    wide = (_interpolation(shape[1], scores.shape[1]) @ scores.astype(np.float32)).reshape(len(scores), -1)
    down, step = _interpolation(shape[0], len(scores)), max(_PIXELS_AT_ONCE // shape[1], 1)
    strips = (down[top : top + step] @ wide for top in range(0, shape[0], step))
    return np.vstack([strip.reshape(len(strip), shape[1], -1).argmax(-1).astype(np.int16) for strip in strips])


def _around(grid: np.ndarray) -> np.ndarray:
    """Each patch's neighbours, on a last axis."""
    padded, size = np.pad(grid, ((_REACH, _REACH), (_REACH, _REACH), (0, 0)), "edge"), 2 * _REACH + 1
    return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1)).reshape(*grid.shape, -1)


def _with_colour_model(scores: Grid, pixels: np.ndarray) -> Grid:
    """Adds each name's share of the picture's pixels of that colour.

    Patches beside a thing take after it, and this gives the sky around an aeroplane back to the sky.
    """
    bins, size = (
        np.ravel_multi_index(tuple(pixels.reshape(-1, 3).T // (256 // _LEVELS)), (_LEVELS,) * 3),
        scores.shape[-1],
    )
    counts = np.bincount(bins * size + scores.argmax(-1).ravel(), minlength=_LEVELS**3 * size).astype(np.float32)
    counts = scipy.ndimage.gaussian_filter(counts.reshape(*[_LEVELS] * 3, size), 0.6, axes=(0, 1, 2)).reshape(-1, size)
    return scores + _WEIGHT_OF_COLOUR * (counts / (counts.sum(1, keepdims=True) + 1e-9))[bins].reshape(scores.shape)


def best_along_edges(
    scores: Grid, picture: Image.Image, shape: tuple[int, ...], deviation: float = DEVIATION
) -> Int[np.ndarray, "_ _"]:
    """By joint bilateral upsampling (Kopf et al. 2007): a pixel takes the scores of the near patches of its colour."""
    side, fine, leaders = len(scores), _PIXELS_PER_PATCH, np.bincount(scores.argmax(-1).ravel())
    names = np.argsort(-leaders, kind="stable")[: min(np.count_nonzero(leaders), _MOST_NAMES)].astype(np.int16)
    pixels = np.asarray(picture.resize((side * fine,) * 2, Image.Resampling.BILINEAR))
    colours = (pixels / np.float32(255)).reshape(side, fine, side, fine, 3).swapaxes(1, 2).reshape(side, side, -1, 3)
    near = _around(colours.mean(2))
    offsets = (np.arange(fine)[:, None] + 0.5) / fine - 0.5 - np.arange(-_REACH, _REACH + 1)
    in_space = (offsets[:, None, :, None] ** 2 + offsets[None, :, None, :] ** 2).reshape(fine**2, -1)
    in_colour = (colours**2).sum(-1, keepdims=True) - 2 * colours @ near + (near**2).sum(-2, keepdims=True)
    # The heavy tail leaves a pixel that is like no patch to its nearest ones.
    weights = np.exp(np.float32(-in_space / (2 * deviation**2))) / (1 + in_colour / _COLOUR_DEVIATION**2) ** 2
    found = weights @ _around(scores[..., names].astype(np.float32)).swapaxes(-1, -2) / weights.sum(-1, keepdims=True)
    found = found.reshape(side, side, fine, fine, -1).swapaxes(1, 2).reshape(side * fine, side * fine, -1)
    return names[best_at_size(scipy.ndimage.uniform_filter(_with_colour_model(found, pixels), (3, 3, 1)), shape)]
