"""A fitted model as the description that model files and pickles hold, and back."""

from typing import Any

import numpy as np

import mmjax
from mmjax._data.columns import Columns
from mmjax._data.encoder import Encoder
from mmjax._data.origin import Coding
from mmjax._errors import InputError
from mmjax._fitted.annotation import Annotator
from mmjax._fitted.baseline import Baseline
from mmjax._fitted.segmentation import Segmenter
from mmjax._storage import schema
from mmjax.models import TopicModel

_ANNOTATORS: dict[str, Any] = {"regions": Annotator.restore, "patches": Segmenter}


def described(fitted: "mmjax.Fitted") -> schema.Description:
    if np.ndim(fitted._result.status):
        raise InputError("This holds a batch of models. Pick one with jax.tree.map(lambda x: x[i], fitted).")
    return schema.describe(fitted._result) | {
        "classes": fitted.classes,
        "tag_names": fitted.tag_names,
        "codings": {
            name: {"vocabulary": words, "encoder": encoder and encoder.described()}
            for name, (words, encoder) in fitted._codings
        },
        "topic_names": fitted.topic_names,
        "class_names": fitted.class_names,
        "columns": fitted._columns.arguments(),
        "annotator": fitted._annotator
        and {"kind": fitted._annotator.stored_as, "arguments": fitted._annotator.arguments()},
        "baseline": fitted._baseline and fitted._baseline.arguments(),
    }


def restored(stored: schema.Description, model: TopicModel | None = None) -> "mmjax.Fitted":
    codings = tuple(
        (name, Coding(own["vocabulary"], own["encoder"] and Encoder.restored(**own["encoder"])))
        for name, own in stored["codings"].items()
    )
    annotator = stored["annotator"] and _ANNOTATORS[stored["annotator"]["kind"]](**stored["annotator"]["arguments"])
    return mmjax.Fitted(
        schema.restore(stored, model),
        stored["classes"],
        stored["tag_names"],
        codings,
        annotator,
        stored["topic_names"],
        stored["class_names"],
        Columns(**stored["columns"]),
        Baseline(**stored["baseline"]) if stored["baseline"] else None,
        stored.get("trained_on"),
    )
