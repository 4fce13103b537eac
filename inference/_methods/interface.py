"""The interface of the ways to train. The loop calls `start` once and `step` for each iteration."""

import abc
import dataclasses
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
from jaxtyping import Array, ArrayLike, Float

from mmjax._arguments import hyperparameter, step_count
from mmjax._data.views import Views
from mmjax.inference._reading.program import Program
from mmjax.inference._state import State, Task
from mmjax.inference._tokens.updates import Adjustment
from mmjax.inference._tracing import Sites
from mmjax.models import TopicModel
from mmjax.models._settings import Settings

Number = Float[Array, ""] | float


def _count(name: str, value: Any) -> Any:
    return value if value is None else step_count(name, value)


def count_field(name: str) -> int:
    """A bound on a loop. Compiled code takes it as an argument, so another value compiles nothing."""
    return eqx.field(default=None, converter=partial(_count, name))


def number_field(name: str) -> Number:
    return eqx.field(default=None, converter=partial(hyperparameter, name))


class Info(NamedTuple):
    bound: ArrayLike
    head_loss: ArrayLike
    # False for an iteration whose movement says nothing about convergence.
    may_stop: ArrayLike = True


class Method(eqx.Module):
    """A way to train. A setting that is None takes its default for the model and the data.

    Attributes:
        iterations: The most iterations.
        tolerance: The fit stops once the topic mixes move by less than this (`History.movement`).
        inference_steps: The most inner steps of label-free inference, in the refit and at prediction.
        transform_steps: The same for the mixes that `transform` gives. Given `inference_steps`, the default is those.
        gap: The relative duality gap at which a hinge's final solve stops.
        final_dual_steps: The most steps of that solve.
    """

    iterations: int = count_field("iterations")
    tolerance: Number = number_field("tolerance")
    inference_steps: int = count_field("inference_steps")
    gap: Number = number_field("gap")
    final_dual_steps: int = count_field("final_dual_steps")
    transform_steps: int = eqx.field(default=None, converter=partial(_count, "transform_steps"), kw_only=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from before a setting existed gets its default."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        vars(self).update({name: value for name, value in defaults.items() if value is not dataclasses.MISSING} | state)

    def _defaults(self, model: TopicModel, row: Settings, is_tfidf: Any) -> Settings:
        """The `row` of the model's tokens is for coordinate ascent, so other methods start from the plain one."""
        return TopicModel._defaults(model, Settings)

    @abc.abstractmethod
    def check(self, program: Program, views: Views) -> None:
        """Raises InputError, with the reason, if this method cannot train the model."""

    def warmed_up(self, task: Task, params: Sites) -> Sites:
        """Improves parameters that were only just seeded."""
        return params

    @abc.abstractmethod
    def start(self, task: Task, state: State) -> State:
        """Adds what the method keeps."""

    @abc.abstractmethod
    def step(self, task: Task, state: State) -> tuple[State, Info]: ...

    def leaves_out(self, task: Task) -> bool:
        """Whether `leaving_out` can take each document out of the topics."""
        return False

    def leaving_out(self, task: Task, state: State) -> dict[str, Adjustment]:
        return {}

    def forgets_at_once(self, task: Task) -> bool:
        """Whether one iteration on other documents leaves next to nothing of a document in the parameters."""
        return False

    def guide_params(self, task: Task, state: State) -> Sites:
        return task.program.as_declared(state.local.guide)
