"""Every graph format holds the same graph, whatever characters it contains."""

import json
import re
from pathlib import Path

import ladybug
import pytest
from lxml import etree

from tests.graph_support import OUTPUTS, build_graph, create_record, read_csv
from triplefx.graph import merge
from triplefx.graph.writers import edges as edge_writer
from triplefx.graph.writers import neo4j

NAMES = [
    '=SUM(A1) & "Sons"',
    "<b>x</b>]]>",
    "a\\b\r\n\tc",
    "Zoë 🎉 林",
    "-1",
    "'quoted",
    " @x",
    "a/b#c%20 d;,",
    "NA",
    *("x y", "x_y", "x:5Fy", "x%20y", "x~y", "x:7Ey"),
]
RELATION = '+is "near" <it>'


def create_special_records():
    def create(name, score, **fields):
        subject = {"text": name, "name": f"{name}!", "type": "ORG"}
        triple = subject, RELATION, "Oslo", {"score": score, "page": 3}
        return create_record(f"{name} in Oslo", triple, id=name, **fields)

    return [create(name, 0.25) for name in NAMES] + [create(name, 1, url=name) for name in NAMES]


@pytest.mark.parametrize("batch_rows", [3, 1000])
@pytest.mark.parametrize("output", OUTPUTS)
def test_special_characters_round_trip(tfx, monkeypatch, output, batch_rows):
    monkeypatch.setattr(merge, "BATCH_ROWS", batch_rows)
    monkeypatch.setattr(edge_writer, "BATCH_ROWS", batch_rows - 1)
    options = "--no-normalize", "--keep", "url"
    nodes, edges = build_graph(tfx, create_special_records(), *options, output=output)
    assert nodes == {"Oslo": (None, []), **{f"{name}!": ("ORG", [name]) for name in NAMES}}
    assert len(edges) == len(NAMES)
    for name in NAMES:
        common = {"evidence": f"{name} in Oslo".strip(), "page": 3}
        best = common | {"score": 1, "url": name}
        location = {
            "record": name,
            "subject_start": 0,
            "subject_end": len(name),
            "object_start": len(name) + 4,
            "object_end": len(name) + 8,
        }
        sources = [location | common | {"score": 0.25}, location | best]
        assert edges[f"{name}!", RELATION, "Oslo"] == best | {"count": 2, "sources": sources}


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_empty_graph_is_valid(tfx, output):
    assert build_graph(tfx, [{"triples": []}], output=output) == ({}, {})
    assert build_graph(tfx, create_special_records(), "--min-count", 9, output=output) == ({}, {})


@pytest.mark.parametrize("output", OUTPUTS)
def test_unrepresentable_characters_are_replaced(tfx, output):
    name = "a\0\1\ud83d\uffff"
    nodes, _ = build_graph(
        tfx, [create_record(f"{name} Oslo", (name, "in", "Oslo"))], output=output
    )
    expected = "a␀␁\ufffd\ufffd" if output == "graph.graphml" else "a\0\1\ufffd\uffff"
    assert set(nodes) == {expected, "Oslo"}


def test_graphml_ids_are_distinct_name_tokens(tfx):
    names = [*NAMES, "a\1", "a␁", "", "Oslo"]
    records = [create_record(f"{name} Oslo", (name, "in", "Oslo")) for name in names]
    Path("results.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert tfx("graph", "results.jsonl", "--no-normalize").code == 0
    tree = etree.parse("graph.graphml")
    ids = [node.get("id") for node in tree.iterfind(".//{*}node")]
    assert len(set(ids)) == len(ids) == len(names) and "Oslo" in ids
    assert all(re.fullmatch(r"[\w.:-]+", node_id, re.ASCII) for node_id in ids)
    assert {edge.get("source") for edge in tree.iterfind(".//{*}edge")} == set(ids)


def test_neo4j_cells_are_not_formulas(tfx):
    build_graph(tfx, create_special_records(), "--no-normalize", "--keep", "url", output="graph")
    cells = [c for path in Path("graph").iterdir() for row in read_csv(path) for c in row.values()]
    assert "'-1" in cells
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)


def test_an_edge_with_40_000_sources_fits_the_neo4j_buffer(tfx):
    record = create_record("Ember is in Oslo, as is Orbis.", *[("Ember", "in", "Oslo")] * 100)
    other = create_record("Orbis is in Oslo.", ("Orbis", "in", "Oslo"))
    _, edges = build_graph(tfx, [other, *[record] * 400, other], output="graph")
    labels = [source["record"] for source in edges["Ember", "in", "Oslo"]["sources"]]
    assert labels == [f"results.jsonl:{line}" for line in range(2, 402) for _ in range(100)]
    large, small = read_csv(Path("graph/relationships.csv"))
    assert large["count:long"] == "40000" and len(large["sources"]) < neo4j.MAX_SOURCES_BYTES
    assert len(json.loads(small["sources"])) == 2


def test_neo4j_files_load_into_ladybug(tfx):
    build_graph(tfx, create_special_records(), "--no-normalize", output="graph")
    connection = ladybug.Connection(ladybug.Database(buffer_pool_size=2**28, max_num_threads=1))
    options = """(header=true, parallel=false, auto_detect=false, escape='"')"""
    connection.execute(f"""
        CREATE NODE TABLE Entity(
            id STRING PRIMARY KEY, name STRING, type STRING, label STRING, aliases STRING);
        CREATE REL TABLE Fact(FROM Entity TO Entity, relation STRING,
            count INT64, score DOUBLE, sources STRING, evidence STRING, page INT32);
        COPY Entity FROM 'graph/nodes.csv' {options};
        COPY Fact FROM 'graph/relationships.csv' {options};
    """)
    query = "MATCH (s)-[f]->(:Entity {name: 'Oslo'}) RETURN s.name, f.relation, f.count, f.page"
    rows = [(name.removeprefix("'"), *rest) for name, *rest in connection.execute(query)]
    assert sorted(rows) == sorted((f"{name}!", f"'{RELATION}", 2, 3) for name in NAMES)
