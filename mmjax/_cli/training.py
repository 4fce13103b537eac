"""The commands that train: fit and sweep."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, options, output
from mmjax._cli.options import COUNT, MODELS, PATH, Values
from mmjax._cli.process import say, start_jax
from mmjax._errors import InputError

_HYPERPARAMETERS = {
    "num_topics": (
        ("--topics",),
        COUNT,
        "The number of topics. Default: 40 or two a class; 60 for scenes; more on patches.",
    ),
    "C": (("--C", "-C"), float, "How much a head's loss counts against the size of its weights."),
    "tau": (("--tau",), float, "How much the heads shape the topics. Default: by the data."),
    "softness": (("--softness",), float, "How far a hinge's corner is rounded. 0 is the papers' hinge."),
    "alpha": (("--alpha",), float, "The Dirichlet's concentration for each topic."),
    "smoothing": (("--smoothing",), float, "The pseudo-count of each word in each topic."),
    "shrinkage": (("--shrinkage",), float, "For logistic normal priors, the pseudo-count behind the covariance."),
    "patch_weight": (("--patch-weight",), float, "For scenes, the weight of a region's patches."),
    "concentration": (("--concentration",), float, "With --patches, how closely a patch keeps to its topic."),
    "margin": (("--margin",), float, "For --model scene, the margin in nats."),
    "epsilon": (("--epsilon",), float, "For --model medlda-regression, the error that is free."),
    "min_count": (("--min-tag-count",), COUNT, "Drop tags of fewer documents. Default: 3."),
}


def training_options(as_lists: bool) -> options.Decorator:
    return options.combined(
        options.data,
        options.responses,
        click.option(
            "--unlabelled",
            type=PATH,
            multiple=True,
            metavar="DATA",
            help="Further documents, whose classes are inferred.",
        ),
        click.option("--seed-words", type=PATH, help="A file with a class and a few of its words on each line."),
        click.option(
            "--latent-labels/--no-latent-labels",
            default=None,
            help="--no-latent-labels lets unlabelled documents shape the topics only.",
        ),
        click.option(
            "--model",
            "name",
            type=click.Choice(list(MODELS)),
            help="Default: mmlda; without classes, mmlda-tags or medlda-regression.",
        ),
        click.option(
            "--features",
            metavar="LIST",
            help="What heads see beside the topics: words, gist, dino, none. Default: words,gist for images.",
        ),
        *(
            click.option(*flags, name, type=Values(kind) if as_lists else kind, help=text)
            for name, (flags, kind, text) in _HYPERPARAMETERS.items()
        ),
        click.option(
            "--weighting",
            type=click.Choice(["auto", "tfidf", "length", "none"]),
            help="How words are weighted; none is the papers' way. Default: auto.",
        ),
        click.option("--learn-alpha", is_flag=True, default=None, help="Estimate alpha by Newton's method."),
        click.option(
            "--refit/--no-refit",
            default=None,
            help="--no-refit keeps the head that saw label-tilted topics, as the paper does.",
        ),
        click.option(
            "--calibrate/--no-calibrate",
            default=None,
            help="--no-calibrate saves time, and gives no --proba or --abstain.",
        ),
        click.option("--balanced", is_flag=True, help="Weight each class by the inverse of its size."),
        click.option(
            "--method", type=click.Choice(["coordinate", "collapsed", "end-to-end", "svi"]), help="Default: coordinate."
        ),
        click.option("--iterations", type=COUNT, help="The most iterations."),
        click.option("--vocabulary", type=PATH, help="For a count file, a file with one word on each line."),
        click.option(
            "--stop-words", metavar="LANGUAGE|FILE", help="For texts, words to drop: a code such as de, or a file."
        ),
        click.option("--ngrams", type=COUNT, help="For texts, the most words in a token. Default: 2 for short ones."),
        click.option(
            "--stem-length",
            type=click.IntRange(0),
            help="Add each word's first letters as a token. Default: 4; 0 for none.",
        ),
        click.option(
            "--min-df", type=options.count_or_share, metavar="N|SHARE", help="Drop tokens of fewer texts. Default: 2."
        ),
        click.option("--max-df", type=options.count_or_share, metavar="N|SHARE", help="Drop tokens of more texts."),
        click.option("--codewords", type=COUNT, help="For images, the size of the codebook. Default: 250."),
        click.option(
            "--patches",
            type=click.Choice(["dino", "sift"]),
            help="Fit topics on the patch vectors themselves, with no codebook and by default no features.",
        ),
        click.option(
            "--grid",
            type=COUNT,
            metavar="N",
            help="With --patches dino, the patches a side. Default: 16; 32 for small objects.",
        ),
        click.option(
            "--places",
            type=click.Choice(["auto", "none", "bands", "cells", "peaks", "cells+peaks"]),
            help="Let the head see the topics in 3 bands or 9 cells, and at their best patches. Default: all.",
        ),
        click.option("--no-masks", is_flag=True, help="Train without the index's masks."),
        click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, show_default=True),
    )


def given_values(given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in _HYPERPARAMETERS if given[name] is not None}


def _describe(setting: dict[str, Any]) -> str:
    flags = {name: flags[0] for name, (flags, _, _) in _HYPERPARAMETERS.items()}
    return " ".join(f"{flags.get(name, '--' + name)} {value}" for name, value in setting.items())


@click.command()
@training_options(as_lists=False)
@click.option("--out", type=PATH, required=True, help="The model file to write.")
@click.option("--tune", is_flag=True, help="Choose the hyperparameters that are not given, on validation folds.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="FRACTION",
    help="Keep this part back and score on it.",
)
@click.option("--stream", is_flag=True, help="Train in mini-batches, for a count file larger than memory.")
@click.option("--baseline", is_flag=True, help="Also train a plain linear model, for the report to compare with.")
@click.pass_context
def fit(
    context: click.Context, out: Path, tune: bool, holdout: float | None, stream: bool, baseline: bool, **given: Any
) -> None:
    """Train a model on DATA."""
    guard.claim(model=out)
    others = tune, holdout, baseline, *(given[name] for name in ("method", "iterations", "balanced", "unlabelled"))
    if stream and any(others):
        raise InputError(
            "--stream does not go with --tune, --holdout, --baseline, --method, --iterations, --balanced or "
            "--unlabelled. Leave them out."
        )
    start_jax()
    import mmjax
    from mmjax._cli.job import Job, with_baseline
    from mmjax._training.fit import is_streamed

    job = Job(given, given_values(given))
    if stream:
        fitted, held = job.fit_streamed(), None
    else:
        model, corpus, held = job.load(holdout, baseline)
        how = {"key": given["seed"], "method": given["method"], "iterations": given["iterations"]}
        if tune:
            chosen = mmjax.sweep(model, corpus, job.default_grid(model, corpus), refit=False, **how)
            setting, flags = dict(chosen.best_setting), _describe(chosen.best_setting)
            score = chosen.scores[chosen.settings.index(setting)].mean()
            say(f"Chose {flags}, with a validation score of {score:.4f}.")
            how["method"] = setting.pop("method", how["method"])
            model = model.replace(**setting)
            context.meta["resume"] = f"To resume, give {flags} in place of --tune."
        has_checkpoints = how["method"] or how["iterations"] or not is_streamed(model, corpus)
        context.meta["resume"] = context.meta.get("resume", "Run the same command again to resume.") * bool(
            has_checkpoints
        )
        folder = out.with_name(f"{out.name}.checkpoints")
        fitted = mmjax.fit(model, corpus, checkpoint=folder if has_checkpoints else None, **how)
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    if fitted.status == mmjax.Status.DIVERGED:
        raise InputError(f"The fit diverged, so {out} was not written. Lower --tau or --C.")
    if baseline:
        fitted = with_baseline(fitted, corpus, given["seed"])
    guard.save(fitted, out)
    shown = {
        name: value
        for name, value in fitted.chosen.items()
        if name in (*_HYPERPARAMETERS, "weighting", "iterations", "trust")
    }
    if shown:
        say(f"Defaults for this data: {', '.join(f'{name} {value}' for name, value in shown.items())}.")
    say(f"Wrote {out}: {type(fitted.model).__name__} with {fitted.model.num_topics} topics.")
    if uncovered := fitted.uncovered_topics:
        say(f"No class covers the topics {', '.join(map(str, uncovered))}. See them with `mmjax topics --data`.")
    if unlocated := fitted.unlocated_tags:
        say(
            output.printable(
                f"These tags are predicted, but not painted: {', '.join(map(str, unlocated))}. "
                "Nearly every photograph has them, so tags cannot tell where they are. "
                "One mask that outlines them would help."
            )
        )
    if fitted._encoder and fitted._encoder.kind == "images" and not (given["patches"] or given["dino"]):
        say("--patches dino (an 88 MB download) makes topics that are objects, decide better and find tags' pixels.")
    if fitted._encoder and fitted._encoder.kind == "texts" and not given["encoder"]:
        say("--encoder minilm (a 91 MB download) learns English texts from fewer labels, and groups words by meaning.")
    if held is not None:
        output.print_scores(fitted.evaluate(held))


@click.command()
@training_options(as_lists=True)
@click.option("--folds", type=float, help="A number of folds, or a fraction to hold out. Default: by the data's size.")
@click.option("--seeds", type=COUNT, default=1, show_default=True, help="Fits of each fold.")
@click.option("--out", type=PATH, help="Write the best model here, fitted on all of DATA.")
@click.option("--plot", type=PATH, help="Write a picture of the scores here, as PNG, PDF or SVG.")
def sweep(folds: float | None, seeds: int, out: Path | None, plot: Path | None, **given: Any) -> None:
    """Score a grid, such as --C 0.1,1,10 --topics 20,40, and print it as CSV.

    Without any list, the grid is that of `fit --tune`.
    """
    guard.claim(model=out, picture=plot)
    start_jax()
    import mmjax
    from mmjax._cli.job import Job

    lists = given_values(given)
    job = Job(given, {name: values[0] for name, values in lists.items()})
    model, corpus, _ = job.load(None)
    has_list = any(len(values) > 1 for values in lists.values())
    grid: Any = lists if has_list else job.default_grid(model, corpus)
    how = {"key": given["seed"], "method": given["method"], "iterations": given["iterations"]}
    result = mmjax.sweep(model, corpus, grid, folds=folds, seeds=seeds, refit=out is not None, **how)
    output.write_csv(result.table, None)
    if len(result.ties) > 1:
        say(f"No setting leads by more than the spread: {'; '.join(map(_describe, result.ties))}.")
    say(f"{'Chose' if len(result.ties) > 1 else 'Best:'} {_describe(result.best_setting)}")
    if plot is not None:
        output.write_figure(result.plot(), plot)
    if out is not None and result.best is not None:
        guard.save(result.best, out)
