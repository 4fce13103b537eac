"""The named models. Each is only a composition of parts; `TopicModel` and the parts document the arguments."""

from typing import Any

from mmjax.models._emissions import Regions, Vectors
from mmjax.models._heads.hinges import EpsilonInsensitive, MulticlassHinge, SceneHinge, TagHinge
from mmjax.models._heads.interface import Head
from mmjax.models._heads.likelihoods import GaussianResponse, SceneLikelihood, SoftmaxResponse
from mmjax.models._parts import updated
from mmjax.models._priors import CovariateNormal, Dirichlet, LogisticNormal
from mmjax.models._program import TopicModel


class _Named(TopicModel):
    """Further keywords, such as `alpha`, `smoothing` or `refit`, go to the parts that have them."""

    def _compose(self, composition: TopicModel, options: dict[str, Any]) -> None:
        vars(self).update(vars(composition))
        vars(self).update(vars(self.replace(**options)))


def _scene_model(num_topics: int | None, head: Head) -> TopicModel:
    model = TopicModel(LogisticNormal(num_topics, per_category=True), Regions(), [head])
    return updated(model, {"_spare_emissions": (Vectors(),)})


class LDA(_Named):
    """Latent Dirichlet allocation."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics)), options)


class CTM(_Named):
    """The correlated topic model."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(LogisticNormal(num_topics)), options)


class STM(_Named):
    """The structural topic model: a correlated one whose topics' prevalence follows the corpus's covariates."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(CovariateNormal(num_topics)), options)


class MMLDA(_Named):
    """Max-margin LDA for classification (Wang and Mori, section 3.1). The head sees further features."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[MulticlassHinge()]), options)


class MedLDA(_Named):
    """MMLDA whose head sees the topics alone (Zhu, Ahmed and Xing 2009)."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[MulticlassHinge()], features=()), options)


class MMLDATags(_Named):
    """Max-margin LDA for annotation (Wang and Mori, section 3.2)."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[TagHinge()]), options)


class MMLDAJoint(_Named):
    """Classification and annotation on the same topics."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[MulticlassHinge(), TagHinge()]), options)


class MedLDARegression(_Named):
    """MedLDA with the epsilon-insensitive loss on numeric targets."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[EpsilonInsensitive()]), options)


class MMCTM(_Named):
    """The max-margin correlated topic model."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(LogisticNormal(num_topics), heads=[MulticlassHinge()]), options)


class SLDA(_Named):
    """Supervised LDA with a softmax response, for classes."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[SoftmaxResponse()], features=()), options)


class SLDARegression(_Named):
    """Supervised LDA with a Gaussian response, for numeric targets."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(TopicModel(Dirichlet(num_topics), heads=[GaussianResponse()], features=()), options)


class Scene(_Named):
    """The upstream scene model of Zhu, Li, Fei-Fei and Xing, learned by max-margin."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(_scene_model(num_topics, SceneHinge()), options)


class SceneMLE(_Named):
    """The upstream scene model, learned by maximum likelihood. `features=()` drops the global features."""

    def __init__(self, num_topics: int | None = None, **options: Any) -> None:
        self._compose(_scene_model(num_topics, SceneLikelihood()), options)
