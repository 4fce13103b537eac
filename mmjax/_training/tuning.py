"""The grid and the folds that `--tune` uses."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mmjax._data.corpus import Corpus
from mmjax._training.prepare import prepare
from mmjax.inference import CoordinateAscent
from mmjax.models import Dirichlet, LogisticNormal, Regions, SceneHinge, TopicModel, Vectors, Words
from mmjax.models._heads.hinges import Hinge
from mmjax.models._heads.likelihoods import Likelihood

# A validation score on fewer documents than this is too noisy to choose by.
_VALIDATION_DOCUMENTS = 2_000
# Under the weighting "tfidf". τ is in document lengths.
_FOR_TEXT: dict[str, list[Any]] = {"C": [0.1, 0.3, 1.0], "tau": [300, 2000]}
# The rules' α for long texts is small so that mixes are easy to read. It also lets the topics learn quoted passages by
# heart, which random folds reward and later texts do not.
_LEAST_ALPHAS_FOR_TEXT = (8.0, 32.0)
# Flatter mixes decide best with more smoothing, by this power of α's growth, and take longer to settle.
_SMOOTHING_POWER, _ITERATIONS_ON_TEXT = 0.3, 10


def default_folds(corpus: Corpus) -> int | float:
    return 0.2 if 0.2 * len(corpus) >= _VALIDATION_DOCUMENTS else 5


def _rounded(value: Any) -> float:
    return float(f"{float(value):.2g}")


def _smoothing_for(model: Any, alpha: float) -> float:
    return _rounded(model.emission.smoothing * max(alpha / model.prior.alpha, 1) ** _SMOOTHING_POWER)


def default_grid(model: TopicModel, corpus: Corpus, fixed: Collection[str] = ()) -> list[dict[str, list[Any]]]:
    """Grids over the hyperparameters that matter most, except those that are `fixed`."""
    grid: dict[str, list[Any]] = {}
    prepared = prepare(model, corpus, devices=())
    model = prepared.model
    preparation, is_text = prepared.task.preparation, bool(prepared.task.is_text) and bool(model.heads)
    weighting = preparation.weighting
    length = float(preparation.mean_length if weighting is None else weighting.length / weighting.unit)
    if scenes := [head for head in model.heads if isinstance(head, SceneHinge)]:
        grid = {"C": [1.0, 3.0], "margin": [256.0, 2048.0] if scenes[0].sees_topics else [32.0, 256.0]}
    elif any(isinstance(head, Hinge) for head in model.heads):
        grid = dict(_FOR_TEXT if is_text else {"C": [0.3, 1.0, 3.0], "tau": [2, 8, 32]})
        grid["tau"] = [_rounded(scale * length) for scale in grid["tau"]]
    elif any(isinstance(head, Likelihood) for head in model.heads):
        grid = {"C": [1.0, 3.0, 10.0, 30.0, 100.0]}
    if isinstance(model.emission, Regions):
        grid["patch_weight"] = [0.2, 0.5]
    elif isinstance(model.emission, Vectors):
        grid |= {"concentration": [7.0, 10.0, 15.0]} | ({"tau": grid["tau"][:1]} if "tau" in grid else {})
    elif isinstance(model.prior, Dirichlet):
        for_text = sorted({_rounded(np.mean(model.prior.alpha).clip(least)) for least in _LEAST_ALPHAS_FOR_TEXT})
        grid["alpha"] = for_text if is_text else [0.5, 1.5] if model.heads else [0.03, 0.1, 0.3, 1.0]
    elif isinstance(model.prior, LogisticNormal):
        grid["shrinkage"] = [5.0, 100.0]
    if is_text and "method" not in fixed and type(prepared.method) is CoordinateAscent:
        grid["iterations"] = [_ITERATIONS_ON_TEXT]
    grids = [grid]
    by_rule = {name for name, value in prepared.chosen.items() if not np.isnan(value)} - set(fixed)
    if is_text and {"alpha", "smoothing"} <= by_rule:
        grids = [grid | {"alpha": [alpha], "smoothing": [_smoothing_for(model, alpha)]} for alpha in grid["alpha"]]
    # End-to-end training takes several times as long, which only dense data can afford in a search.
    is_dense = not prepared.task.facts.is_sparse() and type(model.prior) is Dirichlet
    if is_dense and type(model.emission) is Words and "tau" in grid and "method" not in fixed:
        grids.append({"method": ["end-to-end"], "C": [1.0, 3.0], "tau": grid["tau"][:2]})
    return [{name: values for name, values in each.items() if name not in fixed} for each in grids]
