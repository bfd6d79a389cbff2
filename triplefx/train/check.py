"""Validating labelled data against the tokenizer and windows that training will use."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from triplefx.datasets.examples import Example
from triplefx.datasets.findings import (
    MAX_UNKNOWN_TOKEN_RATIO,
    Case,
    Finding,
    find_dev_cases,
    find_entity_type_cases,
    find_label_cases,
    find_relation_cases,
    group_cases,
)
from triplefx.evaluation.evaluate import evaluate
from triplefx.evaluation.scoring import Score, get_fact_keys, get_triple_key
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import TEXT
from triplefx.train.oracle import decode_gold
from triplefx.train.prepare import Prepared
from triplefx.train.targets import Corpus, find_token_span

UNKNOWN_TOKENS = ("[UNK]", "<unk>")
# Up to this ratio of windows may have no triple only because a sentence was split wrongly.
MIN_NEGATIVE_WINDOW_RATIO = 0.1


@dataclass
class Report:
    records: int
    triples: int
    relations: int
    entity_types: int
    unit: str
    window: int
    ceiling: Score  # of a model that fits its targets perfectly
    findings: list[Finding]


def check_dataset(
    prepared: Prepared, tokenizer: TextTokenizer, dev: Sequence[Example] = ()
) -> Report:
    corpus, spec = prepared.corpus, prepared.spec
    examples = corpus.examples
    evaluation = evaluate(examples, decode_gold(corpus, tokenizer, spec))
    relation_counts = Counter(key[1] for keys in evaluation.gold for key in sorted(keys))
    cases = [
        *find_label_cases(examples),
        *find_label_cases(dev),
        *find_relation_cases(examples, relation_counts),
        *find_entity_type_cases(examples),
        *find_dev_cases(examples, dev),
        *_find_duplicate_cases(examples),
        *_find_token_boundary_cases(corpus),
        *_find_unknown_token_cases(corpus, tokenizer),
        *_find_window_cases(corpus, spec.kind == "document"),
    ]
    return Report(
        records=len(examples),
        triples=evaluation.score.gold,
        relations=len(spec.relations),
        entity_types=len(spec.entity_types),
        unit=spec.unit,
        window=spec.window,
        ceiling=evaluation.score,
        findings=group_cases(cases),
    )


def _find_duplicate_cases(examples: Sequence[Example]) -> Iterator[Case]:
    first_examples: dict[str, Example] = {}
    for example in examples:
        first = first_examples.setdefault(example.text, example)
        if first is not example and get_fact_keys(first) != get_fact_keys(example):
            yield Case("conflict", example.origin, f"differs from {first.origin}")


def _find_token_boundary_cases(corpus: Corpus) -> Iterator[Case]:
    offsets = corpus.tokens.offsets
    for index, example in enumerate(corpus.examples):
        for entity in example.all_entities():
            if not entity.mentions:
                continue
            span = find_token_span(corpus.tokens, index, entity.mentions[0])
            if span is None:
                yield Case("unlocated", example.origin, repr(entity.text))
            elif (extent := (offsets[span[0], 0], offsets[span[1], 1])) != entity.mentions[0]:
                detail = f"{entity.text!r} in {example.text[slice(*extent)]!r}"
                yield Case("boundaries", example.origin, detail)


def _find_unknown_token_cases(corpus: Corpus, tokenizer: TextTokenizer) -> Iterator[Case]:
    ids = [i for token in UNKNOWN_TOKENS if (i := tokenizer.backend.token_to_id(token)) is not None]
    tokens = corpus.tokens
    cumulative_counts = np.concatenate([[0], np.isin(tokens.ids, ids).cumsum()])
    ratios = np.diff(cumulative_counts[tokens.bounds]) / np.maximum(1, np.diff(tokens.bounds))
    for index in np.flatnonzero(ratios > MAX_UNKNOWN_TOKEN_RATIO).tolist():
        yield Case("unknown", corpus.examples[index].origin, f"{ratios[index]:.0%} unknown")


def _find_window_cases(corpus: Corpus, links_windows: bool) -> Iterator[Case]:
    example_indices = corpus.windows[:, TEXT].tolist()
    target_keys = {
        (index, key)
        for index, target in zip(example_indices, corpus.targets, strict=True)
        for key in target.facts
    }
    for index, example in enumerate(corpus.examples):
        located = (fact for fact in example.facts if fact.subject.mentions and fact.object.mentions)
        for key in sorted(set(map(get_triple_key, located))):
            if not links_windows and (index, key) not in target_keys:
                yield Case("unreachable", example.origin, " | ".join(key))
    negative_count = sum(not target.triples for target in corpus.targets)
    has_few_negatives = negative_count < MIN_NEGATIVE_WINDOW_RATIO * len(example_indices)
    if has_few_negatives and all(example.facts for example in corpus.examples):
        detail = "and every record after it has a triple"
        yield Case("no-negatives", corpus.examples[0].origin, detail)
