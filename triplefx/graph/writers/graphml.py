"""GraphML."""

from functools import partial
from pathlib import Path

import pyarrow as pa

from triplefx.files import atomic_write
from triplefx.graph.merge import Graph
from triplefx.graph.writers.edges import (
    JSON_SEPARATOR,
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

# (owner, id, type)
KEYS = (
    ("node", "label", "string"),
    ("node", "type", "string"),
    ("node", "aliases", "string"),
    ("edge", "relation", "string"),
    ("edge", "count", "long"),
    ("edge", "score", "double"),
    ("edge", "evidence", "string"),
    ("edge", "page", "int"),
    ("edge", "sources", "string"),
)
XML_ESCAPES = {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    "\r": "&#13;",
    # XML cannot represent the rest, so each becomes its Unicode control picture, or U+FFFD.
    **{chr(code): chr(0x2400 + code) for code in range(32) if chr(code) not in "\t\n\r"},
    "\ufffe": "\ufffd",
    "\uffff": "\ufffd",
}
escape_xml = partial(escape, replacements=XML_ESCAPES)


def write_graphml(graph: Graph, path: Path) -> None:
    kept_keys = {f"field{index}": column for index, column in enumerate(graph.kept_columns)}
    format_source = partial(format_source_json, escape_value=escape_xml)
    with atomic_write(path) as file:
        file.write(_format_header(kept_keys).encode())
        for nodes in graph.read_nodes():
            file.write(get_bytes(_format_nodes(nodes)))
        for batch in graph.read_edges():
            prefixes = _format_edge_prefixes(batch.edges, kept_keys)
            sources = format_sources(batch, format_source)
            write_edges(file, prefixes, sources, JSON_SEPARATOR, "]</data></edge>\n")
        file.write(b"</graph>\n</graphml>\n")


def _format_header(kept_keys: dict[str, str]) -> str:
    keys = [(owner, key, key, data_type) for owner, key, data_type in KEYS]
    keys += [("edge", key, column, "string") for key, column in kept_keys.items()]
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
        + "".join(
            '<key for="{}" id="{}" attr.name="{}" attr.type="{}"/>\n'.format(*k) for k in keys
        )
        + '<graph edgedefault="directed">\n'
    )


def _format_data(key: str, values: pa.Array) -> Part:
    values = escape_xml(values) if values.type == pa.string() else values
    return enclose(f'<data key="{key}">', values, "</data>")


def _format_nodes(nodes: pa.RecordBatch) -> Strings:
    return concatenate(
        *('<node id="', encode_node_ids(nodes["name"]), '">'),
        _format_data("label", nodes["name"]),
        _format_data("type", nodes["type"]),
        enclose(
            '<data key="aliases">[', escape_xml(join_json_strings(nodes["aliases"])), "]</data>"
        ),
        "</node>\n",
    )


def _format_edge_prefixes(edges: pa.RecordBatch, kept_keys: dict[str, str]) -> Strings:
    return concatenate(
        *('<edge source="', encode_node_ids(edges["subject"])),
        *('" target="', encode_node_ids(edges["object"]), '">'),
        *(_format_data(k, edges[k]) for k in ("relation", "count", "score", "evidence", "page")),
        *(_format_data(key, edges[column]) for key, column in kept_keys.items()),
        '<data key="sources">[',
    )
