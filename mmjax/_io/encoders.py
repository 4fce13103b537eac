"""Encoders as a model file keeps them: a kind, and the arguments that make one again."""

import dataclasses
from typing import Any

from mmjax._data.collection import Encoder
from mmjax._data.texts import LineEncoder, TextEncoder
from mmjax._io.vision.encoder import ImageEncoder
from mmjax._io.vision.region_features import Quantiser

_KINDS: dict[str, Any] = {"texts": TextEncoder, "lines": LineEncoder, "images": ImageEncoder}


def describe_encoder(encoder: Any) -> dict[str, Any]:
    arguments = {field.name: getattr(encoder, field.name) for field in dataclasses.fields(encoder)}
    if arguments.get("quantiser"):
        arguments["quantiser"] = arguments["quantiser"].centres
    return {"kind": next(name for name, kind in _KINDS.items() if kind is type(encoder)), "arguments": arguments}


def restore_encoder(kind: str, arguments: dict[str, Any]) -> Encoder:
    if arguments.get("quantiser"):
        arguments = arguments | {"quantiser": Quantiser(arguments["quantiser"])}
    return _KINDS[kind](**arguments)
