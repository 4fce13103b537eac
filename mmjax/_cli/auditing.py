"""The command that lists labels to check and documents to label."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, output
from mmjax._cli.options import COUNT, PATH
from mmjax._cli.process import say, start_jax
from mmjax._cli.training import given_values, training_options


@click.command()
@training_options(as_lists=False)
@click.option("--top", type=COUNT, default=100, show_default=True, help="The most rows to check, and to label.")
@click.option("--out", type=PATH, help="Write to this CSV file. If it is a worksheet, what was typed counts and stays.")
def audit(top: int, out: Path | None, **given: Any) -> None:
    """Write a worksheet: the labels or tags of DATA that may be wrong, then the rows most worth labelling or outlining.

    It takes the options of fit. Type into its column "label" or "tags", and give it to fit with --labels.
    """
    from mmjax._io.tables.worksheet import read_worksheet

    earlier = read_worksheet(out, given["encoding"]) if out and out.suffix.lower() == ".csv" else None
    guard.claim(out, updated=earlier.path if earlier else None)
    start_jax()
    import mmjax
    from mmjax._cli import worksheets
    from mmjax._cli.job import Job

    job = Job(given, given_values(given))
    if earlier and not any(sheet.path.samefile(earlier.path) for sheet in job.worksheets):
        job.worksheets.append(earlier)
    model, corpus, _ = job.load(None)
    found = mmjax.audit(model, corpus, given["seed"], method=given["method"], iterations=given["iterations"])
    response = model._responses()[0]
    if len(found.rows):
        say(f"The model disagrees with {(found.margins > 0).sum():,} of {len(found.rows):,} labelled documents.")
    output.write_csv(
        worksheets.with_earlier(worksheets.rows(found, corpus, response, top), job.worksheets, response), out
    )
