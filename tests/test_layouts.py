"""One invented sentence in every labelled format."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import write_lines
from triplefx import TfxError
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.scoring import get_fact_keys, get_triple_key

TEXT = "Ada Venn left Oslo ."
TOKENS = TEXT.split()
ADA, OSLO = {"start": 0, "end": 8}, {"start": 14, "end": 18}
RECORDS = {
    "triplefx": {
        "text": TEXT,
        "triples": [{"subject": {"text": "Ada Venn", **ADA}, "relation": "left", "object": "Oslo"}],
    },
    "casrel": {"Text": TEXT, "triple_list": [["Ada Venn", "left", "Oslo"]]},
    "duie": {
        "text": TEXT,
        "spo_list": [{"subject": "Ada Venn", "predicate": "left", "object": "Oslo"}],
    },
    "duie2": {
        "text": TEXT,
        "spo_list": [{"subject": "Ada Venn", "predicate": "left", "object": {"@value": "Oslo"}}],
    },
    "copyre": {
        "sentText": TEXT,
        "relationMentions": [
            {"em1Text": "Ada Venn", "em2Text": "Oslo", "label": "left"},
            {"em1Text": "Oslo", "em2Text": "Ada Venn", "label": "None"},
        ],
    },
    "tplinker": {
        "text": TEXT,
        "relation_list": [
            {"subject": "Ada Venn", "subj_char_span": [0, 8], "predicate": "left", "object": "Oslo"}
        ],
    },
    "etl-span": {"tokens": TOKENS, "spo_details": [[0, 2, "PER", "left", 3, 4, "LOC"]]},
    "spert": {
        "tokens": TOKENS,
        "entities": [{"start": 3, "end": 4, "type": "LOC"}, {"start": 0, "end": 2, "type": "PER"}],
        "relations": [{"head": 1, "tail": 0, "type": "left"}],
    },
    "dygie": {
        "sentences": [TOKENS[:2], TOKENS[2:]],
        "ner": [[[0, 1, "PER"]], [[3, 3, "LOC"]]],
        "relations": [[], [[0, 1, 3, 3, "left"]]],
    },
    "docred": {
        "sents": [TOKENS[:2], TOKENS[2:]],
        "vertexSet": [
            [{"sent_id": 0, "pos": [0, 2], "type": "PER"}],
            [{"sent_id": 1, "pos": [1, 2]}],
        ],
        "labels": [{"h": 0, "t": 1, "r": "P1"}],
    },
    "opennre": {"token": TOKENS, "h": {"pos": [0, 2]}, "t": {"pos": [3, 4]}, "relation": "left"},
    "crossre": {
        "sentence": TOKENS,
        "ner": [[0, 1, "PER"], [3, 3, "LOC"]],
        "relations": [[0, 1, 3, 3, "left", "", False, False]],
    },
    "glirel": {
        "tokenized_text": TOKENS,
        "ner": [[0, 1, "PER", "Ada Venn"], [3, 3, "Q585", "Oslo"]],
        "relations": [
            {"head": {"position": [0, 1]}, "tail": {"position": [3, 3]}, "relation_text": "left"}
        ],
    },
    "tacred": {
        "token": TOKENS,
        "relation": "left",
        "subj_start": 0,
        "subj_end": 1,
        "subj_type": "PER",
        "obj_start": 3,
        "obj_end": 3,
    },
    "deepke": {
        "sentence": TEXT,
        "relation": "left",
        "head": "Ada Venn",
        "head_offset": 0,
        "tail": "Oslo",
        "tail_offset": 14,
    },
    "doccano": {
        "text": TEXT,
        "entities": [
            {"id": 5, "label": "PER", "start_offset": 0, "end_offset": 9},
            {"id": 6, "label": "LOC", "start_offset": 14, "end_offset": 18},
        ],
        "relations": [{"from_id": 5, "to_id": 6, "type": "left"}],
    },
    "prodigy": {
        "text": TEXT,
        "answer": "accept",
        "relations": [{"head_span": {**ADA, "label": "PER"}, "child_span": OSLO, "label": "left"}],
    },
    "label-studio": {
        "data": {"text": TEXT},
        "annotations": [
            {
                "result": [
                    {"id": "a", "type": "labels", "value": {**ADA, "labels": ["PER"]}},
                    {"id": "b", "type": "labels", "value": {**OSLO, "labels": ["LOC"]}},
                    {
                        "type": "relation",
                        "from_id": "b",
                        "to_id": "a",
                        "direction": "left",
                        "labels": ["left"],
                    },
                ]
            }
        ],
    },
}
TYPED_FORMATS = {"etl-span", "spert", "dygie", "docred", "doccano", "prodigy", "label-studio"}
TYPED_FORMATS |= {"crossre", "glirel", "tacred"}


def assert_parses_to_sample(path, subject_type=None):
    (example,) = read_examples(path)
    (fact,) = example.facts
    assert (example.text, get_triple_key(fact)) == (TEXT, ("Ada Venn", "left", "Oslo"))
    assert (fact.subject.mentions, fact.object.mentions) == (((0, 8),), ((14, 18),))
    assert fact.subject.type == subject_type


@pytest.mark.parametrize("format_name", RECORDS)
def test_json_formats(format_name):
    Path("rel_info.json").write_text('{"P1": "left"}')
    path = write_lines(Path("data.jsonl"), [RECORDS[format_name]])
    assert_parses_to_sample(path, "PER" if format_name in TYPED_FORMATS else None)


def test_brat():
    Path("a.txt").write_text(TEXT)
    Path("a.ann").write_bytes(
        b"T1\tPER 0 3;4 8\tAda Venn\r\nR1\tleft Arg1:T1 Arg2:T2\t\r\n"
        b"T2\tLOC 14 18\tOslo\r\n#1\tNote T1\tx\r\n"
    )
    for path in (".", "a.txt", "a.ann"):
        assert_parses_to_sample(Path(path), "PER")


def test_a_spreadsheet_has_one_triple_a_row():
    Path("a.csv").write_text(
        f"Text;Subject;Relation;Object\n{TEXT};Ada Venn;left;Oslo\n{TEXT};;;\n"
    )
    assert_parses_to_sample(Path("a.csv"))


def test_rejected_and_unlabelled_tasks_are_not_negatives():
    skipped = [
        {**RECORDS["prodigy"], "answer": "reject"},
        {"data": {"text": "x"}, "annotations": []},
    ]
    assert_parses_to_sample(write_lines(Path("a.jsonl"), [*skipped, RECORDS["casrel"]]))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (
            {"body": "x", "labels": []},
            "(?s)a.jsonl:1: unknown format.*body, labels.*text, triple_list",
        ),
        ({"text": "x", "triple_list": [["a", "b"]]}, "CasRel record: expected"),
        ({"text": "x", "triples": [{"subject": "x"}]}, "'relation' is missing"),
        ({"text": None, "triples": []}, "not a string"),
        ({**RECORDS["spert"], "tokens": ["Ada"]}, "not within the text"),
        ({**RECORDS["spert"], "relations": [{"head": -1, "tail": 0, "type": "r"}]}, "out of range"),
        ({**RECORDS["tacred"], "relation": 3}, "class index"),
        ({"text": "", "subject": "a", "relation": "r", "object": "b"}, "empty text"),
    ],
)
def test_invalid_records_raise_an_error_with_the_cause(record, message):
    with pytest.raises(TfxError, match=message):
        read_examples(write_lines(Path("a.jsonl"), [record]))


def test_spreadsheet_rows_merge_despite_whitespace_and_unicode_form():
    Path("a.csv").write_text(
        "text,subject,relation,object\n"
        "Zo\u00eb left Oslo.,Zo\u00eb,left,Oslo\nZoe\u0308 left  Oslo. ,Oslo,lost,Zo\u00eb\n",
        "utf-8",
    )
    (example,) = read_examples(Path("a.csv"))
    assert get_fact_keys(example) == {("Zoë", "left", "Oslo"), ("Oslo", "lost", "Zoë")}


@pytest.mark.parametrize(
    "columns", ["head_offset,tail,tail_offset", "Head Offset,Tail,Tail Offset"]
)
def test_a_deepke_table_needs_no_text_field(columns):
    Path("a.csv").write_text(
        f"sentence,relation,head,{columns}\n{TEXT},left,Ada Venn,0,Oslo,14.0\n"
    )
    assert_parses_to_sample(Path("a.csv"))


def test_deepke_columns_may_be_in_any_order():
    Path("a.csv").write_text(
        f"tail_offset,tail,head_offset,head,relation,sentence\n14,Oslo,0,Ada Venn,left,{TEXT}\n"
    )
    assert_parses_to_sample(Path("a.csv"))


def test_semeval_relations_have_a_direction():
    Path("a.txt").write_bytes(
        b'1\t"The <e1>smoke</e1> rose from a <e2>fire</e2>."\r\nCause-Effect(e2,e1)\r\n'
        b'Comment: a note\r\n\r\n2\t"A <e1>key</e1> in a <e2>box</e2>."\r\nInside(e1,e2)\r\n'
        b'3\t"A <e1>cat</e1> and a <e2>dog</e2>."\r\nOther\r\n'
    )
    examples = read_examples(Path("a.txt"))
    assert examples[0].text == "The smoke rose from a fire."
    expected = [{("fire", "Cause-Effect", "smoke")}, {("key", "Inside", "box")}, set()]
    assert list(map(get_fact_keys, examples)) == expected
    Path("a.txt").write_text('1\t"<e1>a</e1> <e2>b</e2>"\n2\t"<e1>c</e1> <e2>d</e2>"\nOther\n')
    with pytest.raises(TfxError, match="a.txt:1: invalid SemEval record: the next line"):
        read_examples(Path("a.txt"))


@pytest.mark.parametrize(
    ("name", "offsets", "had_wrong_offsets"),
    [
        ("Ada Venn", [2, 10], True),
        ("Ada Venn", [90, 98], True),
        ("ada venn", [0, 8], False),
        ("Adelaide Venn", [0, 8], False),
    ],
)
def test_an_opennre_name_corrects_wrong_offsets(name, offsets, had_wrong_offsets):
    head, tail = {"name": name, "pos": offsets}, {"pos": [14, 18]}
    path = write_lines(Path("a.jsonl"), [{"text": TEXT, "h": head, "t": tail, "relation": "left"}])
    assert_parses_to_sample(path)
    assert read_examples(path)[0].facts[0].subject.had_wrong_offsets == had_wrong_offsets


def test_a_directory_is_read_in_every_labelled_file_type(caplog, monkeypatch):
    monkeypatch.setattr("triplefx.datasets.sources.logger.handlers", [caplog.handler])
    for name in ("a.jsonl", "b.ndjson", "c.txt"):
        write_lines(Path(name), [{"text": name, "triples": []}])
    pq.write_table(pa.table({"text": ["d.parquet"], "triple_list": [[]]}), "d.parquet")
    Path("e.txt").write_text("e.txt")
    Path("e.ann").touch()
    Path("notes.txt").write_text("Not labelled.")
    texts = [example.text for example in read_examples(Path())]
    assert texts == ["a.jsonl", "b.ndjson", "c.txt", "d.parquet", "e.txt"]
    assert "skipped 1 files" in caplog.text and "notes.txt" in caplog.text
