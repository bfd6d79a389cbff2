"""Replace a text's markup and layout with whitespace, without changing any offset."""

import re

from triplefx.text.lexicon import CONNECTIVES, PREPOSITIONS, TITLES, WORD
from triplefx.text.line_breaks import mark_line_boundaries
from triplefx.text.markup import BOUNDARY, MARKUP, ZERO_WIDTH, blank_markup
from triplefx.text.sentences import replace_surrogates

# A paragraph that starts like this has no list marker, heading marker or indentation.
PROSE_START = r"[\"“(]?(?:\w\w\w\w|[^\W\d_][\w'’-]{0,2}+[^.)])"
STARTS_AS_PROSE = re.compile(PROSE_START)
IRREGULAR_NEWLINE = re.compile(rf"\n(?<!\n\n)(?!\n+{PROSE_START}|\n*\Z)")
MARKUP_FREE_RUN = re.compile(rf"\S(?:[^{MARKUP}{BOUNDARY}]*\S)?")
INLINE_BULLET = re.compile(r"(?<=\s)[•▪●◦‣](?=\s)")


def normalize_layout(text: str, is_markdown: bool = False) -> str:
    """Return the string to tokenise and split. It has the same length as `text`.

    Headings, list items, table cells and one-statement lines are separated by `BOUNDARY`, inline
    markup becomes `MARKUP`, and the line breaks of wrapped prose become spaces. With
    `is_markdown`, `text` is parsed as CommonMark; otherwise only unambiguous markup is replaced.
    The function is idempotent, and returns plain prose unchanged.
    """
    if not text.isascii() and (BOUNDARY in text or MARKUP in text or ZERO_WIDTH in text):
        if "\n" not in text and "\r" not in text:  # already normalised
            return text
        text = text.replace(BOUNDARY, " ").replace(MARKUP, " ")
    if is_markdown:
        from triplefx.text.markdown import blank_markdown

        # A byte order mark would hide the first line's markup from the parser.
        body = text.removeprefix("\ufeff")
        normalized = blank_markdown(replace_surrogates(body)).rjust(len(text), MARKUP)
    else:
        normalized = blank_markup(text)
    if "•" in normalized:
        normalized = INLINE_BULLET.sub(BOUNDARY, normalized)
    if normalized == text and not _has_line_structure(text):
        return text
    return mark_line_boundaries(normalized)


def exclude_markup(normalized: str, start: int, end: int) -> tuple[int, int]:
    """Narrow the span `normalized[start:end]` to a part that contains no blanked markup.

    The result is the first of the parts with the most words. What follows a preposition is left
    out, because "Bank of *England*" does not denote England.
    """
    parts = list(MARKUP_FREE_RUN.finditer(normalized, start, end))
    if len(parts) < 2:
        return start, end
    best_range, best_word_count = parts[0].span(), 0
    for part in parts:
        words = list(WORD.finditer(normalized, *part.span()))
        if best_word_count and words and words[0][0] in PREPOSITIONS:
            break
        names = [word for word in words if word[0] not in CONNECTIVES and word[0] not in TITLES]
        if len(names) > best_word_count:
            best_range, best_word_count = (names[0].start(), names[-1].end()), len(names)
        if best_word_count and words and words[-1][0] in PREPOSITIONS:
            break
    return best_range


def _has_line_structure(text: str) -> bool:
    if not STARTS_AS_PROSE.match(text) or ("\n" in text and IRREGULAR_NEWLINE.search(text)):
        return True
    return (
        "\r" in text
        or "\v" in text
        or "\f" in text
        or "\x85" in text
        or "\u2028" in text
        or "\u2029" in text
    )
