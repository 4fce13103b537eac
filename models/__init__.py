"""What is assumed: priors, emissions and heads as pieces of NumPyro programs, and their named compositions."""

from mmjax.models._emissions import Emission, Regions, Vectors, Words
from mmjax.models._heads.documents import Documents
from mmjax.models._heads.hinges import EpsilonInsensitive, MulticlassHinge, SceneHinge, TagHinge
from mmjax.models._heads.interface import Head, Penalty
from mmjax.models._heads.likelihoods import GaussianResponse, SceneLikelihood, SoftmaxResponse
from mmjax.models._priors import CovariateNormal, Dirichlet, LogisticNormal, Prior
from mmjax.models._program import TopicModel
from mmjax.models._variants import (
    CTM,
    LDA,
    MMCTM,
    MMLDA,
    SLDA,
    STM,
    MedLDA,
    MedLDARegression,
    MMLDAJoint,
    MMLDATags,
    Scene,
    SceneMLE,
    SLDARegression,
)

__all__ = [
    "CTM",
    "LDA",
    "MMCTM",
    "MMLDA",
    "SLDA",
    "STM",
    "CovariateNormal",
    "Dirichlet",
    "Documents",
    "Emission",
    "EpsilonInsensitive",
    "GaussianResponse",
    "Head",
    "LogisticNormal",
    "MMLDAJoint",
    "MMLDATags",
    "MedLDA",
    "MedLDARegression",
    "MulticlassHinge",
    "Penalty",
    "Prior",
    "Regions",
    "SLDARegression",
    "Scene",
    "SceneHinge",
    "SceneLikelihood",
    "SceneMLE",
    "SoftmaxResponse",
    "TagHinge",
    "TopicModel",
    "Vectors",
    "Words",
]
