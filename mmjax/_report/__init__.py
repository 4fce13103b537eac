"""One self-contained HTML page about a fitted model and some data."""

import base64
import hashlib
import io
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mmjax import plots
from mmjax._data.corpus import Corpus
from mmjax._fitted.evaluation import all_scores
from mmjax._fitted.fitted import Fitted
from mmjax._fitted.inferring import with_bounds
from mmjax._report import mistakes, topics, verdict
from mmjax.inference._state import Status

_ENDINGS = {
    Status.CONVERGED: "converged",
    Status.ITERATION_LIMIT: "took all its iterations",
    Status.GAP_OPEN: "ended before the classifier was solved",
    Status.ONE_CLASS: "ended with one class for every document",
    Status.DIVERGED: "diverged, and this is its last finite state",
}
_MOST_CORRELATED_TOPICS = 60


def _data_uri(picture: Figure | Image.Image | np.ndarray) -> str:
    buffer, kind = io.BytesIO(), "png" if isinstance(picture, Figure) else "jpeg"
    if isinstance(picture, Figure):
        picture.savefig(buffer, format=kind, dpi=120)
    else:
        (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(buffer, kind, quality=78)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _scored(fitted: Fitted, corpus: Corpus, measured: dict[str, Any]) -> dict[str, Any]:
    """All that needs the truth."""
    responses = fitted.model._responses()
    given = [response for response in responses if response in corpus._data.responses]
    can_score = given or not responses or (fitted.object_names and corpus.object_names)
    scores = all_scores(fitted, corpus, measured) if can_score else {}
    compared = {response: fitted._scoring(response).compare(measured[response], corpus) for response in given}
    main = (given[0], compared[given[0]]) if given else None
    return {
        "headlines": verdict.headlines(scores),
        "scored": scores.get("documents"),
        "trained_on": scores.get("trained_on"),
        "verdict": main and verdict.beside_baselines(fitted, corpus, *main),
        "tables": {
            noun: verdict.by_name(fitted, response, each)
            for response, each in compared.items()
            if (noun := fitted._scoring(response).noun)
        },
        "objects": scores.get("per_object_pixels", scores.get("per_object", {})),
        "objects_by": "pixel" if "per_object_pixels" in scores else "region",
        "pairs": verdict.confused_pairs(fitted, scores) if "labels" in given else [],
        "abstention": scores.get("abstention", []),
        "calibration": main and verdict.calibration(fitted, corpus, *main),
        "mistakes": mistakes.worst_mistakes(fitted, corpus, *main) if main else [],
    }


def _contents(fitted: Fitted, corpus: Corpus, kept: list[str] | None) -> dict[str, Any]:
    measured = fitted._measure(corpus, with_bounds)
    mixes, model, collection = np.asarray(fitted.transform(corpus)), fitted.model, corpus._origin.collection
    has_photographs = collection is not None and collection.kind == "images"
    cards = topics.topic_cards(fitted, corpus, mixes, has_photographs, kept)
    has_correlations = "covariance" in fitted.params and model.num_topics <= _MOST_CORRELATED_TOPICS
    return {
        "model": type(model).__name__,
        "num_topics": fitted.num_topics,
        "features": model.features,
        "ending": _ENDINGS[fitted.status],
        "documents": len(corpus),
        "has_vocabulary": fitted.vocabulary is not None,
        "shares": verdict.decision_shares(fitted, corpus) if model._responses() else {},
        "topics": cards,
        "quality": None if model._responses() else topics.quality(cards),
        "spoken_for": sorted({name for card in cards for name in card["speaks_for"]}, key=str.casefold),
        "history": plots.history(fitted),
        "correlations": plots.correlations(fitted) if has_correlations else None,
        **_scored(fitted, corpus, measured),
        **(topics.photograph_maps(fitted, corpus, mixes) if has_photographs else {"maps": [], "regions": []}),
    }


def report_page(fitted: Fitted, corpus: Corpus, title: str, keep_columns: list[str] | None = None) -> bytes:
    folder = Path(__file__).parent
    loader = jinja2.FileSystemLoader(folder)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    filters: dict[str, Any] = {"uri": _data_uri, "percent": lambda share: f"{100 * share:.1f}\u00a0%"}
    environment.filters.update(filters)
    # The page's policy lets only the script with this digest run.
    script = (folder / "filter.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template("report.html")
    page = template.render(title=title, script=script, digest=digest, **_contents(fitted, corpus, keep_columns))
    return page.encode(errors="replace")
