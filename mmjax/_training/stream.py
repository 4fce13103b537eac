"""Mini-batch training. Each batch runs the ordinary loop, with the earlier batches' statistics added in."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from mmjax import _progress
from mmjax._arguments import positive_integer
from mmjax._data.corpus import Corpus
from mmjax._data.labels import Label
from mmjax._data.recoding import recoded
from mmjax._data.views import ONLY
from mmjax._errors import InputError, silenced
from mmjax._fitted.fitted import Fitted
from mmjax._keys import as_key, key_data
from mmjax._storage.parts import describe_model, restore_model
from mmjax._training.assembling import as_fitted
from mmjax._training.prepare import Plan, prepare
from mmjax._training.resolve import MiniBatch
from mmjax.inference import SVI, CoordinateAscent, History, Status, _stages
from mmjax.inference._em import Statistics
from mmjax.inference._methods.interface import Loop
from mmjax.inference._methods.named import DefaultMethods
from mmjax.inference._state import Earlier, Guesses, State, Task
from mmjax.models import TopicModel
from mmjax.models._weighting import WordTotals


class _AsInVersion2(CoordinateAscent):
    """It calibrated on documents that the topics had seen."""

    def _forgetting(self, loop: Loop, task: Task, state: State) -> State:
        return state


_METHODS = DefaultMethods(
    # A batch's duals start from nothing, so its few iterations take longer dual steps and less damping.
    CoordinateAscent(iterations=15, dual_steps=50, damping=0.3, tolerance=0.0),
    # SVI starts each batch's guides from nothing too, so later batches take as many steps as the first.
    SVI(iterations=8, dual_steps=50, tolerance=0.0),
)
_METHOD_OF_VERSION_2 = _AsInVersion2(inference_steps=30, gap=1e-3)
_LATER_ITERATIONS = 3
BATCH_SIZE = 4_096
_BATCHES_BY_DEFAULT = 12
HEAD_SAMPLE = 32_768

# A batch's documents' places in the whole stream.
Rows = np.ndarray | None


def _moved(earlier: Earlier, plan: Plan, inward: bool) -> Earlier:
    """Over the loop's words, or over the user's."""
    padding, statistics = plan.padding, earlier.statistics
    return earlier._replace(
        params=padding.params(plan.task.program, earlier.params, inward),
        statistics=statistics and Statistics(statistics.prior, padding.moved(statistics.views, inward)),
        known_words=padding.moved(earlier.known_words, inward),
        totals=earlier.totals and padding.totals(earlier.totals, inward),
    )


def _remembered(plan: Plan, state: State) -> Earlier:
    return _moved(jax.device_get(_stages.remember(plan.task, state, devices=plan.loop.devices)), plan, inward=False)


@dataclasses.dataclass
class StreamedFit:
    """A fit in progress. `tag_counts`, `classes` and any `guesses` of missing labels are those of the whole stream.
    `masked` has the rows of its documents that have a mask.

    Pickles up to version 2 kept no heads, so until its next batch such a fit is finished as it then would have been.
    """

    model: TopicModel
    num_words: int
    classes: tuple[Label, ...]
    tag_counts: dict[Label, int]
    key_data: Any
    earlier: Earlier | None = None
    records: list[Any] = dataclasses.field(default_factory=list)
    diverged: bool = False
    is_of_version_2: bool = False
    guesses: Guesses | None = None
    masked: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        if not can_stream(self.model):
            raise InputError(
                "Streaming keeps no state per document, which categories, regions, seed words and refit=False need, "
                "and takes one view. Use fit."
            )

    def described(self) -> dict[str, Any]:
        """What a pickled estimator keeps. Its parts are ours, so its statistics are counts of words by topics."""
        earlier: Any = self.earlier
        return {
            "model": describe_model(self.model),
            "words": self.num_words,
            "classes": self.classes,
            "tag_counts": tuple(self.tag_counts.items()),
            "key": self.key_data,
            "params": earlier.params,
            "word_topic": earlier.statistics.views[ONLY],
            "known_words": earlier.known_words[ONLY],
            "documents": earlier.documents,
            "facts": earlier.totals and tuple(earlier.totals[ONLY]),
            "history": np.array(self.records),
            "diverged": self.diverged,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "StreamedFit":
        earlier = Earlier(
            stored["params"],
            Statistics({}, {ONLY: stored["word_topic"]}),
            {ONLY: stored["known_words"]},
            stored["documents"],
        )
        earlier = earlier._replace(totals=stored["facts"] and {ONLY: WordTotals(*stored["facts"])})
        about = stored["words"], stored["classes"], dict(stored["tag_counts"]), stored["key"]
        return cls(
            restore_model(stored["model"], None),
            *about,
            earlier,
            stored["history"].tolist(),
            stored["diverged"],
            stored.get("is_of_version_2", False),
        )

    def _start(self, corpus: Corpus, earlier: Earlier | None, rows: Rows = None) -> tuple[Plan, State]:
        data = corpus._data.with_blocks(corpus._data.blocks.with_words(self.num_words))
        corpus = recoded(dataclasses.replace(corpus, _data=data), self.classes, self.tag_counts)
        methods = _METHODS._replace(closed_form=_METHOD_OF_VERSION_2) if self.is_of_version_2 else _METHODS
        plan = prepare(self.model, corpus, mini_batch=MiniBatch(methods, earlier and earlier.totals))
        key = key_data(jax.random.fold_in(as_key(self.key_data), len(self.records)))
        guesses = plan.guesses(key)
        if self.guesses is not None and rows is not None:
            slots = rows[np.asarray(plan.task.batch.index)]
            labels, latent = jax.tree.map(lambda column: column[slots], self.guesses[:2])
            guesses = self.guesses._replace(labels=labels, latent=latent, objects=guesses and guesses.objects)
        plan = plan.given(guesses)
        if earlier is not None:
            earlier = _moved(earlier, plan, inward=True)
            plan = dataclasses.replace(plan, task=_stages.continued(plan.task, earlier, devices=plan.loop.devices))
        return plan, plan.start(key, earlier)

    def take_over(self, fitted: Fitted, sample: Corpus, batches: int) -> None:
        """Goes on from an ordinary fit, as if its documents, of which this is a sample, had been so many batches."""
        result = fitted._result
        own, state = self._start(sample, Earlier(result.params, None, result.preparation.known_words))
        # The topics hold what the tilt taught them, and an iteration without it would lose that.
        earlier = _remembered(own, state)
        counts: Any = earlier.statistics
        statistics = Statistics(counts.prior, {ONLY: result.params["beta_0"].T * counts.views[ONLY].sum(0)})
        self.earlier = earlier._replace(params=result.params, statistics=statistics)
        self.records = [[np.asarray(row)[-1] for row in jax.tree.leaves(fitted.history)]] * batches

    def update(self, corpus: Corpus, rows: Rows = None) -> None:
        earlier, seen, self.is_of_version_2 = self.earlier, len(self.records), False
        if earlier is not None:
            # Batch t keeps a weight in proportion to t, so the poor first topics are forgotten.
            sums = jax.tree.map(lambda sums: sums * (seen / (seen + 1)), (earlier.statistics, earlier.documents))
            earlier = earlier._replace(statistics=sums[0], documents=sums[1])
        own, state = self._start(corpus, earlier, rows)
        has_statistics = earlier is not None and earlier.statistics is not None
        state = own.run(state, _LATER_ITERATIONS if has_statistics else own.method.iterations)
        self.diverged |= bool(state.shared.diverged)
        self.earlier = _remembered(own, state)
        self.records.append([np.asarray(row)[-1] for row in jax.tree.leaves(state.shared.history)])

    def finish(self, sample: Corpus, rows: Rows = None) -> Fitted:
        """Fits the heads on a sample of the documents. The history has an entry for each batch."""
        own, state = self._start(sample, self.earlier, rows)
        result = jax.device_get(own.finish(state))
        if self.is_of_version_2:
            own, result = dataclasses.replace(own, usual_coverage=None), dataclasses.replace(result, novelty=None)
        history: Any = np.array(self.records, np.float32).T
        status = np.int32(Status.DIVERGED if self.diverged else result.status)
        batches = np.int32(len(self.records))
        result = dataclasses.replace(result, history=History(*history), iterations=batches, status=status)
        return as_fitted(own, result, self.key_data)

    def run(
        self, fetch: Callable[[Any], Corpus], size: int, batch_size: int, epochs: int | None, sample: int
    ) -> Fitted:
        generator, per_epoch = np.random.default_rng(self.key_data), -(-size // batch_size)
        epochs = positive_integer("epochs", -(-_BATCHES_BY_DEFAULT // per_epoch) if epochs is None else epochs)

        def with_masks(rows: np.ndarray) -> np.ndarray:
            """Where masks are few, they take the place of some of a batch's documents, or it would go by tags alone."""
            if not len(self.masked):
                return rows
            first = generator.permutation(self.masked)[: -(-len(rows) // 4)]
            return np.r_[first, rows[~np.isin(rows, first)]][: len(rows)]

        with _progress.bar("Training", epochs * per_epoch) as advance, silenced("have no known words"):
            for _ in range(epochs):
                for rows in map(with_masks, np.array_split(generator.permutation(size), per_epoch)):
                    self.update(fetch(rows), rows)
                    advance(1)
            rows = generator.permutation(size)
            if self.guesses is not None and self.guesses.latent is not None:
                # The few true labels must be in the sample, or the head would have only guesses to learn from.
                rows = rows[np.argsort(self.guesses.latent.is_latent[rows], kind="stable")]
            rows = with_masks(rows[:sample])
            return self.finish(fetch(rows), rows)


def can_stream(model: TopicModel) -> bool:
    emission = model._emissions.get(ONLY)
    needs_all = not model.refit or model.prior.has_categories or model.seed_words
    return not needs_all and emission is not None and emission._kind in ("words", "vectors")
