"""RDF, in Turtle. Each edge is asserted, and is described by an rdf:Statement."""

from functools import partial
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa

from triplefx.files import atomic_write
from triplefx.graph.merge import Graph
from triplefx.graph.writers.edges import format_sources, write_edges
from triplefx.graph.writers.strings import (
    Part,
    Strings,
    concatenate,
    enclose,
    escape_json,
    get_bytes,
    join_json_strings,
    percent_encode,
)

PREFIXES = b"""\
@prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix tfx: <urn:triplefx:term:> .
"""


def write_rdf(graph: Graph, path: Path) -> None:
    format_source = partial(_format_sources, kept_columns=graph.kept_columns)
    relations: set[str] = set()
    with atomic_write(path) as file:
        file.write(PREFIXES)
        for nodes in graph.read_nodes():
            file.write(get_bytes(_format_nodes(nodes)))
        for batch in graph.read_edges():
            relations.update(batch.edges["relation"].unique().to_pylist())
            prefixes = _format_edge_prefixes(batch.edges, graph.kept_columns)
            write_edges(file, prefixes, format_sources(batch, format_source), "", " .\n")
        if relations:
            file.write(get_bytes(_format_relations(pa.array(sorted(relations)))))


def _format_iri(namespace: str, names: Strings, prefix: str = "") -> Part:
    return enclose(f"{prefix}<urn:triplefx:{namespace}:", percent_encode(names), ">")


def _format_literal(prefix: str, values: Strings) -> Part:
    return enclose(f'{prefix} "', escape_json(values), '"')


def _format_relations(names: Strings) -> Strings:
    return concatenate(
        _format_iri("relation", names), _format_literal(" rdfs:label", names), " .\n"
    )


def _format_nodes(nodes: pa.RecordBatch) -> Strings:
    return concatenate(
        _format_iri("entity", nodes["name"]),
        _format_literal(" rdfs:label", nodes["name"]),
        _format_iri("type", nodes["type"], prefix=" ; a "),
        enclose(" ; skos:altLabel ", join_json_strings(nodes["aliases"])),
        " .\n",
    )


def _format_shared_properties(rows: pa.RecordBatch, kept_columns: list[str]) -> list[Part]:
    """Format the properties that both a source and an edge have."""
    return [
        *(" ; tfx:score ", rows["score"].cast(pa.decimal64(7, 6))),
        _format_literal(" ; tfx:evidence", rows["evidence"]),
        enclose(" ; tfx:page ", rows["page"]),
        *(_format_literal(f" ; <urn:triplefx:field:{quote(c)}>", rows[c]) for c in kept_columns),
    ]


def _format_edge_prefixes(edges: pa.RecordBatch, kept_columns: list[str]) -> Strings:
    subjects, objects = (_format_iri("entity", edges[role]) for role in ("subject", "object"))
    relations = _format_iri("relation", edges["relation"])
    return concatenate(
        *(subjects, " ", relations, " ", objects, " .\n[] a rdf:Statement"),
        *(" ; rdf:subject ", subjects, " ; rdf:predicate ", relations, " ; rdf:object ", objects),
        *(" ; tfx:count ", edges["count"]),
        *_format_shared_properties(edges, kept_columns),
    )


def _format_sources(sources: pa.RecordBatch, kept_columns: list[str]) -> Strings:
    return concatenate(
        _format_literal(" ;\n  tfx:source [ tfx:record", sources["record"]),
        _format_literal(" ; tfx:file", sources["file"]),
        *(" ; tfx:subjectStart ", sources["subject_start"]),
        *(" ; tfx:subjectEnd ", sources["subject_end"]),
        *(" ; tfx:objectStart ", sources["object_start"]),
        *(" ; tfx:objectEnd ", sources["object_end"]),
        *_format_shared_properties(sources, kept_columns),
        " ]",
    )
