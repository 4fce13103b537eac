"""The rules by which a named model's defaults follow the data. They fill only what the user left open."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from mmjax._errors import MAX_PARAMETERS, MAX_TOPICS
from mmjax.models._heads.hinges import Hinge
from mmjax.models._parts import updated
from mmjax.models._priors import Dirichlet
from mmjax.models._program import TopicModel
from mmjax.models._weighting import Weighting, WordFacts

# A class needs a topic of its own to be told from the others, and most have more than one theme.
_TOPICS_PER_CLASS = 2
# The rules for "tfidf" were chosen on validation parts of five text sets. They are in weighted tokens.
# A large α makes z̄ nearly linear in the words, which decides better but spreads a document over more topics. A short
# text has too few words for a sharp mix anyway, so α falls from the most to the least as the distinct words grow.
_ALPHA_RANGE = (2.0, 200.0)
_WORDS_FOR_LEAST_ALPHA = 130.0
# The pseudo-counts' weight, as a share of the words'.
_SMOOTHING_SHARE = 0.4
_C, _C_BESIDE_FEATURES = 0.25, 1.0
# In document lengths. A strong tilt forms the topics in a few iterations.
_TAU = 100.0
# What the parts' constructors give. A value that is no longer this one was set behind the model's back.
_UNSET = {"alpha": 0.5, "smoothing": 0.05, "C": 1.0}


def topics_for(model: TopicModel, num_classes: int, num_words: int) -> int:
    """Never fewer than the model has, nor more than the limits allow."""
    return max(model.num_topics, min(_TOPICS_PER_CLASS * num_classes, MAX_TOPICS, MAX_PARAMETERS // num_words))


def _for_text(facts: WordFacts, length: Array, model: TopicModel) -> dict[str, Any]:
    shortness = _WORDS_FOR_LEAST_ALPHA * facts.documents / facts.frequencies.sum()
    tokens_per_entry = facts.documents * length / (model.num_topics * (facts.frequencies > 0).sum())
    alpha, C = jnp.clip(_ALPHA_RANGE[0] * shortness**2, *_ALPHA_RANGE), _C_BESIDE_FEATURES if model.features else _C
    return {"alpha": alpha, "smoothing": _SMOOTHING_SHARE * tokens_per_entry, "C": C, "tau": _TAU}


def resolved(
    model: TopicModel, weighting: Weighting | None, facts: WordFacts, mean_length: Array
) -> tuple[TopicModel, dict[str, Array]]:
    """The model with every value set, in raw tokens; and the values that the rules chose, NaN where one was given."""
    is_text, unit = (False, 1.0) if weighting is None else (weighting.is_tfidf, weighting.unit)
    is_open, for_text = model._open or {}, _for_text(facts, mean_length, model)
    chosen: dict[str, Array] = {}

    def fill(part: Any, name: str, unit: Any = 1.0) -> Any:
        if name not in is_open:
            return part
        is_free = is_open[name] & jnp.isclose(getattr(part, name), _UNSET[name], 1e-6, 0)
        value = jnp.where(is_free, jnp.where(is_text, for_text[name], _UNSET[name]) / unit, getattr(part, name))
        chosen.setdefault(name, jnp.where(is_free, value, jnp.nan))
        return updated(part, {name: value})

    def head_with_values(head: Any) -> Any:
        is_hinge = isinstance(head, Hinge)
        if head.tau is None:
            lengths = jnp.where(is_text & is_hinge & is_open.get("tau", False), for_text["tau"], head.strength)
            head = updated(head, {"tau": lengths * mean_length / unit})
            chosen.setdefault("tau", head.tau)
        return fill(head, "C") if is_hinge else head

    parts = {
        "prior": fill(model.prior, "alpha") if isinstance(model.prior, Dirichlet) else model.prior,
        "emission": fill(model.emission, "smoothing", unit),
        "heads": tuple(map(head_with_values, model.heads)),
    }
    return updated(model, parts)._closed(), chosen


def in_weighted_tokens(model: TopicModel, weighting: Weighting | None) -> TopicModel:
    """τ and the smoothing are stated in raw tokens, and so keep their weight against the words."""
    if weighting is None:
        return model
    emission: Any = model.emission
    heads = tuple(updated(head, {"tau": weighting.unit * jnp.asarray(head.tau)}) for head in model.heads)
    return updated(
        model, {"emission": updated(emission, {"smoothing": weighting.unit * emission.smoothing}), "heads": heads}
    )
