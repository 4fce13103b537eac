"""The forward pass of DINOv2 (Oquab et al. 2023), from the weights that Meta publishes."""

import functools
import math
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float, UInt8

from mmjax._errors import InputError
from mmjax._io.pretrained import Pretrained
from mmjax._io.transformer import Weights, attention, feed_forward, layer_norm, layers_of
from mmjax._storage.container import file_digest

DEFAULT_SOURCE = "facebook/dinov2-small"
_DINO = Pretrained("DINOv2", "--dino", "dino", DEFAULT_SOURCE, "ed25f3a31f01632728cabb09d1542f84ab7b0056")
# Patches a side. The published weights were trained on up to 37.
GRID, FINEST_GRID = 16, 64
_PATCH = 14
_HEAD_WIDTH, _EPSILON = 64, 1e-6
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


@functools.cache
def weights_file(source: str) -> Path:
    return _DINO.file(source, "model.safetensors")


@functools.cache
def weights_digest(source: str) -> str:
    return file_digest(weights_file(source))


def _bicubic_matrix(new: int, old: int) -> np.ndarray:
    """Resampling with the kernel that the weights were used with (a = -0.75), which JAX does not offer."""
    position = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(position)[:, None] + np.arange(-1, 3)
    t = np.abs(taps - position[:, None])
    kernel = np.where(t <= 1, (1.25 * t - 2.25) * t**2 + 1, -0.75 * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1).astype(int)), kernel)
    return matrix


@functools.lru_cache(1)
def load_weights(source: str, side: int = GRID) -> Weights:
    """With the embeddings of the positions resampled for so many patches a side."""
    try:
        stored = safetensors.numpy.load_file(weights_file(source))
        if "embeddings.register_tokens" in stored:
            raise InputError(f"{source} has register tokens, which mmjax does not run. Use {DEFAULT_SOURCE}.")
        positions = stored["embeddings.position_embeddings"][0]
        trained = math.isqrt(len(positions) - 1)
        resample, positions_of_patches = _bicubic_matrix(side, trained), positions[1:].reshape(trained, trained, -1)
        grid = np.einsum("iy,jx,yxc->ijc", resample, resample, positions_of_patches, optimize=True)
        depth = sum(name.endswith(".mlp.fc1.weight") for name in stored)
        weights = {
            "projection": stored["embeddings.patch_embeddings.projection.weight"],
            "patch_offsets": grid.reshape(side**2, -1) + stored["embeddings.patch_embeddings.projection.bias"],
            "class_token": stored["embeddings.cls_token"][0] + positions[:1],
            "layers": jax.tree.map(lambda *each: np.stack(each), *layers_of(stored, depth)),
            "layernorm.weight": stored["layernorm.weight"],
            "layernorm.bias": stored["layernorm.bias"],
        }
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{source} does not hold DINOv2's weights ({error!r}). Use {DEFAULT_SOURCE}.") from None
    return jax.device_put(weights)


def _layer(tokens: Float[Array, "tokens width"], weights: Weights) -> tuple[Array, None]:
    normed, num_heads = layer_norm(tokens, weights, "norm1", _EPSILON), tokens.shape[-1] // _HEAD_WIDTH
    tokens += attention(normed, weights, "attention.attention", num_heads) * weights["layer_scale1.lambda1"]
    hidden = feed_forward(layer_norm(tokens, weights, "norm2", _EPSILON), weights, "mlp.fc1", "mlp.fc2")
    return tokens + hidden * weights["layer_scale2.lambda1"], None


def forward(weights: Weights, pixels: Float[Array, "side side 3"]) -> Float[Array, "tokens width"]:
    """The class token and then the patches, from normalised pixels."""
    side = len(pixels) // _PATCH
    patches = pixels.reshape(side, _PATCH, side, _PATCH, 3)
    embedded = jnp.einsum("iyjxc,wcyx->ijw", patches, weights["projection"]).reshape(side**2, -1)
    tokens = jnp.concatenate([weights["class_token"], embedded + weights["patch_offsets"]])
    return layer_norm(jax.lax.scan(_layer, tokens, weights["layers"])[0], weights, "layernorm", _EPSILON)


def dino_tokens(picture: UInt8[Array, "side side 3"], weights: Weights) -> Float[Array, "tokens width"]:
    side = _PATCH * math.isqrt(len(weights["patch_offsets"]))
    return forward(weights, (jax.image.resize(picture / 255, (side, side, 3), "cubic") - _MEAN) / _DEVIATION)
