"""Keeping markup out of spans. The model reads it as spaces, so a span can cross it."""

import re
from collections.abc import Iterable

import numpy as np

from triplefx.runtime.extraction import ROLES, Extraction
from triplefx.text.layout import exclude_markup
from triplefx.text.markup import BOUNDARY, MARKUP

MARKER_RUN = re.compile(f"[{MARKUP}{BOUNDARY}]+")
MENTION_RANGES = ("", "name_")
TRIPLE_RANGES = [f"{role}_{prefix}" for role in ROLES for prefix in MENTION_RANGES]


def narrow_spans(blocks: Iterable[tuple[int, int, str]], extraction: Extraction) -> None:
    """Narrow, in place, each span and name that contains markup to a part that has none."""
    for text_index, offset, text in blocks:
        if text.isascii() or (MARKUP not in text and BOUNDARY not in text):
            continue
        markers = offset + np.array([match.start() for match in MARKER_RUN.finditer(text)])
        for array, prefixes in (
            (extraction.mentions, MENTION_RANGES),
            (extraction.triples, TRIPLE_RANGES),
        ):
            rows = np.flatnonzero(array["text"] == text_index)
            for prefix in prefixes:
                starts, ends = array[f"{prefix}start"], array[f"{prefix}end"]
                has_marker = markers.searchsorted(starts[rows]) < markers.searchsorted(ends[rows])
                for row in rows[has_marker]:
                    start, end = int(starts[row]) - offset, int(ends[row]) - offset
                    if start >= 0 and end <= len(text):  # else it is in an overlapping block
                        start, end = exclude_markup(text, start, end)
                        starts[row], ends[row] = offset + start, offset + end
