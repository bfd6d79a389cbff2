"""Relation classification formats: a record judges one entity pair, and no other."""

from dataclasses import replace

from triplefx.datasets.examples import Entity, Example
from triplefx.datasets.formats.common import (
    Record,
    TokenizedText,
    create_entity,
    create_entity_at,
    create_example,
    get_text,
    parse_integer,
    parse_string,
)
from triplefx.datasets.mentions import find_mentions, fold_text

PENN_TREEBANK_BRACKETS = {
    "-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}",
}  # fmt: skip


def parse_opennre(record: Record) -> Example:
    tokens = TokenizedText(record["token"]) if "token" in record else None
    text = tokens.text if tokens else get_text(record)

    def parse_entity(argument: Record) -> Entity:
        name = parse_string(argument.get("name") or "")
        if name and "pos" not in argument:
            return create_entity(name)
        start, end = argument["pos"]
        try:
            entity = (
                tokens.create_entity(start, end) if tokens else create_entity_at(text, start, end)
            )
        except ValueError:
            if not name:
                raise
        else:
            # A name may be in lower case, or be a knowledge base's name that is not in the text.
            if fold_text(name) == fold_text(entity.text) or not find_mentions(text, {name})[name]:
                return entity
        return replace(create_entity(name), had_wrong_offsets=True)

    triple = parse_entity(record["h"]), record["relation"], parse_entity(record["t"])
    return create_example(text, [triple], complete=False)


def parse_tacred(record: Record) -> Example:
    if isinstance(record["relation"], int):
        # The Hugging Face copy, which also has exclusive end indices.
        raise TypeError("its relation is a class index; use the original JSON files")
    words: list[str] = record["token"]
    tokens = TokenizedText(
        [PENN_TREEBANK_BRACKETS.get(w, w) for w in words] if isinstance(words, list) else words
    )
    subject, object_ = (
        tokens.create_entity_inclusive(
            record[f"{role}_start"], record[f"{role}_end"], record.get(f"{role}_type")
        )
        for role in ("subj", "obj")
    )
    return create_example(tokens.text, [(subject, record["relation"], object_)], complete=False)


def parse_deepke(record: Record) -> Example:
    text = get_text(record, "sentence")

    def parse_entity(role: str) -> Entity:
        name, entity_type = parse_string(record[role]), record.get(f"{role}_type")
        if record.get(f"{role}_offset") in (None, ""):
            return create_entity(name, entity_type)
        start = parse_integer(record[f"{role}_offset"])
        return create_entity_at(text, start, start + len(name), entity_type, name)

    triple = parse_entity("head"), record["relation"], parse_entity("tail")
    return create_example(text, [triple], complete=False)
