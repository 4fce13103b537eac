"""The named models. Each is a composition of parts; `TopicModel` and the parts document the arguments."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx

from mmjax._data.arrays import is_traced
from mmjax._data.views import ONLY, Views
from mmjax._errors import InputError
from mmjax.models._emissions import Emission, Regions, Vectors, Words
from mmjax.models._heads.hinges import EpsilonInsensitive, MulticlassHinge, SceneHinge, TagHinge
from mmjax.models._heads.likelihoods import GaussianResponse, SceneLikelihood, SoftmaxResponse
from mmjax.models._parts import field_names, updated
from mmjax.models._priors import Dirichlet, LogisticNormal, Prior
from mmjax.models._program import TopicModel
from mmjax.models._settings import PLAIN, Settings

# At this, a region's vectors outweigh its colour, texture, location and shape.
_CONCENTRATION_IN_REGIONS = 40.0
# A large margin lowers the weight of the bounds, which predict worse than the topic proportions. Where the bounds
# decide alone, it would leave the decision to the intercepts.
_MARGIN_BESIDE_TOPICS, _MARGIN_OF_BOUNDS_ALONE = 2048.0, 16.0


class _Named(TopicModel):
    """Further keywords, such as `alpha`, `smoothing` or `refit`, go to the parts that have them."""

    def _compose(self, prior: Prior, *others: Any, **values: Any) -> None:
        self._become(TopicModel(prior, self._choices()[0], *others))
        self._become(self.replace(**values))

    def _become(self, model: TopicModel) -> None:
        for field in dataclasses.fields(model):
            setattr(self, field.name, getattr(model, field.name))

    def _choices(self) -> list[Emission]:
        """The emissions from which each view gets the one for its tokens. Until then the model has the first."""
        return [Words(), Vectors()]

    def replace(self, **values: Any) -> Self:
        """As `TopicModel.replace`. A keyword of `Vectors` brings that emission, as a corpus of vectors does."""
        if type(self.emission) is Words and "emission" not in values and set(values) & field_names(Vectors):
            return self._choosing({ONLY: "vectors"}).replace(**values)
        return super().replace(**values)

    def _suited_to(self, views: Views) -> Self:
        """With the emissions that these tokens need, unless it has the user's own."""
        is_open = type(self.emission) in map(type, self._choices())
        if not is_open:
            return self
        model = self._choosing({name: blocks.kind for name, blocks in views.items()})
        # A text's tag is seldom one thing that some of its words show.
        settled = {
            name: updated(own, {"named": not views[name].has_spellings()})
            for name, own in model._emissions.items()
            if getattr(own, "named", False) is None
        }
        return model._with_emissions(model._emissions | settled)

    def _choosing(self, kinds: dict[str, str]) -> Self:
        own: Any = self.emission
        choices = {each._kind: each for each in (*self._choices(), own)}
        if not set(kinds.values()) <= choices.keys():
            return self._with_emissions(dict.fromkeys(kinds, own))
        if own._kind not in kinds.values() and not is_traced(own):
            usual = next(each for each in self._choices() if type(each) is type(own))
            is_weighted = own._weighting in ("tfidf", "length")
            if is_weighted or not eqx.tree_equal(updated(own, {"weighting": usual._weighting}), usual):
                raise InputError(
                    f"The values given are for {own._kind}, and these tokens are {' and '.join(kinds.values())}. Leave "
                    "them out, or give each view's emission in a mapping."
                )
        return self._with_emissions({name: choices[kind] for name, kind in kinds.items()})


class _Supervised(_Named):
    """Its words are weighted, and what is not given comes from the row of defaults for its tokens."""

    def _supervised(self, prior: Any, num_topics: int | None, *others: Any, **values: Any) -> None:
        self._compose(prior(num_topics), *others, **{"places": "auto"} | values)

    def _choices(self) -> list[Emission]:
        return [Words(None, "auto"), Vectors(None, named=None)]

    def _defaults(self, row: Callable[[], Settings]) -> Settings:
        if not self.heads:
            return super()._defaults(row)
        # Heads that are not refitted have learned from settled mixes.
        settings = row()
        return settings if self.refit else settings._replace(inference_steps=settings.settling_steps())


class _Upstream(_Supervised):
    def _scene(self, num_topics: int | None, head: Any, **values: Any) -> None:
        self._compose(LogisticNormal(num_topics, True, None, None), [head], **values)  # type: ignore[arg-type]

    def _choices(self) -> list[Emission]:
        return [Regions(), Vectors()]

    def _choosing(self, kinds: dict[str, str]) -> Self:
        is_open = isinstance(self.emission, Regions) and self.emission.concentration is None
        if is_open and "regions of vectors" in kinds.values():
            return self.replace(concentration=_CONCENTRATION_IN_REGIONS)._choosing(kinds)
        return super()._choosing(kinds)

    def _defaults(self, row: Callable[[], Settings]) -> Settings:
        settings = row()
        given = [getattr(head, "sees_topics", False) for head in self.heads]
        if any(settings.sees_topics if flag is None else flag for flag in given):
            return settings._replace(margin=_MARGIN_BESIDE_TOPICS)
        return settings if self.features else settings._replace(margin=_MARGIN_OF_BOUNDS_ALONE)


def _dirichlet(num_topics: Any) -> Prior:
    return Dirichlet(num_topics, alpha=None)


class LDA(_Named):
    """Latent Dirichlet allocation."""

    def __init__(self, num_topics: int = PLAIN.num_topics, **options: Any) -> None:
        self._compose(Dirichlet(num_topics), (), (), **options)


class CTM(_Named):
    """The correlated topic model."""

    def __init__(self, num_topics: int = PLAIN.num_topics, **options: Any) -> None:
        self._compose(LogisticNormal(num_topics), (), (), **options)


class MMLDA(_Supervised):
    """Max-margin LDA for classification (Wang and Mori, section 3.1). The head sees further features."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [MulticlassHinge(None)], **options)


class MedLDA(_Supervised):
    """MMLDA whose head sees the topics alone (Zhu, Ahmed and Xing 2009)."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [MulticlassHinge(None)], (), **options)


class MMLDATags(_Supervised):
    """Max-margin LDA for annotation (Wang and Mori, section 3.2)."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [TagHinge(None)], **options)


class MMLDAJoint(_Supervised):
    """Classification and annotation on the same topics."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [MulticlassHinge(None), TagHinge(None)], **options)


class MedLDARegression(_Supervised):
    """MedLDA with the epsilon-insensitive loss on numeric targets."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [EpsilonInsensitive(None)], **options)


class MMCTM(_Supervised):
    """The max-margin correlated topic model."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(LogisticNormal, num_topics, [MulticlassHinge(None)], **options)


class SLDA(_Supervised):
    """Supervised LDA with a softmax response, for classes."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [SoftmaxResponse()], (), **options)


class SLDARegression(_Supervised):
    """Supervised LDA with a Gaussian response, for numeric targets."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._supervised(_dirichlet, num_topics, [GaussianResponse()], (), **options)


class Scene(_Upstream):
    """The upstream scene model of Zhu, Li, Fei-Fei and Xing, learned by max-margin."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._scene(num_topics, SceneHinge(margin=None, sees_topics=None), **options)


class SceneMLE(_Upstream):
    """The upstream scene model, learned by maximum likelihood. `features=()` drops the global features."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._scene(num_topics, SceneLikelihood(C=100.0), **options)
