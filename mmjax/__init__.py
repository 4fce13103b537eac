"""Max-margin topic models for classifying and annotating images, and any bag of words, on JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmjax._cores import use_cpu_cores
    from mmjax._data.corpus import Corpus
    from mmjax._errors import InputError, MmjaxWarning
    from mmjax._explain import Explanation
    from mmjax._fit import fit
    from mmjax._fitted import Fitted
    from mmjax._progress import progress
    from mmjax._read import read, stream
    from mmjax._storage.model_file import load
    from mmjax._streaming import fit_stream
    from mmjax._sweep import Sweep, sweep
    from mmjax.inference import Status
    from mmjax.models import (
        CTM,
        LDA,
        MMCTM,
        MMLDA,
        SLDA,
        MedLDA,
        MedLDARegression,
        MMLDAJoint,
        MMLDATags,
        Scene,
        SceneMLE,
        SLDARegression,
        TopicModel,
    )

__version__ = "0.1.0"
__all__ = [
    "CTM",
    "LDA",
    "MMCTM",
    "MMLDA",
    "SLDA",
    "Corpus",
    "Explanation",
    "Fitted",
    "InputError",
    "MMLDAJoint",
    "MMLDATags",
    "MedLDA",
    "MedLDARegression",
    "MmjaxWarning",
    "SLDARegression",
    "Scene",
    "SceneMLE",
    "Status",
    "Sweep",
    "TopicModel",
    "fit",
    "fit_stream",
    "load",
    "progress",
    "read",
    "stream",
    "sweep",
    "use_cpu_cores",
]

# Names are imported on first use, so that `mmjax --help` does not wait for JAX. Those not listed are models.
_HOMES = {
    "_cores": ("use_cpu_cores",),
    "_data.corpus": ("Corpus",),
    "_errors": ("InputError", "MmjaxWarning"),
    "_explain": ("Explanation",),
    "_fit": ("fit",),
    "_fitted": ("Fitted",),
    "_progress": ("progress",),
    "_read": ("read", "stream"),
    "_storage.model_file": ("load",),
    "_streaming": ("fit_stream",),
    "_sweep": ("Sweep", "sweep"),
    "inference": ("Status",),
}
_SUBMODULES = ("estimators", "inference", "metrics", "models", "plots")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"mmjax.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'mmjax' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), "models")
    return getattr(importlib.import_module(f"mmjax.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
