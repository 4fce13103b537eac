"""The named models. Each is a composition of parts; `TopicModel` and the parts document the arguments."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks
from mmjax._data.vectors import VectorBlocks
from mmjax._errors import InputError
from mmjax.models._emissions import Regions, Vectors, Words
from mmjax.models._heads.hinges import EpsilonInsensitive, MulticlassHinge, SceneHinge, TagHinge
from mmjax.models._heads.likelihoods import GaussianResponse, SceneLikelihood, SoftmaxResponse
from mmjax.models._parts import field_names, updated
from mmjax.models._priors import Dirichlet, LogisticNormal
from mmjax.models._program import TopicModel

# At this, a region's vectors outweigh its colour, texture, location and shape.
_CONCENTRATION_IN_REGIONS = 40.0
_OBJECTS = 60


class _Variant(TopicModel):
    """Further keywords, such as `alpha`, `smoothing` or `refit`, go to the parts that have them."""

    def replace(self, **values: Any) -> Self:
        """As `TopicModel.replace`. A keyword of `Vectors` brings that emission, as a corpus of vectors does."""
        if type(self.emission) is Words and "emission" not in values and set(values) & field_names(Vectors):
            return self._on_vectors().replace(**values)
        return super().replace(**values)

    def _on_vectors(self) -> Self:
        emission: Any = self.emission
        usual = type(emission)()
        if getattr(emission, "weighting", "auto") in ("tfidf", "length") or (
            not is_traced(emission) and not eqx.tree_equal(jax.tree.leaves(emission), jax.tree.leaves(usual))
        ):
            raise InputError(
                "smoothing, weighting and patch_weight are for words, and these tokens are vectors. Leave them out."
            )
        return updated(self, {"emission": Vectors()})

    def _suited_to(self, blocks: Blocks) -> Self:
        """With the emission that these tokens need, unless it has one of the user's own."""
        emission: Any = self.emission
        if isinstance(blocks, VectorBlocks) and type(emission) in (Words, Regions):
            return self._on_vectors()
        if blocks.holds_vectors() and type(emission) is Regions and emission.concentration is None:
            return self.replace(concentration=_CONCENTRATION_IN_REGIONS)
        return self

    def _compose(self, *parts: Any, **values: Any) -> None:
        self._become(TopicModel(*parts))
        self._become(self.replace(**values))

    def _supervised(self, prior: Any, num_topics: int | None, *others: Any, **values: Any) -> None:
        """Its words are weighted, and what is not given follows the data."""
        model = TopicModel(prior(), Words(weighting="auto"), *others).replace(places="auto")
        is_open = dict.fromkeys(("alpha", "smoothing", "concentration", "C", "tau"), True)
        self._become(updated(model, {"_open": is_open, "_has_open_topics": True}))
        self._become(self.replace(**values, **({} if num_topics is None else {"num_topics": num_topics})))

    def _scene(self, num_topics: int | None, head: Any, **values: Any) -> None:
        model = TopicModel(LogisticNormal(_OBJECTS, per_category=True), Regions(), [head])
        is_open = dict.fromkeys(("variance", "shrinkage", "margin"), True)
        self._become(updated(model, {"_open": is_open, "_has_open_topics": True}))
        self._become(self.replace(**values, **({} if num_topics is None else {"num_topics": num_topics})))

    def _become(self, model: TopicModel) -> None:
        for field in dataclasses.fields(model):
            setattr(self, field.name, getattr(model, field.name))


class LDA(_Variant):
    """Latent Dirichlet allocation."""

    def __init__(self, num_topics: int = 40, **options: Any) -> None:
        self._compose(Dirichlet(num_topics), Words(), (), (), **options)


class CTM(_Variant):
    """The correlated topic model."""

    def __init__(self, num_topics: int = 40, **options: Any) -> None:
        self._compose(LogisticNormal(num_topics), Words(), (), (), **options)


class MMLDA(_Variant):
    """Max-margin LDA for classification (Wang and Mori, section 3.1). The head sees further features."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [MulticlassHinge()], **options)


class MedLDA(_Variant):
    """MMLDA whose head sees the topics alone (Zhu, Ahmed and Xing 2009)."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [MulticlassHinge()], (), **options)


class MMLDATags(_Variant):
    """Max-margin LDA for annotation (Wang and Mori, section 3.2)."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [TagHinge()], **options)


class MMLDAJoint(_Variant):
    """Classification and annotation on the same topics."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [MulticlassHinge(), TagHinge()], **options)


class MedLDARegression(_Variant):
    """MedLDA with the epsilon-insensitive loss on numeric targets."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [EpsilonInsensitive()], **options)


class MMCTM(_Variant):
    """The max-margin correlated topic model."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(LogisticNormal, num_topics, [MulticlassHinge()], **options)


class SLDA(_Variant):
    """Supervised LDA with a softmax response, for classes."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [SoftmaxResponse()], (), **options)


class SLDARegression(_Variant):
    """Supervised LDA with a Gaussian response, for numeric targets."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(Dirichlet, num_topics, [GaussianResponse()], (), **options)


class Scene(_Variant):
    """The upstream scene model of Zhu, Li, Fei-Fei and Xing, learned by max-margin."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._scene(num_topics, SceneHinge(sees_topics=None), **options)

    def _suited_to(self, blocks: Blocks) -> Self:
        """Vectors make the objects' shares worth seeing beside the bounds."""
        model = super()._suited_to(blocks)
        is_open = any(type(head) is SceneHinge and head.sees_topics is None for head in self.heads)
        return model.replace(sees_topics=True) if is_open and blocks.holds_vectors() else model


class SceneMLE(_Variant):
    """The upstream scene model, learned by maximum likelihood. `features=()` drops the global features."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._scene(num_topics, SceneLikelihood(C=100.0), **options)
