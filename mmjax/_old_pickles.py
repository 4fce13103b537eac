"""Lets `pickle` find the classes that pickles of format version 1 name in modules that have moved."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

_MOVED = {
    "mmjax.models._documents": "mmjax.models._heads.documents",
    "mmjax.models._head": "mmjax.models._heads.interface",
    "mmjax.models._hinges": "mmjax.models._heads.hinges",
    "mmjax.models._likelihoods": "mmjax.models._heads.likelihoods",
    "mmjax.inference._coordinate": "mmjax.inference._methods.coordinate",
    "mmjax.inference._collapsed": "mmjax.inference._methods.collapsed",
    "mmjax.inference._end_to_end": "mmjax.inference._methods.end_to_end",
    "mmjax.inference._svi": "mmjax.inference._methods.svi",
    "mmjax._streaming": "mmjax._training.stream",
    "mmjax._texts": "mmjax._data.texts",
    "mmjax._annotation": "mmjax._fitted.annotation",
    "mmjax._vision": "mmjax._io.vision",
    "mmjax._vision.encoder": "mmjax._io.vision.encoder",
    "mmjax._vision.region_features": "mmjax._io.vision.region_features",
}


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True) if fullname in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        moved = vars(importlib.import_module(_MOVED[module.__name__]))
        vars(module).update({name: value for name, value in moved.items() if isinstance(value, type)})


def install() -> None:
    sys.meta_path.append(_Finder())
