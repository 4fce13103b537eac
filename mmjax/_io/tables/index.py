"""An index: a table with a row for each image or text."""

import dataclasses
import os
import unicodedata
from pathlib import Path

from mmjax._data.collection import Collection, Item
from mmjax._errors import InputError
from mmjax._io import splits
from mmjax._io.request import Request
from mmjax._io.tables.covariates import with_further_numbers
from mmjax._io.tables.responses import Responses, responses_of
from mmjax._io.tables.roles import Roles, columns_to_store
from mmjax._io.tables.table import Table, flag
from mmjax._io.vision.mask_keys import Painted, key_in, read_key


def chosen_rows(table: Table, roles: Roles, request: Request) -> tuple[list[int], Responses]:
    """The rows of the split that is read, and all that the table says of them."""
    names = table.columns[roles["split"][0]].texts() if roles["split"] else [""] * len(table)
    chosen = splits.chosen_splits(set(names), request, table.source)
    rows = [row for row, name in enumerate(names) if name in chosen]
    responses = with_further_numbers(responses_of(table, roles, request), table, roles, rows, request)
    return rows, responses | Responses({}, splits.described(chosen, names) | request.notes)


def _file(table: Table, row: int, cell: str, must_exist: bool) -> Path | None:
    if not cell:
        return None
    name, folder = cell.replace("\\", "/"), table.folder_of(row)
    # Some systems store accents decomposed.
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if len(spelling) < 1024 and os.path.isfile(folder / spelling):  # noqa: PTH113 - never raises
            return folder / spelling
    if must_exist:
        raise InputError(f"{table.where(row)}: there is no file {cell[:200]!r}. Paths count from the index's folder.")
    return folder / name


def _texts(table: Table, columns: list[int], role: str) -> list[str]:
    table.refuse_uncomputed(columns)
    if records := [cell for index in columns for cell in table.columns[index].values if isinstance(cell, frozenset)]:
        if role != "text" and "bytes" in dict(records[0]):
            table.refuse(
                f"holds the pictures themselves in {table.title(columns)}, and mmjax reads pictures from files",
                "Save each as a file, and give a table of their paths or a sub-folder for each class.",
            )
        table.refuse_cell(columns, records, f"is a record. Flatten it, or choose another with {flag('text')}.")
    parts = [table.columns[index].texts() for index in columns]
    return list(map("\n".join, zip(*parts, strict=True))) if columns else [""] * len(table)


def as_collection(table: Table, roles: Roles, request: Request) -> Collection:
    content = "image" if roles["image"] else "text"
    if content == "image" and len(table.columns) == 1:
        table = table.at([row for row, cell in enumerate(table.columns[0].cells) if cell is not None])
    rows, responses = chosen_rows(table, roles, request)
    cells, items = {role: _texts(table, roles[role], role) for role in (content, "name", "mask", "segmentation")}, []
    for row in rows:
        text, name = cells[content][row], cells["name"][row] or str(row)
        image = _file(table, row, text, not request.skip_damaged) if content == "image" else None
        if content == "image" and image is None:
            raise InputError(f"{table.where(row)}: the image cell is empty. Fill it in or remove the row.")
        mask, segmentation = (_file(table, row, cells[role][row], role != "mask") for role in ("mask", "segmentation"))
        if image:
            name = text.replace("\\", "/") if table.folder_of(row) == table.folder else image.as_posix()
        items.append(Item(name, image or text, mask=mask, segmentation=segmentation))
    if roles["mask"] and len({path.parent for path in table.files}) > 1:
        raise InputError(f"{table.source} and the other tables have masks, and so must lie in one folder. Move them.")
    objects = key_in(table.folder) if roles["mask"] else None
    key = objects and read_key(objects, request.encoding)
    if key:
        items = [dataclasses.replace(item, mask=item.mask and Painted(item.mask, key)) for item in items]  # type: ignore[arg-type]
    sources = responses.sources | {"documents": table.title(roles[content])}
    return Collection(
        "images" if content == "image" else "texts",
        tuple(items),
        key.names if key else (),
        columns=columns_to_store(table, roles, request).replace(sources=sources),
        are_named=content == "image" or bool(roles["name"]),
        files=(objects,) if objects else (),
        values=responses.values,
    )
