"""A fitted model as the start of another fit."""

from typing import Any

import jax
import numpy as np

from mmjax._data.arrays import module_for, take
from mmjax._data.origin import Coding
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._training.gradients import without_gradients
from mmjax._training.prepare import Plan
from mmjax.inference._state import Earlier
from mmjax.inference._tracing import Sites
from mmjax.inference._word_axis import moved_params, word_sites
from mmjax.models._heads.interface import is_own


def _in_new_words(plan: Plan, start: Fitted, view: str, params: Sites) -> Sites:
    """A view's topics by the new corpus's words. One that the start never saw favours no topic."""
    (words, encoder), (old_words, old_encoder) = dict(plan.codings)[view], dict(start._codings).get(view, Coding())
    if encoder and old_encoder and not old_words and encoder.fingerprint != old_encoder.fingerprint:
        raise InputError("The corpus has another codebook than start. Read it with like=start.")
    if not word_sites(plan.task.program.view(view)):
        if old_words and words and old_words != words:
            raise InputError(
                "The corpus has another vocabulary than start, whose own parts go by position. Read it with like=start."
            )
        return params
    columns = np.arange(*plan.recipe.view(view).segments)
    if old_words and words:
        place = {word: index for index, word in enumerate(old_words)}
        columns = np.array([place.get(word, len(place)) for word in words])

    def move(topics: Any, axis: int, fill: float) -> Any:
        size = topics.shape[axis]
        return module_for(topics).where(columns < size, take(topics, columns.clip(max=size - 1), axis), fill)

    return moved_params(plan.task.program, view, params, move)


def earlier_from(plan: Plan, start: Fitted) -> Earlier:
    """The start's topics, and what else of it the model has too. Our own heads are solved anew."""
    if not isinstance(start, Fitted) or np.ndim(start._result.status):
        raise InputError(f"start is {start!r}. Give one fitted model, as mmjax.fit returns it.")
    model, recipe = plan.task.model, plan.recipe
    if model.prior.has_categories and start.model.prior.has_categories and start.classes != plan.outputs.classes:
        raise InputError(
            f"start has a prior for each of {start.classes}, and the corpus has {plan.outputs.classes}. Give the same."
        )
    given, params = start._result.params, {}
    for view in recipe.views:
        given = _in_new_words(plan, start, view.name, given)
    for name, _, shapes in recipe.shapes:
        found = tuple(map(np.shape, jax.tree.leaves(given.get(name))))
        if found == shapes:
            params[name] = given[name]
        elif found:
            raise InputError(
                f"The site '{name}' has the shape {', '.join(map(str, found))} in start and "
                f"{', '.join(map(str, shapes))} in this model. Keep the numbers of topics, words and covariates."
            )
        elif any(name in view.params for view in recipe.views):
            raise InputError(f"start has no site '{name}' for this model's topics. Fit it with the same emission.")
    has_same_outputs = (start.classes, start.tag_names) == plan.outputs[:2]
    pairs = zip(model.heads, start.model.heads, start._result.heads, strict=False)
    heads = [sites if has_same_outputs and type(new) is type(old) and is_own(new) else {} for new, old, sites in pairs]
    heads += [{}] * (len(model.heads) - len(heads))
    params = plan.padding.params(plan.task.program, params, inward=True)
    return without_gradients(Earlier(params, None, plan.task.preparation.known_words, heads=tuple(heads)))
