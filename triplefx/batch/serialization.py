"""An input row's line of output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from triplefx.readers.row import Row, find_field
from triplefx.runtime.extraction import Extraction, find_pages
from triplefx.runtime.json_writer import encode_json_text, to_json, write_json
from triplefx.spec import ModelSpec

RESERVED_FIELDS = ("triples", "error")
LINE_SUFFIX = b"]}\n"


def get_text(row: Row, text_field: str) -> str:
    """The row's text. If it has none, this sets its error."""
    text = row.fields.get(text_field)
    if isinstance(text, str):
        return text
    if row.error is None:
        field = find_field(row.fields, text_field)
        if field is None:
            names = ", ".join(row.fields)[:500] or "no fields"
            row.error = f'no "{text_field}" field; this record has: {names}. Use --text-field.'
        elif isinstance(text := row.fields[field], str):
            return text
        else:
            row.error = f'"{field}" is {to_json(text)[:40]}, not a string. Give it as a string.'
    return ""


def format_line_prefix(row: Row) -> bytes:
    """The line up to its first triple; for a refused row, the whole line."""
    if row.error is not None:
        fields = {"file": row.file, "line": row.line, "record": row.number, "error": row.error}
        return encode_json_text(to_json({k: v for k, v in fields.items() if v is not None}) + "\n")
    if "triples" in row.fields or "error" in row.fields:
        record = to_json(rename_reserved_fields(row.fields))
    else:
        record = row.json or to_json(row.fields)  # as written, so that numbers keep every digit
    return encode_json_text(record[:-1].rstrip()) + b', "triples": ['


def format_lines(
    spec: ModelSpec, rows: Sequence[Row], texts: Sequence[str], extraction: Extraction
) -> bytes:
    separators, suffix, triples = [], b"", extraction.triples
    pages = np.zeros(len(triples), np.int64)
    for index, row in enumerate(rows):
        separators.append(suffix + format_line_prefix(row))
        suffix = LINE_SUFFIX if row.error is None else b""
        if row.page_starts:
            part = slice(*triples["text"].searchsorted([index, index + 1]))
            pages[part] = find_pages(row.page_starts, triples[part])
    return write_json(spec, texts, extraction, [*separators, suffix], pages)


def rename_reserved_fields(fields: dict[str, Any]) -> dict[str, Any]:
    renamed = set()
    for name in RESERVED_FIELDS:
        while name in fields:  # the input's own input_triples is renamed in turn
            renamed.add(name)
            name = f"input_{name}"
    return {f"input_{name}" if name in renamed else name: value for name, value in fields.items()}
