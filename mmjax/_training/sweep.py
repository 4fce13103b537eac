"""`sweep`: a grid of hyperparameters, seeds and folds, scored on documents that were held out."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from mmjax import _progress
from mmjax._arguments import positive_integer
from mmjax._data.corpus import Corpus
from mmjax._data.digests import counted
from mmjax._data.splits import held_out
from mmjax._errors import InputError, silenced
from mmjax._fitted import stability
from mmjax._fitted.alignment import in_terms_of
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.inputs import count_trained_on
from mmjax._keys import as_key, key_data
from mmjax._training.checks import refuse_renumbering
from mmjax._training.fit import fit
from mmjax._training.resolve import resolve
from mmjax._training.sweep_runs import (
    Member,
    Outcome,
    fit_member,
    fit_side_by_side,
    fit_vectorised,
    most_at_once,
    outcome_of,
)
from mmjax._training.training_data import as_training_corpus
from mmjax._training.tuning import default_folds, default_grid
from mmjax.inference import Status
from mmjax.inference._methods.interface import Method
from mmjax.models import TopicModel


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The result of `mmjax.sweep`.

    Attributes:
        settings: The points of the grid. With a list of models, "model" is the place in that list.
        scores: The validation score of each setting in each of its runs (folds × seeds).
        statuses: The `Status` of each run.
        best_setting: The setting with the best mean score, among those that never diverged. Of the `ties`, one with
            fewer topics is preferred.
        best: That setting's model, fitted on the whole corpus; None with `refit=False`.
        coherences: For models of words without heads, or a grid over their number of topics, each run's mean
            coherence on the validation documents.
        stabilities: For those, the share of each setting's top words that two runs have in common.
        is_by_perplexity: Whether the scores are minus the logarithm of a perplexity.
        ties: The settings whose mean score trails the highest by no more than that one's spread, with it.
    """

    settings: list[dict[str, Any]]
    scores: Float[np.ndarray, "settings runs"]
    statuses: Int[np.ndarray, "settings runs"]
    best_setting: dict[str, Any]
    best: Fitted | None
    coherences: Float[np.ndarray, "settings runs"] | None = None
    stabilities: Float[np.ndarray, "settings"] | None = None
    ties: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    is_by_perplexity: bool = False

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each setting, with its mean `score`, their `spread` and its worst `status`.

        Where they were measured, it also has `perplexity`, `coherence` and `stability`.
        """
        unset = dict.fromkeys(name for setting in self.settings for name in setting)
        rows: list[dict[str, Any]] = [
            unset
            | setting
            | {"score": float(scores.mean()), "spread": float(scores.std()), "status": Status(statuses.max()).name}
            for setting, scores, statuses in zip(self.settings, self.scores, self.statuses, strict=True)
        ]
        for index, row in enumerate(rows):
            row |= {"perplexity": float(np.exp(-row["score"]))} if self.is_by_perplexity else {}
            row |= {} if self.coherences is None else {"coherence": float(self.coherences[index].mean())}
            row |= {} if self.stabilities is None else {"stability": float(self.stabilities[index])}
        return rows

    def plot(self) -> Any:
        """A matplotlib figure of the scores against each hyperparameter."""
        from mmjax._figures import sweep_figure

        return sweep_figure(self.settings, self.scores, self.settings.index(self.best_setting))


def _stability(runs: list[Outcome]) -> float:
    pairs = itertools.combinations((run.top_words or [[]] for run in runs), 2)
    return float(np.mean([stability.matched(stability.shared_words(*pair)).mean() for pair in pairs]))


def _ranked(scores: np.ndarray, statuses: np.ndarray, sizes: list[int]) -> tuple[int, list[int]]:
    """The setting to choose, and those that the scores cannot tell from the highest."""
    usable = (statuses < Status.DIVERGED).all(1) & np.isfinite(scores).all(1)
    if not usable.any():
        raise InputError("Every setting diverged. Try lower values of tau and C.")
    means = np.where(usable, scores.mean(1), -np.inf)
    ties = np.flatnonzero(means >= means.max() - scores[means.argmax()].std()).tolist()
    return min(ties, key=lambda index: (sizes[index], -means[index])), ties


def _groups(configured: list[tuple[TopicModel, Any]]) -> list[list[int]]:
    """The settings that share their method and their compiled code."""
    groups: dict[Any, list[int]] = {}
    for index, (model, method) in enumerate(configured):
        leaves, structure = jax.tree.flatten(model)
        groups.setdefault(
            (method if isinstance(method, str) else id(method), structure, *map(np.shape, leaves)), []
        ).append(index)
    return list(groups.values())


def _values(axis: Any) -> list[Any]:
    """One hyperparameter's values, from a sequence, an array or a single value."""
    axis = axis.tolist() if hasattr(axis, "tolist") else axis
    return [axis] if isinstance(axis, str) or not np.iterable(axis) else list(axis)


def _settings(grid: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    settings = [
        dict(zip(axes, point, strict=True))
        for axes in ([grid] if isinstance(grid, Mapping) else grid)
        for point in itertools.product(*map(_values, axes.values()))
    ]
    if not settings:
        raise InputError("The grid is empty. Give at least one value for each hyperparameter.")
    return settings


def sweep(
    model: TopicModel | Sequence[TopicModel],
    corpus: Corpus | Any,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    folds: int | float | None = None,
    seeds: int = 1,
    validation: Corpus | None = None,
    key: Array | int | None = None,
    method: str | Method | None = None,
    iterations: int | None = None,
    refit: bool = True,
    vectorise: bool | None = None,
    chunk_size: int | None = None,
) -> Sweep:
    """Fits every point of a grid and scores it as `Fitted.score` does (with several heads, by their mean).

    A model of words without heads scores minus the logarithm of its held-out perplexity.

    Each run is `fit` on the rest of the corpus, and the first seed's key is `key` itself. Continuous hyperparameters
    and seeds share their compiled code, and folds mostly do. Each value of `num_topics`, `features` or `method` is
    compiled apart.

    Args:
        model: A model, or a list of models that predict the same, each of which meets the whole grid.
        grid: Values for each name that `model.replace` takes, and for "method"; or a list of such grids.
            Default: the grid of `mmjax fit --tune`, and for a list of models each as it is.
        folds: A number of stratified folds, or a fraction to hold out once. Default: by the corpus's size.
        seeds: The number of keys to fit each fold with.
        validation: A corpus to score on, in place of folds.
        refit: Whether to fit the best setting on the whole corpus.
        vectorise: True for `jax.vmap`, False for one fit on each core, which is faster on a CPU and the default there.
        chunk_size: The most fits at once. Default: what takes about 2 GB, or a quarter of the memory if that is less.
    """
    is_list = isinstance(model, list | tuple)
    models: Any = model if is_list else [model]
    corpus, key = as_training_corpus(models[0] if models else models, corpus), as_key(key)
    if len({tuple(each._responses()) if isinstance(each, TopicModel) else None for each in models}) > 1:
        raise InputError("Give models that predict the same, so that their scores compare. Sweep the others apart.")
    if grid is None:
        grid = {} if is_list else default_grid(models[0], corpus, ["method"] if method else [])
    chosen = [{"model": index} for index in range(len(models))] if is_list else [{}]
    settings = [each | setting for each in chosen for setting in _settings(grid)]

    def configured(setting: dict[str, Any]) -> tuple[TopicModel, Any]:
        values = dict(setting)
        how, changed = values.pop("method", method), models[values.pop("model") if is_list else 0].replace(**values)
        program = resolve(changed, corpus, how, iterations).program
        refuse_renumbering(program, "a sweep's parts")
        return changed.replace(num_topics=program.model.num_topics), how

    members = list(map(configured, settings))
    keys = [
        key_data(jax.random.fold_in(key, seed) if seed else key) for seed in range(positive_integer("seeds", seeds))
    ]
    masks: Any = [None]
    if validation is None:
        labels = [None] * len(corpus) if corpus.labels is None else corpus.labels
        masks = held_out(labels, default_folds(corpus) if folds is None else folds, keys[0], corpus._data.digests)
    else:
        validation = in_terms_of(validation, dict(corpus._codings()), corpus._columns)
        count_trained_on(validation, counted(corpus._data.digests, corpus.weights))
    vectorise = jax.default_backend() != "cpu" if vectorise is None else vectorise
    sizes = [model.num_topics for model, _ in members]
    outcomes: list[list[Any]] = [[None] * (len(keys) * len(masks)) for _ in settings]
    # What matters of the runs' warnings is in the statuses, and the whole corpus has had its own.
    with _progress.bar("Sweeping", len(settings) * len(keys) * len(masks)) as advance, silenced():
        for indices, (fold, held) in itertools.product(_groups(members), enumerate(masks)):
            train, judged_on = (corpus, validation or corpus) if held is None else (corpus[~held], corpus[held])
            runs = [Member(members[index][0], each) for index in indices for each in keys]
            size = min(len(runs), chunk_size or most_at_once(runs[0].model, corpus))
            found = (fit_vectorised if vectorise else fit_side_by_side)(
                partial(fit_member, train, members[indices[0]][1], iterations),
                partial(outcome_of, judged_on, len(set(sizes)) > 1),
                runs,
                size,
                advance,
            )
            for (index, seed), outcome in zip(itertools.product(indices, range(len(keys))), found, strict=True):
                outcomes[index][seed * len(masks) + fold] = outcome
    scores, statuses, coherences = (
        np.array([[getattr(run, name) for run in runs] for runs in outcomes])
        for name in ("score", "status", "coherence")
    )
    best, ties = _ranked(scores, statuses, sizes)
    has_topics = not np.isnan(coherences).all()
    return Sweep(
        settings,
        scores,
        statuses,
        settings[best],
        fit(members[best][0], corpus, key, method=members[best][1], iterations=iterations) if refit else None,
        coherences if has_topics else None,
        np.array(list(map(_stability, outcomes))) if has_topics and scores.shape[1] > 1 else None,
        [settings[index] for index in ties],
        all(runs[0].is_perplexity for runs in outcomes),
    )
