"""Replace everything in a Markdown document but its rendered text with markers."""

import re
from collections.abc import Iterator
from typing import Any

import pyromark

from triplefx.text.markup import (
    BLOCK_TAGS,
    BOUNDARY,
    MARKUP,
    ZERO_WIDTH,
    blank_html_tag,
    decode_character_references,
)

OPTIONS = (
    pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_GFM
    | pyromark.Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_WIKILINKS
    | pyromark.Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
)
# Blocks are rewritten as plain-text layout, which `mark_line_boundaries` then reads.
BLOCK_SEPARATOR = "\u2029"
ITEM_SEPARATOR = "\u2029•"
INLINE_ELEMENTS = frozenset({"Emphasis", "Image", "Link", "Strikethrough", "Strong"})
SKIPPED_ELEMENTS = frozenset({"CodeBlock", "Image", "MetadataBlock", "Strikethrough"})
HTML_MARKUP = re.compile(
    rf"""<!--.*?(?:-->|\Z)
    | <(?P<block>(?P<raw>pre|script|style)\b.*?(?:</(?P=raw)>|\Z) | /?(?:{BLOCK_TAGS})\b[^<>]*>)
    | <[/!?]?[a-z][^<>]*>""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)


def blank_markdown(text: str) -> str:
    """Return `text` at the same length, with markers for markup. It must have no surrogates."""
    source = text.encode()
    parts: list[str] = []
    position = 0
    for start, end, event_type, separator in _find_content(text):
        if start < position:
            continue
        gap, content = source[position:start].decode(), source[start:end].decode()
        parts += _blank_gap(gap, separator), _render_content(content, event_type)
        position = end
    return "".join(parts).ljust(len(text), BOUNDARY)


def _find_content(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Yield the UTF-8 range and type of each event with text, and the separator before it."""
    separator = ""
    skipped_depth = 0
    for event, byte_range in pyromark.events_with_range(text, options=OPTIONS):
        event_type, value = _unpack_variant(event)
        if event_type in ("Start", "End"):
            element = _unpack_variant(value)[0]
            if (event_type, element) == ("Start", "Item"):
                separator = ITEM_SEPARATOR
            elif element not in INLINE_ELEMENTS:
                separator = separator or BLOCK_SEPARATOR
            if element in SKIPPED_ELEMENTS:
                skipped_depth += 1 if event_type == "Start" else -1
            if element != "HtmlBlock" or event_type == "End":
                continue
        elif event_type not in ("Text", "Code", "InlineHtml", "SoftBreak", "HardBreak"):
            continue
        if not skipped_depth:
            yield byte_range["start"], byte_range["end"], event_type, separator
            separator = ""


def _blank_gap(gap: str, separator: str) -> str:
    """Replace the markup between two runs of text."""
    if separator:
        return separator.rjust(len(gap), BOUNDARY) if len(gap) >= len(separator) else gap
    return ZERO_WIDTH if gap == "\\" else MARKUP * len(gap)


def _unpack_variant(variant: Any) -> tuple[str, Any]:
    """pyromark gives a Rust enum variant as its name, or as a dictionary with one item."""
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


def _render_content(content: str, event_type: str) -> str:
    if event_type == "Code":
        code = content.strip("`")
        return code.center(len(content), MARKUP)
    if event_type == "HardBreak":  # editors also leave two spaces at the end of wrapped lines
        return content.replace("\\", MARKUP)
    if event_type == "SoftBreak":
        return content
    if event_type != "Text":
        content = HTML_MARKUP.sub(blank_html_tag, content)
    return decode_character_references(content) if "&" in content else content
