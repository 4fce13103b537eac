"""Errors and warnings about a model and its training data. They come before any compiling."""

from collections.abc import Iterable

import numpy as np

from mmjax._arguments import positive_integer
from mmjax._data.blocks import Blocks
from mmjax._data.data import Data
from mmjax._data.labels import Label, ordered
from mmjax._data.responses import RESPONSES
from mmjax._errors import MAX_PARAMETERS, InputError, check_limit, warn
from mmjax._fitted.inputs import are_scaled_down, warn_of_empty
from mmjax.inference._heads.checking import HeadSizes, check_head
from mmjax.inference._reading.program import Program
from mmjax.models import TopicModel

_FEW_DOCUMENTS = 20


def check_is_model(model: object) -> None:
    if not isinstance(model, TopicModel):
        raise InputError(f"model is {model!r}. Give a model, such as mmjax.MMLDA().")


def check_classes(model: TopicModel, labels: Iterable[Label | None]) -> None:
    seeded = [name for name, _ in model.seed_words]
    if "labels" in model._responses() and len(classes := ordered([*labels, *seeded])) == 1:
        raise InputError(f"Every labelled document has the class {classes[0]!r}. Give at least two classes.")


def check_values(data: Data, size: int) -> None:
    empty = data.views.num_empty()
    if empty == size:
        raise InputError("No document has any words. Check the counts.")
    warn_of_empty(empty)
    if "labels" in data.responses:
        sizes = np.bincount(np.asarray(data.responses["labels"]) + 1)[1:]
        if 2 * (sizes == 1).sum() > max(sizes.sum(), _FEW_DOCUMENTS):
            warn(
                f"{(sizes == 1).sum()} of {sizes.sum()} labelled documents are alone in their class. Check that the "
                "labels hold nothing else, such as a file name."
            )
    if "targets" in data.responses and not RESPONSES["targets"].is_known(data.responses["targets"]).any():
        raise InputError(f"Every target is missing. {RESPONSES['targets'].remedy}")


def warn_of_unweighted(blocks: Blocks) -> None:
    """Without a weighting, a count is so many tokens of evidence against the prior."""
    lengths, remedy = np.asarray(blocks.lengths()), "Give true counts, or weighting='length' (--weighting length)."
    filled = np.count_nonzero(lengths)
    if are_scaled_down(blocks):
        warn(f"The rows sum to about {lengths.sum() / filled:.2g}, which is too few tokens to form topics. {remedy}")
    elif filled >= _FEW_DOCUMENTS and lengths.max() > lengths.sum() / 2:
        warn(f"One document has {lengths.max() / lengths.sum():.0%} of all tokens, and will rule the topics. {remedy}")


def check_num_topics(model: TopicModel, num_words: int, num_classes: int, num_tags: int) -> None:
    for each in (getattr(model._emissions[name], "topics_per_tag", None) for name in model._tied_views()):
        if each is not None and positive_integer("topics_per_tag", each) * num_tags > model.num_topics:
            raise InputError(f"{num_tags} tags with {each} topics each need more than {model.num_topics}. Give more.")
    size = (num_words + num_classes * model.num_topics * model.prior.has_categories) * model.num_topics
    check_limit("The number of topic parameters", size, MAX_PARAMETERS, "Use fewer topics or words.")


def check_program(program: Program, data: Data) -> None:
    """Refuses code that no fit could honour, and more objects than the topics can stand for."""
    model, responses = program.model, data.responses
    if program.recipe.refusal:
        raise InputError(program.recipe.refusal)
    for name, blocks in data.views.items():
        if name not in model._tied_views() and blocks.object_count() > model.num_topics:
            raise InputError(
                f"num_topics is {model.num_topics}, but the data has {blocks.object_count()} objects. Give at least "
                "one topic for each."
            )
    widths = {name: block.shape[1] for name, block in data.features.items()}
    widths |= {"words": data.blocks.vocabularies()[-1]} if "words" in (model.features or ()) else {}
    num_tags = responses["tags"].shape[1] if "tags" in responses else 1
    columns = responses["targets"].shape[1:] if "targets" in responses else ()
    sizes = HeadSizes(
        model.num_topics, data.num_classes, program.num_categories, num_tags, columns, tuple(widths.items())
    )
    for head in model.heads:
        check_head(head, sizes)


def refuse_renumbering(program: Program, what: str) -> None:
    for view in (view for view in program.views.values() if "document" in view.recipe.reads):
        raise InputError(
            f"{type(view.emission).__name__} reads tokens.document, and {what} number the documents anew. Give what it "
            "looks up as covariates."
        )
