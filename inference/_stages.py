"""The compiled programs of a fit, with how their arguments are split over devices, and the order in which it ends."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mmjax._data.arrays import is_traced, power_of_two
from mmjax.inference import _calibrating, _finish, _loop, _preparation
from mmjax.inference._compiling import SPLIT, WHOLE, Devices, Stage, is_planning, on_host
from mmjax.inference._display import display_of
from mmjax.inference._finish import Solved
from mmjax.inference._latent import guiding, objects
from mmjax.inference._methods import online
from mmjax.inference._methods.interface import HeldOut, Method
from mmjax.inference._predict import Result
from mmjax.inference._state import STATE, TASK, Earlier, Guesses, Seen, State, Task, has_few_documents

_SOLVED = Solved(result=WHOLE, scores=SPLIT, new_scores=SPLIT, held_out_loss=WHOLE, solvers=WHOLE, duals=SPLIT)
_GUESSES = Guesses(labels=SPLIT, latent=SPLIT, seed_matches=SPLIT, mixture_weight=WHOLE, objects=SPLIT)
# A history has room for at least this many iterations, so that their number is no part of its shape.
_HISTORY = 1_024
# Solving only to this duality gap moves the calibration by a percent or two, and saves much of the time.
_HELD_OUT_GAP = 0.3
# Up to these sizes, running a stage unoptimised loses far less time than optimising it takes.
_FEW_NUMBERS, _FEW_NUMBERS_TO_START = 2**24, 2**20


def _few_numbers(*arguments: object, most: int = _FEW_NUMBERS) -> bool:
    return sum(getattr(leaf, "size", 1) for leaf in jax.tree.leaves(arguments)) <= most


def _starts_briefly(task: Task, method: Method, *_: object) -> bool:
    is_small = len(task.batch) * task.model.num_topics <= _FEW_NUMBERS_TO_START
    return is_small and _few_numbers(task, most=_FEW_NUMBERS_TO_START) and not method._iterates_to_start(task)


prepared = Stage(
    _preparation.prepared,
    (WHOLE, WHOLE, WHOLE, WHOLE, SPLIT),
    (WHOLE, WHOLE, WHOLE, SPLIT),
    skip_optimisation=_few_numbers,
)
guessed_labels = Stage(guiding.guessed_labels, (TASK, WHOLE, WHOLE), _GUESSES, is_many_small_steps=True)
guessed_objects = Stage(objects.guessed_objects, (TASK, WHOLE), SPLIT, is_many_small_steps=True)
continued = Stage(_loop.continued, (TASK, WHOLE), TASK)
_init = Stage(
    _loop.init, (TASK, WHOLE, WHOLE, WHOLE), STATE, is_many_small_steps=True, skip_optimisation=_starts_briefly
)
run = Stage(_loop.run, (TASK, WHOLE, STATE, WHOLE), STATE, is_many_small_steps=True)
remember = Stage(online.remember, (TASK, STATE), WHOLE)
label_free = Stage(_finish.label_free, (TASK, WHOLE, STATE), SPLIT, is_many_small_steps=True)
solve_heads = Stage(
    _finish.solve_heads, (TASK, WHOLE, STATE, SPLIT, SPLIT, SPLIT, WHOLE), _SOLVED, is_many_small_steps=True
)
real_topics = Stage(_finish.real_topics, (TASK, WHOLE, SPLIT), WHOLE, is_many_small_steps=True)
tag_calibration = Stage(_calibrating.tag_calibration, (TASK, WHOLE, WHOLE, SPLIT), WHOLE, is_many_small_steps=True)
calibration = Stage(
    _calibrating.calibration, (TASK, SPLIT, SPLIT, SPLIT, SPLIT, SPLIT), WHOLE, skip_optimisation=has_few_documents
)


class Ending(NamedTuple):
    """What a fit does after its loop.

    Attributes:
        C_factors: For each candidate, what to multiply each head's C by.
        calibrates: Whether it learns the scale of novelty.
        has_labels: Whether it also learns probabilities, which seed words alone do not allow.
    """

    C_factors: tuple[tuple[float, ...], ...]
    calibrates: bool
    has_labels: bool


def _best(tried: list[Solved], factors: Float[np.ndarray, "candidates heads"]) -> tuple[Solved, ArrayLike]:
    """The candidate with the least loss on the held-out documents, which varies far less than their mistakes do."""
    if len(tried) == 1 or is_planning():
        return tried[0], factors[0]
    losses = [on_host(each.held_out_loss) * _finish.CLEAR_GAIN**place for place, each in enumerate(tried)]
    if not is_traced(losses):
        return tried[np.argmin(losses)], factors[np.argmin(losses)]
    index = jnp.stack(losses).argmin()
    return jax.tree.map(lambda *leaves: jnp.stack(leaves)[index], *tried), jnp.asarray(factors)[index]


@dataclasses.dataclass(frozen=True)
class CompiledLoop:
    """The loop on these devices."""

    devices: Devices = None

    def init(self, task: Task, method: Method, key_data: ArrayLike, earlier: Earlier | None = None) -> State:
        capacity = _HISTORY if is_traced(method.iterations) else max(_HISTORY, power_of_two(method.iterations))
        return _init(task, method, key_data, earlier, devices=self.devices, capacity=capacity)

    def run(self, task: Task, method: Method, state: State, steps: int) -> State:
        return run(task, method, state, steps if is_traced(steps) else np.int32(steps), devices=self.devices)

    def fit_again(self, task: Task, method: Method, earlier: State) -> State:
        # A key that lies on the shards would have `init` compiled again.
        return self.run(task, method, self.init(task, method, on_host(earlier.shared.key_data)), method.iterations)

    def label_free(self, task: Task, method: Method, state: State) -> Seen:
        return label_free(task, method, state, devices=self.devices)

    def _candidates(
        self, task: Task, method: Method, held_out: HeldOut, weights: Array, factors: np.ndarray
    ) -> list[Solved]:
        """The heads at each C, solved on the documents that have `weights`. Each solve starts from the one before."""
        seen, new = (held_out.new, None) if task.model.refit else (held_out.state.seen(), held_out.new)
        loose, tried = dataclasses.replace(method, gap=_HELD_OUT_GAP), list[Solved]()
        for each in factors:
            start = tried[-1].as_start(held_out.state) if tried else held_out.state
            tried.append(solve_heads(task, loose, start, seen, new, weights, each, devices=self.devices))
        return tried

    def finish(self, task: Task, method: Method, state: State, ending: Ending) -> Result:
        """Solves the heads for good. Before that, solves without a quarter of the documents choose C and calibrate."""
        model, devices, weights = task.model, self.devices, state.local.weight_without_held
        factors = np.array(ending.C_factors, task.share.dtype).reshape(len(ending.C_factors), len(model.heads))
        holds_out = ending.calibrates or len(factors) > 1
        held_out = method._held_out(self, task, state, task.weighted(weights) if holds_out else None)
        start, chosen = state, factors[0]
        if holds_out:
            best, chosen = _best(self._candidates(task, method, held_out, weights, factors), factors)
            # Its solution is a good start only if it was found on the same topics.
            start = best.as_start(state) if held_out.state is state and len(factors) > 1 else state
        new = None if model.refit else held_out.new
        solved = solve_heads(task, method, start, held_out.seen, new, task.batch.weight, chosen, devices=devices)
        found = {"params": state.shared.params, "key_data": state.shared.key_data}
        if "tags" in model._responses():
            found |= tag_calibration(task, method, solved.result, held_out.seen, devices=devices)
        if views := tuple(
            name
            for name, view in task.program.views.items()
            if display_of(view).needs_real_topics(task.batch.views[name], task.preparation.views[name])
        ):
            found |= real_topics(task, found["params"], held_out.seen.topics, devices=devices, views=views)
        if ending.calibrates:
            scores = best.scores, best.new_scores, solved.scores
            found |= calibration(
                task, weights, held_out.new.bounds, *scores, devices=devices, has_labels=ending.has_labels
            )
        return dataclasses.replace(solved.result, **found)
