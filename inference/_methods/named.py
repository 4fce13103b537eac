"""The ways to train, by name."""

import dataclasses
from typing import Any

from mmjax._data.blocks import Blocks
from mmjax._errors import InputError
from mmjax.inference._methods.collapsed import Collapsed
from mmjax.inference._methods.coordinate import CoordinateAscent
from mmjax.inference._methods.end_to_end import EndToEnd
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.svi import SVI
from mmjax.inference._updates.program import Program
from mmjax.models import Emission, Vectors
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
# A vector says so much that its topic hardly waits for its document's.
_FOR_VECTORS = {"iterations": 8, "inner_steps": 2, "inference_steps": 3, "damping": 0.3}
_FOR_REGIONS_OF_VECTORS = {"iterations": 10, "inner_steps": 4, "inference_steps": 12}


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


def quicker(method: Method, has_iterations: bool, emission: Emission) -> Method:
    """A method that was asked for by name, with the settings for weighted text or for vectors."""
    if type(method) is not CoordinateAscent:
        return method
    settings: dict[str, Any] = _FOR_TEXT
    if emits_vectors(emission):
        settings = _FOR_VECTORS if isinstance(emission, Vectors) else _FOR_REGIONS_OF_VECTORS
    return dataclasses.replace(method, **settings | ({"iterations": method.iterations} if has_iterations else {}))
