"""The findings of `tfx check`."""

import json
from pathlib import Path

from tests.support import generate_examples, write_lines


def test_check_finds_each_kind_of_problem_at_its_line(tfx):
    def build_record(text, subject, relation="based_in", object_="Oslo"):
        return {
            "text": text,
            "triples": [{"subject": subject, "relation": relation, "object": object_}],
        }

    valid = [r for r in generate_examples(200, seed=0) if r["triples"]]
    invalid = [
        build_record("Ember is in Oslo.", "Orbis"),
        build_record("Ember is in Oslo!", {"text": "Ember", "start": 1, "end": 6}),
        build_record("Embers are in Oslo.", {"text": "Ember", "start": 0, "end": 5}),
        build_record("ᚠᚢ ᚦᚨ ᚱᚲ Oslo", "ᚠᚢ"),
        build_record("Ember is old. It is in Oslo.", "Ember"),
        build_record("Ember left Oslo.", "Ember", "left"),
        build_record("Ember is based in Oslo!", "EMBER"),
        *[build_record("Ember is based in Oslo?", "Ember", "Based in.")] * 5,
    ]
    write_lines(Path("train.jsonl"), invalid + valid)
    write_lines(Path("dev.jsonl"), [valid[0], build_record("Ember likes Oslo.", "Ember", "likes")])
    report = json.loads(tfx("check", "train.jsonl", "--dev", "dev.jsonl", "--json").out)
    origins = {f["kind"]: [origin for origin, _ in f["cases"]] for f in report["findings"]}
    kinds = (
        "unlocated",
        "offsets",
        "boundaries",
        "unknown",
        "unreachable",
        "rare",
        "spelling",
        "lookalike",
    )
    assert origins == {
        **{kind: [f"train.jsonl:{line}"] for line, kind in enumerate(kinds, 1)},
        "no-negatives": ["train.jsonl:1"],
        "overlap": ["dev.jsonl:1"],
        "dev-only": ["dev.jsonl:2"],
    }
    assert report["ceiling"]["gold"] - report["ceiling"]["correct"] == 3
    assert tfx("check", "train.jsonl").out.count("Remedy:") == 9


def test_check_finds_nothing_in_valid_data(tfx):
    write_lines(Path("train.jsonl"), generate_examples(300, seed=0))
    report = json.loads(tfx("check", "train.jsonl", "--json").out)
    assert (report["findings"], report["ceiling"]["f1"], report["unit"]) == ([], 1, "sentence")


def test_a_long_document_whose_triples_cross_sentences_is_read_in_passages(tfx):
    names = [f"Firm{number}" for number in range(300)]
    text = " ".join(f"{name} is old. It is in Oslo." for name in names)
    triples = [[name, "based_in", "Oslo"] for name in names]
    write_lines(Path("a.jsonl"), [{"text": text, "triple_list": triples}])
    report = json.loads(tfx("check", "a.jsonl", "--json").out)
    assert (report["unit"], report["window"], report["ceiling"]["f1"]) == ("passage", 256, 1)


def get_finding_kinds(tfx, records):
    write_lines(Path("a.jsonl"), records)
    return {f["kind"] for f in json.loads(tfx("check", "a.jsonl", "--json").out)["findings"]}


def test_check_reports_entities_without_any_relation(tfx):
    entity = {"id": 1, "label": "ORG", "start_offset": 0, "end_offset": 5}
    record = {"text": "Ember is in Oslo.", "entities": [entity], "relations": []}
    assert get_finding_kinds(tfx, [record]) == {"no-relations"}


def test_check_reports_duplicate_texts_only_if_their_labels_differ(tfx):
    record = {"text": "Ember is in Oslo.", "triple_list": [["Ember", "in", "Oslo"]]}
    assert "conflict" not in get_finding_kinds(tfx, [record, record])
    assert "conflict" in get_finding_kinds(tfx, [record, {**record, "triple_list": []}])


def test_check_reports_parser_warnings(tfx):
    record = {"text": "Ember is in Oslo.", "triple_list": [], "triples": []}
    assert get_finding_kinds(tfx, [record]) == {"predictions"}


def test_check_reports_entity_types_that_differ_only_in_case(tfx):
    triple = [{"text": "Faro", "type": "LOC"}, "near", {"text": "Porto", "type": "Loc"}]
    assert "lookalike" in get_finding_kinds(tfx, [{"text": "Faro, Porto", "triples": [triple]}])
