"""The interface of the ways to train. The loop calls `start` once and `step` for each iteration."""

import abc
import dataclasses
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from mmjax._arguments import hyperparameter, positive_integer, step_count
from mmjax._data.blocks import Blocks
from mmjax.inference._state import State, Task
from mmjax.inference._updates.program import Program
from mmjax.inference._updates.tracing import Sites

Number = Float[Array, ""] | float


def count_field(name: str, default: int) -> int:
    """A bound on a loop. Compiled code takes it as an argument, so another value compiles nothing."""
    return eqx.field(default=default, converter=partial(step_count, name))


def length_field(name: str, default: int) -> int:
    """The length of a loop that is differentiated or keeps a value for each step."""
    return eqx.field(static=True, default=default, converter=partial(positive_integer, name))


def number_field(name: str, default: float) -> Number:
    return eqx.field(default=default, converter=partial(hyperparameter, name))


class Info(NamedTuple):
    bound: ArrayLike
    head_loss: ArrayLike
    # False for an iteration whose movement says nothing about convergence.
    may_stop: ArrayLike = True


class Method(eqx.Module):
    """A way to train, with its settings.

    Attributes:
        iterations: The most iterations.
        tolerance: The fit stops once the topic mixes move by less than this (`History.movement`).
        inference_steps: The most inner steps of label-free inference, in the refit and at prediction.
        gap: The relative duality gap at which a hinge's final solve stops.
        final_dual_steps: The most steps of that solve.
    """

    iterations: int = count_field("iterations", 30)
    tolerance: Number = number_field("tolerance", 1e-3)
    inference_steps: int = length_field("inference_steps", 30)
    gap: Number = number_field("gap", 1e-3)
    final_dual_steps: int = count_field("final_dual_steps", 2000)
    # The data may call for fewer inference steps, and under `jit` that is not known before their loop is laid out.
    _inference_limit: int = eqx.field(default=2**30, kw_only=True, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before a setting existed gets its default."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        vars(self).update({name: value for name, value in defaults.items() if value is not dataclasses.MISSING} | state)

    @abc.abstractmethod
    def check(self, program: Program, blocks: Blocks) -> None:
        """Raises InputError, with the reason, if this method cannot train the model."""

    def warmed_up(self, task: Task, params: Sites) -> Sites:
        """Improves parameters that were only just seeded."""
        return params

    @abc.abstractmethod
    def start(self, task: Task, state: State) -> State:
        """Adds what the method keeps."""

    @abc.abstractmethod
    def step(self, task: Task, state: State) -> tuple[State, Info]: ...

    def guide_params(self, task: Task, state: State) -> Sites:
        return task.program.as_declared(state.local.guide)
