"""`tfx graph`: edges, sources, options and errors."""

import json
import random
import re
import shlex
import shutil
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.graph_support import build_graph, create_record, load_parquet
from tests.support import write_lines
from triplefx.graph import merge, parallel, results

ROOT = Path(__file__).parent.parent
EDGE = ("Ember", "based in", "Oslo")
RECORD = create_record("Ember is in Oslo.", EDGE)


@pytest.mark.parametrize("batch_rows", [1, 3, 1000])
def test_edges_match_a_reference_grouping(tfx, monkeypatch, batch_rows):
    monkeypatch.setattr(merge, "BATCH_ROWS", batch_rows)
    generator = random.Random(batch_rows)
    records, expected = [], defaultdict(list)
    for index in range(120):
        key = tuple(generator.choices(letters, [9, 3, 1, 1])[0] for letters in ("bcde", "rstu") * 2)
        score = generator.choice([0.2, 0.5, 1.0])
        records.append(create_record("b c d e r s t u", (*key[:3], {"score": score}), id=index))
        expected[key[:3]].append((str(index), score))
    _, edges = build_graph(tfx, records, "--keep", "id")
    assert list(edges) == sorted(expected)
    for key, edge in edges.items():
        assert [(source["record"], source["score"]) for source in edge["sources"]] == expected[key]
        assert edge["count"] == len(expected[key])
        assert (edge["input_id"], edge["score"]) == max(expected[key], key=lambda pair: pair[1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It rained. Dr. Ilk moved Ember to Oslo. It grew.", "Dr. Ilk moved Ember to Oslo."),
        ("Oslo is cold. Ember is there. It grew.", "Oslo is cold. Ember is there."),
        ("Ember grew. It rained. It is in Oslo.", "Ember grew. … It is in Oslo."),
        ("# News\n- Ember is in Oslo\n- Rain is due\n", "Ember is in Oslo"),
        ("🎉 Rain fell.\r\n\r\nEmber is\r\nin Oslo.", "Ember is\r\nin Oslo."),
    ],
)
def test_evidence_is_the_sentences_of_the_spans(tfx, text, expected):
    _, edges = build_graph(tfx, [create_record(text, EDGE)])
    assert edges[EDGE]["evidence"] == expected


def test_evidence_is_bounded_in_unpunctuated_text(tfx):
    padding = "and so on " * 10_000
    _, edges = build_graph(tfx, [create_record(f"{padding}Ember {padding}Oslo {padding}", EDGE)])
    assert re.fullmatch(".{500}Ember.{499,500} … .{500}Oslo.{499,500}", edges[EDGE]["evidence"])


def test_evidence_comes_from_the_field_that_the_offsets_index(tfx):
    other_field = RECORD | {"text": "An unrelated caption.", "body": RECORD["text"]}
    records = [other_field, {"triples": RECORD["triples"]}, RECORD | {"text": "Ember is"}]
    _, edges = build_graph(tfx, records)
    assert [s.get("evidence") for s in edges[EDGE]["sources"]] == ["Ember is in Oslo.", None, None]


def test_kept_fields_get_valid_and_unique_names(tfx):
    record = RECORD | {"Date": "2024-05-01", "score": 7, "dc:tags": ["é"], "dc tags": True}
    options = [f"--keep={field}" for field in ("date", "score", "dc:tags", "dc tags")]
    _, edges = build_graph(tfx, [record, RECORD], *options)
    expected = {
        "date": "2024-05-01",
        "score": 0.5,
        "input_score": "7",
        "dc_tags": '["é"]',
        "input_dc_tags": "true",
    }
    assert expected.items() <= edges[EDGE].items()
    assert expected.items() <= edges[EDGE]["sources"][0].items()
    assert "date" not in edges[EDGE]["sources"][1]


def test_inputs_with_the_same_name_get_distinct_labels(tfx):
    for directory in ("runs/a", "runs/b"):
        Path(directory).mkdir(parents=True)
        write_lines(Path(directory, "out.jsonl"), [RECORD, RECORD | {"id": 1}])
    inputs = "runs/a/out.jsonl", Path("runs/b/out.jsonl").resolve(), "runs/b/../b/out.jsonl"
    assert tfx("graph", *inputs, "-o", "graph.parquet").code == 0
    sources = load_parquet("graph.parquet")[1][EDGE]["sources"]
    assert [(source["record"], source["file"]) for source in sources] == [
        ("a/out.jsonl:1", "a/out.jsonl"),
        ("1", "a/out.jsonl"),
        ("b/out.jsonl:1", "b/out.jsonl"),
        ("1", "b/out.jsonl"),
    ]


def test_parquet_results_and_failed_records_are_read(tfx):
    rows = [RECORD | {"error": None}, {"text": None, "triples": None, "error": "refused"}]
    Path("in[1]").mkdir()
    pq.write_table(pa.Table.from_pylist(rows), "in[1]/a.parquet")
    write_lines(Path("in[1]/b.jsonl"), [{"line": 4, "error": "refused"}, {"triples": []}, RECORD])
    Path("out[1]*=x").mkdir()
    assert "1 edges from 2 triples" in tfx("graph", "in[1]", "-o", "out[1]*=x/graph.parquet").err
    sources = load_parquet("out[1]*=x/graph.parquet")[1][EDGE]["sources"]
    assert [source["record"] for source in sources] == ["in[1]/a.parquet:1", "in[1]/b.jsonl:3"]


def test_filters_apply_to_merged_edges(tfx):
    records = [
        create_record(f"{name} is in Oslo.", (name, "based in", "Oslo", {"score": score}))
        for name, score in (("Ember", 0.6), ("EMBER", 0.9), ("Ember", 0.5), ("Orbis", 0.9))
    ]
    options = "--min-count", 2, "--min-score", 0.6
    nodes, edges = build_graph(tfx, records, *options, output="graph.graphml")
    assert set(nodes) == {"Ember", "Oslo"}
    assert {key: edge["count"] for key, edge in edges.items()} == {EDGE: 2}


def test_worker_processes_give_the_same_graph_and_errors(tfx, monkeypatch):
    definition = create_record("Harbour Rail Board (HRB) is in Oslo.", ("HRB", "in", "Oslo"), day=1)
    records = [RECORD] * 600 + [definition, create_record("HRB is in Oslo.", ("HRB", "in", "Oslo"))]
    expected = build_graph(tfx, records, "--keep", "day")
    monkeypatch.setattr(parallel, "get_cpu_count", lambda: 2)
    monkeypatch.setattr(parallel, "INLINE_TASK_COUNT", 1)
    monkeypatch.setattr(results, "CHUNK_BYTES", 1)
    assert build_graph(tfx, records, "--keep", "day") == expected
    write_lines(Path("invalid.jsonl"), [*records, {"text": "No triples."}])
    assert "invalid.jsonl:603" in tfx("graph", "invalid.jsonl").err


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        ('"triples"', '"other"'),
        ('"start": 0', '"start": -1'),
        ('"start": 0', '"start": null'),
        ('"end": 5', '"end": 4294967296'),
        ('"score": 0.5', '"score": 1.5'),
        ('"score": 0.5', '"score": NaN'),
        ('"based in"', "null"),
        ('"based in"', "7"),
        ('"Oslo"}', '["Oslo"]}'),
        ('"Oslo"}', '"Oslo", "name": 7}'),
        ("}]}", "}]"),
    ],
)
@pytest.mark.parametrize("record", [RECORD, {"triples": RECORD["triples"]}])
def test_an_invalid_record_is_located_and_nothing_is_written(tfx, record, original, replacement):
    line = json.dumps(record)
    Path("results.jsonl").write_text(f"{line}\n{line.replace(original, replacement)}\n{line}\n")
    result = tfx("graph", "results.jsonl")
    assert result.code == 1 and "results.jsonl:2" in result.err
    assert [path.name for path in Path().iterdir()] == ["results.jsonl"]


def test_invalid_options_name_their_cause(tfx):
    build_graph(tfx, [RECORD | {"date": "today", "body": "x" * 10_001}])
    Path("directory.ttl").mkdir()
    Path("graph").mkdir()
    Path("graph/nodes.csv").write_text("name,alias\nEmber,Ember Ltd\n")
    for options, message in [
        (("-o", "graph.parquet"), "--overwrite"),
        (("-o", "graph.xyz"), "--format"),
        (("-o", "directory.ttl", "--overwrite"), "is not a file"),
        (("-o", "graph", "--aliases", "graph/nodes.csv", "--overwrite"), "is the input"),
        (("--keep", "day"), "has: text, triples, date, body"),
        (("--keep", "body"), "results.jsonl:1: 'body' has over 10,000 characters"),
    ]:
        result = tfx("graph", "results.jsonl", *options)
        assert result.code != 0 and message in result.err
    assert not Path("graph.graphml").exists()


def test_the_manual_goes_from_articles_to_cypher_and_sparql_answers(tfx, capfd):
    shutil.copytree(ROOT / "examples" / "articles", "examples/articles")
    manual = (ROOT / "docs" / "graph.md").read_text("utf-8")
    blocks = defaultdict(list)
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", manual, re.DOTALL | re.MULTILINE):
        blocks[language].append(code)
    for line in blocks["sh"][0].splitlines():
        result = tfx(*shlex.split(line)[1:])
        assert result.code == 0, result.err
    cypher_example, sparql_example = blocks["py"]
    for code in (cypher_example, sparql_example):
        exec(code, {})
        assert capfd.readouterr().out == blocks["text"][0]
