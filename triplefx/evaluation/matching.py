"""Resolving predicted spans to the labelled entities of one example."""

from collections import defaultdict
from collections.abc import Callable
from itertools import product

from triplefx.datasets.examples import Entity, Example, Fact
from triplefx.datasets.mentions import normalize_text
from triplefx.evaluation.scoring import Key
from triplefx.records import Span, Triple

# The part of an entity's text that each `match` mode compares.
NORMALIZERS: dict[str, Callable[[str], str]] = {
    "exact": normalize_text,
    "last-word": lambda text: normalize_text("".join(text.split()[-1:])),
}


class EntityMatcher:
    """Gives gold and predicted triples keys in which each entity has one identifier.

    The identifier is the entity's normalized text or, for a coreference cluster, its longest
    mention, numbered if another entity has the same one.
    """

    def __init__(self, example: Example, match: str = "exact") -> None:
        self._normalize = NORMALIZERS[match]
        self._cluster_identifiers: dict[int, str] = {}
        self._identifiers_by_alias: dict[str, set[str]] = defaultdict(set)
        for entity in example.get_referenced_entities():
            self._add_entity(entity, example.text)
        self.gold_keys = {
            (self._get_identifier(f.subject), f.relation, self._get_identifier(f.object))
            for f in example.facts
        }
        self._is_complete = example.complete
        self._judged_pairs = {(subject, object_) for subject, _, object_ in self.gold_keys} | {
            (self._get_identifier(s), self._get_identifier(o)) for s, o in example.negative_pairs
        }

    def resolve_triple(self, triple: Triple | Fact) -> Key:
        """Return the key of a predicted triple: a gold key, if its spans can denote one."""
        subjects, objects = self._resolve_span(triple.subject), self._resolve_span(triple.object)
        candidates = set(product(subjects, [triple.relation], objects))
        return min(candidates & self.gold_keys or candidates)

    def is_judged(self, key: Key) -> bool:
        """Whether the labels determine if the triple is true."""
        return self._is_complete or (key[0], key[2]) in self._judged_pairs

    def _add_entity(self, entity: Entity, text: str) -> None:
        if entity.cluster_id is None:
            aliases = [entity.text]
        elif entity.cluster_id in self._cluster_identifiers:
            return
        else:
            aliases = [text[start:end] for start, end in entity.mentions]
            identifier = max(aliases, key=len)
            if identifier in self._identifiers_by_alias.get(self._normalize(identifier), ()):
                identifier = f"{identifier} #{entity.cluster_id}"
            self._cluster_identifiers[entity.cluster_id] = identifier
        for alias in aliases:
            self._identifiers_by_alias[self._normalize(alias)].add(self._get_identifier(entity))

    def _get_identifier(self, entity: Entity) -> str:
        if entity.cluster_id is None:
            return self._normalize(entity.text)
        return self._cluster_identifiers[entity.cluster_id]

    def _resolve_span(self, span: Span | Entity) -> set[str]:
        """Look up the span's `text`, and its `name` only if no entity has that text."""
        name = self._normalize(getattr(span, "name", None) or span.text)
        lookup = self._identifiers_by_alias.get
        return lookup(self._normalize(span.text)) or lookup(name) or {name}
