"""Reading the raw records of a labelled file or directory."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from triplefx.datasets.formats.common import Record
from triplefx.datasets.formats.semeval import split_semeval_records
from triplefx.errors import TfxError
from triplefx.readers.dispatch import (
    TABLE_SUFFIXES,
    get_suffix,
    list_files,
    list_skipped_files,
    open_text,
    read_rows,
)
from triplefx.readers.row import Row

logger = logging.getLogger(__name__)

RELATION_NAMES_FILE = "rel_info.json"  # DocRED's relation ids and names
METADATA_FILES = (RELATION_NAMES_FILE, "rel2id.json")
RECORD_SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", *TABLE_SUFFIXES)
DEEPKE_HEADER = re.compile("head[ _]offset", re.IGNORECASE)
PREFIX_LENGTH = 1 << 14  # characters read to identify a file


def read_records(path: Path, text_field: str = "text") -> Iterator[tuple[str, Record]]:
    """Yield each record with its file and line. Raise `TfxError` for one that cannot be read."""
    for file in _list_labelled_files(path) if path.is_dir() else [path]:
        relation_names = None
        for row in _read_file(file, text_field):
            origin = str(file) if "ann" in row.fields else row.format_location(file)
            if row.error:
                raise TfxError(f"{origin}: {row.error}")
            if "vertexSet" in row.fields:
                if relation_names is None:
                    relation_names = _read_relation_names(file.parent, path)
                row.fields["rel_info"] = relation_names
            yield origin, row.fields


def _list_labelled_files(directory: Path) -> list[Path]:
    files: list[Path] = []
    skipped_files: list[Path] = []
    for file in sorted({*list_files(directory), *list_skipped_files(directory)}):
        suffix = get_suffix(file)
        if file.name in METADATA_FILES or suffix == ".conf" or _is_brat_text(file):
            continue
        is_labelled = suffix in (".ann", *RECORD_SUFFIXES) or (
            suffix == ".txt" and _detect_text_format(file) is not None
        )
        (files if is_labelled else skipped_files).append(file)
    if skipped_files:
        logger.warning(
            "note: skipped %d files that are in no labelled format, such as %s",
            len(skipped_files),
            skipped_files[0],
        )
    return files


def _read_file(path: Path, text_field: str) -> Iterator[Row]:
    suffix = get_suffix(path)
    if suffix == ".ann" or _is_brat_text(path):
        yield _read_brat_document(path)
    elif suffix == ".txt" and _detect_text_format(path) == "semeval":
        with open_text(path) as file:
            yield from (Row(number, record) for number, record in split_semeval_records(file))
    elif suffix == ".txt":  # OpenNRE keeps JSON Lines in .txt files
        yield from read_rows(path, text_field, "json")
    else:
        if suffix in TABLE_SUFFIXES and text_field == "text":
            text_field = "sentence" if DEEPKE_HEADER.search(_read_prefix(path)) else text_field
        yield from read_rows(path, text_field)


def _is_brat_text(path: Path) -> bool:
    return path.suffix == ".txt" and path.with_suffix(".ann").exists()


def _read_brat_document(path: Path) -> Row:
    text_path = path.with_suffix(".txt")
    if not text_path.exists():
        raise TfxError(f"{path} annotates {text_path}, which does not exist. Copy it there.")
    row = next(read_rows(text_path), Row(1, {"text": ""}))
    with open_text(path.with_suffix(".ann")) as file:
        row.fields["ann"] = file.read()
    return row


def _detect_text_format(path: Path) -> str | None:
    prefix = _read_prefix(path).lstrip()
    if prefix.startswith(("{", "[")):
        return "json"
    return "semeval" if "<e1>" in prefix else None


def _read_prefix(path: Path) -> str:
    if not path.is_file():  # reading would consume a pipe
        return ""
    with open_text(path) as file:
        return file.read(PREFIX_LENGTH)


def _read_relation_names(*directories: Path) -> Record:
    for directory in directories:
        if (path := directory / RELATION_NAMES_FILE).is_file():
            for row in read_rows(path):
                if row.error:
                    raise TfxError(f"{row.format_location(path)}: {row.error}")
                return row.fields
    return {}
