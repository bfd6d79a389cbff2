"""CSV files for `neo4j-admin database import`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from triplefx.files import atomic_write
from triplefx.graph.merge import EdgeBatch, Graph
from triplefx.graph.writers.edges import (
    JSON_SEPARATOR,
    FormattedSources,
    format_source_json,
    format_sources,
    write_edges,
)
from triplefx.graph.writers.strings import (
    Part,
    Strings,
    concatenate,
    enclose,
    encode_node_ids,
    escape,
    get_bytes,
    join_json_strings,
)

NEO4J_FILES = ("nodes.csv", "relationships.csv", "overflow.csv")
NODE_HEADER = "id:ID,name,type,:LABEL,aliases"
EDGE_HEADER = ":START_ID,:END_ID,:TYPE,count:long,score:double,sources,evidence,page:int"
OVERFLOW_HEADER = "start_id,end_id,relation,source"
# Neo4j's import buffer is 4 MB. An edge's sources past this size go to overflow.csv.
MAX_SOURCES_BYTES = 1_000_000
# Such a cell gets a leading apostrophe, so that a spreadsheet does not evaluate it as a formula.
NEEDS_APOSTROPHE = r"^[\x00-\x20\x{85}\pZ]*[=+@'-]"

escape_csv = partial(escape, replacements={'"': '""'})


def write_neo4j(graph: Graph, directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    nodes_path, edges_path, overflow_path = (directory / name for name in NEO4J_FILES)
    with (
        atomic_write(nodes_path) as nodes_file,
        atomic_write(edges_path) as edges_file,
        atomic_write(overflow_path) as overflow_file,
    ):
        nodes_file.write(f"{NODE_HEADER}\n".encode())
        for nodes in graph.read_nodes():
            nodes_file.write(get_bytes(_format_nodes(nodes)))
        edges_file.write(f"{','.join([EDGE_HEADER, *graph.kept_columns])}\n".encode())
        overflow_file.write(f"{OVERFLOW_HEADER}\n".encode())
        for batch in graph.read_edges():
            edges = batch.edges
            keys = concatenate(
                *("e", encode_node_ids(edges["subject"]), ",e", encode_node_ids(edges["object"])),
                *(",", _format_cell(edges["relation"]), ","),
            )
            prefixes = concatenate(keys, edges["count"], ",", edges["score"], ',"[')
            suffixes = concatenate(
                *(']",', _format_cell(edges["evidence"]), ",", edges["page"]),
                *(part for c in graph.kept_columns for part in (",", _format_cell(edges[c]))),
                "\n",
            )
            sources = _format_bounded_sources(batch, keys, overflow_file)
            write_edges(edges_file, prefixes, sources, JSON_SEPARATOR, suffixes)


def _format_cell(values: Strings) -> Part:
    needs_apostrophe = pc.match_substring_regex(values, NEEDS_APOSTROPHE)
    if needs_apostrophe.true_count:
        values = pc.if_else(needs_apostrophe, concatenate("'", values), values)
    return enclose('"', escape_csv(values), '"')


def _format_nodes(nodes: pa.RecordBatch) -> Strings:
    return concatenate(
        *("e", encode_node_ids(nodes["name"]), ",", _format_cell(nodes["name"])),
        *(",", _format_cell(nodes["type"]), ",Entity,"),
        enclose('"[', escape_csv(join_json_strings(nodes["aliases"])), ']"'),
        "\n",
    )


def _format_bounded_sources(
    batch: EdgeBatch, keys: Strings, overflow_file: BinaryIO
) -> Iterator[FormattedSources]:
    """Write the sources past MAX_SOURCES_BYTES to `overflow_file`, and yield those as null."""
    format_source = partial(format_source_json, escape_value=escape_csv, quote='""')
    edge_positions = np.zeros(len(batch.edges), np.int64)  # all positions are in bytes
    end_position = 0
    for sources in format_sources(batch, format_source):
        lengths = pc.binary_length(sources.strings).to_numpy() + len(JSON_SEPARATOR)
        positions = end_position + np.cumsum(lengths) - lengths
        end_position += int(lengths.sum())
        edge_positions[sources.edge_indices[sources.is_first]] = positions[sources.is_first]
        is_overflow = positions - edge_positions[sources.edge_indices] > MAX_SOURCES_BYTES
        if is_overflow.any():
            overflow_keys = keys.take(sources.edge_indices[is_overflow])
            lines = concatenate(overflow_keys, '"', sources.strings.filter(is_overflow), '"\n')
            overflow_file.write(get_bytes(lines))
            sources = replace(sources, strings=pc.if_else(is_overflow, None, sources.strings))
        yield sources
