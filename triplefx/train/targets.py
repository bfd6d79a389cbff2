"""From labelled examples to what the network should output for each window."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from triplefx.datasets.examples import Entity, Example, Mention, find_closest_pair
from triplefx.evaluation.scoring import get_triple_key
from triplefx.spec import Unit
from triplefx.text.layout import normalize_layout
from triplefx.text.pronouns import PRONOUNS
from triplefx.text.tokens import ENDS_WORD, STARTS_WORD, TextTokenizer, Tokens
from triplefx.text.windows import CUT_AFTER, CUT_BEFORE, FIRST, STOP, TEXT, plan_windows

Cell = tuple[int, int]  # a span's first and last column in its window
TOKENIZER_BATCH_SIZE = 4096
UNRESOLVED = -1  # the entity of a reference whose antecedent has no label


@dataclass
class DocumentTarget:
    """The labels of a whole text. Entities are numbered within it."""

    text_index: int = 0
    facts: set[tuple[int, str, int]] = field(default_factory=set)
    clustered: set[int] = field(default_factory=set)  # entities whose mentions are all labelled
    all_triples_known: bool = True
    unknown_relations: frozenset[str] = frozenset()
    judged_pairs: set[tuple[int, int]] = field(default_factory=set)  # no relation is unknown here


@dataclass
class Target:
    spans: dict[Cell, str | None] = field(default_factory=dict)  # with their types
    triples: set[tuple[Cell, str, Cell]] = field(default_factory=set)
    # The same facts at other mentions: masked from the loss.
    ignored_triples: set[tuple[Cell, str, Cell]] = field(default_factory=set)
    facts: list[tuple[str, str, str]] = field(default_factory=list)  # the triples, as text
    all_triples_known: bool = True
    all_spans_known: bool = True
    entities: dict[Cell, int] = field(default_factory=dict)  # of each span
    references: set[Cell] = field(default_factory=set)
    document: DocumentTarget = field(default_factory=DocumentTarget)


@dataclass
class Corpus:
    examples: Sequence[Example]
    tokens: Tokens
    windows: np.ndarray
    targets: list[Target]  # one for each window


def find_token_span(tokens: Tokens, text: int, mention: Mention) -> Cell | None:
    """The first and last token of the fewest whole words that cover a mention."""
    low, high = tokens.bounds[text : text + 2].tolist()
    first = low + int(tokens.offsets[low:high, 1].searchsorted(mention[0], "right"))
    last = low + int(tokens.offsets[low:high, 0].searchsorted(mention[1])) - 1
    if first > last:
        return None
    while first >= low and not tokens.features[first] & STARTS_WORD:
        first -= 1
    while last < high and not tokens.features[last] & ENDS_WORD:
        last += 1
    return (first, last) if first >= low and last < high else None


def build_corpus(examples: Sequence[Example], tokens: Tokens, unit: Unit, window: int) -> Corpus:
    windows = plan_windows([normalize_layout(e.text) for e in examples], tokens, unit, window)
    targets = []
    text_index = -1
    for row in windows.tolist():
        example = examples[row[TEXT]]
        if row[TEXT] != text_index:
            text_index = row[TEXT]
            entity_spans = {
                entity: [
                    span
                    for m in entity.mentions
                    if (span := find_token_span(tokens, text_index, m))
                ]
                for entity in example.all_entities()
            }
            document, mentions = _build_document_target(example, tokens, text_index)
        target = _build_target(example, entity_spans, row)
        target.document, shift = document, row[FIRST] - 1
        for cell in target.spans:
            target.entities[cell], is_reference = mentions[cell[0] + shift, cell[1] + shift]
            if is_reference:
                target.references.add(cell)
        targets.append(target)
    return Corpus(examples, tokens, windows, targets)


def _build_document_target(
    example: Example, tokens: Tokens, text_index: int
) -> tuple[DocumentTarget, dict[Cell, tuple[int, bool]]]:
    """Also returns each mention's entity and whether it is a reference, by its token span."""
    numbers: dict[int | str, int] = {}

    def get_number(entity: Entity) -> int:
        key = entity.text if entity.cluster_id is None else entity.cluster_id
        return numbers.setdefault(key, len(numbers))

    document = DocumentTarget(text_index, set(), set(), example.complete, example.unknown_relations)
    mentions = {}
    for entity in example.all_entities():
        if entity.cluster_id is not None:
            document.clustered.add(get_number(entity))
        for mention in entity.mentions:
            if span := find_token_span(tokens, text_index, mention):
                text = example.text[slice(*mention)]
                is_reference = mention in example.references or text in PRONOUNS
                is_unresolved = is_reference and entity.cluster_id is None
                mentions[span] = UNRESOLVED if is_unresolved else get_number(entity), is_reference
    document.facts = {
        (get_number(f.subject), f.relation, get_number(f.object)) for f in example.facts
    }
    judged = [(s, o) for s, relation, o in document.facts if relation in example.unknown_relations]
    if example.unknown_relations:
        judged += [(get_number(s), get_number(o)) for s, o in example.negative_pairs]
    document.judged_pairs = {*judged, *((o, s) for s, o in judged)}
    return document, mentions


def _build_target(
    example: Example, entity_spans: dict[Entity, list[Cell]], window: list[int]
) -> Target:
    low, high = window[FIRST] + window[CUT_BEFORE], window[STOP] - window[CUT_AFTER]
    shift = 1 - window[FIRST]
    target = Target(
        all_triples_known=example.complete,
        all_spans_known=example.complete or bool(example.entities),
    )
    entity_cells: dict[Entity, list[Cell]] = {}
    for entity, spans in entity_spans.items():
        if cells := [(a + shift, b + shift) for a, b in spans if low <= a and b < high]:
            entity_cells[entity] = cells
            target.spans.update({cell: entity.type or target.spans.get(cell) for cell in cells})
    for fact in example.facts:
        if (subjects := entity_cells.get(fact.subject)) and (
            objects := entity_cells.get(fact.object)
        ):
            subject, object_ = find_closest_pair(subjects, objects)
            target.triples.add((subject, fact.relation, object_))
            target.facts.append(get_triple_key(fact))
            target.ignored_triples.update((s, fact.relation, o) for s in subjects for o in objects)
    target.ignored_triples -= target.triples
    return target


def tokenize_examples(tokenizer: TextTokenizer, examples: Sequence[Example]) -> Tokens:
    """Tokenize in slices: the tokenizer's own objects take many times the memory of our arrays."""
    parts = [
        tokenizer(
            [normalize_layout(e.text) for e in examples[start : start + TOKENIZER_BATCH_SIZE]]
        )
        for start in range(0, len(examples), TOKENIZER_BATCH_SIZE)
    ]
    counts = np.concatenate([[0], *(np.diff(part.bounds) for part in parts)])
    return Tokens(
        np.concatenate([part.ids for part in parts]),
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.offsets for part in parts]),
        counts.cumsum(),
        np.concatenate([part.code_points for part in parts]),
        np.concatenate([[0], *(np.diff(part.origins) for part in parts)]).cumsum(),
    )
