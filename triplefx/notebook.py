"""The HTML of a `Document`, for notebooks. It has no script and loads no resource."""

import html
import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from triplefx.records import Document, Span, Triple, get_entity_name

MAX_TEXT_CHARACTERS = 20_000
MAX_MENTIONS = 1_000
MAX_TRIPLES = 200
MAX_CELL_CHARACTERS = 100
MAX_LABEL_CHARACTERS = 20
# Styles are inline, since Jupyter removes <style> from untrusted notebooks. Colours are
# translucent, so that they suit light and dark themes.
COLORS = ("66,135,245", "46,184,114", "245,166,35", "190,90,220", "235,87,87", "30,190,200")
COLOR_INDEX_BY_TYPE = {"PER": 0, "LOC": 1, "ORG": 2, "MISC": 3, "TIME": 4, "NUM": 5}
LABEL_STYLE = "font-size:.65em;font-weight:bold;opacity:.7;margin-left:.2em;user-select:none"


def render_document(document: Document) -> str:
    """The text with its mentions highlighted, and a table of the triples. Both are truncated."""
    text, triples = document.text, document.triples
    mentions = {mention for entity in document.entities for mention in entity.mentions}
    ordered = sorted(mentions, key=lambda span: (span.start, -span.end))
    end = min(len(text), MAX_TEXT_CHARACTERS)
    if len(ordered) > MAX_MENTIONS:
        end = min(end, ordered[MAX_MENTIONS].start)
    return (
        # The classes stop MathJax from typesetting the text between two dollar signs.
        '<div class="tex2jax_ignore mathjax_ignore">'
        '<div dir="auto" style="white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.9;'
        f'max-height:30em;overflow:auto">{_render_text(text[:end], ordered[:MAX_MENTIONS])}</div>'
        f"{_render_truncation(end, len(text), 'characters')}"
        f"{_render_triples(triples[:MAX_TRIPLES]) if triples else '<p>No triples.</p>'}"
        f"{_render_truncation(MAX_TRIPLES, len(triples), 'triples')}</div>"
    )


def _render_text(text: str, mentions: Iterable[Span]) -> str:
    """Mentions may nest or cross, which elements cannot, so the text is split at every boundary.
    A segment has the colour of its shortest mention, and is darker if it has several."""
    starting_at: defaultdict[int, list[Span]] = defaultdict(list)
    boundaries = {0, len(text)}
    for mention in mentions:
        if mention.start < len(text):
            starting_at[mention.start].append(mention)
            boundaries |= {mention.start, min(mention.end, len(text))}
    parts: list[str] = []
    active: list[Span] = []  # shortest first
    for start, end in pairwise(sorted(boundaries)):
        active = [span for span in active + starting_at[start] if span.end > start]
        active.sort(key=lambda span: span.end - span.start)
        segment = _escape_text(text[start:end])
        if active:
            color = f"rgba({_get_color(active[0].type or '')},{0.25 if len(active) == 1 else 0.5})"
            segment = f'<mark style="color:inherit;background-color:{color}">{segment}</mark>'
        parts.append(segment)
        parts += (
            f'<small style="{LABEL_STYLE}">{_escape_text(span.type, MAX_LABEL_CHARACTERS)}</small>'
            for span in active
            if span.end == end and span.type
        )
    return "".join(parts)


def _render_triples(triples: Iterable[Triple]) -> str:
    header = _render_row("th", "Subject", "Relation", "Object", "Score")
    rows = "".join(
        _render_row(
            "td",
            get_entity_name(triple.subject),
            triple.relation,
            get_entity_name(triple.object),
            str(triple.score),
        )
        for triple in triples
    )
    return f"<table><thead>{header}</thead><tbody>{rows}</tbody></table>"


def _render_row(tag: str, *values: str) -> str:
    cells = "".join(
        f'<{tag} style="text-align:left">{_escape_text(value, MAX_CELL_CHARACTERS)}</{tag}>'
        for value in values
    )
    return f"<tr>{cells}</tr>"


def _render_truncation(shown_count: int, total_count: int, unit: str) -> str:
    if shown_count >= total_count:
        return ""
    return f"<p>Showing the first {shown_count:,} of {total_count:,} {unit}.</p>"


def _get_color(entity_type: str) -> str:
    index = COLOR_INDEX_BY_TYPE.get(entity_type, zlib.crc32(entity_type.encode()))
    return COLORS[index % len(COLORS)]


def _escape_text(text: str, max_characters: int | None = None) -> str:
    """Lone surrogates are replaced, since a notebook is saved as UTF-8."""
    if max_characters is not None and len(text) > max_characters:
        text = text[:max_characters] + "…"
    return html.escape(text).encode(errors="replace").decode()
