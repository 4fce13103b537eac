"""Moves a view to other columns of words: to pad them, to reorder them, or to pick a few."""

import dataclasses
from collections.abc import Callable
from typing import Any

from mmjax._data.views import main_view
from mmjax.inference._predict import Result
from mmjax.inference._reading.program import Program
from mmjax.inference._tokens.interface import TokenKind, ViewPreparation
from mmjax.inference._tokens.words import LOWEST_PROBABILITY, WordKind
from mmjax.inference._tracing import Sites
from mmjax.models._heads.interface import is_own

# Takes an array, its axis of words, and the value for a new word.
Move = Callable[[Any, int, float], Any]


def word_sites(view: TokenKind) -> tuple[str, ...]:
    """The parameters whose last axis runs over words, if no code of the user's own would notice a move."""
    is_free = isinstance(view, WordKind) and view.recipe.likelihood == "closed" and not view.recipe.sees_words
    return view.recipe.params if is_free else ()


def can_move(program: Program, view: str) -> bool:
    """Only of our own parts is it known which axes run over words."""
    model = program.model
    return bool(word_sites(program.view(view))) and not (
        "words" in (model.features or ()) and any(map(is_own, model.heads))
    )


def moved_params(program: Program, view: str, params: Sites, move: Move) -> Sites:
    sites = params.keys() & word_sites(program.view(view))
    return params | {site: move(params[site], 1, LOWEST_PROBABILITY) for site in sites}


def moved_preparation(old: ViewPreparation, move: Move) -> ViewPreparation:
    weighting = old.weighting and dataclasses.replace(old.weighting, idf=move(old.weighting.idf, 0, 1))
    return dataclasses.replace(old, known_words=move(old.known_words, 0, 0), weighting=weighting)


def moved_result(result: Result, view: str, move: Move) -> Result:
    moved, heads = moved_preparation(result.preparation.views[view], move), result.heads
    preparation = dataclasses.replace(result.preparation, views=result.preparation.views | {view: moved})
    if preparation.idf is not None and view == main_view(preparation.views):
        scaling = dataclasses.replace(
            preparation.features["words"], mean=move(preparation.features["words"].mean, 0, 0)
        )
        features = preparation.features | {"words": scaling}
        preparation = dataclasses.replace(preparation, idf=move(preparation.idf, 0, 0), features=features)
        heads = tuple(
            own | {"weights": own["weights"] | {"words": move(own["weights"]["words"], 0, 0)}} for own in heads
        )
    novelty = result.novelty
    if novelty is not None and novelty.covered_shares is not None and view == main_view(preparation.views):
        novelty = dataclasses.replace(novelty, covered_shares=move(novelty.covered_shares, 0, 1))
    real = {name: move(own, 1, LOWEST_PROBABILITY) if name == view else own for name, own in result.real_topics.items()}
    return dataclasses.replace(
        result,
        preparation=preparation,
        params=moved_params(result.program, view, result.params, move),
        heads=heads,
        novelty=novelty,
        real_topics=real,
        document_shares={
            name: move(own, 1, 0) if name == view else own for name, own in result.document_shares.items()
        },
        recipe=result.recipe.with_view(view, segments=(len(moved.known_words),)),
    )
