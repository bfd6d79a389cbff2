"""Converting the offsets of browser-based annotation tools to code points."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from triplefx.datasets.examples import Mention
from triplefx.text.characters import classify_characters, find_word_boundaries

# doccano's grapheme splitter predates Unicode 15.1, whose \X also joins Indic conjuncts.
GRAPHEME = r"\p{L}[\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}]+|\X"
UNITS = ("code points", "UTF-16 code units", "graphemes")


class OffsetConverter:
    """Interprets offsets into one text in each of `UNITS`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tables: dict[str, Sequence[int]] = {}

    def convert_spans(self, spans: Sequence[Mention], unit: str) -> list[Mention] | None:
        """Return `spans` in code points, or None if one is empty or out of range."""
        if unit not in self._tables:
            self._tables[unit] = self._build_table(unit)
        table = self._tables[unit]
        if not all(0 <= a < b < len(table) and table[a] < table[b] for a, b in spans):
            return None
        return [(table[start], table[end]) for start, end in spans]

    def match_spans(self, spans: Sequence[Mention], label_text: str) -> list[Mention] | None:
        """Convert `spans` from the unit in which they cover `label_text`, ignoring whitespace."""
        for unit in UNITS:
            mentions = self.convert_spans(spans, unit)
            if mentions and label_text.split() == [
                word for start, end in mentions for word in self.text[start:end].split()
            ]:
                return mentions
        return None

    def is_word_aligned(self, mention: Mention) -> bool:
        return bool(self._is_boundary[mention[0]] and self._is_boundary[mention[1]])

    @cached_property
    def _is_boundary(self) -> np.ndarray:
        return find_word_boundaries(classify_characters(self.text))

    def _build_table(self, unit: str) -> Sequence[int]:
        """Return the code point offset of each offset in `unit`."""
        text = self.text
        if unit == "code points" or (text.isascii() and "\r\n" not in text):
            return range(len(text) + 1)
        if unit == "graphemes":
            import regex

            starts = [match.start() for match in regex.finditer(GRAPHEME, text)]
        else:
            starts = [i for i, char in enumerate(text) for _ in range(1 + (char > "\uffff"))]
        return [*starts, len(text)]
