"""Editing a labelled example's text, with its mentions kept in place."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from triplefx.datasets.examples import Entity, Example, Fact, Mention
from triplefx.text.sentences import find_sentence_starts

MASCULINE, FEMININE = ("he", "his", "him"), ("she", "her")
DESCRIBED_NOUNS = {
    "ORG": "company|firm|bank|airline|band|group|club|team|party|school|university|organization"
    "|organisation|station|college|agency|business|carrier|retailer",
    "LOC": "town|village|city|river|island|district|park|building|church|municipality|lake",
    "MISC": "film|album|song|series|game|novel|book|show|single|episode|ship|species",
}
NOUN_TYPES = {noun: type_ for type_, nouns in DESCRIBED_NOUNS.items() for noun in nouns.split("|")}
REFERENCE = re.compile(
    rf"\b(?:[Hh](?:e|is|im|er)|[Ss]he|[Ii]ts?|[Tt]he (?:{'|'.join(NOUN_TYPES)})(?! (?:of|[A-Z\"])))"
    r"\b(?!-| -)"
)


def map_entities(example: Example, convert: Callable[[Entity], Entity]) -> Example:
    """An entity that is left with no mention is removed, with its facts."""
    new = {entity: convert(entity) for entity in example.get_referenced_entities()}
    kept = {entity for entity, converted in new.items() if converted.mentions}
    return replace(
        example,
        facts=[
            Fact(new[fact.subject], fact.relation, new[fact.object])
            for fact in example.facts
            if {fact.subject, fact.object} <= kept
        ],
        entities=[new[entity] for entity in example.entities if entity in kept],
        negative_pairs=[(new[s], new[o]) for s, o in example.negative_pairs if {s, o} <= kept],
    )


def splice_text(example: Example, start: int, end: int, replacement: str) -> Example:
    """Replace `text[start:end]`, and remove the mentions that it touches."""
    shift = len(replacement) - (end - start)

    def move(mentions: Iterator[Mention]) -> tuple[Mention, ...]:
        return tuple(
            (a, b) if b <= start else (a + shift, b + shift)
            for a, b in mentions
            if b <= start or a >= end
        )

    moved = map_entities(example, lambda e: replace(e, mentions=move(iter(e.mentions))))
    text = example.text[:start] + replacement + example.text[end:]
    return replace(moved, text=text, references=frozenset(move(iter(example.references))))


def split_sentences(example: Example) -> list[Example]:
    cuts = sorted({0, *find_sentence_starts(example.text), len(example.text)})
    return [
        splice_text(splice_text(example, end, len(example.text), ""), 0, start, "")
        for start, end in zip(cuts, cuts[1:], strict=False)
    ]


def join_examples(examples: Sequence[Example]) -> Example:
    """One text of unrelated parts. Only entities with the same first mention are merged."""
    joined, numbers = Example("", []), dict[str, int]()
    for example in examples:
        prefix = f"{joined.text} " if joined.text else ""
        part = splice_text(example, 0, 0, prefix)
        clusters: dict[Entity, Entity] = {}
        for entity in part.get_referenced_entities():
            number = numbers.setdefault(part.text[slice(*entity.mentions[0])].lower(), len(numbers))
            clusters[entity] = replace(
                entity, cluster_id=None if entity.cluster_id is None else number
            )
        part = map_entities(part, clusters.__getitem__)
        joined = Example(
            part.text,
            joined.facts + part.facts,
            joined.entities + part.entities,
            joined.complete and part.complete,
            negative_pairs=joined.negative_pairs + part.negative_pairs,
            unknown_relations=joined.unknown_relations | part.unknown_relations,
            references=joined.references | part.references,
        )
    return joined


def change_case(example: Example, generator: random.Random, share: float) -> Example:
    """Put `share` of the examples in one letter case: three in four of those in lower case."""
    if generator.random() >= share:
        return example
    convert = str.lower if generator.random() < 0.75 else str.upper
    text = "".join(c if len(convert(c)) != 1 else convert(c) for c in example.text)
    return replace(example, text=text)


def find_references(example: Example) -> list[Mention]:
    """Pronouns and phrases such as "the company", outside the labelled mentions."""
    mentions = [mention for entity in example.all_entities() for mention in entity.mentions]
    return [
        match.span()
        for match in REFERENCE.finditer(example.text)
        if not any(a < match.end() and match.start() < b for a, b in mentions)
    ]


def add_references(example: Example, clusters: dict[Mention, int] | None = None) -> Example:
    """Add each reference to the entity with its id in `clusters`, or else as unresolved."""
    references, clusters = find_references(example), clusters or {}

    def extend(entity: Entity) -> Entity:
        added = [m for m in references if m in clusters and clusters[m] == entity.cluster_id]
        return replace(entity, mentions=tuple(sorted({*entity.mentions, *added})))

    example = map_entities(example, extend)
    known = {entity.cluster_id for entity in example.entities} - {None}
    others = [
        Entity(example.text[slice(*m)], (m,), cluster_id=clusters.get(m))
        for m in references
        if clusters.get(m) not in known
    ]
    return replace(
        example,
        entities=[*example.entities, *others],
        references=example.references | frozenset(references),
    )


def get_topic(example: Example) -> Entity:
    return min(example.entities, key=lambda entity: entity.mentions[0])


def guess_pronouns(example: Example) -> tuple[str, ...]:
    """The personal pronouns that a text uses most, if any."""
    counts = Counter(example.text.lower().split())
    forms = max(MASCULINE, FEMININE, key=lambda forms: sum(counts[form] for form in forms))
    return forms if any(counts[form] for form in forms) else ()


def resolve_to_topic(example: Example) -> Example:
    """In the lead of a Wikipedia article, most references that agree with its topic mean that."""
    topic, pronouns, clusters = get_topic(example), guess_pronouns(example), {}
    for start, end in find_references(example):
        text = example.text[start:end]
        if topic.type == "PER":
            is_topic = text.lower() in pronouns
        else:
            noun_type = NOUN_TYPES.get(text.split()[-1])
            is_topic = topic.type in DESCRIBED_NOUNS and (
                text in ("It", "Its", "its") or noun_type == topic.type
            )
        if is_topic and topic.cluster_id is not None and topic.mentions[0][0] < 12:
            clusters[start, end] = topic.cluster_id
    return add_references(example, clusters)
