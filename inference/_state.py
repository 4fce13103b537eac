"""What stays fixed during a fit, and the state of the loop: what all devices share, and each document's own."""

import dataclasses
import enum
from typing import Any, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt

from mmjax._data.module import replaced
from mmjax._data.views import Views
from mmjax._keys import from_key_data
from mmjax.inference._batch import Batch, LatentLabels, LatentObjects
from mmjax.inference._compiling import SPLIT, WHOLE
from mmjax.inference._em import Statistics
from mmjax.inference._preparation import Preparation, Totals
from mmjax.inference._reading.program import Known, Program
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.inference._tracing import Sites
from mmjax.models import TopicModel
from mmjax.models._heads.documents import Scaling

_FEW_DOCUMENTS = 2**15

# What a method keeps between iterations: for all devices, and with a row for each document.
Kept = TypeVar("Kept")
KeptLocally = TypeVar("KeptLocally")


class Earlier(NamedTuple):
    """What a fit continues from: a fitted model, or the mini-batches so far.

    `documents` is the weight of those mini-batches, and `heads` has parameters for the heads that can go on.
    """

    params: Sites
    statistics: Statistics | None
    known_words: Known
    documents: ArrayLike = 0.0
    heads: tuple[Sites, ...] = ()
    totals: Totals | None = None


class Guesses(NamedTuple):
    """What a fit guesses before its loop, where the data leaves labels or the tokens' objects open.

    Attributes:
        labels: The true ones, and the likeliest where there is none.
        mixture_weight: The weight in their guide of the mixture, which relies on the unlabelled documents.
        objects: Each token's, by view.
    """

    labels: Int[Array, "documents"] | None = None
    latent: LatentLabels | None = None
    seed_matches: Float[Array, "documents groups"] | None = None
    mixture_weight: Float[Array, ""] | None = None
    objects: dict[str, tuple[Int[Array, "blocks rows width"], LatentObjects]] | None = None

    def applied_to(self, batch: Batch) -> Batch:
        guessed = {
            name: replaced(batch.views[name], objects=objects, num_objects=batch.tags.shape[1] + 1)
            for name, (objects, _) in (self.objects or {}).items()
        }
        views, labels = Views(batch.views.blocks | guessed), {} if self.labels is None else {"labels": self.labels}
        batch = replaced(batch, latent_objects={name: own for name, (_, own) in (self.objects or {}).items()})
        return replaced(
            batch, views=views, responses=batch.responses | labels, latent=self.latent, seed_matches=self.seed_matches
        )


class Seen(NamedTuple):
    """What heads see of the documents: z̄, the bounds, and z̄ in each place if they see that."""

    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    places: Float[Array, "documents _"] | None = None


class Task(eqx.Module):
    """The model has every value resolved, in weighted tokens. `Settings` explains the fields that come from there.

    Attributes:
        totals: Those of this batch and of any earlier ones.
        memory: The statistics of earlier mini-batches, if any.
        share: This batch's share of all the documents that the parameters are fitted to.
    """

    program: Program
    preparation: Preparation
    batch: Batch
    totals: Totals
    topic_scale: Float[Array, ""]
    continues_guides: Bool[ArrayLike, ""]
    novelty_weights: Float[ArrayLike, "3"]
    memory: Statistics | None
    share: Float[Array | np.ndarray, ""]

    @property
    def model(self) -> TopicModel:
        return self.program.model

    @property
    def leading_preparation(self) -> ViewPreparation:
        return self.preparation.views[self.program.leading_view.recipe.name]

    def weighted(self, weights: Float[Array, "documents"]) -> "Task":
        return replaced(self, batch=replaced(self.batch, weight=weights))

    def given(self, guesses: Guesses) -> "Task":
        return replaced(self, batch=guesses.applied_to(self.batch))


def has_few_documents(task: Task, *_: object) -> bool:
    """Whether a stage that only visits each document once runs too briefly to be worth optimising."""
    return len(task.batch) <= _FEW_DOCUMENTS


class Status(enum.IntEnum):
    """How a fit ended. Higher is worse, and the worst that applies is reported."""

    CONVERGED = 0
    """The topic mixes moved by less than the tolerance."""
    ITERATION_LIMIT = 1
    """The last iteration was reached first. This is usual, and the model is sound."""
    GAP_OPEN = 2
    """A head's final solve reached its step limit with a duality gap above 5 %."""
    ONE_CLASS = 3
    """The head gives every training document the same class."""
    DIVERGED = 4
    """An iteration gave values that are not finite. The model is the last finite one."""


class History(eqx.Module):
    """One value for each iteration.

    Attributes:
        bound: The variational bound per token, with the log priors that smoothing and shrinkage stand for.
        movement: The mean total-variation distance by which the documents' topic mixes moved.
        head_loss: The heads' mean loss per document, before τ.
    """

    bound: Float[Array, "iterations"]
    movement: Float[Array, "iterations"]
    head_loss: Float[Array, "iterations"]


class Shared(eqx.Module, Generic[Kept]):
    """`solvers` has each hinge's estimate of its curvature. `key_data` is the user's key, as raw numbers."""

    params: Sites
    heads: tuple[Sites, ...]
    solvers: tuple[Array | None, ...]
    topic_scaling: Scaling
    iteration: Int[Array, ""]
    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]
    history: History
    key_data: UInt[Array, "2"]
    kept: Kept


class Local(eqx.Module, Generic[KeptLocally]):
    """`tilt` and `dual_weights` are the damped gradients of the heads' factors in z̄ (over N) and in the bounds.

    `weight_without_held` is 0 for the quarter of the documents that will choose C and calibrate.
    """

    guide: Sites
    topics: Float[Array, "documents topics"]
    bounds: Float[Array, "documents categories"]
    tilt: Float[Array, "documents topics"]
    dual_weights: Float[Array, "documents categories"]
    duals: tuple[Array | None, ...]
    weight_without_held: Float[Array, "documents"]
    kept: KeptLocally


class State(eqx.Module, Generic[Kept, KeptLocally]):
    """A fit in progress, as `Trainer` passes it around. It is a pytree.

    The `guesses` follow the key, so a `Trainer` keeps them here. Compiled code finds them in the task.
    """

    shared: Shared[Kept]
    local: Local[KeptLocally]
    guesses: Guesses | None = None

    def with_shared(self, **fields: Any) -> "State":
        return replaced(self, shared=replaced(self.shared, **fields))

    def with_local(self, **fields: Any) -> "State":
        return replaced(self, local=replaced(self.local, **fields))

    def key(self, purpose: str) -> Array:
        return from_key_data(self.shared.key_data, purpose)

    def seen(self) -> Seen:
        """The documents as the last iteration inferred them, with the heads' tilt."""
        return Seen(self.local.topics, self.local.bounds)


# How these are split over devices.
TASK = Task(**{field.name: SPLIT if field.name == "batch" else WHOLE for field in dataclasses.fields(Task)})
STATE: State = State(shared=WHOLE, local=SPLIT)


def all_finite(tree: Any) -> Bool[Array, ""]:
    # A CPU sums a large matrix several times faster by a product.
    rows = (leaf @ jnp.ones(leaf.shape[1]) if leaf.ndim == 2 else leaf for leaf in jax.tree.leaves(tree))
    return jnp.array([jnp.isfinite(row.sum()) for row in rows]).all()
