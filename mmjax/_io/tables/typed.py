"""The formats of tables whose cells have types: frames, JSON, and fastText's lines."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmjax._errors import MAX_LINE_CHARACTERS, MAX_TABLE_BYTES, InputError, check_limit
from mmjax._io.tables.table import Column, Table, as_cell, check_cells
from mmjax._io.text import Encoding, all_lines, reading

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def typed_table(source: Path | str, columns: Iterable[Column], lines: Sequence[int], unit: str) -> Table:
    """From columns whose cells are any values of Python or NumPy."""
    typed = [column.with_cells(list(map(as_cell, column.cells))) for column in columns]
    longest = max((len(cell) for column in typed for cell in column.cells if isinstance(cell, str)), default=0)
    check_limit(f"The number of characters in a cell of {source}", longest, MAX_LINE_CHARACTERS, "Split that text.")
    if not typed:
        raise InputError(f"{source} is empty. Give a row for each document.")
    return Table(source, typed, lines, unit, has_types=True)


def is_numbering(name: Any, cells: Iterable[Any]) -> bool:
    """Whether an index holds only positions, left from a frame that was filtered, shuffled or joined."""
    return name is None and all(isinstance(cell, int) for cell in cells)


def frame_table(frame: Any, source: Path | str = "The data frame") -> Table:
    """From a Narwhals frame. Its index comes last, so that the other columns keep their positions."""
    import narwhals

    check_cells(source, len(frame) * len(frame.columns))
    columns = [Column(str(name).strip(), cells) for name, cells in frame.to_dict(as_series=False).items()]
    index: Any = narwhals.maybe_get_index(frame)
    for level, name in enumerate(() if index is None else index.names):
        cells = index.get_level_values(level).tolist()
        if not is_numbering(name, cells) and name not in frame.columns:
            columns.append(Column("" if name is None else str(name), cells, is_index=True))
    return typed_table(source, columns, range(len(frame)), "row")


def _json(path: Path, text: str, line: int = 1) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        place = line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{path}, line {place}: this is not JSON ({getattr(error, 'msg', error)!s:.100}). Mend it, or check "
            "whether the file is cut short."
        ) from None


def _records(path: Path, records: Sequence[Any], lines: Sequence[int], unit: str) -> Table:
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, Mapping):
            raise InputError(f'{path}, {unit} {line}: this is no record. Write each like {{"text": …, "label": …}}.')
    names = dict.fromkeys(name for record in records for name in record)
    check_cells(path, len(records) * len(names))
    with reading(path, "JSON file"):
        columns = (Column(name.strip(), [record.get(name) for record in records]) for name in names)
        return typed_table(path, columns, lines, unit)


def read_json(path: Path, encoding: Encoding) -> Table | Mapping[str, Any]:
    """JSON Lines or an array of records, under either suffix. Any other object is returned as it is."""
    lines = all_lines(path, encoding, MAX_TABLE_BYTES)
    numbered = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    first = next(iter(numbered.values()), "{}").strip()
    if first[0] == "{" and first[-1] == "}" and len(numbered) != 1:
        return _records(path, [_json(path, line.strip(), n) for n, line in numbered.items()], list(numbered), "line")
    tree = _json(path, "".join(lines))
    if isinstance(tree, list):
        return _records(path, tree, range(1, len(tree) + 1), "record")
    is_whole = isinstance(tree, dict) and all(isinstance(value, list | dict) for value in tree.values())
    return tree if is_whole or (isinstance(tree, dict) and "images" in tree) else _records(path, [tree], [1], "line")


def read_fasttext(path: Path, encoding: Encoding) -> Table:
    lines = {number: line for number, line in enumerate(all_lines(path, encoding), 1) if line.strip()}
    texts = [FASTTEXT_LABEL.sub("", line) for line in lines.values()]
    labels: Any = [[label.rstrip(",") for label in FASTTEXT_LABEL.findall(line)] or None for line in lines.values()]
    table = typed_table(path, [Column("text", texts), Column("label", labels)], list(lines), "line")
    return Table(path, table.columns, table.lines)
