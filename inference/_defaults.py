"""The defaults: a row of settings for each kind of token. docs/models.md has the same table."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import ArrayLike

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.views import main_view, site_name
from mmjax._loops import select
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.models import Dirichlet, Head, TopicModel
from mmjax.models._heads.hinges import Hinge
from mmjax.models._parts import field_names, overrides, updated
from mmjax.models._weighting import WordTotals

Row = TypeVar("Row")
Part = TypeVar("Part", bound=eqx.Module)


class Settings(NamedTuple):
    """A value for every field of a part or a method that can be left open. Under `jit` any number may be traced.

    Attributes:
        tau: In mean document lengths.
        C_factors: An open C is multiplied, for the final solve, by the one that does best on held-out documents.
        topic_scale: The scale of z̄ beside a head's further features. None leaves it to the corpus's size.
        continues_guides: Whether an iteration starts from the last guides. Restarting them lets a document leave its
            first topics, which it would otherwise keep unless it repeats its words often.
        novelty_weights: The weights of a document's coverage, bound and margin in its novelty.
    """

    alpha: ArrayLike = 0.5
    variance: ArrayLike = 1.5
    shrinkage: ArrayLike = 40.0
    ridge: ArrayLike = 5.0
    smoothing: ArrayLike = 0.05
    patch_weight: ArrayLike = 0.5
    concentration: ArrayLike = 10.0
    C: ArrayLike = 1.0
    tau: ArrayLike = 2.0
    margin: ArrayLike = 256.0
    sees_topics: bool = False
    C_factors: tuple[float, ...] = (1.0,)
    iterations: ArrayLike = 30
    tolerance: ArrayLike = 1e-3
    inference_steps: ArrayLike = 30
    transform_steps: ArrayLike = 30
    gap: ArrayLike = 1e-3
    final_dual_steps: ArrayLike = 2000
    inner_steps: ArrayLike = 8
    dual_steps: ArrayLike = 15
    damping: ArrayLike = 0.1
    gradient_steps: ArrayLike = 5
    learning_rate: ArrayLike = 0.05
    warm_up: ArrayLike = 10
    dropout: ArrayLike = 0.0
    topic_scale: float | None = 0.8
    continues_guides: ArrayLike = False
    novelty_weights: tuple[float, float, float] = (1.0, 1.0, 1.0)

    def with_inference_steps(self, steps: int) -> Self:
        """The same number for the heads and for `transform`."""
        return self._replace(inference_steps=steps, transform_steps=steps)

    def for_open(self, part: eqx.Module) -> dict[str, ArrayLike]:
        """The values of the fields that a part or a method has left at None."""
        names = field_names(part) - set(getattr(part, "_none_is_a_value", ()))
        return {name: value for name, value in self._asdict().items() if name in names and getattr(part, name) is None}


class View(NamedTuple):
    """What one view's row may depend on."""

    name: str
    blocks: Blocks
    totals: WordTotals
    preparation: ViewPreparation


def either(condition: ArrayLike, one: Row, other: Row) -> Row:
    """Chooses between two rows, value by value if the condition is traced."""
    return select(condition, one, other) if is_traced(condition) else one if condition else other


def filled(
    model: TopicModel, row: Settings, rows: Mapping[str, Settings] | None = None, length: ArrayLike = 1.0
) -> tuple[TopicModel, dict[str, ArrayLike]]:
    """The model with its open numbers set, and those by name.

    `rows` are for the emissions, by view. `length` is a document's mean number of raw tokens.
    """
    chosen: dict[str, ArrayLike] = {}

    def fill(part: Part, settings: Settings, view: str = "") -> Part:
        values = settings.for_open(part)
        for name, value in values.items():
            chosen.setdefault(site_name(view, name), value)
        return updated(part, values)

    def for_head(head: Head) -> Settings:
        # The row's τ was chosen for hinges, and another loss has another scale.
        takes_row = isinstance(head, Hinge) and not overrides(head, "strength")
        return row._replace(tau=length * (row.tau if takes_row else head.strength))

    prior, heads = fill(model.prior, row), tuple(fill(head, for_head(head)) for head in model.heads)
    emissions = {name: fill(own, (rows or {}).get(name, row), name) for name, own in model._emissions.items()}
    return model._with_emissions(emissions, prior=prior, heads=heads), chosen


def general_row(model: TopicModel) -> Settings:
    """For any tokens and any method. A model that predicts nothing is judged by perplexity, which settles slowly."""
    return Settings() if model._responses() else Settings(iterations=100)


# Words.
_FEWEST_TOPICS = 40
# A strong tilt converges in a few iterations. Heads are most accurate after one step of inference, in which each word
# is assigned by its own likelihood. Further steps make the mix sparser, which suits a reader.
_SPARSE = Settings(alpha=2.0, tau=150.0, iterations=3, inner_steps=1, dual_steps=10, damping=0.3, gap=0.1)._replace(
    inference_steps=1, transform_steps=4, C_factors=(0.5, 4.0)
)
# The start has found the themes. Further iterations hardly lower the perplexity, and blur the lists of words.
_SPARSE_WITHOUT_LABELS = Settings(iterations=3)
_DENSE = Settings(gap=0.01, C_factors=_SPARSE.C_factors)
# All pseudo-counts together, as a share of the weighted tokens.
_SPARSE_SMOOTHING = 0.6
# As a share of a document's tokens, which in dense data mostly repeat each other.
_DENSE_ALPHA = 0.004
_REPEATS_TO_CONTINUE_GUIDES = 4
_NOVELTY_OF_WORDS = 1.0, 0.15, 1.0


def _topics_for_words(num_classes: int, num_tags: int) -> int:
    return max(_FEWEST_TOPICS, 2 * num_classes) + num_tags


def _has_fixed_prior(model: TopicModel) -> bool:
    """A prior that is learned takes many iterations, in which strong smoothing would starve topics."""
    prior = model.prior
    return isinstance(prior, Dirichlet) and not prior.learn_alpha and not overrides(prior, "model")


def _row_for_words(model: TopicModel, view: View) -> Settings:
    totals, preparation, row = view.totals, view.preparation, general_row(model)
    tokens = totals.documents * preparation.length
    tokens_per_entry = tokens / (model.num_topics * (totals.frequencies > 0).sum())
    if model._responses():
        sparse = _SPARSE._replace(smoothing=_SPARSE_SMOOTHING * tokens_per_entry)
        row = either(preparation.is_tfidf, sparse, _DENSE._replace(alpha=_DENSE_ALPHA * preparation.length))
    elif _has_fixed_prior(model):
        row = either(
            preparation.is_tfidf, _SPARSE_WITHOUT_LABELS._replace(smoothing=_SPARSE_SMOOTHING * tokens_per_entry), row
        )
    continues = (tokens >= _REPEATS_TO_CONTINUE_GUIDES * totals.frequencies.sum()) & (preparation.is_tfidf == 0)
    return row._replace(topic_scale=None, continues_guides=continues, novelty_weights=_NOVELTY_OF_WORDS)


# Vectors. One says so much about its topic that the prior can be flat, and a few steps converge.
_PATCHES = (
    Settings(alpha=5.0, C=3.0, tau=20.0, concentration=7.0, sees_topics=True)
    ._replace(iterations=8, inner_steps=2, damping=0.3)
    .with_inference_steps(3)
)
# A strong tilt would move a tag's topic from the object to its context, and soft topics would blur its outline.
_TIED_TO_TAGS = _PATCHES._replace(tau=0.5, concentration=10.0)
# As on sparse words, heads are most accurate after one step. A small α then gathers a short text into a few topics.
_WORD_VECTORS = _PATCHES._replace(alpha=0.3, C=1.0, tau=50.0, concentration=10.0, gap=0.02)._replace(
    inference_steps=1, transform_steps=10, C_factors=(0.5, 4.0)
)
# Patches fall into many more kinds than texts have themes. A tag gets several topics, beside the background's.
_VECTOR_TOPICS, _TOPICS_PER_CLASS, _TOPICS_PER_TAG, _BACKGROUND_TOPICS = 100, 8, 4, 60


def _topics_for_vectors(num_classes: int, num_tags: int) -> int:
    for_classes = min(_TOPICS_PER_CLASS * num_classes, 2 * (num_classes + _VECTOR_TOPICS))
    for_tags = min(_TOPICS_PER_TAG * num_tags, num_tags + _VECTOR_TOPICS) + _BACKGROUND_TOPICS
    return max(for_classes, for_tags, _VECTOR_TOPICS)


def _row_for_vectors(model: TopicModel, view: View) -> Settings:
    if not model._responses():
        return general_row(model)
    return (
        _TIED_TO_TAGS
        if view.name in model._tied_views()
        else _WORD_VECTORS
        if view.blocks.has_spellings()
        else _PATCHES
    )


# Regions. One has many patches, so a few steps converge.
_REGIONS = Settings(iterations=12, inner_steps=3, dual_steps=5).with_inference_steps(10)
# With vectors a category's pictures have similar mixes, and a few pictures say little about Σ.
_REGIONS_OF_VECTORS = _REGIONS._replace(
    variance=0.2, shrinkage=200.0, sees_topics=True, iterations=6, inner_steps=2
).with_inference_steps(6)
_REGION_SMOOTHING = 0.1
# Each category has a covariance over the topics, whose cost grows with their square.
_REGION_TOPICS, _MOST_REGION_TOPICS = 60, 160


def _topics_for_regions_of_vectors(num_classes: int, num_tags: int) -> int:
    return int(np.clip(_TOPICS_PER_CLASS * num_classes, _REGION_TOPICS, _MOST_REGION_TOPICS))


def _row_for_regions(model: TopicModel, view: View, row: Settings = _REGIONS_OF_VECTORS) -> Settings:
    return (row if model._responses() else general_row(model))._replace(
        smoothing=_REGION_SMOOTHING, continues_guides=True
    )


def _row_for_regions_of_codewords(model: TopicModel, view: View) -> Settings:
    return _row_for_regions(model, view, _REGIONS)._replace(topic_scale=None)


class Defaults(NamedTuple):
    """Of one kind of token. `searched` has the values that `--tune` tries in place of those of τ and the prior."""

    num_topics: Callable[[int, int], int]
    row: Callable[[TopicModel, View], Settings]
    searched: dict[str, list[float]]


# By `Blocks.kind`. Among several views, the one whose kind stands last gives the defaults of the whole model.
DEFAULTS = {
    "words": Defaults(_topics_for_words, _row_for_words, {}),
    "vectors": Defaults(_topics_for_vectors, _row_for_vectors, {"concentration": [7.0, 10.0, 15.0]}),
    "regions": Defaults(lambda *_: _REGION_TOPICS, _row_for_regions_of_codewords, {"patch_weight": [0.2, 0.5]}),
    "regions of vectors": Defaults(_topics_for_regions_of_vectors, _row_for_regions, {"patch_weight": [0.2, 0.5]}),
}
# A large margin lowers the weight of the bounds, which predict worse than the topic proportions do. Where the bounds
# decide alone, it would leave the decision to the intercepts.
_MARGIN_BESIDE_TOPICS, _MARGIN_OF_BOUNDS_ALONE = 2048.0, 16.0


def leading_view(model: TopicModel) -> str:
    """The name of the view whose defaults hold for the prior, the heads and the method."""
    emissions = model._emissions
    return max([main_view(emissions), *emissions], key=lambda name: list(DEFAULTS).index(emissions[name]._kind))


def default_topics(model: TopicModel, num_classes: int, num_tags: int) -> int:
    if not model._responses():
        return _FEWEST_TOPICS
    return DEFAULTS[model._emissions[leading_view(model)]._kind].num_topics(num_classes, num_tags)


def row_for(model: TopicModel, view: View) -> Settings:
    """It depends on the model's parts and the data, never on the model's name. The smoothing is in raw tokens."""
    row = DEFAULTS[view.blocks.kind].row(model, view)
    asked = [getattr(head, "sees_topics", False) for head in model.heads]
    if any(row.sees_topics if flag is None else flag for flag in asked):
        row = row._replace(margin=_MARGIN_BESIDE_TOPICS)
    elif not model.features:
        row = row._replace(margin=_MARGIN_OF_BOUNDS_ALONE)
    if not model.refit:
        # Such heads keep the weights that they learned on converged mixes, so they must see those later too.
        row = row._replace(inference_steps=row.transform_steps)
    return row._replace(smoothing=row.smoothing / view.preparation.unit)
