"""JSON Lines, and JSON arrays of any size."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import msgspec

from triplefx.errors import TfxError
from triplefx.readers.json_scanner import IncompleteJsonError, count_values, split_values
from triplefx.readers.lines import CHUNK_BYTES, split_line_blocks
from triplefx.readers.row import TOO_LONG, Row, RowBlock, check_not_binary, find_source_error

# A parsed value takes up to 200 bytes of memory, however short its source is.
MAX_RECORD_VALUES = 5_000_000

TOO_MANY_VALUES = f"this record has over {MAX_RECORD_VALUES:,} values. Split it into smaller ones."
TOO_DEEP = "this record is nested too deeply, or has a number too long to parse. Simplify it."
NOT_OBJECT = 'this is not a JSON object. Write it as {"text": "..."}.'
# An array of objects, or an object that is indented over several lines.
MULTILINE_START = re.compile(rb"\[\s*[{\]]|[\[{][ \t]*[\r\n]")

_decode_object = msgspec.json.Decoder(dict).decode


@dataclass(slots=True)
class JsonLinesBlock(RowBlock):
    data: bytes  # whole lines
    first_line: int
    file: str | None = None

    def __post_init__(self) -> None:
        self.size = len(self.data)

    def parse(self) -> list[Row]:
        rows = []
        for line_number, line in enumerate(self.data.splitlines(), self.first_line):
            if not (source := line.strip()):
                continue
            try:
                row = _parse_record(line_number, source)
            except json.JSONDecodeError as error:
                if not error.doc:  # only a BOM or Unicode whitespace
                    continue
                remedy = "Each line must be one JSON object; plain text goes in a .txt file."
                message = f"not JSON at column {error.colno}: {error.msg}. {remedy}"
                row = Row(line_number, {}, message)
            row.file = self.file
            rows.append(row)
        return rows


def read_json(chunks: Iterator[bytes], path: Path) -> Iterator[Row | JsonLinesBlock]:
    """Read an array or indented objects if the first token opens one, and else JSON Lines."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        start = buffer.removeprefix(BOM_UTF8).lstrip()
        if b"\n" in start or b"\r" in start or len(buffer) >= CHUNK_BYTES:
            break
    prefix = bytes(buffer).removeprefix(BOM_UTF8)
    check_not_binary(path, prefix.partition(b"\n")[0])
    chunks = chain([prefix], chunks)
    is_array = prefix.lstrip().startswith(b"[")
    if MULTILINE_START.match(prefix.lstrip()) or (is_array and ".json" in path.suffixes[-2:]):
        yield from _read_values(chunks, path, is_array)
        return
    for line_number, block in split_line_blocks(chunks):
        yield (
            Row(line_number, {}, TOO_LONG) if block is None else JsonLinesBlock(block, line_number)
        )


def _parse_record(line_number: int, source: bytes) -> Row:
    """Return the record or a refused row. Raise JSONDecodeError for a syntax error."""
    if len(source) < MAX_RECORD_VALUES:
        try:
            return Row(line_number, _decode_object(source), None, source.decode())
        except (ValueError, RecursionError):
            pass  # msgspec rejects NaN and lone surrogates, which Python's json.dumps writes
    text = source.decode("utf-8", "surrogateescape").strip().lstrip("\ufeff")  # concatenated files
    if error := find_source_error(text):
        return Row(line_number, {}, error)
    if len(source) > MAX_RECORD_VALUES and count_values(source) > MAX_RECORD_VALUES:
        return Row(line_number, {}, TOO_MANY_VALUES)
    try:
        value = json.loads(text)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        return Row(line_number, {}, TOO_DEEP)
    if not isinstance(value, dict):
        return Row(line_number, {}, NOT_OBJECT)
    return Row(line_number, value, None, text)


def _read_values(chunks: Iterable[bytes], path: Path, is_array: bool) -> Iterator[Row]:
    """After a syntax error the boundaries of values are unknown, so it fails the whole file."""
    count = 0
    try:
        for line_number, source in split_values(chunks, is_array):
            row = _parse_record(line_number, source) if source else Row(line_number, {}, TOO_LONG)
            if row.json and ("\n" in row.json or "\r" in row.json):
                row.json = " ".join(map(str.strip, re.split("[\r\n]+", row.json)))
            row.number = count = count + 1
            yield row
        return
    except json.JSONDecodeError as error:
        line_number, cause = line_number + error.lineno - 1, error.msg
    except IncompleteJsonError as error:
        line_number, cause = error.line_number, "a quote or bracket is never closed"
    raise TfxError(
        f"{path}:{line_number}: the JSON is invalid or truncated here ({cause}), "
        f"after {count} complete records. Fix that line."
    )
