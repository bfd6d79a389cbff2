"""Constructors that the parsers share. They raise `ValueError` or `TypeError` for a bad value."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from triplefx.datasets.examples import Entity, Example, Fact
from triplefx.datasets.mentions import normalize_text

Record = dict[str, Any]
NULL_RELATIONS = {"", "none", "na", "n/a", "no_relation", "no relation", "no-rel", "no_rel"}
NULL_TYPES = (None, "", "DEFAULT", "None-label")


def parse_string(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError(f"expected a string, found {value!r:.60}")
    return str(value).strip()


def parse_class_name(value: Any) -> str:
    return normalize_text(parse_string(value))


def parse_integer(value: Any) -> int:
    """Accept 19, "19" and 19.0, since tables store an offset as any of them."""
    if not (match := re.fullmatch(r"(-?\d+)(\.0*)?", str(value).strip())):
        raise ValueError(f"the offset or index {value!r:.60} is not an integer")
    return int(match[1])


def get_text(record: Record, field: str = "text") -> str:
    if not isinstance(text := record[field], str):
        raise TypeError("the text is not a string")
    return text


def get_item[T](items: Sequence[T], index: Any) -> T:
    """Index `items` without Python's wraparound for a negative `index`."""
    if not 0 <= (position := parse_integer(index)) < len(items):
        raise ValueError(f"the index {index} is out of range for {len(items)} items")
    return items[position]


def create_entity(label_text: Any, entity_type: Any = None) -> Entity:
    """Create an entity without offsets, for `locate_entities` to find."""
    class_name = None if entity_type in NULL_TYPES else parse_class_name(entity_type)
    return Entity(parse_string(label_text), type=class_name)


def create_entity_at(
    text: str, start: Any, end: Any, entity_type: Any = None, label_text: Any = None
) -> Entity:
    """Create an entity at code point offsets. `label_text` takes precedence if it differs."""
    start, end = parse_integer(start), parse_integer(end)
    span_text = text[start:end] if 0 <= start < end <= len(text) else ""
    if label_text is not None and parse_string(label_text) != span_text.strip():
        return replace(create_entity(label_text, entity_type), had_wrong_offsets=True)
    if not span_text:
        raise ValueError(f"the offsets {start}-{end} are not within the text")
    start += len(span_text) - len(span_text.lstrip())
    mention = start, start + len(span_text.strip())
    return replace(create_entity(span_text, entity_type), mentions=(mention,))


def create_example(
    text: str,
    triples: Iterable[tuple[Entity, Any, Entity]],
    entities: Iterable[Entity] = (),
    complete: bool = True,
) -> Example:
    """A triple whose relation is one of `NULL_RELATIONS` becomes a negative pair."""
    example = Example(text, [], list(entities), complete)
    for subject, relation, object_ in triples:
        if (name := parse_class_name(relation)).lower() in NULL_RELATIONS:
            example.negative_pairs.append((subject, object_))
        else:
            example.facts.append(Fact(subject, name, object_))
    return example


class TokenizedText:
    """A list of tokens, joined with spaces."""

    def __init__(self, tokens: Sequence[str]) -> None:
        if isinstance(tokens, str):
            raise TypeError("expected a list of tokens, found a string")
        self.text = " ".join(tokens)
        self._starts = list(accumulate((len(token) + 1 for token in tokens), initial=0))

    def create_entity(self, start: int, end: int, entity_type: Any = None) -> Entity:
        """`start` and `end` are token indices, and `end` is exclusive."""
        start, end = parse_integer(start), parse_integer(end)
        if not 0 <= start < end < len(self._starts):
            raise ValueError(f"the tokens {start}-{end} are not within the text")
        return create_entity_at(self.text, self._starts[start], self._starts[end] - 1, entity_type)

    def create_entity_inclusive(self, first: int, last: int, entity_type: Any = None) -> Entity:
        return self.create_entity(first, parse_integer(last) + 1, entity_type)
