"""SemEval-2010 task 8: a numbered sentence with <e1> and <e2> tags, then a relation line."""

import re
from collections.abc import Iterable, Iterator

from triplefx.datasets.examples import Entity, Example
from triplefx.datasets.formats.common import Record, create_entity_at, create_example, get_text

SENTENCE_LINE = re.compile(r'\s*\d+\s+"(.*<e[12]>.*)"\s*')
TAG = re.compile(r"(</?e[12]>)")
DIRECTED_RELATION = re.compile(r"([^()]+)\(\s*(?:(e1)\s*,\s*e2|e2\s*,\s*e1)\s*\)")


def split_semeval_records(lines: Iterable[str]) -> Iterator[tuple[int, Record]]:
    """Yield each record with its line number. A stray line gives a record that fails to parse."""
    pending: tuple[int, str] | None = None
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.casefold().startswith("comment"):
            continue
        match = SENTENCE_LINE.fullmatch(line)
        if pending:
            yield pending[0], {"tagged_sentence": pending[1], "relation": "" if match else line}
        pending = (number, match[1] if match else line) if match or not pending else None
    if pending:
        yield pending[0], {"tagged_sentence": pending[1], "relation": ""}


def parse_semeval(record: Record) -> Example:
    text, tag_offsets = "", {}
    for index, piece in enumerate(TAG.split(get_text(record, "tagged_sentence"))):
        if index % 2:
            tag_offsets[piece] = len(text)
        else:
            text += piece

    def parse_entity(tag: str) -> Entity:
        return create_entity_at(text, tag_offsets[f"<{tag}>"], tag_offsets[f"</{tag}>"])

    subject, object_ = parse_entity("e1"), parse_entity("e2")
    if match := DIRECTED_RELATION.fullmatch(record["relation"]):
        relation = match[1]
        if not match[2]:
            subject, object_ = object_, subject
    elif record["relation"].casefold() == "other":
        relation = ""
    else:
        raise ValueError("the next line is not Relation(e1,e2), Relation(e2,e1) or Other")
    # The label includes the direction, so it also rules out the reversed pair.
    triples = [(subject, relation, object_), (object_, "", subject)]
    return create_example(text, triples, complete=False)
