import csv
import datetime
import gzip
import io
import json
import os
import pickle
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from triplefx import TfxError
from triplefx.datasets.texts import read_texts
from triplefx.readers import json_files, json_scanner, lines
from triplefx.readers.dispatch import list_skipped_files, read_blocks, read_rows
from triplefx.readers.row import MAX_RECORD_CHARACTERS, NOT_UTF8, TOO_LONG

RECORDS = [{"id": "1", "text": 'Zoë said "hi", twice.'}, {"id": "2", "text": "Two; three"}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = 'id,text\n1,"Zoë said ""hi"", twice."\n2,Two; three\n'
FILES = {
    "clean.jsonl": LINES,
    "windows.jsonl": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "mac.jsonl": LINES.replace("\n", "\r"),
    "concatenated.jsonl": "\ufeff" + LINES.replace("\n", "\n\ufeff"),
    "lines.json": LINES.rstrip(),
    "array.json": json.dumps(RECORDS),
    "indented.JSON": "\ufeff" + json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "objects.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "compressed.jsonl.gz": LINES,
    "clean.csv": CSV,
    "compressed.CSV.gz": CSV,
    "excel.csv": '\ufeffsep=;\r\nExport;;\r\n;;\r\nid; Text ;\r\n1;"Zoë said ""hi"", twice.";\r\n'
    ';;\r\n2;"Two; three";\r\n',
    "title.csv": "Notes, March 2026\n" + CSV,
    "quoted-title.csv": '"Open title\n' + CSV,
    "metadata.csv": "Author,Ada\n\n" + CSV,
    "padded.csv": 'id, text\n1, "Zoë said ""hi"", twice."\n2, Two; three\n',
    "trailing.csv": 'id,text\n1,"Zoë said ""hi"", twice.",\n2,Two; three,\n',
    "unquoted.tsv": 'id\ttext\n1\tZoë said "hi", twice.\n\n2\tTwo; three',
}
reuse_directory = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
json_records = st.lists(
    st.dictionaries(
        st.text('ab"\\', max_size=2),
        st.recursive(
            st.text('a"\\[]{},\né\u2028') | st.integers() | st.none(), st.lists, max_leaves=4
        ),
        min_size=1,
        max_size=3,
    ),
    min_size=1,
    max_size=5,
)


def write_file(name, content):
    data = content if isinstance(content, bytes) else content.encode()
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return Path(name)


def read_results(path, **options):
    """Return each row's fields, or its error."""
    return [row.error or row.fields for row in read_rows(Path(path), **options)]


def read_csv(content):
    return read_results(write_file("a.csv", content))


@pytest.mark.parametrize("name", FILES)
def test_common_file_variants_give_the_same_records(name):
    assert read_results(write_file(name, FILES[name])) == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", LINES.encode("utf-16"), "Save it as UTF-8"),
        ("a.csv", CSV.encode("utf-16"), "Save it as UTF-8"),
        ("report", b"%PDF-1.7\n", "is a PDF"),
        ("a.csv", b"id,body\n1,x", "id,body. Use `text_field`"),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-9], "not a complete gzip"),
        ("a.json", b'[\n{"text": "a"},\n{"text": }]', "a.json:3"),
        ("a.json", b'[\n{"text": "a"},\n{"text": "b"}', "truncated .* after 2 complete"),
        ("a.json", b'[\n{"text": "a"},\n{"text":\n"b', "a.json:3.*never closed"),
    ],
)
def test_an_unreadable_file_names_the_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(TfxError, match=message):
        read_results(name)


# JSON


@pytest.mark.parametrize("template", ["{}", "[{}]"])
@pytest.mark.parametrize(
    "value", ['"\\ud800"', "1" + "0" * 400, "NaN", "-Infinity", "1e999", "1.10"]
)
def test_a_record_keeps_its_source(template, value):
    source = f'{{"text":"a",  "value": {value}}}'
    (row,) = read_rows(write_file("a.json", template.format(source)))
    assert row.json == source
    assert json.dumps(row.fields) == json.dumps(json.loads(source))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"Plain text", "not JSON at column 1"),
        (b"[1]", "not a JSON object"),
        (b'{"text": "\xe9"}', "not UTF-8"),
        (b'{"a":' + b"[" * 500_000 + b"]" * 500_000 + b"}", "nested too deeply"),
    ],
    ids=["text", "array", "latin-1", "deep"],
)
def test_an_invalid_line_is_the_only_one_refused(line, message):
    results = read_results(write_file("a.jsonl", LINES.encode() + line + b"\n" + LINES.encode()))
    assert message in results.pop(2)
    assert results == RECORDS * 2


@pytest.mark.parametrize("template", ["{0}\n{1}\n{0}", "[{0},\n{1},\n{0}]"])
@pytest.mark.parametrize("cause", ["characters", "bytes", "values"])
def test_an_oversized_record_is_the_only_one_refused(monkeypatch, template, cause):
    if cause == "values":
        record = '{"a": [' + "{}," * (json_files.MAX_RECORD_VALUES // 2) + "{}]}"
    elif cause == "characters":
        record = '{"text": "' + "x" * MAX_RECORD_CHARACTERS + '"}'
    else:
        for module in (lines, json_scanner):
            monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1000)
        record = json.dumps({"text": "x" * 300_000})
    rows = read_rows(write_file("a.json", template.format('{"text": "a"}', record)))
    error = json_files.TOO_MANY_VALUES if cause == "values" else TOO_LONG
    assert [(row.line, row.error) for row in rows] == [(1, None), (2, error), (3, None)]


def test_commas_in_a_string_are_not_counted_as_values():
    records = [{"text": ",{" * json_files.MAX_RECORD_VALUES}]
    assert read_results(write_file("a.jsonl", json.dumps(records[0]))) == records


@reuse_directory
@given(json_records, st.integers(1, 9), st.sampled_from(["\n", "\r\n", "\r"]))
def test_records_and_line_numbers_do_not_depend_on_chunk_boundaries(records, size, newline):
    sources = [json.dumps(record, ensure_ascii=False) for record in records]
    for content in (newline.join(sources), "[" + f",{newline}".join(sources) + "]"):
        data = content.encode()
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        items = json_files.read_json(chunks, Path("a.json"))
        rows = [
            row for item in items for row in (item.parse() if hasattr(item, "parse") else [item])
        ]
        assert [(row.fields, row.json) for row in rows] == list(zip(records, sources, strict=True))
        assert [row.line for row in rows] == list(range(1, len(records) + 1))


def test_blocks_are_picklable_and_know_their_location():
    write_file("in/a.jsonl", LINES * 2000)
    blocks = pickle.loads(pickle.dumps(list(read_blocks(Path("in")))))
    assert len(blocks) > 1
    assert sum(block.size for block in blocks) == Path("in/a.jsonl").stat().st_size
    locations = [(row.file, row.line) for block in blocks for row in block.parse()]
    assert locations == [("a.jsonl", line) for line in range(1, 4001)]


def test_a_pipe_yields_its_complete_lines_without_waiting_for_more():
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb"), open(write_descriptor, "wb", buffering=0) as pipe:
        blocks = read_blocks(Path(f"/dev/fd/{read_descriptor}"))
        pipe.write(LINES.encode() + b'{"text"')
        assert [row.fields for row in next(blocks).parse()] == RECORDS
        pipe.write(b': "a"}\n')
        assert [(row.line, row.fields) for row in next(blocks).parse()] == [(3, {"text": "a"})]


# Tables


@reuse_directory
@given(st.lists(st.text('ab ,;"\n\r\té', min_size=1), min_size=1), st.sampled_from(",;\t|"))
def test_any_table_from_a_csv_writer_is_read_exactly(texts, delimiter):
    writer = csv.writer(table := io.StringIO(), delimiter=delimiter)
    writer.writerows([("id", "text"), *enumerate(texts)])
    assert [record["text"] for record in read_csv(table.getvalue())] == texts


@pytest.mark.parametrize(
    "content",
    [
        "id,body\n1,Hello\n2,Text\n3,World\n",
        "name,type,body\nAda,text,Hello\n",
        'id;body\n1;"One\n\nText\nTwo"\n',
        "body\nHello\nText\nWorld\n",
    ],
)
def test_a_data_cell_is_not_taken_for_the_header(content):
    with pytest.raises(TfxError, match='no "text" column.*If line'):
        read_csv(content)


def test_the_exact_column_name_wins():
    assert read_csv("Text,text\nA,B\n") == [{"Text": "A", "text": "B"}]


def test_duplicate_and_multiline_column_names():
    assert read_csv('text,a,a,"b\nc"\n1,2,3,4\n') == [
        {"text": "1", "a": "2", "a_3": "3", "b\nc": "4"}
    ]


def test_an_unpaired_quote_is_text():
    path = write_file("a.tsv", 'id\ttext\n1\t"Open\n2\tNext\n3\t"Quoted" start\n4\t"A\nB"\n')
    assert [(row.line, row.fields["text"]) for row in read_rows(path)] == [
        (2, '"Open'),
        (3, "Next"),
        (4, '"Quoted" start'),
        (5, "A\nB"),
    ]


@pytest.mark.parametrize("row_count", [0, 499])
def test_stray_quotes_on_different_rows_merge_nothing(row_count):
    rows = "".join(f"{number},Row {number}\n" for number in range(row_count))
    error, *records = read_csv(f'id,text\n900,"Open\n{rows}901,A pipe of 12"\n')
    assert f"closes on line {row_count + 3}" in error
    assert [record["text"] for record in records] == [
        *(f"Row {number}" for number in range(row_count)),
        'A pipe of 12"',
    ]


def test_a_quoted_cell_may_have_commas_on_each_line():
    text = "It sold\n1,000 pipes\nin Lima, Peru"
    assert read_csv(f'id,text\n1,"{text}"\n') == [{"id": "1", "text": text}]


def test_quotes_that_never_close_are_scanned_a_bounded_number_of_times(monkeypatch):
    reader, scanned = csv.reader, []
    monkeypatch.setattr(
        csv,
        "reader",
        lambda source, **options: reader((scanned.append(x) or x for x in source), **options),
    )
    records = read_csv("id,text,note\n" + '1,Pipe of 12","made in Lima\n' * 1000)
    assert records == [{"id": "1", "text": 'Pipe of 12"', "note": '"made in Lima'}] * 1000
    assert len(scanned) < 3100


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,Ines was born in Lagos, Nigeria.,", "4 cells"),
        ("2,Ines was born in Lagos,Nigeria.,", "4 cells"),
        ("2,Ines was born in Lagos, Nigeria.,checked", "4 cells"),
        ("2,Ines was born in Lagos, Nigeria.", "continue in the next cell"),
        ("2", "ends before"),
    ],
)
def test_a_text_is_never_truncated_at_an_unquoted_comma(row, message):
    record, error = read_csv(f"id,text,note\n1,Hello.,checked\n{row}\n")
    assert record == {"id": "1", "text": "Hello.", "note": "checked"}
    assert message in error


def test_a_comma_in_the_only_column_is_text():
    assert read_csv("text\nOne, two\n") == [{"text": "One, two"}]


# Parquet


def test_parquet_values_are_json_safe():
    distant_dates = pa.array([3_000_000, 0], pa.date32())
    columns = {
        "text": [b"Zo\xc3\xab", b"Two"],
        "id": [b"\x00\xff", b"doc-2"],
        "scores": [[float("nan"), 0.5], [float("inf")]],
        "date": distant_dates,
        "nested": pa.StructArray.from_arrays(
            [pa.ListArray.from_arrays([0, 1, 2], distant_dates)], ["dates"]
        ),
        "time": [datetime.datetime(2026, 1, 2, 3, 4), None],
        "price": [Decimal("1.10"), None],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert [list(record.values()) for record in read_results("a.parquet")] == [
        [
            *("Zoë", "00ff", [None, 0.5], "10183-09-21", {"dates": ["10183-09-21"]}),
            *("2026-01-02 03:04:00", "1.10"),
        ],
        ["Two", "doc-2", [None], "1970-01-01", {"dates": ["1970-01-01"]}, None, None],
    ]


def test_binary_parquet_text_must_be_utf8():
    pq.write_table(pa.table({"text": [b"Zo\xeb", b"Two"]}), "a.parquet")
    assert read_results("a.parquet") == [NOT_UTF8, {"text": "Two"}]


# Text files and directories


def test_a_text_file_is_one_record_or_one_record_a_line():
    path = write_file("a.txt", "\ufeffOne\r\n\r\nTwo")
    assert read_results(path) == [{"id": "a.txt", "text": "One\r\n\r\nTwo"}]
    assert read_results(path, form="lines") == [{"id": 1, "text": "One"}, {"id": 3, "text": "Two"}]


@pytest.mark.parametrize(
    ("name", "expected"), [("a.md", True), ("a.MARKDOWN", True), ("a.txt", False)]
)
def test_markdown_is_flagged_and_left_unchanged(name, expected):
    (row,) = read_rows(write_file(name, "# *One*\n"))
    assert (row.fields["text"], row.is_markdown) == ("# *One*\n", expected)


def test_lines_of_different_files_have_distinct_ids():
    write_file("in/a.txt", "One")
    write_file("in/deep/a.txt", "Two")
    assert [record["id"] for record in read_results("in", form="lines")] == [
        "a.txt:1",
        "deep/a.txt:1",
    ]


def test_a_directory_is_read_in_order_past_an_invalid_file():
    files = {
        "z.txt": "Z",
        "deep/a.jsonl": LINES,
        "b.csv": "x",
        ".h.txt": "H",
        "~$c.docx": "",
        "d.png": "",
    }
    for name, content in files.items():
        write_file(f"in/{name}", content)
    error, *records = read_results("in")
    assert 'no "text" column' in error
    assert "--text-field" in error
    assert records == [*RECORDS, {"id": "z.txt", "text": "Z"}]
    assert list_skipped_files(Path("in")) == [Path("in/d.png")]


def test_linked_directories_are_read_once():
    for name in ("in/real/a.txt", "other/b.txt", "outside.txt"):
        write_file(name, name)
    links = {
        "in/alias": "real",
        "in/linked": "../other",
        "in/real/cycle": "..",
        "in/parent": "..",
        "in/broken.txt": "missing",
    }
    for link, target in links.items():
        Path(link).symlink_to(target)
    assert [record["id"] for record in read_results("in")] == ["linked/b.txt", "real/a.txt"]
    assert list_skipped_files(Path("in")) == [Path("in/broken.txt")]


def test_texts_are_sampled_from_unlabelled_and_labelled_files():
    unlabelled = write_file("a.jsonl", '{"id": 0}\n{"Text": " "}\n' + LINES * 2)
    assert read_texts(unlabelled, 3) == [record["text"] for record in (RECORDS * 2)[:3]]
    record = {"tokens": ["Ada", "left"], "entities": [], "relations": []}
    assert read_texts(write_file("b.json", json.dumps([record])), 3) == ["Ada left"]
    with pytest.raises(TfxError, match='c.jsonl has no record with a "text"'):
        read_texts(write_file("c.jsonl", '{"body": "One"}'), 3)
