"""Comparing each graph's triples with the checkpoint's."""

from collections.abc import Sequence
from dataclasses import dataclass

from triplefx.evaluation.scoring import Key, compute_score
from triplefx.extractor import Extractor
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.heads import create_head
from triplefx.runtime.probe import TOLERANCES
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer

# How far rounding may move a triple's score, and the share of triples that may move further.
SCORE_DRIFT = {"fp32": (0.01, 0.005), "fp16": (0.05, 0.01), "int8": (0.3, 0.03)}

Scores = list[dict[Key, float]]


@dataclass(frozen=True)
class Agreement:
    precision: str
    f1: float  # of the graph's triples, taking the checkpoint's as gold
    triples: int  # that either found
    drifted: int
    output_error: float
    passed: bool


def extract_scores(
    spec: ModelSpec, tokenizer: TextTokenizer, backend: Backend, texts: Sequence[str]
) -> Scores:
    """Each text's triples, from the lowest score that is worth comparing. Closes `backend`."""
    lowest = spec.threshold / 5 if create_head(spec).threshold_only_filters else spec.threshold
    with Extractor(spec, tokenizer, backend) as extractor:
        results = extractor.extract(texts, threshold=lowest)
    return [
        {
            (t.subject.text, t.relation, t.object.text): t.score
            for t in sorted(actual, key=lambda t: t.score)
        }
        for actual in results
    ]


def compare_scores(
    precision: str,
    tolerance_precision: str,
    spec: ModelSpec,
    reference: Scores,
    actual: Scores,
    error: float,
) -> Agreement:
    """Compare `actual` with `reference`, under the tolerances of `tolerance_precision`."""
    expected_keys, actual_keys = (
        [{key for key, value in scores.items() if value >= spec.threshold} for scores in side]
        for side in (reference, actual)
    )
    # Where nothing under the threshold is listed, an absent triple may have only just missed it.
    absent = 0 if create_head(spec).threshold_only_filters else spec.threshold
    drifts = [
        abs(_get_score(expected_scores, key, absent) - _get_score(actual_scores, key, absent))
        for expected_scores, actual_scores, a, b in zip(
            reference, actual, expected_keys, actual_keys, strict=True
        )
        for key in a | b
    ]
    limit, share = SCORE_DRIFT[tolerance_precision]
    drifted = sum(drift > limit for drift in drifts)
    # In a small sample, allow for one span that crosses its logit threshold.
    passed = drifted <= max(1, share * len(drifts)) and error <= TOLERANCES[tolerance_precision]
    f1 = compute_score(expected_keys, actual_keys).f1 if drifts else 1.0
    return Agreement(precision, f1, len(drifts), drifted, error, passed)


def _get_score(scores: dict[Key, float], key: Key, default: float) -> float:
    """The score of `key`, or else of the same fact with other boundaries. The decoder keeps one
    of two such triples, and where they nearly tie, any rounding can change which."""

    def is_variant(other: Key) -> bool:
        overlaps = (set(key[role].split()) & set(other[role].split()) for role in (0, 2))
        return other[1] == key[1] and all(overlaps)

    if key in scores:
        return scores[key]
    return max((score for other, score in scores.items() if is_variant(other)), default=default)
