"""The unit of work on a cluster: a part of an input file, and the one file that it becomes.

An output appears only when it is complete, so a shard can be run again at any time.
"""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from triplefx.batch.job import BatchStatistics, serve_items
from triplefx.batch.serialization import get_text, rename_reserved_fields
from triplefx.extractor import Extractor
from triplefx.files import atomic_write
from triplefx.readers.dispatch import PARQUET, get_suffix, read_file_in_folder, read_rows
from triplefx.readers.json_files import JsonLinesBlock
from triplefx.readers.parquet import open_parquet, read_batches
from triplefx.readers.row import Row

SHARD_BYTES = 1 << 22  # about 30,000 sentences

SPAN = pa.struct(
    [
        ("text", pa.string()),
        ("start", pa.int32()),
        ("end", pa.int32()),
        ("type", pa.string()),
        ("name", pa.string()),
    ]
)
TRIPLE = pa.struct(
    [("subject", SPAN), ("relation", pa.string()), ("object", SPAN), ("score", pa.float64())]
)


@dataclass(frozen=True)
class Shard:
    source: Path
    name: str | None  # the source's, if a directory is read
    form: str
    number: int = 0
    part: range | None = None  # bytes of JSON Lines, or row groups of Parquet; else all of it
    first_line: int = 1

    @property
    def output_name(self) -> str:
        kind = PARQUET if get_suffix(self.source) == PARQUET else ".jsonl"
        return f"{self.name or self.source.name}.{self.number:05}{kind}"


def plan_shards(source: Path, name: str | None, form: str) -> Iterator[Shard]:
    """Large JSON Lines and Parquet files are divided. Others cannot be entered in the middle."""
    whole = Shard(source, name, form)
    if get_suffix(source) == PARQUET:
        parts = _split_row_groups(source)
    elif source.stat().st_size > SHARD_BYTES and _is_plain_json_lines(whole):
        parts = _split_lines(source)
    else:
        yield whole
        return
    line = 1
    for number, (part, lines) in enumerate(parts):
        yield replace(whole, number=number, part=part, first_line=line)
        line += lines


def _is_plain_json_lines(shard: Shard) -> bool:
    if shard.source.suffix.lower() not in (".jsonl", ".ndjson") or shard.form not in (
        "auto",
        "json",
    ):
        return False
    first = next(read_rows(shard.source), None)
    return first is not None and first.number is None  # not an array under another name


def _split_lines(source: Path) -> Iterator[tuple[range, int]]:
    with source.open("rb") as file:
        while data := file.read(SHARD_BYTES) + file.readline():
            yield range(file.tell() - len(data), file.tell()), len(data.splitlines())


def _split_row_groups(source: Path) -> Iterator[tuple[range, int]]:
    metadata = open_parquet(source).metadata
    first = size = rows = 0
    for index in range(metadata.num_row_groups):
        size += metadata.row_group(index).total_byte_size
        rows += metadata.row_group(index).num_rows
        if size >= SHARD_BYTES or index == metadata.num_row_groups - 1:
            yield range(first, index + 1), rows
            first, size, rows = index + 1, 0, 0


def serve_shard(
    extractor: Extractor, shard: Shard, output_directory: Path, text_field: str
) -> BatchStatistics:
    output, statistics = output_directory / shard.output_name, BatchStatistics()
    output.parent.mkdir(parents=True, exist_ok=True)
    # An actor that Ray considers lost may still be writing, so each attempt has its own file.
    with atomic_write(output, output_directory / f".{uuid.uuid4().hex}.partial") as file:
        if get_suffix(shard.source) == PARQUET:
            _serve_parquet(extractor, shard, file, text_field, statistics)
        else:
            rows = _read_rows(shard, text_field)
            serve_items(extractor, rows, file, text_field, statistics, use_processes=False)
    return statistics


def _read_rows(shard: Shard, text_field: str) -> Iterator[Row]:
    if shard.part is None and shard.name is None:
        rows = read_rows(shard.source, text_field, shard.form)
    elif shard.part is None:
        rows = read_file_in_folder(shard.source, str(shard.name), text_field, shard.form)
    else:
        with shard.source.open("rb") as file:
            file.seek(shard.part.start)
            rows = iter(JsonLinesBlock(file.read(len(shard.part)), shard.first_line).parse())
    for row in rows:
        row.file = shard.name
        yield row


def _serve_parquet(
    extractor: Extractor, shard: Shard, file: BinaryIO, text_field: str, statistics: BatchStatistics
) -> None:
    """The input's columns keep their types, and gain `triples` and `error`."""
    source = open_parquet(shard.source)
    names = list(rename_reserved_fields(dict.fromkeys(source.schema_arrow.names)))
    fields = [field.with_name(name) for field, name in zip(source.schema_arrow, names, strict=True)]
    schema = pa.schema([*fields, ("triples", pa.list_(TRIPLE)), ("error", pa.string())])
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch, records in read_batches(shard.source, 8192, shard.part, text_field):
            first = shard.first_line + statistics.records
            rows = [
                Row(line, fields, file=shard.name) for line, fields in enumerate(records, first)
            ]
            found = extractor.extract([get_text(row, text_field) for row in rows])
            for row, triples in zip(rows, found, strict=True):
                statistics.count(row)
                statistics.triples += len(triples)
            served = [
                None if row.error else [t.to_dict() for t in ts]
                for row, ts in zip(rows, found, strict=True)
            ]
            writer.write_batch(
                pa.record_batch(
                    [*batch.columns, served, [row.error for row in rows]], schema=schema
                )
            )
