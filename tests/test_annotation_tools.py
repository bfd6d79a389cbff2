"""The exports of brat, doccano and Label Studio."""

from pathlib import Path

import pytest

from tests.support import write_lines
from triplefx import TfxError
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.scoring import get_fact_keys

TEXT = "Ada Venn left Oslo."
KEY = ("Ada Venn", "left", "Oslo")
BRAT_ENTITIES = "T1\tPER 0 8\tAda Venn\nT2\tLOC 14 18\tOslo\n"


def read_record(record, text_field="text"):
    (example,) = read_examples(write_lines(Path("a.jsonl"), [record]), text_field)
    return example


def read_brat(annotations, text=TEXT):
    Path("a.txt").write_bytes(text.encode())
    Path("a.ann").write_bytes(annotations.encode())
    (example,) = read_examples(Path("a.ann"))
    return example


def get_warning_kinds(example):
    return [warning.kind for warning in example.warnings]


def build_doccano_record(text, *spans):
    entities = [{"id": i, "start_offset": a, "end_offset": b} for i, (a, b) in enumerate(spans)]
    relations = [{"from_id": 0, "to_id": 1, "type": "left"}] if spans else []
    return {"id": 1, "text": text, "entities": entities, "relations": relations}


def build_task(text, subject, object_):
    regions = [
        {
            "id": key,
            "type": "labels",
            "value": dict(zip(("start", "end", "text"), span, strict=True)),
        }
        for key, span in (("s", subject), ("o", object_))
    ]
    relation = {"type": "relation", "from_id": "s", "to_id": "o", "labels": ["left"]}
    return {"data": {"text": text}, "annotations": [{"result": [*regions, relation]}]}


@pytest.mark.parametrize(
    "relations",
    [
        "R1\tleft Arg2:T2 Arg1:T1",
        "R1\tleft Object:T2 Subject:T1",
        "R1\tleft Who:T1 Where:T2\nR2\tleft Where:T2 Who:T1",
    ],
)
def test_brat_roles_are_read_by_name(relations):
    assert get_fact_keys(read_brat(BRAT_ENTITIES + relations)) == {KEY}


def test_brat_events_are_reported_and_their_triggers_are_not_entities():
    example = read_brat(BRAT_ENTITIES + "T3\tMove 9 13\tleft\nE1\tMove:T3 Who:T1 From:T2\n")
    assert [entity.text for entity in example.entities] == ["Ada Venn", "Oslo"]
    assert get_warning_kinds(example) == ["events"]


def test_brat_offsets_from_before_a_crlf_conversion_select_the_labelled_mention():
    example = read_brat("T1\tLOC 5 9\tOslo\n", "Oslo\r\nOslo")
    assert example.entities[0].mentions == ((6, 10),)


def test_brat_errors_name_the_line_or_the_missing_file():
    with pytest.raises(TfxError, match=r"a\.ann: invalid brat record: line 3"):
        read_brat(BRAT_ENTITIES + "R1\tleft T1 T2")
    Path("a.txt").unlink()
    with pytest.raises(TfxError, match=r"a\.txt, which does not exist"):
        read_examples(Path("a.ann"))


@pytest.mark.parametrize(
    ("prefix", "prefix_length"),
    [
        ("🚆🚆 ", 5),  # UTF-16 code units
        ("🚆 ", 3),
        ("🚆🚆 ", 3),  # code points
        ("One\r\nTwo\r\n", 10),
        ("One\r\nTwo\r\n", 8),  # graphemes
        ("👩\u200d🔬 ", 2),
        ("नमस्ते ", 5),
    ],
)
def test_doccano_offsets_are_read_in_their_unit(prefix, prefix_length):
    spans = [(prefix_length + start, prefix_length + end) for start, end in ((0, 8), (14, 18))]
    example = read_record(build_doccano_record(f"{prefix}{TEXT} It rained.", *spans))
    assert (get_fact_keys(example), example.warnings) == ({KEY}, [])


def test_ambiguous_doccano_offsets_are_read_as_utf16_with_a_warning():
    example = read_record(build_doccano_record("🚆昨天李明离开北京去了上海", (4, 6), (8, 10)))
    assert get_fact_keys(example) == {("李明", "left", "北京")}
    assert get_warning_kinds(example) == ["offset-unit"]


@pytest.mark.parametrize(
    ("other_spans", "expected"), [((), ["conflict"]), (((0, 8), (14, 18)), [])]
)
def test_doccano_copies_merge(other_spans, expected):
    write_lines(Path("first.jsonl"), [build_doccano_record(TEXT, *other_spans)])
    write_lines(Path("second.jsonl"), [build_doccano_record(TEXT, (0, 8), (14, 18))])
    (example,) = read_examples(Path())
    assert (len(example.facts), get_fact_keys(example)) == (1, {KEY})
    assert get_warning_kinds(example) == expected


@pytest.mark.parametrize(
    ("prefix", "subject", "expected"),
    [
        ("", (0, 8, "da Ve"), ["stale-text"]),
        ("", (0, 8, "Venn"), ["stale-text"]),
        ("", (2, 10, "Ada Venn"), []),
        ("🚆 ", (3, 11, "Ada Venn"), []),
    ],
)
def test_label_studio_offsets_that_disagree_with_the_stored_text(prefix, subject, expected):
    start = len(prefix) + 14
    example = read_record(build_task(prefix + TEXT, subject, (start, start + 4, "Oslo")))
    assert (get_fact_keys(example), get_warning_kinds(example)) == ({KEY}, expected)


def test_label_studio_escapes_line_breaks():
    example = read_record(
        build_task("Ada\nVenn left Oslo.", (0, 8, "Ada\\nVenn"), (14, 18, "Oslo"))
    )
    assert (example.facts[0].subject.mentions, example.warnings) == (((0, 8),), [])


def test_label_studio_text_column_is_named_by_text_field():
    task = build_task(TEXT, (0, 8, "Ada Venn"), (14, 18, "Oslo"))
    task["data"] = {"source": "diary", "Body": TEXT}
    assert get_fact_keys(read_record(task, "body")) == {KEY}
    with pytest.raises(TfxError, match="columns source, Body; name one with `text_field`"):
        read_record(task)


def test_label_studio_regions_of_other_control_tags():
    task = build_task(TEXT, (0, 8, "Ada Venn"), (14, 18, "Oslo"))
    results = task["annotations"][0]["result"]
    results[0]["type"] = "taxonomy"
    results[0]["value"]["taxonomy"] = [["Agent", "PER"]]
    results.append({"id": "s", "type": "textarea", "value": {"start": 0, "end": 8, "text": ["hm"]}})
    example = read_record(task)
    assert (get_fact_keys(example), example.facts[0].subject.type) == ({KEY}, "PER")


def test_an_empty_label_studio_annotation_does_not_replace_a_labelled_one():
    task = build_task(TEXT, (0, 8, "Ada Venn"), (14, 18, "Oslo"))
    task["annotations"].append({"result": []})
    example = read_record(task)
    assert (get_fact_keys(example), get_warning_kinds(example)) == ({KEY}, ["conflict"])
    task["annotations"][1]["ground_truth"] = True
    assert read_record(task).facts == []
