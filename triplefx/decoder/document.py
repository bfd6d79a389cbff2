"""Decoding the document model: spans -> mentions -> entities -> facts.

A fact can have two logits, each from its best pair of mentions: the sentence model's, and the
mention layers'. Its own logit is their mean, or the higher one less a penalty if that is more.
"""

import numpy as np

from triplefx.decoder.candidates import NO_CANDIDATE
from triplefx.decoder.mentions import MAX_WINDOW_MENTIONS
from triplefx.jit import kernel

MIN_MENTION_LOGIT = -1.0  # a span below it is paired only within its sentence
SENTENCE_PENALTY, DOCUMENT_PENALTY = 0.5, 0.5  # for a logit that the other does not support
# Both sources are read down to this much below the threshold, which makes the mean exact.
THRESHOLD_MARGIN = max(SENTENCE_PENALTY, DOCUMENT_PENALTY)
MAX_DOCUMENT_CANDIDATES = 512  # of a row of the fused stage
MAX_WINDOW_TRIPLES = 4096  # between mentions, for each window of mentions


@kernel
def select_mentions(mentions: np.ndarray) -> np.ndarray:
    """Which spans overlap no better one. A sentence's spans are contiguous, best first."""
    is_kept = np.zeros(len(mentions), np.bool_)
    for index in range(len(mentions)):
        span = mentions[index]
        is_kept[index] = span["logit"] >= MIN_MENTION_LOGIT
        for other in range(index - 1, -1, -1):
            if not is_kept[index] or mentions[other]["window"] != span["window"]:
                break
            is_kept[index] = not (
                is_kept[other]
                and mentions[other]["first_token"] <= span["last_token"]
                and span["first_token"] <= mentions[other]["last_token"]
            )
    return is_kept


@kernel
def pack_windows(counts: np.ndarray) -> np.ndarray:
    """Put windows side by side in rows of MAX_WINDOW_MENTIONS. Returns their rows and columns."""
    slots = np.empty((len(counts), 2), np.int64)
    row = column = 0
    for index in range(len(counts)):
        if column + counts[index] > MAX_WINDOW_MENTIONS:
            row, column = row + 1, 0
        slots[index, 0], slots[index, 1] = row, column
        column += counts[index]
    return slots


@kernel
def select_dense_triples(
    logits: np.ndarray, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cells of `logits`, (pairs, relations), that reach their thresholds, and their logits."""
    counts = np.zeros(len(logits), np.int64)
    for pair in range(len(logits)):
        count = 0
        for relation in range(len(thresholds)):  # branch-free, so that it vectorises
            count += logits[pair, relation] >= thresholds[relation]
        counts[pair] = count
    cells, total = np.empty((counts.sum(), 2), np.int64), 0
    selected = np.empty(len(cells), np.float32)
    for pair in range(len(logits)):
        for relation in range(len(thresholds) if counts[pair] else 0):
            if logits[pair, relation] >= thresholds[relation]:
                cells[total, 0], cells[total, 1] = pair, relation
                selected[total] = logits[pair, relation]
                total += 1
    return cells, selected


def unpack_document_candidates(
    candidates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `select_dense_triples`, from the fused stage's (rows, candidates, 3): logit, pair and
    relation. The last result is the rows that filled the top-k, which are left out."""
    is_used = candidates[:, :, 0] > NO_CANDIDATE
    overflows = np.flatnonzero(is_used[:, -1])
    is_used[overflows] = False
    entries = candidates[is_used]
    cells = entries[:, 1:].astype(np.int64)
    cells[:, 0] += np.arange(len(candidates)).repeat(is_used.sum(1)) * MAX_WINDOW_MENTIONS**2
    return cells, entries[:, 0], overflows


@kernel
def copy_antecedent_logits(
    logits: np.ndarray,
    slots: np.ndarray,
    bounds: np.ndarray,
    by_member: np.ndarray,
) -> None:
    """From a batch's (rows, length, length) to `by_member`, (members, MAX_WINDOW_MENTIONS)."""
    for slot in range(len(slots)):
        start, row, offset = bounds[slots[slot, 0]], slots[slot, 1], slots[slot, 2]
        for column in range(bounds[slots[slot, 0] + 1] - start):
            for other in range(column + 1):
                by_member[start + column, other] = logits[row, offset + column, offset + other]


@kernel
def cluster_mentions(
    keys: np.ndarray,
    first_equals: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    context_counts: np.ndarray,
    antecedent_logits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In reading order, a mention joins the entity of an earlier one with the same words, or else
    the entity whose names are together its most probable antecedent.

    Returns each mention's entity, as the index of its first mention; the named mention that
    stands for it, or -1 for an unresolved reference; and the probability of that.
    """
    entities, named = np.arange(len(keys)), np.arange(len(keys))
    probabilities = np.ones(len(keys), np.float32)
    weights = np.zeros(MAX_WINDOW_MENTIONS, np.float32)
    totals = np.zeros(len(keys), np.float32)  # by entity
    for window in range(len(context_counts)):
        start = bounds[window]
        for column in range(context_counts[window], bounds[window + 1] - start):
            index, logits = members[start + column], antecedent_logits[start + column]
            is_reference = keys[index]["is_reference"]
            if not is_reference and first_equals[index] < index:
                entities[index] = entities[first_equals[index]]
                continue
            normalizer, best = 1.0, -1  # weights are relative to that of having no antecedent
            for other in range(column):
                weights[other] = 0
                if not keys[members[start + other]]["is_reference"]:
                    weights[other] = np.exp(min(logits[other] - logits[column], 40.0))
                    totals[entities[members[start + other]]] += weights[other]
                    normalizer += weights[other]
            best_total = 1.0
            for other in range(column):
                total = totals[entities[members[start + other]]] if weights[other] > 0 else 0.0
                if total > best_total or (
                    best >= 0 and total == best_total and weights[other] > weights[best]
                ):
                    best, best_total = other, total
            for other in range(column):
                totals[entities[members[start + other]]] = 0
            if best >= 0:
                entities[index] = entities[members[start + best]]
            if is_reference:
                named[index] = members[start + best] if best >= 0 else -1
                probabilities[index] = best_total / normalizer
    return entities, named, probabilities


@kernel
def merge_triples(
    triples: np.ndarray,
    order: np.ndarray,
    fact_keys: np.ndarray,
    sentence_triple_count: int,
    thresholds: np.ndarray,
) -> np.ndarray:
    """One triple for each fact that reaches its threshold. `order` sorts `fact_keys`, and the
    first `sentence_triple_count` triples are the sentence model's, whose evidence is preferred."""
    facts, fact_count, position = np.empty_like(triples), 0, 0
    while position < len(order):
        key, evidence = fact_keys[order[position]], order[position]
        sentence_logit = document_logit = -np.inf
        while position < len(order) and fact_keys[order[position]] == key:
            index = order[position]
            logit = triples[index]["logit"]
            if index < sentence_triple_count:
                if logit > sentence_logit:
                    sentence_logit, evidence = logit, index
            elif logit > document_logit:
                document_logit = logit
                evidence = index if sentence_logit == -np.inf else evidence
            position += 1
        logit = max(
            (sentence_logit + document_logit) / 2,
            sentence_logit - SENTENCE_PENALTY,
            document_logit - DOCUMENT_PENALTY,
        )
        if logit >= thresholds[triples[evidence]["relation"]]:
            facts[fact_count] = triples[evidence]
            facts[fact_count]["logit"] = logit
            fact_count += 1
    return facts[:fact_count]


def scale_probabilities(logits: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The logits of `sigmoid(logits) * factors`."""
    with np.errstate(divide="ignore"):
        scaled: np.ndarray = np.log(factors) - np.logaddexp(np.log1p(-factors), -logits)
    return scaled
