"""Each class's share of a batch, corrected by the model's held-out confusion.

A document of class c is predicted as p with the probability M[c, p], which the held-out documents observe. Gibbs
sampling draws the batch's true classes, its shares and M in turn.
"""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mmjax._data.labels import Label

# A class's row of M starts from this many documents, which are predicted as rightly as all held-out ones were.
_PRIOR_DOCUMENTS = 6.0
_STEPS, _MOST_CHAINS, _CELLS_OF_ALL_CHAINS = 300, 64, 8_000


@dataclasses.dataclass(frozen=True)
class Shares:
    """What `Fitted.shares` returns. The arrays run over `classes`, and with `groups` first over those.

    Attributes:
        estimate: The posterior mean of each class's share of the documents.
        low: With `high`, its interval.
        counted: Each class's share of the predictions.
        documents: How many there are.
    """

    classes: tuple[Label, ...]
    groups: tuple[str, ...] | None
    estimate: Float[np.ndarray, "... classes"]
    low: Float[np.ndarray, "... classes"]
    high: Float[np.ndarray, "... classes"]
    counted: Float[np.ndarray, "... classes"]
    documents: Int[np.ndarray, "..."]

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each class of each group."""
        columns = {name: np.atleast_2d(getattr(self, name)) for name in ("estimate", "low", "high", "counted")}
        return [
            ({"group": self.groups[row]} if self.groups else {})
            | {"class": name, **{key: float(each[row, place]) for key, each in columns.items()}, "documents": int(size)}
            for row, size in enumerate(np.atleast_1d(self.documents))
            for place, name in enumerate(self.classes)
        ]


def _dirichlet(concentration: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    draws = generator.standard_gamma(concentration) + 1e-300
    return draws / draws.sum(-1, keepdims=True)


def _posterior_of_rows(confusion: Float[np.ndarray, "true predicted"]) -> Float[np.ndarray, "true predicted"]:
    """The Dirichlet's parameters. Mistakes go where those of all classes went."""
    is_right = np.eye(len(confusion))
    accuracy, mistakes = (confusion.trace() + 1) / (confusion.sum() + 2), (confusion * (1 - is_right)).sum(0) + 1
    wrong = mistakes * (1 - is_right)
    return confusion + _PRIOR_DOCUMENTS * (accuracy * is_right + (1 - accuracy) * wrong / wrong.sum(1, keepdims=True))


def share_draws(
    confusion: Float[np.ndarray, "true predicted"], counts: Int[np.ndarray, "predicted"], generator: np.random.Generator
) -> Float[np.ndarray, "draws classes"]:
    """Of the true shares of a batch whose predictions have these `counts`.

    Their prior has one document of each class, and as many again at the shares of training.
    """
    size, rows = len(counts), _posterior_of_rows(confusion.astype(float))
    chains = int(np.clip(_CELLS_OF_ALL_CHAINS // size**2, 2, _MOST_CHAINS))
    # The chains move slowly where the model is weak, so they start far apart.
    shares, matrix = (
        _dirichlet(np.ones((chains, size)), generator),
        _dirichlet(np.tile(rows, (chains, 1, 1)), generator),
    )
    sizes = confusion.sum(1) + 1
    prior, draws = 1 + size * sizes / sizes.sum(), []
    for _ in range(_STEPS):
        joint = (shares[..., None] * matrix + 1e-300).swapaxes(1, 2)
        together = generator.multinomial(counts, joint / joint.sum(-1, keepdims=True)).swapaxes(1, 2)
        shares = _dirichlet(prior + together.sum(2), generator)
        matrix = _dirichlet(rows + together, generator)
        draws.append(together.sum(2) / counts.sum())
    return np.concatenate(draws[_STEPS // 2 :])


def shares_of(
    classes: tuple[Label, ...],
    confusion: Float[np.ndarray, "true predicted"],
    predicted: Int[np.ndarray, "documents"],
    weights: Float[np.ndarray, "documents"],
    by: list[str] | None,
    level: float,
    generator: np.random.Generator,
) -> Shares:
    def of(is_in: np.ndarray) -> tuple[Any, ...]:
        own = weights[is_in]
        counted = np.bincount(predicted[is_in], own, len(classes)) / own.sum()
        # Unequal weights say as much as fewer documents would (Kish's effective size).
        counts = np.diff(np.rint(np.r_[0, counted.cumsum()] * own.sum() ** 2 / (own @ own))).astype(int)
        draws = share_draws(confusion, counts, generator)
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], 0)
        mean = draws.mean(0)
        return mean, np.minimum(low, mean), np.maximum(high, mean), counted, is_in.sum()

    if by is None:
        return Shares(classes, None, *of(weights > 0))
    names = np.array(by)
    groups = tuple(sorted(set(names[weights > 0].tolist()), key=lambda name: (len(name) * name.isdecimal(), name)))
    return Shares(
        classes, groups, *map(np.array, zip(*(of((names == each) & (weights > 0)) for each in groups), strict=True))
    )
