"""Finding a table's header row and delimiter.

Both follow from the line that names the text column. `csv.Sniffer` goes by character frequencies,
which commas in prose mislead.
"""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from triplefx.errors import TfxError
from triplefx.readers.row import find_field

DELIMITERS = ",\t;|"
NO_DELIMITER = "\x1f"  # for a table of one column, in which a comma is text
# A comma or semicolon as prose has it: before a space, or between thousands.
PROSE_PUNCTUATION = re.compile(r"[,;](?= )|(?<=\d),(?=\d{3}\b)")
NUMBER = re.compile(r"\s*-?\d[\d.:/-]*\s*")


@dataclass(slots=True)
class Header:
    line_count: int  # how many lines precede the first data row
    delimiter: str
    names: list[str]
    is_padded: bool  # whether a space follows each delimiter

    def split_unquoted(self, line: str) -> list[str]:
        """Return the cells of `line`, taking quotes and prose punctuation as text."""
        return (line if self.is_padded else PROSE_PUNCTUATION.sub("", line)).split(self.delimiter)


def find_header(path: Path, lines: list[str], text_field: str) -> Header:
    """Return the first row of `lines` that names `text_field` and has only a title above it."""
    hint = ""
    for index in range(len(lines)):
        candidates = [_parse_header(lines, index, delimiter) for delimiter in DELIMITERS]
        matches = [header for header in candidates if find_field(header.names, text_field)]
        if not matches:
            continue
        header = max(matches, key=lambda match: len(match.names))
        if _is_title(lines[:index], header, text_field):
            return _normalize_header(header, text_field)
        hint = f" If line {index + 1} is the header, delete the lines above it."
        break
    first_row = next(line.strip() for line in lines if line.strip())
    raise TfxError(
        f'{path} has no "{text_field}" column; its first row is: {first_row[:200]}. '
        f"Use `text_field`.{hint}"
    )


def _parse_header(lines: list[str], index: int, delimiter: str) -> Header:
    line = lines[index]
    reader = csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True)
    names = [name.strip() for name in next(reader)]
    is_padded = 0 < line.count(delimiter) == line.count(f"{delimiter} ")
    return Header(index + reader.line_num, delimiter, names, is_padded)


def _is_title(lines: list[str], header: Header, text_field: str) -> bool:
    """Return whether the `lines` above `header` are a title, and not the rows of a table."""
    if not lines:
        return True
    is_set_apart = not lines[-1].strip(f"{DELIMITERS} \r\n")
    if len(header.names) == 1:
        has_cells = any(set(DELIMITERS) & set(PROSE_PUNCTUATION.sub("", line)) for line in lines)
        return not has_cells and (is_set_apart or header.names == [text_field])
    if is_set_apart and not any(map(NUMBER.fullmatch, header.names)):
        return True
    width = max(index for index, name in enumerate(header.names) if name)
    for line in lines:
        filled = [index for index, cell in enumerate(header.split_unquoted(line)) if cell.strip()]
        if len(filled) > 1 and filled[-1] >= width and not line.startswith(("#", "sep=")):
            return False
    return True


def _normalize_header(header: Header, text_field: str) -> Header:
    """Spell the text column as `text_field`, and make duplicate names unique."""
    names = header.names
    names[names.index(find_field(names, text_field) or text_field)] = text_field
    seen = set()
    for index, name in enumerate(names):
        while name and name in seen:
            name = f"{name}_{index + 1}"
        names[index] = name
        seen.add(name)
    if len(names) == 1:
        header.delimiter = NO_DELIMITER
    return header
