"""The commands that go from a model to findings: effects and shares."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, options, output
from mmjax._cli.options import PATH, Values
from mmjax._cli.process import say, start_jax
from mmjax._errors import InputError

_level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="That of the intervals.",
)
_out = click.option("--out", type=PATH, help="Write to this CSV file instead of standard output.")


@click.command()
@options.model_file
@options.data
@click.argument("formula")
@click.option(
    "--cluster", metavar="COLUMN", help="Documents that share its value, such as an author, are not independent."
)
@click.option("--weights", metavar="COLUMN", help="How much each document counts.")
@_level
@click.option("--held-out", is_flag=True, help="Says that a model of another account was not trained on DATA.")
@click.option(
    "--plot",
    type=(str, PATH),
    multiple=True,
    metavar="COLUMN FILE",
    help="Draw this column's effect as PNG, PDF or SVG.",
)
@click.option("--topics", type=Values(click.IntRange(0)), help="The topics to draw. Default: those that move most.")
@_out
def effects(
    model: Path,
    formula: str,
    plot: tuple[tuple[str, Path], ...],
    topics: list[int] | None,
    out: Path | None,
    **given: Any,
) -> None:
    """Regress each topic's share on a FORMULA of DATA's columns, such as "party + bs(year, df=5)", as CSV.

    The formula is Python code, so run only your own.
    """
    if topics and not plot:
        raise InputError("--topics chooses what is drawn. Give --plot COLUMN FILE too.")
    start_jax()
    from mmjax._cli import applying

    guard.claim(out)
    for _, path in plot:
        guard.claim(picture=path)
    fitted = applying.load_model(model, given)
    how = {name: given[name] for name in ("cluster", "weights", "level", "held_out")}
    found = fitted.effects(applying.read_whole(fitted, given), formula, **how)
    figures = [(found.plot(name, topics), path) for name, path in plot]
    if not given["cluster"]:
        say("The intervals take the documents for independent. If several share a source, give --cluster.")
    output.write_csv(found.table, out)
    for figure, path in figures:
        output.write_figure(figure, path)


@click.command()
@options.model_file
@options.data
@click.option("--by", metavar="COLUMN", help="Give the shares for each of its values, or for dates each month.")
@click.option(
    "--training", type=PATH, metavar="DATA", help="The model's own data, to measure its mistakes by four more fits."
)
@_level
@_out
def shares(model: Path, by: str | None, training: Path | None, level: float, out: Path | None, **given: Any) -> None:
    """Estimate each class's share of DATA, corrected for the model's mistakes, as CSV."""
    start_jax()
    from mmjax._cli import applying
    from mmjax._fitted.titles import class_title

    guard.claim(out)
    fitted = applying.load_model(model, given)
    known = training and applying.read_whole(fitted, {"data": (training,)}, "training")
    rows = fitted.shares(applying.read_whole(fitted, given), by=by, level=level, training=known).table
    if fitted.class_names:
        rows = [row | {"class_name": class_title(fitted, row["class"])} for row in rows]
    output.write_csv(rows, out)
