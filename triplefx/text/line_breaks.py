"""Decide which line breaks end a sentence, and which only wrap one."""

import re

from triplefx.text.lexicon import (
    CONNECTIVES,
    CONTEXT_LENGTH,
    NAME_CONTINUATIONS,
    SECTION_TITLES,
    SENTENCE_STARTERS,
    WORD,
    count_subject_words,
    has_verb,
)
from triplefx.text.lines import (
    LINE_BREAK,
    SHORT_LINE_RATIO,
    Line,
    ends_sentence,
    is_unfinished,
    parse_lines,
)
from triplefx.text.markup import BOUNDARY
from triplefx.text.sentences import find_sentence_starts

# The start of a subordinate or coordinate clause, at the end of a line.
NEW_SUBJECT = re.compile(
    r"\b(?:that|and|but|when|while|after|because|where|which|said|says)(?: [A-Z]\w*){1,3}$"
)
FIRST_WORD = re.compile(r"\w+")
FIELD_LABEL = re.compile(r"[A-Z][\w ]{0,24}:\s")

MAX_WRAP_WIDTH = 160
NEIGHBOUR_COUNT = 3
CHUNK_CHARACTERS = 262_144
CHUNK_OVERLAP = 4_096


def mark_line_boundaries(text: str) -> str:
    """Blank line prefixes, and replace each line break with `BOUNDARY` or spaces."""
    chunks = []
    start = context_start = 0
    while start < len(text):
        # Lines are parsed a chunk at a time to bound memory, with context on both sides.
        next_context_start = _find_line_start(text, start + CHUNK_CHARACTERS)
        end = _find_line_start(text, next_context_start + CHUNK_OVERLAP)
        marked = _mark_chunk(text[context_start : _find_line_start(text, end + CHUNK_OVERLAP)])
        chunks.append(marked[start - context_start : end - context_start])
        start, context_start = end, next_context_start
    return "".join(chunks)


def _find_line_start(text: str, position: int) -> int:
    match = LINE_BREAK.search(text, position)
    return match.end() if match else len(text)


def _mark_chunk(text: str) -> str:
    lines = parse_lines(text)
    parts: list[str] = []
    first_line = lines[0]  # of the current sentence or list item
    for index, line in enumerate(lines[:-1]):
        is_boundary = _is_boundary(lines, index, first_line)
        parts += line.text, (BOUNDARY if is_boundary else " ") * len(line.line_break)
        if is_boundary or (ends_sentence(line.content) and not first_line.is_item):
            first_line = lines[index + 1]
    return "".join(parts) + lines[-1].text


def _has_sentence_end(line: Line) -> bool:
    return ends_sentence(line.content) or bool(find_sentence_starts(line.content))


def _starts_lowercase(content: str) -> bool:
    word = FIRST_WORD.search(content)
    return word is not None and word[0].islower() and word[0][0].islower()


def _is_wrapped(line: Line, following: Line) -> bool:
    """Whether the words around a line break show that it is inside a sentence."""
    return (
        is_unfinished(line.content)
        or _starts_lowercase(following.content)
        or following.content[0] in ",.;:)&"
    )


def _get_neighbours(lines: list[Line], index: int) -> list[Line]:
    """The lines of the same paragraph or list item around the break after `lines[index]`."""
    start, stop = index, index + 2
    while start > max(0, index - NEIGHBOUR_COUNT) and not (
        lines[start].starts_paragraph or lines[start - 1].ends_paragraph
    ):
        start -= 1
    while stop < min(len(lines), index + 2 + NEIGHBOUR_COUNT) and not (
        lines[stop].starts_paragraph or lines[stop - 1].ends_paragraph
    ):
        stop += 1
    return lines[start:stop]


def _is_boundary(lines: list[Line], index: int, first_line: Line) -> bool:
    """Whether the break after `lines[index]` ends a sentence, regardless of punctuation."""
    line, following = lines[index], lines[index + 1]
    if (
        line.ends_paragraph
        or following.starts_paragraph
        or following.quote_depth > line.quote_depth
    ):
        return True
    if _starts_lowercase(following.content):
        return _is_lowercase_list(lines, index)
    next_word = following.content.split(maxsplit=1)[0]
    neighbours = _get_neighbours(lines, index)
    width = max(neighbour.width for neighbour in neighbours)
    is_short = line.width + 1 + len(next_word) < SHORT_LINE_RATIO * width
    is_unwrapped = is_short or line.width > MAX_WRAP_WIDTH
    is_starter = next_word in SENTENCE_STARTERS
    if line.content[-1] == "," and line is first_line and count_subject_words(line.content):
        return count_subject_words(following.content) > 1
    if _is_wrapped(line, following):
        return is_unwrapped and is_starter and line.content[-1].isalpha()
    starts_sentence = line is first_line and not find_sentence_starts(line.content)
    if ends_sentence(line.content):  # the period may also belong to an abbreviation
        return is_unwrapped or (starts_sentence and _are_separate_statements(line, following))
    if next_word.rstrip(",.") in NAME_CONTINUATIONS and not is_short:
        return False
    if line.width > MAX_WRAP_WIDTH or (is_short and is_starter):
        return True
    if starts_sentence and is_short:
        return not _is_split_name(line, following)
    has_hanging_indent = first_line.is_item and following.indent >= first_line.indent
    has_wrapped_neighbour = has_hanging_indent or any(map(_is_wrapped, neighbours, neighbours[1:]))
    if not has_wrapped_neighbour and (is_short or is_starter):
        return True
    # Wrapped prose has a sentence end somewhere nearby.
    if (is_starter or not has_wrapped_neighbour) and not any(map(_has_sentence_end, neighbours)):
        return True
    following_text = " ".join(other.content for other in lines[index + 1 : index + 3])
    if starts_sentence and _is_heading(line.content, following_text):
        return True
    return (starts_sentence or is_short) and _are_separate_statements(line, following)


def _is_heading(content: str, following_text: str) -> bool:
    """Whether a line has no verb, and `following_text` starts a sentence of its own."""
    words = WORD.findall(content)
    if not words or has_verb(content):
        return False
    next_words = WORD.findall(following_text)[:2]
    if len(next_words) == 2 and " ".join(next_words) in content:
        return True
    is_starter = not SENTENCE_STARTERS.isdisjoint(next_words[:1])
    if not words[-1][0].isupper():  # no name continues across the break
        return count_subject_words(following_text) > 0 or (is_starter and next_words[0] != "The")
    is_title_case = all(not word.islower() or word in CONNECTIVES for word in words)
    return is_title_case and (is_starter or count_subject_words(following_text) > 1)


def _is_lowercase_list(lines: list[Line], index: int) -> bool:
    """Whether uncased, unpunctuated lines each have a verb, as notes and chat messages do."""
    content = lines[index].content
    if "." in content or "," in content or not content.islower() or is_unfinished(content):
        return False
    return all(
        line.content.islower()
        and has_verb(line.content.partition(" ")[2])
        and line.content.partition(" ")[0] not in CONNECTIVES
        and not ends_sentence(line.content)
        for line in _get_neighbours(lines, index)
    )


def _is_split_name(line: Line, following: Line) -> bool:
    """Whether a short line is the first part of a name, such as "Ada" before "Lovelace was"."""
    words = WORD.findall(following.content[:CONTEXT_LENGTH])
    starts_with_one_name = len(words) > 1 and words[0].istitle() and words[1].islower()
    if not starts_with_one_name or count_subject_words(following.content) > 1:
        return False
    if words[0] in SENTENCE_STARTERS or words[0] in line.content or not line.content[-1].isalpha():
        return False
    *other_words, last_word = line.content.split()
    if last_word.islower():
        return False
    if other_words:
        return words[0] in NAME_CONTINUATIONS
    return last_word.istitle() and last_word not in SECTION_TITLES


def _are_separate_statements(line: Line, following: Line) -> bool:
    """Whether `line` is a complete statement and `following` starts with its own subject."""
    if FIELD_LABEL.match(line.content) and FIELD_LABEL.match(following.content):
        return True
    subject_words = count_subject_words(following.content)
    if not subject_words or NEW_SUBJECT.search(line.content):
        return False
    return count_subject_words(line.content) > 0 if subject_words == 1 else has_verb(line.content)
