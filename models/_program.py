"""A prior, an emission and any heads as one NumPyro model with its mean-field guide."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int
from numpyro import handlers
from numpyro.distributions import constraints

from mmjax._arguments import Features, feature_names, hyperparameter
from mmjax._errors import InputError
from mmjax.models._documents import Documents
from mmjax.models._emissions import Emission, Tokens, Words
from mmjax.models._head import Head, Penalty
from mmjax.models._priors import Dirichlet, Prior, checked_num_topics

# Hyperparameters that may be None, with their number of axes.
_OPTIONAL_ARRAYS = {"tau": 0, "class_weight": 1, "cost": 2}


class TopicModel(eqx.Module):
    """Any prior with any emission and any heads.

    Args:
        prior: The prior on the topic mix. Default: `Dirichlet()`.
        emission: What a token emits. Default: `Words()`.
        heads: `Head`s, or functions that call `numpyro.factor`.
        features: The blocks that heads see beside the topics: "words" for the histogram, or names of the
            corpus's blocks. None takes all that the corpus has, and for photographs the histogram too.
        refit: Fits the heads again at the end, on topic mixes inferred without labels. False is the paper's way.
    """

    prior: Prior
    emission: Emission
    heads: tuple[Head, ...]
    features: tuple[str, ...] | None = eqx.field(static=True)
    refit: bool = eqx.field(static=True)

    def __init__(
        self,
        prior: Prior | None = None,
        emission: Emission | None = None,
        heads: Sequence[Head | Callable[[Documents], Any]] = (),
        features: Features = None,
        refit: bool = True,
    ) -> None:
        self.prior = Dirichlet() if prior is None else prior
        self.emission = Words() if emission is None else emission
        self.heads = tuple(head if isinstance(head, Head) else Penalty(head) for head in heads)
        self.features = None if features is None else feature_names(features)
        self.refit = refit

    def __check_init__(self) -> None:
        predicted = [head.predicts for head in self.heads if head.predicts]
        if len(set(predicted)) < len(predicted) or set(predicted) - {"labels", "tags", "targets"}:
            raise InputError(f"The heads predict {predicted}. Give at most one each for labels, tags and targets.")
        for head in self.heads:
            if head.needs_bounds and not self.prior.has_categories:
                raise InputError(
                    f"{type(head).__name__} compares a document's bounds under each category, and this prior has "
                    "no categories. Use LogisticNormal(per_category=True)."
                )
            if self.prior.has_categories and head.predicts == "labels" and not head.needs_bounds:
                raise InputError(
                    f"{type(head).__name__} would ignore the bounds through which a prior per category predicts. "
                    "Use SceneHinge or SceneLikelihood."
                )

    @property
    def num_topics(self) -> int:
        return self.prior.num_topics

    def replace(self, **values: Any) -> Self:
        """A copy with new hyperparameters, such as `C`, `tau` or `num_topics`, in every part that has them."""
        parts: list[Any] = [self.prior, self.emission, *self.heads]
        unknown = set(values) - {name for part in (self, *parts) for name in _field_names(part)}
        if unknown:
            raise InputError(f"{type(self).__name__} has no hyperparameter {', '.join(sorted(unknown))}.")
        prior, emission, *heads = (updated(part, values) for part in parts)
        return updated(self, {"prior": prior, "emission": emission, "heads": tuple(heads)} | values)

    def _model(
        self, tokens: Tokens, documents: Documents | None = None, masks: Any = None, sum_out: bool = False
    ) -> None:
        """The NumPyro model. A word with count c is one site scaled by c.

        That is right for the ELBO's value but not for its gradient, so SVI asks to `sum_out` the tokens'
        topics. The heads then see their posterior mean. Without `documents` the heads are left out.
        """
        if documents is None:
            self._generate(tokens, jnp.zeros(tokens.num_documents, int), 1, sum_out)
            return
        assignments = self._generate(tokens, documents.labels, documents.num_classes, sum_out)
        topic_counts = tokens.by_document(assignments)
        mean_assignment = topic_counts / jnp.maximum(topic_counts.sum(-1, keepdims=True), 1e-6)
        numpyro.deterministic("topics", mean_assignment)
        documents = dataclasses.replace(documents, topics=mean_assignment, covariance=None)
        for index, head in enumerate(self.heads):
            with handlers.scope(prefix=f"head_{index}"), _HeadWeight(head.tau, masks and masks[index]):
                head(documents)

    def _generate(
        self, tokens: Tokens, category: Int[Array, "documents"], num_classes: int, sum_out: bool = False
    ) -> Float[Array, "rows width topics"]:
        """The generative part. Returns each token's topic, one-hot or as its posterior."""
        with numpyro.plate("documents", tokens.num_documents):
            mix = self.prior.model(category, num_classes if self.prior.has_categories else 1)
        topics = self.emission.topics(self.num_topics, tokens.segments)
        with _token_plates(tokens):
            if sum_out:
                log_likelihood, assignments = self.emission.marginal(topics, mix, tokens)
                numpyro.factor("words", log_likelihood)
                return assignments
            z = numpyro.sample("z", dist.Categorical(mix[tokens.document, None]))
            self.emission.model(topics, z, tokens)
            return jax.nn.one_hot(z, self.num_topics)

    def _guide(
        self, tokens: Tokens, documents: Documents | None = None, masks: Any = None, sum_out: bool = False
    ) -> None:
        """The mean-field guide: the prior's piece, and a categorical φ for each token."""
        with numpyro.plate("documents", tokens.num_documents):
            self.prior.guide(tokens.num_documents)
        if not sum_out:
            uniform = jnp.full((*tokens.counts.shape, self.num_topics), 1 / self.num_topics)
            phi = numpyro.param("phi", uniform, constraint=constraints.simplex)
            with _token_plates(tokens):
                numpyro.sample("z", dist.Categorical(phi))


@contextlib.contextmanager
def _token_plates(tokens: Tokens) -> Iterator[None]:
    rows, width = tokens.counts.shape
    present = tokens.counts > 0
    with (
        numpyro.plate("rows", rows, dim=-2),
        numpyro.plate("tokens", width, dim=-1),
        handlers.mask(mask=present),
        handlers.scale(scale=jnp.where(present, tokens.counts, 1.0)),
    ):
        yield


class _HeadWeight(numpyro.primitives.Messenger):
    """Scales a head's sites by τ, which may be 0, and leaves out the documents that lack its response."""

    def __init__(self, tau: Any, mask: Float[Array, "documents"] | None) -> None:
        super().__init__()
        self.tau, self.mask = tau, mask

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample":
            per_document = self.mask is not None and bool(msg["fn"].batch_shape)
            scale = self.tau * self.mask if per_document else self.tau
            msg["scale"] = scale if msg.get("scale") is None else scale * msg["scale"]


def _field_names(part: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(part)}


def updated(part: Any, values: dict[str, Any]) -> Any:
    """Sets fields on a copy. The named variants' constructors take other arguments than their fields."""
    new = copy.copy(part)
    for name in _field_names(part) & set(values):
        value, old = values[name], getattr(part, name)
        if name == "features":
            value = None if value is None else feature_names(value)
        elif name == "num_topics":
            value = checked_num_topics(value)
        elif name in _OPTIONAL_ARRAYS or eqx.is_array(old):
            value = hyperparameter(name, value, ndim=_OPTIONAL_ARRAYS.get(name, getattr(old, "ndim", 0)))
        object.__setattr__(new, name, value)
    if hasattr(new, "__check_init__"):
        new.__check_init__()
    return new
