"""Text normalisation that all document formats share."""

import re
import unicodedata
from collections.abc import Iterable

BLOCK_SEPARATOR = "\n\n"
INVISIBLE_OR_LIGATURE = re.compile("[\xad\u200b\u2060\ufeff\ufb00-\ufb06]")
FOOTNOTE_MARKER = re.compile(
    r"\[[^\]]{1,20}\](?:\[[^\]]{1,20}\])*|[*†‡]+|\d{1,3}(?:[,–-] ?\d{1,3})*"
)
# The base of an exponent: a number, or a unit or variable such as "km" or "x".
EXPONENT_BASE = re.compile(r"(?:(?<!\d)\d{1,3}|(?<![^\W\d])[a-z]{1,2})$")


def normalize_text(text: str) -> str:
    """Collapse whitespace, expand ligatures, and drop soft hyphens and zero-width characters."""
    return " ".join(INVISIBLE_OR_LIGATURE.sub(_replace_character, text).split())


def _replace_character(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0]) if match[0].isalpha() else ""


def join_blocks(blocks: Iterable[str]) -> str:
    """Normalise each block and join them. A line break inside a block is kept."""
    lines = (map(normalize_text, block.split("\n")) for block in blocks)
    text = BLOCK_SEPARATOR.join(map("\n".join, lines))
    return re.sub(r"\n{3,}", BLOCK_SEPARATOR, text).strip()


def is_footnote_marker(superscript: str, preceding_text: str) -> bool:
    """Return whether `superscript` is a note's marker, which would otherwise join a name."""
    superscript = superscript.strip()
    is_exponent = superscript.isdigit() and EXPONENT_BASE.search(preceding_text[-8:])
    return bool(FOOTNOTE_MARKER.fullmatch(superscript)) and not is_exponent
