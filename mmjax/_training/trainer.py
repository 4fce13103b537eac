"""`Trainer`: the loop of a fit, one pure step at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, Bool, Float, Int

from mmjax._data.corpus import Corpus
from mmjax._data.module import replaced
from mmjax._fitted.fitted import Fitted
from mmjax._keys import key_data
from mmjax._training.assembling import as_fitted
from mmjax._training.gradients import without_gradients
from mmjax._training.prepare import Plan, prepare
from mmjax._training.training_data import as_training_corpus
from mmjax._training.warm_start import earlier_from
from mmjax.inference._batch import in_corpus_order
from mmjax.inference._methods.interface import Method
from mmjax.inference._state import State
from mmjax.models import TopicModel


class StepInfo(NamedTuple):
    """How an iteration went. The first three are its entries in `History`."""

    bound: Float[Array, ""]
    movement: Float[Array, ""]
    head_loss: Float[Array, ""]
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]


class Trainer(eqx.Module):
    """A model bound to its corpus. Its methods are pure, and work in `jax.jit`, `jax.vmap` and `jax.lax` loops.

    The arguments are those of `mmjax.fit`, which is `init`, then `step` up to `iterations` times, then `finish`.
    Here `iterations` only sets the length of a method's learning-rate schedule.
    """

    _plan: Plan

    def __init__(
        self,
        model: TopicModel,
        corpus: Corpus | Any,
        method: str | Method | None = None,
        *,
        iterations: int | None = None,
        devices: Sequence[Any] | None = None,
    ) -> None:
        self._plan = prepare(model, as_training_corpus(model, corpus), method, iterations, devices)

    # `jax.jit(trainer.step)` hashes the trainer, which its arrays would not allow.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Trainer({type(self._plan.model).__name__}, {self._plan.size} documents)"

    def _apart(self, state: State) -> tuple[Plan, State]:
        """A state carries its guesses, and compiled code finds them in the task."""
        state = without_gradients(state)
        return self._plan.given(state.guesses), replaced(state, guesses=None)

    def init(self, key: Array | int | None = None, start: Fitted | None = None) -> State:
        """The state before the first iteration: from the corpus's clusters, or from the topics and prior of `start`."""
        raw_key, earlier = key_data(key), None if start is None else earlier_from(self._plan, start)
        guesses = self._plan.guesses(raw_key)
        return replaced(self._plan.given(guesses).start(raw_key, earlier), guesses=guesses)

    def step(self, state: State) -> tuple[State, StepInfo]:
        """One iteration. A state that has converged or diverged stays as it is."""
        plan, bare = self._apart(state)
        new = replaced(plan.run(bare, 1), guesses=state.guesses)
        shared = new.shared
        latest = (row[..., -1] for row in jax.tree.leaves(shared.history))
        return new, StepInfo._make([*latest, shared.iteration, shared.converged, shared.diverged])

    def finish(self, state: State) -> Fitted:
        """Solves the heads on the state's topics. The state can go on afterwards."""
        plan, bare = self._apart(state)
        return as_fitted(plan, plan.finish(bare), bare.shared.key_data)

    def variational_params(self, state: State) -> dict[str, Array]:
        """The guide's parameters for each training document, with the heads' tilt in them."""
        plan, bare = self._apart(state)
        guide = plan.method._guide_params(plan.task, bare)
        return jax.tree.map(lambda values: in_corpus_order(values, plan.task.batch.index, plan.size), guide)
