"""`resolve`: from a model, a method and a corpus to a complete model and its settings.

Every open value is filled here, from the parts and the data alone. Concrete data stays in NumPy and compiles nothing.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike

from mmjax._data.arrays import is_traced, take
from mmjax._data.corpus import Corpus
from mmjax._data.data import Data
from mmjax._data.places import PEAK, PLACES
from mmjax._data.views import Views
from mmjax._errors import MAX_PARAMETERS, MAX_TOPICS, InputError, warn
from mmjax._fitted.inputs import check_tokens, with_places_for
from mmjax._training.checks import check_is_model, check_num_topics, check_program, warn_of_unweighted
from mmjax._training.training_data import Outputs, training_data, with_responses
from mmjax.inference._defaults import Settings, View, default_topics, filled, general_row, leading_view, row_for
from mmjax.inference._heads.solving import has_duals
from mmjax.inference._methods.interface import Method
from mmjax.inference._methods.named import DEFAULT_METHODS, DefaultMethods, chosen_method
from mmjax.inference._places import finest_places
from mmjax.inference._preparation import Totals
from mmjax.inference._reading.program import Program
from mmjax.inference._reading.reading import read_program
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.models import Emission, TopicModel, Words
from mmjax.models._heads.interface import is_own
from mmjax.models._parts import field_names, updated
from mmjax.models._weighting import AddUp, Weighting, WordTotals

_FEW_CLASSES = 10


class MiniBatch(NamedTuple):
    """Says that a corpus is one of a stream's. `earlier` has the totals of those before it."""

    methods: DefaultMethods = DEFAULT_METHODS
    earlier: Totals | None = None


class Resolved(NamedTuple):
    """Nothing is open in the model of the `program`, nor in the `method`. τ and the smoothing are in raw tokens.

    Attributes:
        row: The defaults of the leading view, which also hold what no part has a field for.
        chosen: The values that were not given.
        open_heads: The hinges whose C is still to be multiplied by one of the row's `C_factors`.
        most_iterations: A bound on the method's that is known even under `jit`, if there is one.
    """

    program: Program
    method: Method
    corpus: Corpus
    data: Data
    outputs: Outputs
    views: dict[str, View]
    row: Settings
    chosen: dict[str, ArrayLike]
    open_heads: tuple[int, ...]
    most_iterations: int | None


def _refuse_unused(unused: Emission, used: list[Emission]) -> None:
    """A keyword for words must not be dropped silently because the tokens turned out to be vectors."""
    usual = type(unused)()
    names = field_names(unused).difference(*map(field_names, used))
    given = {name for name in names if getattr(unused, name) is not getattr(usual, name)}
    if given - ({"weighting"} if getattr(unused, "weighting", None) in ("auto", "none") else set()):
        raise InputError(
            f"The values given are for {unused._kind}, and these tokens are "
            f"{' and '.join(each._kind for each in used)}. Leave them out, or give each view's emission in a mapping."
        )


def _emissions(model: TopicModel, views: Views) -> dict[str, Emission]:
    """Each view's own if the model has a mapping. Otherwise the model's, or the spare one that suits its tokens."""
    if isinstance(model.emission, dict):
        return {
            name: own._suited_to(views[name]) if name in views.blocks else own for name, own in model.emission.items()
        }
    candidates, found = (model.emission, *model._spare_emissions), {}
    for name, blocks in views.items():
        suited = [each._suited_to(blocks) for each in candidates]
        found[name] = next((each for each in suited if each._kind == blocks.kind), suited[0])
    if all(found[name]._kind == blocks.kind for name, blocks in views.items()):
        for unused in (each for each in candidates if type(each) not in map(type, found.values())):
            _refuse_unused(unused, list(found.values()))
    return found


def _features(model: TopicModel, corpus: Corpus) -> tuple[str, ...]:
    if model.features is not None or not model.heads:
        return model.features or ()
    encoder = corpus._origin.encoder
    return (*corpus.features, *(encoder.features() if encoder and not corpus.views else ()))


def _with_topics(model: TopicModel, views: Views, outputs: Outputs) -> TopicModel:
    num_words = sum(blocks.num_words for _, blocks in views.items())
    num_classes, num_tags = len(outputs.classes), len(outputs.tag_names)
    if model.num_topics is None:
        most = max(min(MAX_TOPICS, MAX_PARAMETERS // num_words), default_topics(model, 0, 0))
        model = model.replace(num_topics=min(default_topics(model, num_classes, num_tags), most))
    elif max(2 * model.num_topics, _FEW_CLASSES) < num_classes and not (model.features or model.prior.has_categories):
        warn(f"{model.num_topics} topics can hardly tell {num_classes} classes apart. Give two for each class.")
    check_num_topics(model, num_words, num_classes, num_tags)
    if model._tied_views() and num_tags > model.num_topics:
        warn(f"{model.num_topics} topics are too few to name after {num_tags} tags, so none is. Give more.")
        return model.replace(named=False)
    return model


def _places(program: Program, corpus: Corpus) -> str:
    model, finest = program.model, finest_places(program.view())
    is_possible = model.refit and model.heads and not (model.prior.has_categories or corpus.views or finest == "none")
    if model.places == "auto":
        return finest if is_possible and corpus._data.has_places() and not any(map(is_own, model.heads)) else "none"
    if model.places != "none" and not is_possible:
        raise InputError(
            "Places are seen by refitted heads on the z̄ of one view, and this model has none. Use places='none'."
        )
    if PEAK in PLACES[model.places] and PEAK not in PLACES[finest]:
        raise InputError(f"places is {model.places!r}, and only vectors have peaks. Use places='cells'.")
    return model.places


def _totals(data: Data, name: str, add_up: AddUp, earlier: Totals | None) -> WordTotals:
    """Concrete data is summed in 64 bits, so that the result does not depend on its layout."""
    rows = data.views.document.ravel()
    weight = (rows >= 0).astype(float) * (1 if data.weights is None else take(data.weights, rows))
    totals = WordTotals.of(data.views[name], weight, add_up)
    totals = totals if earlier is None else totals.plus(earlier[name])
    precision = jax.dtypes.canonicalize_dtype(float)
    return jax.tree.map(lambda sums: (sums if is_traced(sums) else np.asarray(sums)).astype(precision), totals)


def _weighting(program: Program, name: str) -> str:
    """Weighted words make better topics, but a likelihood that reads the counts must get them as they are."""
    view = program.view(name)
    if not isinstance(view.emission, Words):
        return "none"
    if view.emission.weighting is not None:
        return view.emission.weighting
    return "none" if "counts" in view.recipe.reads else "auto"


def _view(name: str, corpus: Corpus, data: Data, totals: WordTotals, weighting: str) -> View:
    blocks, encoder = data.views[name], dict(corpus._codings())[name].encoder
    if weighting == "none" and blocks.kind == "words" and not is_traced(blocks):
        warn_of_unweighted(blocks)
    # A few short texts can look dense, but their words are still best weighted as a text's.
    weighting = "tfidf" if weighting == "auto" and getattr(encoder, "kind", None) == "texts" else weighting
    learned = None if weighting == "none" else Weighting.learn(weighting, totals)
    preparation = ViewPreparation(blocks.known_words(totals.frequencies), totals.tokens / totals.documents, learned)
    return View(name, blocks, totals, preparation)


def _method_values(method: Method, program: Program, row: Settings, is_tfidf: ArrayLike) -> dict[str, Any]:
    row = method._defaults(program, row, is_tfidf)
    return (row if method.inference_steps is None else row.with_inference_steps(method.inference_steps)).for_open(
        method
    )


def _upper_bound(name: str, method: Method, widest: Method) -> int | None:
    """Where the data is traced, so are the counts that its row gives. None exceeds that of the `widest` method."""
    return next((value for each in (method, widest) if not is_traced(value := getattr(each, name))), None)


def resolve(
    model: TopicModel,
    corpus: Corpus,
    method: str | Method | None = None,
    iterations: int | None = None,
    mini_batch: MiniBatch | None = None,
    add_up: AddUp = lambda sums: sums,
) -> Resolved:
    """First the model's structure, then the program that it makes, then its numbers and those of the method."""
    check_is_model(model)
    (methods, earlier), has_open_topics = mini_batch or MiniBatch(), model.num_topics is None
    model = model._with_emissions(_emissions(model, corpus._data.views), features=_features(model, corpus))
    check_tokens(model, corpus)
    corpus, outputs = with_responses(model, corpus)
    model = _with_topics(model, corpus._data.views, outputs)
    data = training_data(model, corpus, outputs)

    # What a program allows depends on its code and never on its numbers, so any will do to read it.
    segments = {name: blocks.vocabularies() for name, blocks in data.views.items()}
    num_covariates = 0 if data.covariates is None else data.covariates.shape[1]
    program = read_program(filled(model, Settings())[0], segments, data.num_classes, num_covariates)
    check_program(program, data)

    totals = {name: _totals(data, name, add_up, earlier) for name in segments}
    weightings = {name: _weighting(program, name) for name in segments}
    views = {name: _view(name, corpus, data, totals[name], weightings[name]) for name in segments}
    rows, lead = {name: row_for(model, view) for name, view in views.items()}, leading_view(model)
    open_heads = tuple(index for index, head in enumerate(model.heads) if has_duals(head) and head.C is None)
    model, chosen = filled(model, rows[lead], rows, sum(view.preparation.mean_length for view in views.values()))
    emissions = {
        name: updated(own, {"weighting": weightings[name]}) if isinstance(own, Words) else own
        for name, own in model._emissions.items()
    }
    model = model._with_emissions(emissions, places=_places(program, corpus))
    program = dataclasses.replace(program, model=model)

    given = chosen_method(method, program, data.views, iterations, methods)
    values = _method_values(given, program, rows[lead], views[lead].preparation.is_tfidf)
    complete = dataclasses.replace(given, **values)
    widest = dataclasses.replace(given, **_method_values(given, program, general_row(model), False))
    steps = [_upper_bound(name, complete, widest) for name in ("inference_steps", "transform_steps")]
    if None in steps:
        raise InputError(
            "inference_steps or transform_steps is traced. Give a whole number, fixed outside jit and vmap."
        )
    chosen |= values | ({"num_topics": np.int32(model.num_topics)} if has_open_topics else {})
    return Resolved(
        program=dataclasses.replace(program, unrolled_steps=max(filter(None, steps))),
        method=complete,
        corpus=corpus,
        data=with_places_for(model, data, corpus),
        outputs=outputs,
        views=views,
        row=rows[lead],
        chosen={name: value if is_traced(value) else np.asarray(value) for name, value in chosen.items()},
        open_heads=open_heads,
        most_iterations=_upper_bound("iterations", complete, widest),
    )
