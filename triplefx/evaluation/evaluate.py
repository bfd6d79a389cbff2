"""Scoring predicted triples against labelled examples, for `tfx eval` and for dev scores."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from triplefx.datasets.examples import Example, Fact
from triplefx.evaluation.matching import EntityMatcher
from triplefx.evaluation.scoring import (
    LOWEST_THRESHOLD,
    Key,
    Score,
    apply_threshold,
    compute_f1_interval,
    compute_score,
    search_threshold,
)
from triplefx.records import Triple

# Partial labels do not reveal the false positives that a low threshold admits on unjudged pairs.
MIN_THRESHOLD_FOR_PARTIAL_LABELS = 0.5


@dataclass
class Evaluation:
    gold: list[set[Key]]  # one set for each example
    predicted: list[set[Key]]
    threshold: float
    unjudged_count: int  # predictions that count as neither correct nor wrong
    scores: Sequence[dict[Key, float]] = ()  # of the judged predictions, whatever the threshold

    @cached_property
    def score(self) -> Score:
        return compute_score(self.gold, self.predicted)

    @cached_property
    def f1_interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        return compute_f1_interval(self.gold, self.predicted)


def evaluate(
    examples: Sequence[Example],
    predictions: Iterable[Iterable[Triple | Fact]],
    *,
    threshold: float | Literal["best"] = 0.0,
    match: str = "exact",
    relations: Collection[str] | None = None,
) -> Evaluation:
    """Score by entity: a fact is correct at any mention of its entities, and counts once.

    Args:
        examples: The gold labels. Where `complete` is false, only the labelled pairs are scored.
        predictions: The triples predicted for each example, in the same order.
        threshold: The minimum score of a prediction. "best" searches for it, and needs predictions
            down to `LOWEST_THRESHOLD`.
        match: "exact" or "last-word", the part of each entity's text that is compared.
        relations: If given, gold and predicted triples of other relations are excluded.
    """
    gold: list[set[Key]] = []
    judged: list[dict[Key, float]] = []
    unjudged: list[dict[Key, float]] = []
    for example, triples in zip(examples, predictions, strict=True):
        matcher = EntityMatcher(example, match)
        gold.append({key for key in matcher.gold_keys if relations is None or key[1] in relations})
        judged.append({})
        unjudged.append({})
        for triple in triples:
            if relations is None or triple.relation in relations:
                key = matcher.resolve_triple(triple)
                scores = judged[-1] if matcher.is_judged(key) else unjudged[-1]
                score = triple.score if isinstance(triple, Triple) else 1.0
                scores[key] = max(score, scores.get(key, score))
    if threshold == "best":
        is_partial = 2 * sum(example.complete for example in examples) < len(examples)
        minimum = MIN_THRESHOLD_FOR_PARTIAL_LABELS if is_partial else LOWEST_THRESHOLD
        threshold = search_threshold(gold, judged, minimum)
    unjudged_count = sum(map(len, apply_threshold(unjudged, threshold)))
    return Evaluation(gold, apply_threshold(judged, threshold), threshold, unjudged_count, judged)
