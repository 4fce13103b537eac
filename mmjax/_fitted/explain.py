"""Splits a prediction's margin among the feature blocks, the topics and the words."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label
from mmjax._data.origin import Coding
from mmjax._data.places import BY_PLACE, PLACES
from mmjax._data.views import main_view
from mmjax._errors import InputError
from mmjax._fitted.evidence import VectorShares, WordEvidence, WordShares, by_word
from mmjax._fitted.inferring import Measure
from mmjax._fitted.scoring import SCORINGS, Scoring
from mmjax._fitted.topics import topic_weights, unused_topics, word_counts
from mmjax.inference._batch import Batch, by_slot
from mmjax.inference._heads.solving import predictions
from mmjax.inference._predict import Inferred, Result
from mmjax.inference._tokens.words import WordKind
from mmjax.models import Documents
from mmjax.models._heads.interface import is_own

# A topic's part, as a share of the largest.
_NEGLIGIBLE = 0.1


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
            document has less than is usual, "absent words", and the blocks and views that hold no words.
        places: By the name of each band or cell that the head sees, what each topic added by lying there. It is part
            of `topics`.
        views: With several views, each one's share of what the topics said by being there.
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
    views: dict[str, float] = dataclasses.field(default_factory=dict)
    _is_evidence: Any = dataclasses.field(default=True, repr=False)
    _is_there: Any = dataclasses.field(default=True, repr=False)

    @property
    def shares(self) -> dict[str, float]:
        """Each block's part as a signed fraction of the parts' total size."""
        size = sum(map(abs, self.blocks.values())) or 1.0
        return {name: part / size for name, part in self.blocks.items()}

    def main_topics(self, count: int = 3) -> list[int]:
        """The topics that helped notably by being there: the most helpful first, in the scene model the largest."""
        sizes = self.topics if "topics" in self.blocks else self.mix
        sizes = sizes * self._is_evidence
        helped = np.flatnonzero(sizes > max(_NEGLIGIBLE * sizes.max(), 0))
        return helped[np.argsort(-sizes[helped], kind="stable")][:count].tolist()

    def where(self, topic: int) -> str | None:
        """The place where the topic helped most by being there, if it did anywhere. "peak" is its best token."""
        parts = (np.reshape(list(self.places.values()), (-1, len(self.topics))) * self._is_there)[:, topic]
        return list(self.places)[parts.argmax()] if parts.max(initial=0) > 0 else None

    def _merged(self, result: Result) -> "Explanation":
        def shown(word: WordEvidence) -> WordEvidence:
            return word if word.topic is None else word._replace(topic=result.shown_as[word.topic])

        return dataclasses.replace(
            self,
            topics=result.summed(self.topics),
            mix=result.summed(self.mix),
            words=tuple(map(shown, self.words)),
            places={name: result.summed(parts) for name, parts in self.places.items()},
            _is_evidence=result.summed(self._is_evidence) > 0,
            _is_there=result.summed(self._is_there) > 0 if self.places else True,
        )

    def words_for(self, count: int = 5) -> list[WordEvidence]:
        return [word for word in self.words[:count] if word.margin > 0]

    def words_against(self, count: int = 5) -> list[WordEvidence]:
        return [word for word in self.words[::-1][:count] if word.margin < 0]


def _shares_of_views(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Float[Array, "documents topics"]]:
    """Of each topic's tokens."""

    def counts(name: str) -> Array:
        updates, e = (
            result.program.view(name).updates(result.params),
            jnp.exp(jnp.asarray(inferred.last_log_mix))[:, None],
        )

        def one_block(item: Any) -> Array:
            kernel = updates.kernel(item[0])
            return kernel.topic_counts(item[1], kernel.norms(item[1]))[:, 0]

        return by_slot(jax.lax.map(one_block, (batch.views[name], batch.by_block(e))))

    if len(batch.views.blocks) == 1:
        return dict.fromkeys(batch.views.blocks, jnp.ones_like(inferred.topics))
    found = {name: counts(name) for name, _ in batch.views.items()}
    return {name: own / (sum(found.values()) + 1e-30) for name, own in found.items()}


def _nonlinearity(result: Result, response: str, documents: Documents) -> Float[Array, "documents"]:
    """How far a head's scores are from its linear terms plus a constant."""
    index = result.head_index(response)

    def rest(documents: Documents) -> Array:
        scores = predictions(result.model, result.heads, documents)[response]
        linear = documents._scores(result.heads[index]["weights"])
        return scores - linear if scores.shape == linear.shape else scores + jnp.inf

    even = dataclasses.replace(documents, topics=jnp.full_like(documents.topics, 1 / result.model.num_topics))
    return jnp.abs(rest(documents) - rest(even)).max(-1)


@cache
def _parts(response: str) -> Measure:
    def measure(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Any]:
        documents, index = result.documents(batch, inferred), result.head_index(response)
        weights, scores = result.heads[index]["weights"], result.scores(documents)[response]
        about = {"value": scores[:, 0], "lengths": batch.lengths}
        if is_own(result.model.heads[index]):
            about["nonlinearity"] = _nonlinearity(result, response, documents)
            if scores.shape[1] != weights["intercept"].shape[1]:
                return about
        contrast = SCORINGS[response](()).contrast(scores, result)
        blocks = {name: (term * contrast.slope).sum(1) for name, term in documents._terms(weights).items()}
        # What is left is the bounds' term in the scene model, and otherwise the shift of a tag's threshold.
        rest = "bounds" if result.model.heads[index].needs_bounds else "intercept"
        blocks[rest] = contrast.margin - sum(part for name, part in blocks.items() if name != rest)
        topics = documents._inputs()["topics"] * (contrast.slope @ weights["topics"].T if "topics" in weights else 0)
        # Below its usual share, a topic's term comes from its absence, which no word is to thank for.
        is_present = (documents._inputs()["topics"] > 0) & (batch.lengths[:, None] > 0)
        if BY_PLACE in weights:
            seen = documents.features[BY_PLACE].reshape(len(batch), -1, topics.shape[1])
            about |= {"places": seen * (contrast.slope @ weights[BY_PLACE].T).reshape(seen.shape), "is_there": seen > 0}
            topics += about["places"].sum(1)
            blocks["topics"] += blocks.pop(BY_PLACE)
        parts = {"blocks": blocks, "topics": topics, "views": _shares_of_views(result, batch, inferred)}
        return about | parts | {"contrast": contrast, "is_present": is_present, "log_mix": inferred.last_log_mix}

    return measure


def explain(
    result: Result,
    scoring: Scoring,
    codings: Mapping[str, Coding],
    corpus: Corpus,
    run: Callable[..., Any],
) -> list[Explanation]:
    index, names = result.head_index(scoring.response), scoring.names
    weights = result.heads[index].get("weights")
    measured = run(corpus, _parts(scoring.response)) if isinstance(weights, dict) and "intercept" in weights else None
    if measured is None or not np.all(measured.get("nonlinearity", 0) < 1e-2):
        raise InputError(
            f"The scores of {type(result.model.heads[index]).__name__} are not those of documents.linear, so they "
            "do not split into parts. Use transform and params."
        )
    views = {name: (result.program.view(name), blocks) for name, blocks in corpus._data.views.items()}
    of_words = {
        name: (WordShares(result, name, weights, codings[name].vocabulary), word_counts(blocks, *view.recipe.segments))  # type: ignore[arg-type]
        for name, (view, blocks) in views.items()
        if isinstance(view, WordKind) and view.recipe.likelihood != "density"
    }
    of_vectors: dict[str, Any] = {
        name: (VectorShares(result, name), list(blocks.bags()), dict(corpus._codings())[name].vocabulary)
        for name, (view, blocks) in views.items()
        if blocks.has_spellings() and view.recipe.likelihood == "closed" and view.recipe.closed_topics
    }
    texts: Any = {name: (corpus.view(name) if name else corpus).texts for name in of_words}
    mixes, is_used = run(corpus, settled=True)["topics"], ~unused_topics(result.view(main_view(codings)))
    # In the scene model, a topic helps if the predicted category expects more of it than its rival does.
    expected = topic_weights(result, scoring.response) if "bounds" in measured["blocks"] else None

    def explanation(row: int) -> Explanation:
        own = jax.tree.map(lambda values: values[row], measured)
        blocks, (best, margin, slope, rival) = (
            {name: float(part) for name, part in own["blocks"].items()},
            own["contrast"],
        )
        terms = {name: own["topics"] * own["is_present"] * share for name, share in own["views"].items()}
        by_view = {name: float(each.sum()) for name, each in terms.items()}
        words: list[WordEvidence] = []
        remainder, is_evidence, shared_out = (
            dict(blocks),
            own["is_present"],
            {"topics": sum(by_view.values()), "words": 0.0},
        )
        if expected is not None:
            is_evidence = (expected[best] > expected[rival]) & (mixes[row] >= mixes[row].mean())
        for name, (shares, counts) in of_words.items():
            entries = slice(*counts.indptr[row : row + 2])
            found, direct = shares(counts.indices[entries], counts.data[entries], own["log_mix"], terms[name], slope)
            if texts[name] and (encoder := codings[name].encoder):
                found = by_word(found, encoder.words_of(texts[name][row]))
            words, shared_out["words"] = words + found, shared_out["words"] + direct
        for name, (share, bags, vocabulary) in of_vectors.items():
            words += share(bags[row], vocabulary, own["log_mix"], terms[name])
        if worded := of_words | of_vectors:
            remainder |= {
                f"absent {block}": remainder.pop(block) - part for block, part in shared_out.items() if block in blocks
            }
            remainder |= {f"view {name}": part for name, part in by_view.items() if name not in worded}
        return Explanation(
            names[best] if scoring.noun else float(own["value"]),
            None if rival is None else names[rival],
            float(margin),
            blocks,
            own["topics"],
            mixes[row],
            tuple(sorted(words, key=lambda each: -each.margin)),
            remainder,
            dict(zip(PLACES[result.model.places], own.get("places", ()), strict=True)),
            by_view if corpus.views else {},
            is_evidence & is_used,
            own.get("is_there", True),
        )

    return list(map(explanation, range(len(corpus))))
