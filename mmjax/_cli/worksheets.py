"""An audit as the rows of a worksheet."""

from typing import Any

import numpy as np

from mmjax._data.corpus import Corpus
from mmjax._data.texts import excerpt
from mmjax._errors import InputError
from mmjax._io.tables.worksheet import CHARACTERS_OF_TEXT, NO_TAGS, TYPED, Worksheet
from mmjax._training.audit import Audit

_WORDS_OF_EVIDENCE = 5

Row = dict[str, Any]


def _cell(value: Any) -> Any:
    return ";".join(map(str, value)) or NO_TAGS if isinstance(value, list) else value


def _reasons(found: Audit, corpus: Corpus, listed: list[int]) -> list[Row]:
    """Before there is any label, a document's main topic is all that can be said of it."""
    fitted = found._whole
    if not fitted.model.heads:
        lists = fitted._words_shown(_WORDS_OF_EVIDENCE)
        themes = ["; ".join(map(str, lists[topic])) or f"topic {topic}" for topic in fitted.predict(corpus[listed])]
        return [{"margin": None, "runner_up": None, "evidence": theme} for theme in themes]
    reasons = []
    for why in found.explain(listed):
        words = [str(each.word) for each in why.words_for(_WORDS_OF_EVIDENCE)]
        evidence = "; ".join(words or (f"topic {topic}" for topic in why.main_topics()))
        reasons.append({"margin": why.margin, "runner_up": why.rival, "evidence": evidence})
    return reasons


def rows(found: Audit, corpus: Corpus, response: str, top: int) -> list[Row]:
    suspects = np.flatnonzero(found.margins > 0)[:top]
    listed = [*found.rows[suspects].tolist(), *found.to_label[:top].tolist()]
    suggested, truth = [*found.suggested[suspects], *found.guesses[:top]], getattr(corpus, response)
    names, texts, lines = corpus.names, corpus.texts, []
    for place, (row, reasons) in enumerate(zip(listed, _reasons(found, corpus, listed) if listed else (), strict=True)):
        is_suspect = place < len(suspects)
        given = _cell(truth[row]) if is_suspect else None
        line = {"task": "check" if is_suspect else "label", "input": names[row], TYPED[response]: given}
        line |= {"suggested": _cell(suggested[place]), **reasons}
        line |= {"margin": float(found.margins[place])} if is_suspect else {}
        lines.append(line | ({"text": excerpt(texts[row], CHARACTERS_OF_TEXT)} if texts else {}) | {"given": given})
    for row in found.to_outline[:top]:
        given = _cell(truth[row])
        empty = dict.fromkeys(("suggested", "margin", "runner_up", "evidence"))
        lines.append({"task": "outline", "input": names[row], TYPED[response]: given, **empty, "given": given})
    return lines


def with_earlier(new: list[Row], earlier: list[Worksheet], response: str) -> list[Row]:
    """What was typed stays: in its document's new row if there is one, and else at the end, as done."""
    kept: dict[str, Row] = {}
    for sheet in earlier:
        if sheet.response != response:
            raise InputError(f"{sheet.path} is a worksheet of {sheet.response}, and this audit is of {response}.")
        kept |= {row["input"]: kept.get(row["input"], {}) | {"given": ""} | row for row in sheet.to_keep()}

    def updated(row: Row) -> Row:
        old = kept.pop(row["input"], {})
        return old | row | {name: old[name] for name in (TYPED[response], "given") if old}

    columns = dict.fromkeys(name for row in (*new, *kept.values()) for name in row)
    lines = [*map(updated, new)]
    lines += [row | {"task": "done"} for row in kept.values()]
    return [columns | line for line in lines]
