"""The public data sets of the bundled model, as examples. A model labels what they leave out."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from recipes.editing import map_entities, resolve_to_topic
from triplefx import Extractor
from triplefx.datasets.examples import Entity, Example, Fact, Mention
from triplefx.datasets.labelled import read_examples
from triplefx.text.pronouns import PRONOUNS

CEO = "chief executive officer"
SYMMETRIC = frozenset({"merged with", "competitor of", "partner of", "spouse"})
NEW_RELATIONS = SYMMETRIC - {"spouse"} | {
    CEO,
    "acquired by",
    "shareholder of",
    "client of",
    "traded on",
}
CORE_NAMES = {name: name for name in NEW_RELATIONS} | {
    "collaboration": "partner of",
    "subsidiary of": "parent organization",
}
# Our relation (~ reverses it), and the types of the labelled head and tail.
KNOWLEDGENET_NAMES = {
    "ceo": (CEO, "ORG", "PER"),
    "place of residence": ("residence", "PER", "LOC"),
    "spouse": ("spouse", "PER", "PER"),
    "place of birth": ("place of birth", "PER", "LOC"),
    "educated at": ("educated at", "PER", "ORG"),
    "headquarters": ("headquarters location", "ORG", "LOC"),
    "founded by": ("founded by", "ORG", "PER"),
    "political affiliation": ("member of political party", "PER", "ORG"),
    "subsidiary of": ("parent organization", "ORG", "ORG"),
    "date founded": ("inception", "ORG", "TIME"),
}
DESCRIPTION = re.compile(
    r"(?:[Tt]h(?:e|is) )?(?:[Cc]ompany|firm|group|bank|business|airline|brand)"
)
PSEUDO_LABEL_THRESHOLD = 0.6
MAX_SENTENCE_CHARACTERS = 320

Record = dict[str, Any]


def read_records(path: Path) -> list[Record]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def get_split(key: str) -> str:
    """For the data sets that come as one file."""
    return {0: "dev", 1: "test"}.get(zlib.crc32(key.encode()) % 10, "train")


def read_wikipedia(path: Path, is_complete: bool) -> list[Example]:
    return [
        replace(resolve_to_topic(example), complete=is_complete, unknown_relations=NEW_RELATIONS)
        for example in read_examples(path)
    ]


def read_core(data_directory: Path, split: str) -> list[Example]:
    """Each record judges one pair of companies."""
    examples: dict[str, Example] = {}
    for record in read_records(data_directory / "relations/core.jsonl.gz"):
        if get_split(text := record["text"]) == split:
            example = examples.setdefault(text, Example(text, [], unknown_relations=NEW_RELATIONS))
            is_product = record["relation"] in ("product or service of", "brand of", "NA")
            head = _create_entity(text, record["h"]["pos"], None if is_product else "ORG")
            tail = _create_entity(text, record["t"]["pos"], None if is_product else "ORG")
            example.negative_pairs.append((head, tail))
            example.entities += [head, tail]
            if relation := CORE_NAMES.get(record["relation"]):
                example.facts += _create_facts(head, relation, tail)
    return list(examples.values())


def read_knowledgenet(data_directory: Path, split: str) -> list[Example]:
    """It is exhaustive for a relation in each sentence that it judges for that relation."""
    examples: dict[str, Example] = {}
    for record in read_records(data_directory / "relations/knowledgenet.jsonl.gz"):
        text, name = record["text"], record.get("relation")
        is_used = name in KNOWLEDGENET_NAMES or record.get("lacks") == "ceo"
        if (
            is_used
            and get_split(record["document"]) == split
            and len(text) <= MAX_SENTENCE_CHARACTERS
        ):
            example = examples.setdefault(text, Example(text, [], unknown_relations=NEW_RELATIONS))
            if "ceo" in (name, record.get("lacks")):
                example.unknown_relations = NEW_RELATIONS - {CEO}
            if name:
                relation, head_type, tail_type = KNOWLEDGENET_NAMES[name]
                head = _create_entity(text, record["h"]["pos"], head_type)
                tail = _create_entity(text, record["t"]["pos"], tail_type)
                if all(e.text in PRONOUNS or not e.text.islower() for e in (head, tail)):
                    example.facts += _create_facts(head, relation, tail)
                    example.facts += [Fact(tail, "employer", head)] * (relation == CEO)
                    example.entities += [head, tail]
    return list(examples.values())


def label_text(example: Example, extractor: Extractor) -> Example:
    """Add the model's entities where they overlap no labelled one, and its confident triples."""
    document = extractor.annotate(example.text, threshold=PSEUDO_LABEL_THRESHOLD)
    entities = {m: entity for entity in example.all_entities() for m in entity.mentions}
    for span in (span for entity in document.entities for span in entity.mentions):
        mention = span.start, span.end
        if not _overlaps(mention, entities) and span.text not in PRONOUNS:
            entities[mention] = Entity(span.text, (mention,), span.type)
    facts = [
        Fact(subject, triple.relation, object_)
        for triple in document.triples
        if (subject := entities.get((triple.subject.start, triple.subject.end)))
        and (object_ := entities.get((triple.object.start, triple.object.end)))
    ]
    return replace(example, facts=example.facts + facts, entities=list(entities.values()))


def clean_mentions(example: Example) -> Example:
    """CORE's spans can end in punctuation, and some are phrases such as "The company"."""

    def trim(entity: Entity) -> Entity:
        (start, _), text = entity.mentions[0], re.sub(r"(?<=\w)(?: (?:[,.]|''))+$", "", entity.text)
        return replace(entity, text=text, mentions=((start, start + len(text)),))

    example = map_entities(example, trim)
    references = {e.mentions[0] for e in example.all_entities() if DESCRIPTION.fullmatch(e.text)}
    return replace(example, references=example.references | references)


def _overlaps(mention: Mention, others: Iterable[Mention]) -> bool:
    return any(start < mention[1] and mention[0] < end for start, end in others)


def _create_entity(text: str, span: Sequence[int], type_: str | None) -> Entity:
    return Entity(text[span[0] : span[1]], ((span[0], span[1]),), type_)


def _create_facts(head: Entity, relation: str, tail: Entity) -> list[Fact]:
    return [Fact(head, relation, tail)] + [Fact(tail, relation, head)] * (relation in SYMMETRIC)
