"""Splits a prediction's margin among the feature blocks, the topics and the words."""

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
from mmjax._data.places import BY_PLACE, PLACES
from mmjax._errors import InputError
from mmjax._fitted.evidence import WordEvidence, WordShares
from mmjax._fitted.inferring import Measure
from mmjax._fitted.topics import topic_weights, word_counts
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
        topics: Each topic's part of `blocks["topics"]`. Zero in a scene model whose head does not see them.
        mix: The document's topic mix.
        words: Each known word's part of the margin, the most helpful first. Empty for regions.
        remainder: The other parts, so that these and the words sum to the margin: "absent topics", of which the
            document has less than is usual, "absent words", and the blocks that hold no words.
        places: By the name of each band or cell that the head sees, what each topic added by lying there. It is part
            of `topics`.
    """

    prediction: Label
    rival: Label | None
    margin: float
    blocks: dict[str, float]
    topics: Float[np.ndarray, "topics"]
    mix: Float[np.ndarray, "topics"]
    words: tuple[WordEvidence, ...] = ()
    remainder: dict[str, float] = dataclasses.field(default_factory=dict)
    places: dict[str, Float[np.ndarray, "topics"]] = dataclasses.field(default_factory=dict)
    _is_evidence: Any = dataclasses.field(default=True, repr=False)
    _is_there: Any = dataclasses.field(default=True, repr=False)

    @property
    def shares(self) -> dict[str, float]:
        """Each block's part as a signed fraction of the parts' total size."""
        size = sum(map(abs, self.blocks.values())) or 1.0
        return {name: part / size for name, part in self.blocks.items()}

    def main_topics(self, count: int = 3) -> list[int]:
        """The topics that helped by being there: the most helpful first, and in the scene model the largest."""
        sizes = self.topics if "topics" in self.blocks else self.mix
        helped = np.flatnonzero((sizes > 0) & self._is_evidence)
        return helped[np.argsort(-sizes[helped], kind="stable")][:count].tolist()

    def where(self, topic: int) -> str | None:
        """The place where the topic helped most by being there, if it did anywhere."""
        parts = (np.reshape(list(self.places.values()), (-1, len(self.topics))) * self._is_there)[:, topic]
        return list(self.places)[parts.argmax()] if parts.max(initial=0) > 0 else None

    def words_for(self, count: int = 5) -> list[WordEvidence]:
        return [word for word in self.words[:count] if word.margin > 0]

    def words_against(self, count: int = 5) -> list[WordEvidence]:
        return [word for word in self.words[::-1][:count] if word.margin < 0]


@cache
def _parts(response: str) -> Measure:
    def measure(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
        documents = result.documents(batch, inferred)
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
        # Below its usual share, a topic's term comes from its absence, which no word is to thank for.
        is_present, places = documents._inputs()["topics"] > 0, {}
        if BY_PLACE in weights:
            seen = documents.features[BY_PLACE].reshape(len(batch), -1, topics.shape[1])
            places = {"places": seen * (contrast @ weights[BY_PLACE].T).reshape(seen.shape), "is_there": seen > 0}
            topics += places["places"].sum(1)
            blocks["topics"] += blocks.pop(BY_PLACE)
        about = {"best": best, "second": second, "margin": margin, "value": scores[:, 0], "lengths": batch.lengths}
        parts = {f"block {name}": part for name, part in blocks.items()}
        is_present &= batch.lengths[:, None] > 0
        for_words = {"is_present": is_present, "log_mix": inferred.log_mix, "contrast": contrast}
        return about | parts | for_words | places | {"topics": topics, "mix": documents.topics}

    return measure


def explain(
    result: Result,
    response: str,
    names: tuple[Label, ...],
    vocabulary: tuple[str, ...] | None,
    corpus: Corpus,
    run: Callable[[Corpus, Measure], Any],
) -> list[Explanation]:
    weights = result.heads[result.head_index(response)].get("weights")
    if not isinstance(weights, dict):
        raise InputError("Only a head that is linear in its features, as with documents.linear, can be explained.")
    measured, has_words = run(corpus, _parts(response)), result.recipe.tokens in ("words", "table")
    parts = {name.removeprefix("block "): part for name, part in measured.items() if name.startswith("block ")}
    shares = WordShares(result, weights, vocabulary) if has_words else None
    counts: Any = word_counts(corpus._data.blocks, result.segments[-1]) if has_words else None
    # In the scene model, a topic helps if the predicted category expects more of it than its rival does.
    expected = topic_weights(result, response) if "bounds" in parts else None

    def explanation(row: int) -> Explanation:
        own = {name: values[row] for name, values in measured.items()}
        blocks = {name: float(part[row]) for name, part in parts.items()}
        words: tuple[WordEvidence, ...] = ()
        remainder, is_evidence = dict(blocks), own["is_present"]
        if expected is not None:
            is_evidence = (expected[own["best"]] > expected[own["second"]]) & (own["mix"] >= own["mix"].mean())
        if shares is not None:
            entries, terms = slice(*counts.indptr[row : row + 2]), own["topics"] * own["is_present"]
            words, direct = shares(
                counts.indices[entries], counts.data[entries], own["log_mix"], terms, own["contrast"]
            )
            for block, shared_out in (("topics", float(terms.sum())), ("words", direct)):
                if block in remainder:
                    remainder[f"absent {block}"] = remainder.pop(block) - shared_out
        prediction = float(own["value"]) if response == "targets" else names[own["best"]]
        rival = names[own["second"]] if response == "labels" else None
        places = dict(zip(PLACES[result.model.places], own.get("places", ()), strict=True))
        shown = prediction, rival, float(own["margin"]), blocks, own["topics"], own["mix"], words, remainder, places
        return Explanation(*shown, is_evidence, own.get("is_there", True))

    return list(map(explanation, range(len(corpus))))
