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


data = combined(
    click.argument("data", nargs=-1, required=True, type=PATH),
    click.option("--split", metavar="NAME", help="Take this value of the index's split column, or this sub-folder."),
    click.option(
        "--format",
        type=click.Choice(["ldac", "svmlight", "lines"]),
        help="A count file's format, if it is misjudged; lines for a file with a text on each line.",
    ),
    click.option("--skip-damaged", is_flag=True, help="Leave damaged images out, and list them."),
    click.option(
        "--dino", metavar="FOLDER", help="DINOv2's weights. Default: facebook/dinov2-small from Hugging Face."
    ),
)
responses = combined(
    click.option("--labels", type=PATH, help="A file with one label on each line; ? for none."),
    click.option("--tags", type=PATH, help="A file with each document's tags on a line."),
)
model_file = click.argument("model", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON.")


def input_files(given: dict[str, Any]) -> list[Path | None]:
    return [*given["data"], *(given.get(name) for name in ("labels", "tags", "vocabulary"))]
