"""The findings that `tfx check` reports, and the checks that need only the labels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from triplefx.datasets.examples import Example

MIN_TRIPLES_PER_RELATION = 5
MAX_UNKNOWN_TOKEN_RATIO = 0.2

# The problem, which follows a count, and the remedy for each kind, in the order of the report.
FINDING_MESSAGES = {
    "no-relations": (
        "data set has entities but no relation",
        "Label relations between the entities, and export them too.",
    ),
    "predictions": (
        'records have both labels and "triples", which is ignored as model output',
        'To use "triples" as the labels, remove the other label fields.',
    ),
    "conflict": (
        "texts have copies whose labels disagree",
        "Keep one reviewed copy of each text.",
    ),
    "events": (
        "brat events, equivalences or relations between events are left out",
        "Annotate each as a relation between two entities.",
    ),
    "unlocated": (
        "entities are not in their text as whole words, so their triples cannot be predicted",
        "Spell each entity as its text does, or give its start and end.",
    ),
    "offsets": (
        "entities have offsets that point at other text, and were located by name",
        "Count offsets in code points from 0, with the end exclusive.",
    ),
    "offset-unit": (
        "records have offsets that match word boundaries equally well in two units",
        "If the first reading is wrong, give these records in a format that has each span's text.",
    ),
    "stale-text": (
        "Label Studio regions differ from their stored text, and were read by their offsets",
        "None, if the regions were resized. Otherwise label them again.",
    ),
    "spelling": (
        "entities differ from their text in case, accents or spacing, and use the text's spelling",
        "None, if the matches are correct. Otherwise spell them as the text does.",
    ),
    "boundaries": (
        "entities start or end inside a word or token, and are extended to its boundaries",
        "Label whole words, or choose an --encoder that tokenizes this language better.",
    ),
    "unknown": (
        f"texts are over {MAX_UNKNOWN_TOKEN_RATIO:.0%} unknown tokens to this encoder",
        "Choose an --encoder for their language, such as google-bert/bert-base-multilingual-cased.",
    ),
    "unreachable": (
        "triples cannot be predicted, because their entities never share a window",
        "If they cross sentences, train with --unit passage. Otherwise label closer mentions.",
    ),
    "rare": (
        f"relations have fewer than {MIN_TRIPLES_PER_RELATION} triples",
        "Label more of them, or merge them with others.",
    ),
    "lookalike": (
        "relations or entity types differ from another only in case or punctuation",
        "They are separate classes. If they are meant as one, spell it one way.",
    ),
    "no-negatives": (
        "data set has no text without a triple, so the model will predict false triples",
        'Add some such texts, with "triples": [].',
    ),
    "overlap": (
        "dev texts are also in the training data, which inflates dev F1",
        "Remove them from one of the two.",
    ),
    "dev-only": (
        "relations occur only in dev, and cannot be predicted",
        "Spell relations identically in both, or label some for training.",
    ),
}


class Case(NamedTuple):
    """One occurrence of a finding."""

    kind: str
    origin: str
    detail: str


@dataclass
class Finding:
    kind: str
    problem: str
    remedy: str
    cases: list[tuple[str, str]]  # origin and detail


def group_cases(cases: Iterable[Case]) -> list[Finding]:
    cases_by_kind = defaultdict(list)
    for kind, origin, detail in cases:
        cases_by_kind[kind].append((origin, detail))
    kinds = sorted(cases_by_kind, key=list(FINDING_MESSAGES).index)
    return [Finding(kind, *FINDING_MESSAGES[kind], cases_by_kind[kind]) for kind in kinds]


def find_label_cases(examples: Sequence[Example]) -> Iterator[Case]:
    """Yield the cases in which the labels that were read may not be the labels that were meant."""
    if not any(example.facts for example in examples):
        labelled = [example for example in examples if example.entities]
        if labelled:
            yield Case("no-relations", labelled[0].origin, repr(labelled[0].entities[0].text))
    for example in examples:
        yield from (Case(kind, example.origin, detail) for kind, detail in example.warnings)
        for entity in example.all_entities():
            if not entity.mentions:
                yield Case("unlocated", example.origin, repr(entity.text))
            elif entity.had_wrong_offsets:
                yield Case("offsets", example.origin, repr(entity.text))
            elif entity.labelled_as:
                yield Case("spelling", example.origin, f"{entity.labelled_as!r} as {entity.text!r}")


def find_relation_cases(examples: Sequence[Example], counts: Counter[str]) -> Iterator[Case]:
    """`counts` is the number of distinct triples of each relation."""
    origins = _get_relation_origins(examples)
    for relation, origin in sorted(origins.items()):
        if counts[relation] < MIN_TRIPLES_PER_RELATION:
            yield Case("rare", origin, f"{relation!r}, {counts[relation]}")
    for relation, most_common in find_lookalikes(name for name, _ in counts.most_common()):
        yield Case("lookalike", origins[relation], f"{relation!r} and {most_common!r}")


def find_entity_type_cases(examples: Sequence[Example]) -> Iterator[Case]:
    origins: dict[str, str] = {}
    for example in examples:
        for entity in example.all_entities():
            if entity.type:
                origins.setdefault(entity.type, example.origin)
    for entity_type, other in find_lookalikes(origins):
        yield Case("lookalike", origins[entity_type], f"{entity_type!r} and {other!r}")


def find_lookalikes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each name that differs from an earlier one only in case or punctuation, with it."""
    spellings: dict[str, str] = {}
    for name in names:
        normalized = re.sub(r"[\s_.]", "", unicodedata.normalize("NFKC", name).casefold())
        if (first := spellings.setdefault(normalized, name)) != name:
            yield name, first


def find_dev_cases(examples: Sequence[Example], dev: Sequence[Example]) -> Iterator[Case]:
    origins = {example.text: example.origin for example in examples}
    for example in dev:
        if example.text in origins:
            yield Case("overlap", example.origin, f"same as {origins[example.text]}")
    training_relations = _get_relation_origins(examples)
    for relation, origin in sorted(_get_relation_origins(dev).items()):
        if relation not in training_relations:
            yield Case("dev-only", origin, repr(relation))


def _get_relation_origins(examples: Sequence[Example]) -> dict[str, str]:
    """Return the origin of each relation's first occurrence."""
    return {fact.relation: e.origin for e in reversed(examples) for fact in e.facts}
