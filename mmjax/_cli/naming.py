"""The command that names and merges topics, and names classes."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, options
from mmjax._cli.options import PATH
from mmjax._cli.process import say, start_jax
from mmjax._errors import InputError


def _merged(fitted: Any, merges: tuple[str, ...]) -> Any:
    # Each topic's number before the command, by one of the model's own topics that it stands for.
    members = {str(shown): topic for topic, shown in enumerate(fitted._result.shown_as)}
    for text in merges:
        listed, has_name, title = text.partition("=")
        numbers = [number.strip() for number in listed.split(",")]
        if not members.keys() >= set(numbers):
            raise InputError(f"--merge {text}: give topics from 0 to {len(members) - 1}, as in --merge 3,7=health.")
        now = [fitted._result.shown_as[members[number]] for number in numbers]
        fitted = fitted.merged(now, title if has_name else None)
    return fitted


def _names(pairs: tuple[str, ...], file: Path | None, flag: str) -> list[Any]:
    from mmjax._io.text import read_list

    if bad := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f"{flag} {bad[0]} has no name. Write it as {flag} 3=sport.")
    return [None if file is None else read_list(file), dict(pair.split("=", 1) for pair in pairs) or None]


@click.command()
@options.model_file
@click.option("--topic", multiple=True, metavar="NUMBER=NAME", help="Name one topic. An empty name removes it.")
@click.option("--class", "class_", multiple=True, metavar="LABEL=NAME", help="Name one class.")
@click.option("--merge", multiple=True, metavar="3,7[=NAME]", help="Show these topics as one. Later ones move up.")
@click.option("--topics", "topic_file", type=PATH, help="A file with each topic's name on a line.")
@click.option("--classes", "class_file", type=PATH, help="Likewise for the classes, in the order of their labels.")
@click.option("--out", type=PATH, help="Write the named model here. Default: in its place.")
def name(
    model: Path,
    topic: tuple[str, ...],
    class_: tuple[str, ...],
    merge: tuple[str, ...],
    topic_file: Path | None,
    class_file: Path | None,
    out: Path | None,
) -> None:
    """Name topics and classes, and merge topics, for the other commands to show.

    Every number is the one that the topic had before this command.
    """
    if not (topic or class_ or merge or topic_file or class_file):
        raise InputError(
            "No name was given. Give --topic 3=sport, --class 1=spam, --merge 3,7=health, or a file of names."
        )
    start_jax()
    from mmjax._cli import applying

    fitted = applying.load_model(model, {})
    # The model is an input that this command is there to replace.
    guard.outputs().claim(out or model, is_model=True)
    guard.outputs().reads([topic_file, class_file])
    guard.check()
    for topics, classes in zip(
        _names(topic, topic_file, "--topic"), _names(class_, class_file, "--class"), strict=True
    ):
        fitted = fitted.with_names(topics, classes)
    guard.save(_merged(fitted, merge), out or model)
    say(f"Wrote {out or model}.")
