"""The ways to train, by name."""

import dataclasses
from typing import Any

import jax

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._errors import InputError
from mmjax.inference._methods.collapsed import Collapsed
from mmjax.inference._methods.coordinate import CoordinateAscent
from mmjax.inference._methods.end_to_end import EndToEnd
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.svi import SVI
from mmjax.inference._state import Task, select
from mmjax.inference._updates.program import Program
from mmjax.models import Regions, Vectors
from mmjax.models._defaults import classifies_repeats
from mmjax.models._emissions import emits_vectors

METHODS: dict[str, type[Method]] = {
    "coordinate": CoordinateAscent,
    "collapsed": Collapsed,
    "end-to-end": EndToEnd,
    "svi": SVI,
}
# Accuracy settles long before perplexity does, which is what a model without heads is judged by.
_ITERATIONS_WITHOUT_HEADS = 100
# Under the weighting "tfidf", a strong tilt settles in few steps, and more steps of inference lose accuracy.
_FOR_TEXT = {"iterations": 8, "inner_steps": 3, "_inference_limit": 4, "damping": 0.3, "gap": 0.02}
# Long texts say more in each iteration, and are where the time goes.
_FOR_LONG_TEXTS = _FOR_TEXT | {"iterations": 5, "inner_steps": 2, "dual_steps": 5}
_LEAST_WORDS_OF_LONG_TEXTS = 65
# Flat mixes are nearly linear in the words. More steps, or whole documents, would learn the training texts by heart.
_END_TO_END_ON_TEXT = {"iterations": 25, "warm_up": 3, "_inference_limit": 2, "dual_steps": 10, "gap": 0.02}
_END_TO_END_ON_TEXT |= {"dropout": 0.75, "learning_rate": 0.1}
# Each iteration goes on from the last guides, so a few steps in each add up.
_FOR_REPEATS = {"inner_steps": 4, "dual_steps": 5, "damping": 0.2, "gap": 0.01}
# A vector says so much that its topic hardly waits for its document's.
_FOR_VECTORS = {"iterations": 8, "inner_steps": 2, "inference_steps": 3, "damping": 0.3}
_FOR_REGIONS_OF_VECTORS = {"iterations": 6, "inner_steps": 2, "inference_steps": 6, "dual_steps": 5}
# So does a region, with its many patches.
_FOR_REGIONS = {"iterations": 12, "inner_steps": 3, "inference_steps": 10, "dual_steps": 5}


def resolve_method(
    method: str | Method | None, program: Program, blocks: Blocks, iterations: int | None = None
) -> Method:
    if method is None:
        method = "svi" if program.recipe.mix == "other" else "coordinate"
    if not isinstance(method, Method):
        if method not in METHODS:
            raise InputError(f"method is {method!r}. Use one of {', '.join(METHODS)}.")
        method = METHODS[method]()
        if not program.model.heads and iterations is None:
            iterations = max(method.iterations, _ITERATIONS_WITHOUT_HEADS)
    method.check(program, blocks)
    return method if iterations is None else dataclasses.replace(method, iterations=iterations)


def following_the_data(method: Method, task: Task, has_iterations: bool) -> Method:
    """A method that was asked for by name, with the settings for weighted text, repeated words, vectors or regions."""

    def having(settings: dict[str, Any]) -> Method:
        return dataclasses.replace(method, **settings | ({"iterations": method.iterations} if has_iterations else {}))

    def either(condition: Any, one: Method, other: Method) -> Method:
        return select(condition, one, other) if is_traced(condition) else one if condition else other

    if type(method) is EndToEnd:
        chosen = either(task.is_text, having(_END_TO_END_ON_TEXT), method)
        # Steps past the limit change nothing, and are laid out only where it is traced.
        steps = method.inference_steps if is_traced(chosen) else min(method.inference_steps, chosen._inference_limit)
        return dataclasses.replace(chosen, inference_steps=steps)
    if type(method) is not CoordinateAscent:
        return method
    emission = task.model.emission
    if isinstance(emission, Vectors):
        return having(_FOR_VECTORS)
    if isinstance(emission, Regions):
        return having(_FOR_REGIONS_OF_VECTORS if emits_vectors(emission) else _FOR_REGIONS)
    facts, length = known if is_traced(known := (task.facts, task.preparation.length)) else jax.device_get(known)
    are_long = facts.words_per_document() >= _LEAST_WORDS_OF_LONG_TEXTS
    on_text = either(are_long, having(_FOR_LONG_TEXTS), having(_FOR_TEXT))
    return either(
        task.is_text, on_text, either(classifies_repeats(task.model, facts, length), having(_FOR_REPEATS), method)
    )
