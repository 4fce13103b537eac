"""The defaults of the named models on words."""

from typing import Any

from mmjax._data.arrays import module_for
from mmjax.inference._tokens.interface import Situation
from mmjax.models import Dirichlet, MulticlassHinge, Words
from mmjax.models._settings import PLAIN, Settings, either

# A strong tilt settles in few steps, and more steps of inference lose accuracy.
_TEXT = Settings(tau=300.0, iterations=8, inner_steps=3, inference_steps=4, damping=0.3, gap=0.02)
_LONG_TEXT = _TEXT._replace(iterations=5, inner_steps=2, dual_steps=5)
_REPEATS = Settings(C=2.0, tau=4.0, inner_steps=4, dual_steps=5, damping=0.2, gap=0.01)
# For topics alone and beside features: C for each class, its least and its most, and C where there are no classes.
_C_RULES = {False: (0.005, 0.1, 1.0, 0.25), True: (0.15, 0.1, 2.0, 1.0)}


def _for_text(situation: Situation) -> Settings:
    model, totals, preparation, num_classes = situation
    xp = module_for(totals)
    shortness = xp.clip(130 / totals.words_per_document(), 1, 8)
    outcomes = num_classes or 2 * (model._responses() == ["targets"])
    few = max(5 / outcomes, 1) ** 2 if outcomes and not model.features else 1
    tokens_per_entry = totals.documents * preparation.length / (model.num_topics * (totals.frequencies > 0).sum())
    for_each, least, most, otherwise = _C_RULES[bool(model.features)]
    alpha = 0.3 * xp.minimum(few * shortness**3.25, 8**3.25)
    return either(totals.words_per_document() >= 65, _LONG_TEXT, _TEXT)._replace(
        alpha=PLAIN.alpha if getattr(model.prior, "learn_alpha", False) else alpha,
        smoothing=0.6 * shortness**0.3 * few * tokens_per_entry,
        C=min(max(for_each * num_classes, least), most) if num_classes else otherwise,
    )


def word_defaults(situation: Situation) -> Settings:
    model, totals, preparation, _ = situation
    dense: Any = PLAIN
    length = preparation.length
    if model.places != "none":
        dense = Settings(alpha=length / 250, C=PLAIN.C if model.features else 2.0)
    elif [type(part) for part in (model.prior, model.emission, *model.heads)] == [Dirichlet, Words, MulticlassHinge]:
        repeats = _REPEATS._replace(alpha=module_for(length).maximum(length / 2000, PLAIN.alpha))
        dense = either(length >= 8 * totals.words_per_document(), repeats, PLAIN)
    return either(preparation.is_tfidf, _for_text(situation), dense)
