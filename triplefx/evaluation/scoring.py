"""Triple keys, and precision, recall and F1 over each record's set of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from triplefx.datasets.examples import Example, Fact
from triplefx.records import Triple

Key = tuple[str, str, str]  # subject, relation, object

LOWEST_THRESHOLD = 0.05  # of the threshold search, and its step
BOOTSTRAP_SAMPLE_COUNT = 1000
Z_95 = 1.959964  # the standard normal quantile of a two-sided 95% interval


@dataclass
class Score:
    correct: int = 0
    predicted: int = 0
    gold: int = 0

    @property
    def precision(self) -> float:
        return self.correct / max(1, self.predicted)

    @property
    def recall(self) -> float:
        return self.correct / max(1, self.gold)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(1, self.predicted + self.gold)

    def to_dict(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **vars(self)}


def get_triple_key(triple: Triple | Fact) -> Key:
    return triple.subject.text, triple.relation, triple.object.text


def get_triple_keys(triples: Iterable[Triple], threshold: float = 0.0) -> set[Key]:
    return {get_triple_key(triple) for triple in triples if triple.score >= threshold}


def get_fact_keys(example: Example) -> set[Key]:
    return set(map(get_triple_key, example.facts))


def compute_score(gold: Iterable[set[Key]], predicted: Iterable[set[Key]]) -> Score:
    """Micro-average over records."""
    total = Score()
    for gold_keys, predicted_keys in zip(gold, predicted, strict=True):
        total.correct += len(gold_keys & predicted_keys)
        total.predicted += len(predicted_keys)
        total.gold += len(gold_keys)
    return total


def compute_relation_scores(
    gold: Sequence[set[Key]], predicted: Sequence[set[Key]]
) -> dict[str, Score]:
    """Return a score for each relation, in descending order of gold count."""
    scores: dict[str, Score] = defaultdict(Score)
    for gold_keys, predicted_keys in zip(gold, predicted, strict=True):
        for key in gold_keys | predicted_keys:
            score = scores[key[1]]
            score.correct += key in gold_keys and key in predicted_keys
            score.predicted += key in predicted_keys
            score.gold += key in gold_keys
    return dict(sorted(scores.items(), key=lambda item: (-item[1].gold, item[0])))


def compute_f1_interval(
    gold: Sequence[set[Key]], predicted: Sequence[set[Key]]
) -> tuple[float, float]:
    """Return a 95% interval of F1: a bootstrap over records, at least as wide as Wilson's.

    The bootstrap alone has zero width if all records have the same outcome, as five may by chance.
    """
    record_counts = [(len(a & b), len(a) + len(b)) for a, b in zip(gold, predicted, strict=True)]
    if not any(key_count for _, key_count in record_counts):
        return 0.0, 1.0
    outcomes, frequencies = np.unique(record_counts, axis=0, return_counts=True)
    samples = np.random.default_rng(0).multinomial(
        len(gold), frequencies / len(gold), BOOTSTRAP_SAMPLE_COUNT
    )
    correct, total = (samples[samples @ outcomes[:, 1] > 0] @ outcomes).T
    lower, upper = np.quantile(2 * correct / total, [0.025, 0.975]).tolist()
    wilson_lower, wilson_upper = _compute_wilson_interval(compute_score(gold, predicted))
    return max(0.0, min(lower, wilson_lower)), min(1.0, max(upper, wilson_upper))


def _compute_wilson_interval(score: Score) -> tuple[float, float]:
    """F1 = 2J / (1 + J), where the Jaccard index J = TP / (TP + FP + FN) is a proportion."""
    count = score.predicted + score.gold - score.correct
    centre = score.correct + Z_95**2 / 2
    margin = Z_95 * math.sqrt(score.correct * (1 - score.correct / count) + Z_95**2 / 4)
    lower, upper = ((centre + offset) / (count + Z_95**2) for offset in (-margin, margin))
    return 2 * lower / (1 + lower), 2 * upper / (1 + upper)


def apply_threshold(predicted: Iterable[dict[Key, float]], threshold: float) -> list[set[Key]]:
    return [{key for key, score in scores.items() if score >= threshold} for scores in predicted]


def search_threshold(
    gold: Sequence[set[Key]],
    predicted: Sequence[dict[Key, float]],
    min_threshold: float = LOWEST_THRESHOLD,
) -> float:
    """Return the grid point with the best smoothed F1: an isolated peak on dev data is noise."""
    grid = [
        value for i in range(1, 20) if (value := round(LOWEST_THRESHOLD * i, 2)) >= min_threshold
    ]
    f1_scores = [compute_score(gold, apply_threshold(predicted, value)).f1 for value in grid]
    smoothed = np.convolve(np.pad(f1_scores, 1, "edge"), [1, 2, 1], "valid").round(6)
    return grid[max(range(len(grid)), key=lambda i: (smoothed[i], -abs(grid[i] - 0.5)))]


def find_best_threshold(
    gold: Sequence[set[Key]], predictions: Sequence[list[Triple]]
) -> tuple[float, Score]:
    """Search by entity text alone. `evaluate` also handles clusters and unjudged pairs."""
    predicted = [
        {get_triple_key(t): t.score for t in sorted(triples, key=lambda t: t.score)}
        for triples in predictions
    ]
    threshold = search_threshold(gold, predicted)
    return threshold, compute_score(gold, apply_threshold(predicted, threshold))
