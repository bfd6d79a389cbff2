"""Reading records lazily from a file of any supported format, or from a directory of them."""

import gzip
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from triplefx.errors import TfxError
from triplefx.readers.directories import walk_directory
from triplefx.readers.documents import DOCUMENT_SUFFIXES, HTML_SUFFIXES, extract_text
from triplefx.readers.json_files import read_json
from triplefx.readers.lines import read_chunks, read_lines
from triplefx.readers.parquet import read_parquet
from triplefx.readers.row import MAX_RECORD_CHARACTERS, Row, RowBlock, create_row, decode_stream
from triplefx.readers.tables import read_table

PARQUET = ".parquet"
STDIN = Path("-")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
MARKDOWN_SUFFIXES = (".md", ".markdown")
TEXT_SUFFIXES = (".txt", ".text", *MARKDOWN_SUFFIXES)
SINGLE_RECORD_SUFFIXES = (*TEXT_SUFFIXES, *DOCUMENT_SUFFIXES)
KNOWN_SUFFIXES = (*JSON_SUFFIXES, PARQUET, *TABLE_SUFFIXES, *SINGLE_RECORD_SUFFIXES)


@dataclass(slots=True)
class DocumentBlock(RowBlock):
    """A PDF, Word or HTML file."""

    path: Path
    text_field: str
    size: int
    file: str | None = None

    def parse(self) -> list[Row]:
        record_id = self.file or self.path.name
        try:
            with _open_binary(self.path) as stream:
                row = _read_single_record(stream, record_id, get_suffix(self.path), self.text_field)
        except (TfxError, OSError) as error:
            row = Row(1, {}, str(error))
        row.file = self.file
        return [row]


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix that names the format, which comes before any ".gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def list_files(directory: Path, suffixes: tuple[str, ...] = KNOWN_SUFFIXES) -> list[Path]:
    """Return the files with these suffixes at any depth, sorted by path."""
    return [path for path in walk_directory(directory)[0] if get_suffix(path) in suffixes]


def list_skipped_files(directory: Path) -> list[Path]:
    """Return files of unsupported formats, broken links and unreadable directories."""
    files, unreadable = walk_directory(directory)
    return unreadable + [path for path in files if get_suffix(path) not in KNOWN_SUFFIXES]


def read_rows(path: Path, text_field: str = "text", form: str = "auto") -> Iterator[Row]:
    """Yield the records of a file or directory.

    `form` is "json", "table", "text" (a file is one record), "lines" (each line is a text) or
    "auto", which selects the format by the file's suffix.
    """
    return parse_blocks(read_blocks(path, text_field, form))


def parse_blocks(items: Iterable[Row | RowBlock]) -> Iterator[Row]:
    for item in items:
        yield from [item] if isinstance(item, Row) else item.parse()


def read_blocks(
    path: Path, text_field: str = "text", form: str = "auto"
) -> Iterator[Row | RowBlock]:
    """Like `read_rows`, but yield input that is costly to parse as unparsed blocks."""
    if not path.is_dir():
        yield from _read_file(path, None, text_field, form)
        return
    files = list_files(path)
    if not files:
        raise TfxError(f"{path} has no file with a supported suffix: {', '.join(KNOWN_SUFFIXES)}.")
    for file in files:
        yield from _read_member(file, file.relative_to(path).as_posix(), text_field, form)


def read_file_in_folder(path: Path, name: str, text_field: str, form: str) -> Iterator[Row]:
    """Yield the records of one file of a directory. `name` is its relative path."""
    return parse_blocks(_read_member(path, name, text_field, form))


def read_document(path: Path, text_field: str = "text") -> Row:
    """Read a PDF, Word, HTML, Markdown or text file as one record, or raise TfxError.

    STDIN, and a file with any other suffix, are read as plain text.
    """
    with _open_binary(path) as stream:
        row = _read_single_record(stream, path.name, get_suffix(path), text_field)
    return _check_row(row, "stdin" if path == STDIN else str(path))


def read_document_bytes(data: bytes, name: str, text_field: str = "text") -> Row:
    """Like `read_document`, for an uncompressed file's content. `name` gives its format."""
    row = _read_single_record(BytesIO(data), name, Path(name).suffix.lower(), text_field)
    return _check_row(row, name)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with _open_binary(path) as stream:
        yield decode_stream(stream)


@contextmanager
def _open_binary(path: Path) -> Iterator[BufferedReader]:
    opener: Any = gzip.open if path.name.lower().endswith(".gz") else open
    try:
        with (
            open(sys.stdin.fileno(), "rb", closefd=False) if path == STDIN else opener(path, "rb")
        ) as stream:
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TfxError(f"{path} is not a complete gzip file ({error}). Copy it again.") from error


def _check_row(row: Row, name: str) -> Row:
    if row.error:
        raise TfxError(f"{name}: {row.error}")
    return row


def _read_member(path: Path, name: str, text_field: str, form: str) -> Iterator[Row | RowBlock]:
    """An unreadable file becomes one refused row, so that the other files are still served."""
    try:
        for item in _read_file(path, name, text_field, form):
            item.file = name
            yield item
    except (TfxError, OSError) as error:
        yield Row(1, {}, str(error).replace("`text_field`", "--text-field"), file=name)


def _read_file(
    path: Path, name: str | None, text_field: str, form: str
) -> Iterator[Row | RowBlock]:
    """`name` is the file's relative path, if the input is a directory."""
    suffix = get_suffix(path)
    if suffix == PARQUET:
        yield from read_parquet(path, text_field)
        return
    is_overridden = suffix in HTML_SUFFIXES and form != "auto" and name is None
    if suffix in DOCUMENT_SUFFIXES and not is_overridden:
        yield DocumentBlock(path, text_field, path.stat().st_size)
        return
    with _open_binary(path) as stream:
        if form == "lines":
            for number, line in enumerate(read_lines(stream), 1):
                if not line.isspace():
                    fields = {"id": f"{name}:{number}" if name else number}
                    yield create_row(number, line, fields | {text_field: line.rstrip("\r\n")})
        elif form == "text" or (form == "auto" and suffix in TEXT_SUFFIXES):
            yield _read_text(stream, name or path.name, suffix, text_field)
        elif form == "table" or (form == "auto" and suffix in TABLE_SUFFIXES):
            yield from read_table(read_lines(stream), path, text_field)
        else:
            yield from read_json(read_chunks(stream), path)


def _read_single_record(stream: BinaryIO, record_id: str, suffix: str, text_field: str) -> Row:
    if suffix not in DOCUMENT_SUFFIXES:
        return _read_text(stream, record_id, suffix, text_field)
    try:
        text, page_starts, image_pages = extract_text(stream, suffix)
    except TfxError as error:
        return Row(1, {}, str(error))
    unread = {"unread_pages": image_pages} if image_pages else {}
    return Row(1, {"id": record_id, text_field: text, **unread}, page_starts=page_starts)


def _read_text(stream: BinaryIO, record_id: str, suffix: str, text_field: str) -> Row:
    text = decode_stream(stream).read(MAX_RECORD_CHARACTERS + 1)
    row = create_row(1, text, {"id": record_id, text_field: text})
    row.is_markdown = suffix in MARKDOWN_SUFFIXES
    return row
