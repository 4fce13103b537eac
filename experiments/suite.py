"""Default fits beside the best tuned linear model on seventeen sets, with the gap and its mean."""

import functools
import json
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common, data_sets, linear, sentences

MODELS = {"labels": mmjax.MMLDA, "tags": mmjax.MMLDATags, "targets": mmjax.MedLDARegression}


def _listed(model: mmjax.Fitted) -> str:
    names, words = model._speaks_for(), model.top_words(10, "distinctive")
    return "".join(f"{names[topic]}: {', '.join(map(str, words[topic]))}\n" for topic in model.topic_order())


@click.command(help=__doc__)
@common.data_option
@click.option("--sets", help="Names with commas between. Default: all.")
@click.option("--encoder", is_flag=True, help="Put both sides on a pretrained encoder.")
@click.option(
    "--ablations", is_flag=True, help="Add the scores with τ = 0, and from the start and one plain iteration."
)
@common.test_option
@common.seeds_option(3)
@common.out_option
def main(data: Path, sets: str | None, encoder: bool, ablations: bool, test: bool, seeds: int, out: Path) -> None:
    common.start()
    out.mkdir(parents=True, exist_ok=True)
    rows, gaps, means, defaults = [], [], [], []
    pooling = functools.lru_cache(1)(sentences.Pooling)
    for name in sets.split(",") if sets else sentences.ENCODERS if encoder else data_sets.NAMES:
        train, scored = data_sets.parts(data, name, test)
        own, title = pooling(sentences.ENCODERS[name]) if encoder else None, name + "-encoder" * encoder
        corpus = train.corpus(**{"encoder": own} if own else {})
        models = [mmjax.fit(MODELS[train.response](), corpus, seed) for seed in range(seeds)]
        new = models[0]._corpus(scored.documents)
        # The baseline is slow, and no change to mmjax moves it.
        kept = out / f"linear-{title}-{'test' if test else 'validation'}.json"
        if not kept.exists():
            kept.write_text(json.dumps((own or linear).best_linear(train, scored)))
        baseline = 100 * json.loads(kept.read_text())
        scores = [100 * linear.score(scored, model.predict(new)) for model in models]
        largest = np.sort(models[0].transform(new))[:, -3:].sum(1).mean()
        (out / f"topics-{title}.txt").write_text(_listed(models[0]), "utf-8")
        gaps.append(baseline - np.mean(scores))
        defaults.append(np.mean(scores))
        ours = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=seeds > 1):.1f}"
        rows.append([name, ours, f"{baseline:.1f}", f"{gaps[-1]:.1f}", f"{100 * largest:.0f}"])
        if ablations:
            plain = MODELS[train.response](tau=0.0, calibrate=False)
            fits = ([mmjax.fit(plain, corpus, seed, iterations=count) for seed in range(seeds)] for count in (None, 1))
            means.append([100 * np.mean([linear.score(scored, each.predict(new)) for each in found]) for found in fits])
            rows[-1] += [f"{mean:.1f}" for mean in means[-1]]
        click.echo(rows[-1], err=True)
    header = ["Set", "Topics alone", "Best linear model", "Gap", "Three largest topics' share"]
    last = ["Mean", f"{np.mean(defaults):.1f}", f"{np.mean(defaults) + np.mean(gaps):.1f}", f"{np.mean(gaps):.1f}", ""]
    last += [f"{mean:.1f}" for mean in np.mean(means, 0)] if ablations else []
    common.print_table(header + ["τ = 0", "The start alone"] * ablations, [*rows, last])


if __name__ == "__main__":
    main()
