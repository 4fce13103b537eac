"""The ways to train, by name."""

import dataclasses
from typing import NamedTuple

from mmjax._data.views import Views
from mmjax._errors import InputError
from mmjax.inference._methods.collapsed import Collapsed
from mmjax.inference._methods.coordinate import CoordinateAscent
from mmjax.inference._methods.end_to_end import EndToEnd
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.svi import SVI
from mmjax.inference._reading.program import Program

METHODS: dict[str, type[Method]] = {
    "coordinate": CoordinateAscent,
    "collapsed": Collapsed,
    "end-to-end": EndToEnd,
    "svi": SVI,
}


class DefaultMethods(NamedTuple):
    """For a mix whose guide has closed-form updates, and for any other."""

    closed_form: Method
    other: Method


DEFAULT_METHODS = DefaultMethods(CoordinateAscent(), SVI())


def chosen_method(
    method: str | Method | None, program: Program, views: Views, iterations: int | None, defaults: DefaultMethods
) -> Method:
    if program.recipe.mix == "other" and program.model.prior.has_categories:
        raise InputError(
            f"A prior per category needs a Dirichlet mix or the softmax of normal logits, with a free guide of that "
            f"family, and no method trains {type(program.model.prior).__name__}. Use such a prior, or drop "
            "per_category and use MulticlassHinge."
        )
    if method is None:
        method = defaults.other if program.recipe.mix == "other" else defaults.closed_form
    if not isinstance(method, Method):
        if method not in METHODS:
            raise InputError(f"method is {method!r}. Use one of {', '.join(METHODS)}.")
        method = METHODS[method]()
    method._check(program, views)
    return method if iterations is None else dataclasses.replace(method, iterations=iterations)
