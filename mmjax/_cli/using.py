"""The commands that apply a model: predict, transform and evaluate."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, options, output
from mmjax._cli.options import COUNT, PATH
from mmjax._cli.process import start_jax
from mmjax._errors import InputError


@click.command()
@options.model_file
@options.data
@click.option("--top", type=COUNT, metavar="K", help="Add the best K labels or tags, with their scores.")
@click.option("--proba", is_flag=True, help="Add each class's or tag's probability. A .npy file then holds those.")
@click.option(
    "--abstain",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="SHARE",
    help="Add each input's novelty, and give no answer where it is as high as in this share of ordinary ones.",
)
@click.option("--out", type=PATH, help="Write to this .csv or .npy file instead of standard output.")
@click.option(
    "--masks", type=PATH, metavar="FOLDER", help="For a model that labels pixels, write each image's mask here."
)
@click.option("--overlays", type=PATH, metavar="FOLDER", help="Likewise, write each image tinted by its objects.")
@click.option("--coco", type=PATH, metavar="FILE", help="Likewise, write the objects' masks and boxes as COCO's JSON.")
@options.keep_columns
def predict(
    model: Path,
    top: int | None,
    proba: bool,
    abstain: float | None,
    out: Path | None,
    masks: Path | None,
    overlays: Path | None,
    coco: Path | None,
    **given: Any,
) -> None:
    """Predict for DATA, as CSV with a row for each input."""
    start_jax()
    from mmjax._cli import applying, mask_files
    from mmjax._fitted.painters import painter_for

    guard.claim(out)
    guard.claim(coco)
    fitted = applying.load_model(model, given)
    if masks or overlays or coco:
        painter_for(fitted)
    parts = applying.read_parts(fitted, given, lambda source: mask_files.claim(fitted, source, masks, overlays))
    if masks or overlays or coco:
        parts = list(parts)
        mask_files.write(fitted, parts[0], masks, overlays, coco)
    kept = given["keep_columns"]
    rows = (
        row
        for part in parts
        for row in applying.with_kept(applying.prediction_rows(fitted, part, top, proba, abstain), part, kept)
    )
    if out is not None and out.suffix.lower() == ".npy":
        if top or abstain is not None or kept:
            raise InputError(
                "A .npy file holds the predictions alone. Write a .csv file for --top, --abstain and --keep-columns."
            )
        _save_array(
            [[row[name] for name in row if name[:2] == "p_"] if proba else list(row.values())[1] for row in rows], out
        )
    else:
        output.write_csv(rows, out)


def _save_array(rows: list[Any], path: Path) -> None:
    import numpy as np

    with guard.outputs().writing(path) as file:
        np.save(file, np.array(rows), allow_pickle=False)


@click.command()
@options.model_file
@options.data
@click.option("--out", type=PATH, help="Write to this .csv or .npy file instead of standard output.")
@options.keep_columns
def transform(model: Path, out: Path | None, **given: Any) -> None:
    """Write the topic mix of each document of DATA."""
    start_jax()
    from mmjax._cli import applying

    guard.claim(out)
    fitted = applying.load_model(model, given)
    parts, kept = applying.read_parts(fitted, given), given["keep_columns"]
    if out is not None and out.suffix.lower() == ".npy":
        if kept:
            raise InputError("A .npy file holds the mixes alone. Write a .csv file for --keep-columns.")
        _save_array([mix for part in parts for mix in fitted.transform(part)], out)
    else:
        output.write_csv(
            (row for part in parts for row in applying.with_kept(applying.mix_rows(fitted, part), part, kept)), out
        )


@click.command()
@options.model_file
@options.data
@options.responses
@options.as_json
def evaluate(model: Path, as_json: bool, **given: Any) -> None:
    """Score a model on labelled DATA."""
    start_jax()
    from mmjax._cli import applying

    fitted = applying.load_model(model, given)
    scores = fitted.evaluate(applying.read_whole(fitted, given, "scoring"))
    (output.print_json if as_json else output.print_scores)(scores)
