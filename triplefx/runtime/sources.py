"""The inputs of the Python API: texts, and paths of documents."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from triplefx.errors import InputTypeError
from triplefx.readers.dispatch import read_document
from triplefx.readers.row import Row
from triplefx.records import Triple
from triplefx.runtime.extraction import Extraction, find_pages
from triplefx.text.layout import normalize_layout

Source = str | os.PathLike[str]  # a text, or the path of a document
MIN_TEXT_CHARACTERS = 100  # a shorter text counts as this many, which bounds a chunk's text count


def get_model_text(row: Row, text: str) -> str:
    """What the model reads for a row's text. The offsets are the same."""
    return normalize_layout(text, is_markdown=True) if row.is_markdown else text


def check_iterable(texts: object) -> None:
    """Iterating over a table or a mapping would give its column names or keys as the texts."""
    if isinstance(texts, str | os.PathLike):
        raise InputTypeError("stream() takes an iterable of texts. For one text, call extract().")
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns"):
        raise InputTypeError(
            f"`texts` must be a str or an iterable of them, not a {type(texts).__name__}. "
            'Pass its text field or column, such as data["text"].'
        )
    if isinstance(texts, bytes) or not (
        isinstance(texts, Iterable) or hasattr(texts, "__getitem__")
    ):
        check_source(texts, "`texts`")


def check_source(source: object, name: str) -> Source:
    if not isinstance(source, str | os.PathLike):
        raise InputTypeError(
            f"{name} must be a str or a Path, not {type(source).__name__}: {source!r:.60}. "
            'Replace a missing value with "".'
        )
    return source


def group_sources(sources: Iterable[Source], max_characters: int) -> Iterator[list[Source]]:
    chunk: list[Source] = []
    character_count = 0
    for index, source in enumerate(sources):
        if isinstance(source, str):
            character_count += max(MIN_TEXT_CHARACTERS, len(source))
        else:
            check_source(source, f"the text in row {index} (from 0)")
            character_count += max_characters // 16
        chunk.append(source)
        if character_count >= max_characters:
            yield chunk
            chunk, character_count = [], 0
    if chunk:
        yield chunk


def read_source(source: Source) -> Row:
    if isinstance(source, str):
        return Row(1, {"text": source})
    return read_document(Path(source))


def set_pages(rows: Sequence[Row], extraction: Extraction, results: list[list[Triple]]) -> None:
    for index, (row, triples) in enumerate(zip(rows, results, strict=True)):
        if row.page_starts:
            pages = find_pages(
                row.page_starts, extraction.triples[extraction.triples["text"] == index]
            )
            for triple, page in zip(triples, pages.tolist(), strict=True):
                triple.page = page
