"""The interface of the ways to train. The loop calls `_start` once and `_step` for each iteration."""

import abc
import dataclasses
from functools import partial
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike, Float

from mmjax._arguments import hyperparameter, step_count
from mmjax._data.views import Views
from mmjax.inference._compiling import Devices
from mmjax.inference._defaults import Settings, general_row
from mmjax.inference._reading.program import Program
from mmjax.inference._state import Seen, State, Task
from mmjax.inference._tokens.updates import Adjustment
from mmjax.inference._tracing import Sites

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


class HeldOut(NamedTuple):
    """The held-out posterior.

    Attributes:
        seen: All documents, as the final heads are to learn from them.
        new: All documents, inferred by a model that has not seen the held-out ones.
        state: That model's.
    """

    seen: Seen
    new: Seen
    state: State


class Loop(Protocol):
    """The compiled programs, with which a method can fit again or infer."""

    @property
    def devices(self) -> Devices: ...

    def run(self, task: Task, method: "Method", state: State, steps: int) -> State: ...

    def fit_again(self, task: Task, method: "Method", earlier: State) -> State:
        """From the start, with the earlier state's key."""

    def label_free(self, task: Task, method: "Method", state: State) -> Seen: ...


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

    def _defaults(self, program: Program, row: Settings, is_tfidf: ArrayLike) -> Settings:
        """The `row` of the model's tokens was chosen for coordinate ascent, so other methods take the general one."""
        return general_row(program.model)

    @abc.abstractmethod
    def _check(self, program: Program, views: Views) -> None:
        """Raises InputError, with the reason, if this method cannot train the model."""

    def _warmed_up(self, task: Task, params: Sites) -> Sites:
        """Improves parameters that were only just seeded."""
        return params

    @abc.abstractmethod
    def _start(self, task: Task, state: State) -> State:
        """Adds what the method keeps."""

    @abc.abstractmethod
    def _step(self, task: Task, state: State) -> tuple[State, Info]: ...

    def _iterates_to_start(self, task: Task) -> bool:
        """Whether finding the first parameters takes iterations of its own, so that its code is worth optimising."""
        return True

    def _adjustments(self, task: Task, state: State) -> dict[str, Adjustment]:
        """Changes to each view's likelihoods when the training documents are inferred without their labels."""
        return {}

    def _forgetting(self, loop: Loop, task: Task, state: State) -> State:
        """A state that knows nothing of the documents to which this task gives no weight. Here that is a new fit."""
        memory = jax.tree.map(lambda sums: 0 * sums, task.memory)
        return loop.fit_again(dataclasses.replace(task, memory=memory, share=task.share**0), self, state)

    def _held_out(self, loop: Loop, task: Task, state: State, rest: Task | None) -> HeldOut:
        """How the training documents would be inferred if they were new. `rest` gives no weight to those in question.

        Topics learn their training documents' words by heart, and with them their labels. So whatever is to hold for
        new documents, such as C, probabilities and the scale of novelty, must be read from this.
        """
        seen = loop.label_free(task, self, state) if task.model.refit and task.model.heads else state.seen()
        if rest is None:
            return HeldOut(seen, seen, state)
        without = self._forgetting(loop, rest, state)
        return HeldOut(seen, loop.label_free(task, self, without), without)

    def _guide_params(self, task: Task, state: State) -> Sites:
        return task.program.as_declared(state.local.guide)
