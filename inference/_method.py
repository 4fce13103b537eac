"""The interface of the ways to train. The loop calls `start` once and `step` for each iteration."""

import abc
from functools import partial
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from mmjax._arguments import hyperparameter, positive_integer
from mmjax._data.blocks import Blocks
from mmjax.inference._batch import Batch
from mmjax.inference._preparation import Preparation
from mmjax.inference._state import State
from mmjax.models import TopicModel

Number = Float[Array, ""] | float


def count_field(name: str, default: int) -> int:
    return eqx.field(static=True, default=default, converter=partial(positive_integer, name))


def number_field(name: str, default: float) -> Number:
    return eqx.field(default=default, converter=partial(hyperparameter, name))


class Task(eqx.Module):
    """What stays fixed during a fit. `model` has every τ resolved."""

    model: TopicModel
    preparation: Preparation
    batch: Batch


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
    inference_steps: int = count_field("inference_steps", 30)
    gap: Number = number_field("gap", 1e-3)
    final_dual_steps: int = count_field("final_dual_steps", 2000)

    @abc.abstractmethod
    def check(self, model: TopicModel, blocks: Blocks) -> None:
        """Raises InputError, with the reason, if this method cannot train the model."""

    def start(self, task: Task, state: State, key: Array) -> State:
        return state

    @abc.abstractmethod
    def step(self, task: Task, state: State) -> tuple[State, Info]: ...
