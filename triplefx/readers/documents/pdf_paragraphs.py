"""Joining a PDF's wrapped lines into paragraphs, also across columns and pages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from triplefx.readers.documents.blocks import BLOCK_SEPARATOR, normalize_text
from triplefx.readers.documents.pdf_lines import ITEM_LABEL, Line, Page

SENTENCE_END = re.compile(r"[.!?:][\"'”’)\]]*$")
# An ending after which an English sentence must continue.
OPEN_END = re.compile(
    r"(?:[,(\xad]|\w-|\b(?:an?|the|of|in|at|on|to|by|for|from|with|and|or|as|is|are|was|were|that"
    r"|its|his|her|their|has|had))$"
)
WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
CONTEXT_LINES = 6  # how far above and below a line its column's right edge is measured
MIN_COLUMN_LINES = 5  # a shorter column may be a table cell


@dataclass(slots=True)
class _Column:
    """Consecutive lines, each below the last."""

    lines: list[Line]
    page_index: int
    page_right_edge: float  # the right margin, taken to equal the left margin


type _Paragraph = list[tuple[int, Line]]  # lines, each with the index of its page


def assemble_text(pages: list[Page]) -> tuple[str, list[int]]:
    """Return the text and the offset at which each page starts."""
    vocabulary = {
        word
        for page in pages
        for previous, line in zip([None, *page.lines], page.lines, strict=False)
        for word in _find_whole_words(previous, line)
    }
    parts: list[str] = []
    page_starts: list[int] = []
    length = 0
    for paragraph in _group_paragraphs(pages):
        texts = [line.text for _, line in paragraph]
        for (page_index, _), text, following in zip(
            paragraph, texts, [*texts[1:], ""], strict=True
        ):
            page_starts += [length] * (page_index + 1 - len(page_starts))
            parts.append(_end_line(text, following, vocabulary))
            length += len(parts[-1])
    text = "".join(parts).rstrip()
    return text, page_starts + [len(text)] * (len(pages) - len(page_starts))


def _find_whole_words(previous: Line | None, line: Line) -> list[str]:
    """Return the words of `line` in lower case, without the halves of hyphenated ones."""
    words = WORD.findall(line.text.lower())
    start = previous is not None and previous.text.endswith("-")
    return words[start : len(words) - line.text.endswith("-")]


def _end_line(text: str, following: str, vocabulary: set[str]) -> str:
    """Return `text` with what joins it to the `following` line of its paragraph, if any."""
    is_soft_hyphen, text = text.endswith("\xad"), normalize_text(text)
    if not following:
        return text + BLOCK_SEPARATOR
    if is_soft_hyphen:
        return text
    if not re.search(r"\S[-–/]$", text[-2:]):
        return text + " "
    head, tail = re.search(r"([^\W\d_]+)-$", text[-40:]), WORD.match(following)
    if not (head and tail and (following[0].islower() or (head[1] + tail[0]).isupper())):
        return text
    if tail[0] in ("and", "or") and (head[1] + tail[0]).lower() not in vocabulary:
        return text + " " if head[1].islower() else text[:-1]  # "pre- and post-war"
    # The document's own spelling tells a compound's hyphen from a hyphenation point.
    first, second = head[1].lower(), tail[0].lower()
    is_compound = first + second not in vocabulary and (
        f"{first}-{second}" in vocabulary
        or all(len(part) > 2 and part in vocabulary for part in (first, second))
    )
    return text if is_compound else text[:-1]


def _split_columns(pages: list[Page]) -> Iterator[_Column]:
    for page_index, page in enumerate(pages):
        margin = min((line.left for line in page.lines), default=0) - page.left
        lines: list[Line] = []
        for line in page.lines:
            if lines and not (
                line.baseline > lines[-1].baseline + 0.5 * line.size
                and any(line.overlaps_horizontally(above) for above in lines[-2:])
            ):
                yield _Column(lines, page_index, page.right - margin)
                lines = []
            lines.append(line)
        if lines:
            yield _Column(lines, page_index, page.right - margin)


def _group_paragraphs(pages: list[Page]) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    recent: list[_Column] = []
    for column in _split_columns(pages):
        first = column.lines[0]
        if not _resume_paragraph(paragraphs, recent, column):
            paragraphs.append([])
        paragraphs[-1].append((column.page_index, first))
        has_wraps = any(_is_certain_wrap(*pair) for pair in pairwise(column.lines))
        for index, line in enumerate(column.lines[1:]):
            if _starts_block(paragraphs[-1], line) or not _is_wrapped(column, index, has_wraps):
                paragraphs.append([])
            paragraphs[-1].append((column.page_index, line))
        recent = [*recent[-3:], column]
    return paragraphs


def _starts_block(paragraph: _Paragraph, line: Line) -> bool:
    """Return whether the style or list marker of `line` separates it from `paragraph`."""
    first, last = paragraph[0][1], paragraph[-1][1]
    if line.is_list_item or not line.has_same_size(last):
        return True
    if _has_label(line) and (_has_label(first) or SENTENCE_END.search(last.text[-8:])):
        return True
    is_after_list = first.is_list_item and line.left < first.left + 0.3 * line.size
    is_below = line.baseline > last.baseline
    has_new_style = line.is_bold != last.is_bold or (is_after_list and is_below)
    return has_new_style and not _is_certain_wrap(last, line)


def _has_label(line: Line) -> bool:
    return bool(ITEM_LABEL.fullmatch(line.text.partition(" ")[0]))


def _is_certain_wrap(line: Line, following: Line) -> bool:
    """Return whether the wording shows that a sentence continues on the `following` line."""
    if following.is_list_item or SENTENCE_END.search(line.text[-8:]):
        return False
    is_lower_case = following.text[0].islower() and not _has_label(following)
    return is_lower_case or bool(OPEN_END.search(line.text[-8:]))


def _is_wrapped(column: _Column, index: int, has_wraps: bool) -> bool:
    """Return whether the line at `index` wraps to the next line of its column."""
    line, following = column.lines[index : index + 2]
    distance = following.baseline - line.baseline
    if _is_certain_wrap(line, following) and distance < 2.6 * line.size:
        return True
    context = column.lines[max(0, index - CONTEXT_LINES) : index + CONTEXT_LINES + 1]
    pitches = [
        b.baseline - a.baseline
        for a, b in pairwise(context)
        if a.has_same_size(line) and _is_certain_wrap(a, b)
    ]
    if distance > (1.15 * median(pitches) if pitches else 1.7 * line.size):
        return False
    if SENTENCE_END.search(line.text[-8:]) and following.left > line.left + 0.8 * line.size:
        return False  # an indented first line
    aligned = [other for other in context if abs(other.left - following.left) < 0.5 * line.size]
    if any(_is_certain_wrap(*pair) for pair in pairwise(aligned)):
        context = aligned  # a block quotation is narrower than its column
    right_edge = max(other.right for other in context)
    # Without evidence of prose, the longest line of an unmarked list does not mark the edge.
    is_prose = (
        has_wraps
        or ". " in line.text
        or (line.text.rpartition(" ")[2].islower() and "." in following.text)
    )
    return _is_full(
        line, following, right_edge if is_prose else max(right_edge, column.page_right_edge)
    )


def _is_full(line: Line, following: Line, right_edge: float) -> bool:
    """Return whether the first word of `following` would not have fitted on `line`."""
    tolerance = line.size + 0.08 * (right_edge - line.left)
    return line.right + following.first_word_width + tolerance > right_edge


def _resume_paragraph(paragraphs: list[_Paragraph], recent: list[_Column], column: _Column) -> bool:
    """Return whether `column` continues an earlier paragraph, which is then the last one.

    Footnotes between the two parts move before the paragraph, so that they keep their page.
    """
    line = column.lines[0]
    for index in range(len(paragraphs) - 1, max(-1, len(paragraphs) - 20), -1):
        page_index, last = paragraphs[index][-1]
        if last.size >= 0.93 * line.size:
            break
    else:
        return False
    source = next((c for c in recent if any(other is last for other in c.lines)), None)
    has_footnotes = index < len(paragraphs) - 1
    if source is None or (has_footnotes and paragraphs[index][0][0] != paragraphs[-1][-1][0]):
        return False
    is_new_page = page_index != column.page_index
    is_new_column = line.left > last.right and line.baseline < last.baseline - 0.5 * line.size
    if not (is_new_page or is_new_column) or _starts_block(paragraphs[index], line):
        return False
    if not _is_certain_wrap(last, line):
        right_edge = max(other.right for other in source.lines[-2 * CONTEXT_LINES :])
        is_prose = any(_is_certain_wrap(*pair) for pair in pairwise(source.lines))
        may_be_cell = len(source.lines) < MIN_COLUMN_LINES and not any(
            ". " in other.text for other in source.lines
        )
        if not is_new_page and (may_be_cell or not is_prose):
            return False
        if not is_prose:
            right_edge = max(right_edge, source.page_right_edge)
        if not _is_full(last, line, right_edge):
            return False
    paragraphs.append(paragraphs.pop(index))
    return True
