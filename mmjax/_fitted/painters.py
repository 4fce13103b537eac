"""Which part of a fitted model labels regions or patches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import mmjax
from mmjax._data.corpus import Corpus
from mmjax._errors import InputError
from mmjax._fitted.annotation import Annotator
from mmjax._fitted.painting import NamedTopics, Painter
from mmjax._fitted.segmentation import Segmenter


def painter_of(fitted: "mmjax.Fitted") -> Annotator | Painter | None:
    """Without an annotator of its own, a model of patches paints the topics that the user has named."""
    if fitted._annotator is not None or not any(fitted.topic_names) or fitted.model._tied_views():
        return fitted._annotator
    lead = fitted._result.program.leading_view
    encoder = dict(fitted._codings)[lead.recipe.name].encoder
    is_of_patches = lead.emission._kind == "vectors" and getattr(encoder, "kind", None) != "texts"
    return NamedTopics.of(fitted.topic_names, getattr(encoder, "side", None)) if is_of_patches else None


def painter_for(
    fitted: "mmjax.Fitted", corpus: Corpus | None = None, measured: dict[str, Any] | None = None
) -> Annotator | Painter:
    """For these documents, whose predicted tags are all that may be painted."""
    if (painter := painter_of(fitted)) is None:
        raise InputError(
            "This model cannot label regions. Fit a model of tags on patches (--model mmlda-tags --patches dino), "
            "name the topics of another model of patches, or fit a scene model on data with masks. After a fit "
            "under jit or vmap, call mmjax.learn_objects(fitted, corpus)."
        )
    if corpus is None or not isinstance(painter, Segmenter) or fitted._result.painting is None:
        return painter
    return painter.given_tags(fitted.tag_names, (measured or fitted._measure(corpus))["tags"])


def painted_maps(fitted: "mmjax.Fitted", corpus: Corpus) -> Iterator[Callable[[tuple[int, ...]], np.ndarray]]:
    """For each photograph, a function from a size to its map of indices into `object_names`, or -1."""
    return painter_for(fitted, corpus).maps(*fitted._to_annotate(corpus))
