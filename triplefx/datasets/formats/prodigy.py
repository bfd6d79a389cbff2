"""The tasks of Prodigy's relations interface."""

from triplefx.datasets.examples import Entity, Example
from triplefx.datasets.formats.common import Record, create_entity_at, create_example, get_text


def parse_prodigy(record: Record) -> Example | None:
    """Return None for a rejected or ignored task."""
    if record.get("answer", "accept") != "accept":
        return None
    text = get_text(record)

    def parse_entity(span: Record) -> Entity:
        return create_entity_at(text, span["start"], span["end"], span.get("label"))

    triples = (
        (parse_entity(r["head_span"]), r["label"], parse_entity(r["child_span"]))
        for r in record["relations"]
    )
    return create_example(text, triples, map(parse_entity, record.get("spans", [])))
