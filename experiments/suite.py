"""Default fits beside the best tuned linear model on sixteen sets, with the gap and its mean."""

import json
from pathlib import Path
from typing import Any

import click
import numpy as np

import mmjax
from experiments import common, data_sets, linear

MODELS = {"labels": mmjax.MMLDA, "tags": mmjax.MMLDATags, "targets": mmjax.MedLDARegression}


def fitted(train: mmjax.Corpus, response: str, seed: int, **how: Any) -> mmjax.Fitted:
    return mmjax.fit(MODELS[response](), train, seed, **how)


def _listed(model: mmjax.Fitted) -> str:
    lines = zip(model._speaks_for(), model.top_words(10, "distinctive"), strict=True)
    return "".join(f"{names}: {', '.join(map(str, words))}\n" for names, words in lines if words)


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", default=",".join(data_sets.NAMES))
@click.option("--test", is_flag=True, help="Score on the test parts, and not on a fifth of each training part.")
@common.seeds_option(3)
@common.out_option
def main(data: Path, sets: str, test: bool, seeds: int, out: Path) -> None:
    common.start()
    out.mkdir(parents=True, exist_ok=True)
    rows, gaps = [], []
    for name in sets.split(","):
        train, scored = data_sets.parts(data, name, test)
        # The baseline is slow, and no change to mmjax moves it.
        kept = out / f"linear-{name}-{'test' if test else 'validation'}.json"
        if not kept.exists():
            kept.write_text(json.dumps(linear.best_linear(train, scored)))
        baseline, corpus = 100 * json.loads(kept.read_text()), train.corpus()
        models = [fitted(corpus, train.response, seed) for seed in range(seeds)]
        new = models[0]._corpus(scored.documents)
        scores = [100 * linear.score(scored, model.predict(new)) for model in models]
        largest = np.sort(models[0].transform(new))[:, -3:].sum(1).mean()
        (out / f"topics-{name}.txt").write_text(_listed(models[0]), "utf-8")
        gaps.append(baseline - np.mean(scores))
        ours = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=seeds > 1):.1f}"
        rows.append([name, ours, f"{baseline:.1f}", f"{gaps[-1]:.1f}", f"{100 * largest:.0f}"])
        click.echo(rows[-1], err=True)
    header = ["Set", "Topics alone", "Best linear model", "Gap", "Three largest topics' share"]
    common.print_table(header, [*rows, ["Mean", "", "", f"{np.mean(gaps):.1f}", ""]])


if __name__ == "__main__":
    main()
