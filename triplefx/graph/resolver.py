"""Entity resolution: decides which node each span belongs to.

`resolve_acronyms` and `resolve_countries` use a span's context, while the results are read.
`create_key_function` merges names across records, once every record has been read.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from triplefx.graph.acronyms import (
    find_cooccurring_definitions,
    find_parenthesized_definitions,
    parse_acronym,
)
from triplefx.graph.aliases import read_aliases
from triplefx.graph.names import compute_name_key, find_country, normalize_name

LOCATION_TYPES = frozenset({"LOC", "GPE", "LOCATION", "COUNTRY"})
PERSON_TYPES = frozenset({"PER", "PERSON"})
# In these relations "French" is a language or a people, whatever type the span has.
NON_COUNTRY_RELATION = re.compile("language|ethnic", re.IGNORECASE)
# The share of an acronym's definitions that must agree before it applies to other records.
MIN_DEFINITION_AGREEMENT = 0.9


class Definition(NamedTuple):
    acronym: str
    expansion_key: str
    is_entity: bool  # whether a triple of the defining record has the acronym or its expansion


class EntityResolver:
    """With `normalize=False`, only equal names and the rows of `aliases` are merged."""

    def __init__(self, normalize: bool = True, aliases: Path | None = None) -> None:
        self.normalize = normalize
        self._compute_key: Callable[[str], str] = compute_name_key if normalize else str
        self._user_aliases = read_aliases(aliases, self._compute_key) if aliases else {}
        # The name of each node that the user names, by its key.
        self.user_names = {self._compute_key(name): name for name in self._user_aliases.values()}

    def resolve_acronyms(self, text: str, triples: list[dict[str, Any]]) -> list[Definition]:
        """Return the acronyms that a record defines, and set `name` on the spans that use them."""
        if not self.normalize:
            return []
        spans = [triple["subject"] for triple in triples] + [triple["object"] for triple in triples]
        acronym_spans = [
            (acronym, span)
            for span in spans
            if span["text"][-2:].isupper() and (acronym := parse_acronym(span["text"]))
        ]
        if not acronym_spans and "(" not in text:
            return []
        expansions = dict(find_parenthesized_definitions(text))
        undefined = {
            acronym
            for acronym, span in acronym_spans
            if acronym not in expansions
            and not (span.get("type") in LOCATION_TYPES and find_country(acronym))
        }
        if undefined:
            expansions |= _find_unambiguous_expansions(undefined, spans)
        for acronym, span in acronym_spans:
            is_unresolved = parse_acronym(get_span_name(span)) == acronym
            if acronym in expansions and is_unresolved and not self._is_user_alias(acronym):
                span["name"] = expansions[acronym]
        span_keys = {compute_name_key(get_span_name(span)) for span in spans} if expansions else ()
        keys = {acronym: compute_name_key(name) for acronym, name in expansions.items()}
        return [Definition(acronym, key, key in span_keys) for acronym, key in keys.items()]

    def resolve_countries(
        self, names: list[str], types: list[str | None], relations: list[str]
    ) -> list[str]:
        """Replace each location's demonym or alternative name with its country's name."""
        if not self.normalize or LOCATION_TYPES.isdisjoint(types):
            return names
        return [
            country
            if entity_type in LOCATION_TYPES
            and (country := find_country(name))
            and not (self._user_aliases and self._is_user_alias(name))
            and not _is_non_country_relation(relation)
            else name
            for name, entity_type, relation in zip(names, types, relations, strict=True)
        ]

    def create_key_function(self, definitions: Counter[Definition]) -> Callable[[str], str]:
        """Return a function from a name to the key of its node."""
        compute_key = self._compute_key
        user_keys = {key: compute_key(name) for key, name in self._user_aliases.items()}
        expansion_keys = {}
        for acronym, key in _select_agreed_expansions(definitions).items():
            if key not in user_keys and (country := find_country(key)):
                key = compute_key(country)
            expansion_keys[compute_key(acronym)] = user_keys.get(key, key)

        def compute_node_key(name: str) -> str:
            key = compute_key(name)
            if key in user_keys:
                return user_keys[key]
            # "MARS" may be an acronym, but "Mars" is not.
            return expansion_keys[key] if key in expansion_keys and _is_acronym(name) else key

        return compute_node_key

    def _is_user_alias(self, name: str) -> bool:
        return self._compute_key(name) in self._user_aliases


def get_span_name(span: dict[str, Any]) -> str:
    name: str = span.get("name") or span["text"]
    return name


@lru_cache(maxsize=1 << 12)
def _is_non_country_relation(relation: str) -> bool:
    return bool(NON_COUNTRY_RELATION.search(relation))


def _find_unambiguous_expansions(acronyms: set[str], spans: list[dict[str, Any]]) -> dict[str, str]:
    """Map each acronym to the only name in `spans` with those initials, people excepted."""
    names = dict.fromkeys(get_span_name(s) for s in spans if s.get("type") not in PERSON_TYPES)
    expansions: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for acronym, expansion in find_cooccurring_definitions(acronyms, names):
        expansions[acronym].setdefault(compute_name_key(expansion), expansion)
    return {
        acronym: next(iter(candidates.values()))
        for acronym, candidates in expansions.items()
        if len(candidates) == 1
    }


def _select_agreed_expansions(definitions: Counter[Definition]) -> dict[str, str]:
    """Map each acronym whose definitions agree on one entity to the key of that entity."""
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (acronym, key, _), count in definitions.items():
        votes[acronym][key] += count
    return {
        acronym: key
        for acronym, key, is_entity in definitions
        if is_entity and votes[acronym][key] >= MIN_DEFINITION_AGREEMENT * votes[acronym].total()
    }


def _is_acronym(name: str) -> bool:
    return parse_acronym(normalize_name(name)) is not None
