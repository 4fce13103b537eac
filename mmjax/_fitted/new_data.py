"""Reads whatever a user gives to a fitted model as a corpus in that model's own terms."""

from typing import Any

import mmjax
from mmjax._data.collection import Collection
from mmjax._data.columns import as_frame, is_missing, other_than_numbers
from mmjax._data.corpus import Corpus
from mmjax._data.texts import as_texts
from mmjax._data.views import ONLY
from mmjax._errors import InputError
from mmjax._fitted.alignment import in_terms_of
from mmjax._io.locating import is_path, is_texts, locate, one_text
from mmjax._io.read import encode
from mmjax._io.request import Purpose


def corpus_for(fitted: "mmjax.Fitted", data: Any, purpose: Purpose) -> Corpus:
    """`data` in the model's own codewords or words."""
    codings = dict(fitted._codings)
    if isinstance(data, str) and any(getattr(own.encoder, "kind", None) == "texts" for own in codings.values()):
        data = one_text(data)
    if ONLY not in codings and not getattr(data, "views", ()):
        name = _view_of(fitted, data)
        data = Corpus.join(**{name: fitted.view(name)._corpus(data, purpose)})
    reads_texts = fitted._encoder is not None and fitted._encoder.kind == "texts"
    if reads_texts and (is_texts(data) or (isinstance(data, list | tuple) and all(map(is_missing, data)))):
        return encode(Collection.of_texts(as_texts(data)), fitted._encoder)
    if is_texts(data) and not is_path(data) and fitted._encoder is None:
        raise InputError(
            "These are texts, but the model was trained on counts. Give counts, or fit it on Corpus.from_texts."
        )
    frame = as_frame(data)
    if is_path(data) or (
        frame is not None and (fitted._encoder or fitted._columns.for_tables() or other_than_numbers(frame))
    ):
        response = next(iter(fitted.model._responses()), None)
        data = encode(locate(data, like=fitted, purpose=purpose, response=response), fitted._encoder)
    corpus = data if isinstance(data, Corpus) else Corpus.from_counts(data)
    return in_terms_of(corpus, codings, fitted._columns)


def _view_of(fitted: "mmjax.Fitted", data: Any) -> str:
    """The only one that such data could be."""
    reads = {name: getattr(coding.encoder, "kind", None) for name, coding in fitted._codings}
    if isinstance(data, Corpus):
        given = getattr(data._origin.encoder, "kind", None), data._data.blocks.kind
        fitting = [name for name, emission in fitted.model._emissions.items() if (reads[name], emission._kind) == given]
    else:
        # Strings that happen to name files must not make a model of texts open them.
        kinds = {"images"} if is_path(data) else set()
        kinds |= {"texts"} if is_texts(data) else set()
        fitting = [name for name in reads if reads[name] in kinds]
    if len(fitting) != 1:
        raise InputError(
            f"The model has the views {', '.join(reads)}. Say which this is, with Corpus.join(NAME=data), "
            "or give photographs as Paths."
        )
    return fitting[0]
