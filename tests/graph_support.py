"""Builders of results, and loaders that read each graph format with an independent library."""

import csv
import json
from pathlib import Path

import networkx
import pyarrow.parquet as pq
import pyoxigraph

from tests.support import write_lines

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
LABEL = pyoxigraph.NamedNode("http://www.w3.org/2000/01/rdf-schema#label")
ALIAS = pyoxigraph.NamedNode("http://www.w3.org/2004/02/skos/core#altLabel")


def create_record(text, *triples, **fields):
    """Each triple is (subject, relation, object[, its other fields]). A span is its text, or a
    dict of its fields. Its offsets are those of its first occurrence in `text`."""

    def create_span(span):
        span = {"text": span} if isinstance(span, str) else span
        start = text.index(span["text"])
        return {"start": start, "end": start + len(span["text"]), **span}

    def create_triple(subject, relation, object_, other_fields=None):
        spans = {"subject": create_span(subject), "object": create_span(object_)}
        return {**spans, "relation": relation, "score": 0.5, **(other_fields or {})}

    return {"text": text, "triples": [create_triple(*triple) for triple in triples], **fields}


def build_graph(tfx, records, *options, output="graph.parquet"):
    """Run `tfx graph`, and return ({name: (type, sorted aliases)}, {(s, r, o): properties})."""
    write_lines(Path("results.jsonl"), records)
    result = tfx("graph", "results.jsonl", "-o", output, "--overwrite", *options)
    assert result.code == 0, result.err
    return LOADERS[Path(output).suffix](Path(output))


def drop_nulls(properties):
    return {name: value for name, value in properties.items() if value is not None}


def load_parquet(path):
    nodes, edges = {}, {}
    for row in pq.read_table(path).to_pylist():
        for role in ("subject", "object"):
            node = row.pop(f"{role}_type"), sorted(row.pop(f"{role}_aliases"))
            assert nodes.setdefault(row[role], node) == node
        key = row.pop("subject"), row.pop("relation"), row.pop("object")
        assert key not in edges
        edges[key] = drop_nulls(row) | {"sources": list(map(drop_nulls, row["sources"]))}
    return nodes, edges


def load_graphml(path):
    graph = networkx.read_graphml(path)
    labels = dict(graph.nodes(data="label"))
    nodes = {
        data["label"]: (data.get("type"), sorted(json.loads(data.get("aliases", "[]"))))
        for _, data in graph.nodes(data=True)
    }
    edges = {
        (labels[source], data.pop("relation"), labels[target]): data
        | {"sources": json.loads(data["sources"])}
        for source, target, data in graph.edges(data=True)
    }
    assert (len(nodes), len(edges)) == (len(graph.nodes), len(graph.edges))
    return nodes, edges


def read_csv(path):
    csv.field_size_limit(1 << 22)  # Neo4j's import buffer
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def load_neo4j(directory):
    def read_rows(name):
        return [
            {column: cell.removeprefix("'") for column, cell in row.items() if cell}
            for row in read_csv(directory / name)
        ]

    node_rows = read_rows("nodes.csv")
    names = {row["id:ID"]: row["name"] for row in node_rows}
    nodes = {
        r["name"]: (r.get("type"), sorted(json.loads(r.get("aliases", "[]")))) for r in node_rows
    }
    edges = {}
    parsers = {"count:long": int, "score:double": float, "page:int": int, "sources": json.loads}
    for row in read_rows("relationships.csv"):
        key = names[row.pop(":START_ID")], row.pop(":TYPE"), names[row.pop(":END_ID")]
        edges[key] = {c.split(":")[0]: parsers.get(c, str)(cell) for c, cell in row.items()}
    for row in read_rows("overflow.csv"):
        key = names[row["start_id"]], row["relation"], names[row["end_id"]]
        edges[key]["sources"].append(json.loads(row["source"]))
    return nodes, edges


def load_rdf(path):
    """Return sources in file order, which the parser keeps."""
    quads = list(pyoxigraph.parse(path=path))
    labels = {quad.subject: quad.object.value for quad in quads if quad.predicate == LABEL}
    by_subject = {}
    for quad in quads:
        by_subject.setdefault(quad.subject, []).append((quad.predicate, quad.object))

    def get_properties(subject):
        properties = {}
        for predicate, term in by_subject[subject]:
            name = predicate.value.removeprefix(RDF).rpartition(":")[2]
            name = name.replace("Start", "_start").replace("End", "_end")
            if name == "source":
                properties.setdefault("sources", []).append(get_properties(term))
            elif isinstance(term, pyoxigraph.Literal):
                is_string = term.datatype.value.endswith("#string")
                properties[name] = term.value if is_string else json.loads(term.value)
            else:
                properties[name] = term
        return properties

    nodes, edges = {}, {}
    for subject, pairs in by_subject.items():
        if subject.value.startswith("urn:triplefx:entity:"):
            types = [t.value.rpartition(":")[2] for p, t in pairs if p.value == f"{RDF}type"]
            aliases = sorted(term.value for predicate, term in pairs if predicate == ALIAS)
            nodes[labels[subject]] = (*types, None)[0], aliases
        elif pairs[0][1].value == f"{RDF}Statement":
            properties = get_properties(subject)
            _, *terms = map(properties.pop, ("type", "subject", "predicate", "object"))
            assert tuple(terms[1:]) in by_subject[terms[0]]
            edges[tuple(labels[term] for term in terms)] = properties
    return nodes, edges


LOADERS = {".parquet": load_parquet, ".graphml": load_graphml, ".ttl": load_rdf, "": load_neo4j}
OUTPUTS = [f"graph{suffix}" for suffix in LOADERS]
