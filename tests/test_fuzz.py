"""Seeded corruption of valid files. What it leaves intact is read, and the rest fails cleanly."""

import gzip
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.document_fixtures import create_docx, create_pdf, create_run, place_lines
from tests.support import wordpiece
from tests.test_layouts import RECORDS
from triplefx import TfxError
from triplefx.datasets.labelled import read_examples
from triplefx.readers.dispatch import read_rows
from triplefx.text.tokens import TextTokenizer
from triplefx.train.check import check_dataset
from triplefx.train.prepare import prepare

UNEXPECTED_VALUES = [
    None, "", " ", "\ud800", [], [[]], [None], {}, {"a": 1}, 0, -1, 1.5, 10**30, True, float("nan"),
]  # fmt: skip
TEXTS = [f"Person {letter} was born in Town {letter}, by the sea." for letter in "ABCDE"]
TEXT_RECORDS = [{"id": str(index), "text": text} for index, text in enumerate(TEXTS)]


def replace_one_value(value, generator):
    if not (isinstance(value, dict | list) and value and generator.random() < 0.85):
        return generator.choice(UNEXPECTED_VALUES)
    value = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = replace_one_value(value[key], generator)
    return value


def write_record(record):
    Path("data.jsonl").write_text(json.dumps(record))
    return Path("data.jsonl")


@pytest.mark.parametrize("layout", RECORDS)
def test_an_unexpected_value_in_a_labelled_record(layout):
    generator = random.Random(0)
    tokenizer = TextTokenizer.from_pretrained(wordpiece(lowercase=True))
    (expected,) = read_examples(write_record(RECORDS[layout]))
    assert expected.facts
    for value in UNEXPECTED_VALUES:  # in a field that no format reads
        (example,) = read_examples(write_record({**RECORDS[layout], "comment": value}))
        assert (example.text, example.facts) == (expected.text, expected.facts)
    for _ in range(100):
        try:
            examples = read_examples(write_record(replace_one_value(RECORDS[layout], generator)))
        except TfxError as error:
            assert "data.jsonl" in str(error)
        else:
            assert check_dataset(prepare(examples, tokenizer), tokenizer).records == 1


def corrupt_byte(data, index, generator):
    replacement = generator.choice([*b'"\r\n\0,{', *generator.randbytes(4)])
    return data[:index] + bytes([replacement]) + data[index + 1 :]


def read_texts_until_error(path, data):
    """Return the texts of the accepted rows, and whether anything was refused."""
    path.write_bytes(data)
    texts, has_error = [], False
    try:
        for row in read_rows(path):
            json.dumps(row.fields, allow_nan=False)
            has_error |= row.error is not None
            texts += [row.fields["text"]] if "text" in row.fields else []
    except TfxError as error:
        assert path.name in str(error)
        has_error = True
    return texts, has_error


@pytest.mark.parametrize(
    ("name", "prefix", "lines", "suffix"),
    [
        ("a.jsonl", "", [json.dumps(record) for record in TEXT_RECORDS], ""),
        ("a.json", "[\n", [json.dumps(record) + "," for record in TEXT_RECORDS], "{}]"),
        ("a.csv", "id,text\n", [f'{index},"{text}"' for index, text in enumerate(TEXTS)], ""),
    ],
    ids=["jsonl", "array", "csv"],
)
def test_a_corrupt_byte_loses_no_other_record_silently(name, prefix, lines, suffix):
    generator = random.Random(0)
    data = (prefix + "\n".join(lines) + "\n" + suffix).encode()
    assert read_texts_until_error(Path(name), data) == (TEXTS, False)
    for _ in range(500):
        position = generator.randrange(1, len(lines))
        index = data.index(lines[position].encode()) + generator.randrange(len(lines[position]))
        texts, has_error = read_texts_until_error(Path(name), corrupt_byte(data, index, generator))
        assert texts[:position] == TEXTS[:position]
        if not (name == "a.json" and has_error):  # a syntax error ends an array
            assert set(TEXTS[position + 1 :]) <= set(texts)


def create_parquet():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(TEXT_RECORDS), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "create", "has_checksum"),
    [
        ("a.parquet", create_parquet, False),
        ("a.json.gz", lambda: gzip.compress(json.dumps(TEXT_RECORDS).encode(), mtime=0), True),
        (
            "a.docx",
            lambda: create_docx("".join(f"<w:p>{create_run(t)}</w:p>" for t in TEXTS)),
            True,
        ),
        ("a.pdf", lambda: create_pdf([place_lines(TEXTS)]), False),
        ("a.html", lambda: "".join(f"<p>{text}</p>" for text in TEXTS).encode(), False),
    ],
)
def test_a_corrupt_byte_in_a_container_gives_text_or_an_error(name, create, has_checksum):
    generator, data = random.Random(0), create()
    expected, has_error = read_texts_until_error(Path(name), data)
    assert not has_error
    assert " ".join(expected).split() == " ".join(TEXTS).split()
    for _ in range(300):
        corrupted = corrupt_byte(data, generator.randrange(len(data)), generator)
        texts, has_error = read_texts_until_error(Path(name), corrupted)
        assert has_error or texts == expected or not has_checksum
