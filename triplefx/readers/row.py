"""The types that every reader yields, and the validation that the readers share."""

import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from triplefx.errors import TfxError

MAX_RECORD_CHARACTERS = 1 << 26

UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
NOT_UTF8 = "this is not UTF-8 text. Save the file as UTF-8."
TOO_LONG = f"this record is over {MAX_RECORD_CHARACTERS:,} characters. Split it into smaller ones."


@dataclass(slots=True)
class Row:
    """A record, or the error for which the record at this location was refused."""

    line: int
    fields: dict[str, Any]
    error: str | None = None
    json: str | None = None  # the record's JSON source, on one line
    number: int | None = None  # its position in a JSON array, from 1
    file: str | None = None  # its file's relative path, if the input is a directory
    page_starts: list[int] | None = None  # the offset in the text at which each page starts
    is_markdown: bool = False

    def format_location(self, path: Path) -> str:
        location = f"{path / self.file if self.file else path}:{self.line}"
        return f"{location} (record {self.number})" if self.number else location


class RowBlock(ABC):
    """Input that is not parsed yet. It is picklable, so that a worker process can parse it."""

    size: int  # about how many bytes of input
    file: str | None  # as in Row

    @abstractmethod
    def parse(self) -> Iterable[Row]:
        """Return the block's rows, with `file` set. Invalid input becomes refused rows."""


def decode_stream(raw: BinaryIO) -> TextIO:
    """Decode UTF-8. Invalid bytes are escaped, so they fail one record and not the whole file."""
    return io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape", newline="")


def find_field(fields: Iterable[str], name: str) -> str | None:
    """Return the field `name`, or else the first that differs only in letter case or padding."""
    normalized = name.strip().casefold()
    matches = [field for field in fields if field.strip().casefold() == normalized]
    return name if name in matches else next(iter(matches), None)


def find_source_error(source: str) -> str | None:
    """Return the error of a record whose `source` is too long or has undecoded bytes."""
    if len(source) > MAX_RECORD_CHARACTERS:
        return TOO_LONG
    return NOT_UTF8 if not source.isascii() and UNDECODED_BYTE.search(source) else None


def create_row(line: int, source: str, fields: dict[str, Any]) -> Row:
    """Return a row of `fields`, or a refused row if their `source` is invalid."""
    error = find_source_error(source)
    return Row(line, {}, error) if error else Row(line, fields)


def check_not_binary(path: Path, prefix: bytes) -> None:
    """Raise TfxError if a file that starts with `prefix` cannot be JSON or a table."""
    if prefix.startswith(b"%PDF-"):
        raise TfxError(f"{path} is a PDF. Give it as a file whose name ends in .pdf.")
    if b"\0" in prefix[:200]:
        raise TfxError(
            f"{path} is not UTF-8 text; it may be UTF-16 or binary. Save it as UTF-8, "
            "or a document as .docx or .pdf."
        )
