"""The composed NumPyro model and guide, bound to a batch."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mmjax.inference import _em as em
from mmjax.inference._batch import Batch
from mmjax.inference._reading.program import Known, Program
from mmjax.inference._tracing import Sites
from mmjax.models._confinement import Objects, objects_of
from mmjax.models._program import Inputs, MissingLabels, See
from mmjax.models._tokens import Tokens


def category_bounds(program: Program, params: Sites, batch: Batch, steps: int) -> Float[Array, "documents categories"]:
    """Each document's bound under each category, as a differentiable function of the parameters.

    The guides are at their optimum, where the bound has no gradient in them, so only the last step is differentiated.
    """
    if not program.model.prior.has_categories:
        return jnp.zeros((len(batch), 1))
    guide = em.e_step(program, jax.lax.stop_gradient(params), batch, steps)[0].guide
    return em.e_step(program, params, batch, 1, guide=jax.lax.stop_gradient(guide))[0].bounds


def _missing_labels(batch: Batch) -> MissingLabels | None:
    """The loop weights a head's factor at the likeliest class by the belief: its expectation under this guide."""
    if (latent := batch.latent) is None:
        return None
    belief = latent.belief[:, None]
    guide = jnp.concatenate([belief * jax.nn.one_hot(batch.labels, batch.num_classes), 1 - belief], -1)
    return MissingLabels(latent.is_latent, guide, latent.probabilities, batch.seed_matches)


def bound_programs(
    program: Program,
    batch: Batch,
    known_words: Known,
    see: See | None,
    bounds: Float[Array, "documents categories"],
    share: ArrayLike = 1.0,
    sum_out: bool = True,
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Of one shard. Under a prior per category, a document without a label takes that of its best bound."""
    model = program.model
    category = jnp.where(batch.labels >= 0, batch.labels, bounds.argmax(-1)) * model.prior.has_categories
    tokens = {name: Tokens.of(blocks, model.num_topics) for name, blocks in batch.views.items()}
    missing = {name: own.is_latent for name, own in batch.latent_objects.items()}
    inputs = Inputs(
        tokens=tokens,
        objects={
            name: Objects(each, objects_of(batch.views[name], tokens[name]), missing.get(name))
            for name, each in program.confinements(batch).items()
        },
        category=category,
        num_categories=program.num_categories,
        covariates=batch.covariates,
        known_words=known_words,
        weights=batch.weight,
        head_weights=[batch.weights(head.predicts) for head in model.heads],
        share=share / batch.num_shards(),
        missing_labels=None if see is None else _missing_labels(batch),
    )
    return partial(model._model, inputs, see, sum_out), partial(model._guide, inputs, sum_out)
