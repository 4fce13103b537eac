"""Max-margin heads. A hinge is the maximum over its duals μ of Σ μ · violation, which is linear in z̄."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, ArrayLike, Float

from mmjax._arguments import hyperparameter
from mmjax._errors import InputError
from mmjax.models._heads.documents import Documents, Weights
from mmjax.models._heads.duals import best_duals
from mmjax.models._heads.interface import Head

# The bounds' weight in the scene model is 1 plus this times a learned weight. The bounds are larger than the other
# features, so scaling them down keeps the problem well conditioned.
_BOUNDS_STEP = 0.25


class Hinge(Head):
    """The factor -τ Σ μ · violation. Its weights η minimise ½‖η‖² + C Σ hinge (Wang and Mori, equation 6).

    Attributes:
        softness: Makes the loss quadratic for violations up to about this size. 0 is the papers' hinge.
    """

    C: Float[Array, ""]
    softness: Float[Array, ""]
    # Whether the softness is above 0, where that is known before compiling. It decides which solver is compiled.
    _is_rounded: bool | None = eqx.field(static=True, default=None, kw_only=True, repr=False)

    # Whether a document's duals sum to 1; otherwise each lies in [0, 1].
    on_simplex: ClassVar[bool] = False
    # Whether each output is a problem of its own.
    separable: ClassVar[bool] = False

    @abc.abstractmethod
    def zero_weights(self, documents: Documents) -> Weights: ...

    @abc.abstractmethod
    def violations(
        self, scores: Float[Array, "documents outputs"], documents: Documents
    ) -> Float[Array, "documents duals"]:
        """By how much each margin is missed. Affine in the scores."""

    def scores(self, weights: Weights, documents: Documents) -> Float[Array, "documents outputs"]:
        """Affine in the weights."""
        return documents._scores(weights)

    def resting_duals(self, documents: Documents) -> Float[Array, "documents duals"]:
        """The duals at which the weights are zero."""
        return jnp.zeros_like(self.violations(self.scores(self.zero_weights(documents), documents), documents))

    def importance(self, documents: Documents) -> Float[Array, "documents"]:
        return jnp.ones(len(documents))

    def _for_tilt(self, weights: Weights) -> Weights:
        """The weights at which the factor's gradient shapes the topics."""
        return weights

    def _concluded(self, weights: Weights, documents: Documents, mean: Callable[[Array], Array]) -> Weights:
        """The weights to predict with, from those of the final solve. `mean` is over the training documents."""
        return weights

    def factor_unit(self) -> Array | float:
        """What a violation of 1 costs in the objective, before τ."""
        return 1.0

    def __call__(self, documents: Documents) -> Float[Array, "documents outputs"]:
        weights = numpyro.param("weights", self.zero_weights(documents))
        numpyro.factor(
            "ridge", -self.factor_unit() * sum((block**2).sum() for block in weights.values()) / (2 * self.C)
        )
        scores, resting = self.scores(weights, documents), self.resting_duals(documents)
        violations = self.violations(scores, documents)
        # The loop substitutes the duals of its solver.
        duals = numpyro.deterministic("duals", best_duals(violations, resting, self.softness, self.on_simplex))
        loss = (duals * violations - self.softness / 2 * (duals - resting) ** 2).sum(-1)
        numpyro.factor("hinge", -self.factor_unit() * self.importance(documents) * loss)
        return scores


class MulticlassHinge(Hinge):
    """The Crammer–Singer hinge (Wang and Mori, equation 3).

    Args:
        class_weight: A weight for each class, in the order of `corpus.classes`.
        cost: Δ. `cost[i, j]` is the cost of predicting class j for a document of class i. Default: 0/1.
    """

    class_weight: Float[Array, "classes"] | None
    cost: Float[Array, "classes classes"] | None

    predicts = "labels"
    on_simplex = True

    def __init__(
        self,
        C: ArrayLike | None = None,
        tau: ArrayLike | None = None,
        class_weight: Any = None,
        cost: Any = None,
        softness: ArrayLike = 1.5,
    ) -> None:
        self.C = hyperparameter("C", C)
        self.tau = hyperparameter("tau", tau)
        self.softness = hyperparameter("softness", softness)
        self.class_weight = hyperparameter("class_weight", class_weight, ndim=1)
        self.cost = hyperparameter("cost", cost, ndim=2)

    def __check_init__(self) -> None:
        if isinstance(self.cost, np.ndarray) and self.cost.diagonal().any():
            raise InputError("cost has a non-zero diagonal. A correct prediction must cost 0.")

    def zero_weights(self, documents: Documents) -> Weights:
        size = documents.num_classes
        for name, value in (("class_weight", self.class_weight), ("cost", self.cost)):
            if value is not None and set(value.shape) != {size}:
                raise InputError(f"{name} has the shape {value.shape}, but the data has {size} classes.")
        return documents._zero_weights(size, topics=self._sees_topics())

    def _sees_topics(self) -> bool:
        return not self.needs_bounds

    def resting_duals(self, documents: Documents) -> Float[Array, "documents classes"]:
        return jax.nn.one_hot(documents.labels, documents.num_classes)

    def violations(
        self, scores: Float[Array, "documents classes"], documents: Documents
    ) -> Float[Array, "documents classes"]:
        truth = self.resting_duals(documents)
        cost = 1 - truth if self.cost is None else truth @ self.cost
        return scores - (scores * truth).sum(-1, keepdims=True) + cost

    def importance(self, documents: Documents) -> Float[Array, "documents"]:
        if self.class_weight is None:
            return super().importance(documents)
        return jnp.asarray(self.class_weight)[documents.labels]


class TagHinge(Hinge):
    """One binary hinge for each tag (Wang and Mori, equation 8).

    Tags of fewer than `min_count` training documents are dropped.
    """

    min_count: int = eqx.field(static=True)

    predicts = "tags"
    separable = True

    def __init__(
        self, C: ArrayLike | None = None, tau: ArrayLike | None = None, min_count: int = 3, softness: ArrayLike = 1.5
    ) -> None:
        self.C = hyperparameter("C", C)
        self.tau = hyperparameter("tau", tau)
        self.softness = hyperparameter("softness", softness)
        self.min_count = min_count

    def zero_weights(self, documents: Documents) -> Weights:
        return documents._zero_weights(documents.tags.shape[1], topics=True)

    def violations(
        self, scores: Float[Array, "documents tags"], documents: Documents
    ) -> Float[Array, "documents tags"]:
        return documents.sure_tags * (1 - (2 * documents.tags - 1) * scores)


class EpsilonInsensitive(Hinge):
    """max(0, |y - ηᵀf| - ε), as in MedLDA regression. ε is in standard deviations of the targets."""

    epsilon: Float[Array, ""]

    predicts = "targets"

    def __init__(
        self,
        C: ArrayLike | None = None,
        tau: ArrayLike | None = None,
        epsilon: ArrayLike = 0.1,
        softness: ArrayLike = 1.5,
    ) -> None:
        self.C = hyperparameter("C", C)
        self.tau = hyperparameter("tau", tau)
        self.softness = hyperparameter("softness", softness)
        self.epsilon = hyperparameter("epsilon", epsilon)

    def zero_weights(self, documents: Documents) -> Weights:
        return documents._zero_weights(1, topics=True)

    def violations(self, scores: Float[Array, "documents 1"], documents: Documents) -> Float[Array, "documents 2"]:
        return (documents.targets[:, None] - scores) * jnp.array([1.0, -1.0]) - self.epsilon

    def _concluded(self, weights: Weights, documents: Documents, mean: Callable[[Array], Array]) -> Weights:
        """Shifts the intercept to remove the mean residual. The loss aims at the median, which on skewed targets
        is far from the mean. With `softness=0` the papers' median stays.
        """
        shift = mean(documents.targets[:, None] - self.scores(weights, documents))
        return weights | {"intercept": weights["intercept"] + shift * (self.softness > 0)}


class SceneHinge(MulticlassHinge):
    """The hinge of Zhu et al. on the whole prediction score θᵀf(g, s) + L_s.

    Args:
        tau: C/λ in the appendix: how much the hinge reweights the M-step. 0 gives maximum likelihood there.
        margin: Δℓ, the margin that is asked for, in nats of the bounds.
        learn_weight: Learns a weight for the bounds together with θ, where the paper fixes it at 1.
        sees_topics: Adds the objects' shares z̄ to f, which the paper does not.
    """

    margin: Float[Array, ""]
    learn_weight: bool = eqx.field(static=True)
    sees_topics: bool | None = eqx.field(static=True, default=None)

    needs_bounds = True

    def __init__(
        self,
        C: ArrayLike | None = None,
        tau: ArrayLike = 0.2,
        margin: ArrayLike | None = None,
        learn_weight: bool = True,
        class_weight: Any = None,
        cost: Any = None,
        softness: ArrayLike = 1.5,
        sees_topics: bool | None = None,
    ) -> None:
        super().__init__(C, tau, class_weight, cost, softness)
        self.margin = hyperparameter("margin", margin)
        self.learn_weight = learn_weight
        self.sees_topics = sees_topics

    def _sees_topics(self) -> bool:
        return bool(self.sees_topics)

    def zero_weights(self, documents: Documents) -> Weights:
        return super().zero_weights(documents) | ({"bounds": jnp.zeros((1, 1))} if self.learn_weight else {})

    def scores(self, weights: Weights, documents: Documents) -> Float[Array, "documents classes"]:
        """The paper's score in units of the margin."""
        bounds = (documents.bounds - documents.bounds.mean(-1, keepdims=True)) / self.margin
        return documents._scores(weights) + (1 + _BOUNDS_STEP * weights.get("bounds", 0.0)) * bounds

    def _for_tilt(self, weights: Weights) -> Weights:
        """With a negative weight on the bounds, the M-step would fit each category to the other categories' images."""
        return weights | {name: jnp.maximum(weights[name], -1 / _BOUNDS_STEP) for name in weights if name == "bounds"}

    def factor_unit(self) -> Array | float:
        return self.margin
