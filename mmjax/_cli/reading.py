"""The commands that show what a model learned: topics, explain and report."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import options, output
from mmjax._cli.options import COUNT, PATH
from mmjax._cli.process import say, start_jax
from mmjax._errors import InputError


@click.command()
@options.model_file
@click.option("--top", type=COUNT, default=10, show_default=True, help="Words, or patches, for each topic.")
@click.option(
    "--data", type=PATH, multiple=True, help="Documents on which to add each topic's share and NPMI coherence."
)
@click.option("--split", metavar="NAME", help="The split of --data.")
@click.option("--plot", type=PATH, help="Write a PNG picture of the top words, or of typical patches from --data.")
@options.as_json
def topics(model: Path, top: int, plot: Path | None, as_json: bool, **given: Any) -> None:
    """List each topic's top words, and what it speaks for."""
    start_jax()
    from mmjax._cli import applying

    fitted = applying.load_model(model, given, plot)
    corpus = applying.read_whole(fitted, given) if given["data"] else None
    columns: dict[str, Any] = {"topic": range(fitted.model.num_topics)}
    if corpus is not None:
        columns |= {"share": fitted.transform(corpus).mean(0).tolist(), "npmi": fitted.coherence(corpus).tolist()}
    if fitted.classes or fitted.tag_names:
        columns["speaks_for"] = fitted._speaks_for()
    columns["words"] = fitted.top_words(top)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if plot is not None:
        from mmjax import plots

        has_patches = fitted._encoder is not None and fitted._encoder.kind == "images"
        if has_patches and corpus is None:
            raise InputError("Patches are cut from photographs. Give some with --data.")
        output.write_figure(plots.patches(fitted, corpus, top) if has_patches else plots.words(fitted, top), plot)
    if as_json:
        output.print_json(rows)
    else:
        output.print_table([list(columns), *([_shown(value) for value in row.values()] for row in rows)])


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.3f}" if isinstance(value, float) else str(value)


@click.command()
@options.model_file
@options.data
@click.option("--top", type=COUNT, default=3, show_default=True, help="Topics to name for each document.")
@options.as_json
def explain(model: Path, top: int, as_json: bool, **given: Any) -> None:
    """Split each prediction's margin among the feature blocks and the topics, as CSV."""
    start_jax()
    from mmjax._cli import applying

    fitted = applying.load_model(model, given)
    words = fitted.top_words(3)

    def row(name: str, why: Any) -> dict[str, Any]:
        about = {"input": name, "prediction": why.prediction, "rival": why.rival, "margin": why.margin}
        main = [
            {"topic": k, "mix": float(why.mix[k]), "margin": float(why.topics[k]), "words": words[k]}
            for k in why.main_topics(top)
        ]
        if as_json:
            return about | {"blocks": why.blocks, "shares": why.shares, "topics": main}
        named = [
            f"{topic['topic']} ({' '.join(topic['words'])})" if fitted.vocabulary else str(topic["topic"])
            for topic in main
        ]
        shares = {f"share_{block}": share for block, share in why.shares.items()}
        return about | shares | {"main_topics": "; ".join(named)}

    parts = applying.read_parts(fitted, given)
    rows = (row(name, why) for part in parts for name, why in zip(part.names, fitted.explain(part), strict=True))
    if as_json:
        output.print_json(list(rows))
    else:
        output.write_csv(rows, None)


@click.command()
@options.model_file
@options.data
@options.responses
@click.option("--out", type=PATH, required=True, help="The HTML file to write.")
def report(model: Path, out: Path, **given: Any) -> None:
    """Write one self-contained HTML page about the model on DATA."""
    start_jax()
    from mmjax._cli import applying
    from mmjax._report import write_report

    fitted = applying.load_model(model, given, out)
    write_report(fitted, applying.read_whole(fitted, given), out, f"{model.name} on {given['data'][0].name}")
    say(f"Wrote {out}.")
