"""An estimator's attributes as a pickle holds them, in this format version and the earlier ones."""

import dataclasses
from typing import Any

import numpy as np

from mmjax import inference
from mmjax._errors import InputError
from mmjax._fitted.stored import described, restored
from mmjax._storage import migrations
from mmjax._training.head_sample import HeadSample, Rows
from mmjax._training.stream import StreamedFit


def stored_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """With descriptions in place of our own objects, and without the sample of training documents."""
    state = dict(attributes)
    stored: dict[str, Any] = {"version": migrations.VERSION}
    if (sample := state.pop("_sample", None)) is not None:
        state["_seen"] = sample.seen, sample.mean_weight
    if state.get("_fitted") is not None:
        stored["fitted"] = described(state.pop("_fitted"))
    if state.get("_stream") is not None:
        stored["stream"] = state.pop("_stream").described()
    if type(state["method"]) is getattr(inference, type(state["method"]).__name__, None):
        method = state.pop("method")
        settings = {field.name: getattr(method, field.name) for field in dataclasses.fields(method)}
        stored["method"] = {"kind": type(method).__name__, "arguments": settings}
    return state | {"stored": stored}


def restored_state(state: dict[str, Any], response: str | None) -> dict[str, Any]:
    """A pickle of version 1 has the objects themselves, which have migrated by now."""
    state = dict(state)
    stored = state.pop("stored", {"version": 1})
    if stored["version"] == 1:
        state |= {"weighting": "none"} | ({"calibrate": False} if response == "labels" else {})
        stored |= {"stream": state["_stream"]} if state.get("_stream") is not None else {}
        if "_sample" in state:
            X, y, keys = state["_sample"]
            state["_sample"] = X, y, np.ones(len(y)), keys
    if stored["version"] <= 3 and response is None and state.get("weighting") is None:
        # LDA then took counts as they are, and `partial_fit` must go on in the same tokens.
        state["weighting"] = "none"
    if state.get("_sample") is not None:
        # Pickles up to version 3 may have their sample. It serves this process, and is never pickled again.
        *rows, keys = state["_sample"]
        state["_sample"] = HeadSample(Rows(*rows), keys, np.zeros(len(keys), bool), len(keys))
    if stored["version"] > migrations.VERSION:
        raise InputError(f"This estimator was pickled in format version {stored['version']}. Upgrade mmjax.")
    if "fitted" in stored:
        state["_fitted"] = restored(migrations.migrated(stored["fitted"], stored["version"]))
        if callable(state.get("encoder")):
            state["_fitted"] = state["_fitted"]._with_weights(None, state["encoder"])
    if "stream" in stored:
        state["_stream"] = StreamedFit.restored(migrations.migrated_stream(stored["stream"], stored["version"]))
    if "method" in stored:
        state["method"] = getattr(inference, stored["method"]["kind"])(**stored["method"]["arguments"])
    return state
