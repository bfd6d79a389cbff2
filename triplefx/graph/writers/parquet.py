"""Parquet, with one row for each edge."""

from pathlib import Path

import pyarrow as pa

from triplefx.files import atomic_write
from triplefx.graph.merge import EdgeBatch, Graph
from triplefx.graph.schema import EDGE_KEY_COLUMNS, SOURCE_SCHEMA
from triplefx.graph.storage import open_parquet_writer


def write_parquet(graph: Graph, path: Path) -> None:
    kept_fields = [(name, pa.string()) for name in graph.kept_columns]
    schema = pa.schema(
        [
            *((name, pa.string()) for name in EDGE_KEY_COLUMNS),
            ("count", pa.int64()),
            ("score", pa.float64()),
            ("sources", pa.list_(pa.struct([*SOURCE_SCHEMA, *kept_fields]))),
            ("evidence", pa.string()),
            ("page", pa.int32()),
            ("subject_type", pa.string()),
            ("object_type", pa.string()),
            ("subject_aliases", pa.list_(pa.string())),
            ("object_aliases", pa.list_(pa.string())),
            *kept_fields,
        ]
    )
    with (
        atomic_write(path) as file,
        open_parquet_writer(file, schema, compression="zstd") as write_table,
    ):
        for batch in graph.read_edges(include_node_columns=True):
            table = pa.table(batch.edges).append_column("sources", _nest_sources(batch))
            write_table(table.select(schema.names).cast(schema))


def _nest_sources(batch: EdgeBatch) -> pa.Array:
    sources = batch.sources.to_struct_array().combine_chunks()
    return pa.ListArray.from_arrays(pa.array(batch.offsets, pa.int32()), sources)
