"""The commands that show what a model learned: topics, explain and report."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, options, output
from mmjax._cli.options import COUNT, PATH
from mmjax._cli.process import say, start_jax
from mmjax._errors import InputError


@click.command()
@options.model_file
@click.option("--top", type=COUNT, default=10, show_default=True, help="Words, or patches, for each topic.")
@click.option(
    "--data",
    type=PATH,
    multiple=True,
    help="Documents on which to add each topic's share, NPMI coherence and typical documents.",
)
@click.option("--split", metavar="NAME", help="The split of --data.")
@click.option("--plot", type=PATH, help="Draw the top words, or typical patches from --data, as PNG, PDF or SVG.")
@click.option(
    "--ranking",
    type=click.Choice(["distinctive", "plain"]),
    default="distinctive",
    show_default=True,
    help="The words that set a topic apart, or its most probable ones.",
)
@click.option(
    "--typical",
    type=click.IntRange(0),
    default=2,
    show_default=True,
    help="Typical documents of --data for each topic.",
)
@click.option(
    "--stability", is_flag=True, help="Fit three times more on --data, and add how surely each topic returns."
)
@options.columns
@options.keep_columns
@options.as_json
def topics(
    model: Path, top: int, ranking: str, typical: int, stability: bool, plot: Path | None, as_json: bool, **given: Any
) -> None:
    """List each topic's top words, and what it speaks for."""
    if stability and not given["data"]:
        raise InputError("--stability fits the model again. Give its training data with --data.")
    if (given["keep_columns"] or given["columns"]) and not given["data"]:
        raise InputError("Columns are shown beside typical documents. Give some with --data.")
    start_jax()
    from mmjax._cli import applying
    from mmjax._data.texts import TYPICAL_LENGTH, excerpt
    from mmjax._fitted.titles import spoken_for
    from mmjax._io.tables.columns import caption, kept_columns

    guard.claim(picture=plot)
    fitted = applying.load_model(model, given)
    corpus = applying.read_whole(fitted, given, "training" if stability else "applying") if given["data"] else None
    guard.check()
    columns: dict[str, Any] = {"topic": range(fitted.num_topics)}
    has_words = fitted._has_words
    if fitted.topic_names:
        columns["name"] = [name or "" for name in fitted.topic_names]
    if corpus is not None:
        columns["share"] = fitted.transform(corpus).mean(0).tolist()
    if corpus is not None and has_words:
        columns["npmi"] = fitted.coherence(corpus, ranking=ranking).tolist()
    if stability:
        columns["stability"] = fitted.stability(corpus).tolist()
    if fitted.classes or fitted.tag_names:
        columns["speaks_for"] = spoken_for(fitted)
    if uncovered := fitted.uncovered_topics:
        columns["no_class"] = [topic in uncovered for topic in columns["topic"]]
    if has_words:
        columns["words"] = fitted.top_words(top, ranking)
    if corpus is not None and typical:
        shown = [excerpt(text, TYPICAL_LENGTH) for text in corpus.texts] if corpus.texts else corpus.names
        kept = kept_columns(corpus, given["keep_columns"])
        columns["typical"] = [
            [caption(kept, row) + shown[row] for row in rows] for rows in fitted.typical_documents(corpus, typical)
        ]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if not as_json:
        rows = [rows[topic] for topic in fitted.topic_order()]
        if unused := fitted.num_topics - len(rows):
            say(f"Training left {unused} of the {fitted.num_topics} topics unused. They are not shown.")
    if plot is not None:
        from mmjax import plots

        has_patches = fitted._encoder is not None and fitted._encoder.kind == "images"
        if has_patches and corpus is None:
            raise InputError("Patches are cut from photographs. Give some with --data.")
        output.write_figure(
            plots.patches(fitted, corpus, top) if has_patches else plots.words(fitted, top, ranking), plot
        )
    if as_json:
        output.print_json(rows)
    else:
        # A text is too long for a column, so it stands below its topic.
        below: list[list[str]] = [row.pop("typical", []) if corpus is not None and corpus.texts else [] for row in rows]
        output.print_table([list(rows[0]), *([_shown(value) for value in row.values()] for row in rows)], [[], *below])


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if isinstance(value, bool):
        return "yes" * value
    return f"{value:.3f}" if isinstance(value, float) else str(value)


@click.command()
@options.model_file
@options.data
@options.responses
@click.option("--top", type=COUNT, default=3, show_default=True, help="Topics to name for each document.")
@click.option("--words", type=COUNT, default=5, show_default=True, help="Words to name for and against.")
@click.option(
    "--overlays", type=PATH, metavar="FOLDER", help="Write each photograph here, lit where its evidence lies."
)
@options.as_json
def explain(model: Path, top: int, words: int, overlays: Path | None, as_json: bool, **given: Any) -> None:
    """Split each prediction's margin among the feature blocks, the topics and the words, as CSV."""
    start_jax()
    from mmjax._cli import applying, explaining, mask_files

    guard.claim()
    fitted = applying.load_model(model, given)
    parts = applying.read_parts(fitted, given, lambda source: mask_files.claim(fitted, source, None, overlays))
    if overlays is not None:
        parts = list(parts)
        mask_files.write_evidence(fitted, parts[0], overlays)
    rows = explaining.rows(fitted, parts, top, words, as_json)
    if as_json:
        output.print_json(list(rows))
    else:
        output.write_csv(rows, None)


@click.command()
@options.model_file
@options.data
@options.responses
@click.option("--out", type=PATH, required=True, help="The HTML file to write.")
@options.keep_columns
def report(model: Path, out: Path, **given: Any) -> None:
    """Write one self-contained HTML page about the model on DATA."""
    start_jax()
    from mmjax._cli import applying
    from mmjax._report import report_page

    guard.claim(out)
    fitted = applying.load_model(model, given)
    page = report_page(
        fitted,
        applying.read_whole(fitted, given, "scoring"),
        f"{model.name} on {given['data'][0].name}",
        given["keep_columns"],
    )
    with guard.outputs().writing(out) as file:
        file.write(page)
    say(f"Wrote {out}.")
