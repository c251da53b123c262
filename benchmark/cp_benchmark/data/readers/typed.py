"""Tables whose columns have types: Parquet files and folders, and data frames."""

from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from cp_benchmark.data.readers.text import check_size, parts, reading
from cp_plugins.errors import InputError
from cp_plugins.graph.large import is_large

INDEX = "__index_level_0__"
_UUID_BYTES = 16
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SPARK_VECTOR = ["type", "size", "indices", "values"]


def _joined(cells: pa.Array) -> pa.Array:
    """Lists as text, so that they are read like those in a CSV file."""
    texts = cells.cast(pa.large_list(pa.large_string()))
    return pc.binary_join(texts, pa.scalar("; ", pa.large_string()))


def _plain(number: Decimal) -> str:
    text = format(number, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def are_codes(cells: pa.Array) -> bool:
    return pa.types.is_dictionary(cells.type) and pa.types.is_integer(cells.type.value_type)


def _as_pandas_writes(cells: pa.Array) -> pa.Array:
    """UUIDs, intervals and periods."""
    if cells.type in (pa.binary(_UUID_BYTES), getattr(pa, "uuid", pa.null)()):
        values = getattr(cells, "storage", cells).to_pylist()
        return pa.array([own and str(UUID(bytes=own)) for own in values], pa.large_string())
    series = cells.to_pandas()
    return pa.array(series.astype(object).map(str, na_action="ignore"), pa.large_string())


def unparsed(path: Path, name: str, cells: pa.Array) -> pa.Array:
    """An ignored column, which must refuse nothing. It may still be a key."""
    try:
        return plain_cells(path, name, cells)
    except InputError:
        return pa.nulls(len(cells), pa.large_string())


def plain_cells(path: Path, name: str, cells: pa.Array, in_seconds: bool = True) -> pa.Array:
    """A typed column as numbers or text, as its CSV file would have it."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    extension = getattr(cells.type, "extension_name", "")
    if extension.startswith(("pandas.", "arrow.uuid")) or cells.type == pa.binary(_UUID_BYTES):
        return _as_pandas_writes(cells)
    cells = getattr(cells, "storage", cells)
    if pa.types.is_float16(cells.type):
        cells = pa.array(cells.to_numpy(zero_copy_only=False).astype(np.float32))
    if pa.types.is_decimal(cells.type):
        return pa.array(
            [own if own is None else _plain(own) for own in cells.to_pylist()], pa.large_string()
        )
    if pa.types.is_floating(cells.type):
        gaps = pc.is_nan(cells)
        return pc.if_else(gaps, None, cells) if pc.any(gaps).as_py() else cells
    if pa.types.is_integer(cells.type):
        return cells
    if pa.types.is_duration(cells.type):
        ticks = cells.cast(pa.int64())
        if not in_seconds:
            return ticks
        return pc.divide(ticks.cast(pa.float64(), safe=False), _PER_SECOND[cells.type.unit])
    if in_seconds and pa.types.is_timestamp(cells.type) and cells.type.unit == "ns":
        with suppress(pa.ArrowInvalid):  # pandas 2 and 3 differ in their unit, which text shows
            cells = cells.cast(pa.timestamp("us", cells.type.tz))
    try:
        return (
            _joined(cells) if hasattr(cells.type, "value_type") else cells.cast(pa.large_string())
        )
    except pa.ArrowException:
        cause = f"has type {cells.type}; expected numbers, text, dates or lists"
        raise InputError(f"{path}: column {name!r} {cause}") from None


def _from_spark_vectors(cells: pa.Array) -> pa.Array:
    def values(vector: dict | None) -> np.ndarray | None:
        if vector is None or vector["size"] is None:
            return None if vector is None else vector["values"]
        whole = np.zeros(vector["size"])
        whole[vector["indices"]] = vector["values"]
        return whole

    return pa.array(map(values, cells.to_pylist()), pa.large_list(pa.float64()))


def _with_index(table: pa.Table) -> pa.Table:
    """pandas stores a regular index as a rule, and any other after the columns."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", [])[:1]:
        if isinstance(index, dict):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == len(table) and index["name"] not in table.column_names:
                return table.add_column(0, str(index["name"] or INDEX), pa.array(numbers))
        elif index == INDEX and index in table.column_names:
            return table.select([index, *(name for name in table.column_names if name != index)])
    return table


def _with_categories(table: pa.Table) -> pa.Table:
    """Parquet keeps only in pandas' notes that a column of whole numbers was a category."""
    for column in (table.schema.pandas_metadata or {}).get("columns", []):
        place = table.schema.get_field_index(str(column["field_name"]))
        is_plain = place >= 0 and pa.types.is_integer(table.schema[place].type)
        if is_plain and column["pandas_type"] == "categorical":
            table = table.set_column(
                place, table.schema[place].name, table[place].combine_chunks().dictionary_encode()
            )
    return table


def _metadata(file: Path) -> pyarrow.parquet.FileMetaData:
    with file.open("rb") as stream:  # Arrow cannot open a name that is not UTF-8
        return pyarrow.parquet.read_metadata(stream)


def column_names(file: Path) -> list[str]:
    with reading(file, "Parquet"):
        return _metadata(file).schema.to_arrow_schema().names


def _by_column(file: pyarrow.parquet.ParquetFile) -> pa.Table:
    """A large file is never in memory twice: each column is made whole before the next is read."""
    schema = file.schema_arrow
    if not is_large(file.metadata.num_rows) or len(set(schema.names)) < len(schema):
        return file.read()
    return pa.table(
        [file.read([name])[name].combine_chunks() for name in schema.names], schema=schema
    )


def _open_parquet(path: Path) -> pa.Table:
    files = parts(path)
    metas = [_metadata(file) for file in files]
    check_size(path, sum(meta.num_rows * meta.num_columns * 4 for meta in metas), growth=3)
    tables = []
    for file in files:
        with file.open("rb") as stream:
            # In nanoseconds, Spark's 9999-12-31 would wrap round to 1816.
            opened = pyarrow.parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
            table = _with_categories(_with_index(_by_column(opened)))
        folders = (name.partition("=") for name in file.relative_to(path).parts[:-1])
        for key, _, value in (folder for folder in folders if folder[1]):  # a partition's column
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            table = table.append_column(key, pa.repeat(pa.scalar(cell, pa.string()), len(table)))
        tables.append(table)
    return pa.concat_tables(tables, promote_options="permissive")


def read_parquet(path: Path) -> tuple[list[str], list]:
    try:
        table = _open_parquet(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({error})") from None
    for number, field in enumerate(table.schema):
        if pa.types.is_struct(field.type) and [part.name for part in field.type] == _SPARK_VECTOR:
            sizes = pc.struct_field(table[number], "size")
            check_size(path, 4 * (pc.sum(sizes).as_py() or 0))
            table = table.set_column(number, field.name, _from_spark_vectors(table[number]))
    table = table.flatten()
    return table.column_names, [
        c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns
    ]


def read_frame(frame: pd.DataFrame) -> tuple[list[str], list]:
    columns = []
    for _, series in frame.items():
        if isinstance(series.dtype, pd.SparseDtype):
            series = series.sparse.to_dense()
        try:
            cells = pa.array(series, from_pandas=True)
        except (
            pa.ArrowException,
            OverflowError,
            TypeError,
        ):  # mixed types, or objects such as UUIDs
            cells = pa.array(series.map(str, na_action="ignore"), from_pandas=True)
        columns.append(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    return [str(name) for name in frame.columns], columns
