"""Each topic's prevalence, regressed on a formula."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy
from jaxtyping import Float, Int

from mmjax._errors import InputError, missing_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mmjax._findings.design import Design

_POINTS_OF_A_CURVE = 40
_MOST_CURVES, _MOST_DIFFERENCES, _MOST_LEVELS = 12, 30, 12

ByTopic = Float[np.ndarray, "topics terms"]
Mixes = Float[np.ndarray, "documents topics"]


@dataclasses.dataclass(frozen=True, repr=False)
class Effects:
    """What `Fitted.effects` returns.

    Attributes:
        terms: The names of the formula's columns, such as "Intercept" and "party[T.Whig]".
        topics: Each topic's number, with its name or else its first words.
        estimate: The change in a topic's share of a document for one unit of a term. 0.01 is one percentage point.
        covariance: That of each topic's estimates.
        level: The probability with which the interval from `low` to `high` should hold the true value.
        documents: How many were regressed.
    """

    terms: tuple[str, ...]
    topics: tuple[str, ...]
    estimate: ByTopic
    covariance: Float[np.ndarray, "topics terms terms"]
    level: float
    documents: int
    _degrees_of_freedom: int
    _design: "Design"

    def __repr__(self) -> str:
        return f"Effects({len(self.topics)} topics, terms={list(self.terms)})"

    def _combined(self, contrasts: Float[np.ndarray, "contrasts terms"]) -> tuple[ByTopic, ByTopic, ByTopic]:
        """The estimates of these linear combinations, with their intervals."""
        errors = np.sqrt(np.einsum("ci,kij,cj->kc", contrasts, self.covariance, contrasts).clip(0))
        centre, half = (
            self.estimate @ contrasts.T,
            scipy.stats.t.ppf((1 + self.level) / 2, self._degrees_of_freedom) * errors,
        )
        return centre, centre - half, centre + half

    @property
    def low(self) -> ByTopic:
        return self._combined(np.eye(len(self.terms)))[1]

    @property
    def high(self) -> ByTopic:
        return self._combined(np.eye(len(self.terms)))[2]

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each term of each topic, as `pandas.DataFrame` takes them."""
        errors = np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))
        p_values = 2 * scipy.stats.t.sf(np.abs(self.estimate) / (errors + 1e-300), self._degrees_of_freedom)
        columns = {"estimate": self.estimate, "low": self.low, "high": self.high, "error": errors, "p": p_values}
        return [
            {"topic": topic, "name": title.partition(" ")[2], "term": term}
            | {name: float(values[topic, place]) for name, values in columns.items()}
            for topic, title in enumerate(self.topics)
            for place, term in enumerate(self.terms)
        ]

    def plot(self, name: str, topics: Sequence[int] | None = None) -> "Figure":
        """For a category, each one's difference from the first. For a number or a date, a curve for each topic.

        The other columns keep the values that the documents have. Save it with `savefig`, as PNG, PDF or SVG.

        Args:
            topics: Those to draw. Default: the ones that move most.
        """
        from mmjax._findings import figures

        design = self._design
        if name not in design.frame:
            raise InputError(f"The formula has no column {name!r}. Plot one of: {', '.join(design.frame)}.")
        if topics is not None and not (len(topics) and set(topics) <= set(range(len(self.topics)))):
            raise InputError(f"topics is {topics!r}. Give some numbers from 0 to {len(self.topics) - 1}.")
        values = design.frame[name].drop_duplicates().sort_values().tolist()
        is_category = design.is_category(name) or len(values) == 2
        if is_category and len(values) > _MOST_LEVELS:
            raise InputError(f"{name!r} has {len(values)} categories, and a plot shows {_MOST_LEVELS}. See the table.")
        values = values if is_category else np.linspace(values[0], values[-1], _POINTS_OF_A_CURVE).tolist()
        rows = np.stack([design.mean_row(name, value) for value in values])
        found = np.stack(self._combined(rows[1:] - rows[0] if is_category else rows))
        if topics is None:
            # By how far the intervals are apart, so that wide ones do not come first.
            moved = np.abs(found[0]).max(1) if is_category else found[1].max(1) - found[2].min(1)
            topics = np.argsort(-moved)[: _MOST_DIFFERENCES if is_category else _MOST_CURVES].tolist()
        titles, found = [self.topics[topic] for topic in topics], found[:, list(topics)]
        if is_category:
            return figures.differences(found, titles, name, values, self.level)
        return figures.curves(found, titles, name, np.array(values), name in design.dates, self.level)


def regressed(
    design: "Design", mixes: Mixes, variances: Mixes, clusters: Int[np.ndarray, "documents"] | None
) -> tuple[ByTopic, np.ndarray, int]:
    """The estimates, their covariances and the degrees of freedom.

    The errors are jackknife ones, which hold with few and unequal clusters too. To them is added what drawing each mix
    from its guide would move the estimates by, as in Rubin's rules.
    """
    try:
        from statsmodels.regression.linear_model import WLS
    except ImportError:
        raise missing_extra("A regression on a formula", "effects") from None

    # With orthonormal columns, rounding does not matter, however far from 0 a year lies.
    matrix, triangle = np.linalg.qr(np.asarray(design.matrix, float))
    back, weights = np.linalg.inv(triangle), design.weights
    how = {"cov_type": "HC3"} if clusters is None else {"cov_type": "cluster-crv3", "cov_kwds": {"groups": clusters}}
    try:
        fits = [WLS(own, matrix, weights).fit(**how) for own in mixes.T]
    except ValueError as error:
        raise InputError(
            "A term of the formula rests on one cluster alone, so its error cannot be told. Merge rare categories, "
            "or give a spline fewer degrees of freedom."
        ) from error
    influence = (matrix * weights[:, None]) @ fits[0].normalized_cov_params
    covariances = [
        fit.cov_params() + (influence.T * own) @ influence for fit, own in zip(fits, variances.T, strict=True)
    ]
    freedom = len(matrix) - matrix.shape[1] if clusters is None else int(clusters.max())
    return np.stack([fit.params for fit in fits]) @ back.T, back @ np.stack(covariances) @ back.T, freedom
