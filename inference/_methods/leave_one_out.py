"""Leave-one-out inference on words: each document meets the topics that the last M-step would have made without it."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mmjax._cpu_forms import column_sums
from mmjax._data.blocks import Blocks
from mmjax.inference._kernels.dense import WordTopic
from mmjax.inference._kernels.rows import RowKernel
from mmjax.inference._state import Task
from mmjax.inference._tokens.updates import Adjustment, TokenUpdates
from mmjax.inference._tokens.words import LOWEST_PROBABILITY, WordKind
from mmjax.inference._tracing import Sites
from mmjax.models._tokens import Tokens


class Contribution(NamedTuple):
    """A document added its φ to the statistics `copies` times. That φ is in proportion to `e` times the likelihood."""

    e: Float[Array, "documents 1 topics"]
    copies: Float[Array, "documents"]


def views_to_leave_out_of(task: Task) -> dict[str, WordKind]:
    """All views if a document can be subtracted from each, and heads are refitted on the result; else none."""
    model, views = task.model, task.program.views
    is_refitted = model.refit and model.heads and not model.prior.has_categories
    words = {name: view for name, view in views.items() if isinstance(view, WordKind) and view.recipe.closed_topics}
    return words if is_refitted and task.memory is None and len(words) == len(views) else {}


def topic_totals(statistics: WordTopic) -> Float[Array, "topics"]:
    """Each topic's total of tokens, with which its counts can be had back from β."""
    return column_sums(jnp.maximum(statistics, 0)).ravel()


def leaving_out(
    view: WordKind, before: Sites, after: Sites, sizes: Array, known: Bool[Array, "words"], own: Contribution
) -> Adjustment:
    """Subtracts a whole document, as CVB0 subtracts one token. The M-step went from `before` to `after`.

    A topic that consists of a few documents would vanish without one of them. So a document that makes up a share s of
    a topic leaves s of its counts there.
    """
    smoothing, old, new = view.emission.smoothing + LOWEST_PROBABILITY, view.table(before), view.table(after)
    totals = sizes + view.emission.smoothing * known.sum()

    def kernel(own: Contribution, _: TokenUpdates, block: Blocks) -> RowKernel:
        tokens = Tokens.of(block, view.num_topics)
        phi = own.e[tokens.document] * old[tokens.observed]
        added = phi * (tokens.counts * own.copies[tokens.document, None] / (phi.sum(-1) + 1e-30))[..., None]
        rows = RowKernel(tokens.counts, added, getattr(block, "slot", None), len(block.document))
        given = rows.by_slot(added.sum(1))
        taken = 1 - (given / (sizes + 1e-30)).clip(max=1)
        rest = jnp.maximum(totals - taken * given, smoothing)
        added, whole = added * taken[tokens.document, None], new[tokens.observed] * totals
        without = jnp.maximum(whole - added, jnp.minimum(whole, smoothing))
        return dataclasses.replace(rows, likelihood=without / rest[tokens.document, None])

    return Adjustment(own, kernel)
