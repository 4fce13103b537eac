"""A fitted model as the start of another fit."""

import jax
import numpy as np

from mmjax._data.arrays import module_for
from mmjax._errors import InputError
from mmjax._fitted.fitted import Fitted
from mmjax._training.prepare import Prepared
from mmjax.inference._state import Earlier
from mmjax.inference._updates.tokens import LOWEST_PROBABILITY
from mmjax.inference._updates.tracing import Sites
from mmjax.models._heads.interface import is_own


def _in_new_words(prepared: Prepared, start: Fitted, params: Sites) -> Sites:
    """β by the new corpus's words. One that the start never saw favours no topic."""
    if (
        prepared.encoder
        and start._encoder
        and not start.vocabulary
        and prepared.encoder.fingerprint != start._encoder.fingerprint
    ):
        raise InputError("The corpus has another codebook than start. Read it with like=start.")
    are_named = bool(start.vocabulary and prepared.vocabulary)
    if prepared.recipe.tokens != "words" or prepared.recipe.sees_words or "beta_0" not in params:
        if are_named and start.vocabulary != prepared.vocabulary:
            raise InputError(
                "The corpus has another vocabulary than start, whose own parts go by position. Read it with like=start."
            )
        return params
    beta, columns = params["beta_0"], np.arange(prepared.padding.num_words)
    if are_named:
        place = {word: index for index, word in enumerate(start.vocabulary or ())}
        columns = np.array([place.get(word, len(place)) for word in prepared.vocabulary or ()])
    size = beta.shape[-1]
    return params | {
        "beta_0": module_for(beta).where(columns < size, beta[:, columns.clip(max=size - 1)], LOWEST_PROBABILITY)
    }


def earlier_from(prepared: Prepared, start: Fitted) -> Earlier:
    """The start's topics, and what else of it the model has too. Our own heads are solved anew."""
    if not isinstance(start, Fitted) or np.ndim(start._result.status):
        raise InputError(f"start is {start!r}. Give one fitted model, as mmjax.fit returns it.")
    model, recipe = prepared.task.model, prepared.recipe
    if model.prior.has_categories and start.model.prior.has_categories and start.classes != prepared.classes:
        raise InputError(
            f"start has a prior for each of {start.classes}, and the corpus has {prepared.classes}. Give the same."
        )
    given, params = _in_new_words(prepared, start, start._result.params), {}
    for name, _, shapes in recipe.shapes:
        found = tuple(map(np.shape, jax.tree.leaves(given.get(name))))
        if found == shapes:
            params[name] = given[name]
        elif found:
            raise InputError(
                f"The site '{name}' has the shape {', '.join(map(str, found))} in start and "
                f"{', '.join(map(str, shapes))} in this model. Keep the numbers of topics, words and covariates."
            )
        elif name in recipe.topic_params:
            raise InputError(f"start has no site '{name}' for this model's topics. Fit it with the same emission.")
    has_same_outputs = (start.classes, start.tag_names) == (prepared.classes, prepared.tag_names)
    pairs = zip(model.heads, start.model.heads, start._result.heads, strict=False)
    heads = [sites if has_same_outputs and type(new) is type(old) and is_own(new) else {} for new, old, sites in pairs]
    heads += [{}] * (len(model.heads) - len(heads))
    return Earlier(
        prepared.padding.params(params, inward=True), None, prepared.task.preparation.known_words, heads=tuple(heads)
    )
