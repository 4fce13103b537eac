"""`as_fitted`: turns the arrays that a fit ends with into a model in the user's words."""

import dataclasses

import jax
from jaxtyping import ArrayLike

from mmjax._data.arrays import is_traced
from mmjax._errors import warn
from mmjax._fitted.annotation import Annotator
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.names import Names
from mmjax._fitted.segmentation import Segmenter
from mmjax._fitted.topics import are_identical
from mmjax._training.objects import annotator_of, with_painting
from mmjax._training.prepare import Plan
from mmjax.inference import Status
from mmjax.inference._defaults import leading_view
from mmjax.inference._predict import Result
from mmjax.inference._reading.reading import confirm_prior
from mmjax.models._confinement import tag_owners
from mmjax.models._parts import updated

_STATUS_WARNINGS = {
    Status.GAP_OPEN: "A head stopped with its duality gap open. Lower C, or raise final_dual_steps.",
    Status.ONE_CLASS: "The model gives every training document the same class. Try a larger C or more topics.",
    Status.DIVERGED: "The fit diverged, and the model is the last finite one. Lower tau or C.",
}


def _in_users_terms(plan: Plan, result: Result) -> Result:
    """With the model as it was resolved, the C that won, and the user's numbering of words and classes."""
    heads, chosen = list(plan.model.heads), dict(plan.chosen)
    for index in plan.open_heads:
        chosen["C"] = getattr(result.model.heads[index], "C")  # noqa: B009
        heads[index] = updated(heads[index], {"C": chosen["C"]})
    coverage = None if result.inverse_temperature is None else plan.usual_coverage
    model = updated(plan.model, {"heads": tuple(heads)})
    result = dataclasses.replace(result, model=model, chosen=chosen, usual_coverage=coverage)
    # On the host, the model belongs to no mesh and can be used on any.
    result = result if is_traced(result) else jax.device_get(result)
    return dataclasses.replace(plan.padding.undo(result), recipe=plan.recipe)


def _check(result: Result) -> None:
    if message := _STATUS_WARNINGS.get(Status(int(result.status))):
        warn(message)
    confirm_prior(result.program, result.params)
    for view in result.program.views.values():
        if not view.recipe.closed_topics and are_identical(view, result.params):
            sites = ", ".join(map(repr, view.recipe.params)) or "the emission's parameters"
            warn(f"All topics stayed identical. Start {sites} at random values, so that their gradients differ.")


def topic_names(plan: Plan, annotator: Annotator | Segmenter | None) -> Names:
    """After the seed words or the tags that they belong to."""
    model, (classes, tags, _), lead = plan.model, plan.outputs, leading_view(plan.model)
    if model.seed_words and not classes:
        seeded = [str(name) for name, _ in model.seed_words]
        return (*seeded, *[None] * (model.num_topics - len(seeded)))
    if lead not in model._tied_views():
        return ()
    owners = tag_owners(len(tags), model.num_topics, model._emissions[lead])
    located = tags if annotator is None else annotator.names
    return tuple(str(tags[tag]) if tag < len(tags) and tags[tag] in located else None for tag in owners)


def as_fitted(plan: Plan, result: Result, key_data: ArrayLike) -> Fitted:
    result = _in_users_terms(plan, result if is_traced(result) else jax.device_get(result))
    if not is_traced(result):
        _check(result)
    # Of the words behind vectors, the topics know only the commonest.
    codings = tuple(
        (name, own._replace(vocabulary=own.vocabulary[: result.real_topics[name].shape[-1]]))
        if own.vocabulary and name in result.real_topics
        else (name, own)
        for name, own in plan.codings
    )
    annotator = None if is_traced((result, plan.with_objects)) else annotator_of(plan, result, key_data)
    return Fitted(
        with_painting(plan, result, annotator),
        plan.outputs.classes,
        plan.outputs.tag_names,
        codings,
        annotator,
        topic_names(plan, annotator),
        _columns=plan.columns,
        _trained_on=plan.digests,
    )
