"""Brings the descriptions of earlier format versions to the present one."""

from typing import Any

import jax
import numpy as np

from mmjax import models
from mmjax._data.views import ONLY
from mmjax._storage.schema import Description
from mmjax.models._heads.interface import is_own
from mmjax.models._parts import is_ours

VERSION = 4
_ENCODERS = {"TextEncoder": "texts", "LineEncoder": "lines", "ImageEncoder": "images"}


def _fields(record: Any) -> Any:
    return record and {name: value for name, value in record.items() if name != "record"}


def _part(record: Description) -> Description:
    if "custom" in record:
        return {"own": record["custom"], "leaves": record["leaves"]}
    return {"kind": record["record"], "arguments": _fields(record)}


def _model(model: Description) -> Description:
    parts = {
        "prior": _part(model["prior"]),
        "emission": _part(model["emission"]),
        "heads": tuple(map(_part, model["heads"])),
    }
    return {
        "kind": model["record"],
        **parts,
        "features": model["features"],
        "refit": model["refit"],
        "places": "none",
        "calibrate": True,
        "open": None,
        "open_topics": False,
    }


def _from_version_1(fitted: Description) -> Description:
    """Version 1 is a tree of records under the names that the classes and their fields then had."""
    result, encoder, annotator = fitted["result"], fitted["encoder"], _fields(fitted["annotator"])
    preparation, model = result["preparation"], result["model"]
    if encoder:
        quantiser = {"quantiser": encoder["quantiser"]["centres"]} if encoder.get("quantiser") else {}
        tokeniser = {"tokeniser": "scikit-learn"} if "vocabulary" in encoder else {}
        encoder = {"kind": _ENCODERS[encoder["record"]], "arguments": _fields(encoder) | quantiser | tokeniser}
    if annotator:
        annotator = {"kind": "regions", "arguments": _fields(annotator.pop("references")) | annotator}
    # Any prior of the user's own was inferred by gradient ascent, and any emission as ours are.
    mix = {"Dirichlet": "dirichlet", "LogisticNormal": "normal"}.get(model["prior"]["record"], "other")
    has_regions = model["emission"]["record"] == "Regions" or len(result["segments"]) > 1
    return {
        "model": _model(model),
        "sizes": {
            "vocabularies": result["segments"],
            "classes": result["num_classes"],
            "tags": result["num_tags"],
            "covariates": 0,
        },
        "params": result["params"],
        "head_params": result["heads"],
        "sites": None,
        "weighting": None,
        "centre": None,
        "real_topics": None,
        "chosen": {},
        "probabilities": {"sharpness": None, "tag_cut": None},
        "columns": {},
        "topic_names": (),
        "class_names": (),
        "inference": {
            "steps": result["inference_steps"],
            "mix": mix,
            "tokens": "regions" if has_regions else "words",
            "own_marginal": False,
        },
        "words": {
            "known": preparation["known_words"],
            "idf": preparation["idf"],
            "mean_length": preparation["mean_length"],
        },
        "scalings": {
            "topics": _fields(result["topic_scaling"]),
            "features": {name: _fields(scaling) for name, scaling in preparation["features"].items()},
            "targets": _fields(preparation["targets"]),
            "places": None,
            "tag_scores": _fields(result["tag_calibration"]),
        },
        "history": _fields(result["history"]),
        "iterations": result["iterations"],
        "status": result["status"],
        **{name: fitted[name] for name in ("classes", "tag_names", "vocabulary")},
        "encoder": encoder,
        "annotator": annotator,
    }


def as_records(node: Any) -> Any:
    """Objects from a pickle of version 1, as a file of that version has them. They keep the fields of their time."""
    if isinstance(node, tuple | list):
        return tuple(map(as_records, node))
    if isinstance(node, dict):
        return {key: as_records(value) for key, value in node.items()}
    if isinstance(node, models.Prior | models.Emission | models.Head) and is_own(node):
        return {"custom": type(node).__name__, "leaves": jax.tree.leaves(node), "record": None}
    kind = next(filter(is_ours, type(node).__mro__), None)
    if kind is None:
        return node
    return {name.lstrip("_"): as_records(value) for name, value in vars(node).items()} | {"record": kind.__name__}


def _model_from_version_2(model: Description) -> Description:
    """It had one emission, and flags for the values that were not given."""
    names = [name for name, flag in (model["open"] or {}).items() if flag] + ["num_topics"] * model["open_topics"]

    def opened(part: Description) -> Description:
        arguments = part.get("arguments", {})
        return part | ({"arguments": arguments | dict.fromkeys(arguments.keys() & names)} if arguments else {})

    parts = {"prior": opened(model["prior"]), "heads": tuple(map(opened, model["heads"]))}
    return model | parts | {"emissions": {ONLY: opened(model["emission"])}, "seed_words": (), "latent_labels": True}


def _topics_per_tag(stored: Description) -> int:
    return max(sum(name is not None for name in stored["topic_names"]) // len(stored["tag_names"]), 1)


def _segmenter_from_version_2(stored: Description) -> Description:
    """It did not see the tokens' vectors, and resized bilinearly."""
    arguments = stored["annotator"]["arguments"]
    weights, (width,) = arguments["weights"], stored["sizes"]["vocabularies"]
    weights = np.insert(weights, [len(weights) - 1] * width, 0, 0)
    has_masks = sum(name is not None for name in stored["topic_names"]) > len(stored["tag_names"])
    return arguments | {"weights": weights, "has_masks": has_masks, "follows_edges": False}


def _from_version_2(stored: Description) -> Description:
    """It had one view, did not know its training documents, and read every point as a decimal point."""
    inference, probabilities, annotator = stored["inference"], dict(stored["probabilities"]), stored["annotator"]
    view = {
        "vocabularies": stored["sizes"]["vocabularies"],
        "likelihood": inference["tokens"] if inference["tokens"] in ("table", "density") else "closed",
        "own_marginal": inference["own_marginal"],
        **{name: stored["words"][name] for name in ("known", "mean_length")},
        **{name: stored[name] for name in ("weighting", "centre", "real_topics")},
    }
    model = _model_from_version_2(stored["model"])
    if annotator and annotator["kind"] == "patches":
        annotator = annotator | {"arguments": _segmenter_from_version_2(stored)}
    if model["emissions"][ONLY].get("kind") == "Vectors" and stored["tag_names"]:
        model["emissions"][ONLY]["arguments"] |= {"topics_per_tag": _topics_per_tag(stored)}
    return {
        "baseline": None,
        **stored,
        "model": model,
        "views": {ONLY: view},
        "inference": inference | {"transform_steps": inference["steps"]},
        "codings": {ONLY: {name: stored[name] for name in ("vocabulary", "encoder")}},
        "idf": stored["words"]["idf"],
        "chosen": {name: value for name, value in stored["chosen"].items() if value == value},
        "probabilities": {"inverse_temperature": probabilities.pop("sharpness"), **probabilities},
        "annotator": annotator,
        "trained_on": None,
        "novelty": None,
        "uncovered": None,
        "columns": stored["columns"] | {"decimal": "."},
    }


def _from_version_3(stored: Description) -> Description:
    """It kept its training documents' digests, which stay. Its readers and its text encoder work as they did."""

    def coding(own: Description) -> Description:
        encoder = own["encoder"]
        if not encoder or encoder["kind"] != "text vectors":
            return own
        return own | {"encoder": encoder | {"arguments": encoder["arguments"] | {"counts_pieces": True}}}

    codings = {name: coding(own) for name, own in stored["codings"].items()}
    novelty = stored["novelty"] and stored["novelty"] | {"ceiling": np.float32(1), "covered_shares": None}
    annotator = stored["annotator"]
    if annotator and annotator["kind"] == "patches":
        arguments = dict(annotator["arguments"])
        arguments["deviation"] = 1.0 if arguments.pop("follows_edges", True) else None
        annotator = annotator | {"arguments": arguments}
    views = {name: own | {"document_shares": None} for name, own in stored["views"].items()}
    return stored | {
        "codings": codings,
        "views": views,
        "annotator": annotator,
        "merged": (),
        "key": None,
        "painting": None,
        "scalings": stored["scalings"] | {"covariates": None},
        "probabilities": stored["probabilities"] | {"confusion": None},
        "novelty": novelty,
        "columns": stored["columns"] | {"reads_raw": False},
    }


def migrated(stored: Description, version: int) -> Description:
    for step in (_from_version_1, _from_version_2, _from_version_3)[version - 1 :]:
        stored = step(stored)
    return stored


def _with_defaults_of_version_2(model: Description, stream: Description) -> Description:
    """A stream's heads were not stored, so the values that decide them are fixed at what its rules gave."""
    words, heads = model["emissions"][ONLY], model["heads"]
    if not heads or stream["facts"] is None:
        return model
    documents, frequencies, tokens = stream["facts"][:3]
    distinct, classes, features = frequencies.sum() / documents, len(stream["classes"]), bool(model["features"])
    weighting, alpha, C = words["arguments"]["weighting"], 0.5, 1.0
    if weighting == "auto":
        weighting = "tfidf" if (frequencies**2).sum() < 0.4 * documents * frequencies.sum() else "length"
    length = tokens / documents if weighting == "none" or tokens > 0.999 * frequencies.sum() else 16 * distinct
    if weighting == "tfidf":
        outcomes = classes or 2 * (not stream["tag_counts"])
        few = max(5 / outcomes, 1) ** 2 if outcomes and not features else 1
        alpha = 0.3 * min(few * np.clip(130 / distinct, 1, 8) ** 3.25, 8**3.25)
        for_each, most, otherwise = (0.15, 2.0, 1.0) if features else (0.005, 1.0, 0.25)
        C = np.clip(for_each * classes, 0.1, most) if classes else otherwise
    elif classes and length >= 8 * distinct:
        alpha, C = max(length / 2000, 0.5), 2.0

    def fixed(part: Description, **values: Any) -> Description:
        return part | {
            "arguments": part["arguments"]
            | {name: value for name, value in values.items() if part["arguments"][name] in (None, "auto")}
        }

    parts = {"prior": fixed(model["prior"], alpha=alpha), "heads": tuple(fixed(head, C=C) for head in heads)}
    return model | parts | {"emissions": {ONLY: fixed(words, weighting=weighting)}}


def migrated_stream(stored: Any, version: int) -> Description:
    """A streamed fit in a pickled estimator. Version 1 has the object itself."""
    if version == 1:
        own, (params, statistics, known, documents, *_) = vars(stored), stored.earlier
        stored = {"model": _model(as_records(own["model"])), "words": own["num_words"], "key": own["key_data"]}
        stored |= {"tag_counts": tuple(own["tag_counts"].items()), "history": np.array(own["records"]), "facts": None}
        stored |= {"params": params, "word_topic": statistics.word_topic, "known_words": known, "documents": documents}
        stored |= {name: own[name] for name in ("classes", "diverged")}
    if version >= 3:
        return stored
    return stored | {
        "model": _with_defaults_of_version_2(_model_from_version_2(stored["model"]), stored),
        "is_of_version_2": True,
    }
