"""Default fits beside the best tuned linear model on seventeen sets, with the gap and its mean."""

import functools
import itertools
from pathlib import Path

import click
import numpy as np

import mmjax
from experiments import common, data_sets, linear, sentences
from mmjax._fitted.score_tables import calibration_bins
from mmjax._fitted.titles import spoken_for

MODELS = {"labels": mmjax.MMLDA, "tags": mmjax.MMLDATags, "targets": mmjax.MedLDARegression}
# The iterations of a fit with τ = 0.
_ABLATIONS = {"τ = 0": None, "The start alone": 1}
_BINS = 15


def _listed(model: mmjax.Fitted) -> str:
    names, words = spoken_for(model), model.top_words(10, "distinctive")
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
    results, pooling = common.Results(), functools.lru_cache(1)(sentences.Pooling)
    for name in sets.split(",") if sets else sentences.ENCODERS if encoder else data_sets.NAMES:
        train, scored = data_sets.parts(data, name, test)
        own, title = pooling(sentences.ENCODERS[name]) if encoder else None, name + "-encoder" * encoder
        corpus = train.corpus(**{"encoder": own} if own else {})
        models = [mmjax.fit(MODELS[train.response](), corpus, seed) for seed in range(seeds)]
        new = models[0]._corpus(scored.documents)
        (out / f"topics-{title}.txt").write_text(_listed(models[0]), "utf-8")
        predictions = [model.predict(new) for model in models]
        for predicted in predictions:
            results.add(name, "mmjax", linear.score(scored, predicted))
        kept = out / f"linear-{title}-{'test' if test else 'validation'}.json"
        baseline = common.cached(kept, functools.partial((own or linear).best_linear, train, scored))
        results.add(name, "Linear model", baseline)
        results.add(name, "Difference", np.mean(results.values[name]["mmjax"]) - baseline)
        for (column, count), seed in itertools.product(_ABLATIONS.items(), range(seeds * ablations)):
            plain = mmjax.fit(MODELS[train.response](tau=0.0, calibrate=False), corpus, seed, iterations=count)
            results.add(name, column, linear.score(scored, plain.predict(new)))
        for model, predicted in zip(models, predictions, strict=True) if train.response == "labels" else ():
            is_right, sureness = predicted == scored.truth, model.predict_proba(new).max(1)
            results.add(name, "Calibration error", calibration_bins(sureness, is_right, _BINS)[0])
    results.with_mean().print("Score (%)")


if __name__ == "__main__":
    main()
