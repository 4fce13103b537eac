"""GIST (Oliva and Torralba 2001): the energy of a Gabor filter bank over a 4 × 4 grid, here with colour too."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, UInt8

from mmjax._io.vision.decode import SIDE
from mmjax._io.vision.sift import blur_matrix, to_grey

_ORIENTATIONS = 8
_GRID = 4
# Each scale's centre frequency in cycles per pixel, and the side of the part of the spectrum that it reaches.
_SCALES = ((0.3, SIDE), (0.3 / 1.85, SIDE // 2), (0.3 / 1.85**2, SIDE // 4), (0.3 / 1.85**3, SIDE // 4))
_PREFILTER_DEVIATION = 9.0


def _gabor_bank(centre: float, side: int) -> np.ndarray:
    frequencies = np.fft.fftfreq(side, SIDE / side)
    down, right = np.meshgrid(frequencies, frequencies, indexing="ij")
    angles = np.arctan2(down, right) - np.pi * np.arange(_ORIENTATIONS)[:, None, None] / _ORIENTATIONS
    angles = (angles + np.pi) % (2 * np.pi) - np.pi
    bank = np.exp(-3.5 * (np.hypot(down, right) / centre - 1) ** 2 - 2 * np.pi * angles**2)
    return np.where(bank > 1e-6, bank, 0).astype(np.float32)


def _low_frequencies(spectrum: Complex[Array, "side side"], side: int) -> Complex[Array, "part part"]:
    kept = np.fft.fftfreq(side, 1 / side).astype(int)
    return spectrum if side == SIDE else spectrum[kept][:, kept]


def _contrast_normalised(grey: Float[Array, "side side"]) -> Float[Array, "side side"]:
    blur = blur_matrix(_PREFILTER_DEVIATION)
    light = jnp.log1p(255 * grey)
    detail = light - blur @ light @ blur.T
    return detail / (0.2 + jnp.sqrt(blur @ detail**2 @ blur.T))


def _grid_mean(planes: Float[Array, "planes side side"]) -> Float[Array, "values"]:
    side = planes.shape[-1]
    averaging = np.repeat(np.eye(_GRID, dtype=np.float32), side // _GRID, 1) * _GRID / side
    return jnp.matmul(averaging, planes @ averaging.T).ravel()


def _colour_layout(picture: UInt8[Array, "side side 3"]) -> Float[Array, "96"]:
    """The mean and the spread of three opponent channels in each cell."""
    red, green, blue = jnp.moveaxis(picture / 255, -1, 0)
    channels = jnp.stack([to_grey(picture), red - green, (red + green) / 2 - blue])
    mean = _grid_mean(channels)
    return jnp.concatenate([mean, (jnp.maximum(_grid_mean(channels**2) - mean**2, 0) + 1e-5) ** 0.25])


def gist(picture: UInt8[Array, "side side 3"]) -> Float[Array, "608"]:
    spectrum = jnp.fft.fft2(_contrast_normalised(to_grey(picture)))
    energies = []
    for centre, side in _SCALES:
        response = jnp.fft.ifft2(_low_frequencies(spectrum, side) * _gabor_bank(centre, side))
        energy = jnp.sqrt(response.real**2 + response.imag**2) * (side / SIDE) ** 2
        energies.append(jnp.sqrt(_grid_mean(energy)))
    return jnp.concatenate([*energies, _colour_layout(picture)])
