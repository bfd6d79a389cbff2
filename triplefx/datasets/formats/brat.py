"""brat's standoff format: a `.txt` file, and its annotations in an `.ann` file."""

import re

from triplefx.datasets.examples import Entity, Example, LabelWarning
from triplefx.datasets.formats.common import Record, create_entity_at, create_example, get_text
from triplefx.datasets.formats.offsets import OffsetConverter

TEXT_BOUND = re.compile(r"(\S+) +(\d+ +\d+(?:; ?\d+ +\d+)*)(?:[\t ](.*))?")
RELATION = re.compile(r"(\S+) +([^\s:]+):(\S+) +([^\s:]+):(\S+)(?:\s.*)?")
# (subject role, object role). Other roles keep the order of their first use in the file.
ROLE_ORDERS = {
    ("arg0", "arg1"), ("arg1", "arg2"), ("subject", "object"), ("subj", "obj"),
    ("head", "tail"), ("source", "target"), ("from", "to"),
}  # fmt: skip


def parse_brat(record: Record) -> Example:
    """Events, their triggers and equivalences are omitted, with a warning."""
    converter = OffsetConverter(get_text(record))
    entities: dict[str, Entity] = {}
    relations: list[tuple[str, str, str]] = []
    role_orders, trigger_ids, warnings = set(ROLE_ORDERS), set(), []
    for number, line in enumerate(re.split(r"\r\n?|\n", record["ann"]), 1):
        identifier, body = (line.strip().split(maxsplit=1) + ["", ""])[:2]
        if identifier.startswith("T"):
            entities[identifier] = _parse_entity(converter, _match_line(TEXT_BOUND, body, number))
        elif identifier.startswith("R"):
            match = _match_line(RELATION, body, number)
            relation, first_role, first_id, second_role, second_id = match.groups()
            roles = first_role.casefold(), second_role.casefold()
            if roles[0] != roles[1] and roles[::-1] in role_orders:
                first_id, second_id = second_id, first_id
            else:
                role_orders.add(roles)
            if first_id.startswith("E") or second_id.startswith("E"):
                warnings.append(LabelWarning("events", f"{identifier} {body}"))
            else:
                relations.append((first_id, relation, second_id))
        elif identifier.startswith(("E", "*")):
            warnings.append(LabelWarning("events", f"{identifier} {body}"))
            trigger_ids.add(body.partition(" ")[0].partition(":")[2])
    triples = ((entities[s], relation, entities[o]) for s, relation, o in relations)
    non_triggers = (entity for key, entity in entities.items() if key not in trigger_ids)
    example = create_example(converter.text, triples, non_triggers)
    example.warnings += warnings
    return example


def _match_line(pattern: re.Pattern[str], body: str, line_number: int) -> re.Match[str]:
    if not (match := pattern.fullmatch(body)):
        raise ValueError(f"line {line_number} is not a valid annotation: {body!r:.60}")
    return match


def _parse_entity(converter: OffsetConverter, match: re.Match[str]) -> Entity:
    """A discontinuous entity covers everything from its first fragment to its last."""
    entity_type, offsets, label_text = match.groups()
    fragments = [(int(a), int(b)) for a, b in map(str.split, offsets.split(";"))]
    if label_text and (mentions := converter.match_spans(fragments, label_text)):
        fragments, label_text = mentions, None
    start, end = min(start for start, _ in fragments), max(end for _, end in fragments)
    return create_entity_at(converter.text, start, end, entity_type, label_text)
