"""tfx extract"""

import os
import sys
from argparse import Namespace
from itertools import pairwise
from pathlib import Path

from triplefx.cli.model import load_extractor
from triplefx.cli.output import escape_control_characters, print_json
from triplefx.plot import check_plot_path, plot_tables
from triplefx.readers.dispatch import SINGLE_RECORD_SUFFIXES, STDIN, get_suffix, read_document
from triplefx.records import Span, Triple

ENTITY, RELATION, FAINT = "1;36", "33", "2"


def run(options: Namespace) -> None:
    source: str | Path = options.text
    if source == "-":
        source = read_document(STDIN).fields["text"]
    elif is_document_path(options.text):
        source = Path(source)
    if options.plot:
        check_plot_path(options.plot, options.overwrite)
    extractor = load_extractor(options)
    document = extractor.annotate(source)
    text, triples = document.text, document.triples
    if options.plot:
        plot_tables(extractor, text, options.plot)
    if options.json or not sys.stdout.isatty():
        print_json({"text": text, "triples": [triple.to_dict() for triple in triples]})
    else:
        print(render_triples(text, triples, use_color=not os.environ.get("NO_COLOR")))


def is_document_path(text: str) -> bool:
    """Whether the argument names a file, by its suffix. One word is no text with triples."""
    is_single_word = len(text.split()) == 1 and "://" not in text
    return get_suffix(Path(text)) in SINGLE_RECORD_SUFFIXES and (
        is_single_word or os.path.isfile(text)
    )


def render_triples(text: str, triples: list[Triple], use_color: bool) -> str:
    def apply_style(words: str, style: str | None) -> str:
        return (
            f"\x1b[{style}m{escape_control_characters(words)}\x1b[0m"
            if use_color and style
            else escape_control_characters(words)
        )

    def format_entity(span: Span) -> str:
        type_label = apply_style(f" ({span.type})", FAINT) if span.type else ""
        return apply_style(" ".join(span.text.split()), ENTITY) + type_label

    spans = {span for triple in triples for span in (triple.subject, triple.object)}
    inside = {index for span in spans for index in range(span.start, span.end)}
    cuts = sorted({0, len(text), *(end for span in spans for end in (span.start, span.end))})
    marked = "".join(
        apply_style(text[a:b], ENTITY if a in inside else None) for a, b in pairwise(cuts)
    )
    lines = [
        f"  {apply_style(f'{t.score:.2f}', FAINT)}  {format_entity(t.subject)} "
        f"{apply_style(f'─ {t.relation} →', RELATION)} {format_entity(t.object)}"
        for t in triples
    ]
    nothing = ["  No triple found. `tfx info` lists the relations that this model knows."]
    return "\n".join([marked.rstrip(), "", *(lines or nothing)])
