"""One pass of an encoder for both sides: its token vectors for mmjax, and its sentence vectors for a linear model."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

from experiments.data_sets import Part
from experiments.linear import score
from mmjax._io.language import bert

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENCODERS = dict.fromkeys(
    ("banking77", "clinc150", "reviews", "sst5", "emobank", "banking77-10", "clinc150-10", "ag-news"), bert.MINILM
)
ENCODERS |= dict.fromkeys(("chinese-reviews", "german-news"), MULTILINGUAL)
_C_VALUES = (0.3, 3.0, 30.0, 300.0)


class Pooling:
    """An encoder that keeps each text's mean over all pieces, as Sentence Transformers does, and all windows."""

    def __init__(self, source: str) -> None:
        self.model = bert.load(source, None)
        self.seen: dict[str, tuple[Any, Any, Any]] = {}

    def __call__(self, texts: list[str]) -> list[tuple[Any, Any]]:
        new = list(set(texts) - self.seen.keys())
        for text, (windows, spans) in zip(new, self.model.by_window(new) if new else (), strict=True):
            pieces = self.model.pieces(windows)
            self.seen[text] = pieces, spans, np.concatenate(windows or [pieces]).sum(0)
        return [self.seen[text][:2] for text in texts]

    def best_linear(self, train: Part, scored: Part) -> float:
        """Logistic or ridge regression on texts that were seen, with C chosen on a fifth of the training part."""

        def fitted(known: Part, new: Part, C: float) -> float:
            inputs = [normalize([self.seen[text][2] for text in part.documents]) for part in (known, new)]
            model = Ridge(3 / C) if known.response == "targets" else LogisticRegression(C=C, max_iter=1000, tol=1e-5)
            return score(new, model.fit(np.float32(inputs[0]), known.truth.tolist()).predict(inputs[1]))

        rest, held = train.split(0.2, seed=1)
        return fitted(train, scored, max(_C_VALUES, key=lambda C: fitted(rest, held, C)))
