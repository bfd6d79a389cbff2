"""Decoding the table model: span plane -> spans -> pairs -> triples.

The network scores the pairs in between. The limits bound the work on a table in which every cell
is positive; each keeps the best-scoring items, and real text stays far below them.
"""

import math
from typing import Any

import numpy as np

from triplefx.decoder.top_k import insert_top_k
from triplefx.jit import kernel
from triplefx.text.tokens import ENDS_WORD, STARTS_WORD

MIN_SPAN_LOGIT = -3.0  # a span below it is not paired
MAX_SPANS = 128  # for each window
MAX_RELATIONS_PER_PAIR = 16

# A pair's layout: its spans are the same, overlap, or are apart by a signed, bucketed distance.
SAME, INSIDE, AROUND, APART = range(4)
DISTANCE_BUCKETS = 12
LAYOUT_COUNT = APART + 2 * DISTANCE_BUCKETS
# Indexed by the gap in tokens, capped at MAX_GAP: exact up to 4, and then logarithmic.
MAX_GAP = 46
GAP_BUCKETS = np.array(
    [0, *(gap - 1 if gap <= 4 else int(2 * math.log2(gap)) for gap in range(1, MAX_GAP + 1))]
)


def compute_pair_prior(link: Any, subject_log_probability: Any, object_log_probability: Any) -> Any:
    """The part of a triple's logit that does not depend on its relation. For arrays or tensors."""
    return link + subject_log_probability + object_log_probability


@kernel
def select_spans(
    plane: np.ndarray,
    features: np.ndarray,
    usable: np.ndarray,
    min_logit: float,
    limits: np.ndarray,
) -> np.ndarray:
    """Each row's best spans of whole words, best first, as (spans, 3): row, first, last token."""
    row_count, length = features.shape
    spans = np.empty((limits.sum(), 3), np.int32)
    total = 0
    for row in range(row_count):
        scores, cells = np.empty(limits[row], np.float32), np.empty(limits[row], np.int64)
        count = 0
        for first in range(usable[row, 0], usable[row, 1]):
            if features[row, first] & STARTS_WORD:
                for last in range(first, usable[row, 1]):
                    score = plane[row, first, last]
                    if score >= min_logit and features[row, last] & ENDS_WORD:
                        count = insert_top_k(scores, cells, count, score, first * length + last)
        for cell in cells[:count]:
            spans[total, 0], spans[total, 1], spans[total, 2] = row, cell // length, cell % length
            total += 1
    return spans[:total]


@kernel
def _get_layout(subject: np.ndarray, object_: np.ndarray) -> int:
    gap = max(object_[1] - subject[2], subject[1] - object_[2])
    if gap > 0:
        bucket = GAP_BUCKETS[min(gap, MAX_GAP)]
        return int(APART + bucket + DISTANCE_BUCKETS * (subject[1] > object_[1]))
    if subject[1] == object_[1] and subject[2] == object_[2]:
        return SAME
    return INSIDE if subject[2] - subject[1] < object_[2] - object_[1] else AROUND


@kernel
def list_pairs(spans: np.ndarray, row_count: int) -> np.ndarray:
    """Every ordered pair of spans in one row, as (pairs, 3): subject, object, layout."""
    counts = np.zeros(row_count, np.int64)
    for span in range(len(spans)):
        counts[spans[span, 0]] += 1
    pairs = np.empty(((counts * counts).sum(), 3), np.int32)
    pair = first = 0
    for row in range(row_count):
        count = int(counts[row])
        for subject in range(first, first + count):
            for object_ in range(first, first + count):
                pairs[pair, 0], pairs[pair, 1] = subject, object_
                pairs[pair, 2] = _get_layout(spans[subject], spans[object_])
                pair += 1
        first += count
    return pairs


@kernel
def select_triples(
    pairs: np.ndarray, priors: np.ndarray, relation_logits: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The triples whose logit, `priors[pair] + relation_logits[pair]`, reaches its threshold.

    Returns (triples, 3): subject, object, relation; and (triples,) logits.
    """
    triples = np.empty((len(pairs) * MAX_RELATIONS_PER_PAIR, 3), np.int32)
    logits = np.empty(len(triples), np.float32)
    scores = np.empty(MAX_RELATIONS_PER_PAIR, np.float32)
    relations = np.empty(MAX_RELATIONS_PER_PAIR, np.int64)
    total = 0
    for pair in range(len(pairs)):
        prior, positive_count = priors[pair], 0
        for relation in range(len(thresholds)):  # branch-free, so that it vectorises
            positive_count += prior + relation_logits[pair, relation] >= thresholds[relation]
        if not positive_count:
            continue
        count = 0
        for relation in range(len(thresholds)):
            logit = prior + relation_logits[pair, relation]
            if logit >= thresholds[relation]:
                count = insert_top_k(scores, relations, count, logit, relation)
        for index in range(count):
            triples[total, 0], triples[total, 1] = pairs[pair, 0], pairs[pair, 1]
            triples[total, 2], logits[total] = relations[index], scores[index]
            total += 1
    return triples[:total], logits[:total]


@kernel
def suppress_overlapping_triples(
    spans: np.ndarray, triples: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Which triples have no better one of the same relation whose spans both overlap theirs.

    Such a pair is one fact with different boundaries. `triples` come row by row, best first.
    """
    is_kept = np.ones(len(triples), np.bool_)
    for index in range(len(triples)):
        subject, object_ = spans[triples[index, 0]], spans[triples[index, 1]]
        for other in range(index - 1, -1, -1):
            a, b = spans[triples[other, 0]], spans[triples[other, 1]]
            if a[0] != subject[0]:
                break
            if triples[other, 2] == triples[index, 2] and logits[other] > logits[index]:
                is_kept[index] &= (
                    subject[1] > a[2] or a[1] > subject[2] or object_[1] > b[2] or b[1] > object_[2]
                )
    return is_kept
