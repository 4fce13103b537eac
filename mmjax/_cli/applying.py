"""Loads a model, reads data in its terms, and turns its scores into rows."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmjax._cli import guard
from mmjax._cli.options import READING
from mmjax._cli.output import printable
from mmjax._cli.process import say
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted import inferring, novelty
from mmjax._fitted.fitted import Fitted, load
from mmjax._fitted.titles import output_titles, topic_columns
from mmjax._io.locating import locate
from mmjax._io.read import encode
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.request import Purpose
from mmjax._io.tables.columns import kept_columns

_DOCUMENTS_PER_PART = 32_768


def load_model(path: Path, given: dict[str, Any]) -> Fitted:
    fitted = load(path)
    if len(fitted._codings) > 1:
        raise InputError(f"{path} has several views, and the commands take one. In Python, save fitted.view(NAME).")
    return fitted._with_weights(given.get("dino"), given.get("encoder"))


def _locate(fitted: Fitted, given: dict[str, Any], purpose: Purpose = "applying") -> Any:
    options: dict[str, Any] = {name: given.get(name) for name in READING}
    kind, response = getattr(fitted._encoder, "kind", None), next(iter(fitted.model._responses()), None)
    source = locate(given["data"], like=fitted, response=response, purpose=purpose, **options)
    if isinstance(source, CountFiles) and kind is not None:
        raise InputError(
            f"{source.path} was taken for a count file, but the model was trained on {kind}. "
            f"Give {kind}, or a table of them."
        )
    return source


def read_whole(fitted: Fitted, given: dict[str, Any], purpose: Purpose = "applying") -> Corpus:
    source = _locate(fitted, given, purpose)
    found = source.read() if isinstance(source, CountFiles) else source
    guard.check(found)
    say(printable(f"Read {found._summary() if isinstance(found, Corpus) else found.summary()}."))
    if not isinstance(found, Corpus):
        found = encode(found if fitted.object_names else found.without_masks(), fitted._encoder)
    return fitted._corpus(found)


def read_parts(fitted: Fitted, given: dict[str, Any], claim: Callable[[Any], Any] = id) -> Iterable[Corpus]:
    """A count file comes in parts, so that its size does not matter. `claim` adds the outputs for each document."""
    claim(source := _locate(fitted, given))
    if isinstance(source, CountFiles):
        first = next(parts := source.stream(_DOCUMENTS_PER_PART))
        guard.check()
        return map(fitted._corpus, itertools.chain([first], parts))
    guard.check(source)
    return [fitted._corpus(encode(source.without_masks(), fitted._encoder))]


def with_kept(rows: Iterable[dict[str, Any]], corpus: Corpus, names: list[str] | None) -> Iterator[dict[str, Any]]:
    """The data's columns follow "input". One that has the name of an output, such as "label", becomes "input_label"."""
    kept = kept_columns(corpus, names)
    for place, row in enumerate(rows):
        cells = {f"input_{name}" if name in row else name: column[place] for name, column in kept.items()}
        yield {"input": row["input"]} | cells | row


def mix_rows(fitted: Fitted, corpus: Corpus) -> Iterator[dict[str, Any]]:
    columns, mixes = ["input", *topic_columns(fitted)], np.asarray(fitted.transform(corpus)).tolist()
    return (dict(zip(columns, [name, *mix], strict=True)) for name, mix in zip(corpus.names, mixes, strict=True))


def prediction_rows(
    fitted: Fitted, corpus: Corpus, top: int | None, proba: bool, abstain: float | None
) -> Iterator[dict[str, Any]]:
    measured = fitted._measure(corpus, inferring.outputs if abstain is None else inferring.with_bounds)
    responses = fitted.model._responses() or ["topics"]
    columns: dict[str, Any] = {"input": corpus.names}
    for response in responses:
        scores = fitted._result.summed(measured[response]) if response == "topics" else measured[response]
        names = range(scores.shape[1]) if response == "topics" else fitted._names(response)
        singular, order = response[:-1], np.argsort(-scores, axis=1, kind="stable")
        if response == "targets":
            columns["target"] = scores[:, 0].tolist()
            continue
        if response == "tags":
            columns["tags"] = [";".join(map(str, tags)) for tags in fitted._scoring(response).predict(scores)]
        else:
            columns[singular] = [names[best] for best in order[:, 0]]
        for rank, chosen in enumerate(order.T[: top or 0], 1):
            columns[f"{singular}_{rank}"] = [names[index] for index in chosen]
            columns[f"{singular}_{rank}_score"] = scores[np.arange(len(scores)), chosen].tolist()
    for response in [fitted._response(None), *(each for each in responses[1:] if each != "targets")] if proba else ():
        probabilities = fitted._probabilities(response, corpus)(measured[response]).T.tolist()
        prefix = "p_" if response == responses[0] else "p_tag_"
        columns |= {
            f"{prefix}{name}": column for name, column in zip(fitted._names(response), probabilities, strict=True)
        }
    if "topic" in columns and fitted.topic_names:
        columns["topic_name"] = [fitted.topic_names[topic] for topic in columns["topic"]]
    if fitted.class_names:
        titles = dict(zip(fitted.classes, output_titles(fitted, "labels"), strict=True))
        columns["label_name"] = [titles[label] for label in columns["label"]]
    if abstain is not None:
        columns["novelty"] = (found := novelty.novelty(fitted._result, corpus, measured)).tolist()
        are_declined = novelty.are_declined(found, abstain)
        for name in columns.keys() & {"label", "label_name", "tags", "target", "topic", "topic_name"}:
            columns[name] = novelty.declining(columns[name], are_declined)
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
