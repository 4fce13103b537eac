"""The forward pass of DINOv2 (Oquab et al. 2023), from the weights that Meta publishes."""

import functools
import hashlib
import math
import re
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float, UInt8

from mmjax._errors import InputError, missing_extra

DEFAULT_SOURCE = "facebook/dinov2-small"
# Stored models hold the digest of these weights, so a later commit must not take their place.
_DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
GRID = 16
_PATCH = 14
_HEAD_WIDTH = 64
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)

Weights = dict[str, Any]


@functools.cache
def weights_file(source: str) -> Path:
    if Path(source).is_dir():
        if not (path := Path(source) / "model.safetensors").is_file():
            raise InputError(f"{source} holds no model.safetensors. Give a copy of {DEFAULT_SOURCE}.")
        return path
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) or (source != DEFAULT_SOURCE and Path(source).parent.is_dir()):
        raise InputError(
            f"There is no folder {source}. Check --dino, or give a Hugging Face name such as {DEFAULT_SOURCE}."
        )
    revision = _DEFAULT_REVISION if source == DEFAULT_SOURCE else None
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise missing_extra("Downloading DINOv2", "dino") from None
    try:
        cached = try_to_load_from_cache(source, "model.safetensors", revision=revision)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(source, "model.safetensors", revision=revision)
        )
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
        raise InputError(
            f"There is no folder {source}, and Hugging Face did not give DINOv2 by that name ({error}). "
            "Give a local folder with --dino."
        ) from None


@functools.cache
def weights_digest(source: str) -> str:
    with weights_file(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
def load_weights(source: str) -> Weights:
    try:
        stored = safetensors.numpy.load_file(weights_file(source))
        if "embeddings.register_tokens" in stored:
            raise InputError(f"{source} has register tokens, which mmjax does not run. Use {DEFAULT_SOURCE}.")
        positions = stored["embeddings.position_embeddings"][0]
        side = math.isqrt(len(positions) - 1)
        resample = _bicubic_matrix(GRID, side)
        grid = np.einsum("iy,jx,yxc->ijc", resample, resample, positions[1:].reshape(side, side, -1), optimize=True)
        prefix = "encoder.layer.0."
        names = [name.removeprefix(prefix) for name in stored if name.startswith(prefix)]
        depth = sum(name.endswith(".mlp.fc1.weight") for name in stored)
        weights = {
            "projection": stored["embeddings.patch_embeddings.projection.weight"],
            "patch_offsets": grid.reshape(GRID**2, -1) + stored["embeddings.patch_embeddings.projection.bias"],
            "class_token": stored["embeddings.cls_token"][0] + positions[:1],
            "layers": {name: np.stack([stored[f"encoder.layer.{i}.{name}"].T for i in range(depth)]) for name in names},
            "layernorm.weight": stored["layernorm.weight"],
            "layernorm.bias": stored["layernorm.bias"],
        }
    except InputError:
        raise
    except (KeyError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{source} does not hold DINOv2's weights ({error!r}). Use {DEFAULT_SOURCE}.") from None
    return jax.device_put(weights)


def _layer_norm(tokens: Array, weights: Weights, name: str) -> Array:
    standard = jax.nn.standardize(tokens, epsilon=1e-6)
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _linear(tokens: Array, weights: Weights, name: str) -> Array:
    return tokens @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _layer(tokens: Float[Array, "tokens width"], weights: Weights) -> tuple[Array, None]:
    normed = _layer_norm(tokens, weights, "norm1")
    query, key, value = (
        _linear(normed, weights, f"attention.attention.{name}").reshape(len(tokens), -1, _HEAD_WIDTH).swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    attended = (jax.nn.softmax(query @ key.mT / _HEAD_WIDTH**0.5) @ value).swapaxes(0, 1).reshape(tokens.shape)
    tokens += _linear(attended, weights, "attention.output.dense") * weights["layer_scale1.lambda1"]
    hidden = jax.nn.gelu(_linear(_layer_norm(tokens, weights, "norm2"), weights, "mlp.fc1"), approximate=False)
    return tokens + _linear(hidden, weights, "mlp.fc2") * weights["layer_scale2.lambda1"], None


def forward(weights: Weights, pixels: Float[Array, "224 224 3"]) -> Float[Array, "257 width"]:
    """The class token and then the patches, from normalised pixels."""
    patches = pixels.reshape(GRID, _PATCH, GRID, _PATCH, 3)
    embedded = jnp.einsum("iyjxc,wcyx->ijw", patches, weights["projection"]).reshape(GRID**2, -1)
    tokens = jnp.concatenate([weights["class_token"], embedded + weights["patch_offsets"]])
    return _layer_norm(jax.lax.scan(_layer, tokens, weights["layers"])[0], weights, "layernorm")


def dino_tokens(picture: UInt8[Array, "side side 3"], weights: Weights) -> Float[Array, "257 width"]:
    pixels = jax.image.resize(picture / 255, (GRID * _PATCH, GRID * _PATCH, 3), "cubic")
    return forward(weights, (pixels - _MEAN) / _DEVIATION)
