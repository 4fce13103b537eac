"""Is this model good, and why: its scores beside baselines, by class, and how far its probabilities hold."""

from typing import Any

import numpy as np

from mmjax._data.corpus import Corpus
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.score_tables import calibration_bins, per_name
from mmjax._fitted.scoring import Comparison
from mmjax._fitted.titles import class_title, titles_of

_PERCENTAGES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "top5_f1": "top-5 F1",
    "object_accuracy": "regions right",
    "pixel_accuracy": "pixels right",
    "mean_iou": "mean IoU",
}
_NUMBERS = {"r2": "R²", "rmse": "root mean squared error", "perplexity": "perplexity"}
_DOCUMENTS_FOR_SHARES = 400
_CONFUSED_PAIRS = 12
_BINS = 10


def headlines(scores: dict[str, Any]) -> list[tuple[str, str]]:
    shown = [(label, f"{100 * scores[key]:.1f} %") for key, label in _PERCENTAGES.items() if key in scores]
    return shown + [(label, f"{scores[key]:.4g}") for key, label in _NUMBERS.items() if key in scores]


def beside_baselines(fitted: Fitted, corpus: Corpus, response: str, compared: Comparison) -> dict[str, Any]:
    scoring, baseline = fitted._scoring(response), fitted._baseline
    rows = {"This model": float(np.asarray(scoring.headline(compared)))}
    if baseline is not None and response == fitted._response(None):
        kind = "A linear SVM" if scoring.noun else "Ridge regression"
        tokens = "the mean vector" if "vectors" in corpus._data.blocks.kind else "TF-IDF"
        title = f"{kind} on {' and '.join([tokens, *baseline.scalings])}"
        rows[title] = float(np.asarray(scoring.headline(scoring.compare(baseline.scores(corpus), corpus))))
    has_baseline = len(rows) > 1
    rows[scoring.constant] = scoring.best_constant(compared)
    own, rival = list(rows.values())[:2]
    # Half a 95 % interval of a share of so many documents.
    noise = 1.96 * (own * (1 - own) / np.count_nonzero(compared.weights)) ** 0.5 if response == "labels" else None
    return {
        "measure": scoring.measure,
        "rows": rows,
        "has_baseline": has_baseline,
        "lead": own - rival,
        "noise": noise,
    }


def decision_shares(fitted: Fitted, corpus: Corpus) -> dict[str, float]:
    """Each block's share of the margins' size. The intercept is the same for every document, and is left out."""
    rows = np.unique(np.linspace(0, len(corpus) - 1, _DOCUMENTS_FOR_SHARES).astype(int))
    sizes = {"topics": 0.0}
    for why in fitted.explain(corpus[rows]):
        for block, part in why.blocks.items():
            name = "topics" if block == "bounds" else block
            sizes[name] = sizes.get(name, 0.0) + abs(part)
    sizes.pop("intercept", None)
    return {name: size / (sum(sizes.values()) or 1) for name, size in sizes.items()}


def by_name(fitted: Fitted, response: str, compared: Comparison) -> list[dict[str, Any]]:
    """Precision, recall, F1 and support of each class or tag, the weakest first."""
    flags: Any = fitted._scoring(response).flags(compared)
    weights, codes, titles = (
        compared.weights,
        np.arange(len(compared.names)),
        titles_of(fitted, response, compared.names),
    )
    is_true = flags[0] & (weights[:, None] > 0)
    found = per_name(tuple(codes), is_true, flags[1], weights)
    rows: list[dict[str, Any]] = [
        row | {"name": titles[int(code)], "support": int(is_true[:, int(code)].sum())} for code, row in found.items()
    ]
    return sorted(rows, key=lambda row: (row["f1"], -row["support"]))


def confused_pairs(fitted: Fitted, scores: dict[str, Any]) -> list[dict[str, Any]]:
    counts, titles = np.array(scores["confusion_matrix"]), [class_title(fitted, each) for each in scores["classes"]]
    wrong = counts - np.diag(counts.diagonal())
    pairs = (divmod(int(cell), len(counts)) for cell in np.argsort(-wrong, None, "stable")[:_CONFUSED_PAIRS])
    return [
        {"truth": titles[a], "prediction": titles[b], "count": int(wrong[a, b]), "share": wrong[a, b] / counts[a].sum()}
        for a, b in pairs
        if wrong[a, b]
    ]


def calibration(fitted: Fitted, corpus: Corpus, response: str, compared: Comparison) -> dict[str, Any] | None:
    """Of the predicted class, or of each predicted tag."""
    if not fitted._is_calibrated(response):
        return None
    # The further columns are of names that only the data has.
    scoring, rows_known = fitted._scoring(response), compared.weights > 0
    flags: Any = scoring.flags(compared)
    scores, truth, chosen = (np.asarray(each)[:, : len(scoring.names)] for each in (compared.scores, *flags))
    chosen = chosen & rows_known[:, None]
    confidence, is_right = fitted._probabilities(response, corpus)(scores)[chosen], truth[chosen]
    error, sizes, said, right = calibration_bins(confidence, is_right, _BINS)
    rows = [(int(size), a / size, b / size) for size, a, b in zip(sizes, said, right, strict=True) if size]
    return {"error": error, "rows": rows[::-1]}
