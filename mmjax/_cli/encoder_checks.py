"""The encoders' batches on the default device, against single inputs in float64 on the CPU. Weights are made up."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from mmjax import _xla
from mmjax._io.language import bert
from mmjax._io.vision import dino, sift
from mmjax._io.vision.batching import PerPicture, in_parallel
from mmjax._io.vision.decode import SIDE

_WIDTH, _PICTURES, _TOKENS = 64, 5, 32


def _made_up(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(0)
    return {name: 0.2 * generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def _layer(attention: str, dense: tuple[str, ...], norms: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    dense += ("attention.output.dense", *(f"{attention}.{part}" for part in ("query", "key", "value")))
    matrices = {f"{name}.weight": (_WIDTH, _WIDTH) for name in dense}
    vectors = [*(f"{name}.bias" for name in dense + norms), *(f"{name}.weight" for name in norms)]
    return matrices | dict.fromkeys(vectors, (_WIDTH,))


def _error(found: Any, reference: Callable[..., Any], inputs: Any, *weights: Any) -> float:
    """Relative to the size of the values."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]), jax.enable_x64(True):
        wide, call = jax.tree.map(np.float64, weights), jax.jit(reference)
        wanted = np.stack([call(each, *wide) for each in inputs])
    return float(np.abs(np.asarray(found) - wanted).mean() / np.abs(wanted).mean())


def _of_pictures(function: Callable[..., Any], *weights: Any) -> float:
    pictures, each = (
        np.random.default_rng(0).integers(0, 256, (_PICTURES, SIDE, SIDE, 3), np.uint8),
        PerPicture(function),
    )
    return _error(in_parallel(lambda picture: each(picture, *weights), pictures), function, pictures, *weights)


def _dino() -> float:
    layer = _layer("attention.attention", ("mlp.fc1", "mlp.fc2"), ("norm1", "norm2"))
    layer |= dict.fromkeys(("layer_scale1.lambda1", "layer_scale2.lambda1"), (_WIDTH,))
    shapes = {"projection": (_WIDTH, 3, 14, 14), "patch_offsets": (dino.GRID**2, _WIDTH), "class_token": (1, _WIDTH)}
    weights = _made_up(shapes | dict.fromkeys(("layernorm.weight", "layernorm.bias"), (_WIDTH,)))
    return _of_pictures(
        dino.dino_tokens, weights | {"layers": _made_up({name: (2, *shape) for name, shape in layer.items()})}
    )


def _bert() -> float:
    """Two texts share each row, as in a real batch."""
    layer = _layer(
        "attention.self", ("intermediate.dense", "output.dense"), ("attention.output.LayerNorm", "output.LayerNorm")
    )
    shapes: dict[str, tuple[int, ...]] = {"words": (100, _WIDTH), "positions": (_TOKENS, _WIDTH)}
    weights: Any = _made_up(shapes | dict.fromkeys(("LayerNorm.weight", "LayerNorm.bias"), (_WIDTH,)))
    weights |= {"layers": [_made_up(layer)], "epsilon": np.float32(1e-12)}
    ids, positions = np.random.default_rng(0).integers(0, 100, (8, _TOKENS)), np.arange(_TOKENS)
    forward: Any = functools.partial(bert.forward, num_heads=2)
    found = _xla.jit(forward)(weights, ids.reshape(4, -1), np.tile(positions, (4, 2))).reshape(8, _TOKENS, -1)
    return _error(found, lambda own, weights: forward(weights, own[None], positions[None])[0], ids, weights)


ENCODERS: dict[str, Callable[[], float]] = {"sift": lambda: _of_pictures(sift.dense_sift), "dino": _dino, "bert": _bert}
