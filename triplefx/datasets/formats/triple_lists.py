"""Formats that list a text's triples by entity name, with optional character offsets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from triplefx.datasets.examples import Entity, Example
from triplefx.datasets.formats.common import (
    Record,
    create_entity,
    create_entity_at,
    create_example,
    get_text,
    parse_string,
)

ROLES = ("subject", "relation", "object")


def parse_triplefx(record: Record) -> Example:
    return _parse_triples(get_text(record), record["triples"])


def parse_input_triples(record: Record) -> Example:
    """serve-batch renames its input's `triples` by adding `input_`, once in each run."""
    field = "input_triples"
    while f"input_{field}" in record:
        field = f"input_{field}"
    return _parse_triples(get_text(record), record[field])


def parse_casrel(record: Record) -> Example:
    return _parse_triples(get_text(record), record["triple_list"])


def parse_spreadsheet_row(record: Record) -> Example:
    is_blank = all(record[role] is None for role in ROLES)
    return _parse_triples(get_text(record), [] if is_blank else [record])


def parse_duie(record: Record) -> Example:
    def get_value(slot: Any) -> Any:
        return slot["@value"] if isinstance(slot, dict) else slot

    def parse_entity(spo: Record, role: str) -> Entity:
        return create_entity(get_value(spo[role]), get_value(spo.get(f"{role}_type")))

    spo_list = record["spo_list"]
    if not all(isinstance(spo, dict) for spo in spo_list):
        return _parse_triples(get_text(record), spo_list)
    triples = (
        (parse_entity(spo, "subject"), spo["predicate"], parse_entity(spo, "object"))
        for spo in spo_list
    )
    return create_example(get_text(record), triples)


def parse_copyre(record: Record) -> Example:
    types = {entity["text"]: entity.get("label") for entity in record.get("entityMentions", [])}

    def parse_entity(name: str) -> Entity:
        return create_entity(name, types.get(name))

    triples = (
        (parse_entity(mention["em1Text"]), mention["label"], parse_entity(mention["em2Text"]))
        for mention in record["relationMentions"]
    )
    return create_example(get_text(record, "sentText"), triples)


def parse_tplinker(record: Record) -> Example:
    text = get_text(record)
    types = {entity["text"]: entity.get("type") for entity in record.get("entity_list", [])}

    def parse_entity(name: str, offsets: Sequence[int] | None) -> Entity:
        if offsets is None:
            return create_entity(name, types.get(name))
        start, end = offsets
        return create_entity_at(text, start, end, types.get(name), name)

    triples = (
        (
            parse_entity(relation["subject"], relation.get("subj_char_span")),
            relation["predicate"],
            parse_entity(relation["object"], relation.get("obj_char_span")),
        )
        for relation in record["relation_list"]
    )
    return create_example(text, triples)


def _parse_triples(text: str, triples: Iterable[Any]) -> Example:
    """Each triple is a list of three values, or an object with `ROLES` as its keys."""

    def parse_entity(span: Any) -> Entity:
        if not isinstance(span, dict):
            return create_entity(span)
        entity_type = span.get("type")
        if span.get("start") is None:
            entity = create_entity(span["text"], entity_type)
        else:
            entity = create_entity_at(
                text, span["start"], span["end"], entity_type, span.get("text")
            )
        return replace(entity, name=parse_string(span["name"])) if span.get("name") else entity

    def unpack_triple(triple: Any) -> Sequence[Any]:
        if isinstance(triple, dict):
            return [triple[role] for role in ROLES]
        if not isinstance(triple, list) or len(triple) != 3:
            raise ValueError(f"expected [subject, relation, object], found {triple!r:.60}")
        return triple

    if not isinstance(triples, list):
        raise TypeError(f"expected a list of triples, found {triples!r:.60}")
    parsed = ((parse_entity(s), r, parse_entity(o)) for s, r, o in map(unpack_triple, triples))
    return create_example(text, parsed)
