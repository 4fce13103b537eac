"""The rules by which a named model's defaults follow the data. They fill only what the user left open."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from mmjax._errors import MAX_PARAMETERS, MAX_TOPICS
from mmjax.models._emissions import Regions, Vectors, Words, emits_vectors
from mmjax.models._heads.hinges import Hinge, MulticlassHinge
from mmjax.models._named_topics import names_topics
from mmjax.models._parts import updated
from mmjax.models._priors import Dirichlet
from mmjax.models._program import TopicModel
from mmjax.models._weighting import Weighting, WordFacts

# A class needs a topic of its own to be told from the others, and most have more than one theme.
_TOPICS_PER_CLASS = 2
# Patches fall into many more kinds than texts have themes. Masks can give a tag several topics.
_TOPICS_ON_VECTORS, _TOPICS_PER_CLASS_ON_VECTORS, _TOPICS_PER_TAG = 100, 8, 4
# Each category has a covariance over the objects, whose cost grows with their square.
_MOST_OBJECTS = 160
# A large α leaves each patch to its own vector, not to its picture's other patches.
_FOR_VECTORS = {"alpha": 5.0, "C": 3.0, "tau": 20.0, "concentration": 7.0}
# Vectors make a category's pictures alike, and a few of them say little about Σ.
_FOR_REGIONS_OF_VECTORS = {"variance": 0.2, "shrinkage": 200.0, "C": _FOR_VECTORS["C"]}
# The objects' shares decide better than the bounds do, which a wide margin turns down.
_MARGIN_BESIDE_TOPICS = 2048.0
# Where the bounds decide alone, a wide margin would leave the decision to the intercepts.
_MARGIN_OF_BOUNDS_ALONE = 16.0
# A strong tilt would turn a tag's topic from the object to whatever tells of it, and soft topics blur its outline.
_FOR_NAMED_TOPICS = {"tau": 0.5, "concentration": 10.0}
# The rules for "tfidf" were chosen on validation parts of five text sets. They are in weighted tokens.
# A large α makes z̄ nearly linear in the words, which decides better but spreads a document over more topics. A short
# text has too few words for a sharp mix anyway, so α and the smoothing grow as the distinct words fall below this.
_WORDS_IN_A_LONG_TEXT = 130.0
_MOST_SHORTNESS = 8.0
# For long texts α, and the pseudo-counts' weight as a share of the words'. Each grows by a power of the shortness.
_ALPHA, _ALPHA_POWER = 0.3, 3.25
_SMOOTHING_SHARE, _SMOOTHING_POWER = 0.6, 0.3
# With fewer classes than this, each has so many topics that they would learn its documents by heart. Where they decide
# alone, α and the smoothing then grow. C does not: a head with more freedom gives topics that are alike opposite signs.
_FEW_CLASSES = 5
# Many classes need a larger C than two do. For topics alone and beside features: C for each class, its least and
# its most, and C where there are no classes.
_C_RULES = {False: (0.005, 0.1, 1.0, 0.25), True: (0.15, 0.1, 2.0, 1.0)}
# In document lengths. A strong tilt forms the topics in a few iterations.
_TAU = 300.0
# A place's mix should follow its own codewords, and a large α keeps the picture's mix out of it.
_TOKENS_FOR_EACH_ALPHA, _C_WITH_PLACES = 250.0, 2.0
# Documents that repeat each word this often, as codewords do, change their mixes slowly. With a larger α (one for so
# many tokens), C and τ, half the inner steps are as accurate.
_REPEATS_OF_A_WORD, _TOKENS_FOR_EACH_ALPHA_OF_REPEATS = 8.0, 2000.0
_FOR_REPEATS = {"C": 2.0, "tau": 4.0}
# What the parts' constructors give. A value that is no longer this one was set behind the model's back.
_UNSET = {
    "alpha": 0.5,
    "smoothing": 0.05,
    "C": 1.0,
    "variance": 1.5,
    "shrinkage": 40.0,
    "concentration": 10.0,
    "margin": 256.0,
}


def topics_for(model: TopicModel, num_classes: int, num_tags: int, num_words: int) -> int:
    """Never fewer than the model has, nor more than the limits allow."""
    wanted = _TOPICS_PER_CLASS * num_classes
    if isinstance(model.emission, Regions):
        wanted = min(_TOPICS_PER_CLASS_ON_VECTORS * num_classes, _MOST_OBJECTS) if emits_vectors(model.emission) else 0
    elif isinstance(model.emission, Vectors):
        for_classes = min(_TOPICS_PER_CLASS_ON_VECTORS * num_classes, wanted + 2 * _TOPICS_ON_VECTORS)
        wanted = max(for_classes, _TOPICS_ON_VECTORS, min(_TOPICS_PER_TAG * num_tags, num_tags + _TOPICS_ON_VECTORS))
    return max(model.num_topics, min(wanted, MAX_TOPICS, MAX_PARAMETERS // num_words))


def _for_text(model: TopicModel, facts: WordFacts, length: Array, num_classes: int) -> dict[str, Any]:
    shortness = jnp.clip(_WORDS_IN_A_LONG_TEXT / facts.words_per_document(), 1, _MOST_SHORTNESS)
    # A number is high or low, and so like two classes.
    outcomes = num_classes or 2 * (model._responses() == ["targets"])
    for_few_classes = max(_FEW_CLASSES / outcomes, 1) ** 2 if outcomes and not model.features else 1
    tokens_per_entry = facts.documents * length / (model.num_topics * (facts.frequencies > 0).sum())
    for_each, least, most, otherwise = _C_RULES[bool(model.features)]
    return {
        "alpha": _ALPHA * jnp.minimum(for_few_classes * shortness**_ALPHA_POWER, _MOST_SHORTNESS**_ALPHA_POWER),
        "smoothing": _SMOOTHING_SHARE * shortness**_SMOOTHING_POWER * for_few_classes * tokens_per_entry,
        "C": min(max(for_each * num_classes, least), most) if num_classes else otherwise,
        "tau": _TAU,
    }


def classifies_repeats(model: TopicModel, facts: WordFacts, length: Any) -> Any:
    """Whether the model is MMLDA without places, on documents that repeat their words many times."""
    parts = [type(part) for part in (model.prior, model.emission, *model.heads)]
    is_plain = parts == [Dirichlet, Words, MulticlassHinge] and model.places == "none"
    return is_plain and length >= _REPEATS_OF_A_WORD * facts.words_per_document()


def _rules(model: TopicModel, is_text: Any, facts: WordFacts, length: Array, num_classes: int) -> dict[str, Any]:
    """Every open value. τ is in document lengths."""
    rules: dict[str, Any] = _UNSET | {"tau": Hinge.strength}
    if any(getattr(head, "sees_topics", False) for head in model.heads):
        rules["margin"] = _MARGIN_BESIDE_TOPICS
    elif not model.features:
        rules["margin"] = _MARGIN_OF_BOUNDS_ALONE
    if isinstance(model.emission, Vectors):
        return rules | _FOR_VECTORS | (_FOR_NAMED_TOPICS if names_topics(model) else {})
    if emits_vectors(model.emission):
        return rules | _FOR_REGIONS_OF_VECTORS
    if model.places != "none":
        rules |= {"alpha": length / _TOKENS_FOR_EACH_ALPHA} | ({} if model.features else {"C": _C_WITH_PLACES})
    for_repeats = _FOR_REPEATS | {"alpha": jnp.maximum(length / _TOKENS_FOR_EACH_ALPHA_OF_REPEATS, rules["alpha"])}
    has_repeats = classifies_repeats(model, facts, length)
    rules |= {name: jnp.where(has_repeats, value, rules[name]) for name, value in for_repeats.items()}
    for_text = _for_text(model, facts, length, num_classes)
    if getattr(model.prior, "learn_alpha", False):
        # It is only where Newton's method starts.
        del for_text["alpha"]
    return rules | {name: jnp.where(is_text, value, rules[name]) for name, value in for_text.items()}


def resolved(
    model: TopicModel, weighting: Weighting | None, facts: WordFacts, mean_length: Array, num_classes: int
) -> tuple[TopicModel, dict[str, Array]]:
    """The model with every value set, in raw tokens; and the values that the rules chose, NaN where one was given."""
    is_text, unit = (False, 1.0) if weighting is None else (weighting.is_tfidf, weighting.unit)
    is_open, rules = model._open or {}, _rules(model, is_text, facts, mean_length, num_classes)
    chosen: dict[str, Array] = {}

    def fill(part: Any, name: str, unit: Any = 1.0) -> Any:
        if name not in is_open or getattr(part, name, None) is None:
            return part
        is_free = is_open[name] & jnp.isclose(getattr(part, name), _UNSET[name], 1e-6, 0)
        value = jnp.where(is_free, rules[name] / unit, getattr(part, name))
        chosen.setdefault(name, jnp.where(is_free, value, jnp.nan))
        return updated(part, {name: value})

    def head_with_values(head: Any) -> Any:
        is_hinge = isinstance(head, Hinge)
        if head.tau is None:
            lengths = jnp.where(is_hinge & is_open.get("tau", False), rules["tau"], head.strength)
            head = updated(head, {"tau": lengths * mean_length / unit})
            chosen.setdefault("tau", head.tau)
        return fill(fill(head, "C"), "margin") if is_hinge else head

    parts = {
        "prior": fill(fill(fill(model.prior, "alpha"), "variance"), "shrinkage"),
        "emission": fill(fill(model.emission, "smoothing", unit), "concentration"),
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
