"""The record type that every labelled format is parsed into."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from triplefx.datasets.mentions import Mention as Mention
from triplefx.datasets.mentions import find_mentions, select_outermost_mentions


@dataclass(frozen=True)
class Entity:
    """A labelled entity. `mentions` is empty if it has not been located in the text."""

    text: str
    mentions: tuple[Mention, ...] = ()
    type: str | None = None
    had_wrong_offsets: bool = False
    labelled_as: str | None = None  # the label's spelling, where it differs from the text's
    cluster_id: int | None = None  # set where `mentions` is a labelled coreference cluster
    name: str | None = None  # the `name` of a span in saved predictions


@dataclass(frozen=True)
class Fact:
    subject: Entity
    relation: str
    object: Entity


class LabelWarning(NamedTuple):
    """A label that the parser omitted or had to interpret. `tfx check` reports it by `kind`."""

    kind: str
    detail: str


@dataclass
class Example:
    text: str
    facts: list[Fact]
    entities: list[Entity] = field(default_factory=list)  # where the format lists them all
    complete: bool = True  # False: a pair without a label is unjudged, not negative
    origin: str = ""  # file and line, for messages
    # (subject, object) pairs that are explicitly labelled as having no relation.
    negative_pairs: list[tuple[Entity, Entity]] = field(default_factory=list)
    warnings: list[LabelWarning] = field(default_factory=list)
    # Relations that are judged only for `negative_pairs`, and for pairs that have one of them.
    unknown_relations: frozenset[str] = frozenset()
    # Mentions that stand for a name, such as "the company". Pronouns need not be listed.
    references: frozenset[Mention] = frozenset()

    def all_entities(self) -> list[Entity]:
        arguments = (entity for fact in self.facts for entity in (fact.subject, fact.object))
        return list(dict.fromkeys([*arguments, *self.entities]))

    def get_referenced_entities(self) -> list[Entity]:
        """Return `all_entities`, and those of the negative pairs."""
        return [*self.all_entities(), *(entity for pair in self.negative_pairs for entity in pair)]


def locate_entities(example: Example) -> Example:
    """Return `example` with mentions for the entities that have no offsets."""
    entities = example.get_referenced_entities()
    names = {entity.text for entity in entities if not entity.mentions}
    if not names:
        return example
    mentions_by_name = find_mentions(example.text, names)
    outermost = select_outermost_mentions(m for ms in mentions_by_name.values() for m in ms)

    def locate_entity(entity: Entity) -> Entity:
        if entity.mentions or not (mentions := mentions_by_name[entity.text]):
            return entity
        # Prefer a standalone "Porto" to the one nested in "Porto Council".
        mentions = [mention for mention in mentions if mention in outermost] or mentions
        # A model can only return the text's own spelling, so that spelling is the gold label.
        spelling = example.text[slice(*mentions[0])]
        labelled_as = None if spelling == entity.text else entity.text
        return replace(entity, text=spelling, mentions=tuple(mentions), labelled_as=labelled_as)

    located = {entity: locate_entity(entity) for entity in entities}
    return replace(
        example,
        facts=[Fact(located[f.subject], f.relation, located[f.object]) for f in example.facts],
        entities=[located[entity] for entity in example.entities],
        negative_pairs=[(located[s], located[o]) for s, o in example.negative_pairs],
    )


def find_closest_pair(
    subjects: Iterable[Mention], objects: Iterable[Mention]
) -> tuple[Mention, Mention]:
    """Return the subject and object mentions with the smallest gap, distinct if possible."""
    objects = sorted(objects)
    candidates = (
        (subject, object_)
        for subject in subjects
        for index in [bisect_left(objects, subject)]
        for object_ in objects[max(0, index - 1) : index + 2]
    )
    return min(candidates, key=lambda p: (p[0] == p[1], max(p[0][0] - p[1][1], p[1][0] - p[0][1])))
