"""The grid and the folds that `--tune` uses."""

from collections.abc import Collection
from typing import Any

from mmjax._data.corpus import Corpus
from mmjax._training.resolve import resolve
from mmjax.inference._defaults import DEFAULTS, leading_view
from mmjax.models import Dirichlet, LogisticNormal, SceneHinge, TopicModel, Words
from mmjax.models._heads.hinges import Hinge
from mmjax.models._heads.likelihoods import Likelihood

# A validation score on fewer documents than this is too noisy to choose by.
_VALIDATION_DOCUMENTS = 2_000
# τ is in document lengths, and the smoothing in multiples of the model's own.
_FOR_COUNTS: dict[str, list[Any]] = {"C": [0.3, 1.0, 3.0], "tau": [2, 8, 32]}
_END_TO_END_FOR_COUNTS: dict[str, list[Any]] = {"tau": [2, 8]}
# Under the weighting "tfidf".
_FOR_TEXT: dict[str, list[Any]] = {"C": [0.3, 1.0, 3.0], "tau": [150, 600]}
_END_TO_END_FOR_TEXT: dict[str, list[Any]] = {"tau": [60]}
_SMOOTHING_FOR_TEXT = (1, 2)


def default_folds(corpus: Corpus) -> int | float:
    return 0.2 if 0.2 * len(corpus) >= _VALIDATION_DOCUMENTS else 5


def _rounded(value: Any) -> float:
    return float(f"{float(value):.2g}")


def default_grid(model: TopicModel, corpus: Corpus, fixed: Collection[str] = ()) -> list[dict[str, list[Any]]]:
    """Grids over the hyperparameters that matter most, except those that are `fixed`."""
    grid: dict[str, list[Any]] = {}
    resolved = resolve(model, corpus)
    model, chosen = resolved.program.model, resolved.chosen
    view = resolved.views[leading_view(model)]
    is_text, searched = bool(view.preparation.is_tfidf) and bool(model.heads), DEFAULTS[view.blocks.kind].searched
    length = float(sum(own.preparation.mean_length for own in resolved.views.values()))

    def in_tokens(axes: dict[str, list[Any]]) -> dict[str, list[Any]]:
        return axes | {"tau": [_rounded(scale * length) for scale in axes["tau"]]}

    if scenes := [head for head in model.heads if isinstance(head, SceneHinge)]:
        grid = {"C": [1.0, 3.0], "margin": [256.0, 2048.0] if scenes[0].sees_topics else [32.0, 256.0]}
    elif any(isinstance(head, Hinge) for head in model.heads):
        grid = in_tokens(_FOR_TEXT if is_text else _FOR_COUNTS)
    elif any(isinstance(head, Likelihood) for head in model.heads):
        grid = {"C": [1.0, 3.0, 10.0, 30.0, 100.0]}
    if searched:
        grid = {name: values for name, values in grid.items() if name != "tau"} | searched
    elif is_text and "smoothing" in chosen:
        grid["smoothing"] = [_rounded(times * chosen["smoothing"]) for times in _SMOOTHING_FOR_TEXT]
    elif isinstance(model.prior, Dirichlet):
        grid["alpha"] = [0.5, 1.5] if model.heads else [0.03, 0.1, 0.3, 1.0]
    elif isinstance(model.prior, LogisticNormal):
        grid["shrinkage"] = [5.0, 100.0]
    # Where the fit chooses C itself, it does so far more cheaply.
    grids, fixed = [grid], {*fixed, *["C"] * (bool(resolved.open_heads) and len(resolved.row.C_factors) > 1)}
    # End-to-end training takes several times as long, and on sparse counts without weights too long for a search.
    is_affordable = is_text or not view.totals.is_sparse()
    is_plain = type(model.prior) is Dirichlet and type(model.emission) is Words
    if is_affordable and is_plain and "tau" in grid and "method" not in fixed:
        axes = in_tokens(_END_TO_END_FOR_TEXT if is_text else _END_TO_END_FOR_COUNTS)
        grids.append({"method": ["end-to-end"]} | axes)
    return [{name: values for name, values in each.items() if name not in fixed} for each in grids]
