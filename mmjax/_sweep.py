"""`sweep`: a grid of hyperparameters, seeds and folds, scored on documents that were held out."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mmjax import _progress
from mmjax._alignment import in_terms_of
from mmjax._arguments import positive_integer
from mmjax._cores import resolve_devices
from mmjax._data.corpus import NO_ORIGIN, Corpus
from mmjax._errors import InputError
from mmjax._fit import as_training_corpus, fit
from mmjax._fitted import Fitted
from mmjax._plan import Plan, as_key, make_plan, responses_of
from mmjax._scoring import headline
from mmjax._splits import held_out
from mmjax._tuning import default_folds, default_grid
from mmjax.inference import Status
from mmjax.inference._method import Method, Task
from mmjax.inference._methods import resolve_method
from mmjax.inference._predict import Result
from mmjax.inference._sweep import bytes_per_member, fit_members
from mmjax.models import TopicModel

_MEMORY_FOR_MEMBERS = 2 * 2**30
_MEMBERS_PER_CPU_CALL = 2


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The result of `mmjax.sweep`.

    Attributes:
        settings: The points of the grid.
        scores: The validation score of each setting in each of its runs (folds × seeds).
        statuses: The `Status` of each run.
        best_setting: The setting with the best mean score, among those that never diverged.
        best: That setting's model, fitted on the whole corpus; None with `refit=False`.
    """

    settings: list[dict[str, Any]]
    scores: Float[np.ndarray, "settings runs"]
    statuses: Int[np.ndarray, "settings runs"]
    best_setting: dict[str, Any]
    best: Fitted | None

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each setting, with its mean `score`, their `spread` and its worst `status`."""
        unset = dict.fromkeys(name for setting in self.settings for name in setting)
        return [
            unset
            | setting
            | {"score": float(scores.mean()), "spread": float(scores.std()), "status": Status(statuses.max()).name}
            for setting, scores, statuses in zip(self.settings, self.scores, self.statuses, strict=True)
        ]

    def plot(self) -> Any:
        """A matplotlib figure of the scores against each hyperparameter."""
        from mmjax._figures import sweep_figure

        return sweep_figure(self.settings, self.scores, self.settings.index(self.best_setting))


def _judge(task: Task, result: Result, scores: dict[str, Array], validation: Any) -> Array:
    """The mean of the heads' scores, or without heads the bound per token."""
    responses, batch = responses_of(result.model), task.batch
    if validation is not None:
        fitted, corpus = Fitted(result, validation.classes, validation.tag_names, None, None, None), validation.corpus
        measured = fitted._measure(corpus)
        each = [headline(name, *fitted._compare(name, measured, corpus)[:3]) for name in responses]
        return jnp.array(each or [fitted.score(corpus)]).mean()
    held = dataclasses.replace(batch, present=(batch.index >= 0) & ~batch.present)
    if not responses:
        return held.mean(result.documents(batch).bounds[:, 0]) / held.mean(batch.lengths)
    truth = {
        "labels": batch.labels,
        "tags": batch.tags,
        "targets": result.preparation.targets.undo(jnp.nan_to_num(batch.targets)),
    }
    return jnp.array([headline(name, truth[name], scores[name], held.observed(name)) for name in responses]).mean()


class _Validation(eqx.Module):
    corpus: Corpus
    classes: tuple[Any, ...] = eqx.field(static=True)
    tag_names: tuple[Any, ...] = eqx.field(static=True)


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _run_group(
    plan: Plan,
    method: Method,
    members: list[tuple[Any, ...]],
    validation: Any,
    vectorise: bool,
    chunk_size: int | None,
    advance: Any,
) -> np.ndarray:
    """Fits members of one structure in chunks of one size, so that they compile once."""
    fitting = max(1, _MEMORY_FOR_MEMBERS // bytes_per_member(plan.model, plan.data))
    size = min(len(members), chunk_size or (fitting if vectorise else _MEMBERS_PER_CPU_CALL))
    data = jax.device_put((method, plan.data, validation))

    def arguments(start: int) -> tuple[Any, ...]:
        chunk = members[start : start + size]
        models, key_data, includes = _stack(chunk + chunk[-1:] * (size - len(chunk)))
        return models, jax.random.wrap_key_data(key_data), includes, *data

    compiled = fit_members.lower(*arguments(0), judge=_judge, vectorise=vectorise).compile()

    def run(start: int) -> np.ndarray:
        outcome = np.array(jax.device_get(compiled(*arguments(start)))).T[: len(members) - start]
        advance(len(outcome))
        return outcome

    # Whole fits side by side use the cores better than each fit spread over them.
    pool = ThreadPoolExecutor(1 if vectorise else min(fitting, len(resolve_devices(None) or [None])))
    try:
        return np.concatenate(list(pool.map(run, range(0, len(members), size))))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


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
    model: TopicModel,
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

    Continuous hyperparameters, seeds and folds share one compiled program. Each value of `num_topics`,
    `features` or `method` is compiled apart.

    Args:
        grid: Values for each name that `model.replace` takes, and for "method"; or a list of such grids.
            Default: the grid of `mmjax fit --tune`.
        folds: A number of stratified folds, or a fraction to hold out once. Default: by the corpus's size.
        seeds: The number of keys to fit each fold with.
        validation: A corpus to score on, in place of folds.
        refit: Whether to fit the best setting on the whole corpus.
        vectorise: True for `jax.vmap`, False for `lax.map`. Default: the latter on a CPU, where it is faster.
        chunk_size: The number of fits in one call. Default: what takes about 2 GB.
    """
    corpus, key = as_training_corpus(model, corpus), as_key(key)
    settings = _settings(default_grid(model, corpus, ["method"] if method else []) if grid is None else grid)
    includes: Any = [None]
    if validation is None:
        labels = [None] * len(corpus) if corpus.labels is None else corpus.labels
        folds = default_folds(corpus) if folds is None else folds
        includes = ~held_out(labels, folds, np.asarray(jax.random.key_data(key)))
    keys = np.asarray(jax.random.key_data(jax.random.split(key, positive_integer("seeds", seeds) * len(includes))))
    runs = list(zip(keys, itertools.cycle(includes)))

    def configured(setting: dict[str, Any]) -> tuple[TopicModel, Method]:
        changed = model.replace(**{name: value for name, value in setting.items() if name != "method"})
        return changed, resolve_method(setting.get("method", method), changed, corpus._data.blocks, iterations)

    groups: dict[Any, list[int]] = {}
    for index, (changed, how) in enumerate(map(configured, settings)):
        groups.setdefault((jax.tree.structure((changed, how)), *map(float, jax.tree.leaves(how))), []).append(index)
    outcomes = np.zeros((len(settings), len(runs), 2))
    vectorise = jax.default_backend() != "cpu" if vectorise is None else vectorise
    with _progress.bar("Sweeping", len(settings) * len(runs)) as advance:
        for indices in groups.values():
            first, how = configured(settings[indices[0]])
            plan, judged_on = make_plan(first, corpus), None
            if validation is not None:
                aligned = in_terms_of(validation, corpus._origin.encoder, corpus.vocabulary)
                judged_on = _Validation(dataclasses.replace(aligned, _origin=NO_ORIGIN), plan.classes, plan.tag_names)
            models = [configured(settings[index])[0].replace(features=plan.model.features) for index in indices]
            members = [(member, *run) for member in models for run in runs]
            found = _run_group(plan, how, members, judged_on, vectorise, chunk_size, advance)
            outcomes[indices] = found.reshape(len(indices), len(runs), 2)
    scores, statuses = outcomes[..., 0], outcomes[..., 1].astype(int)
    usable = (statuses < Status.DIVERGED).all(1) & np.isfinite(scores).all(1)
    if not usable.any():
        raise InputError("Every setting diverged. Try lower values of tau and C.")
    best = settings[int(np.where(usable, scores.mean(1), -np.inf).argmax())]
    best_model, best_method = configured(best)
    return Sweep(settings, scores, statuses, best, fit(best_model, corpus, key, method=best_method) if refit else None)
