"""DuckDB with a memory limit, and Parquet files that are written in batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

BATCH_ROWS = 16_384
MEMORY_LIMIT = "500MB"  # for DuckDB, which spills the rest to disk
ROW_GROUP_BYTES = 1 << 24

type TableWriter = Callable[[pa.Table], None]


def connect(spill_directory: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "memory_limit": MEMORY_LIMIT,
            "threads": 2,
            "temp_directory": str(spill_directory),
            "autoinstall_known_extensions": False,
        }
    )
    return connection.execute("SET enable_progress_bar = false")


@contextmanager
def open_parquet_writer(file: BinaryIO, schema: pa.Schema, **options: Any) -> Iterator[TableWriter]:
    """Yield a function that appends a table. Tables are buffered into row groups."""
    tables: list[pa.Table] = []
    byte_count = 0

    def flush() -> None:
        nonlocal byte_count
        if tables:
            writer.write_table(pa.concat_tables(tables))
        tables.clear()
        byte_count = 0

    def write_table(table: pa.Table) -> None:
        nonlocal byte_count
        tables.append(table)
        byte_count += table.get_total_buffer_size()
        if byte_count >= ROW_GROUP_BYTES:
            flush()

    with pq.ParquetWriter(file, schema, **options) as writer:
        yield write_table
        flush()


@contextmanager
def open_view_writer(
    connection: duckdb.DuckDBPyConnection, name: str, schema: pa.Schema, directory: Path
) -> Iterator[TableWriter]:
    """Write a Parquet file in `directory`, and then create the view `name` of it."""
    path = directory / f"{name}.parquet"
    options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    with path.open("wb") as file, open_parquet_writer(file, schema, **options) as write_table:
        yield write_table
    connection.read_parquet(str(path), hive_partitioning=False).create_view(name)
