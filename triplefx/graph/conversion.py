"""Converts result records to an Arrow table, with one row for each triple."""

import gc
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from triplefx.errors import TfxError
from triplefx.graph.evidence import extract_evidence, find_source_text
from triplefx.graph.resolver import Definition, EntityResolver
from triplefx.graph.schema import (
    EDGE_KEY_COLUMNS,
    OFFSET_COLUMNS,
    SOURCE_SCHEMA,
    SPAN_COLUMNS,
    assign_column_names,
)
from triplefx.readers.dispatch import parse_blocks
from triplefx.readers.row import Row, RowBlock, find_field
from triplefx.records import is_failed_record
from triplefx.text.sentences import replace_surrogates

# A record's id and kept fields are copied to each of its triples.
MAX_COPIED_CHARACTERS = 10_000
# Arrow's conversion errors derive from these too.
INVALID_RECORD_ERRORS = (LookupError, TypeError, AttributeError, ValueError, OverflowError)


@dataclass(frozen=True)
class Chunk:
    """Consecutive records of one input."""

    items: list[Row | RowBlock]
    path: Path
    label: Path  # how sources name `path`
    include_file: bool  # whether sources have `file`


@dataclass
class ConvertedChunk:
    table: pa.Table
    definitions: Counter[Definition] = field(default_factory=Counter)
    found_fields: set[str] = field(default_factory=set)  # of the kept fields
    example_fields: list[str] = field(default_factory=list)  # of one record with triples


@dataclass(slots=True)
class _Record:
    row: Row
    triples: list[dict[str, Any]]
    evidence: Sequence[str | None]


class ChunkConverter:
    def __init__(self, resolver: EntityResolver, keep: Sequence[str]) -> None:
        self._resolver = resolver
        self.kept_columns = assign_column_names(keep)
        string_columns = (*EDGE_KEY_COLUMNS, *SPAN_COLUMNS, *self.kept_columns.values())
        self.schema = pa.schema([*SOURCE_SCHEMA, *((name, pa.string()) for name in string_columns)])

    def convert(self, chunk: Chunk) -> ConvertedChunk:
        was_enabled = gc.isenabled()
        gc.disable()  # parsed JSON has no cycles, and scanning it takes a sixth of the time
        try:
            return self._convert(chunk)
        finally:
            if was_enabled:
                gc.enable()

    def _convert(self, chunk: Chunk) -> ConvertedChunk:
        definitions: Counter[Definition] = Counter()
        records = list(self._parse_records(chunk, definitions))
        if not records:
            return ConvertedChunk(self.schema.empty_table())
        try:
            columns = self._create_triple_columns(records)
        except INVALID_RECORD_ERRORS:
            for record in records:  # find which one is invalid
                try:
                    self._create_triple_columns([record])
                except INVALID_RECORD_ERRORS:
                    raise _create_invalid_record_error(record.row, chunk.path) from None
            raise
        rows = [record.row for record in records]
        row_indices = np.repeat(np.arange(len(rows)), [len(record.triples) for record in records])
        for name, array in self._create_record_columns(rows, chunk).items():
            columns[name] = array.take(row_indices)
        table = pa.table([columns[name] for name in self.schema.names], schema=self.schema)
        found_fields = {k for k in self.kept_columns if any(find_field(r.fields, k) for r in rows)}
        return ConvertedChunk(table, definitions, found_fields, list(rows[0].fields))

    def _parse_records(self, chunk: Chunk, definitions: Counter[Definition]) -> Iterator[_Record]:
        """Yield the records that have triples, and count their acronyms in `definitions`."""
        for row in parse_blocks(chunk.items):
            if row.error:
                raise TfxError(f"{row.format_location(chunk.path)}: {row.error}")
            triples: Any = row.fields.get("triples")
            if not triples and (triples == [] or is_failed_record(row.fields)):
                continue
            try:
                text = find_source_text(row.fields, triples[0]["subject"])
                if record_definitions := self._resolver.resolve_acronyms(text, triples):
                    definitions.update(record_definitions)
                evidence = extract_evidence(text, triples) if text else [None] * len(triples)
            except INVALID_RECORD_ERRORS:
                raise _create_invalid_record_error(row, chunk.path) from None
            yield _Record(row, triples, evidence)

    def _create_triple_columns(self, records: list[_Record]) -> dict[str, pa.Array]:
        triples = [triple for record in records for triple in record.triples]
        relations = [triple["relation"] for triple in triples]
        values: dict[str, list[Any]] = {
            "relation": relations,
            "score": [triple.get("score", 1) for triple in triples],
            "page": [triple.get("page") for triple in triples],
            "evidence": [evidence for record in records for evidence in record.evidence],
        }
        for role in ("subject", "object"):
            spans = [triple[role] for triple in triples]
            types = [span.get("type") or None for span in spans]
            names = [span.get("name") or span["text"] for span in spans]
            names = self._resolver.resolve_countries(names, types, relations)
            values[role], values[f"{role}_type"] = names, types
            values[f"{role}_start"] = [span["start"] for span in spans]
            values[f"{role}_end"] = [span["end"] for span in spans]
            values[f"{role}_mention"] = [
                None if span["text"] == name else span["text"]
                for span, name in zip(spans, names, strict=True)
            ]
        columns = {
            name: _create_array(v, self.schema.field(name).type) for name, v in values.items()
        }
        _validate_columns(columns)
        return columns

    def _create_record_columns(self, rows: list[Row], chunk: Chunk) -> dict[str, pa.Array]:
        """Return the columns that have one value for each record."""
        file_labels = {
            file: (chunk.label / (file or "")).as_posix() if chunk.include_file else None
            for file in {row.file for row in rows}
        }
        values: dict[str, list[Any]] = {
            "record": [
                row.format_location(chunk.label)
                if (id_ := row.fields.get("id")) is None
                else str(id_)
                for row in rows
            ],
            "file": [file_labels[row.file] for row in rows],
        }
        for name, column in self.kept_columns.items():
            values[column] = [_format_field(row.fields, name) for row in rows]
        for name, column in (("id", "record"), *self.kept_columns.items()):
            lengths = [len(value or "") for value in values[column]]
            if max(lengths) > MAX_COPIED_CHARACTERS:
                location = rows[lengths.index(max(lengths))].format_location(chunk.path)
                raise TfxError(
                    f"{location}: {name!r} has over {MAX_COPIED_CHARACTERS:,} characters, too "
                    "many to copy to each triple. Shorten it, or remove it from `keep`."
                )
        return {column: _create_array(strings, pa.string()) for column, strings in values.items()}


def _format_field(fields: dict[str, Any], name: str) -> str | None:
    value = fields.get(name if name in fields else find_field(fields, name) or name)
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _create_array(values: list[Any], data_type: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, data_type, from_pandas=False)
    except UnicodeEncodeError:
        return pa.array([value and replace_surrogates(value) for value in values], data_type)


def _validate_columns(columns: dict[str, pa.Array]) -> None:
    if any(columns[name].null_count for name in (*EDGE_KEY_COLUMNS, *OFFSET_COLUMNS, "score")):
        raise ValueError("a required value is null")
    if any(pc.min(columns[name]).as_py() < 0 for name in OFFSET_COLUMNS):
        raise ValueError("an offset is negative")
    scores = columns["score"].to_numpy()
    if not np.all((scores >= 0) & (scores <= 1)):
        raise ValueError("a score is not between 0 and 1")


def _create_invalid_record_error(row: Row, path: Path) -> TfxError:
    return TfxError(
        f'{row.format_location(path)}: this record has no valid "triples" with subject, relation, '
        "object, offsets and a score from 0 to 1. Use the output of `tfx serve-batch`."
    )
