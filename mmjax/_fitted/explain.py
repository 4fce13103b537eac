"""Splits a prediction's margin among the feature blocks and the topics."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label
from mmjax._errors import InputError
from mmjax._fitted.inferring import Measure
from mmjax.inference._batch import Batch
from mmjax.inference._predict import Inferred, Result


@dataclasses.dataclass(frozen=True)
class Explanation:
    """Why one document got its prediction, relative to an average training document.

    Attributes:
        prediction: The best class or tag, or the target.
        rival: The second-best class; None for tags and targets.
        margin: The prediction's score less its rival's, less its threshold, or less the mean target.
        blocks: The parts of the margin, which sum to it: "topics", each feature block, "intercept", and
            for the scene model "bounds", through which its topics speak.
        topics: Each topic's part of `blocks["topics"]`. Zero in the scene model.
        mix: The document's topic mix.
    """

    prediction: Label
    rival: Label | None
    margin: float
    blocks: dict[str, float]
    topics: Float[np.ndarray, "topics"]
    mix: Float[np.ndarray, "topics"]

    @property
    def shares(self) -> dict[str, float]:
        """Each block's part as a signed fraction of the parts' total size."""
        size = sum(map(abs, self.blocks.values())) or 1.0
        return {name: part / size for name, part in self.blocks.items()}

    def main_topics(self, count: int = 3) -> list[int]:
        """The topics that added most to the margin by being there; in the scene model, the largest ones."""
        present = self.mix >= min(self.mix.max(), 1 / len(self.mix))
        order = np.argsort(-(self.topics if self.topics.any() else self.mix), kind="stable")
        return [int(topic) for topic in order if present[topic] and self.topics[topic] >= 0][:count]


@cache
def _parts(response: str) -> Measure:
    def measure(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
        documents = result.documents(batch, inferred.topics, inferred.bounds)
        weights = result.heads[result.head_index(response)]["weights"]
        scores = result.scores(documents)[response]
        best, second = jax.lax.top_k(jnp.pad(scores, ((0, 0), (0, 1)), constant_values=-jnp.inf), 2)[1].T
        contrast = jax.nn.one_hot(best, scores.shape[1])
        if response == "labels":
            contrast -= jax.nn.one_hot(second, scores.shape[1])
        centre = result.preparation.targets.mean if response == "targets" else 0.0
        margin = (scores * contrast).sum(1) - centre
        if response == "targets":
            contrast /= result.preparation.targets.scale
        elif response == "tags" and result.tag_calibration is not None:
            contrast *= result.tag_calibration.scale
        blocks = {name: (term * contrast).sum(1) for name, term in documents._terms(weights).items()}
        # What is left is the bounds' term in the scene model, and otherwise the shift of a tag's threshold.
        rest = "bounds" if result.model.prior.has_categories and response == "labels" else "intercept"
        blocks[rest] = margin - sum(part for name, part in blocks.items() if name != rest)
        topics = documents._inputs()["topics"] * (contrast @ weights["topics"].T if "topics" in weights else 0)
        about = {"best": best, "second": second, "margin": margin, "value": scores[:, 0], "lengths": batch.lengths}
        parts = {f"block {name}": part for name, part in blocks.items()}
        return about | parts | {"topics": topics, "mix": documents.topics}

    return measure


def explain(
    result: Result, response: str, names: tuple[Label, ...], corpus: Corpus, run: Callable[[Corpus, Measure], Any]
) -> list[Explanation]:
    if not isinstance(result.heads[result.head_index(response)].get("weights"), dict):
        raise InputError("Only a head that is linear in its features, as with documents.linear, can be explained.")
    measured = run(corpus, _parts(response))
    blocks = {name.removeprefix("block "): part for name, part in measured.items() if name.startswith("block ")}
    return [
        Explanation(
            prediction=float(measured["value"][row]) if response == "targets" else names[measured["best"][row]],
            rival=names[measured["second"][row]] if response == "labels" else None,
            margin=float(measured["margin"][row]),
            blocks={name: float(part[row]) for name, part in blocks.items()},
            topics=measured["topics"][row],
            mix=measured["mix"][row],
        )
        for row in range(len(corpus))
    ]
