"""Masks that are pictures, and the files that say which object each value or colour is."""

import csv
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmjax._data.collection import Item
from mmjax._data.labels import BACKGROUND
from mmjax._errors import InputError
from mmjax._io.text import DETECTED, Encoding, read_list
from mmjax._io.vision.decode import load_colours, load_indices

KEY_FILES = ("objects.txt", "class_names.txt", "labelmap.txt", "_classes.csv")
VOID, IGNORED = "void", "__ignore__"
_VOID_VALUE, _VOID_COLOUR = 255, 0xE0E0C0


def is_background(name: str) -> bool:
    return name.strip("_ ").casefold() in (BACKGROUND, "bg")


class Key(NamedTuple):
    """`names` start with void. `numbers` has the place among them of each value, and `colours` of each 0xRRGGBB."""

    names: tuple[str, ...]
    numbers: dict[int, int]
    colours: dict[int, int]

    @classmethod
    def of(cls, names: dict[int, str], colours: Sequence[int] = ()) -> "Key":
        """Without colours, the value 0 is void unless it is named the background. So is 255, unless it is named."""
        written = {value: BACKGROUND if is_background(name) else name for value, name in sorted(names.items())}
        kept = {
            value: name
            for value, name in written.items()
            if (value or colours or name == BACKGROUND) and name not in (VOID, IGNORED)
        }
        places = {name: place for place, name in enumerate(dict.fromkeys(kept.values()), 1)}
        numbers = (
            {0: 0, _VOID_VALUE: 0} | dict.fromkeys(names, 0) | {value: places[name] for value, name in kept.items()}
        )
        by_colour = {colour: numbers[value] for colour, value in zip(colours, names, strict=False)}
        return cls((VOID, *places), numbers, by_colour and {_VOID_COLOUR: 0} | by_colour)


def read_key(path: Path, encoding: Encoding = DETECTED) -> Key:
    """A name on each line, CVAT's `name:r,g,b::`, or Roboflow's `value, name`."""
    if path.suffix.lower() == ".csv":
        cells = list(csv.reader(read_list(path, verbatim=True, encoding=encoding), skipinitialspace=True))
        cells = cells[not cells[0][0].isdecimal() :]
        if not cells or any(len(row) != 2 or not row[0].isdecimal() for row in cells):
            raise InputError(f"{path} has other lines than a value and its name, such as `1, cat`. Correct them.")
        return Key.of({int(value): name.strip() for value, name in cells})
    lines = read_list(path, encoding=encoding)
    if path.name == "labelmap.txt":
        lines = [line for line in lines if not line.startswith("#")]
        rows = [found for line in lines if (found := re.match(r"(.+?):\s*(\d+),\s*(\d+),\s*(\d+)", line))]
        if len(rows) == len(lines):
            colours = [int(row[2]) << 16 | int(row[3]) << 8 | int(row[4]) for row in rows]
            return Key.of(dict(enumerate(row[1] for row in rows)), colours)
        lines = [line.partition(":")[0] for line in lines]
    # LabelMe gives this one the value -1.
    return Key.of(dict(enumerate(lines[lines[:1] == [IGNORED] :])))


def key_in(folder: Path) -> Path | None:
    return next((folder / name for name in KEY_FILES if (folder / name).is_file()), None)


@dataclasses.dataclass(frozen=True, eq=False)
class Painted:
    source: Path
    key: Key

    def __str__(self) -> str:
        return str(self.source)

    def values(self) -> np.ndarray:
        """Each pixel's place among the key's names."""
        colours = load_colours(self.source) if self.key.colours else None
        values, table = (
            (load_indices(self.source), self.key.numbers) if colours is None else (colours, self.key.colours)
        )
        found = np.unique(values)
        if self.key.names[1:-1] == (BACKGROUND,) and colours is None and set(found) <= {0, _VOID_VALUE}:
            # One object in black and white. Void is only ever a rim around objects.
            table = table | {_VOID_VALUE: 2}
        for value in set(found.tolist()) - table.keys():
            what = f"value {value}" if colours is None else f"colour {value >> 16},{value >> 8 & 255},{value & 255}"
            raise InputError(f"{self.source} has the {what}, which the list of objects does not name. Add it there.")
        return np.array([table[value] for value in found.tolist()], np.int32)[np.searchsorted(found, values)]

    def indices(self, size: tuple[int, int]) -> np.ndarray:
        if (values := self.values()).shape != size[::-1]:
            raise InputError(f"{self.source} is {values.shape[::-1]}, but its image is {size}. Make them equal.")
        return values


def tags_of(item: Item) -> tuple[str, ...] | None:
    """The objects that its mask shows."""
    if not isinstance(item.mask, Painted):
        return None
    return tuple(sorted({item.mask.key.names[value] for value in np.unique(item.mask.values())} - {VOID, BACKGROUND}))
