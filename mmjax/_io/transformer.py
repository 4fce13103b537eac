"""The blocks that DINOv2 and BERT share. A linear layer's weight is inputs × outputs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

Weights = dict[str, Any]
Tokens = Float[Array, "... tokens width"]


def layers_of(stored: dict[str, np.ndarray], depth: int) -> list[Weights]:
    """From the tensors of a file that Hugging Face's library wrote."""
    prefixes = (f"encoder.layer.{index}." for index in range(depth))
    return [
        {name.removeprefix(prefix): values.T for name, values in stored.items() if name.startswith(prefix)}
        for prefix in prefixes
    ]


def layer_norm(tokens: Tokens, weights: Weights, name: str, epsilon: Any) -> Tokens:
    return jax.nn.standardize(tokens, epsilon=epsilon) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(tokens: Tokens, weights: Weights, name: str) -> Tokens:
    return tokens @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def feed_forward(tokens: Tokens, weights: Weights, first: str, second: str) -> Tokens:
    hidden = linear(tokens, weights, first)
    # JAX's own exact GELU takes erfc, which costs a CPU several times as much as erf.
    return linear(hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2, weights, second)


def attention(
    tokens: Tokens, weights: Weights, name: str, num_heads: int, sees: Bool[Array, "... 1 tokens tokens"] | None = None
) -> Tokens:
    query, key, value = (
        linear(tokens, weights, f"{name}.{part}").reshape(*tokens.shape[:-1], num_heads, -1).swapaxes(-2, -3)
        for part in ("query", "key", "value")
    )
    logits = query @ key.mT / query.shape[-1] ** 0.5
    attended = jax.nn.softmax(logits if sees is None else jnp.where(sees, logits, -1e30)) @ value
    return linear(attended.swapaxes(-2, -3).reshape(tokens.shape), weights, "attention.output.dense")
