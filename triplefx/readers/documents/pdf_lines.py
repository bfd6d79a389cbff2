"""Grouping a PDF page's words into lines, each within one column or table cell.

Coordinates are in points, and y grows downward. Tolerances are multiples of the font size.
"""

import math
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from triplefx.readers.documents.blocks import is_footnote_marker

MIN_GUTTER = 0.75  # a narrower gap is always a space
GAP_TOLERANCE = 0.12
NEIGHBOUR_ROWS = 6
# Symbol fonts put their bullets in the private use area.
BULLET = re.compile("[•◦‣⁃∙▪▫■□●○◆◇❖➢➤►▶✓✔\x7f\ue000-\uf8ff]")
# A list item's marker, which can also start a line of wrapped prose.
ITEM_LABEL = re.compile(r"[-–*·o]|\(?(?:\d{1,3}|[a-z]|[ivx]{1,4})[.)]")


@dataclass(slots=True)
class _PositionedText:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool


@dataclass(slots=True)
class Word(_PositionedText):
    follows_space: bool
    is_detached: bool  # whether PDFium inferred that space from the positions


@dataclass(slots=True)
class Line(_PositionedText):
    first_word_width: float
    is_list_item: bool

    def overlaps_horizontally(self, other: "Line") -> bool:
        return self.left < other.right and other.left < self.right

    def has_same_size(self, other: "Line") -> bool:
        return abs(self.size - other.size) <= 0.07 * self.size


@dataclass(slots=True)
class Page:
    lines: list[Line]
    left: float
    right: float
    top: float
    bottom: float


def build_lines(words: list[Word]) -> list[Line]:
    """Return lines in the order in which the page draws them."""
    if 2 * sum(word.is_detached for word in words) > sum(word.follows_space for word in words):
        for word in words:  # the page draws no spaces, as in TeX's output
            word.is_detached = False
    rows = list(_group_rows(words))
    lines: list[Line] = []
    for index, row in enumerate(rows):
        neighbours = rows[max(0, index - NEIGHBOUR_ROWS) : index + NEIGHBOUR_ROWS + 1]
        adjacent_rows = rows[max(0, index - 1) : index] + rows[index + 1 : index + 2]
        segments = [row] if _is_justified(row, neighbours) else _split_row(row, adjacent_rows)
        lines += map(_create_line, segments)
    return [line for line in lines if line.text]


def _group_rows(words: list[Word]) -> Iterator[list[Word]]:
    """Yield runs of words on one baseline, without footnote markers."""
    row: list[Word] = []
    for word in words:
        last = row[-1] if row else word
        size = max(word.size, last.size)
        if abs(word.baseline - last.baseline) > 0.6 * size or word.left < last.left - 0.5 * size:
            yield row
            row = []
        if not row:
            row.append(word)
            continue
        is_raised = word.size < 0.9 * last.size and word.baseline < last.baseline - 0.15 * size
        if is_raised and (word.text in ",–-" or is_footnote_marker(word.text, last.text)):
            last.right = word.right
        elif not word.follows_space and word.left - last.right < MIN_GUTTER * size:
            last.text += " " * (last.size < 0.9 * word.size) + word.text
            last.right = word.right
        else:
            row.append(word)
    if row:
        yield row


def _measure_gaps(row: list[Word]) -> list[float]:
    return [(right.left - left.right) / right.size for left, right in pairwise(row)]


def _is_justified(row: list[Word], neighbours: list[list[Word]]) -> bool:
    """Return whether `row` is stretched evenly to the width of a nearby line of prose."""
    gaps = _measure_gaps(row)
    wide_gaps = [gap for gap in gaps if gap >= MIN_GUTTER]
    if 2 * len(wide_gaps) <= len(gaps) or max(wide_gaps) - min(wide_gaps) > GAP_TOLERANCE:
        return False
    return any(
        len(other) > 2
        and abs(other[-1].right - row[-1].right) < 2 * GAP_TOLERANCE * row[-1].size
        and max(_measure_gaps(other)) < max(MIN_GUTTER, 2 * min(_measure_gaps(other)))
        for other in neighbours
    )


def _split_row(row: list[Word], adjacent_rows: list[list[Word]]) -> Iterator[list[Word]]:
    """Split at wide gaps, except those of a list marker, justification or repeated spaces."""
    gaps = [-math.inf, *_measure_gaps(row), -math.inf]
    space_width, start = min([*gaps[1:-1], MIN_GUTTER]), 0
    for index in range(1, len(row)):
        gap, previous, word = gaps[index], row[index - 1].text, row[index]
        if index == start + 1 and _is_marker(previous):
            continue
        if gap < MIN_GUTTER:
            is_gutter = word.is_detached and _starts_aligned_cell(word, adjacent_rows)
        elif min(abs(gap - gaps[index - 1]), abs(gap - gaps[index + 1])) < GAP_TOLERANCE:
            is_gutter = False
        else:
            is_gutter = (
                word.is_detached
                or gap > max(1.6, 4 * space_width)
                or not _is_spanned(word, gap, adjacent_rows)
            )
        if is_gutter:
            yield row[start:index]
            start = index
    yield row[start:]


def _starts_aligned_cell(word: Word, rows: list[list[Word]]) -> bool:
    """Return whether a detached word in `rows` starts exactly where `word` does."""
    for row in rows:
        index = bisect(row, word.left - 0.1, key=lambda other: other.left)
        if index < len(row) and row[index].is_detached and row[index].left < word.left + 0.1:
            return True
    return False


def _is_spanned(word: Word, gap: float, rows: list[list[Word]]) -> bool:
    """Return whether `rows` run past the gap before `word`, with no wide gap of their own there."""
    position = word.left - gap * word.size / 2
    is_spanned = False
    for row in rows:
        index = bisect(row, position, key=lambda other: other.left)
        if 0 < index < len(row):
            before, after = row[index - 1 : index + 1]
            if after.left - before.right >= MIN_GUTTER * word.size and before.right < word.left:
                return False
            is_spanned = True
    return is_spanned


def _is_marker(text: str) -> bool:
    return bool(BULLET.fullmatch(text) or ITEM_LABEL.fullmatch(text))


def _create_line(words: list[Word]) -> Line:
    first, size = words[0], median_high(word.size for word in words)
    is_tabbed = len(words) > 2 and words[1].left - first.right > 1.5 * (
        words[2].left - words[1].right
    )
    has_bullet = bool(BULLET.match(first.text))
    text = " ".join([word.text for word in words])
    return Line(
        text=text[has_bullet:].lstrip(),
        left=first.left,
        right=words[-1].right,
        baseline=median_high(word.baseline for word in words),
        size=size,
        is_bold=all(word.is_bold for word in words),
        first_word_width=first.right - first.left,
        is_list_item=has_bullet or (is_tabbed and _is_marker(first.text)),
    )
