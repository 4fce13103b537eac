"""`Fitted.effects`: the mixes of a model's documents, and the columns to regress them on."""

import numbers
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from numpyro import handlers

import mmjax
from mmjax._data.views import main_view
from mmjax._errors import InputError, warn
from mmjax._findings.circularity import refuse_circular
from mmjax._findings.effects import Effects, regressed
from mmjax._io.tables.columns import table_of
from mmjax.inference._batch import Batch
from mmjax.inference._predict import Inferred, Result
from mmjax.models._tokens import Tokens

_DRAWS = 16
_FEW_CLUSTERS = 5


def checked_level(level: Any) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise InputError(f"level is {level!r}. Give a probability, such as 0.95.")
    return float(level)


def _with_draws(result: Result, batch: Batch, inferred: Inferred) -> dict[str, Array]:
    """Each document's z̄, and mixes that are drawn from its guide."""
    model, size, guide = result.model, len(batch), inferred.guide
    best = inferred.bounds.argmax(-1)
    if model.prior.has_categories:
        guide = {name: values[np.arange(size), best] for name, values in guide.items()}

    def counts() -> Array:
        return Tokens.of(batch.views[main_view(batch.views.blocks)], model.num_topics).histograms()

    def draw(key: Array) -> Array:
        def given(function: Any) -> Any:
            return handlers.substitute(handlers.seed(function, key), result.params | guide)

        drawn = handlers.trace(given(model._mix_guide)).get_trace(size, counts, batch.covariates)
        return handlers.replay(given(model._mix), drawn)(best, result.program.num_categories, batch.covariates)

    draws = jax.lax.map(draw, jax.random.split(jax.random.key(0), _DRAWS))
    return {"topics": inferred.topics, "draws": draws.swapaxes(0, 1), "lengths": batch.lengths}


def _titles(fitted: "mmjax.Fitted") -> tuple[str, ...]:
    names, words = fitted.topic_names or [None] * fitted.num_topics, fitted._words_shown(4)
    about = (name or ", ".join(map(str, own)) for name, own in zip(names, words, strict=True))
    return tuple(f"{topic} {text}".strip() for topic, text in enumerate(about))


def effects(
    fitted: "mmjax.Fitted",
    data: Any,
    formula: str,
    columns: Any,
    cluster: str | None,
    weights: Any,
    level: float,
    held_out: bool,
) -> Effects:
    from mmjax._findings.design import Design, frame_of, variables

    if not isinstance(formula, str):
        raise InputError(f"The formula is {formula!r:.80}. Give a text, such as 'party + bs(year, df=5)'.")
    level, corpus = checked_level(level), fitted._data_set(data)
    table = table_of(
        corpus, data if columns is None and hasattr(data, "columns") and not corpus._origin.table_rows() else columns
    )
    named = variables(formula, table)
    further = [name for name in (cluster, weights) if isinstance(name, str)]
    if cluster is not None and not isinstance(cluster, str):
        raise InputError(f"cluster is {cluster!r:.80}. Give the name of a column.")
    frame, dates = frame_of(
        table, dict.fromkeys(named + further), corpus._columns, data if columns is None else columns
    )
    own = corpus._weights_on_host()
    if weights is not None:
        own *= np.asarray(
            corpus.with_weights(frame[weights].to_numpy() if isinstance(weights, str) else weights).weights
        )
    measured = fitted._measure(corpus, _with_draws, settled=True)
    is_whole = frame.notna().all(axis=1).to_numpy() & (measured["lengths"] > 0)
    if lacking := int((~is_whole & (own > 0)).sum()):
        warn(f"Left out {lacking:,} documents that have no known word, or an empty cell in {', '.join(frame)}.")
    is_used = is_whole & (own > 0)
    refuse_circular(fitted, corpus, table, frame[named], is_used, held_out)
    clusters = None if cluster is None else frame[cluster][is_used].factorize()[0]
    if clusters is not None and clusters.max(initial=0) < 1:
        raise InputError(f"All documents have one {cluster!r}, so there is nothing to cluster by. Leave it out.")
    if clusters is not None and clusters.max() < _FEW_CLUSTERS - 1:
        warn(f"{cluster!r} has only {clusters.max() + 1} values, so the intervals are very wide and rough.")
    design = Design.of(formula, frame[named][is_used], dates, own[is_used], table)
    mixes, draws = (np.asarray(fitted._result.summed(measured[name][is_used])) for name in ("topics", "draws"))
    estimate, covariance, freedom = regressed(design, mixes.astype(float), draws.var(1, ddof=1), clusters)
    return Effects(
        tuple(design.matrix.columns), _titles(fitted), estimate, covariance, level, len(mixes), freedom, design
    )
