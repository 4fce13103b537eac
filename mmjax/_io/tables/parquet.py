"""A Parquet file as a table, with what pandas and Hugging Face's datasets have noted in its metadata."""

import json
from pathlib import Path
from typing import Any

from mmjax._io.tables.table import Column, Table, check_cells
from mmjax._io.tables.typed import is_numbering, typed_table
from mmjax._io.text import check_unpacked_size, seekable

_ROWS_AT_ONCE = 4_096


def _unpacked_size(array: Any) -> int:
    """In bytes, of an Arrow array once each row has its own copy of a dictionary's value."""
    import pyarrow.compute
    import pyarrow.types

    if pyarrow.types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    if pyarrow.types.is_nested(array.type):
        return _unpacked_size(array.values)
    if pyarrow.types.is_dictionary(array.type) and not pyarrow.types.is_primitive(array.type.value_type):
        sizes = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return pyarrow.compute.sum(sizes).as_py() or 0
    return array.nbytes


def _check_size(path: Path, file: Any) -> None:
    """A value that is stored once may stand in every row, so texts are measured before they are copied out."""
    import pyarrow.parquet

    about = pyarrow.parquet.read_metadata(file)
    chunks = [about.row_group(n).column(c) for n in range(about.num_row_groups) for c in range(about.num_columns)]
    check_cells(path, max(about.num_rows * about.num_columns, sum(chunk.num_values for chunk in chunks)))
    check_unpacked_size(path, sum(chunk.total_uncompressed_size for chunk in chunks))
    size, texts = 0, {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    for batch in pyarrow.parquet.ParquetFile(file, read_dictionary=list(texts)).iter_batches(_ROWS_AT_ONCE):
        check_unpacked_size(path, size := size + sum(map(_unpacked_size, batch.columns)))


def _class_names(feature: Any) -> tuple[str, ...]:
    """Those of a ClassLabel, or of a list of them."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    if "feature" in feature:
        return _class_names(feature["feature"])
    return tuple(map(str, feature.get("names", ()))) if feature.get("_type") == "ClassLabel" else ()


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with seekable(path, "Parquet file") as file:
        _check_size(path, file)
        table = pyarrow.parquet.ParquetFile(file).read()
        hub, pandas = (json.loads((table.schema.metadata or {}).get(key, "{}")) for key in (b"huggingface", b"pandas"))
        features = hub.get("info", {}).get("features", {})
        columns = []
        for name, array in zip(table.column_names, table.columns, strict=True):
            cells, is_index = array.to_pylist(), name in pandas.get("index_columns", ())
            own = None if is_index and name.startswith("__index_level_") else name
            if not is_numbering(own, cells):
                columns.append(Column((own or "").strip(), cells, _class_names(features.get(name, {})), is_index))
    return typed_table(path, columns, range(1, table.num_rows + 1), "row")
