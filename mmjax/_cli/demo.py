"""The demo: scikit-learn's handwritten digits, whose pixels count ink, as bags of words."""

import warnings
from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, output
from mmjax._cli.options import PATH
from mmjax._cli.process import say, start_jax

_TOPICS = 20
_C_VALUES = [0.3, 1.0, 3.0, 10.0]
_FOLDS = 3


def _tuned_svm(train: Any, labels: Any) -> Any:
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import LinearSVC

    # The features are scaled as mmjax scales its own, so that the same values of C are fair to both.
    scale = train.var(0).sum()
    return GridSearchCV(LinearSVC(), {"C": [C / scale for C in _C_VALUES]}, cv=_FOLDS).fit(train, labels)


@click.command()
@click.option("--out", type=PATH, default=Path("mmjax-demo.png"), show_default=True, help="The picture of the topics.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True)
def demo(out: Path, seed: int) -> None:
    """Train on handwritten digits, compare with LDA followed by an SVM, and draw the topics."""
    guard.claim(picture=out)
    guard.check()
    start_jax()
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.model_selection import train_test_split

    import mmjax

    # A corner pixel may have ink in a test image only, which is nothing to act on here.
    warnings.filterwarnings("ignore", "Ignored", mmjax.MmjaxWarning)
    pixels, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(
        pixels, digits, test_size=0.4, stratify=digits, random_state=seed
    )
    say(f"{len(train)} training and {len(test)} test images of 8 × 8 pixels. C is cross-validated for each method.")
    corpus = mmjax.Corpus.from_counts(train, train_digits)
    fitted: Any = mmjax.sweep(mmjax.MMLDA(_TOPICS), corpus, {"C": _C_VALUES}, folds=_FOLDS, key=seed).best
    say("Fitting scikit-learn's baselines")
    lda = LatentDirichletAllocation(_TOPICS, max_iter=30, max_doc_update_iter=30, random_state=seed).fit(train)
    baselines = {
        f"LDA with {_TOPICS} topics, then an SVM": lambda counts: np.sqrt(lda.transform(counts)),
        "SVM on all 64 pixels, no topics": lambda counts: np.sqrt(counts / counts.sum(1, keepdims=True)),
    }
    scores = {f"MMLDA with {_TOPICS} topics": fitted.score(mmjax.Corpus.from_counts(test, test_digits))}
    scores |= {
        name: _tuned_svm(features(train), train_digits).score(features(test), test_digits)
        for name, features in baselines.items()
    }
    output.print_table(
        [["method", "test accuracy"], *([name, f"{100 * score:.1f} %"] for name, score in scores.items())]
    )
    output.write_figure(mmjax.plots.topic_images(fitted, (8, 8)), out)
    say(f"Wrote {out}: the topics, each with the digit that it speaks for.")
