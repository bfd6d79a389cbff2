"""CSV and TSV, as spreadsheets and people write them."""

import csv
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from triplefx.readers.row import MAX_RECORD_CHARACTERS, Row, check_not_binary, create_row
from triplefx.readers.table_header import NUMBER, Header, find_header

HEADER_SEARCH_LINES = 30
SENTENCE_ENDS = (".", "!", "?")
QUOTE_TEXT = "Put quotes around text that contains the separator."


def read_table(lines: Iterator[str], path: Path, text_field: str) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)  # _split_records applies our own limit
    first_lines = list(islice(lines, HEADER_SEARCH_LINES))
    if not any(line.strip() for line in first_lines):
        return
    check_not_binary(path, first_lines[0].encode(errors="replace"))
    header = find_header(path, first_lines, text_field)
    sample = first_lines[header.line_count :]
    has_trailing_delimiters = all(
        line.rstrip("\r\n ").endswith(header.delimiter) for line in sample if line.strip()
    )
    text_index = header.names.index(text_field)
    names = [name or f"column_{number}" for number, name in enumerate(header.names, 1)]
    for line_number, source, cells in _split_records(chain(sample, lines), header):
        if isinstance(cells, str):
            yield Row(line_number, {}, cells)
        elif not any(cell.strip() for cell in cells):
            continue
        elif error := _find_cell_error(source, cells, header, text_index, has_trailing_delimiters):
            yield Row(line_number, {}, error)
        else:
            columns = zip(names, cells, header.names, strict=False)
            fields = {name: cell for name, cell, is_named in columns if is_named or cell}
            yield create_row(line_number, source, fields)


def _split_records(
    lines: Iterator[str], header: Header
) -> Iterator[tuple[int, str, list[str] | str]]:
    """Yield each record's line number, source, and cells or error.

    A stray quote would merge the rows that follow it, so those lines are parsed again singly.
    No line is parsed more than three times.
    """
    parse = partial(
        csv.reader, delimiter=header.delimiter, skipinitialspace=header.is_padded, strict=True
    )
    pushed_back = deque[str]()
    consumed: list[str] = []

    def feed_lines() -> Iterator[str]:
        size = 0
        while size <= MAX_RECORD_CHARACTERS and (
            line := pushed_back.pop() if pushed_back else next(lines, "")
        ):
            size += len(line)
            consumed.append(line)
            yield line

    def parse_line(line: str) -> list[str]:
        try:
            return next(parse([line]))
        except csv.Error:
            return line.rstrip("\r\n").split(header.delimiter)

    line_number = header.line_count + 1
    while True:
        consumed.clear()
        try:
            cells = next(parse(feed_lines()), None)
        except csv.Error:
            if len(consumed) > 1:
                pushed_back.append(consumed.pop())  # it may open a valid quoted cell
            for number, line in enumerate(consumed, line_number):
                yield number, line, parse_line(line)
        else:
            if cells is None:
                return
            if len(consumed) > 1 and _are_separate_rows(consumed, header):
                yield line_number, "", _format_quote_error(line_number + len(consumed) - 1)
                for number, line in enumerate(consumed[1:], line_number + 1):
                    yield number, line, parse_line(line)
            else:
                yield line_number, "".join(consumed), cells
        line_number += len(consumed)


def _format_quote_error(last_line: int) -> str:
    return (
        f"a quote opens here and closes on line {last_line}, but the lines between have the "
        'header\'s columns, and are read as rows. Delete the quote, or write it as "" in a '
        "quoted cell."
    )


def _are_separate_rows(lines: list[str], header: Header) -> bool:
    """Return whether most `lines` of a multi-line record are complete rows like its first."""
    first, *others = [header.split_unquoted(line) for line in lines if line.strip()]
    if len(header.names) == 1 or len(first) != len(header.names):
        return False

    def get_numeric_columns(cells: list[str]) -> list[bool]:
        return [bool(NUMBER.fullmatch(cell)) for cell in cells]

    expected = get_numeric_columns(first)
    return 2 * sum(get_numeric_columns(cells) == expected for cells in others) > len(others)


def _find_cell_error(
    source: str, cells: list[str], header: Header, text_index: int, has_trailing_delimiters: bool
) -> str | None:
    """Return an error if the row is too short, or an unquoted delimiter may have split a cell."""
    width = len(header.names)
    if len(cells) <= text_index:
        return f'this row ends before the "{header.names[text_index]}" column. Fill or delete it.'
    text, following = cells[text_index], cells[text_index + 1 :]
    if len(cells) > width:
        # Extra cells are harmless if they are empty and have shifted nothing.
        has_prose_delimiter = len(header.split_unquoted(source)) < len(cells)
        is_unshifted = has_trailing_delimiters or not "".join(following).strip()
        if "".join(cells[width:]).strip() or has_prose_delimiter or not is_unshifted:
            return f"this row has {len(cells)} cells, but the header has {width}. {QUOTE_TEXT}"
    if (
        following
        and following[0].startswith(" ")
        and following[0].endswith(SENTENCE_ENDS)
        and not text.endswith(SENTENCE_ENDS)
        and header.delimiter in ",;"
        and f"{text}{header.delimiter}{following[0]}" in source
    ):
        return f'the text seems to continue in the next cell, "{following[0][:40]}". {QUOTE_TEXT}'
    return None
