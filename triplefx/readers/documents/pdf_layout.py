"""Page layout: running headers, page numbers and the order of columns."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise

from triplefx.readers.documents.pdf_lines import Line, Page

MARGIN = 120  # points from the top or bottom edge, within which a running header lies
OUTER_MARGIN = 55  # body text rarely comes this close to the edge
MAX_MARGIN_ROWS = 3
PAGE_NUMBER = re.compile(r"(?i:page )?[-–— ]*(?:\d{1,5}|[ivx]{1,6})(?: ?(?:of|/) ?\d+)?[-–— ]*")
NUMBER = re.compile(r"\d{1,5}")


def remove_running_headers(pages: list[Page]) -> Iterator[Page]:
    """Drop page numbers, and margin lines that recur at the same height within two pages."""
    sizes = Counter[int]()
    for line in (line for page in pages for line in page.lines):
        sizes[round(line.size)] += len(line.text)
    body_size = max(sizes, key=sizes.__getitem__, default=0)
    candidates = [
        [(line, _get_recurrence_keys(line, index)) for line in _find_margin_lines(page)]
        for index, page in enumerate(pages)
    ]
    for index, page in enumerate(pages):
        nearby = candidates[max(0, index - 2) : index] + candidates[index + 1 : index + 3]
        baselines: dict[Hashable, list[float]] = {}
        for line, keys in (candidate for others in nearby for candidate in others):
            for key in keys:
                baselines.setdefault(key, []).append(line.baseline)
        removed = set()
        for line, keys in candidates[index]:
            recurs = any(abs(y - line.baseline) < 3 for key in keys for y in baselines.get(key, ()))
            is_small_header = (
                line.baseline < page.top + OUTER_MARGIN and line.size < 0.93 * body_size
            )
            if recurs or is_small_header or PAGE_NUMBER.fullmatch(line.text):
                removed.add(id(line))
        yield replace(page, lines=[line for line in page.lines if id(line) not in removed])


def _find_margin_lines(page: Page) -> list[Line]:
    """Return the lines at the top and bottom that a gap separates from the rest of the page."""
    downward = sorted(page.lines, key=lambda line: line.baseline)
    found: list[Line] = []
    for lines, edge in ((downward, page.top), (downward[::-1], page.bottom)):
        row_count = 1
        for index, (line, following) in enumerate(pairwise(lines), 1):
            distance = abs(following.baseline - line.baseline)
            is_in_margin = abs(line.baseline - edge) <= MARGIN or PAGE_NUMBER.fullmatch(line.text)
            if row_count > MAX_MARGIN_ROWS or not is_in_margin:
                break
            # Inside the text area, the gap must exceed the one between paragraphs.
            is_like_body = (
                line.has_same_size(following) and abs(line.baseline - edge) > OUTER_MARGIN
            )
            if distance > (2.15 if is_like_body else 1.7) * min(line.size, following.size):
                found += lines[:index]
                break
            row_count += distance > 0.5 * line.size
    return found


def _get_recurrence_keys(line: Line, page_index: int) -> list[Hashable]:
    """Return the text, and its variants in which one number counts pages."""
    text = line.text[:200]
    numbered = (
        (text[: match.start()], int(match[0]) - page_index, text[match.end() :])
        for match in NUMBER.finditer(text)
    )
    return [text, *numbered]


def sort_columns(page: Page) -> Page:
    """Put columns of prose in reading order, if they are drawn row by row or right to left.

    Other lines keep the order in which they are drawn, which is nearly always the reading order.
    """
    lines, index, sorted_count = list(page.lines), 1, 0
    while index < len(lines):
        previous, line = lines[index - 1 : index + 1]
        rise = (previous.baseline - line.baseline) / line.size
        is_beside = abs(rise) < 1 and line.left > previous.right
        if not (is_beside or (rise >= 1 and line.right < previous.left)):
            index += 1
            continue
        columns = sorted([[previous.left, previous.right], [line.left, line.right]])
        start, end = index - 1, index + 1
        while end < len(lines) and _add_to_columns(columns, lines[end]):
            end += 1
        while start > sorted_count and _add_to_columns(columns, lines[start - 1]):
            start -= 1
        if _is_prose(lines[start:end]):
            lines[start:end] = sorted(
                lines[start:end], key=lambda line: sum(left <= line.left for left, _ in columns)
            )
        sorted_count, index = end, end + 1
    return replace(page, lines=lines)


def _add_to_columns(columns: list[list[float]], line: Line) -> bool:
    """Extend the [left, right] intervals with `line`. Return False if it crosses a gutter."""
    overlapping = [column for column in columns if column[0] < line.right and line.left < column[1]]
    if len(overlapping) == 1:
        column = overlapping[0]
        column[:] = min(column[0], line.left), max(column[1], line.right)
    elif not overlapping and len(columns) < 6:
        columns.append([line.left, line.right])
    else:
        return False
    return True


def _is_prose(lines: list[Line]) -> bool:
    """Return whether `lines` are wrapped sentences, and not the cells of a table."""
    long_count = sum(line.text.count(" ") >= 2 for line in lines)
    wrapped_count = sum(line.text[0].islower() or ". " in line.text for line in lines)
    return long_count >= 4 and 3 * long_count >= 2 * len(lines) and 5 * wrapped_count >= len(lines)
