"""Which of a data set's splits to read, whether they are values of a column, sub-folders or lists."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from mmjax._errors import InputError, warn
from mmjax._io.request import Request

_KINDS = {
    "train": ("train", "training", "trn"),
    "test": ("test", "testing", "tst"),
    "validation": ("val", "valid", "validation", "dev", "eval", "evaluation", "holdout"),
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words}


def keyword(name: str) -> str:
    """The name of a column or a split, however it was typed."""
    return unicodedata.normalize("NFKC", name).casefold().strip().strip("#.:").strip()


def _parts(name: str) -> tuple[str | None, tuple[str, ...]]:
    """The kind of split that a name such as seg_train or Test2017 speaks of, and its other words."""
    words = re.findall(r"[^\W\d_]+", keyword(re.sub(r"(?<=[a-z])(?=[A-Z])|(?=sets?$|data$)", " ", name)))
    kinds = {_KIND_OF[word] for word in words if word in _KIND_OF}
    return (kinds.pop() if len(kinds) == 1 else None), tuple(word for word in words if word not in _KIND_OF)


def kind_of(name: str) -> str | None:
    """The kind of split that a name speaks of, if any."""
    return _parts(name)[0]


def is_plain_split(name: str) -> bool:
    return keyword(name) in _KIND_OF


def are_splits(names: Iterable[str]) -> bool:
    """Whether two of these folders differ only in their kind of split, as train_station and test_tube do not."""
    parts = {part for part in map(_parts, names) if part[0]}
    return len({rest for _, rest in parts}) < len(parts)


def chosen_splits(names: Collection[str], request: Request, source: object) -> set[str]:
    """Among the `names` that the data has, where "" is that of the documents without a split."""
    split, listed = request.split, ", ".join(sorted(set(names) - {""})[:20])
    if split is not None:
        kind = _KIND_OF.get(keyword(split))
        chosen = {name for name in names if keyword(name) == keyword(split)}
        chosen = chosen or {name for name in names if keyword(split) == "all" or (kind and _parts(name)[0] == kind)}
        if not chosen:
            raise InputError(f"{source} has nothing in the split {split!r}. Its splits: {listed or 'none'}.")
        return chosen
    if len(set(map(keyword, names))) < 2 or request.purpose == "applying":
        return set(names)
    by_kind = {kind: {name for name in names if _parts(name)[0] == kind} for kind in _KINDS}
    if request.purpose == "scoring":
        return by_kind["test"] or by_kind["validation"] or set(names) - by_kind["train"] or set(names)
    if any(by_kind.values()) and not by_kind["train"]:
        raise InputError(
            f"{source} has the splits {listed}, and none for training. Name one with --split (split=), or give 'all'."
        )
    if by_kind["train"] and by_kind["train"] != set(names):
        warn(f"Reading only the training split of {source} ({listed}). --split all (split='all') reads all.")
    return by_kind["train"] or set(names)


def described(chosen: Collection[str], names: Collection[str]) -> dict[str, str]:
    """For the summary of what was read."""
    return {"split": ", ".join(sorted(set(map(keyword, chosen))))} if set(chosen) != set(names) else {}
