"""The one record of defaults. A value of a model or a method that is None is open, and is filled from a record."""

from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from mmjax._data.arrays import is_traced
from mmjax.models._parts import field_names

Value = TypeVar("Value")


class Settings(NamedTuple):
    """The values here are those of a part that is constructed by hand. Each kind of token has a row for named models.

    `tau` is in mean document lengths, and `smoothing` in weighted tokens. Under `jit` any number may be traced.
    An open C is multiplied, for the final solve, by the one of `C_factors` that does best on held-out documents.
    `transform_steps` are at least the `inference_steps`.
    """

    num_topics: Any = 40
    alpha: Any = 0.5
    variance: Any = 1.5
    shrinkage: Any = 40.0
    smoothing: Any = 0.05
    concentration: Any = 10.0
    C: Any = 1.0
    tau: Any = 2.0
    margin: Any = 256.0
    sees_topics: Any = False
    C_factors: tuple[float, ...] = (1.0,)

    iterations: Any = 30
    tolerance: Any = 1e-3
    inference_steps: Any = 30
    transform_steps: Any = 1
    gap: Any = 1e-3
    final_dual_steps: Any = 2000
    inner_steps: Any = 8
    dual_steps: Any = 15
    damping: Any = 0.1
    gradient_steps: Any = 5
    learning_rate: Any = 0.05
    warm_up: Any = 10
    dropout: Any = 0.0

    def settling_steps(self) -> Any:
        return self.inference_steps + (self.transform_steps - self.inference_steps) * (
            self.transform_steps > self.inference_steps
        )

    def for_open(self, part: Any) -> dict[str, Any]:
        """The values that a part or a method has left open."""
        names = field_names(part) - set(getattr(part, "_none_is_a_value", ()))
        return {name: value for name, value in self._asdict().items() if name in names and getattr(part, name) is None}


PLAIN = Settings()
# Accuracy settles long before perplexity does, which is what a model without heads is judged by.
WITHOUT_HEADS = Settings(iterations=100)


def either(condition: Any, one: Value, other: Value) -> Value:
    """Chooses between two records, leaf by leaf if the condition is traced."""
    if not is_traced(condition):
        return one if condition else other
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), one, other)
