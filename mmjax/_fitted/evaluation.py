"""Scores a fitted model on documents whose truth is known."""

from typing import Any

import mmjax
from mmjax._data.corpus import Corpus
from mmjax._data.recoding import with_truth
from mmjax._fitted import novelty as _novelty
from mmjax._fitted import scoring
from mmjax._fitted.inputs import count_trained_on
from mmjax._fitted.painters import painter_for, painter_of
from mmjax._fitted.perplexity import has_perplexity


def with_given_truth(fitted: "mmjax.Fitted", corpus: Corpus, truth: Any) -> Corpus:
    return corpus if truth is None else with_truth(corpus, fitted._response(None), truth, fitted.classes)


def headline_scores(fitted: "mmjax.Fitted", corpus: Corpus, most: int | None = None) -> list[Any]:
    """Each head's score, the main one first; without heads, the bound per token."""
    measured, kinds = fitted._measure(corpus), map(fitted._scoring, fitted.model._responses()[:most])
    if scores := [kind.headline(kind.compare(measured[kind.response], corpus)) for kind in kinds]:
        return scores
    weights = 1 if corpus.weights is None else corpus.weights
    return [(weights * measured["bounds"][:, 0]).sum() / (weights * measured["lengths"]).sum()]


def all_scores(fitted: "mmjax.Fitted", corpus: Corpus, measured: dict[str, Any]) -> dict[str, Any]:
    responses = fitted.model._responses()
    given = [response for response in responses if response in corpus._data.responses]
    has_masks = painter_of(fitted) is not None and bool(corpus.object_names)
    is_scored = scoring.are_scored(corpus, given, has_masks)
    scores: dict[str, Any] = {"documents": int(is_scored.sum())}
    for response in given or ([] if has_masks else responses[:1]):
        scores |= fitted._scoring(response).summarise(measured[response], corpus)
    if "labels" in given and _novelty.can_judge(fitted._result, corpus):
        compared = fitted._scoring("labels").compare(measured["labels"], corpus)
        scores["abstention"] = _novelty.abstention(_novelty.novelty(fitted._result, corpus, measured), compared)
    if has_masks:
        scores |= painter_for(fitted, corpus, measured).evaluate(*fitted._to_annotate(corpus))
    main = fitted._result.program.view()
    if not responses and has_perplexity(main) and main.recipe.name in corpus._data.views.blocks:
        scores["perplexity"] = fitted.perplexity(corpus)
    trained_on = count_trained_on(corpus, fitted._trained_on, is_scored)
    return scores if trained_on is None else scores | {"trained_on": trained_on}
