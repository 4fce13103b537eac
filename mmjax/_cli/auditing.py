"""The command that lists labels to check and documents to label."""

from pathlib import Path
from typing import Any

import click

from mmjax._cli import guard, output
from mmjax._cli.options import COUNT, PATH
from mmjax._cli.process import say, start_jax
from mmjax._cli.training import given_values, training_options

_WORDS_OF_EVIDENCE = 5
_CHARACTERS_OF_TEXT = 1_000


@click.command()
@training_options(as_lists=False)
@click.option("--top", type=COUNT, default=100, show_default=True, help="The most rows to check, and to label.")
@click.option("--out", type=PATH, help="Write to this CSV file instead of standard output.")
def audit(top: int, out: Path | None, **given: Any) -> None:
    """List the labels of DATA that may be wrong, then the rows most worth labelling, as CSV.

    It takes the options of fit.
    """
    guard.claim(out)
    start_jax()
    import mmjax
    from mmjax._cli.job import Job
    from mmjax._data.texts import excerpt

    model, corpus, _ = Job(given, given_values(given)).load(None)
    found = mmjax.audit(model, corpus, given["seed"], method=given["method"], iterations=given["iterations"])
    suspects, missing = found.rows[found.margins > 0][:top].tolist(), found.to_label[:top].tolist()
    say(f"The model disagrees with {(found.margins > 0).sum():,} of {len(found.rows):,} labels.")
    labels, texts, names = corpus.labels, corpus.texts, corpus.names

    def line(place: int, row: int, why: mmjax.Explanation) -> dict[str, Any]:
        is_suspect, words = place < len(suspects), why.words_for(_WORDS_OF_EVIDENCE)
        evidence = [str(each.word) for each in words] or [f"topic {topic}" for topic in why.main_topics()]
        return {
            "task": "check" if is_suspect else "label",
            "input": names[row],
            "label": labels[row] if labels is not None and is_suspect else None,
            "suggested": why.prediction,
            "margin": float(found.margins[place]) if is_suspect else why.margin,
            "runner_up": why.rival,
            "evidence": "; ".join(evidence),
        } | ({"text": excerpt(texts[row], _CHARACTERS_OF_TEXT)} if texts else {})

    rows = suspects + missing
    output.write_csv(map(line, range(len(rows)), rows, found.explain(rows) if rows else ()), out)
