"""Distillation: a teacher labels more text, and the student trains on that too.

The labels are spans of text, so the two models need share neither tokenizer nor kind.
"""

import logging
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from triplefx.datasets.examples import Entity, Example, Fact, locate_entities
from triplefx.errors import TfxError
from triplefx.extractor import Extractor
from triplefx.records import Span

logger = logging.getLogger(__name__)

# The number of texts to pseudo-label. Variants of the labelled texts fill any shortfall.
TEXTS_PER_EXAMPLE, MAX_VARIANTS = 3, 50_000


def generate_variants(examples: Sequence[Example], count: int, seed: int) -> Iterator[str]:
    """Labelled texts with one entity swapped for another of the same relation and role."""
    generator, names = random.Random(seed), defaultdict(list)
    slots = []
    for example in examples:
        for fact in example.facts:
            for role, entity in enumerate((fact.subject, fact.object)):
                if entity.mentions:
                    names[fact.relation, role].append(entity.text)
                    slots.append((example.text, entity, names[fact.relation, role]))
    for text, entity, replacements in generator.choices(slots, k=count) if slots else ():
        name, limit = generator.choice(replacements), len(text)
        for start, end in sorted(entity.mentions, reverse=True):
            if end <= limit:
                text, limit = text[:start] + name + text[end:], start
        yield text


def generate_pseudo_labels(
    teacher: Extractor,
    examples: Sequence[Example],
    dev: Sequence[Example],
    unlabelled: Sequence[str],
    seed: int,
) -> list[Example]:
    """Model-labelled examples. None has a text that is already labelled, or that is in `dev`."""
    relations = {fact.relation for example in examples for fact in example.facts}
    if unknown := sorted(relations - set(teacher.relations)):
        logger.info("note: the teacher lacks %d relations, such as %r", len(unknown), unknown[0])
    if len(unknown) > len(relations) / 2:
        raise TfxError(
            "the teacher would teach that most relations never occur. Train it on this data first."
        )
    count = min(MAX_VARIANTS, TEXTS_PER_EXAMPLE * len(examples)) - len(unlabelled)
    known = {example.text for example in (*examples, *dev)}
    candidates = dict.fromkeys([*unlabelled, *generate_variants(examples, max(0, count), seed)])
    texts = [text for text in candidates if text not in known]
    logger.info("the teacher is labelling %s texts", f"{len(texts):,}")

    def create_entity(span: Span) -> Entity:
        return Entity(span.text, type=span.type)

    return [
        locate_entities(
            Example(
                text,
                [
                    Fact(create_entity(t.subject), t.relation, create_entity(t.object))
                    for t in triples
                    if t.relation in relations
                ],
            )
        )
        for text, triples in zip(texts, teacher.stream(texts), strict=True)
    ]
