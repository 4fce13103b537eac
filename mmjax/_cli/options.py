"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

MODELS = {
    "mmlda": "MMLDA",
    "mmlda-tags": "MMLDATags",
    "mmlda-joint": "MMLDAJoint",
    "medlda": "MedLDA",
    "medlda-regression": "MedLDARegression",
    "slda": "SLDA",
    "slda-regression": "SLDARegression",
    "lda": "LDA",
    "ctm": "CTM",
    "stm": "STM",
    "mmctm": "MMCTM",
    "scene": "Scene",
    "scene-mle": "SceneMLE",
}
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(1)
Decorator = Callable[[Any], Any]


def combined(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


class Values(click.ParamType):
    """A comma-separated list."""

    def __init__(self, each: Any) -> None:
        self.each = click.types.convert_type(each)
        self.name = f"{self.each.name.split()[0]},..."

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        return [self.each.convert(part.strip(), param, ctx) for part in str(value).split(",")]


def count_or_share(text: str) -> int | float:
    return int(text) if str(text).isdigit() else float(text)


_COLUMNS = {
    "text_column": "A table's column of texts, by name or by position from 1. Several, with commas, are joined.",
    "image_column": "Its column of image paths.",
    "label_column": "Its column of classes.",
    "tag_columns": "Its column that lists tags, or a 0/1 column for each tag, as in a,b,c or 2-9.",
    "target_column": "Its column of numbers to predict.",
    "feature_columns": "Its numeric columns for the head to see.",
    "covariate_columns": "Its numbers, dates or categories that the topics' prevalence follows, for --model stm.",
}
# The options of `data` and `responses` that go to the readers as they are.
READING: tuple[str, ...] = (*_COLUMNS, "header", "documents", "encoding", "decimal", "tag_separator", "labels", "tags")
READING += ("columns", "split", "sheet", "format", "skip_damaged")


def _columns(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    return (
        value
        if value is None or parameter.name in ("image_column", "label_column", "target_column")
        else value.split(",")
    )


columns = click.option(
    "--columns", type=PATH, help="A table with a row for each document, in order, where the data has no columns."
)
keep_columns = click.option(
    "--keep-columns", metavar="COLUMNS", callback=_columns, help="Show these columns of the table beside each document."
)
data = combined(
    click.argument("data", nargs=-1, required=True, type=PATH),
    click.option(
        "--split",
        metavar="NAME",
        help="A value of the split column, a sub-folder, or all. Default: train to train, test to score, else all.",
    ),
    click.option(
        "--format",
        type=click.Choice(["ldac", "svmlight", "lines", "fasttext", "csv", "json", "parquet", "xlsx"]),
        help="The file's format, if it is misjudged; lines for a file with a text on each line.",
    ),
    *(
        click.option(f"--{name.replace('_', '-')}", metavar="COLUMN", callback=_columns, help=text)
        for name, text in _COLUMNS.items()
    ),
    columns,
    click.option("--header/--no-header", default=None, help="Whether a table's first row names its columns."),
    click.option(
        "--documents", type=click.Choice(["rows", "columns"]), help="The side of a count table that they are on."
    ),
    click.option("--encoding", help="Of text files that are not UTF-8, UTF-16 or Windows-1252, such as gb18030."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,200 leaves it open."),
    click.option(
        "--tag-separator", metavar="TEXT", help="What stands between tags, if it is none of , ; | or a space."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
    click.option("--skip-damaged", is_flag=True, help="Leave damaged images out, and list them."),
    click.option(
        "--dino", metavar="FOLDER", help="DINOv2's weights. Default: facebook/dinov2-small from Hugging Face."
    ),
    click.option(
        "--encoder",
        metavar="minilm|NAME|FOLDER",
        help="For texts, a pretrained BERT whose word vectors are the tokens. A model remembers its own.",
    ),
)
responses = combined(
    click.option(
        "--labels",
        type=PATH,
        help="A file with one label on each line, a table of labels, or a worksheet of audit; ? for none.",
    ),
    click.option("--tags", type=PATH, help="A file with each document's tags on a line."),
)
cores = click.option(
    "--cores",
    type=COUNT,
    expose_value=False,
    callback=lambda context, _, count: context.meta.update(cores=count),
    help="The CPU cores to use. Default: all that this process may.",
)
model_file = click.argument("model", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON.")
