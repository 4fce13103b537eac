"""Results as CSV, JSON and aligned text."""

import contextlib
import csv
import io
import itertools
import json
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import click

from mmjax._cli.guard import outputs, picture_format

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WIDTH = 110


def _cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return f"{value:.7g}" if isinstance(value, float) else value


@contextlib.contextmanager
def _whole_stdout() -> Iterator[BinaryIO]:
    """Holds the output back, so that an error halfway leaves no half of a table."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def write_csv(rows: Iterable[dict[str, Any]], path: Path | None) -> None:
    with _whole_stdout() if path is None else outputs().writing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        writer = csv.writer(text, lineterminator="\n")
        for index, row in enumerate(rows):
            if not index:
                writer.writerow(map(_cell, row))
            writer.writerow(map(_cell, row.values()))
        text.detach()


def write_figure(figure: Any, path: Path) -> None:
    with outputs().writing(path) as file:
        figure.savefig(file, format=picture_format(path), dpi=150)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def printable(text: Any) -> str:
    """A user's text without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else "\ufffd" for character in str(text))


def print_table(rows: list[list[Any]], below: Sequence[Sequence[str]] = ()) -> None:
    """`below` has texts to indent under each row."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row, texts in itertools.zip_longest(cells, below, fillvalue=()):
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
        for text in texts:
            click.echo(textwrap.fill(printable(text), _WIDTH, initial_indent="    > ", subsequent_indent="      "))


def print_scores(scores: dict[str, Any]) -> None:
    numbers = {name: value for name, value in scores.items() if isinstance(value, int | float)}
    numbers = {name: value for name, value in numbers.items() if value or name != "trained_on"}
    print_table([[name, f"{value:.4f}" if isinstance(value, float) else value] for name, value in numbers.items()])
    if scores.get("abstention"):
        click.echo()
        steps = ([row["abstain"], f"{row['answered']:.4f}", f"{row['accuracy']:.4f}"] for row in scores["abstention"])
        print_table([["abstain", "answered", "accuracy"], *steps])
    if "per_class_accuracy" in scores:
        click.echo()
        rows = ([name, f"{value:.4f}"] for name, value in scores["per_class_accuracy"].items())
        print_table([["class", "accuracy"], *rows])
    if "per_object" in scores:
        click.echo()
        by_object = scores.get("per_object_pixels", scores["per_object"])
        rows = ([name, *(f"{value:.4f}" for value in row.values())] for name, row in by_object.items())
        title = "object, by pixel" if "per_object_pixels" in scores else "object"
        print_table([[title, *next(iter(by_object.values()), ())], *rows])
