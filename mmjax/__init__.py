"""Max-margin topic models for classifying and annotating images, and any bag of words, on JAX."""

from typing import TYPE_CHECKING, Any

from mmjax import _old_pickles
from mmjax._collector import imported

if TYPE_CHECKING:
    from mmjax._cores import use_cpu_cores
    from mmjax._data.corpus import Corpus
    from mmjax._errors import InputError, MmjaxWarning
    from mmjax._findings.effects import Effects
    from mmjax._findings.shares import Shares
    from mmjax._fitted.explain import Explanation
    from mmjax._fitted.fitted import Fitted, load
    from mmjax._io.read import read, stream
    from mmjax._progress import progress
    from mmjax._training.audit import Audit, audit
    from mmjax._training.fit import fit, learn_objects
    from mmjax._training.programs import programs
    from mmjax._training.stream_sources import fit_stream
    from mmjax._training.sweep import Sweep, sweep
    from mmjax._training.trainer import Trainer
    from mmjax.inference import Status
    from mmjax.models import (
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
        TopicModel,
    )

__version__ = "0.1.0"
__all__ = [
    "CTM",
    "LDA",
    "MMCTM",
    "MMLDA",
    "SLDA",
    "STM",
    "Audit",
    "Corpus",
    "Effects",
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
    "Shares",
    "Status",
    "Sweep",
    "TopicModel",
    "Trainer",
    "audit",
    "fit",
    "fit_stream",
    "learn_objects",
    "load",
    "programs",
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
    "_findings.effects": ("Effects",),
    "_findings.shares": ("Shares",),
    "_fitted.explain": ("Explanation",),
    "_fitted.fitted": ("Fitted", "load"),
    "_io.read": ("read", "stream"),
    "_progress": ("progress",),
    "_training.audit": ("Audit", "audit"),
    "_training.fit": ("fit", "learn_objects"),
    "_training.programs": ("programs",),
    "_training.stream_sources": ("fit_stream",),
    "_training.sweep": ("Sweep", "sweep"),
    "_training.trainer": ("Trainer",),
    "inference": ("Status",),
}
_SUBMODULES = ("estimators", "inference", "metrics", "models", "plots")
_old_pickles.install()


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return imported(f"mmjax.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'mmjax' has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), "models")
    return getattr(imported(f"mmjax.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
