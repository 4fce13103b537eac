"""The arrays of several corpora of the same documents, as one with a view for each."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mmjax._data.arrays import is_traced
from mmjax._data.data import Data
from mmjax._data.views import Views
from mmjax._errors import InputError


def _merged(parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """What several have must agree."""
    merged: dict[str, Any] = {}
    for name, values in (item for part in parts for item in part.items() if item[1] is not None):
        first = merged.setdefault(name, values)
        if not is_traced((first, values)) and not np.array_equal(first, values, equal_nan=True):
            raise InputError(f"The views have different {name}. Check their order, or give those to one view only.")
    return merged


def joined_data(parts: Mapping[str, Data]) -> Data:
    own = list(parts.values())
    if sum(part.blocks.has_objects() for part in own) > 1:
        raise InputError("Several views have objects. Give those to one view only.")
    digests = [part.digests for part in own]
    return Data(
        Views.aligned({name: part.blocks for name, part in parts.items()}),
        _merged(part.features for part in own),
        _merged(part.responses for part in own),
        **_merged({"covariates": part.covariates, "weights": part.weights} for part in own),
        num_classes=max(part.num_classes for part in own),
        # A sum of digests is one too, whatever the order of the views.
        digests=None if any(each is None for each in digests) else functools.reduce(lambda a, b: a + b, digests),  # type: ignore[operator]
    )
