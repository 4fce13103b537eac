"""One sentence on what was read, in which a wrong guess shows at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_NOUNS = {"labels": ("class", "classes"), "tags": ("tag", "tags")}


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def about_missing(labels: Any) -> dict[str, str]:
    """An entry for the summary's `sources`, if −1 stood for no label."""
    return {"no label": "-1"} if getattr(labels, "had_minus_one", False) else {}


def summary(noun: str, size: int, responses: Mapping[str, Any], sources: Mapping[str, str], tokens: str = "") -> str:
    """`responses` has a value for each document under "labels", "tags" or "targets", with None or NaN for none."""

    def source(name: str) -> str:
        return f" from {sources[name]}" if name in sources else ""

    found, notes = [], []
    for name in ("labels", "tags", "targets"):
        known = [value for value in responses.get(name, ()) if value is not None and np.all(value == value)]
        if not known:
            continue
        if name == "targets":
            found.append(
                f"numbers from {np.min(known):.6g} to {np.max(known):.6g}{source(name).replace('from', 'in', 1)}"
            )
        else:
            names = set(known) if name == "labels" else {tag for row in known for tag in row}
            found.append(_counted(len(names), *_NOUNS[name]) + source(name))
        if missing := size - len(known):
            lack = {"labels": "no label", "tags": "no annotation", "targets": "no number"}[name]
            notes.append(
                f"{_counted(missing, 'has', 'have')} {lack}" + (f" ({sources[lack]})" if lack in sources else "")
            )
    found += [name + source(name) for name in ("features", "covariates") if name in sources]
    notes += [f"only the split {sources['split']}"] if "split" in sources else []
    notes += [f"decoded as {sources['encoding']}"] if "encoding" in sources else []
    notes += [f"without {sources['ignored']}"] if "ignored" in sources else []
    documents = _counted(size, noun, noun + "s") + (f" of {tokens}" if tokens else "") + source("documents")
    return "; ".join([f"{documents}, and {', and '.join(found) or 'no labels'}", *notes])
