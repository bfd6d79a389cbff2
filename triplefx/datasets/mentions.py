"""Searching a text for the mentions of entity names."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from triplefx.text.characters import (
    MARK,
    UNSEEN,
    character_class,
    classify_characters,
    find_word_boundaries,
)

Mention = tuple[int, int]  # start and exclusive end, in code points


def find_mentions(text: str, names: set[str]) -> dict[str, list[Mention]]:
    """Return each name's matches on word boundaries: exact if it has any, else after folding."""
    is_boundary = find_word_boundaries(classify_characters(text))

    def keep_whole_words(mentions: Iterable[Mention]) -> list[Mention]:
        return [(start, end) for start, end in mentions if is_boundary[start] and is_boundary[end]]

    mentions = {name: keep_whole_words(_find_substrings(text, name.strip())) for name in names}
    if unmatched_names := [name for name in names if not mentions[name]]:
        pieces = [_fold_character(character) for character in text]
        source_indices = [index for index, piece in enumerate(pieces) for _ in piece]
        folded_text = "".join(pieces)
        for name in unmatched_names:
            mentions[name] = keep_whole_words(
                (source_indices[start], _skip_combining_marks(text, source_indices[end - 1] + 1))
                for start, end in _find_substrings(folded_text, fold_text(name))
            )
    return mentions


def select_outermost_mentions(mentions: Iterable[Mention]) -> set[Mention]:
    """Return the mentions that are nested in no other."""
    outermost, max_end = set(), 0
    for start, end in sorted(mentions, key=lambda mention: (mention[0], -mention[1])):
        if end > max_end:
            outermost.add((start, end))
            max_end = end
    return outermost


def normalize_text(text: str) -> str:
    """Apply NFC and collapse whitespace, so that texts that look identical compare equal."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold_text(text: str) -> str:
    """Remove case, accents and whitespace, in which labels often differ from their text."""
    return "".join(map(_fold_character, text))


@lru_cache(maxsize=1 << 16)
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character.casefold())
    return "".join(part for part in parts if character_class(part) > max(MARK, UNSEEN))


def _find_substrings(text: str, substring: str) -> list[Mention]:
    return [match.span() for match in re.finditer(re.escape(substring), text)] if substring else []


def _skip_combining_marks(text: str, index: int) -> int:
    while index < len(text) and character_class(text[index]) == MARK:
        index += 1
    return index
