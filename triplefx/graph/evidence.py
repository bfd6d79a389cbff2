"""Extracts the sentences that support a record's triples."""

import sys
from bisect import bisect_right
from typing import Any

from triplefx.text.layout import normalize_layout
from triplefx.text.sentences import find_sentence_starts

# Text without punctuation is one long sentence, so each side of a span is limited to this length.
MAX_CONTEXT_CHARACTERS = 500
ELLIPSIS = " … "


def find_source_text(fields: dict[str, Any], span: dict[str, Any]) -> str:
    """Return the field that `span` indexes, or "". Results do not record which field that is."""
    start, end, mention = span["start"], span["end"], span["text"]
    for value in (fields.get("text"), *fields.values()):
        if isinstance(value, str) and value[start:end] == mention:
            return value
    return ""


def extract_evidence(text: str, triples: list[dict[str, Any]]) -> list[str | None]:
    """Return each triple's sentence, or the sentences of its subject and its object."""
    layout = normalize_layout(text)
    boundaries = [0, *find_sentence_starts(layout), sys.maxsize]

    def get_excerpt(start: int, end: int) -> str:
        # In `layout`, the marker of the next list item or heading is whitespace.
        return text[start : start + len(layout[start:end].rstrip())].lstrip()

    def find_range(span: dict[str, Any]) -> tuple[int, int]:
        start, end = span["start"], span["end"]
        return (
            max(boundaries[bisect_right(boundaries, start) - 1], start - MAX_CONTEXT_CHARACTERS),
            min(boundaries[bisect_right(boundaries, end - 1)], end + MAX_CONTEXT_CHARACTERS),
        )

    evidence: list[str | None] = []
    for triple in triples:
        first, second = find_range(triple["subject"]), find_range(triple["object"])
        if second < first:
            first, second = second, first
        if max(triple["subject"]["end"], triple["object"]["end"]) > len(text):
            evidence.append(None)  # the text was shortened after extraction
        elif second[0] <= first[1]:
            evidence.append(get_excerpt(first[0], max(first[1], second[1])))
        else:
            evidence.append(get_excerpt(*first) + ELLIPSIS + get_excerpt(*second))
    return evidence
