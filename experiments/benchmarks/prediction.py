"""One document's prediction, with a small and with a large vocabulary."""

import click
import numpy as np
import scipy.sparse as sp

import mmjax
from experiments import common
from mmjax._data import generated

_SIZES, _TOKENS, _ROUNDS, _CALLS = (32_000, 500_000), 1_000_000, 10, 20


@click.command(help=__doc__)
def main() -> None:
    common.start()
    rows = []
    for features in ("none", "words"):
        calls = []
        for size in _SIZES:
            counts, labels = generated.word_counts(_TOKENS, 0, size)
            fitted = mmjax.fit(mmjax.MMLDA(40, features=features), mmjax.Corpus.from_counts(counts, labels))
            calls.append((fitted, sp.csr_array(counts[:1])))
        # In turns, so that a busy machine slows both alike.
        rounds = [
            [common.warm_time(lambda f=fitted, x=one: f.predict(x), _CALLS)[2] for fitted, one in calls]  # type: ignore[misc]
            for _ in range(_ROUNDS)
        ]
        small, large = 1e3 * np.median(rounds, 0)
        rows.append([features, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"])
    common.print_table(["features", *(f"{size:,} words (ms)" for size in _SIZES), "ratio"], rows)


if __name__ == "__main__":
    main()
