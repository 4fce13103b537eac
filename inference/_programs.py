"""The composed NumPyro model and guide, bound to a batch."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from mmjax.inference._batch import Batch
from mmjax.inference._updates.program import Program
from mmjax.models import Documents
from mmjax.models._program import Inputs
from mmjax.models._tokens import Tokens


def bound_programs(
    program: Program,
    batch: Batch,
    known_words: Bool[Array, "words"],
    see: Callable[[Array], Documents] | None,
    bounds: Float[Array, "documents categories"],
    share: ArrayLike = 1.0,
    sum_out: bool = True,
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Of one shard. Under a prior per category, a document without a label takes that of its best bound."""
    model = program.model
    category = jnp.where(batch.labels >= 0, batch.labels, bounds.argmax(-1)) * model.prior.has_categories
    inputs = Inputs(
        tokens=Tokens.of(batch.blocks, model.num_topics),
        category=category,
        num_categories=program.num_categories,
        covariates=batch.covariates,
        known_words=known_words,
        weights=batch.weight,
        head_weights=[batch.weights(head.predicts) for head in model.heads],
        share=share / batch.num_shards(),
    )
    return partial(model._model, inputs, see, sum_out), partial(model._guide, inputs, sum_out)
